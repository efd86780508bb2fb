//! Brings in what other devices pushed. If that cannot be done, every view of the vault is sealed.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail, ensure};
use doss_engine::vault::{FACTS, sync_markers};
use doss_gate::policy;
use doss_gate::text::printable;
use git2::{ObjectType, Oid, Tree};

use super::apply::MergePlan;
use super::{merge, rewrite};
use crate::git::repo::{self, Changes, Upstream};
use crate::git::timeout::Interrupted;
use crate::sync::merging::Merged;
use crate::sync::remote::network;
use crate::sync::this_device::Deactivated;
use crate::sync::tombstone;
use crate::sync::{SyncRun, Trigger, dated_subject, last_success};

impl SyncRun {
    /// Returns the remote's tip that it merged.
    pub fn pull(&mut self, upstream: &Upstream) -> Result<Option<Oid>> {
        self.fetch(upstream)?;
        self.erase_what_is_due(upstream).map_err(|error| self.seal(error))?;
        let Some(theirs) = self.repo.tip(&upstream.tracking_ref())? else {
            rewrite::refuse_to_refill(&self.repo, upstream).map_err(|error| self.seal(error))?;
            return Ok(self.repo.root.remove(sync_markers::BLOCKED).map(|()| None)?);
        };
        let mut only_ledger = false;
        let merged = rewrite::withdrawn_tip(&self.repo, upstream, theirs).and_then(|withdrawn| {
            only_ledger = withdrawn.is_none()
                && self.repo.adds_only_ledger(Some(theirs), self.repo.head()?)?;
            self.merge(theirs, withdrawn)
        });
        match merged {
            Ok(()) => {
                self.repo.root.remove(sync_markers::BLOCKED)?;
                tombstone::note_cleared(&self.repo).map(|()| Some(theirs))
            }
            Err(error) if only_ledger => Err(error),
            Err(error) => Err(self.seal(error)),
        }
    }

    fn fetch(&self, upstream: &Upstream) -> Result<()> {
        let (repo, timeout, remote) = (&self.repo, &self.timeout, &upstream.remote);
        // While the remote is known to be quick, a server soon gives up a connection that hangs.
        let is_quick = self.trigger == Trigger::Background && last_success::is_recent(&repo.vault);
        let first = if is_quick { &timeout.at_most(10) } else { timeout };
        let Err(error) = network::fetch(repo, upstream, first) else { return Ok(()) };
        if error.is::<Deactivated>() {
            return Err(self.seal(error));
        }
        if !network::answers(repo, upstream, timeout) {
            timeout.check().with_context(|| format!("cannot reach the remote `{remote}`"))?;
            return Err(error.context(format!("cannot reach the remote `{remote}`")));
        }
        // The remote answers, so either the failure has passed or it is this device's own.
        network::fetch(repo, upstream, timeout).map_err(|error| {
            self.seal(error.context(format!("the remote `{remote}` answers, but the fetch fails")))
        })
    }

    /// What could not be brought in may be a revocation.
    fn seal(&self, cause: anyhow::Error) -> anyhow::Error {
        if cause.is::<Interrupted>() {
            return cause;
        }
        match sync_markers::block(&self.repo.root, &format!("{cause:#}")) {
            Ok(()) => cause,
            Err(error) => anyhow!("{cause:#}; and the vault cannot be sealed: {error}"),
        }
    }

    /// `withdrawn` is the remote's earlier tip, if its history no longer holds that.
    fn merge(&mut self, theirs: Oid, withdrawn: Option<Oid>) -> Result<()> {
        let repo = &self.repo;
        let ours = repo.head()?;
        let base = withdrawn.map_or(repo.merge_base(ours, Some(theirs))?, Some);
        if base == Some(theirs) {
            return Ok(());
        }
        let (base_tree, our_tree) = (repo.tree(base)?, repo.tree(ours)?);
        refuse_other_vault(base_tree.as_ref(), repo.tree(Some(theirs))?.as_ref())?;
        let retained = withdrawn.map(|tip| rewrite::retain(repo, tip, theirs)).transpose()?;
        let rewrite::Retained { files: retained, copies, warnings } = retained.unwrap_or_default();
        let incoming = repo.edited(repo.tree(Some(theirs))?.as_ref(), &retained.committed)?;
        let incoming = repo.tree(Some(incoming))?;
        let mut merged =
            merge::merge(repo, [&base_tree, &our_tree, &incoming].map(Option::as_ref), None)?;
        drop((base_tree, incoming));
        merged.conflicts.extend(retained.conflicts);
        merged.refuse_unattended_policy_conflict(self.trigger)?;

        let tree = repo.edited(our_tree.as_ref(), &merged.committed)?;
        let to = match ours {
            // The withdrawn commits must not be pushed back as ancestors.
            Some(ours) if withdrawn.is_some() => {
                let body = "What this device keeps after the history was rewritten.";
                rewrite::replant(repo, ours, tree, theirs, body)?
            }
            Some(ours) if Some(ours) != base => {
                repo.write_commit(tree, &[ours, theirs], &dated_subject())?
            }
            _ => theirs,
        };
        let on_disk: Changes = merged.on_disk().into_iter().chain(copies).collect();
        let [before, after] = repo.before_and_after(our_tree.as_ref(), &on_disk)?;
        drop(our_tree);
        self.committing_narrowings(|sync| sync.apply(MergePlan { from: ours, to, before, after }))?;
        self.for_owner.add(&merged);
        self.warnings.extend(warnings);
        Ok(())
    }
}

fn refuse_other_vault(base: Option<&Tree>, theirs: Option<&Tree>) -> Result<()> {
    let has_policy = |tree| repo::version_in(tree, policy::PATH.as_bytes()).is_some();
    if base.is_none() && has_policy(theirs) {
        bail!(rewrite::OTHER_VAULT);
    }
    let facts = theirs.and_then(|tree| tree.get_name(FACTS));
    ensure!(
        (has_policy(theirs) || !has_policy(base))
            && facts.is_none_or(|it| it.kind() == Some(ObjectType::Tree)),
        "the remote has lost policy.yaml or self/ — restore it there with git"
    );
    Ok(())
}

/// The files that a sync's merges left for the owner to settle.
#[derive(Default)]
pub struct ForOwner {
    conflicts: BTreeSet<Vec<u8>>,
    /// These fail no sync, since the narrower edit holds meanwhile.
    pub warnings: BTreeSet<String>,
}

impl ForOwner {
    pub fn add(&mut self, merged: &Merged) {
        self.conflicts.extend(merged.conflicts.keys().cloned());
        self.warnings.extend(merged.undecided.iter().map(|change| {
            let change = printable(&change.to_string()).to_string();
            format!("`{change}` is set aside, since another edit gives less — see `doss review`")
        }));
    }

    /// What to tell the owner, the most pressing first.
    pub fn messages(&self) -> Vec<String> {
        let conflicts = (!self.conflicts.is_empty()).then(|| {
            format!(
                "pull hit a conflict in {} — each holds both devices' edits; keep what is right, \
                 then run `doss sync`",
                repo::listed(&self.conflicts)
            )
        });
        conflicts.into_iter().collect()
    }
}
