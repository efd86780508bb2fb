//! Git's garbage collection, which never runs on after doss.

use std::path::Path;

use anyhow::Result;

use super::program;
use super::timeout::Timeout;

/// Packs the objects, if git finds that there are many.
pub fn when_due(repository: &Path, timeout: &Timeout) -> Result<()> {
    run(repository, &["gc", "--auto", "--quiet"], timeout)
}

fn run(repository: &Path, words: &[&str], timeout: &Timeout) -> Result<()> {
    let mut git = program::git();
    git.current_dir(repository).args([
        "-c",
        "gc.autoDetach=false",
        "-c",
        "core.hooksPath=/dev/null",
    ]);
    program::run_within(git.args(words), &timeout.for_local_work()).map(drop)
}
