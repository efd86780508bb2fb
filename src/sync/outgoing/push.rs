//! Sends this device's commits, merging again whenever another device was first.

use anyhow::{Context, Result, bail, ensure};
use doss_engine::compare::Comparison;
use doss_engine::vault::FACTS;
use doss_gate::policy;
use git2::Oid;
use jiff::Timestamp;

use super::commit::Committed;
use super::{select, turns};
use crate::git::repo::{self, Upstream};
use crate::git::{changed, work_tree};
use crate::sync::incoming::rewrite;
use crate::sync::remote::mirrors::Update;
use crate::sync::remote::{network, receipts};
use crate::sync::selection::Selection;
use crate::sync::{
    SyncRun, Trigger, dated_subject, formats, policies, status, this_device, withhold,
};

const ATTEMPTS: usize = 8;

impl SyncRun {
    /// `theirs` is the remote's tip that was merged.
    pub(in crate::sync) fn push(
        &mut self,
        upstream: &Upstream,
        mut theirs: Option<Oid>,
    ) -> Result<()> {
        for _ in 0..ATTEMPTS {
            if self.repo.head()? != theirs {
                theirs = self.wait_for_turn(upstream, theirs)?;
            }
            this_device::refuse_if_deactivated_in(&self.repo, theirs)?;
            self.hold_back_facts()?;
            self.hold_back_grants(theirs)?;
            self.keep_to_serve_only(theirs)?;
            let is_uncleared = self.uncleared_tip(upstream).is_some();
            if is_uncleared {
                self.ask_for_turn(upstream)?;
            }
            let Some(ours) = self.repo.head()?.filter(|ours| Some(*ours) != theirs || is_uncleared)
            else {
                return self.note_pushed(upstream);
            };
            self.refuse_facts_ahead_of_policy(theirs, ours)?;
            let Err(error) = self.push_branch(upstream, theirs, ours) else {
                return self.note_pushed(upstream);
            };
            let pulled = self.pull(upstream);
            match (pulled, self.uncleared_tip(upstream)) {
                (Ok(tip), _) if tip != theirs => theirs = tip,
                (Ok(_), Some(tip)) => {
                    return Err(self.push_on_top(upstream, (tip, ours), error)?);
                }
                _ if self.push_without_large_ledgers(upstream, theirs, ours)? => {
                    return self.note_pushed(upstream);
                }
                _ => return Err(error).context("push failed"),
            }
            // A server's ledger can wait for its next round.
            let can_wait = self.trigger == Trigger::Background
                && self.repo.adds_only_ledger(self.repo.head()?, theirs)?;
            if !can_wait && self.ask_for_turn(upstream)? {
                theirs = self.pull(upstream)?;
            }
        }
        bail!("another device was first {ATTEMPTS} times in a row — run `doss sync` again")
    }

    pub(super) fn push_branch(
        &self,
        upstream: &Upstream,
        from: Option<Oid>,
        to: Oid,
    ) -> Result<()> {
        if let Some(from) = from {
            let descends = to == from || self.repo.git.graph_descendant_of(to, from)?;
            ensure!(descends, "the branch was moved during the sync");
        }
        let from = self.uncleared_tip(upstream).or(from);
        network::push(&self.repo, upstream, &[Update::of_branch(upstream, from, to)], &self.timeout)
    }

    pub(in crate::sync) fn has_unpushed_commits(&self) -> Result<bool> {
        Ok(status::ahead_behind(&self.repo)?.0 > 0)
    }

    /// Takes down this device's signal, and leaves its receipt. Neither is worth failing a sync:
    /// the next one tries again, and `doss devices` shows what is missing.
    pub(in crate::sync) fn send_signals(&self, upstream: &Upstream) -> Result<()> {
        let (mut updates, others) = turns::signals(&self.repo, upstream)?;
        // The device whose turn it is may be pruning the remote's objects.
        if others.is_empty() {
            updates.extend(receipts::due(&self.repo, upstream)?);
        }
        if !updates.is_empty() {
            _ = network::push(&self.repo, upstream, &updates, &self.timeout);
        }
        Ok(())
    }

    fn note_pushed(&self, upstream: &Upstream) -> Result<()> {
        rewrite::note_synced(&self.repo, upstream, self.repo.tip(&upstream.tracking_ref())?)?;
        self.repo.track(upstream)
    }

    /// The owner may have committed a fact with git, or the pull may have brought in an old device.
    fn hold_back_facts(&mut self) -> Result<()> {
        let mut selection = Selection::default();
        formats::withhold(&self.repo, &mut selection)?;
        selection.warnings.retain(|warning| !self.warnings.contains(warning));
        self.commit_selection(selection, &dated_subject(), &mut Committed::default())
    }

    /// The owner may have committed a grant with git, while the redaction that goes with it is in
    /// no commit: a mount commits no edits, and a hook may refuse them.
    fn hold_back_grants(&mut self, theirs: Option<Oid>) -> Result<()> {
        let repo = &self.repo;
        if repo::same(policies::in_commit(repo, theirs)?, policies::in_commit(repo, repo.head()?)?)
        {
            return Ok(());
        }
        let left = changed::candidates(repo, &[FACTS.as_bytes()])?.into_iter().collect();
        let mut selection = Selection { left, ..Selection::default() };
        withhold::before_commit(repo, &mut selection)?;
        self.commit_selection(selection, &dated_subject(), &mut Committed::default())
    }

    /// The rule that hides a new fact may be in the part of the policy that is not committed.
    fn refuse_facts_ahead_of_policy(&self, theirs: Option<Oid>, ours: Oid) -> Result<()> {
        let (repo, path) = (&self.repo, policy::PATH.as_bytes());
        let (theirs, ours) = (repo.tree(theirs)?, repo.tree(Some(ours))?);
        let mut facts = repo.changes(theirs.as_ref(), ours.as_ref())?;
        facts.retain(|path, version| path.starts_with(b"self/") && version.is_some());
        if facts.is_empty() {
            return Ok(());
        }
        let (on_disk, committed) =
            (work_tree::read(repo, path)?, repo::version_in(ours.as_ref(), path));
        if repo::same(on_disk.version, committed) {
            return Ok(());
        }
        let options = policies::parse(repo, committed)?.unwrap_or_default().reading;
        facts.retain(|path, version| {
            let version = repo::fact_path(path).zip(*version);
            !version.is_some_and(|(path, it)| {
                repo.bytes(it).is_ok_and(|it| {
                    formats::is_marked(&it) && formats::is_withheld(path, &it, &options)
                })
            })
        });
        if facts.is_empty() {
            return Ok(());
        }
        let is_whole = !on_disk.is_being_written && !select::has_policy_copy(repo);
        let on_disk = policies::parse(repo, on_disk.version.filter(|_| is_whole))?;
        if let Some((on_disk, committed)) = on_disk.zip(policies::parse(repo, committed)?) {
            let comparison = Comparison::new(&on_disk, &committed, Timestamp::now());
            let hides_more = comparison.cohorts.iter().any(|cohort| cohort.reads_more());
            if !hides_more && !facts.keys().any(|fact| policies::gains(&comparison, fact, fact)) {
                return Ok(());
            }
        }
        bail!(
            "push held: facts wait until policy.yaml is committed — mend it, then run `doss sync`"
        )
    }
}
