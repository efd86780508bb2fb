//! Fetch and push. They go through the `git` program, which knows the owner's ssh set-up.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use git2::Oid;

use super::Occasion;
use super::program::{self, Prompts};
use super::repo::{Repo, Upstream};

/// Set by git for its hooks. They would point our commands at another repository.
const INHERITED: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"];

pub fn git() -> Command {
    let mut git = Command::new("git");
    INHERITED.iter().for_each(|name| _ = git.env_remove(name));
    git
}

pub fn run(git: &mut Command, occasion: Occasion) -> Result<()> {
    let (seconds, prompts) = match occasion {
        Occasion::Command => (600, Prompts::Allowed),
        Occasion::Background => (120, Prompts::Never),
        // Agents give a hook a minute.
        Occasion::SessionEnd => (25, Prompts::Never),
    };
    program::run(git, Duration::from_secs(seconds), prompts).map(drop)
}

/// Fetches every branch, so that one which does not exist yet is no error.
pub fn fetch(repo: &Repo, upstream: &Upstream, occasion: Occasion) -> Result<()> {
    let remote = &upstream.remote;
    let mut git = git();
    git.current_dir(repo.vault.path()).args([
        "fetch",
        "--quiet",
        "--prune",
        "--no-tags",
        "--no-recurse-submodules",
        "--",
    ]);
    git.args([remote, &format!("+refs/heads/*:refs/remotes/{remote}/*")]);
    run(&mut git, occasion).with_context(|| format!("cannot reach the remote `{remote}`"))
}

pub fn push(repo: &Repo, upstream: &Upstream, commit: Oid, occasion: Occasion) -> Result<()> {
    let mut git = git();
    git.current_dir(repo.vault.path()).args(["push", "--quiet", "--", &upstream.remote]);
    run(git.arg(format!("{commit}:refs/heads/{}", upstream.branch)), occasion)
}
