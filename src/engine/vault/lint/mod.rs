//! Where the policy and the facts disagree in a way that the owner should hear of.

pub mod exposure;
pub mod links;
pub mod suggest;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use doss_gate::catalog::Catalog;
use doss_gate::decision::{Gate, Ruling};
use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::fact::Summary;
use doss_gate::policy::terms::Terms;
use doss_gate::policy::{self, Group, Level, Policy, Rule};
use doss_gate::topic::Topic;
use jiff::Timestamp;

use crate::compare;

/// Finding the nearest topic costs a pass over all of them, so only this many rules get one.
const SUGGESTIONS: usize = 8;

/// `E_ROUGH`, if any one group resolves the fact at `path` in `self/` to `rough` and it has none.
pub fn missing_rough(
    policy: &Policy,
    path: &str,
    summary: &Summary,
    now: Timestamp,
) -> Option<Diagnostic> {
    if summary.fingerprint(Level::Rough).is_some() || summary.is_empty() {
        return None;
    }
    let topic = Topic::of_file(path);
    let is_rough = |by: Ruling| by.schedule().level_at(now) == Level::Rough;
    let group = policy.groups.iter().find(|group| {
        let is_reader = |gate: Gate| {
            gate.level(&topic) > Level::No
                && (summary.is_suggested() || gate.leaves_any_of(summary))
        };
        group.ruling(&topic).is_some_and(is_rough) && is_reader(Gate::of_group(policy, group, now))
    })?;
    Some(needs_rough(group, path))
}

pub fn needs_rough(group: &Group, path: &str) -> Diagnostic {
    let message = format!("`{}` may see this roughly, but it has no rough value", group.name);
    Diagnostic::new(format!("self/{path}"), Code::Rough, message)
        .hint("add the owner's own `rough: \"…\"` to the frontmatter")
}

/// `W_OVERRIDDEN` for each `no` that another group's grant beats for some member.
pub fn overridden(policy: &Policy, now: Timestamp) -> Vec<Diagnostic> {
    let is_no = |rule: &Rule| rule.terms == Terms::Always(Level::No);
    let (mut seen, mut found) = (HashSet::new(), BTreeMap::new());
    for someone in compare::everyone(&[policy], is_no) {
        let gate = Gate::at(policy, someone.id(), now);
        let denies = |group: &&Group| group.rules.values().any(is_no);
        if gate.groups().len() < 2
            || !gate.groups().iter().any(denies)
            || !seen.insert(gate.identity())
        {
            continue;
        }
        for topic in BTreeSet::from_iter(gate.ruled_topics()) {
            let Some(grant) = gate.ruling(topic).filter(|_| gate.level(topic) > Level::No) else {
                continue;
            };
            for beaten in gate.rulings(topic).filter(|by| is_no(by.rule) && !by.rule.is_alias) {
                found.entry((&beaten.group.name, beaten.topic)).or_insert_with(|| {
                    let (group, typed) = (&beaten.group.name, &beaten.rule.typed);
                    let message = format!(
                        "the `no` on `{typed}` for `{group}` does not hold for {someone}, who \
                         gets it by {grant}"
                    );
                    let warning = Diagnostic::new(policy::PATH, Code::WarnOverridden, message);
                    warning.at(beaten.rule.line).hint("to make it hold, write `never` for `no`")
                });
            }
        }
    }
    found.into_values().collect()
}

/// The rules whose grants have ended, in the order of the file.
pub fn lapsed(policy: &Policy, now: Timestamp) -> Vec<Ruling<'_>> {
    let rulings = policy.rules().map(|(group, topic, rule)| Ruling { group, topic, rule });
    let mut lapsed: Vec<_> = rulings.filter(|by| by.has_lapsed(now)).collect();
    lapsed.sort_by_key(|by| by.rule.line);
    lapsed
}

/// A rule that matches no fact.
pub struct Unmatched<'p> {
    group: &'p Group,
    pub topic: &'p Topic,
    rule: &'p Rule,
    /// The level of the wider grant that this rule narrows: what a renamed fact now gets.
    pub narrows: Option<Level>,
}

/// The rules whose topic `covers` finds no fact for.
pub fn unmatched(policy: &Policy, covers: impl Fn(&Topic) -> bool) -> Vec<Unmatched<'_>> {
    let rules = policy.rules().filter(|(_, topic, _)| !topic.is_everything() && !covers(topic));
    let describe = |(group, topic, rule)| Unmatched {
        group,
        topic,
        rule,
        narrows: narrowed(policy, group, topic, rule),
    };
    rules.map(describe).collect()
}

fn narrowed(policy: &Policy, group: &Group, topic: &Topic, rule: &Rule) -> Option<Level> {
    let folder = Topic::of_folder(topic.scopes().nth(1)?);
    let wider = group.ruling(&folder);
    if rule.is_never() && !wider.is_some_and(|wider| wider.is_never()) {
        let highest = policy.groups.iter().map(|any| any.level(&folder)).max();
        return highest.filter(|&level| level > Level::No);
    }
    Some(wider?.schedule().gain_over(rule.terms.schedule(), Timestamp::MIN)?.to)
}

/// `W_UNMATCHED` for each rule, with the nearest topic among `facts`.
pub fn describe_unmatched<T>(rules: &[Unmatched], facts: &Catalog<T>) -> Vec<Diagnostic> {
    let paths = facts.iter().take_while(|_| !rules.is_empty());
    let topics = BTreeSet::from_iter(paths.map(|(path, _)| Topic::of_file(path)));
    let describe = |(index, unmatched): (usize, &Unmatched)| {
        let Unmatched { group, topic, rule, narrows } = unmatched;
        let mut message =
            format!("the rule on `{}` for `{}` matches no fact", rule.typed, group.name);
        if let Some(wider) = narrows {
            message += &format!(", so a fact that it was meant to hide may be served at `{wider}`");
        }
        let candidates = topics.iter().take_while(|_| index < SUGGESTIONS);
        let hint = match suggest::nearest_topic(topic, candidates) {
            Some(near) => format!("the nearest topic is `{near}`; `doss unset` removes the rule"),
            None => "correct it, or remove it with `doss unset`".to_owned(),
        };
        let warning = Diagnostic::new(policy::PATH, Code::WarnUnmatched, message);
        Diagnostic { may_leak: narrows.is_some(), ..warning.at(rule.line).hint(hint) }
    };
    rules.iter().enumerate().map(describe).collect()
}
