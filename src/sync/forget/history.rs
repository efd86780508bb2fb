//! What each commit of the repository wrote, deleted and moved.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, ensure};
use doss_engine::vault::{AREAS, records};
use git2::{Oid, Sort, Tree};

use crate::git::repo::{self, Repo};
use crate::git::{changed, work_tree};
use crate::sync::merging::renames;
use crate::sync::tombstone::Birth;

pub type Paths = BTreeSet<Vec<u8>>;
/// The old and the new path of each file.
pub type Moves = Vec<(Vec<u8>, Vec<u8>)>;
/// Its path and its last blob.
pub type DeletedFile = (Vec<u8>, Oid);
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
    pub added: Paths,
    /// For each parent, the files that it has and this step lacks.
    pub removed: Vec<Paths>,
    /// Of a merge: what one side edited and the other deleted. The edit waits on disk, as a conflict.
    pub left_on_disk: Paths,
    /// For each parent, what `doss mv` did since. That also tells two files of one path apart.
    pub recorded: Vec<Moves>,
    /// The files that are on some device's disk alone, each with the name in `self/` that it has there.
    waiting: BTreeSet<(String, DeletedFile)>,
    /// Those that it adds at last, by the path that `doss mv` has given them meanwhile.
    pub arrived: BTreeMap<Vec<u8>, DeletedFile>,
}

pub fn is_note(path: &[u8]) -> bool {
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

    pub fn blob(&self, position: usize, path: &[u8]) -> Result<Option<Oid>> {
        Ok(repo::version_in(Some(&self.tree(position)?), path).map(|version| version.id))
    }

    /// The old and new path of each file that moved between a parent and the step at `position`.
    pub fn moves(&self, parent: usize, position: usize) -> Result<Moves> {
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

    /// The blob at `path`, unless it is blank, as any new file may be.
    pub fn text_blob(&self, position: usize, path: &[u8]) -> Result<Option<Oid>> {
        let blob = self.blob(position, path)?.and_then(|id| self.repo.git.find_blob(id).ok());
        Ok(blob.filter(|blob| !blob.content().trim_ascii().is_empty()).map(|blob| blob.id()))
    }

    /// The steps at these positions, and all that led to them.
    pub fn up_to(&self, positions: impl IntoIterator<Item = usize>) -> impl Iterator<Item = &Step> {
        let mut wanted = BTreeSet::from_iter(positions);
        std::iter::from_fn(move || {
            let step = &self.steps[wanted.pop_last()?];
            wanted.extend(&step.parents);
            Some(step)
        })
    }
}

impl Step {
    /// What it has in common with its copy in a rewritten history.
    pub fn place(&self) -> (u32, i64) {
        (self.generation, self.time)
    }

    /// The files that every parent has, and this step lacks.
    pub fn deleted(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.removed[0].iter().filter(|path| self.removed.iter().all(|it| it.contains(*path)))
    }

    pub fn birth<'a>(&self, path: &'a [u8]) -> Birth<'a> {
        Birth { generation: self.generation, time: self.time, path }
    }

    /// Whether it wrote or deleted one of these files.
    pub fn touches(&self, own: &Paths, of_parents: &[&Paths]) -> bool {
        let deletes = |(removed, paths): (&Paths, &&Paths)| !removed.is_disjoint(paths);
        own.iter().any(|path| self.written.contains_key(path))
            || (!of_parents.is_empty() && self.removed.iter().zip(of_parents).all(deletes))
    }
}
