//! Follows a file through every commit of the repository, under each name that it has had.
//!
//! A name alone does not say which file is meant: `Untitled.md` may have been many. So `forget`
//! goes back from the name to where the file was born, and each device goes forward from there.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use anyhow::{Result, ensure};
use doss_engine::vault::{AREAS, records};
use git2::{Oid, Sort, Tree};

use crate::git::repo::{self, Repo};
use crate::git::{changed, work_tree};
use crate::sync::merging::likeness::{CommonText, wording};
use crate::sync::merging::renames;
use crate::sync::tombstone::{Birth, Tombstone};

pub type Paths = BTreeSet<Vec<u8>>;
/// The old and the new path of each file.
type Moves = Vec<(Vec<u8>, Vec<u8>)>;
/// Its path and its last blob.
type DeletedFile = (Vec<u8>, Oid);
pub type Deleted = BTreeSet<DeletedFile>;

/// Every commit that the repository keeps, each after its parents. The last is the work tree.
pub struct History<'r> {
    pub repo: &'r Repo,
    pub steps: Vec<Step>,
}

pub struct Step {
    pub commit: Oid,
    pub tree: Oid,
    /// Their positions in the history.
    pub parents: Vec<usize>,
    generation: u32,
    time: i64,
    /// The files that are as no parent has them, with their blobs.
    pub written: BTreeMap<Vec<u8>, Oid>,
    /// Those of them that continue no parent's file of that path.
    pub(super) added: Paths,
    /// For each parent, the files that it has and this step lacks.
    removed: Vec<Paths>,
    /// Of a merge: what one side edited and the other deleted. The edit waits on disk, as a conflict.
    pub(super) left_on_disk: Paths,
    /// For each parent, what `doss mv` did since. That also tells two files of one path apart.
    recorded: Vec<Moves>,
    /// The files that are on some device's disk alone, each with the name in `self/` that it has there.
    waiting: BTreeSet<(String, DeletedFile)>,
    /// Those that it adds at last, by the path that `doss mv` has given them meanwhile.
    pub(super) arrived: BTreeMap<Vec<u8>, DeletedFile>,
}

/// One fact's files, or those of several.
pub struct Lineage {
    /// Their paths at each step.
    pub paths: Vec<Rc<Paths>>,
    /// The blobs that each path has held.
    pub versions: BTreeMap<Vec<u8>, BTreeSet<Oid>>,
}

fn is_note(path: &[u8]) -> bool {
    let area = path.split(|&byte| byte == b'/').next().unwrap_or_default();
    AREAS.iter().any(|it| it.as_bytes() == area)
        && !records::is_path(path)
        && !changed::is_debris(path)
}

impl<'r> History<'r> {
    pub fn load(repo: &'r Repo, tips: &[Oid]) -> Result<Self> {
        ensure!(
            !repo.git.is_shallow(),
            "the vault's history is cut short — run `git fetch --unshallow` in it"
        );
        let mut walk = repo.git.revwalk()?;
        walk.set_sorting(Sort::TOPOLOGICAL | Sort::REVERSE)?;
        tips.iter().try_for_each(|tip| walk.push(*tip))?;
        let (mut history, mut positions) = (Self { repo, steps: Vec::new() }, HashMap::new());
        for id in walk {
            let commit = repo.git.find_commit(id?)?;
            let parents = commit.parent_ids().map(|parent| positions[&parent]).collect();
            positions.insert(commit.id(), history.steps.len());
            history.add(commit.id(), commit.tree_id(), parents, commit.time().seconds())?;
        }
        let head = repo.head()?;
        let mut paths = changed::candidates(repo, &AREAS.map(str::as_bytes))?;
        paths.extend(changed::skipped(repo, &AREAS, &paths)?.into_iter().map(|it| it.path));
        let on_disk = work_tree::snapshot(repo, repo.tree(head)?.as_ref(), paths)?;
        let parents = Vec::from_iter(head.and_then(|head| positions.get(&head).copied()));
        history.add(Oid::ZERO_SHA1, on_disk, parents, 0)?;
        Ok(history)
    }

    fn add(&mut self, commit: Oid, tree: Oid, parents: Vec<usize>, time: i64) -> Result<()> {
        let new = self.repo.tree(Some(tree))?;
        let mut olds =
            parents.iter().map(|it| self.tree(*it).map(Some)).collect::<Result<Vec<_>>>()?;
        if olds.is_empty() {
            olds.push(None);
        }
        let base = match parents[..] {
            [ours, theirs] => {
                let [ours, theirs] = [ours, theirs].map(|it| Some(self.steps[it].commit));
                Some(self.repo.tree(self.repo.merge_base(ours, theirs)?)?)
            }
            _ => None,
        };
        let (mut written, mut removed, mut recorded) =
            (None::<BTreeMap<_, _>>, Vec::new(), Vec::new());
        let mut records = Vec::new();
        for old in &olds {
            let mut changes = self.repo.changes(old.as_ref(), new.as_ref())?;
            if parents.len() == 1 {
                records = renames::new_records(self.repo, old.as_ref(), &changes)?;
            }
            let moves = renames::recorded(self.repo, old.as_ref(), &changes)?.into_iter();
            let moves =
                moves.map(|(from, to)| (renames::from_root(&from), renames::from_root(&to)));
            let moves = Moves::from_iter(moves.filter(|(from, _)| is_note(from)));
            changes.retain(|path, _| is_note(path));
            let mut gone =
                Paths::from_iter(changes.extract_if(.., |_, it| it.is_none()).map(|it| it.0));
            // Another file may have taken the old path, or have been deleted to free the new one.
            // But a merge puts a new file, and one that was moved to its name meanwhile, in one.
            let was_freed = |to: &&Vec<u8>| {
                base.as_ref().is_none_or(|base| repo::version_in(base.as_ref(), to).is_some())
            };
            let freed = moves.iter().map(|(_, to)| to).filter(was_freed);
            let ends = moves.iter().map(|(from, _)| from).chain(freed);
            gone.extend(ends.filter(|it| repo::version_in(old.as_ref(), it).is_some()).cloned());
            removed.push(gone);
            recorded.push(moves);
            let blobs = changes.iter().filter_map(|(path, it)| Some((path.clone(), (*it)?.id)));
            written
                .get_or_insert_with(|| blobs.collect())
                .retain(|path, _| changes.contains_key(path));
        }
        let written = written.unwrap_or_default();
        let is_new = |path: &&Vec<u8>| {
            olds.iter().zip(&removed).all(|(old, gone)| {
                gone.contains(*path) || repo::version_in(old.as_ref(), path).is_none()
            })
        };
        let added = written.keys().filter(is_new).cloned().collect();
        let was_edited = |path: &&Vec<u8>| {
            let version = |tree: &Option<Tree>| repo::version_in(tree.as_ref(), path);
            base.as_ref().is_some_and(|base| version(base) != version(&olds[0]))
        };
        let left_on_disk = removed[0].iter().filter(was_edited).cloned().collect();
        let generation = parents.iter().map(|it| self.steps[*it].generation + 1).max().unwrap_or(0);
        let mut step = Step {
            commit,
            tree,
            parents,
            generation,
            time,
            written,
            added,
            removed,
            left_on_disk,
            recorded,
            waiting: BTreeSet::new(),
            arrived: BTreeMap::new(),
        };
        self.note_late_moves(&mut step, &records)?;
        self.steps.push(step);
        Ok(())
    }

    /// A moved file that has a fault is deleted in one commit, and added in a later one. `records`
    /// are the moves that `step` is the first to have.
    fn note_late_moves(&self, step: &mut Step, records: &[records::Move]) -> Result<()> {
        let has_arrived =
            |file| self.steps.iter().any(|it| it.arrived.values().any(|it| it == file));
        let mut waiting = BTreeSet::new();
        for (name, file) in step.parents.iter().flat_map(|parent| &self.steps[*parent].waiting) {
            // A merge's other parent may have seen it arrive.
            if step.parents.len() == 1 || !has_arrived(file) {
                waiting.extend(renames::destination(records, name).map(|it| (it, file.clone())));
            }
        }
        for path in step.deleted().chain(&step.left_on_disk) {
            let Some(old) = repo::inside_facts(path) else { continue };
            let is_on_disk = |new: &String| new != old || step.left_on_disk.contains(path);
            if let Some(new) = renames::destination(records, old).filter(is_on_disk) {
                let blob = self.text_blob(step.parents[0], path)?;
                waiting.extend(blob.map(|blob| (new, (path.clone(), blob))));
            }
        }
        for (name, file) in waiting {
            match renames::from_root(&name) {
                path if !step.added.contains(&path) => _ = step.waiting.insert((name, file)),
                // Under its old name, it may as well be another device's new note.
                path if path != file.0 => _ = step.arrived.insert(path, file),
                _ => {}
            }
        }
        Ok(())
    }

    pub fn tree(&self, position: usize) -> Result<Tree<'r>> {
        Ok(self.repo.git.find_tree(self.steps[position].tree)?)
    }

    pub fn work_tree(&self) -> usize {
        self.steps.len() - 1
    }

    fn blob(&self, position: usize, path: &[u8]) -> Result<Option<Oid>> {
        Ok(repo::version_in(Some(&self.tree(position)?), path).map(|version| version.id))
    }

    /// The old and new path of each file that moved between a parent and the step at `position`.
    fn moves(&self, parent: usize, position: usize) -> Result<Moves> {
        let Step { added, parents, recorded, removed, written, .. } = &self.steps[position];
        let which = parents.iter().position(|it| *it == parent).unwrap_or_default();
        let mut moves = recorded[which].clone();
        if !added.is_empty() || (parents.len() > 1 && !written.is_empty()) {
            let (old, new) = (self.tree(parent)?, self.tree(position)?);
            let known = Paths::from_iter(moves.iter().flat_map(|(from, to)| [from, to]).cloned());
            let mut guessed = renames::in_vault(self.repo, Some(&old), Some(&new))?;
            // A merge that follows a move writes one parent's text under the other's name.
            let has_come = |to: &Vec<u8>| {
                added.contains(to)
                    || (written.contains_key(to) && repo::version_in(Some(&old), to).is_none())
            };
            // Unless `doss mv` says otherwise, whatever a path has held is a version of its file.
            guessed.retain(|(from, to)| {
                removed[which].contains(from)
                    && has_come(to)
                    && !known.contains(from)
                    && !known.contains(to)
            });
            moves.extend(guessed);
        }
        Ok(moves)
    }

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
        // The last blobs of its files that were deleted, by each step or one that led to it, with
        // the path of any that was left on disk. Other branches do not count: each device has others.
        let mut deleted_by = Vec::<Rc<HashSet<(Oid, Option<Vec<u8>>)>>>::new();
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
                            let on_disk = step.left_on_disk.contains(&path).then_some(path);
                            Rc::make_mut(deleted).extend(blob.map(|blob| (blob, on_disk)));
                        }
                    }
                }
            }
            for path in &step.added {
                let (blob, mut is_restored) = (step.written[path], false);
                for (old, on_disk) in deleted.iter() {
                    let has_waited = on_disk.as_ref() == Some(path)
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
        let new = wording(self.repo, self.steps[position].written[path])?;
        let old = wording(self.repo, old)?;
        Ok(new.has_all_of(&old)
            || CommonText::of(self.repo, Some(&self.tree(position)?), &[path])?.is_move(&old, &new))
    }

    /// The blob at `path`, unless it is blank, as any new file may be.
    pub(super) fn text_blob(&self, position: usize, path: &[u8]) -> Result<Option<Oid>> {
        let blob = self.blob(position, path)?.and_then(|id| self.repo.git.find_blob(id).ok());
        Ok(blob.filter(|blob| !blob.content().trim_ascii().is_empty()).map(|blob| blob.id()))
    }

    /// The blobs of the step at `position`, and of all that led to it.
    pub fn blobs_up_to(&self, position: usize) -> HashSet<Oid> {
        let (mut wanted, mut blobs) = (BTreeSet::from([position]), HashSet::new());
        while let Some(position) = wanted.pop_last() {
            wanted.extend(&self.steps[position].parents);
            blobs.extend(self.steps[position].written.values());
        }
        blobs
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

impl Step {
    /// The files that every parent has, and this step lacks.
    pub(super) fn deleted(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.removed[0].iter().filter(|path| self.removed.iter().all(|it| it.contains(*path)))
    }

    fn birth<'a>(&self, path: &'a [u8]) -> Birth<'a> {
        Birth { generation: self.generation, time: self.time, path }
    }

    /// Whether it wrote or deleted one of these files.
    pub fn touches(&self, own: &Paths, of_parents: &[&Paths]) -> bool {
        let deletes = |(removed, paths): (&Paths, &&Paths)| !removed.is_disjoint(paths);
        own.iter().any(|path| self.written.contains_key(path))
            || (!of_parents.is_empty() && self.removed.iter().zip(of_parents).all(deletes))
    }
}

impl Lineage {
    /// Its files in the work tree.
    pub fn on_disk(&self) -> &Paths {
        &self.paths[self.paths.len() - 1]
    }
}
