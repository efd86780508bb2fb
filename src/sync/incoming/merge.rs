//! Merges two trees, without touching the work tree.
//!
//! A sync does it twice: the remote's tip into this device's last commit, and the result into the
//! files on disk. Both times [`withhold`] sees the outcome before anyone else.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use doss_engine::vault::AREAS;
use doss_gate::fact::Fact;
use doss_gate::holds::Hold;
use doss_gate::{names, policy};
use git2::Tree;

use super::resolve::{Resolved, resolve};
use crate::sync::git::repo::{self, Changes, Repo, Version};
use crate::sync::{Occasion, withhold};

/// The common ancestor, ours and theirs. `None` is an empty tree.
pub type Trees<'t> = [Option<&'t Tree<'t>>; 3];

/// How the merge differs from our tree.
#[derive(Default)]
pub struct Merged {
    /// A file that conflicts is committed as they have it. Ours is in the merge's first parent.
    pub committed: Changes,
    /// What such a file holds on disk: both edits, which is a fault that withholds it.
    pub conflicts: BTreeMap<Vec<u8>, Version>,
    /// On the facts that it would expose. Their record is among the committed files.
    pub holds: Vec<Hold>,
}

pub fn merge(repo: &Repo, trees: Trees) -> Result<Merged> {
    let mut merged = Merged::default();
    // The policy sorts after `notes/` and `peers/`, but says how their files are read.
    let mut incoming = Vec::from_iter(repo.changes(trees[0], trees[2])?.into_keys());
    incoming.sort_by_key(|path| path != policy::PATH.as_bytes());
    for path in incoming.into_iter().filter(|path| repo::may_travel(path)) {
        let versions = trees.map(|tree| repo::version_in(tree, &path));
        let resolved = match resolve(repo, &path, versions)? {
            Resolved::Clean(Some(mixed))
                if !versions.contains(&Some(mixed))
                    && !merged.is_sound(repo, trees, &path, mixed)? =>
            {
                Resolved::Conflict(mixed)
            }
            resolved => resolved,
        };
        let committed = match resolved {
            Resolved::Clean(version) => version,
            Resolved::Conflict(both) => {
                merged.conflicts.insert(path.clone(), both);
                versions[2]
            }
        };
        merged.committed.insert(path, committed);
    }
    withhold::after_merge(repo, trees, &mut merged)?;
    Ok(merged)
}

impl Merged {
    pub fn on_disk(&self) -> Changes {
        let conflicts = self.conflicts.iter().map(|(path, both)| (path.clone(), Some(*both)));
        self.committed.clone().into_iter().chain(conflicts).collect()
    }

    /// Two sound edits can merge into a file that is not, as when both add the same key.
    fn is_sound(&self, repo: &Repo, trees: Trees, path: &[u8], version: Version) -> Result<bool> {
        let rules = policy::PATH.as_bytes();
        if path == rules {
            return Ok(withhold::policy_of(repo, Some(version))?.is_some());
        }
        let path = String::from_utf8_lossy(path);
        let is_note = path.split_once('/').is_some_and(|(area, _)| AREAS.contains(&area));
        if !is_note || path.split('/').any(names::is_ignored) {
            return Ok(true);
        }
        let rules = self.committed.get(rules).copied().unwrap_or(repo::version_in(trees[1], rules));
        let options = withhold::policy_of(repo, rules)?.unwrap_or_default().reading;
        Ok(Fact::parse(&path, &repo.bytes(version)?, &options).is_ok())
    }

    /// Conflict markers in the policy would seal the vault until the owner edits it.
    pub fn refuse_unattended_policy_conflict(&self, occasion: Occasion) -> Result<()> {
        ensure!(
            occasion.is_attended() || !self.conflicts.contains_key(policy::PATH.as_bytes()),
            "pull hit a conflict in policy.yaml — run `doss sync` to get both devices' edits"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests;
