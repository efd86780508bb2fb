//! Clones in a format that libgit2 can read, whatever the owner's git prefers.

use std::path::Path;

use anyhow::{Context, Result};
use doss_engine::vault::drafts::Draft;
use doss_engine::vault::{LOCAL, Vault, local};

use super::address::GitHubToken;
use crate::git::program;
use crate::git::timeout::Timeout;

/// Answers git from the environment, so that the token is on no command line and in no file.
const TOKEN_HELPER: &str = "credential.https://github.com.helper=!f() { \
    echo username=x-access-token; echo \"password=$DOSS_GITHUB_TOKEN\"; }; f";

/// Either gives the index an extension that libgit2 refuses.
const INDEX_FEATURES: [&str; 2] = ["core.splitIndex", "index.sparse"];

pub fn work_tree(url: &str, into: &Path, token: Option<&GitHubToken>) -> Result<()> {
    clone(url, into, token, &["--origin", "origin"], &Timeout::attended())
}

/// Shows `read` the last commit of each of the remote's branches, apart from the vault's repository.
pub fn with_tips<T>(
    vault: &Vault,
    (url, token): (&str, Option<&GitHubToken>),
    timeout: &Timeout,
    read: impl FnOnce(&git2::Repository) -> Result<T>,
) -> Result<T> {
    let local = local::ignored_folder(&vault.root()?, LOCAL, 0o755)?;
    let scratch = Draft::folder(&local)?;
    let path = vault.path().join(LOCAL).join(&scratch.name);
    clone(url, &path, token, &["--bare", "--depth=1", "--no-single-branch"], timeout)?;
    read(&git2::Repository::open_bare(path)?)
}

/// Overrides the owner's global settings, so that their own `git` leaves the index readable.
pub fn readable_by_libgit2(config: &mut git2::Config) -> Result<()> {
    Ok(INDEX_FEATURES.iter().try_for_each(|name| config.set_bool(name, false))?)
}

fn clone(
    url: &str,
    into: &Path,
    token: Option<&GitHubToken>,
    flags: &[&str],
    timeout: &Timeout,
) -> Result<()> {
    let mut git = program::git();
    if let Some(token) = token {
        // The empty helper keeps the owner's own from storing the token.
        git.args(["-c", "credential.helper=", "-c", TOKEN_HELPER])
            .env("DOSS_GITHUB_TOKEN", token.expose());
    }
    // Not `--ref-format`, which a git older than 2.45 refuses. The variable beats the configuration.
    git.env("GIT_DEFAULT_REF_FORMAT", "files").args(["clone", "--quiet"]).args(flags);
    git.args(INDEX_FEATURES.map(|name| format!("--config={name}=false")));
    program::run_within(git.args(["--", url]).arg(into), timeout)
        .map(drop)
        .with_context(|| format!("cannot clone {url}"))
}
