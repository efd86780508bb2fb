//! Fetch and push. They go through the `git` program, which knows the owner's ssh set-up.

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use git2::{Oid, Remote};

use crate::sync::Occasion;
use crate::sync::git::program::{self, Prompts};
use crate::sync::git::repo::{Repo, Upstream};

/// Set by git for its hooks. They would point our commands at another repository.
const INHERITED: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"];

pub fn git() -> Command {
    command("git")
}

/// A program that may run git.
pub fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    INHERITED.iter().for_each(|name| _ = command.env_remove(name));
    command
}

pub fn run(git: &mut Command, occasion: Occasion) -> Result<()> {
    let (seconds, prompts) = match occasion {
        Occasion::Command | Occasion::Unverified => (600, Prompts::Allowed),
        Occasion::Background => (120, Prompts::Never),
        // Agents give a hook a minute.
        Occasion::SessionEnd => (25, Prompts::Never),
    };
    program::run(git, Duration::from_secs(seconds), prompts).map(drop)
}

/// With a reflog, which is how a rewritten remote is known.
fn git_in(repo: &Repo) -> Command {
    let mut git = git();
    git.current_dir(repo.vault.path()).args(["-c", "core.logAllRefUpdates=true"]);
    git
}

/// Fetches every branch, so that one which does not exist yet is no error. With nothing new it
/// writes nothing, so a full disk fails it only when there is something to bring in.
pub fn fetch(repo: &Repo, upstream: &Upstream, occasion: Occasion) -> Result<()> {
    let (mut git, remote) = (git_in(repo), &upstream.remote);
    git.args(["fetch", "--quiet", "--prune", "--no-tags", "--no-recurse-submodules"]);
    git.args(["--no-write-fetch-head", "--", remote]);
    run(git.arg(format!("+refs/heads/*:refs/remotes/{remote}/*")), occasion)
}

/// Whether the remote can be reached. This writes nothing.
pub fn answers(repo: &Repo, upstream: &Upstream) -> bool {
    let mut git = git_in(repo);
    git.args(["ls-remote", "--quiet", "--", &upstream.remote, "no-such-branch"]);
    Remote::is_valid_name(&upstream.remote)
        && program::run(&mut git, Duration::from_secs(10), Prompts::Never).is_ok()
}

/// Moves the remote's branch from `from`, which `to` descends from. Had the remote been set back
/// since the fetch, a plain push would succeed and bring back what was withdrawn.
pub fn push(
    repo: &Repo,
    upstream: &Upstream,
    from: Option<Oid>,
    to: Oid,
    occasion: Occasion,
) -> Result<()> {
    super::visibility::refuse_public_remote(repo, upstream)?;
    if let Some(from) = from {
        ensure!(repo.git.graph_descendant_of(to, from)?, "the branch was moved during the sync");
    }
    let (mut git, branch) = (git_in(repo), format!("refs/heads/{}", upstream.branch));
    let lease =
        format!("--force-with-lease={branch}:{}", from.map_or(String::new(), |it| it.to_string()));
    git.args(["push", "--quiet", &lease, "--", &upstream.remote]);
    run(git.arg(format!("{to}:{branch}")), occasion)
}
