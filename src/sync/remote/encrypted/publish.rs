//! Signs the next state, and pushes it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use doss_engine::vault::devices::{self, Device};
use git2::Oid;

use super::pin::Pin;
use super::roster::{self, Role, Roster};
use super::state::{self, Id, LastPush, Push, RECEIPTS, Signal, State};
use super::{Remote, serve_only};
use crate::git::repo;
use crate::sync::remote::visibility;
use crate::sync::this_device::Deactivated;

/// What the next state is to say.
pub struct StateDraft {
    pub tip: Oid,
    pub signals: BTreeMap<String, Signal>,
    pub roster: Roster,
    /// For a repair: the host's tip, which is not the pin.
    pub replaces: Option<Option<Oid>>,
    /// Whether the host is to drop its earlier pushes, as it must those of a rewritten history.
    pub drops_history: bool,
}

impl Remote<'_> {
    /// The pin, with another tip if one is given.
    pub(super) fn draft(&self, tip: Option<Oid>) -> Result<StateDraft> {
        let state = self.pin.state();
        let tip = tip.or(state.map(|state| state.tip.0));
        Ok(StateDraft {
            tip: tip.context("nothing has been pushed yet — run `doss sync` first")?,
            signals: state.map(|state| state.signals.clone()).unwrap_or_default(),
            roster: self.pin.roster.clone(),
            replaces: None,
            drops_history: false,
        })
    }

    /// Brings the roster into line with the device records, so that a deactivation and the loss of
    /// the keys are one push. A member with no record would be one that nobody sees.
    pub(super) fn dismiss(&self, StateDraft { tip, roster, .. }: &mut StateDraft) -> Result<()> {
        let (tree, own, mut gone) = (self.repo.tree(Some(*tip))?, self.key.public(), Vec::new());
        for (key, id, _) in roster.devices().filter(|(key, ..)| **key != own) {
            let record = repo::version_in(tree.as_ref(), devices::path_of(id).as_bytes());
            let record = record.map(|record| self.repo.bytes(record)).transpose()?;
            let parsed = record.map(|bytes| Device::parse(&format!("{id}.yaml"), &bytes));
            if parsed.is_none_or(|parsed| parsed.is_ok_and(|device| !device.active)) {
                gone.push(key.clone());
            }
        }
        roster.dismiss(&self.key, &gone)
    }

    /// The same as [`Self::publish_retrying`], for a push that no sync makes.
    pub(super) fn publish_by_itself(
        &mut self,
        draft: impl Fn(&Self) -> Result<StateDraft>,
    ) -> Result<()> {
        visibility::refuse_public_remote(self.repo, self.upstream)?;
        self.publish_retrying(draft)
    }

    pub(super) fn publish(&mut self, mut draft: StateDraft) -> Result<()> {
        let (id, role) = draft.roster.device(&self.key.public()).context(Deactivated)?;
        let (id, last) = (id.to_owned(), self.pin.state());
        match (role, last) {
            (Role::Full, _) => self.dismiss(&mut draft)?,
            (Role::ServeOnly, last) => {
                let last = last.filter(|_| draft.replaces.is_none());
                let last = last.context("this device only serves — do that on another one")?;
                serve_only::check_commits(self.repo, &id, last.tip.0, draft.tip)?;
            }
        }
        let is_rewrite = last.is_some_and(|last| !self.leads_to(draft.tip, last.tip.0));
        let state = self.next_state(&draft, (&id, role), is_rewrite)?;
        self.send(&state, draft, is_rewrite)
    }

    pub(super) fn next_state(
        &self,
        draft: &StateDraft,
        (id, role): (&str, Role),
        is_rewrite: bool,
    ) -> Result<State> {
        let last = self.pin.state();
        let kept = last.filter(|_| !is_rewrite && draft.replaces.is_none());
        let number = last.map_or(1, |last| last.number.saturating_add(1));
        let mut last_pushes = last.map(|last| last.last_pushes.clone()).unwrap_or_default();
        last_pushes.insert(id.into(), LastPush { number, time: roster::now() });
        let mut repaired = last.map_or(0, |last| last.repaired);
        if draft.replaces.is_some() {
            repaired = jiff::Timestamp::now().as_millisecond().max(repaired.saturating_add(1));
        }
        let mut signals = draft.signals.clone();
        // A receipt names an old commit, whose id is a hash of all that it held.
        signals.retain(|name, _| !is_rewrite || !name.starts_with(RECEIPTS));
        let roster = match kept.filter(|_| draft.roster.log == self.pin.roster.log) {
            Some(kept) => kept.roster.clone(),
            None => self.store.write_part(&*serde_json::to_vec(&draft.roster.log)?)?,
        };
        let bundles = kept.map(|kept| kept.bundles.clone()).unwrap_or_default();
        Ok(State {
            number,
            parent: self.pin.push.as_ref().map(|it| it.signed.hash.clone()).unwrap_or_default(),
            repaired,
            began: kept.filter(|_| !draft.drops_history).map_or(number, |kept| kept.began),
            last_pushes,
            roster,
            tip: Id(draft.tip),
            bundles: self.extend(bundles, draft.tip, role)?,
            signals,
        })
    }

    pub(super) fn send(
        &mut self,
        state: &State,
        draft: StateDraft,
        is_rewrite: bool,
    ) -> Result<()> {
        let from = draft.replaces.unwrap_or(self.pin.commit());
        let text = self.key.sign(state::KIND, state)?;
        let mut push = |parent| {
            let commit = self.store.commit(parent, &text, state, &draft.roster)?;
            ensure!(
                self.store.encrypted_state(commit).is_ok(),
                "the remote's state has grown too large"
            );
            let push = Some(Push::open(commit, text.clone())?);
            self.unanswered = Some(Pin { roster: draft.roster.clone(), push });
            self.store.push(from, commit)
        };
        match (is_rewrite, draft.drops_history) {
            // What a rewrite takes back must go from the host's history too.
            (true, _) => push(None)?,
            // A host that allows no force push keeps its history.
            (_, true) if from.is_some() => push(None).or_else(|_| push(from))?,
            _ => push(from)?,
        }
        let sent = self.unanswered.take().expect("it was just pushed");
        self.move_pin(sent)
    }

    pub(super) fn move_pin(&mut self, to: Pin) -> Result<()> {
        self.pin = to;
        self.pin.save(&self.repo.root)?;
        self.pin.state().map_or(Ok(()), |state| self.store.prune_before(state.began))
    }
}
