//! Git's garbage collection, which never runs on after doss.

use std::path::Path;

use anyhow::Result;
use doss_engine::vault::git;

use super::program;
use super::timeout::Timeout;

/// Packs the objects, if git finds that there are many.
pub fn when_due(repository: &Path, timeout: &Timeout) -> Result<()> {
    match git::folder(repository).is_none_or(|folder| may_be_due(&folder)) {
        true => run(repository, &["gc", "--auto", "--quiet"], timeout),
        false => Ok(()),
    }
}

/// Spares most syncs a process. By default git waits for 27 objects in this folder, or 50 packs.
pub fn may_be_due(git_folder: &Path) -> bool {
    let count = |folder| git_folder.join(folder).read_dir().map_or(0, Iterator::count);
    count("objects/17") > 8 || count("objects/pack") > 40 || !git_folder.join("objects").exists()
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
