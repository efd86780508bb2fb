//! The transport: all that a sync asks of the remote. It goes through the `git` program, which
//! knows the owner's ssh set-up.
//!
//! After [`fetch`] or [`push`], a mirror of each of the remote's references is in this repository,
//! and the rest of sync reads only those.

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use git2::{Oid, Remote};

use super::encrypted;
use super::mirrors::{self, BRANCHES, SIGNALS, TAGS, Update};
use crate::git::program;
use crate::git::repo::{Repo, Upstream};
use crate::git::timeout::Timeout;

/// With a reflog, which is how a rewritten remote is known, and with none of the owner's hooks.
fn git_in(repo: &Repo) -> Command {
    let mut git = program::git();
    git.current_dir(repo.vault.path());
    git.args(["-c", "core.logAllRefUpdates=true", "-c", "core.hooksPath=/dev/null"]);
    if encrypted::is_on(repo) {
        encrypted::allow_transport(&mut git);
    }
    git
}

/// Fetches by pattern, so that a branch which does not exist yet is no error. With nothing new it
/// writes nothing, so a full disk fails it only when there is something to bring in.
pub fn fetch(repo: &Repo, upstream: &Upstream, timeout: &Timeout) -> Result<()> {
    if encrypted::is_on(repo) {
        return encrypted::fetch(repo, upstream, timeout);
    }
    let mut git = git_in(repo);
    git.args(["fetch", "--quiet", "--prune", "--no-tags", "--no-recurse-submodules"]);
    git.args(["--no-write-fetch-head", "--no-auto-gc", "--", &upstream.remote]);
    git.args(
        [BRANCHES, TAGS, SIGNALS].map(|it| format!("+{it}*:{}*", mirrors::name(upstream, it))),
    );
    program::run_within(&mut git, timeout).map(drop)
}

/// Each update succeeds or fails by itself. Had the remote been set back since the fetch, a plain
/// push would succeed and bring back what was withdrawn.
pub fn push(repo: &Repo, upstream: &Upstream, updates: &[Update], timeout: &Timeout) -> Result<()> {
    if !updates.iter().all(|update| update.name.starts_with(SIGNALS)) {
        super::visibility::refuse_public_remote(repo, upstream)?;
    }
    if encrypted::is_on(repo) {
        return encrypted::push(repo, upstream, updates, timeout);
    }
    encrypted::refuse_if_seen(&repo.git, &upstream.remote)?;
    let id = |id: &Option<Oid>| id.map_or(String::new(), |id| id.to_string());
    let mut git = git_in(repo);
    git.args(["push", "--quiet", "--no-verify", "--no-follow-tags"]);
    git.args(updates.iter().map(|it| format!("--force-with-lease={}:{}", it.name, id(&it.from))));
    git.args(["--", &upstream.remote]);
    git.args(updates.iter().map(|it| format!("{}:{}", id(&it.to), it.name)));
    program::run_within(&mut git, timeout)?;
    // git itself sees to the mirrors of branches.
    for Update { name, to, .. } in updates.iter().filter(|it| !it.name.starts_with(BRANCHES)) {
        match (to, mirrors::name(upstream, name)) {
            (Some(to), name) => drop(repo.git.reference(&name, *to, true, "doss sync")?),
            (None, name) => repo.git.find_reference(&name)?.delete()?,
        }
    }
    Ok(())
}

/// git cannot reach an encrypted remote by its name.
fn listed_as(repo: &Repo, upstream: &Upstream) -> String {
    let url = repo.setting(&upstream.url_key()).filter(|_| encrypted::is_on(repo));
    url.unwrap_or(upstream.remote.clone())
}

/// Whether the remote can be reached. This writes nothing.
pub fn answers(repo: &Repo, upstream: &Upstream, timeout: &Timeout) -> bool {
    let mut git = git_in(repo);
    git.args(["ls-remote", "--quiet", "--", &listed_as(repo, upstream), "no-such-branch"]);
    Remote::is_valid_name(&upstream.remote)
        && program::run_within(&mut git, &timeout.at_most(10)).is_ok()
}

/// The objects that any of the remote's references name.
pub fn advertised(repo: &Repo, upstream: &Upstream, timeout: &Timeout) -> Result<HashSet<Oid>> {
    let mut git = git_in(repo);
    git.args(["ls-remote", "--refs", "--", &listed_as(repo, upstream)]);
    let listed = program::run_within(&mut git, timeout)?;
    Ok(listed.lines().filter_map(|line| line.split_once('\t')?.0.parse().ok()).collect())
}

/// The remote's real path, if it is a folder on this machine.
pub fn folder(repo: &Repo, upstream: &Upstream) -> Option<PathBuf> {
    // As `insteadOf` leaves it.
    let remote = repo.git.find_remote(&upstream.remote).ok()?;
    let url = String::from_utf8_lossy(remote.url_bytes());
    let path = repo.vault.path().join(url.strip_prefix("file://").unwrap_or(&url));
    path.canonicalize().or_else(|_| path.with_added_extension("git").canonicalize()).ok()
}
