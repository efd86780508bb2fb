//! Where a remote is, as an owner types it. Credentials are split off at once.

use std::fmt;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use crate::git::credentials;

/// A GitHub token. It has no `Display`, so that it cannot slip into a message.
#[derive(Clone)]
pub struct GitHubToken(String);

/// `owner/repo`, safe in a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slug(String);

pub enum Address {
    GitHub { slug: Slug, token: Option<GitHubToken>, over_ssh: bool },
    Other(String),
}

impl GitHubToken {
    pub fn new(text: &str) -> Option<Self> {
        let text = text.trim();
        (!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic()))
            .then(|| Self(text.into()))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl Slug {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim_end_matches('/');
        let text = text.strip_suffix(".git").unwrap_or(text);
        let (owner, name) = text.split_once('/')?;
        (is_name(owner) && !owner.starts_with(['.', '-']) && is_name(name))
            .then(|| Self(text.into()))
    }

    pub fn ssh_url(&self) -> String {
        format!("git@github.com:{self}.git")
    }
}

impl fmt::Display for Slug {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Whether GitHub takes `text` as the name of a repository.
pub fn is_name(text: &str) -> bool {
    !matches!(text, "" | "." | "..")
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

impl Address {
    /// A URL, `host:path`, a folder, or `owner/repo` on GitHub.
    pub fn parse(typed: &str) -> Result<Self> {
        let typed = typed.trim();
        ensure!(
            !typed.is_empty() && !typed.starts_with('-') && !typed.contains(char::is_control),
            "that is not the address of a repository — give a URL, a folder, or owner/repo on GitHub"
        );
        let is_folder = Path::new(typed).exists();
        if let Some(github) = Self::on_github(typed).filter(|_| !is_folder) {
            return Ok(github);
        }
        if let Some(slug) = Slug::parse(typed).filter(|_| !is_folder) {
            return Ok(Self::GitHub { slug, token: None, over_ssh: false });
        }
        if credentials::in_url(typed).is_some_and(|it| it.contains(':') || is_token(it)) {
            bail!(
                "the address holds a password or token, which git would store — leave it out, and use a git credential helper or ssh"
            );
        }
        // git runs in the vault, where a relative path would mean something else.
        Ok(Self::Other(match is_folder || !typed.contains(':') {
            true => std::path::absolute(typed)?.to_string_lossy().into_owned(),
            false => typed.into(),
        }))
    }

    /// `None` unless the host is github.com itself.
    pub fn on_github(url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
        let (user, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (host, path) = rest.split_once([':', '/'])?;
        let known = ["github.com", "www.github.com", "ssh.github.com"];
        let known = known.iter().any(|it| it.eq_ignore_ascii_case(host));
        // Only a URL has a port: in `git@github.com:443/vault`, that is the owner's name.
        let has_port = !scheme.is_empty() && rest[host.len()..].starts_with(':');
        let path = if has_port { path.split_once('/')?.1 } else { path };
        let over_ssh =
            scheme == "ssh" || (scheme.is_empty() && rest[host.len()..].starts_with(':'));
        let secret = match user.split_once(':') {
            Some((token, "" | "x-oauth-basic")) | Some((_, token)) => Some(token),
            None => Some(user).filter(|user| is_token(user)),
        };
        let slug = Slug::parse(path).filter(|_| known && !user.contains('/'))?;
        Some(Self::GitHub { slug, token: secret.and_then(GitHubToken::new), over_ssh })
    }

    pub fn url(&self) -> String {
        match self {
            Self::GitHub { slug, over_ssh: true, .. } => slug.ssh_url(),
            Self::GitHub { slug, .. } => format!("https://github.com/{slug}.git"),
            Self::Other(url) => url.clone(),
        }
    }
}

/// Hosts accept a token in place of a user name. It has their prefix, or is long and random.
fn is_token(user: &str) -> bool {
    const PREFIXES: [&str; 8] =
        ["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "ATBB"];
    let is_random = user.len() >= 32
        && user.bytes().filter(u8::is_ascii_digit).count() >= 2
        && !user.contains(['.', '@', '%']);
    is_random || PREFIXES.iter().any(|prefix| user.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::credentials::redact;

    #[test]
    fn only_github_itself_is_taken_for_github() {
        for typed in [
            "ana/vault",
            "ana/vault.git",
            "git@github.com:ana/vault.git",
            "ssh://git@github.com/ana/vault",
            "https://github.com/ana/vault/",
            "github.com/ana/vault",
            "ssh://git@ssh.github.com:443/ana/vault.git",
            "ssh://git@github.com:22/ana/vault.git",
            "https://anastasia-papadopoulou@github.com/ana/vault",
        ] {
            let Address::GitHub { slug, token: None, .. } = Address::parse(typed).unwrap() else {
                panic!("{typed}")
            };
            assert_eq!(slug.to_string(), "ana/vault");
        }
        for typed in [
            "../vault",
            "./backups/vault.git",
            "nas:git/vault",
            "https://example.org/github.com/a/b",
            "https://example.org/x@github.com/a/b",
            "https://notgithub.com/a/b",
            "https://anastasia.papadopoulou@example.org/a/b",
            "ssh://backup-service-account-2026@example.org/a/b",
        ] {
            assert!(matches!(Address::parse(typed).unwrap(), Address::Other(_)), "{typed}");
        }
    }

    #[test]
    fn a_token_is_split_off_a_url_wherever_it_stands() {
        for user in [
            "ana:ghp_0123456789abcdefghij",
            "ghp_0123456789abcdefghij",
            "ghp_0123456789abcdefghij:x-oauth-basic",
        ] {
            let url = format!("https://{user}@github.com/ana/vault.git");
            let address = Address::parse(&url).unwrap();
            assert_eq!(address.url(), "https://github.com/ana/vault.git");
            let Address::GitHub { token: Some(token), .. } = address else { panic!("{user}") };
            assert_eq!(token.expose(), "ghp_0123456789abcdefghij");
            assert_eq!(
                redact(&format!("no '{url}': 403")),
                "no 'https://github.com/ana/vault.git': 403"
            );
            assert!(Address::parse(&url.replace("github.com", "example.org")).is_err());
        }
    }
}
