//! Finds the deleted files that a fact continues. A move takes two commits when the new name has to
//! wait for a later sync, as it does while the file has a fault.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use doss_engine::vault::holds::steps;
use git2::Oid;

use super::lineage::{Deleted, History, Lineage};
use crate::git::repo::{self, Version};
use crate::sync::merging::likeness::{CommonText, wording};
use crate::sync::merging::renames::{destination, from_root};

impl History<'_> {
    pub fn predecessors(&self, lineage: &Lineage) -> Result<Deleted> {
        Ok(&self.moved_on_record(lineage)? | &self.with_its_text(lineage)?)
    }

    /// Those that `doss mv` gave a name which one of the lineage's files was the next to have.
    fn moved_on_record(&self, lineage: &Lineage) -> Result<Deleted> {
        // At each step, the files that are on some disk alone, with the names that they have got.
        let mut under_way = Vec::<BTreeSet<(String, (Vec<u8>, Oid))>>::new();
        let (mut arrived, mut found) = (Deleted::new(), Deleted::new());
        for (step, own) in self.steps.iter().zip(&lineage.paths) {
            let inherited = step.parents.iter().flat_map(|parent| &under_way[*parent]);
            let is_awaited = |file| step.parents.len() == 1 || !arrived.contains(file);
            let mut here = BTreeSet::new();
            for (name, file) in inherited.filter(|(_, file)| is_awaited(file)) {
                here.extend(destination(&step.records, name).map(|name| (name, file.clone())));
            }
            for path in step.deleted().chain(&step.left_on_disk) {
                let Some(old) = repo::inside_facts(path) else { continue };
                let is_on_disk = |new: &String| new != old || step.left_on_disk.contains(path);
                let Some(new) = destination(&step.records, old).filter(is_on_disk) else {
                    continue;
                };
                let blob = self.text_blob(step.parents[0], path)?;
                here.extend(blob.map(|blob| (new, (path.clone(), blob))));
            }
            let has_come = |(name, _): &(String, _)| step.added.contains(&from_root(name));
            for (name, file) in here.extract_if(.., has_come) {
                let path = from_root(&name);
                found.extend((path != file.0 && own.contains(&path)).then(|| file.clone()));
                arrived.insert(file);
            }
            under_way.push(here);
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
