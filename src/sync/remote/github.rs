//! The few calls to GitHub's API: make a repository, and add, list and revoke deploy keys.

use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::{HeaderMap, Method, Request};

use super::address::{Slug, Token};
use crate::sync::git::program::{self, Prompts};

const API: &str = "https://api.github.com";
const TIMEOUT: Duration = Duration::from_secs(15);
/// Names a mock of the API. Only loopback is accepted, so that it cannot send a token away.
const MOCK_VARIABLE: &str = "DOSS_GITHUB_API";
const MAX_REDIRECTS: usize = 3;
const KEYS_PER_PAGE: usize = 100;
const MAX_PAGES: usize = 100;

pub struct GitHub(Token);

#[derive(Deserialize)]
pub struct DeployKey {
    pub id: u64,
    title: Option<String>,
    #[serde(default)]
    key: String,
}

struct Response {
    status: u16,
    headers: HeaderMap,
    body: Value,
}

/// The token of GitHub's own command-line tool, if it is logged in.
pub fn logged_in_token() -> Option<Token> {
    // Without the host, gh prints the token of its default one, which may be an Enterprise server.
    let mut gh = Command::new("gh");
    let printed = program::run(
        gh.args(["auth", "token", "--hostname", "github.com"]),
        TIMEOUT,
        Prompts::Never,
    );
    let from_environment = || {
        ["GH_TOKEN", "GITHUB_TOKEN"]
            .into_iter()
            .find_map(|name| Token::new(&std::env::var(name).ok()?))
    };
    printed.ok().as_deref().and_then(Token::new).or_else(from_environment)
}

impl GitHub {
    pub fn new(token: Option<Token>) -> Result<Self> {
        let token = token.or_else(logged_in_token);
        token.map(Self).context("no GitHub token — run `gh auth login`, or set GH_TOKEN")
    }

    pub fn token(&self) -> Token {
        self.0.clone()
    }

    pub fn create_repository(&self, name: &str) -> Result<Slug> {
        let wanted = json!({"name": name, "private": true, "description": "A doss vault"});
        let made = self.call(Method::POST, "/user/repos", Some(&wanted), &[201])?;
        made.body["full_name"]
            .as_str()
            .and_then(Slug::parse)
            .context("GitHub's answer names no repository")
    }

    /// Returns the key's id.
    pub fn add_key(&self, slug: &Slug, title: &str, public_key: &str) -> Result<u64> {
        let wanted = json!({"title": title, "key": public_key, "read_only": false});
        let answer =
            self.call(Method::POST, &format!("/repos/{slug}/keys"), Some(&wanted), &[201, 422])?;
        if answer.status == 201 {
            let id = answer.body["id"].as_u64().filter(|id| *id > 0);
            return id.context("GitHub's answer names no key");
        }
        // A sync may have added the key, and been killed before it stored the id.
        let earlier = self.find_key(slug, public_key).ok().flatten();
        earlier.map(|key| key.id).ok_or_else(|| self.refusal(&answer))
    }

    pub fn find_key(&self, slug: &Slug, public_key: &str) -> Result<Option<DeployKey>> {
        // GitHub drops the comment, which is the third word.
        let is_it = |it: &DeployKey| it.key.split(' ').take(2).eq(public_key.split(' ').take(2));
        Ok(self.keys(slug)?.into_iter().find(is_it))
    }

    /// Succeeds only if the key is known to be gone. Returns whether this call deleted it.
    pub fn revoke_key(&self, slug: &Slug, id: u64, title: &str) -> Result<bool> {
        let delete = |id: u64, expected: &[u16]| {
            self.call(Method::DELETE, &format!("/repos/{slug}/keys/{id}"), None, expected)
        };
        if delete(id, &[204, 404])?.status == 204 {
            return Ok(true);
        }
        // 404 is also the answer to a token that cannot see or manage the repository.
        let cannot_see = || format!("the token cannot see the deploy keys of {slug}");
        let mut keys = self.keys(slug).with_context(cannot_see)?;
        // A key that was added again has a new id and the same title.
        keys.retain(|key| {
            key.id == id || (key.title.as_deref() == Some(title) && !title.is_empty())
        });
        for key in &keys {
            delete(key.id, &[204]).context("GitHub still lists the key")?;
        }
        Ok(!keys.is_empty())
    }

    fn keys(&self, slug: &Slug) -> Result<Vec<DeployKey>> {
        let mut keys = Vec::new();
        for page in 1..=MAX_PAGES {
            let mut path = format!("/repos/{slug}/keys?per_page={KEYS_PER_PAGE}");
            path.extend((page > 1).then(|| format!("&page={page}")));
            let answer = self.call(Method::GET, &path, None, &[200])?;
            let has_next = answer.header("link").contains("rel=\"next\"");
            let more: Vec<DeployKey> = serde_json::from_value(answer.body)
                .context("GitHub's answer is no list of keys")?;
            let is_last = !has_next && more.len() != KEYS_PER_PAGE;
            keys.extend(more);
            if is_last {
                return Ok(keys);
            }
        }
        bail!("{slug} has more than {MAX_PAGES} pages of deploy keys")
    }

    /// Follows the redirect of a renamed repository with the same method, and never to another host.
    fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        expected: &[u16],
    ) -> Result<Response> {
        let (agent, base) = agent_and_base()?;
        let mut path = path.to_owned();
        for _ in 0..=MAX_REDIRECTS {
            let answer = self.send(&agent, method.clone(), &format!("{base}{path}"), body)?;
            if expected.contains(&answer.status) {
                return Ok(answer);
            }
            let location = answer.header("location");
            let moved_to = location.strip_prefix(&base).unwrap_or(location);
            if !matches!(answer.status, 301 | 302 | 307 | 308) || !moved_to.starts_with('/') {
                return Err(self.refusal(&answer));
            }
            path = moved_to.to_owned();
        }
        bail!("GitHub redirected more than {MAX_REDIRECTS} times")
    }

    fn send(
        &self,
        agent: &ureq::Agent,
        method: Method,
        url: &str,
        body: Option<&Value>,
    ) -> Result<Response> {
        let request = Request::builder()
            .method(method)
            .uri(url)
            .header("Accept", "application/vnd.github+json")
            .header("X-GitHub-Api-Version", "2022-11-28")
            .header("Authorization", format!("Bearer {}", self.0.expose()));
        let answer = match body {
            Some(body) => agent
                .run(request.header("Content-Type", "application/json").body(body.to_string())?),
            None => agent.run(request.body(())?),
        };
        let read = |answer: ureq::http::Response<ureq::Body>| {
            let (head, mut body) = answer.into_parts();
            let body = serde_json::from_slice(&body.read_to_vec()?).unwrap_or_default();
            Ok(Response { status: head.status.as_u16(), headers: head.headers, body })
        };
        answer.and_then(read).map_err(|error| anyhow!("cannot reach GitHub: {error}"))
    }

    fn refusal(&self, Response { status, body, .. }: &Response) -> anyhow::Error {
        let messages = [&body["message"], &body["errors"][0]["message"]].map(Value::as_str);
        let said = Vec::from_iter(messages.into_iter().flatten()).join(": ");
        anyhow!("GitHub answered {status} {}", said.replace(self.0.expose(), "…"))
    }
}

impl Response {
    /// Empty if there is none.
    fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }
}

fn agent_and_base() -> Result<(ureq::Agent, String)> {
    let config = ureq::Agent::config_builder()
        .timeout_global(Some(TIMEOUT))
        .http_status_as_error(false)
        .max_redirects(0);
    let mock = std::env::var(MOCK_VARIABLE).ok().map(|address| address.parse::<SocketAddr>());
    let (config, base) = match mock {
        None => (config, API.to_owned()),
        Some(Ok(address)) if address.ip().is_loopback() => {
            (config.proxy(None), format!("http://{address}"))
        }
        Some(_) => bail!("{MOCK_VARIABLE} must be a loopback address and a port"),
    };
    Ok((config.build().new_agent(), base))
}
