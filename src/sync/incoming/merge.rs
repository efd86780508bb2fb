//! Merges two trees, without touching the work tree.
//!
//! A sync does it twice: the remote's tip into this device's last commit, and the result into the
//! files on disk. Both times [`withhold`] sees the outcome before anyone else.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use doss_engine::vault::AREAS;
use doss_gate::fact::Fact;
use doss_gate::{names, policy};

use crate::edit::merge::moves::{BASE, OURS, THEIRS};
use crate::git::repo::{self, Repo, Version};
use crate::sync::merging::moves::Moves;
use crate::sync::merging::resolve::{Resolved, resolve};
use crate::sync::merging::{self, Merged, Trees};
use crate::sync::{Trigger, policies, withhold};

/// `being_written` is given when our tree is the files on disk. Those files, and files that were
/// never committed, stay where they are.
pub fn merge(
    repo: &Repo,
    trees: Trees,
    being_written: Option<&BTreeSet<Vec<u8>>>,
) -> Result<Merged> {
    let may_move = |path: &[u8], is_new: bool| {
        being_written.is_none_or(|open| !is_new && !open.contains(path))
    };
    let moves = Moves::find(repo, trees, may_move)?;
    let renamed = |at: usize| repo.tree(moves.renamed(repo, trees[at], at)?);
    let renamed = [renamed(BASE)?, renamed(OURS)?, renamed(THEIRS)?];
    let aligned = [BASE, OURS, THEIRS].map(|at| renamed[at].as_ref().or(trees[at]));
    let mut incoming = repo.changes(aligned[BASE], aligned[THEIRS])?;
    let mut merged = Merged { committed: moves.renaming(trees[OURS], OURS), ..Merged::default() };

    // The policy goes first, since it says how the other files are read.
    let rules = policy::PATH.as_bytes();
    let versions = trees.map(|tree| repo::version_in(tree, rules));
    if incoming.remove(rules).is_some() || !moves.files.is_empty() {
        let moves = moves.of_topics(repo, aligned[OURS], &incoming)?;
        let resolved = merging::policy::merge(repo, versions, &moves)?;
        merged.undecided = merging::policy::newly_undecided(repo, versions, resolved.version())?;
        merged.add(repo, trees, rules.into(), versions, resolved)?;
    }
    for (path, version) in merging::packages::settle(repo, trees, &incoming)? {
        incoming.remove(&path);
        merged.committed.extend(repo::may_travel(&path).then_some((path, version)));
    }
    let own = repo.changes(aligned[BASE], aligned[OURS])?;
    for (path, theirs) in incoming.into_iter().filter(|(path, _)| repo::may_travel(path)) {
        if !own.contains_key(&path) {
            merged.committed.insert(path, theirs);
            continue;
        }
        let versions = aligned.map(|tree| repo::version_in(tree, &path));
        let resolved = resolve(repo, &path, versions)?;
        merged.add(repo, trees, path, versions, resolved)?;
    }
    withhold::after_merge(repo, trees, &moves, &mut merged)?;
    Ok(merged)
}

impl Merged {
    fn add(
        &mut self,
        repo: &Repo,
        trees: Trees,
        path: Vec<u8>,
        versions: [Option<Version>; 3],
        resolved: Resolved,
    ) -> Result<()> {
        let resolved = match resolved {
            Resolved::Clean(Some(mixed))
                if !versions.contains(&Some(mixed))
                    && !self.is_sound(repo, trees, &path, mixed)? =>
            {
                Resolved::Conflict(mixed)
            }
            resolved => resolved,
        };
        let committed = match resolved {
            Resolved::Clean(version) => version,
            Resolved::Conflict(both) => {
                self.conflicts.insert(path.clone(), both);
                versions[2]
            }
        };
        self.committed.insert(path, committed);
        Ok(())
    }

    /// Two sound edits can merge into a file that is not, as when both add the same key.
    fn is_sound(&self, repo: &Repo, trees: Trees, path: &[u8], version: Version) -> Result<bool> {
        let rules = policy::PATH.as_bytes();
        if path == rules {
            return Ok(policies::parse(repo, Some(version))?.is_some());
        }
        let path = String::from_utf8_lossy(path);
        let is_note = path.split_once('/').is_some_and(|(area, _)| AREAS.contains(&area));
        if !is_note || path.split('/').any(names::is_ignored) {
            return Ok(true);
        }
        let rules = self.committed.get(rules).copied().unwrap_or(repo::version_in(trees[1], rules));
        let options = policies::parse(repo, rules)?.unwrap_or_default().reading;
        Ok(Fact::parse(&path, &repo.bytes(version)?, &options).is_ok())
    }

    /// A policy that has a fault can conflict, and the markers would seal the vault until the owner edits it.
    pub fn refuse_unattended_policy_conflict(&self, trigger: Trigger) -> Result<()> {
        ensure!(
            trigger.is_attended() || !self.conflicts.contains_key(policy::PATH.as_bytes()),
            "pull hit a conflict in policy.yaml — run `doss sync` to get both devices' edits"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests;
