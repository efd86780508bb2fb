//! How much of the vault each person gets.

use std::cmp::Reverse;

use doss_engine::compare::{Cohort, Comparison, Someone};
use doss_gate::policy::Level;
use jiff::Timestamp;

use super::{VaultState, classes};

/// People who get the same, and how many facts that is.
pub struct Share {
    pub who: Vec<Someone>,
    pub full: usize,
    /// Granted in full, with some tagged part cut.
    pub in_part: usize,
    pub rough: usize,
}

impl VaultState {
    /// Of all who get anything, the largest first.
    pub fn shares(&self, now: Timestamp) -> Vec<Share> {
        let classes = classes::group([self, self], self.facts.keys());
        let share = |Cohort { who, after: gate, .. }| {
            let mut share = Share { who, full: 0, in_part: 0, rough: 0 };
            for (topics, _) in &classes {
                let explanation = self.explain(&gate, topics[0]);
                *match explanation.served_level() {
                    Level::No => continue,
                    Level::Rough => &mut share.rough,
                    Level::Full if explanation.tags.iter().all(|it| it.allowed) => &mut share.full,
                    Level::Full => &mut share.in_part,
                } += topics.len();
            }
            share
        };
        let total = |share: &Share| share.full + share.in_part + share.rough;
        let cohorts = Comparison::new(&self.policy, &self.policy, now).cohorts;
        let mut shares = Vec::from_iter(cohorts.into_iter().map(share).filter(|it| total(it) > 0));
        shares.sort_by_key(|share| Reverse((total(share), share.full)));
        shares
    }
}
