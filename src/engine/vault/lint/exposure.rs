//! Tells the owner where a fact gives someone more than they may have meant: by a link, or by
//! text that is held.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::OnceLock;

use doss_gate::decision::Gate;
use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::fact::{Link, Summary};
use doss_gate::holds::Hold;
use doss_gate::policy::{Group, Level, Policy};
use doss_gate::topic::Topic;
use jiff::Timestamp;

use crate::compare::{Cohort, Comparison, Someone};
use crate::vault::holds;
use crate::vault::survey::Reading;

/// Asks the gates of everyone whom a policy treats differently. Paths are relative to `self/`.
pub struct Exposure<'p> {
    pub policy: &'p Policy,
    pub now: Timestamp,
    /// Each with its name in a message. Most vaults never need them.
    gates: OnceLock<Vec<(String, Gate<'p>)>>,
    cohorts: OnceLock<Vec<Cohort<'p>>>,
}

impl<'p> Exposure<'p> {
    pub fn new(policy: &'p Policy, now: Timestamp) -> Self {
        Self { policy, now, gates: OnceLock::new(), cohorts: OnceLock::new() }
    }

    /// Each group that has rules, with the gate of its members.
    pub fn groups(&self) -> impl Iterator<Item = (&'p Group, Gate<'p>)> {
        let groups = self.policy.groups.iter().filter(|group| !group.rules.is_empty());
        groups.map(|group| (group, Gate::of_group(self.policy, group, self.now)))
    }

    fn cohorts(&self) -> &[Cohort<'p>] {
        self.cohorts.get_or_init(|| Comparison::new(self.policy, self.policy, self.now).cohorts)
    }

    /// A gate for each group, and for each mix of groups that someone is in.
    fn gates(&self) -> &[(String, Gate<'p>)] {
        self.gates.get_or_init(|| {
            let groups = self.groups().map(|(group, gate)| (group.name.clone(), gate));
            let mixes = self.cohorts().iter().map(|it| (it.who[0].to_string(), it.after.clone()));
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

    /// Who would get the fact but for a hold that waits for the owner, and why it is held.
    pub fn held_from(&self, path: &str, reading: &Reading) -> Option<(Vec<&Someone>, String)> {
        let summary = reading.summary.as_ref().ok().filter(|_| !reading.waiting.is_empty())?;
        let (topic, mut readers, mut first) = (Topic::of_file(path), Vec::new(), None::<&Hold>);
        for Cohort { who, after: gate, .. } in self.cohorts() {
            let level = gate.level(&topic);
            if summary.fingerprint(level).is_some()
                && gate.leaves_any_of(summary)
                && let Some(hold) = reading.waiting.stopping(gate, level)
            {
                readers.extend(who);
                first = Some(first.filter(|first| first.cause <= hold.cause).unwrap_or(hold));
            }
        }
        readers.sort();
        Some((readers, first?.why()))
    }

    /// `W_HELD`.
    pub fn held(&self, path: &str, reading: &Reading) -> Option<Diagnostic> {
        const MOST_NAMED: usize = 3;
        let (readers, why) = self.held_from(path, reading)?;
        let mut who =
            Vec::from_iter(readers.iter().take(MOST_NAMED).map(ToString::to_string)).join(", ");
        if readers.len() > MOST_NAMED {
            who += &format!(" and {} more", readers.len() - MOST_NAMED);
        }
        Some(holds::warning(path, &who, &why))
    }

    /// Whether `hold` stops anyone, or will once a group has a member or a grant has ended.
    pub fn is_ever_stopped_by(&self, hold: &Hold) -> bool {
        let topic = Topic::of_folder(&hold.topic);
        let ends = hold.allowed.iter().flat_map(|audience| audience.ends());
        let instants = BTreeSet::from_iter(ends.filter(|end| *end > self.now).chain([self.now]));
        let stops = |gate: Gate| gate.level(&topic) >= hold.level && hold.stops(&gate, hold.level);
        let mut granted = self.gates().iter().filter(|(_, gate)| gate.level(&topic) >= hold.level);
        granted.any(|(_, gate)| instants.iter().any(|&at| stops(gate.later(at))))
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
