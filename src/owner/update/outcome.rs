//! What a change to the policy did, or would do.

use std::collections::HashSet;

use anyhow::Result;
use doss_engine::vault::Vault;
use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::policy::{self, Policy};
use jiff::Timestamp;

use super::delivery::Delivery;
use crate::edit::PolicyFile;
use crate::owner::reports::VaultState;
use crate::owner::reports::diff::Diff;

pub struct Outcome {
    pub old: PolicyFile,
    pub new: PolicyFile,
    pub notes: Vec<String>,
    pub now: Timestamp,
    /// `None` in a dry run.
    pub delivery: Option<Delivery>,
}

/// The vault under two policies. This reads every fact, so a revocation is saved first.
pub struct Effect {
    before: VaultState,
    after: VaultState,
    now: Timestamp,
    /// Why nothing is served under either for now, if so.
    pub seal: Vec<Diagnostic>,
}

impl Outcome {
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

    pub fn diff(&self) -> Diff<'_> {
        Diff::between(&self.before, &self.after, self.now)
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
