//! Finds the deleted files that a fact continues. A move takes two commits when the new name has to
//! wait for a later sync, as it does while the file has a fault.

use std::collections::HashMap;

use anyhow::Result;
use doss_engine::vault::holds::steps;
use git2::Oid;

use super::history::{Deleted, History};
use super::lineage::Lineage;
use crate::git::repo::{self, Version};
use crate::sync::merging::likeness::{CommonText, wording};

impl History<'_> {
    pub fn predecessors(&self, lineage: &Lineage) -> Result<Deleted> {
        let mut found = self.with_its_text(lineage)?;
        for (step, own) in self.steps.iter().zip(&lineage.paths) {
            found.extend(own.iter().filter_map(|path| step.arrived.get(path)).cloned());
        }
        Ok(found)
    }

    /// Those whose text one of the lineage's files was born with.
    fn with_its_text(&self, lineage: &Lineage) -> Result<Deleted> {
        let (mut gone, mut came) = (Vec::new(), Vec::new());
        for (at, (step, own)) in self.steps.iter().zip(&lineage.paths).enumerate() {
            came.extend(step.added.intersection(own).map(|path| (at, step.written[path])));
            let ended = step.deleted().chain(&step.left_on_disk);
            for path in ended.filter(|it| !lineage.paths[step.parents[0]].contains(*it)) {
                gone.extend(self.text_blob(step.parents[0], path)?.map(|it| (at, path, it)));
            }
        }
        // A text that several other files have had is a template.
        let mut holders = HashMap::<Oid, usize>::new();
        for (_, blob) in self.other_versions(lineage) {
            *holders.entry(blob).or_default() += 1;
        }
        gone.retain(|(.., blob)| holders.get(blob) == Some(&1));
        let old = Vec::from_iter(gone.iter().map(|(.., blob)| *blob));
        let new = Vec::from_iter(came.iter().map(|(_, blob)| *blob));
        let read = |id| self.repo.bytes(Version { id, mode: repo::FILE });
        let mut found = Deleted::new();
        for (from, to) in steps::pair((&old, &new), read, |at| read(new[at]))? {
            let ((deleted, path, blob), (born, first)) = (gone[from], came[to]);
            if blob != first {
                let (old, new) = (wording(self.repo, blob)?, wording(self.repo, first)?);
                let own = lineage.paths[born].iter().chain([path]).map(Vec::as_slice);
                let common =
                    CommonText::of(self.repo, Some(&self.tree(born)?), &Vec::from_iter(own))?;
                // Two files that stood side by side are two facts, unless one is the other's copy.
                let is_same =
                    if deleted <= born { CommonText::is_move } else { CommonText::is_copy };
                if !is_same(&common, &old, &new) {
                    continue;
                }
            }
            found.insert((path.clone(), blob));
        }
        Ok(found)
    }
}
