//! The states in which git has a tree on disk that the owner did not choose: an older one, or a
//! mix of two. They are read from the git folder, so any repository format will do.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::{names, policy};

use crate::vault::FACTS;

pub const INDEX_LOCK: &str = "index.lock";
pub const MERGE_HEAD: &str = "MERGE_HEAD";
pub const AUTOSTASH: &str = "MERGE_AUTOSTASH";

/// Entries of the git folder that exist throughout an operation, its name, and how to abort it.
const OPERATIONS: [(&str, &str, Option<&str>); 9] = [
    ("rebase-merge", "rebase", Some("rebase --abort")),
    ("rebase-apply/applying", "series of patches", Some("am --abort")),
    ("rebase-apply", "rebase", Some("rebase --abort")),
    (MERGE_HEAD, "merge", Some("merge --abort")),
    // Uncommitted edits are off the disk meanwhile, even in a fast-forward. `merge --quit` would
    // leave them so.
    (AUTOSTASH, "merge that has stashed your edits", None),
    ("CHERRY_PICK_HEAD", "cherry-pick", Some("cherry-pick --abort")),
    ("REVERT_HEAD", "revert", Some("revert --abort")),
    ("sequencer", "series of cherry-picks or reverts", Some("cherry-pick --abort")),
    ("BISECT_LOG", "bisection", Some("bisect reset")),
];

/// The git folder of the vault or, if it has none, of the nearest repository around it.
pub fn nearest_folder(vault: &Path) -> Option<PathBuf> {
    super::folder(vault).or_else(|| vault.canonicalize().ok()?.ancestors().find_map(super::folder))
}

pub fn is_marker(name: &str) -> bool {
    OPERATIONS.iter().any(|(marker, ..)| *marker == name)
}

/// The rebase, merge or the like that git is in the middle of.
pub fn operation(git_folder: &Path) -> Option<Diagnostic> {
    let in_reftable = markers_in_reftable(git_folder);
    let (marker, operation, way_out) = OPERATIONS
        .iter()
        .find(|(marker, ..)| git_folder.join(marker).exists() || in_reftable.contains(marker))?;
    let message = format!("git is in the middle of a {operation}");
    let problem = Diagnostic::new(format!(".git/{marker}"), Code::Unsettled, message);
    Some(problem.hint(match way_out {
        Some(way_out) => format!("finish it, or run `git {way_out}`"),
        None => "resolve any conflict and commit, which brings your edits back".into(),
    }))
}

/// With reftable, the markers that are references have no file, and only git can read them.
fn markers_in_reftable(git_folder: &Path) -> Vec<&'static str> {
    if !git_folder.join("reftable").exists() {
        return Vec::new();
    }
    let exists = |name: &&str| {
        let mut git = Command::new("git");
        git.arg("--git-dir").arg(git_folder).args(["show-ref", "--quiet", "--exists", name]);
        git.stdin(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|it| it.success())
    };
    [AUTOSTASH, "CHERRY_PICK_HEAD", "REVERT_HEAD"].into_iter().filter(exists).collect()
}

/// Whether the policy or anything in `self/` changed after the index was locked. That is how a
/// checkout looks to someone who did not see it begin; `git status` takes the lock and changes
/// nothing.
pub fn changed_under_lock(vault: &Path, git_folder: &Path) -> bool {
    let Ok(lock) = git_folder.join(INDEX_LOCK).metadata() else { return false };
    let locked_at = (lock.mtime(), lock.mtime_nsec());
    [policy::PATH, FACTS].iter().any(|name| changed_since(&vault.join(name), locked_at))
}

fn changed_since(path: &Path, moment: (i64, i64)) -> bool {
    let Ok(metadata) = path.symlink_metadata() else { return true };
    let entries = metadata.is_dir().then(|| path.read_dir()).into_iter().flatten().flatten();
    let mut entries =
        entries.flatten().filter(|entry| !names::is_ignored(&entry.file_name().to_string_lossy()));
    (metadata.ctime(), metadata.ctime_nsec()) >= moment
        || entries.any(|entry| changed_since(&entry.path(), moment))
}
