//! Whether there is anything to commit, which `hook stop` asks at the end of every turn.

use std::collections::BTreeSet;
use std::thread;

use anyhow::Result;
use doss_engine::vault::{FACTS, git};

use crate::git::changed;
use crate::git::repo::{self, Repo};

/// Each thread reads git's index for itself, so more would gain little.
const MAX_THREADS: usize = 4;

pub fn has_uncommitted(repo: &Repo) -> Result<bool> {
    // libgit2 looks at one file at a time, so the vault is shared out among threads.
    let (vault, parts) = (&repo.vault, parts(repo)?);
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let share_has_changes = |repo: &Repo, number| -> Result<bool> {
        git::read_index(&repo.git)?;
        let share = Vec::from_iter(parts.iter().skip(number).step_by(threads).map(Vec::as_slice));
        Ok(!changed::candidates(repo, &share)?.is_empty())
    };
    thread::scope(|scope| {
        let start = |number| scope.spawn(move || share_has_changes(&Repo::inspect(vault)?, number));
        let others = Vec::from_iter((1..threads.min(parts.len())).map(start));
        let ours = share_has_changes(repo, 0)?;
        others
            .into_iter()
            .try_fold(ours, |any, it| Ok(it.join().expect("it has not panicked")? || any))
    })
}

/// The entries of the root and of `self/`, on disk or in HEAD. Between them they hold every path.
fn parts(repo: &Repo) -> Result<BTreeSet<Vec<u8>>> {
    let head = repo.tree(repo.head()?)?;
    let facts = head.as_ref().and_then(|head| repo.git.find_tree(head.get_name(FACTS)?.id()).ok());
    let mut parts = BTreeSet::new();
    for (prefix, committed) in [(String::new(), &head), (format!("{FACTS}/"), &facts)] {
        let path = |name: &[u8]| [prefix.as_bytes(), name].concat();
        for entry in repo.vault.path().join(&prefix).read_dir()? {
            parts.insert(path(entry?.file_name().as_encoded_bytes()));
        }
        parts.extend(committed.iter().flatten().map(|entry| path(entry.name_bytes())));
    }
    parts.retain(|path| repo::may_travel(path) && (facts.is_none() || path != FACTS.as_bytes()));
    Ok(parts)
}
