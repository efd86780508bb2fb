//! Follows a file through every commit of the repository, under each name that it has had.
//!
//! A name alone does not say which file is meant: `Untitled.md` may have been many. So `forget`
//! goes back from the name to where the file was born, and each device goes forward from there.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;

use anyhow::Result;
use doss_gate::holds::wording::Wording;
use doss_gate::text;
use git2::Oid;

use super::history::{Deleted, DeletedFile, History, Paths, Step, is_note};
use crate::git::repo::{self, Version};
use crate::sync::merging::likeness::{CommonText, wording};
use crate::sync::tombstone::{Birth, Tombstone};

/// One fact's files, or those of several.
pub struct Lineage {
    /// Their paths at each step.
    pub paths: Vec<Rc<Paths>>,
    /// The blobs that each path has held.
    pub versions: BTreeMap<Vec<u8>, BTreeSet<Oid>>,
}

impl History<'_> {
    /// Whether a file that may have moved since `parent` is beyond doubt the same, as it is if it
    /// has lost no sentence. Only then is it erased on a device that has shown the owner nothing.
    fn is_certain(
        &self,
        [parent, position]: [usize; 2],
        moved: &(Vec<u8>, Vec<u8>),
    ) -> Result<bool> {
        let blobs = self.blob(parent, &moved.0)?.zip(self.blob(position, &moved.1)?);
        let is_recorded = self.steps[position].recorded.iter().any(|it| it.contains(moved));
        let Some((old, new)) = blobs.filter(|(old, new)| old != new && !is_recorded) else {
            return Ok(true);
        };
        Ok(wording(self.repo, new)?.has_all_of(&wording(self.repo, old)?))
    }

    /// Where each file was born that has a path which `is_named` picks, or had one when it was
    /// deleted. A file that has moved on to another name is not meant. Those that ended as one of
    /// `also` are.
    pub fn births(
        &self,
        is_named: &dyn Fn(&[u8]) -> bool,
        also: &Deleted,
    ) -> Result<Vec<Birth<'_>>> {
        let mut sought = vec![None::<Paths>; self.steps.len()];
        let mut births = Vec::new();
        for (position, step) in self.steps.iter().enumerate().rev() {
            // No child has left it anything, so it is the end of a branch.
            let here = match sought[position].take() {
                Some(paths) => paths,
                None => {
                    let all = self.repo.changes(None, Some(&self.tree(position)?))?.into_keys();
                    all.filter(|path| is_note(path) && is_named(path)).collect()
                }
            };
            let born = Vec::from_iter(step.added.iter().filter(|path| here.contains(*path)));
            births.extend(born.iter().map(|path| step.birth(path)));
            for (&parent, removed) in step.parents.iter().zip(&step.removed) {
                let mut continued = Paths::new();
                for (path, blob) in also.iter().filter(|(path, _)| removed.contains(path)) {
                    continued
                        .extend((self.blob(parent, path)? == Some(*blob)).then(|| path.clone()));
                }
                let mut earlier = continued.clone();
                earlier.extend(step.deleted().filter(|path| is_named(path)).cloned());
                let is_merged =
                    step.parents.len() > 1 && here.iter().any(|it| step.written.contains_key(it));
                if !removed.is_empty() && (!earlier.is_empty() || !born.is_empty() || is_merged) {
                    for moved in self.moves(parent, position)? {
                        if here.contains(&moved.1) {
                            earlier.insert(moved.0);
                        } else if self.is_certain([parent, position], &moved)? {
                            earlier.remove(&moved.0);
                        }
                    }
                }
                // An edit that could not follow the move has kept the fact under its old name too.
                earlier.extend(continued.into_iter().filter(|path| is_named(path)));
                let is_plain_step = step.parents.len() == 1;
                for path in here.iter().filter(|path| !step.added.contains(*path)) {
                    if !removed.contains(path)
                        && (is_plain_step || self.blob(parent, path)?.is_some())
                    {
                        earlier.insert(path.clone());
                    }
                }
                sought[parent].get_or_insert_default().extend(earlier);
            }
        }
        Ok(births)
    }

    /// Where the last file went that left a path which `is_named` picks.
    pub fn moved_to(&self, is_named: &dyn Fn(&[u8]) -> bool) -> Result<Option<Vec<u8>>> {
        let mut steps = self.steps.iter().enumerate();
        let Some((at, step)) = steps.rfind(|(_, it)| it.deleted().any(|path| is_named(path)))
        else {
            return Ok(None);
        };
        let mut moves = self.moves(step.parents[0], at)?.into_iter();
        Ok(moves.find(|(old, _)| is_named(old)).map(|(_, new)| new))
    }

    /// The files that the tombstone marks, and all that became of them.
    pub fn follow(&self, tombstone: &Tombstone) -> Result<Lineage> {
        let mut lineage = Lineage { paths: Vec::new(), versions: BTreeMap::new() };
        // Its files that were deleted, by each step or one that led to it, and whether a merge left
        // each on disk. Other branches do not count: each device has others.
        let mut deleted_by = Vec::<Rc<HashSet<(DeletedFile, bool)>>>::new();
        for (position, step) in self.steps.iter().enumerate() {
            let before = step.parents.iter().map(|parent| deleted_by[*parent].clone());
            deleted_by.push(before.reduce(|a, b| Rc::new(&*a | &*b)).unwrap_or_default());
            let deleted = &mut deleted_by[position];
            if let ([parent], [removed]) = (&step.parents[..], &step.removed[..])
                && step.written.is_empty()
                && removed.is_empty()
            {
                lineage.paths.push(lineage.paths[*parent].clone());
                continue;
            }
            let mut here = Paths::new();
            for (&parent, removed) in step.parents.iter().zip(&step.removed) {
                let (gone, stayed): (Paths, Paths) =
                    lineage.paths[parent].iter().cloned().partition(|path| removed.contains(path));
                for path in stayed {
                    // A merge may have taken another file of that name from its other parent.
                    if step.parents.len() == 1
                        || step.written.contains_key(&path)
                        || self.blob(parent, &path)? == self.blob(position, &path)?
                    {
                        here.insert(path);
                    }
                }
                let moves =
                    if gone.is_empty() { Vec::new() } else { self.moves(parent, position)? };
                for path in gone {
                    match moves.iter().find(|(old, _)| *old == path) {
                        Some(moved) if self.is_certain([parent, position], moved)? => {
                            here.insert(moved.1.clone());
                        }
                        _ => {
                            let blob = self.text_blob(parent, &path)?;
                            let is_left = step.left_on_disk.contains(&path);
                            Rc::make_mut(deleted).extend(blob.map(|blob| ((path, blob), is_left)));
                        }
                    }
                }
            }
            for path in &step.added {
                let (blob, mut is_restored) = (step.written[path], false);
                for ((old_path, old), is_left) in deleted.iter() {
                    // An edit that has a fault is in no commit, so no merge shows that it stayed.
                    let has_waited = (old_path == path
                        && (*is_left || position == self.work_tree()))
                        || step.arrived.get(path).is_some_and(|(_, last)| last == old);
                    is_restored |=
                        *old == blob || (has_waited && self.continues(position, path, *old)?);
                }
                // After the tombstone, the owner has written it again on purpose.
                is_restored = is_restored && !tombstone.is_in(Some(&self.tree(position)?));
                if is_restored || tombstone.marks(&step.birth(path)) {
                    here.insert(path.clone());
                }
            }
            for (path, blob) in step.written.iter().filter(|(path, _)| here.contains(*path)) {
                lineage.versions.entry(path.clone()).or_default().insert(*blob);
            }
            lineage.paths.push(here.into());
        }
        Ok(lineage)
    }

    /// Whether the file that a step adds at `path` is the `old` one that waited on a disk under that
    /// name, and not another device's new note from the same template.
    fn continues(&self, position: usize, path: &[u8], old: Oid) -> Result<bool> {
        let id = self.steps[position].written[path];
        let bytes = self.repo.bytes(Version { id, mode: repo::FILE })?;
        let (old, new) = (wording(self.repo, old)?, Wording::of_file(&bytes));
        if new.has_all_of(&old) {
            return Ok(true);
        }
        // A conflict with a text that was written anew has only the lines that clashed.
        let is_conflict =
            text::refuse_conflict_markers("", &String::from_utf8_lossy(&bytes)).is_err();
        let common = CommonText::of(self.repo, Some(&self.tree(position)?), &[path])?;
        Ok(common.is_move(&old, &new) || (is_conflict && common.has_any_of(&old, &new)))
    }

    /// Every version of every file that is not of the lineage.
    pub fn other_versions<'a>(&'a self, lineage: &'a Lineage) -> BTreeSet<(&'a [u8], Oid)> {
        let of_step = |(step, own): (&'a Step, &'a Rc<Paths>)| {
            let others = step.written.iter().filter(|(path, _)| !own.contains(*path));
            others.map(|(path, blob)| (&path[..], *blob))
        };
        self.steps.iter().zip(&lineage.paths).flat_map(of_step).collect()
    }
}

impl Lineage {
    /// Its files in the work tree.
    pub fn on_disk(&self) -> &Paths {
        &self.paths[self.paths.len() - 1]
    }
}
