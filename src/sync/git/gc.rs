//! Git's garbage collection, which never runs on after doss.

use std::path::Path;

use anyhow::Result;

use super::program;
use super::timeout::Timeout;

/// Packs the objects, if git finds that there are many.
pub fn when_due(repository: &Path, timeout: &Timeout) -> Result<()> {
    run(repository, &["gc", "--auto", "--quiet"], timeout)
}

/// Drops every object that nothing leads to.
pub fn prune(repository: &Path, timeout: &Timeout) -> Result<()> {
    run(repository, &["-c", "gc.bigPackThreshold=0", "gc", "--prune=now", "--quiet"], timeout)
}

/// The same for a remote on this machine, whose reflogs are not rewritten. One with a work tree is
/// somebody's own, and is left alone.
pub fn prune_remote(repository: &Path, timeout: &Timeout) -> Result<()> {
    if !git2::Repository::open(repository)?.is_bare() {
        return Ok(());
    }
    run(repository, &["reflog", "expire", "--expire=now", "--all"], timeout)?;
    prune(repository, timeout)
}

fn run(repository: &Path, words: &[&str], timeout: &Timeout) -> Result<()> {
    let mut git = program::git();
    git.current_dir(repository).args([
        "-c",
        "gc.autoDetach=false",
        "-c",
        "core.hooksPath=/dev/null",
    ]);
    git.args(["-c", "safe.bareRepository=all"]);
    program::run_within(git.args(words), &timeout.for_local_work()).map(drop)
}
