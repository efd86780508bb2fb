//! Bare `explain`: what each group gets of each fact.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use doss_gate::decision::Gate;
use doss_gate::policy::Level;
use doss_gate::policy::only_for::Tag;
use doss_gate::topic::Topic;
use jiff::Timestamp;
use serde::Serialize;

use super::MOST_UNSHARED_LISTED;
use crate::cli::table::{ALERT, Cell, Columns, HEADING};
use crate::owner::reports::VaultState;
use crate::owner::reports::explain::Explanation;
use crate::terminal::{self, Streamed};

#[derive(Serialize)]
struct GroupsJson<G, F> {
    groups: G,
    facts: F,
}

#[derive(Serialize)]
struct Group<'s> {
    name: &'s str,
    members: Vec<String>,
}

#[derive(Serialize)]
struct FactRow<'s> {
    topic: &'s Topic,
    levels: BTreeMap<&'s str, Level>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    until: BTreeMap<&'s str, String>,
    /// The tags whose parts a group does not get.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    without: BTreeMap<&'s str, BTreeSet<Tag>>,
}

pub fn show(state: &VaultState, now: Timestamp, json: bool) -> Result<()> {
    let (policy, topics) = (&state.policy, state.topics(None));
    let gates: Vec<_> = policy.groups.iter().map(|it| Gate::of_group(policy, it, now)).collect();
    let explanations = |topic| Vec::from_iter(gates.iter().map(|gate| state.explain(gate, topic)));
    let names = || policy.groups.iter().map(|group| &*group.name);
    if json {
        let group = |group| {
            let members = policy.members_of(group).iter().map(ToString::to_string).collect();
            Group { name: &group.name, members }
        };
        let fact = |&topic| {
            let explanations = explanations(topic);
            let levels = names().zip(explanations.iter().map(Explanation::served_level)).collect();
            let ends = names().zip(&explanations).filter_map(|(name, it)| Some((name, end(it)?)));
            let without =
                names().zip(explanations.iter().map(cut_tags)).filter(|(_, it)| !it.is_empty());
            FactRow { topic, levels, until: ends.collect(), without: without.collect() }
        };
        let groups = Streamed(|| policy.groups.iter().map(group));
        return terminal::say_json(&GroupsJson {
            groups,
            facts: Streamed(|| topics.iter().map(fact)),
        });
    }

    let is_granted = |topic: &&Topic| gates.iter().any(|gate| gate.level(topic) > Level::No);
    let (granted, unshared): (Vec<_>, Vec<_>) = topics.iter().copied().partition(is_granted);
    let is_folded = unshared.len() > MOST_UNSHARED_LISTED;
    let listed = Vec::from_iter(granted.iter().chain(unshared.iter().filter(|_| !is_folded)));
    let rows = || {
        let heading = ["topic"].into_iter().chain(names()).chain([""]);
        let heading = Vec::from_iter(heading.map(|name| Cell::new(name, HEADING)));
        let rows = listed.iter().map(|&&topic| row(topic, names().zip(explanations(topic))));
        [heading].into_iter().chain(rows)
    };
    Columns::fit(rows()).print(rows());
    if is_folded {
        say!("\nno group gets the other {} fact(s)", unshared.len());
    }
    if policy.groups.is_empty() && state.seal.is_empty() {
        say!("\nthe policy has no groups, so nobody sees anything");
    }
    Ok(())
}

fn end(explanation: &Explanation) -> Option<String> {
    explanation.until.filter(|_| explanation.served).map(|end| end.to_string())
}

fn cut_tags(explanation: &Explanation) -> BTreeSet<Tag> {
    let cut = explanation.tags.iter().filter(|it| explanation.served && !it.allowed);
    cut.map(|it| it.tag.clone()).collect()
}

fn row<'s>(
    topic: &Topic,
    explanations: impl Iterator<Item = (&'s str, Explanation<'s>)>,
) -> Vec<Cell> {
    let (mut row, mut remarks) = (vec![Cell::plain(topic)], BTreeSet::new());
    for (name, explanation) in explanations {
        remarks.extend(end(&explanation).map(|end| format!("{name} until {end}")));
        remarks.extend(cut_tags(&explanation).iter().map(|tag| format!("{name} without {tag}")));
        if explanation.is_held_back() {
            remarks.insert(format!("* {}", explanation.reason));
            row.push(Cell::new("no*", ALERT));
        } else {
            row.push(Cell::level(explanation.level));
        }
    }
    row.push(Cell::new(Vec::from_iter(remarks).join("  "), ALERT));
    row
}
