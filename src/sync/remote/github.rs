//! The few calls to GitHub's API: make a repository, see whether one is public, and add, list
//! and revoke deploy keys.

use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use hyper::{HeaderMap, Method, Request};
use serde::Deserialize;
use serde_json::{Value, json};

use super::address::{GitHubToken, Slug};
use crate::git::program;
use crate::git::timeout::Prompts;
use crate::net::{self, Client};

const API: &str = "https://api.github.com";
const SITE: &str = "https://github.com";
const TIMEOUT: Duration = Duration::from_secs(15);
/// Where only ssh leads to GitHub, every push waits this long.
const LOOK_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ANSWER: usize = 10 << 20;
/// Names a mock of the API. Only loopback is accepted, so that it cannot send a token away.
const MOCK_VARIABLE: &str = "DOSS_GITHUB_API";
const MAX_REDIRECTS: usize = 3;
const KEYS_PER_PAGE: usize = 100;
const MAX_PAGES: usize = 100;

pub struct GitHub(GitHubToken);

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
pub fn logged_in_token() -> Option<GitHubToken> {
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
            .find_map(|name| GitHubToken::new(&std::env::var(name).ok()?))
    };
    printed.ok().as_deref().and_then(GitHubToken::new).or_else(from_environment)
}

/// Whether anyone can read the repository. An error if GitHub does not say.
pub fn is_public(slug: &Slug, token: Option<GitHubToken>) -> Result<bool> {
    let token = token.or_else(logged_in_token);
    let look =
        |site, path: String, token| request(site, Method::GET, &path, None, token, LOOK_TIMEOUT);
    let answer = look(API, format!("/repos/{slug}"), token.as_ref())?;
    match (answer.status, answer.body["private"].as_bool()) {
        (200, Some(is_private)) => return Ok(!is_private),
        (404, _) => return Ok(false),
        _ => {}
    }
    // The API refuses a stale token, and allows few calls without one. A stranger's fetch has no
    // such limits.
    let answer = look(SITE, format!("/{slug}.git/info/refs?service=git-upload-pack"), None)?;
    match answer.status {
        200 if answer.header("content-type").contains("git-upload-pack") => Ok(true),
        401 | 404 => Ok(false),
        status => bail!("GitHub answered {status}"),
    }
}

impl GitHub {
    pub fn new(token: Option<GitHubToken>) -> Result<Self> {
        let token = token.or_else(logged_in_token);
        token.map(Self).context("no GitHub token — run `gh auth login`, or set GH_TOKEN")
    }

    pub fn token(&self) -> GitHubToken {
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

    fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        expected: &[u16],
    ) -> Result<Response> {
        let answer = request(API, method, path, body, Some(&self.0), TIMEOUT)?;
        if expected.contains(&answer.status) { Ok(answer) } else { Err(self.refusal(&answer)) }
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

/// Follows the redirect of a renamed repository with the same method, and never to another host.
fn request(
    site: &str,
    method: Method,
    path: &str,
    body: Option<&Value>,
    token: Option<&GitHubToken>,
    timeout: Duration,
) -> Result<Response> {
    let base = match std::env::var(MOCK_VARIABLE).ok().map(|it| it.parse::<SocketAddr>()) {
        None => site.to_owned(),
        Some(Ok(address)) if address.ip().is_loopback() => format!("http://{address}"),
        Some(_) => bail!("{MOCK_VARIABLE} must be a loopback address and a port"),
    };
    let mut path = path.to_owned();
    for _ in 0..=MAX_REDIRECTS {
        let mut request = Request::builder()
            .method(&method)
            .uri(format!("{base}{path}"))
            .header("Accept", "application/vnd.github+json")
            .header("X-GitHub-Api-Version", "2022-11-28");
        if let Some(token) = token {
            request = request.header("Authorization", format!("Bearer {}", token.expose()));
        }
        if body.is_some() {
            request = request.header("Content-Type", "application/json");
        }
        let request = request.body(net::whole(body.map(Value::to_string).unwrap_or_default()))?;
        let answer = net::block_on(net::within(timeout, Client::new().fetch(request, MAX_ANSWER)));
        let (head, body) = answer.context("cannot reach GitHub")?.into_parts();
        let body = serde_json::from_slice(&body).unwrap_or_default();
        let answer = Response { status: head.status.as_u16(), headers: head.headers, body };

        let location = answer.header("location");
        let moved_to = location.strip_prefix(&base).unwrap_or(location);
        if !matches!(answer.status, 301 | 302 | 307 | 308) || !moved_to.starts_with('/') {
            return Ok(answer);
        }
        path = moved_to.to_owned();
    }
    bail!("GitHub redirected more than {MAX_REDIRECTS} times")
}
