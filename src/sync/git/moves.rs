//! The files that were moved between two trees.

use anyhow::Result;
use git2::{Delta, DiffFindOptions, Tree};

use super::repo::Repo;

/// The old and the new path of each.
pub fn between(
    repo: &Repo,
    old: Option<&Tree>,
    new: Option<&Tree>,
) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let mut diff = repo.git.diff_tree_to_tree(old, new, None)?;
    diff.find_similar(Some(DiffFindOptions::new().renames(true)))?;
    let renamed = diff.deltas().filter(|delta| delta.status() == Delta::Renamed);
    let paths = |it: git2::DiffDelta| {
        Some((it.old_file().path_bytes()?.into(), it.new_file().path_bytes()?.into()))
    };
    Ok(renamed.filter_map(paths).collect())
}
