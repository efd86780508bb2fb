//! Finds what the vault has of each note. Copying a note again after the owner moved or deleted it
//! would undo that, and could take its text out from under a rule.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::Result;
use doss_engine::vault::folder::Folder;
use doss_engine::vault::survey::Reading;
use doss_engine::vault::{FACTS, Vault, git};
use doss_gate::catalog::Catalog;
use doss_gate::topic::Topic;
use git2::{ObjectType, TreeWalkMode, TreeWalkResult};
use rayon::prelude::*;

use super::record::{ImportRecord, SourceVersion};
use super::source::SourceNote;
use crate::git::repo::Repo;
use crate::sync::tombstone::{self, Tombstone};

/// Paths are relative to `self/`.
pub enum Place {
    Free(String),
    /// Its copy, or another file of that name.
    Taken(String, Option<SourceVersion>),
    /// It was never imported, but this file has its bytes.
    Duplicate(String),
    /// The owner deleted it, or both moved and edited it.
    Removed(String),
}

/// The place of each of `notes`, whose own is in `folder`.
pub fn find(
    (vault, root): (&Vault, &Folder),
    existing: &Catalog<Reading>,
    (folder, record): (&str, &ImportRecord),
    notes: &[SourceNote],
) -> Result<Vec<Place>> {
    let version_at = |path: &str| SourceVersion::at(root, &format!("{FACTS}/{path}"));
    let last_seen = |note: &SourceNote| match record.notes.get(&note.path) {
        Some(imported) => imported.place.clone(),
        None => format!("{folder}/{}", note.path),
    };
    let imported =
        |note: &SourceNote| record.notes.get(&note.path).and_then(|it| it.version.as_ref());
    let missing = Vec::from_iter(notes.iter().filter(|it| existing.get(&last_seen(it)).is_none()));
    let sizes: HashSet<_> =
        missing.iter().map(|it| imported(it).map_or(it.size, |it| it.size)).collect();

    // The folder may hold one text twice, and the copy of one note is no move of the other.
    let claimed: HashSet<_> = notes.iter().map(last_seen).collect();
    let others = existing
        .iter()
        .map(|(path, _)| path)
        .filter(|it| !sizes.is_empty() && !claimed.contains(*it));
    let has_size = |path: &&str| {
        root.stat(format!("{FACTS}/{path}")).is_ok_and(|it| sizes.contains(&(it.st_size as u64)))
    };
    let others = Vec::from_iter(others).into_par_iter().filter(has_size);
    let mut by_hash = HashMap::<_, Vec<_>>::new();
    for (path, version) in others.filter_map(|it| Some((it, version_at(it)?))).collect::<Vec<_>>() {
        by_hash.entry(version.sha256.clone()).or_default().push((path, version));
    }
    let holders = |sha256: &str| by_hash.get(sha256).into_iter().flatten();
    let has_unknown = missing.iter().any(|note| !record.notes.contains_key(&note.path));
    let committed = if has_unknown { ever_committed(vault, folder)? } else { HashSet::new() };

    let forgotten = if has_unknown { tombstones(vault)? } else { Vec::new() };

    let place = |note: &SourceNote| {
        let path = last_seen(note);
        if is_taken(existing, &path) {
            let version = version_at(&path);
            return Place::Taken(path, version);
        }
        if let Some(imported) = imported(note) {
            let moved = Vec::from_iter(holders(&imported.sha256).filter(|(_, it)| it == imported));
            return match moved[..] {
                [(there, version)] => Place::Taken(there.to_string(), Some(version.clone())),
                _ => Place::Removed(path),
            };
        }
        match holders(&note.sha256).find(|_| note.size > 0) {
            _ if record.notes.contains_key(&note.path) => Place::Free(path),
            Some((there, _)) => Place::Duplicate(there.to_string()),
            None if committed.contains(&note.path) => Place::Removed(path),
            None if forgotten.iter().any(|it| it.had(&Topic::of_file(&path))) => {
                Place::Removed(path)
            }
            None => Place::Free(path),
        }
    };
    Ok(notes.par_iter().map(place).collect())
}

/// Whether a file is at `path`, or is in its way.
pub fn is_taken(existing: &Catalog<Reading>, path: &str) -> bool {
    let folders = path.match_indices('/').map(|(slash, _)| &path[..slash]);
    folders.chain([path]).any(|it| existing.get(it).is_some())
        || existing.beneath(path).next().is_some()
}

/// A forgotten fact is in no commit, and only these know its name.
fn tombstones(vault: &Vault) -> Result<Vec<Tombstone>> {
    Repo::inspect_history(vault).map_or(Ok(Vec::new()), |repo| tombstone::all(&repo, &[]))
}

/// The files that any commit had in `folder`. They stand in for the record of another device.
fn ever_committed(vault: &Vault, folder: &str) -> Result<HashSet<String>> {
    let (mut paths, mut seen) = (HashSet::new(), HashSet::new());
    let Ok(repository) = git::open_history(vault.path()) else { return Ok(paths) };
    let mut commits = repository.revwalk()?;
    if commits.push_head().is_err() {
        return Ok(paths);
    }
    for commit in commits {
        let entry =
            repository.find_commit(commit?)?.tree()?.get_path(&Path::new(FACTS).join(folder));
        let Ok(tree) = entry.and_then(|entry| repository.find_tree(entry.id())) else { continue };
        if !seen.insert((String::new(), tree.id())) {
            continue;
        }
        tree.walk(TreeWalkMode::PreOrder, |above, entry| {
            let path = [above, &String::from_utf8_lossy(entry.name_bytes())].concat();
            if entry.kind() != Some(ObjectType::Tree) {
                paths.insert(path);
            } else if !seen.insert((path, entry.id())) {
                return TreeWalkResult::Skip;
            }
            TreeWalkResult::Ok
        })?;
    }
    Ok(paths)
}
