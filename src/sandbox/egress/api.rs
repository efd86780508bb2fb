//! `--api`: a reverse proxy to one URL, which swaps a placeholder for the real key.

use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use hyper::http::uri::{Authority, Scheme};
use hyper::{Method, Request, StatusCode, Uri};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use percent_encoding::{percent_decode, percent_decode_str};
use rustls::{ClientConfig, RootCertStore};

use super::hosts::{HTTPS_PORT, Target};
use super::relay::{self, CONNECT_TIMEOUT, Refusal, Reply};

const USAGE: &str = "write it as in --api OPENAI_BASE_URL=https://api.openai.com/v1,OPENAI_API_KEY";
/// The only headers that get the key. A server may echo any other.
const CREDENTIAL_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];
/// A shorter key is a dummy such as `ollama`, which may well be a word of the command too.
const MIN_SECRET_LENGTH: usize = 12;
const MAX_POOLED: usize = 8;
const POOL_TIMEOUT: Duration = Duration::from_secs(60);

/// Not `Debug`, since it holds the key.
pub struct Api {
    url_variable: String,
    key_variable: String,
    scheme: Scheme,
    authority: Authority,
    /// As typed: empty, or starting with a slash.
    path: String,
    key: String,
    placeholder: String,
    client: Client<HttpsConnector<HttpConnector>, Incoming>,
}

impl Api {
    /// No error repeats `typed`, where the owner may have put a key by mistake.
    pub fn parse(typed: &str, variable: impl Fn(&str) -> Option<OsString>) -> Result<Self> {
        let parts =
            typed.split_once('=').and_then(|(name, rest)| Some((name, rest.rsplit_once(',')?)));
        let (url_variable, url, key_variable) = parts
            .map(|(name, (url, key))| (name.trim(), url.trim(), key.trim()))
            .filter(|(name, _, key)| is_variable_name(name) && is_variable_name(key))
            .with_context(|| format!("--api takes URL_VAR=URL,KEY_VAR, with the name of the key's variable and not its value — {USAGE}"))?;
        let flag = || format!("cannot use --api {url_variable}");
        let (scheme, authority, path) = parse_url(url).with_context(flag)?;
        let key = read_key(key_variable, variable(key_variable)).with_context(flag)?;
        Ok(Self {
            client: client(&scheme).with_context(flag)?,
            url_variable: url_variable.into(),
            key_variable: key_variable.into(),
            placeholder: format!("doss-placeholder-for-{key_variable}"),
            scheme,
            authority,
            path,
            key,
        })
    }

    /// What the command is given, if this API is served at `address`.
    pub fn variables(&self, address: SocketAddr) -> [(&str, String); 2] {
        let url = format!("http://{address}{}", self.path);
        [(&self.url_variable, url), (&self.key_variable, self.placeholder.clone())]
    }

    /// The command learns it from `URL_VAR` and from refusals.
    pub fn url(&self) -> String {
        format!("{}://{}{}", self.scheme, self.authority, self.path)
    }

    pub fn refuse_key_in(&self, word: &OsStr) -> Result<()> {
        let decoded = Vec::from_iter(percent_decode(word.as_bytes()));
        let holds_key = |text: &[u8]| memchr::memmem::find(text, self.key.as_bytes()).is_some();
        let has_key = holds_key(word.as_bytes()) || holds_key(&decoded);
        ensure!(
            !has_key || self.key.len() < MIN_SECRET_LENGTH,
            "the key in {} is also in the command, an --env value or an --api URL, where the \
             command could read it — take it out there",
            self.key_variable
        );
        Ok(())
    }

    pub async fn forward(&self, mut request: Request<Incoming>) -> Result<Reply<'static>, Refusal> {
        let refuse = |status, why: &str| {
            Refusal::new(status, format!("a request to {} was refused: {why}", self.url_variable))
        };
        // The answer to TRACE repeats the request, key and all.
        if [Method::TRACE, Method::CONNECT]
            .iter()
            .any(|it| request.method().as_str().eq_ignore_ascii_case(it.as_str()))
        {
            return Err(refuse(
                StatusCode::METHOD_NOT_ALLOWED,
                "TRACE and CONNECT are not passed on",
            ));
        }
        let is_local = |authority: &Authority| is_loopback(authority.as_str());
        let uri = request.uri();
        let is_ours = uri.authority().is_none_or(is_local) && is_under(uri.path(), &self.path);
        let mut parts = uri.clone().into_parts();
        (parts.scheme, parts.authority) = (Some(self.scheme.clone()), Some(self.authority.clone()));
        *request.uri_mut() = Uri::from_parts(parts).ok().filter(|_| is_ours).ok_or_else(|| {
            refuse(StatusCode::FORBIDDEN, &format!("it leads outside {}", self.url()))
        })?;
        self.insert_key(request.headers_mut());
        relay::exchange(request, &self.authority, async |request| {
            Ok(self.client.request(request).await?)
        })
        .await
    }

    fn insert_key(&self, headers: &mut HeaderMap) {
        for (name, value) in headers.iter_mut() {
            let before = value.to_str().ok().and_then(|it| it.strip_suffix(&self.placeholder));
            if CREDENTIAL_HEADERS.contains(&name.as_str())
                && let Some(before) = before
                && (before.is_empty() || name == AUTHORIZATION && is_auth_scheme(before))
                && let Ok(real) = HeaderValue::from_str(&format!("{before}{}", self.key))
            {
                *value = real;
                value.set_sensitive(true);
            }
        }
    }
}

/// One word and the space after it, such as `Bearer ` or `Api-Key `.
fn is_auth_scheme(text: &str) -> bool {
    let word = text.trim_end_matches(' ');
    word != text && word.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-')
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn is_loopback(authority: &str) -> bool {
    Target::parse(authority, HTTPS_PORT).is_some_and(|it| it.loopback_address().is_some())
}

/// Whether `path` stays under `base`, however the server decodes and normalises it.
fn is_under(path: &str, base: &str) -> bool {
    let base = base.trim_end_matches('/');
    let Some(rest) = path.strip_prefix(base) else { return false };
    let once = percent_decode_str(rest).decode_utf8_lossy();
    let twice = percent_decode_str(&once).decode_utf8_lossy();
    let climbs = twice.split(['/', '\\', ';', '?', '#']).any(|segment| segment.trim() == "..");
    (rest.is_empty() || rest.starts_with('/')) && (base.is_empty() || !climbs)
}

fn parse_url(url: &str) -> Result<(Scheme, Authority, String)> {
    ensure!(!url.contains(['?', '#']), "its URL may have no query or fragment");
    let uri = url.parse::<Uri>().ok();
    let parts = uri.as_ref().and_then(|uri| Some((uri.scheme()?, uri.authority()?, uri.path())));
    let (scheme, authority, path) = parts
        .filter(|(scheme, ..)| [Scheme::HTTPS, Scheme::HTTP].contains(scheme))
        .with_context(|| format!("its URL must be valid and start with https:// — {USAGE}"))?;
    ensure!(
        Target::parse(authority.as_str(), HTTPS_PORT).is_some(),
        "its URL must have a valid host and port, and no user or password"
    );
    ensure!(
        *scheme == Scheme::HTTPS || is_loopback(authority.as_str()),
        "plain HTTP would show the key to the network, so it is only for loopback — use https://"
    );
    // `Uri` reports a missing path as `/`, and clients append to the variable as it is.
    let path = if url.ends_with(path) { path } else { "" };
    Ok((scheme.clone(), authority.clone(), path.into()))
}

fn read_key(name: &str, value: Option<OsString>) -> Result<String> {
    // Some keys are valid names, but none is all in capitals.
    let name =
        if name == name.to_uppercase() { name } else { "the variable named after the comma" };
    let value = value.unwrap_or_default();
    let key = value.as_bytes().trim_ascii();
    ensure!(!key.is_empty(), "{name} is empty or not set — export the key in it");
    ensure!(
        key.iter().all(|byte| matches!(byte, b' '..=b'~')),
        "{name} holds a line break or another character that no key has"
    );
    Ok(String::from_utf8_lossy(key).into_owned())
}

fn client(scheme: &Scheme) -> Result<Client<HttpsConnector<HttpConnector>, Incoming>> {
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let tls =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let tls = match *scheme == Scheme::HTTPS {
        true => tls.with_native_roots().context("install ca-certificates, or set SSL_CERT_FILE")?,
        false => tls.with_root_certificates(RootCertStore::empty()),
    };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    Ok(Client::builder(TokioExecutor::new())
        .pool_max_idle_per_host(MAX_POOLED)
        .pool_idle_timeout(POOL_TIMEOUT)
        .pool_timer(TokioTimer::new())
        .build((tcp, tls.with_no_client_auth()).into()))
}

#[cfg(test)]
mod tests;
