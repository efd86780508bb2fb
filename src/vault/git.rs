//! What is read from the vault's repository. A vault need not have one that libgit2 can open.

mod open;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use git2::{Config, Repository, StatusOptions};

pub use open::{open, open_history};

use crate::disclosure::diagnostic::{Code, Diagnostic};

/// Entries of the git folder that exist throughout an operation, and that operation.
pub const OPERATIONS: [(&str, &str); 5] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
];

/// The vault's git folder, found without libgit2. In a linked work tree `.git` is a file naming it.
pub fn folder(vault: &Path) -> Option<PathBuf> {
    let dot_git = vault.join(".git");
    let kind = dot_git.metadata().ok()?;
    if !kind.is_file() {
        return kind.is_dir().then_some(dot_git);
    }
    Some(vault.join(std::fs::read_to_string(dot_git).ok()?.strip_prefix("gitdir:")?.trim()))
}

/// The repository's own configuration, without the user's global one.
pub fn config(vault: &Path) -> Option<Config> {
    let folder = folder(vault)?;
    let common = std::fs::read_to_string(folder.join("commondir")).unwrap_or_default();
    let path = folder.join(common.trim()).join("config");
    path.is_file().then(|| Config::open(&path).ok())?
}

/// The id of HEAD; empty if there is none.
pub fn head(vault: &Path) -> String {
    let id = open_history(vault).and_then(|repository| Ok(repository.refname_to_id("HEAD")?));
    id.map(|id| id.to_string()).unwrap_or_default()
}

/// The rebase, merge or the like that git is in the middle of.
pub fn operation_under_way(git_folder: &Path) -> Option<Diagnostic> {
    let (name, operation) = OPERATIONS.iter().find(|(name, _)| git_folder.join(name).exists())?;
    let message = format!("git is in the middle of a {operation}");
    Some(
        Diagnostic::new(format!(".git/{name}"), Code::Unsettled, message)
            .hint(format!("finish it, or run `git {operation} --abort`")),
    )
}

/// Paths that differ from HEAD, and untracked ones that are not ignored.
pub fn changed_paths(repository: &Repository) -> Result<Vec<Vec<u8>>, git2::Error> {
    changed_paths_in(repository, &[])
}

/// The same, among the files and folders named in `only`, if it names any.
pub fn changed_paths_in(
    repository: &Repository,
    only: &[&[u8]],
) -> Result<Vec<Vec<u8>>, git2::Error> {
    let mut options = StatusOptions::new();
    only.iter().for_each(|path| _ = options.pathspec(*path).disable_pathspec_match(true));
    options.include_untracked(true).recurse_untracked_dirs(true);
    let statuses = repository.statuses(Some(&mut options))?;
    Ok(statuses.iter().map(|entry| entry.path_bytes().to_owned()).collect())
}

/// Whether the policy or a fact changed after the index was locked, which is how a checkout looks
/// to someone who did not see it begin.
pub fn changed_since_lock(vault: &Path, git_folder: &Path) -> bool {
    let Ok(lock) = git_folder.join("index.lock").metadata() else { return false };
    let Ok(paths) = open(vault).and_then(|repository| Ok(changed_paths(&repository)?)) else {
        return true;
    };
    let mut served =
        paths.iter().filter(|path| path.starts_with(b"self/") || *path == b"policy.yaml");
    served.any(|path| {
        let file = vault.join(OsStr::from_bytes(path)).symlink_metadata();
        !file
            .is_ok_and(|file| (file.ctime(), file.ctime_nsec()) < (lock.mtime(), lock.mtime_nsec()))
    })
}
