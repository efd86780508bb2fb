//! The few calls to GitHub's API: make a repository, add a deploy key, revoke one.

use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};
use ureq::http::{Method, Request};

use super::address::{Slug, Token};
use super::program::{self, Prompts};

const API: &str = "https://api.github.com";
const TIMEOUT: Duration = Duration::from_secs(15);
/// Names a stand-in for the API. Only loopback is taken, so that it cannot send a token away.
const STAND_IN: &str = "DOSS_GITHUB_API";

pub struct GitHub(Token);

/// The token of GitHub's own command-line tool, if it is logged in.
pub fn logged_in_token() -> Option<Token> {
    let printed = program::run(Command::new("gh").args(["auth", "token"]), TIMEOUT, Prompts::Never);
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
        let made = self.call(Method::POST, "/user/repos", Some(wanted), &[201])?;
        made["full_name"]
            .as_str()
            .and_then(Slug::parse)
            .context("GitHub's answer names no repository")
    }

    /// The key's id.
    pub fn add_key(&self, slug: &Slug, title: &str, public_key: &str) -> Result<u64> {
        let path = format!("/repos/{slug}/keys");
        let wanted = json!({"title": title, "key": public_key, "read_only": false});
        // A sync that was killed may have added the key, and not lived to note its id.
        let added_before = || {
            let keys =
                self.call(Method::GET, &format!("{path}?per_page=100"), None, &[200]).ok()?;
            let is_ours = |key: &&Value| {
                key["key"]
                    .as_str()
                    .is_some_and(|key| key.split(' ').take(2).eq(public_key.split(' ').take(2)))
            };
            keys.as_array()?.iter().find(is_ours).cloned()
        };
        let key = self.call(Method::POST, &path, Some(wanted), &[201]).or_else(|error| {
            error
                .downcast_ref()
                .filter(|Refused(status, _)| *status == 422)
                .and_then(|_| added_before())
                .ok_or(error)
        })?;
        key["id"].as_u64().filter(|id| *id > 0).context("GitHub's answer names no key")
    }

    pub fn revoke_key(&self, slug: &Slug, id: u64) -> Result<()> {
        self.call(Method::DELETE, &format!("/repos/{slug}/keys/{id}"), None, &[204, 404]).map(drop)
    }

    fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
        expected: &[u16],
    ) -> Result<Value> {
        let mut config = ureq::Agent::config_builder()
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false)
            .max_redirects(0);
        let base = match std::env::var(STAND_IN).ok().map(|address| address.parse::<SocketAddr>()) {
            None => API.to_owned(),
            Some(Ok(address)) if address.ip().is_loopback() => {
                config = config.proxy(None);
                format!("http://{address}")
            }
            Some(_) => bail!("{STAND_IN} must be a loopback address and a port"),
        };
        let request = Request::builder()
            .method(method)
            .uri(base + path)
            .header("Accept", "application/vnd.github+json")
            .header("X-GitHub-Api-Version", "2022-11-28")
            .header("Authorization", format!("Bearer {}", self.0.expose()));
        let agent = config.build().new_agent();
        let answer = match body {
            Some(body) => agent
                .run(request.header("Content-Type", "application/json").body(body.to_string())?),
            None => agent.run(request.body(())?),
        };
        let (status, body) = answer
            .and_then(|mut answer| Ok((answer.status().as_u16(), answer.body_mut().read_to_vec()?)))
            .map_err(|error| anyhow!("cannot reach GitHub: {error}"))?;
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        if !expected.contains(&status) {
            let messages = [&body["message"], &body["errors"][0]["message"]].map(Value::as_str);
            let said = Vec::from_iter(messages.into_iter().flatten()).join(": ");
            bail!(Refused(status, said.replace(self.0.expose(), "…")));
        }
        Ok(body)
    }
}

#[derive(Debug)]
struct Refused(u16, String);

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "GitHub answered {} {}", self.0, self.1)
    }
}

impl std::error::Error for Refused {}
