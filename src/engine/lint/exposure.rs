//! Tells the owner where a fact gives someone more than they may have meant: by a link or a move.

use std::collections::{BTreeMap, HashSet};
use std::sync::OnceLock;

use doss_gate::decision::Gate;
use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::fact::{Link, Summary};
use doss_gate::moved::Move;
use doss_gate::policy::{Group, Level, Policy};
use doss_gate::topic::Topic;
use jiff::Timestamp;

use crate::compare::Comparison;
use crate::vault::survey::Reading;

/// Asks the gates of everyone whom a policy treats differently. Paths are relative to `self/`.
pub struct Exposure<'p> {
    pub policy: &'p Policy,
    pub now: Timestamp,
    /// Each with its name in a message. Most vaults never need them.
    gates: OnceLock<Vec<(String, Gate<'p>)>>,
}

impl<'p> Exposure<'p> {
    pub fn new(policy: &'p Policy, now: Timestamp) -> Self {
        Self { policy, now, gates: OnceLock::new() }
    }

    /// Each group that has rules, with the gate of its members.
    pub fn groups(&self) -> impl Iterator<Item = (&'p Group, Gate<'p>)> {
        let groups = self.policy.groups.iter().filter(|group| !group.rules.is_empty());
        groups.map(|group| (group, Gate::of_group(self.policy, group, self.now)))
    }

    /// A gate for each group, and for each mix of groups that someone is in.
    fn gates(&self) -> &[(String, Gate<'p>)] {
        self.gates.get_or_init(|| {
            let Self { policy, now, .. } = *self;
            let groups = self.groups().map(|(group, gate)| (group.name.clone(), gate));
            let cohorts = Comparison::new(policy, policy, now).cohorts.into_iter();
            let mixes = cohorts.map(|cohort| (cohort.who[0].to_string(), cohort.after));
            let mut seen = HashSet::new();
            groups.chain(mixes).filter(|(_, gate)| seen.insert(gate.identity())).collect()
        })
    }

    fn who_get_in_full(&self, path: &str) -> impl Iterator<Item = &(String, Gate<'p>)> {
        let topic = Topic::of_file(path);
        self.gates().iter().filter(move |(_, gate)| gate.level(&topic) == Level::Full)
    }

    pub fn is_served_in_full(&self, path: &str) -> bool {
        self.who_get_in_full(path).next().is_some()
    }

    /// `W_LINK`, if someone gets `link` in the fact at `path`, but may not see the one at `target`,
    /// which it names. A faulty fact has no summary.
    pub fn link(
        &self,
        (path, reading): (&str, &Reading),
        link: &Link,
        (target, summary): (&str, Option<Summary>),
    ) -> Option<Diagnostic> {
        let topic = Topic::of_file(target);
        let may_see = |gate: &Gate| {
            gate.level(&topic) > Level::No
                && summary.as_ref().is_some_and(|it| gate.leaves_any_of(it))
        };
        let (who, _) = (self.who_get_in_full(path))
            .find(|(_, gate)| reading.shows_line(gate, link.line) && !may_see(gate))?;
        let message = format!("`{who}` may not see `{topic}`, but gets this link, which names it");
        let warning = Diagnostic::new(format!("self/{path}"), Code::WarnLink, message);
        Some(warning.at(link.line).hint("if the name tells too much, remove the link"))
    }

    /// `E_MOVED`, if anyone would gain by the move.
    pub fn moved(&self, path: &str, moved: &Move) -> Option<Diagnostic> {
        let (who, _) = self.gates().iter().find(|(_, gate)| moved.widens(gate, path))?;
        Some(moved.diagnostic(path, who))
    }
}

/// One line on those of `problems` that mean a possible leak, if there are any.
pub fn possible_leaks(problems: &[Diagnostic]) -> Option<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    for warning in problems.iter().filter(|problem| problem.may_leak) {
        *counts.entry(warning.code).or_default() += 1;
    }
    let kinds = Vec::from_iter(counts.iter().map(|(code, count)| format!("{count} {code}")));
    (!kinds.is_empty()).then(|| {
        format!(
            "a possible leak: someone may get more than you meant ({}) — run `doss check`",
            kinds.join(", ")
        )
    })
}
