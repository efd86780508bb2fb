//! What is read from the vault's repository. A vault need not have one that libgit2 can open.

mod open;
pub mod state;

use std::path::{Path, PathBuf};

use git2::{Config, Delta, Diff, DiffFindOptions, Repository, StatusOptions};
pub use open::{open, open_history, read_index};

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

/// Joins each deleted file of `diff` with the new one that git takes it to have become, and returns
/// the old and the new path of each.
pub fn find_renames(diff: &mut Diff) -> Result<Vec<(String, String)>, git2::Error> {
    diff.find_similar(Some(DiffFindOptions::new().renames(true).for_untracked(true)))?;
    let path = |file: git2::DiffFile| Some(file.path()?.to_str()?.to_owned());
    let renamed = diff.deltas().filter(|delta| delta.status() == Delta::Renamed);
    Ok(renamed.filter_map(|it| path(it.old_file()).zip(path(it.new_file()))).collect())
}
