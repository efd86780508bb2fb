//! Decides what each moved fact and folder is called after a merge, so that the other side's edits
//! and rules can follow it. Paths are relative to `self/`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use doss_gate::topic::{self, Topic};
use git2::{Oid, Tree};

use super::Trees;
use super::renames::{Renames, from_root};
use crate::edit::merge::moves::{BASE, MERGED, Move, OURS, THEIRS};
use crate::git::repo::{self, Changes, Repo, inside_facts};

/// In the common ancestor, on our side, on theirs, and after the merge. A tree may lack its path.
pub type Paths = [String; 4];

#[derive(Default)]
pub struct Moves {
    pub files: Vec<Paths>,
    pub folders: Vec<Paths>,
}

impl Moves {
    /// Where both sides moved something, their name holds, since other devices may have it already.
    /// A file of ours moves only if `may_move` allows its path, given whether the file is new.
    pub fn find(repo: &Repo, trees: Trees, may_move: impl Fn(&[u8], bool) -> bool) -> Result<Self> {
        let (base, ours, theirs) = (trees[BASE], trees[OURS], trees[THEIRS]);
        if base.map(Tree::id) == ours.map(Tree::id) {
            return Ok(Self::default());
        }
        let sides = [Renames::between(repo, base, ours)?, Renames::between(repo, base, theirs)?];
        let paths = |old: &String, moved: [Option<String>; 2]| {
            let merged = match &moved {
                [_, Some(new)] => sides[0].by_folder(new).unwrap_or(new.clone()),
                [Some(new), _] => sides[1].by_folder(new).unwrap_or(new.clone()),
                [None, None] => old.clone(),
            };
            let [ours, theirs] = moved.map(|new| new.unwrap_or(old.clone()));
            [old.clone(), ours, theirs, merged]
        };
        let arrived = sides
            .each_ref()
            .map(|side| BTreeSet::from_iter(side.files.values().map(String::as_str)));
        let mut moves = Self::default();
        for old in BTreeSet::from_iter(sides.iter().flat_map(|side| side.folders.keys())) {
            moves.folders.push(paths(old, sides.each_ref().map(|side| side.by_folder(old))));
        }
        for old in BTreeSet::from_iter(sides.iter().flat_map(|side| side.files.keys())) {
            let moved = sides.each_ref().map(|side| side.files.get(old).cloned());
            // A side that deleted the file may have moved another to its name.
            let is_replaced = |at: usize| moved[at].is_none() && arrived[at].contains(&**old);
            if !is_replaced(0) && !is_replaced(1) {
                moves.files.push(paths(old, moved));
            }
        }
        for (at, arrived, other) in
            [(OURS, &arrived[0], &sides[1]), (THEIRS, &arrived[1], &sides[0])]
        {
            if other.folders.is_empty() {
                continue;
            }
            for path in repo.changes(base, trees[at])?.keys() {
                let is_new =
                    |it: &&str| !arrived.contains(it) && repo::version_in(base, path).is_none();
                let Some(old) = inside_facts(path).filter(is_new) else { continue };
                moves.files.extend(
                    other.by_folder(old).map(|new| [old.into(), old.into(), old.into(), new]),
                );
            }
        }

        let is_in = |at: usize, path: &str| repo::version_in(trees[at], &from_root(path)).is_some();
        let mut taken = BTreeSet::new();
        moves.files.retain(|paths| {
            let is_new = !is_in(BASE, &paths[BASE]);
            (!is_in(OURS, &paths[OURS]) || may_move(&from_root(&paths[OURS]), is_new))
                && taken.insert(paths[MERGED].clone())
        });
        // A name is free if its file moves on. Each move that is given up may block another.
        loop {
            let count = moves.files.len();
            let moving = [BASE, OURS, THEIRS]
                .map(|at| BTreeSet::from_iter(moves.files.iter().map(|paths| paths[at].clone())));
            moves.files.retain(|[.., new]| {
                let is_free = |at: usize| moving[at].contains(new) || !is_in(at, new);
                [BASE, OURS, THEIRS].into_iter().all(is_free)
            });
            if moves.files.len() == count {
                break;
            }
        }
        Ok(moves)
    }

    /// Takes back `renames`, which are on our side.
    pub fn undoing(renames: &Renames) -> Self {
        let paths = |(old, new): (&String, &String)| [old, new, old, old].map(String::clone);
        Self {
            files: renames.files.iter().map(paths).collect(),
            folders: renames.folders.iter().map(paths).collect(),
        }
    }

    /// The paths of each file that moved, from the vault's root, by its path at position `at`.
    pub fn by_path(&self, at: usize) -> BTreeMap<Vec<u8>, [Vec<u8>; 4]> {
        let files = self.files.iter().map(|paths| paths.each_ref().map(|path| from_root(path)));
        files.map(|paths| (paths[at].clone(), paths)).collect()
    }

    /// What gives each file in the tree at position `at` the name that it has after the merge.
    pub fn renaming(&self, tree: Option<&Tree>, at: usize) -> Changes {
        let moving = self.files.iter().filter(|paths| paths[at] != paths[MERGED]);
        let changes = moving.filter_map(|paths| {
            let version = repo::version_in(tree, &from_root(&paths[at]))?;
            Some(((from_root(&paths[at]), None), (from_root(&paths[MERGED]), Some(version))))
        });
        // One file may take the name that another leaves.
        let (gone, arrived): (Vec<_>, Vec<_>) = changes.unzip();
        gone.into_iter().chain(arrived).collect()
    }

    /// The tree at position `at`, with those names. `None` if it has them already.
    pub fn renamed(&self, repo: &Repo, tree: Option<&Tree>, at: usize) -> Result<Option<Oid>> {
        let changes = self.renaming(tree, at);
        (!changes.is_empty()).then(|| repo.edited(tree, &changes)).transpose()
    }

    /// As the policy knows them. `ours` and `incoming` have the new names.
    pub fn of_topics(
        &self,
        repo: &Repo,
        ours: Option<&Tree>,
        incoming: &Changes,
    ) -> Result<Vec<Move>> {
        if self.files.is_empty() {
            return Ok(Vec::new());
        }
        let mut files = repo.changes(None, ours)?;
        files.extend(incoming.clone());
        let remaining = files.iter().filter_map(|(path, it)| it.and(inside_facts(path)));
        let remaining = &BTreeSet::from_iter(remaining.map(Topic::of_file));
        let folders = BTreeMap::from_iter(self.folders.iter().map(|paths| (&paths[BASE], paths)));
        let goes_with_its_folder = |paths: &&Paths| {
            let mut holding = folders
                .iter()
                .filter_map(|(old, its)| Some((paths[BASE].strip_prefix(*old)?, its)));
            holding.any(|(rest, its)| {
                rest.starts_with('/') && paths[MERGED] == format!("{}{rest}", its[MERGED])
            })
        };
        let files = self.files.iter().filter(|paths| !goes_with_its_folder(paths));
        let files = files.map(|paths| (paths.each_ref().map(|it| Topic::of_file(it)), false));
        let folders = self
            .folders
            .iter()
            .map(|paths| (paths.each_ref().map(|it| Topic::of_folder(it)), true));
        let moves = files.chain(folders).map(|(topics, is_folder)| {
            let mut earlier = topics.iter().filter(|topic| **topic != topics[MERGED]);
            let vacates = !earlier.any(|topic| topic::any_within(remaining, topic.as_str()));
            Move { topics, is_folder, vacates }
        });
        Ok(moves.collect())
    }
}
