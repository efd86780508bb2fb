//! The names that a forgotten fact has had, by which its traces are found.

use std::collections::BTreeSet;

use anyhow::Result;
use doss_engine::vault::holds::steps;
use doss_gate::holds::wording::Wording;
use doss_gate::topic::Topic;
use git2::{ObjectType, Oid};

use super::history::{History, Paths};
use super::lineage::Lineage;
use super::{holds, traces};
use crate::git::repo::{self, Version};
use crate::sync::merging::likeness::{CommonText, wording};
use crate::sync::tombstone::{self, Names, Tombstone, name_of};

impl History<'_> {
    pub fn names(&self, lineage: &Lineage) -> Result<Names> {
        let mut all = BTreeSet::from_iter(lineage.versions.keys().map(|path| name_of(path)));
        let mut reused = BTreeSet::from_iter(self.reused(lineage)?.iter().map(|it| name_of(it)));
        let passing = self.passing_names(lineage, &all)?;
        if !passing.is_empty() {
            let others = self.other_versions(lineage).into_iter().map(|(path, _)| name_of(path));
            reused.extend(others.filter(|name| passing.contains(name)));
        }
        all.extend(passing);
        Ok(Names { spent_holds: holds::spent(self.repo, lineage, &all)?, reused, all })
    }

    /// The lineage's paths that another file has now.
    pub fn reused(&self, lineage: &Lineage) -> Result<Paths> {
        let work_tree = self.tree(self.work_tree())?;
        let is_reused = |path: &&Vec<u8>| {
            !lineage.on_disk().contains(*path) && repo::version_in(Some(&work_tree), path).is_some()
        };
        Ok(lineage.versions.keys().filter(is_reused).cloned().collect())
    }

    /// The names that it had only between two commits, as the text kept of a read shows.
    fn passing_names(&self, lineage: &Lineage, own: &BTreeSet<Topic>) -> Result<BTreeSet<Topic>> {
        let (repo, mut passing) = (self.repo, BTreeSet::new());
        let versions = Vec::from_iter(lineage.versions.values().flatten().copied());
        if versions.is_empty() {
            return Ok(passing);
        }
        let mut kept = traces::kept_texts(repo)?;
        kept.retain(|it| !own.contains(&it.name()));
        let ids = kept.iter().map(|it| Oid::hash_object(ObjectType::Blob, it.text.as_bytes()));
        let alike = steps::pair(
            (&versions, &ids.collect::<Result<Vec<_>, _>>()?),
            |id| repo.bytes(Version { id, mode: repo::FILE }),
            |at| Ok(kept[at].text.as_bytes().into()),
        )?;
        if alike.is_empty() {
            return Ok(passing);
        }
        let paths = Vec::from_iter(lineage.versions.keys().map(Vec::as_slice));
        let common = CommonText::of(repo, Some(&self.tree(self.work_tree())?), &paths)?;
        let others = self.other_versions(lineage).into_iter();
        let others = Vec::from_iter(others.map(|(path, blob)| (name_of(path), blob)));
        for (version, at) in alike {
            let (fact, name) = (wording(repo, versions[version])?, kept[at].name());
            // Another file that has the text is a copy, which stays.
            let mut is_copy = false;
            for (_, blob) in others.iter().filter(|(other, _)| *other == name) {
                is_copy |= common.is_quote(&fact, &wording(repo, *blob)?);
            }
            if !is_copy && common.is_quote(&fact, &Wording::of_file(kept[at].text.as_bytes())) {
                passing.insert(name);
            }
        }
        Ok(passing)
    }

    /// Of the lineage's names, those that `tombstone` and the later ones lack.
    pub fn further_names(&self, lineage: &Lineage, tombstone: &Tombstone) -> Result<Names> {
        let mut names = self.names(lineage)?;
        names.all.retain(|name| !tombstone.has_name(name));
        for other in tombstone::all(self.repo, &[])? {
            if names.all.iter().any(|name| other.has_name(name))
                && !self.has_outlived(lineage, &other, tombstone)?
            {
                names.all.retain(|name| !other.has_name(name));
            }
        }
        Ok(names)
    }

    /// Whether the fact was still there after `other`, which erased nothing recorded since.
    fn has_outlived(&self, lineage: &Lineage, other: &Tombstone, own: &Tombstone) -> Result<bool> {
        for position in (0..self.steps.len()).filter(|at| !lineage.paths[*at].is_empty()) {
            let tree = self.tree(position)?;
            if other.is_in(Some(&tree)) && !own.is_in(Some(&tree)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
