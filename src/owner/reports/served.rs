//! What the review asks of a vault that has been checked.

use doss_engine::vault::check::Checked;
use doss_engine::vault::survey::Reading;
use doss_gate::decision::{Gate, Offer};
use doss_gate::diagnostic::Diagnostic;
use doss_gate::topic::Topic;

use super::VaultState;

impl VaultState {
    /// Only a faulty policy counts as a seal. Any other may pass before the owner looks again.
    pub fn of_checked(Checked { problems, surveys: [facts, ..], policy, .. }: Checked) -> Self {
        let faults = || problems.into_iter().filter(Diagnostic::is_error).collect();
        Self::new(policy.map(Into::into).ok_or_else(faults), facts, Vec::new())
    }

    /// Each fact with its path in `self/`, by topic.
    pub fn files(&self) -> impl Iterator<Item = (&Topic, &str, &Reading)> {
        let facts = self.facts.iter();
        facts.filter_map(|(topic, path)| Some((topic, &**path, self.survey.files.get(path)?)))
    }

    pub fn offer(&self, gate: &Gate, path: &str) -> Option<Offer> {
        self.survey.verdict(gate, path).offer()
    }
}
