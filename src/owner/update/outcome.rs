//! What a change to the policy did, or would do.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use doss_engine::vault::Vault;
use doss_engine::vault::held_facts::Held;
use doss_gate::decision::Gate;
use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::policy::{self, Policy};
use jiff::Timestamp;

use super::delivery::Delivery;
use crate::edit::PolicyFile;
use crate::owner::reports::VaultState;
use crate::owner::reports::diff::{Diff, Direction};
use crate::owner::review::visible;

pub struct UpdateOutcome {
    pub old: PolicyFile,
    pub new: PolicyFile,
    pub notes: Vec<String>,
    pub now: Timestamp,
    /// `None` in a dry run.
    pub delivery: Option<Delivery>,
}

/// The vault before and after a change. This reads every fact, so a revocation is saved first.
pub struct Effect {
    before: VaultState,
    after: VaultState,
    now: Timestamp,
    /// Why nothing is served under either for now, if so.
    pub seal: Vec<Diagnostic>,
}

impl UpdateOutcome {
    pub fn is_changed(&self) -> bool {
        self.old.bytes != self.new.bytes
    }
}

impl Effect {
    pub fn of(vault: &Vault, old: Policy, new: Policy, now: Timestamp) -> Result<Self> {
        let current = VaultState::working(vault)?;
        let before = current.unsealed_under(vault, old)?;
        Ok(Self { before, after: current.unsealed_under(vault, new)?, now, seal: current.seal })
    }

    /// Of whatever `change` does to the facts.
    pub fn of_doing(vault: &Vault, change: impl FnOnce() -> Result<()>) -> Result<Self> {
        let mut before = VaultState::working(vault)?;
        change()?;
        let mut after = VaultState::working(vault)?;
        before.seal.clear();
        Ok(Self { before, seal: std::mem::take(&mut after.seal), after, now: Timestamp::now() })
    }

    pub fn diff(&self) -> Diff<'_> {
        Diff::between(&self.before, &self.after, self.now)
    }

    pub fn newly_held(&self) -> Vec<Held> {
        let known = HashSet::<_>::from_iter(self.before.held(self.now).into_iter().map(|it| it.id));
        self.after.held(self.now).into_iter().filter(|it| !known.contains(&it.id)).collect()
    }

    /// A note for each held fact that `diff`, which is this effect's, gives to someone.
    pub fn released(&self, diff: &Diff) -> BTreeSet<String> {
        let batches = diff.batches(Direction::Widening);
        let notes = batches.iter().flat_map(|it| it.changes()).filter_map(|(gain, _)| {
            let holds = &self.before.reading(gain.topic).filter(|it| !it.holds.is_empty())?.holds;
            let gate = Gate::at(&self.before.policy, gain.requester.id(), self.now);
            let why = holds.stopping(&gate, gain.to)?.why();
            Some(format!("this serves all of `{}`, which was held since {why}", gain.topic))
        });
        notes.collect()
    }

    /// For an owner who has been shown `diff`, which is this effect's.
    pub fn mark_gains_seen(&self, vault: &Vault, diff: &Diff) -> Result<()> {
        let batches = diff.batches(Direction::Widening);
        let gains = batches.iter().flat_map(|it| it.changes()).flat_map(|(_, topics)| topics);
        match BTreeSet::from_iter(gains.copied()) {
            topics if topics.is_empty() => Ok(()),
            topics => visible::mark_granted(vault, [&self.before, &self.after], &topics),
        }
    }

    /// What `doss check` says now, and did not before.
    pub fn new_problems(&self) -> Vec<Diagnostic> {
        // Lines move in an edit, and some messages name one. A hold names its readers, who change.
        let gist = |problem: &Diagnostic| {
            let message = problem.message.split(policy::PATH).next().map(str::to_owned);
            (problem.code, problem.path.clone(), message.filter(|_| problem.code != Code::WarnHeld))
        };
        let known: HashSet<_> = self.before.problems(self.now).iter().map(gist).collect();
        let mut problems = self.after.problems(self.now);
        problems.retain(|problem| !known.contains(&gist(problem)));
        problems.sort();
        problems
    }
}
