//! Pairs the facts that one change removed with those that it added.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use anyhow::Result;
use doss_engine::vault::FACTS;
use doss_engine::vault::folder::Folder;
use doss_engine::vault::similarity::Originals;
use doss_gate::{fact, names};
use git2::{Delta, DiffOptions, ObjectType, Oid, Repository, Tree};

/// Past this many pairs of files, only unedited moves are found. Git has a like limit.
const MOST_PAIRS: usize = 4_000_000;

struct File {
    /// Relative to `self/`.
    path: String,
    id: Oid,
}

impl File {
    fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

/// The old and the new path in `self/` of each fact that moved. `None` stands for the work tree.
pub fn between(
    repository: &Repository,
    root: &Folder,
    old: &Tree,
    new: Option<&Tree>,
) -> Result<Vec<(String, String)>> {
    let mut options = DiffOptions::new();
    options.pathspec(FACTS).include_untracked(true).recurse_untracked_dirs(true);
    let diff = match new {
        Some(new) => repository.diff_tree_to_tree(Some(old), Some(new), Some(&mut options))?,
        None => repository.diff_tree_to_workdir(Some(old), Some(&mut options))?,
    };
    let on_disk =
        |path: &str| Some(root.read(format!("{FACTS}/{path}"), fact::MAX_BYTES).ok()?.bytes);
    let (mut removed, mut added) = (Vec::new(), Vec::new());
    for delta in diff.deltas() {
        let path = delta.new_file().path().and_then(|path| path.strip_prefix(FACTS).ok()?.to_str());
        let is_fact = |path: &&str| {
            names::strip_markdown_extension(path).is_some()
                && !path.split('/').any(names::is_ignored)
        };
        let Some(path) = path.filter(is_fact).map(str::to_owned) else { continue };
        match delta.status() {
            Delta::Deleted => removed.push(File { path, id: delta.old_file().id() }),
            Delta::Added => added.push(File { path, id: delta.new_file().id() }),
            Delta::Untracked => {
                let bytes = on_disk(&path).unwrap_or_default();
                added.push(File { path, id: Oid::hash_object(ObjectType::Blob, &bytes)? });
            }
            _ => {}
        }
    }

    let mut pairs = Vec::new();
    for by_name in [true, false] {
        let key = |file: &File| (file.id, by_name.then(|| file.name().to_owned()));
        let mut sources = HashMap::<_, Vec<_>>::new();
        removed.drain(..).for_each(|file| sources.entry(key(&file)).or_default().push(file));
        added.retain(|file| {
            let source = sources.get_mut(&key(file)).and_then(Vec::pop);
            source.map(|source| pairs.push((source.path, file.path.clone()))).is_none()
        });
        removed.extend(sources.into_values().flatten());
        removed.sort_by(|a, b| a.path.cmp(&b.path));
    }
    if (1..=MOST_PAIRS).contains(&(removed.len() * added.len())) {
        let bytes = |file: &File| {
            let blob = repository.find_blob(file.id).map(|blob| blob.content().to_owned());
            blob.ok().or_else(|| on_disk(&file.path)).unwrap_or_default()
        };
        pairs.extend(by_likeness(&removed, &added, bytes));
    }
    Ok(pairs)
}

/// The closest pairs first, and each file at most once.
fn by_likeness(
    removed: &[File],
    added: &[File],
    bytes: impl Fn(&File) -> Vec<u8>,
) -> Vec<(String, String)> {
    let mut originals = Originals::default();
    removed.iter().for_each(|file| originals.add(&bytes(file)));
    let mut candidates = Vec::new();
    for new in added {
        let alike = originals.resembling(&bytes(new)).into_iter();
        candidates.extend(alike.map(|(number, score)| (score, &removed[number], new)));
    }
    candidates.sort_by_key(|(score, old, new)| Reverse((*score, old.name() == new.name())));
    let mut taken = HashSet::new();
    candidates.retain(|(_, old, new)| {
        !taken.contains(&old.path) && taken.insert(&new.path) && taken.insert(&old.path)
    });
    candidates.into_iter().map(|(_, old, new)| (old.path.clone(), new.path.clone())).collect()
}
