//! Writes each commit again without the forgotten fact.
//!
//! The outcome depends only on the commit and the tombstone. So every device arrives at the same
//! ids for the history that they share, and the work of one that was offline merges as usual.

use std::collections::HashMap;

use anyhow::Result;
use doss_engine::vault::holds::history::restamp;
use doss_engine::vault::{FACTS, ledger};
use git2::build::TreeUpdateBuilder;
use git2::{Commit, ObjectType, Oid};

use super::history::History;
use super::lineage::Lineage;
use super::traces;
use crate::git::repo::Repo;
use crate::sync::tombstone::{self, Tombstone};

/// The new id of each commit that has changed.
pub type Rewritten = HashMap<Oid, Oid>;

pub fn rewrite(history: &History, lineage: &Lineage, tombstone: &Tombstone) -> Result<Rewritten> {
    let (repo, mut rewritten) = (history.repo, Rewritten::new());
    let mut scrubber = Scrubber { repo, tombstone, done: HashMap::new(), last: HashMap::new() };
    for (step, own) in history.steps[..history.work_tree()].iter().zip(&lineage.paths) {
        let commit = repo.git.find_commit(step.commit)?;
        let parents =
            Vec::from_iter(commit.parent_ids().map(|id| *rewritten.get(&id).unwrap_or(&id)));
        let has_new_parent = !commit.parent_ids().eq(parents.iter().copied());
        // What was recorded after the tombstone is about a new fact of that name.
        if !has_new_parent && own.is_empty() && tombstone.is_in(Some(&commit.tree()?)) {
            continue;
        }
        let mut removals = TreeUpdateBuilder::new();
        own.iter().for_each(|path| _ = removals.remove(path.clone()));
        let scrubbed = repo.git.find_tree(scrubber.tree(b"", step.tree)?)?;
        let tree = removals.create_updated(&repo.git, &scrubbed)?;
        if has_new_parent || tree != step.tree {
            let of_parents = Vec::from_iter(step.parents.iter().map(|it| &*lineage.paths[*it]));
            let message = message(&commit, step.touches(own, &of_parents), tombstone);
            let message = restamp(&message, step.tree, tree);
            rewritten.insert(step.commit, copy(repo, &commit, tree, &parents, &message)?);
        }
    }
    Ok(rewritten)
}

/// doss's own messages only name files. The owner's may quote one.
fn message(commit: &Commit, touches_fact: bool, tombstone: &Tombstone) -> String {
    let message = String::from_utf8_lossy(commit.message_raw_bytes());
    let names_fact = |line: &str| {
        let name =
            line.strip_prefix("Changed ").or(line.strip_prefix("Deleted ")).map(str::trim_end);
        let paths = name.into_iter().flat_map(|name| [name.to_owned(), format!("{FACTS}/{name}")]);
        paths.map(|path| tombstone::name_of(path.as_bytes())).any(|it| tombstone.has_name(&it))
    };
    match (touches_fact, message.starts_with("doss")) {
        (false, _) => message.into_owned(),
        (true, true) => message.split_inclusive('\n').filter(|line| !names_fact(line)).collect(),
        (true, false) => "The message was erased with a fact\n".to_owned(),
    }
}

fn copy(repo: &Repo, commit: &Commit, tree: Oid, parents: &[Oid], message: &str) -> Result<Oid> {
    let parents =
        parents.iter().map(|id| repo.git.find_commit(*id)).collect::<Result<Vec<_>, _>>()?;
    let (author, committer, tree) =
        (commit.author(), commit.committer(), repo.git.find_tree(tree)?);
    Ok(repo.git.commit(None, &author, &committer, message, &tree, &Vec::from_iter(&parents))?)
}

/// Takes the fact's traces out of trees.
struct Scrubber<'a> {
    repo: &'a Repo,
    tombstone: &'a Tombstone,
    /// What became of each tree and blob. `None` if nothing was left of it.
    done: HashMap<(Vec<u8>, Oid), Option<Oid>>,
    /// By path, the last version and what became of it. The next mostly just adds lines.
    last: HashMap<Vec<u8>, (Vec<u8>, Vec<u8>)>,
}

impl Scrubber<'_> {
    fn tree(&mut self, folder: &[u8], id: Oid) -> Result<Oid> {
        let tree = self.repo.git.find_tree(id)?;
        let (mut builder, mut is_changed) = (self.repo.git.treebuilder(Some(&tree))?, false);
        for entry in &tree {
            let key = ([folder, entry.name_bytes()].concat(), entry.id());
            let new = match (self.done.get(&key), entry.kind()) {
                (Some(done), _) => *done,
                (None, Some(ObjectType::Tree)) if traces::may_lie_within(&key.0) => {
                    let inner = self.tree(&[&key.0, &b"/"[..]].concat(), entry.id())?;
                    (!self.repo.git.find_tree(inner)?.is_empty()).then_some(inner)
                }
                (None, Some(ObjectType::Blob)) if traces::is_path(&key.0) => {
                    self.blob(&key.0, key.1)?
                }
                _ => continue,
            };
            is_changed |= new != Some(entry.id());
            match new {
                Some(new) => drop(builder.insert(entry.name_bytes(), new, entry.filemode())?),
                None => builder.remove(entry.name_bytes())?,
            }
            self.done.insert(key, new);
        }
        Ok(if is_changed { builder.write()? } else { id })
    }

    fn blob(&mut self, path: &[u8], id: Oid) -> Result<Option<Oid>> {
        let old = self.repo.git.find_blob(id)?.content().to_owned();
        let known = self.last.remove(path);
        let known = known.filter(|(start, _)| start.ends_with(b"\n") && old.starts_with(start));
        let (start, mut new) = known.unwrap_or_default();
        new.extend(traces::without(path, &old[start.len()..], self.tombstone));
        let id = match &new {
            new if *new == old => Some(id),
            new if new.is_empty() => None,
            new => Some(self.repo.git.blob(new)?),
        };
        if ledger::is_ledger_path(path) {
            self.last.insert(path.into(), (old, new));
        }
        Ok(id)
    }
}
