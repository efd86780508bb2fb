//! `explain --for`: what one requester, group or room gets of each fact.

use anyhow::{Result, ensure};
use doss_gate::decision::Gate;
use doss_gate::policy::Group;
use doss_gate::policy::member::Member;
use doss_gate::requester::Requester;
use doss_gate::topic::Topic;
use jiff::Timestamp;
use serde::Serialize;

use super::{MOST_UNSHARED_LISTED, explanation_row, unknown_topic};
use crate::cli::table::{self, Cell, FAINT, HEADING};
use crate::owner::reports::VaultState;
use crate::owner::reports::explain::{Explanation, Reason};
use crate::terminal;

const EXCEPTIONS_SHOWN: usize = 10;

#[derive(Serialize)]
struct RequesterJson<'s> {
    requester: &'s str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    with: &'s [Requester],
    groups: Vec<&'s str>,
    /// The members of a group whom their other groups give more or less.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    exceptions: Vec<&'s Requester>,
    facts: Vec<FactRow<'s>>,
}

#[derive(Serialize)]
struct FactRow<'s> {
    topic: &'s Topic,
    #[serde(flatten)]
    explanation: Explanation<'s>,
}

pub fn show(
    state: &VaultState,
    (who, with): (&str, &[Requester]),
    scope: Option<&Topic>,
    now: Timestamp,
    json: bool,
) -> Result<()> {
    let (policy, topics) = (&state.policy, state.topics(scope));
    let (gate, groups, exceptions): (_, Vec<_>, _) = if who.contains(':') {
        let id = who.parse()?;
        warn_if_in_no_group(state, &id);
        (Gate::at(policy, &id, now), policy.groups_of(&id).collect(), Vec::new())
    } else {
        let group = policy.require_group(who)?;
        let gate = Gate::of_group(policy, group, now);
        let exceptions = exceptions(&gate, group, scope);
        (gate, policy.groups_implied_by(group).collect(), exceptions)
    };
    if let Some(scope) = scope {
        ensure!(!topics.is_empty(), unknown_topic(state, scope));
    }
    let gate = gate.with(with);
    let facts =
        topics.iter().map(|topic| FactRow { topic, explanation: state.explain(&gate, topic) });
    let groups = groups.iter().map(|group| &*group.name).collect();
    let report = RequesterJson { requester: who, with, groups, exceptions, facts: facts.collect() };
    if json {
        return terminal::say_json(&report);
    }
    print(&report, scope.is_some());
    Ok(())
}

fn warn_if_in_no_group(state: &VaultState, who: &Requester) {
    let is_stranger = state.policy.groups_of(who).next().is_none();
    if let Some(near) = state.nearest_requester(who.as_str()).filter(|_| is_stranger) {
        let all = Vec::from_iter(state.policy.groups.iter().map(|group| &*group.name)).join(", ");
        tell!("warning: {who} is in none of the groups ({all}) — the nearest id is {near}");
    }
}

/// The listed members of `group` whose tags, or levels within `scope`, are not those of `gate`.
fn exceptions<'p>(gate: &Gate<'p>, group: &'p Group, scope: Option<&Topic>) -> Vec<&'p Requester> {
    let differs = |id: &&Requester| {
        let own = Gate::at(gate.policy(), id, gate.now());
        let within = |topic: &&Topic| scope.is_none_or(|scope| topic.is_within(scope));
        let ruled = Vec::from_iter(own.ruled_topics().filter(within));
        ruled.into_iter().chain(scope).any(|topic| own.level(topic) != gate.level(topic))
            || own.allowed_tags().any(|tag| !gate.allows(tag))
    };
    gate.policy().members_of(group).into_iter().filter_map(Member::id).filter(differs).collect()
}

/// First what they get, and then what they do not.
fn print(report: &RequesterJson, lists_all: bool) {
    let RequesterJson { requester, with, groups, exceptions, facts } = report;
    let groups = if groups.is_empty() { "no group".to_owned() } else { groups.join(", ") };
    let mut title = format!("{requester} ({groups})");
    title.extend(with.iter().map(|other| format!(", with {other}")));
    let (served, mut hidden): (Vec<_>, Vec<_>) = facts.iter().partition(|it| it.explanation.served);
    let is_unruled = |fact: &&FactRow| fact.explanation.reason == Reason::NoRule;
    let unruled = hidden.iter().copied().filter(is_unruled).count();
    let is_folded = !lists_all && unruled > MOST_UNSHARED_LISTED;
    hidden.retain(|fact| !is_folded || !is_unruled(fact));

    let heading = |text: String| vec![Cell::new(text, HEADING)];
    let mut rows =
        vec![heading(format!("{title} gets {} of {} fact(s)", served.len(), facts.len()))];
    rows.extend(tree(&served));
    if served.len() < facts.len() {
        rows.extend([Vec::new(), heading("and does not get".into())]);
        rows.extend(tree(&hidden));
    }
    let folded = format!(
        "  {unruled} fact(s) that no rule gives; `doss explain --for {requester} FOLDER` lists them"
    );
    rows.extend(is_folded.then(|| vec![Cell::new(folded, FAINT)]));
    table::print(&rows);
    if !exceptions.is_empty() {
        let shown = Vec::from_iter(exceptions.iter().take(EXCEPTIONS_SHOWN).map(|id| id.as_str()));
        let more = if exceptions.len() > shown.len() { ", …" } else { "" };
        say!("\nother groups change this for {}{more}", shown.join(", "));
    }
}

/// A row for each fact, under a row for each of its folders.
fn tree(facts: &[&FactRow]) -> Vec<Vec<Cell>> {
    let (mut rows, mut above) = (Vec::new(), Vec::<&str>::new());
    for FactRow { topic, explanation } in facts {
        let mut folders: Vec<_> = topic.as_str().split('/').collect();
        let name = folders.pop().unwrap_or_default();
        let indented = |depth: usize, name: &str| "  ".repeat(depth + 1) + name;
        let shared = above.iter().zip(&folders).take_while(|(a, b)| a == b).count();
        for (depth, folder) in folders.iter().enumerate().skip(shared) {
            rows.push(vec![Cell::new(indented(depth, folder) + "/", HEADING)]);
        }
        rows.push(explanation_row(indented(folders.len(), name), explanation));
        above = folders;
    }
    rows
}
