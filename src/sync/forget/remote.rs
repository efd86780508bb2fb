//! Clears what a fetch brought in, and replaces the remote's history with the outcome.

use anyhow::{Context, Result, anyhow};
use git2::Oid;

use crate::git::gc;
use crate::git::repo::Upstream;
use crate::sync::remote::mirrors::{self, Update};
use crate::sync::remote::{encrypted, network, receipts};
use crate::sync::tombstone;
use crate::sync::{SyncRun, Trigger};

/// Exists from when the remote is seen to hold a forgotten fact until it no longer does.
const UNSENT: &str = "local/forget.unsent";

impl SyncRun {
    /// Call it after each fetch. The mirrors then show the remote as it will be once it is cleared.
    pub(in crate::sync) fn erase_what_is_due(&mut self, upstream: &Upstream) -> Result<()> {
        let repo = &self.repo;
        let tips =
            Vec::from_iter(repo.head()?.into_iter().chain(repo.tip(&upstream.tracking_ref())?));
        let due = match repo.root.stat(UNSENT) {
            Ok(_) => tombstone::all(repo, &tips)?,
            Err(_) => tombstone::due(repo, &tips)?,
        };
        self.erasure.updates.clear();
        if due.is_empty() {
            return Ok(());
        }
        let fetched = mirrors::branches_and_tags(repo, upstream)?;
        self.erase(due).context("cannot erase a forgotten fact")?;
        for (name, to) in mirrors::branches_and_tags(&self.repo, upstream)? {
            let from = fetched.get(&name).copied();
            self.erasure.updates.extend((from != Some(to)).then_some(Update {
                name,
                from,
                to: Some(to),
            }));
        }
        if !self.erasure.updates.is_empty() {
            self.repo.root.replace(UNSENT, b"")?;
        }
        Ok(())
    }

    /// The real tip of the remote's branch, if that still leads to a forgotten fact.
    pub(in crate::sync) fn uncleared_tip(&self, upstream: &Upstream) -> Option<Oid> {
        self.erasure.updates.iter().find(|update| update.name == upstream.branch_ref())?.from
    }

    /// After the remote has refused `ours` in place of its history: pushes it on top of that, so that
    /// the tombstone and any revocation still get through. Returns what to tell the owner.
    pub(in crate::sync) fn push_on_top(
        &mut self,
        upstream: &Upstream,
        (tip, ours): (Oid, Oid),
        refusal: anyhow::Error,
    ) -> Result<anyhow::Error> {
        let repo = &self.repo;
        let tree = repo.git.find_commit(ours)?.tree_id();
        // A device that only serves may send no merge, and has no commit that others need.
        let (parents, is_there) = match encrypted::serve_only_id(repo)? {
            Some(_) => (vec![tip], repo.git.find_commit(tip)?.tree_id() == tree),
            None => (vec![tip, ours], tip == ours || repo.git.graph_descendant_of(tip, ours)?),
        };
        if !is_there {
            let both = repo.write_commit(tree, &parents, &crate::sync::dated_subject())?;
            let update = Update::of_branch(upstream, Some(tip), both);
            network::push(repo, upstream, &[update], &self.timeout).context("push failed")?;
        }
        Ok(anyhow!(
            "the remote refuses to rewrite its history, which still holds a forgotten fact; all \
             else is synced — allow force pushes there, then run `doss sync`\n{refusal:#}"
        ))
    }

    /// Once the branch is pushed: replaces the other branches and the tags, and deletes the receipts,
    /// which name old commits. A remote on this machine then drops the old objects.
    pub(in crate::sync) fn clear_remote(&mut self, upstream: &Upstream) -> Result<()> {
        let repo = &self.repo;
        if repo.root.stat(UNSENT).is_err() || self.trigger == Trigger::Read {
            return Ok(());
        }
        let mut updates = std::mem::take(&mut self.erasure.updates);
        updates.retain(|update| update.name != upstream.branch_ref());
        updates.extend(receipts::removals(repo, upstream)?);
        if !updates.is_empty() {
            network::push(repo, upstream, &updates, &self.timeout).context(
                "a branch or tag on the remote may still hold a forgotten fact — allow force \
                 pushes to it, or delete it, then run `doss sync`",
            )?;
        }
        if let Some(folder) = network::folder(repo, upstream) {
            gc::prune_remote(&folder, &self.timeout).with_context(|| {
                format!(
                    "{} still holds a forgotten fact, until `doss sync` succeeds",
                    folder.display()
                )
            })?;
        }
        Ok(repo.root.remove(UNSENT)?)
    }
}
