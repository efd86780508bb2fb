//! Keeps a vault from being pushed to a GitHub repository that anyone can read.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::address::{Address, GitHubToken, Slug};
use super::{github, ssh};
use crate::git::program;
use crate::git::repo::{Repo, Upstream};
use crate::git::timeout::Prompts;

/// Comes before every push, since a repository can be made public at any time.
pub fn refuse_public_remote(repo: &Repo, upstream: &Upstream) -> Result<()> {
    // git knows `pushurl`, `insteadOf` and remotes with several addresses.
    let mut git = program::git();
    git.current_dir(repo.vault.path());
    git.args(["remote", "get-url", "--push", "--all", "--", &upstream.remote]);
    let urls = program::run(&mut git, Duration::from_secs(30), Prompts::Never)?;
    for (slug, token) in urls.lines().filter_map(repository_at) {
        // What was seen last holds while GitHub does not answer.
        let key = format!("doss.{slug}.public");
        let was_public = repo.setting(&key).is_some_and(|it| it == "true");
        let is_public = github::is_public(&slug, token).unwrap_or(was_public);
        if is_public != was_public {
            repo.set(&key, &is_public.to_string())?;
        }
        ensure_private(&slug, is_public)?;
    }
    Ok(())
}

/// The same for an address that is not a remote yet.
pub fn refuse_public_address(address: &Address, token: Option<GitHubToken>) -> Result<()> {
    let Some((slug, _)) = repository_at(&address.url()) else { return Ok(()) };
    ensure_private(&slug, github::is_public(&slug, token).unwrap_or(false))
}

fn ensure_private(slug: &Slug, is_public: bool) -> Result<()> {
    ensure!(
        !is_public,
        "{slug} is public, so anyone could read the vault there, and nothing is pushed — make it \
         private at https://github.com/{slug}/settings"
    );
    Ok(())
}

/// The repository on GitHub that a URL leads to, also by a port or a host alias of ssh's.
fn repository_at(url: &str) -> Option<(Slug, Option<GitHubToken>)> {
    if let Some(Address::GitHub { slug, token, .. }) = Address::on_github(url) {
        return Some((slug, token));
    }
    let (scheme, (authority, path)) = match url.split_once("://") {
        Some((scheme, rest)) => (scheme, rest.split_once('/')?),
        None => ("ssh", url.split_once(':').filter(|(host, _)| !host.contains('/'))?),
    };
    let slug = Slug::parse(path.trim_start_matches('/'))?;
    let host = authority.rsplit('@').next()?.split(':').next()?;
    let is_github = |host: &str| {
        let host = host.trim_end_matches('.').to_lowercase();
        host == "github.com" || host.ends_with(".github.com")
    };
    let is_alias =
        || scheme.contains("ssh") && ssh::real_host(host).is_some_and(|it| is_github(&it));
    (is_github(host) || is_alias()).then_some((slug, None))
}
