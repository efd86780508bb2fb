//! Which files differ from the last commit, and which ones git would never report.

use std::collections::HashSet;

use anyhow::Result;
use doss_engine::vault::{git, walk};
use doss_gate::names;
use git2::{IndexEntry, IndexEntryExtendedFlag, IndexEntryFlag};

use super::repo::{self, Repo};
use super::work_tree;

/// Files whose names start with a dot, and which belong to the vault all the same.
const GIT_FILES: [&str; 3] = [".gitkeep", ".gitignore", ".gitattributes"];

/// A file of the owner's that no sync takes.
pub struct Skipped {
    pub path: Vec<u8>,
    /// Why, and the way out.
    pub reason: &'static str,
}

pub fn is_debris(path: &[u8]) -> bool {
    if doss_engine::vault::ledger::texts::is_path(path) {
        return false;
    }
    let path = String::from_utf8_lossy(path);
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", &path));
    folders.split('/').any(names::is_ignored)
        || (names::is_ignored(name) && !GIT_FILES.contains(&name))
}

/// The paths that a sync would commit, were they sound. Debris counts only once it is gone.
pub fn candidates(repo: &Repo, only: &[&[u8]]) -> Result<Vec<Vec<u8>>> {
    let mut paths = git::changed_paths_in(&repo.git, only)?;
    paths.retain(|path| {
        repo::may_travel(path) && (!is_debris(path) || repo.root.stat(path).is_err())
    });
    Ok(paths)
}

/// The files in `areas` that are not as committed, yet are not among the `candidates`.
pub fn skipped(repo: &Repo, areas: &[&str], candidates: &[Vec<u8>]) -> Result<Vec<Skipped>> {
    let candidates: HashSet<_> = candidates.iter().collect();
    let index = repo.git.index()?;
    let mut skipped = Vec::new();
    for (area, folder) in areas.iter().filter_map(|area| Some((area, repo.root.folder(area).ok()?)))
    {
        for (inside, _) in walk::walk(&folder, "", &|_, _| {}).entries {
            let path = format!("{area}/{inside}").into_bytes();
            if !candidates.contains(&path) {
                let reason = reason(repo, &path, index.get_path(repo::as_path(&path), 0))?;
                skipped.extend(reason.map(|reason| Skipped { path, reason }));
            }
        }
    }
    Ok(skipped)
}

fn reason(repo: &Repo, path: &[u8], entry: Option<IndexEntry>) -> Result<Option<&'static str>> {
    if let Some(entry) = entry {
        let is_assumed = IndexEntryFlag::from_bits_truncate(entry.flags).is_valid()
            || IndexEntryExtendedFlag::from_bits_truncate(entry.flags_extended).is_skip_worktree();
        let differs =
            is_assumed && work_tree::read(repo, path)?.version.is_none_or(|it| it.id != entry.id);
        return Ok(differs.then_some(
            "git is told to overlook changes (`git ls-files -v` shows the flag, and `git update-index` clears it)",
        ));
    }
    let path = repo::as_path(path);
    let mut folders = path.ancestors().skip(1).filter(|folder| folder.file_name().is_some());
    Ok(
        if folders.any(|it| repo.root.stat(it.join(".git").as_os_str().as_encoded_bytes()).is_ok())
        {
            Some("in a folder with a .git of its own (move that away)")
        } else if repo.git.is_path_ignored(path)? {
            Some(
                "ignored by git (`git check-ignore -v` names the rule, and `git add -f` overrides it)",
            )
        } else {
            None
        },
    )
}
