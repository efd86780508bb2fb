//! Which requests are inference, judged by their method, path, query and headers.

use anyhow::{Result, bail};
use doss_gate::text::printable;
use hyper::Method;
use percent_encoding::percent_decode_str;

/// Anthropic's and OpenAI's calls that generate or count tokens.
const GENERATING: [&str; 7] = [
    "messages",
    "messages/count_tokens",
    "completions",
    "chat/completions",
    "responses",
    "responses/compact",
    "responses/input_tokens",
];
/// Google's, which follow `models/NAME:`.
const MODEL_ACTIONS: [&str; 3] = ["generateContent", "streamGenerateContent", "countTokens"];
const WEBSOCKETS: [&str; 2] = ["responses", "realtime"];
/// A query can carry a key or, at Google, any field of the body.
const PARAMETERS: &str =
    "after_id alt api-version before_id beta client_version limit model pageSize pageToken";
/// Others can choose an account, a method or, at a gateway, another host. A final `-` is a prefix.
const HEADERS: &str = "accept accept-language content-length content-type \
    idempotency-key sec-websocket-key sec-websocket-version user-agent x-request-id x-stainless- \
    anthropic-beta anthropic-dangerous-direct-browser-access anthropic-version x-app x-claude-code- \
    openai-beta originator session-id thread-id version x-client-request-id x-codex- \
    x-openai-internal-codex- x-goog-api-client";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Generate,
    GenerateOverWebSocket,
    ListModels,
    /// By `--api-allow`. Its body is not looked at.
    Allowed,
}

/// What `--api-allow` adds to one API.
#[derive(Default)]
pub struct Allowed {
    /// A method or `*`, and a path that may end in `/*`.
    calls: Vec<(String, String)>,
    /// Of fields, types, models, query parameters and headers.
    names: Vec<String>,
}

impl Allowed {
    pub fn add(&mut self, typed: &str) -> Result<()> {
        let is_path =
            |path: &str| path.starts_with('/') && !path.trim_end_matches("/*").contains(['*', '?']);
        match Vec::from_iter(typed.split_whitespace())[..] {
            [name] if is_name(name) => self.names.push(name.into()),
            [method, path] if is_path(path) => {
                self.calls.push((method.to_uppercase(), path.into()))
            }
            _ => bail!(
                "`{}` is neither a name, as in web_search, nor a call, as in GET /v1/files/*",
                printable(typed)
            ),
        }
        Ok(())
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.names.iter().any(|allowed| allowed.eq_ignore_ascii_case(name))
    }

    pub fn has_header(&self, name: &str) -> bool {
        let matches =
            |known: &str| name == known || known.ends_with('-') && name.starts_with(known);
        HEADERS.split(' ').any(matches) || self.has_name(name)
    }

    /// `None` if the call is refused. `base` is the path of the API's URL, and `path` is under it.
    pub fn call(
        &self,
        method: &Method,
        path: &str,
        base: &str,
        is_websocket: bool,
    ) -> Option<Call> {
        let covers = |(allowed, pattern): &(String, String)| {
            (allowed == "*" || allowed == method.as_str())
                && pattern.strip_suffix("/*").map_or(pattern == path, |base| is_under(path, base))
        };
        if self.calls.iter().any(covers) {
            return Some(Call::Allowed);
        }
        let rest = path.strip_prefix(base.trim_end_matches('/')).filter(|it| is_plain_path(it))?;
        let endpoint = without_prefixes(&rest[1..]);
        let model = endpoint.strip_prefix("models/").filter(|model| !model.contains('/'));
        let action = model.and_then(|model| Some(model.split_once(':')?.1));
        let generates =
            GENERATING.contains(&endpoint) || action.is_some_and(|it| MODEL_ACTIONS.contains(&it));
        let lists = endpoint == "models" || model.is_some() && action.is_none();
        match *method {
            Method::POST if generates => Some(Call::Generate),
            Method::GET if lists => Some(Call::ListModels),
            Method::GET if is_websocket && WEBSOCKETS.contains(&endpoint) => {
                Some(Call::GenerateOverWebSocket)
            }
            _ => None,
        }
    }

    /// The names in `query` that this call may not have.
    pub fn refused_parameters(&self, call: Call, query: &str) -> Vec<String> {
        let is_known = |name: &str| PARAMETERS.split(' ').any(|known| known == name);
        let refused = parameters(query).filter(|name| !is_known(name) && !self.has_name(name));
        refused.filter(|_| call != Call::Allowed).collect()
    }
}

/// The names in a query, however the server splits it.
pub fn parameters(query: &str) -> impl Iterator<Item = String> {
    let names = query.split(['&', ';']).filter_map(|pair| pair.split('=').next());
    names.filter(|it| !it.is_empty()).map(|it| percent_decode_str(it).decode_utf8_lossy().into())
}

/// Whether `--api-allow` takes it as a name.
pub fn is_name(text: &str) -> bool {
    text.len() <= 100
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:@/".contains(&byte))
}

/// Whether every server reads `path` in the same way.
pub fn is_plain_path(path: &str) -> bool {
    path.strip_prefix('/').is_some_and(|path| path.split('/').all(is_name))
}

/// Whether `path` stays under `base`, however the server decodes and normalises it.
pub fn is_under(path: &str, base: &str) -> bool {
    let base = base.trim_end_matches('/');
    let Some(rest) = path.strip_prefix(base) else { return false };
    let once = percent_decode_str(rest).decode_utf8_lossy();
    let twice = percent_decode_str(&once).decode_utf8_lossy();
    let climbs = twice.split(['/', '\\', ';', '?', '#']).any(|segment| segment.trim() == "..");
    (rest.is_empty() || rest.starts_with('/')) && (base.is_empty() || !climbs)
}

/// Drops what clients put before an endpoint: a version, and Azure's and Vertex's resources.
fn without_prefixes(mut path: &str) -> &str {
    while let Some((first, rest)) = path.split_once('/') {
        path = match (first, rest.split_once('/')) {
            ("api" | "openai" | "v1" | "v1alpha" | "v1beta" | "v1beta1", _) => rest,
            ("deployments" | "projects" | "locations" | "publishers", Some((_, rest))) => rest,
            _ => break,
        };
    }
    path
}
