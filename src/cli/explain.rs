use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;

use super::table::{self, ALERT, Cell, FAINT, HEADING};
use super::values;
use crate::disclosure::gate::{Gate, Ruling};
use crate::disclosure::policy::{self, Level};
use crate::disclosure::requester::Requester;
use crate::disclosure::topic::Topic;
use crate::review::State;
use crate::review::explain::{self, Outcome, Reads};
use crate::terminal;
use crate::vault::{FACTS, Vault};

/// Show who sees which facts, and why
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  doss explain\n  doss explain work/salary\n  \
    doss explain --for kordi:pedro profile")]
pub struct Args {
    /// A fact or a folder of facts. Without --for: who can see it, and who has read it
    topic: Option<String>,
    /// What this requester gets of each fact, and by which rule
    #[arg(long = "for", value_name = "ID")]
    requester: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, place: &Path) -> Result<ExitCode> {
    let vault = Vault::open(place)?;
    let requester = args.requester.as_deref().map(str::parse::<Requester>).transpose()?;
    let names_everything = |typed: &&str| typed.trim_end_matches('/') == FACTS;
    let scope = args
        .topic
        .as_deref()
        .filter(|typed| !names_everything(typed))
        .map(values::topic)
        .transpose()?;
    let state = terminal::with_progress("reading the vault", || State::working(&vault))?;
    let shown = match (&requester, &scope) {
        (Some(requester), _) => of_requester(&state, requester, scope.as_ref(), args.json),
        (None, Some(scope)) => explain::reads(&vault, scope)
            .and_then(|reads| of_topic(&state, scope, &reads, args.json)),
        (None, None) => of_groups(&state, args.json),
    };
    state.require_open()?;
    shown.map(|()| ExitCode::SUCCESS)
}

fn of_requester(state: &State, who: &Requester, scope: Option<&Topic>, json: bool) -> Result<()> {
    #[derive(Serialize)]
    struct Report<'s> {
        requester: &'s Requester,
        groups: Vec<&'s str>,
        facts: Vec<Fact<'s>>,
    }
    #[derive(Serialize)]
    struct Fact<'s> {
        topic: &'s Topic,
        #[serde(flatten)]
        outcome: Outcome<'s>,
    }

    let topics = state.topics(scope);
    if let Some(scope) = scope {
        ensure!(!topics.is_empty(), unknown_topic(state, scope));
    }
    let gate = Gate::new(&state.policy, who);
    let groups: Vec<_> = state.policy.groups_of(who).map(|group| &*group.name).collect();
    if let Some(near) = state.nearest_requester(who.as_str()).filter(|_| groups.is_empty()) {
        let all = Vec::from_iter(state.policy.groups.iter().map(|group| &*group.name)).join(", ");
        tell!("warning: {who} is in none of the groups ({all}) — the nearest id is {near}");
    }
    let facts = topics.iter().map(|topic| Fact { topic, outcome: state.outcome(&gate, topic) });
    let facts: Vec<_> = facts.collect();
    if json {
        return terminal::say_json(&Report { requester: who, groups, facts });
    }

    let groups = if groups.is_empty() { "no group".to_owned() } else { groups.join(", ") };
    let mut rows = vec![vec![Cell::new(format!("{who} ({groups})"), HEADING)]];
    let mut above: Vec<&str> = Vec::new();
    for Fact { topic, outcome } in &facts {
        let mut folders: Vec<_> = topic.as_str().split('/').collect();
        let name = folders.pop().unwrap_or_default();
        let indented = |depth: usize, name: &str| "  ".repeat(depth + 1) + name;
        let shared = above.iter().zip(&folders).take_while(|(a, b)| a == b).count();
        for (depth, folder) in folders.iter().enumerate().skip(shared) {
            rows.push(vec![Cell::new(indented(depth, folder) + "/", HEADING)]);
        }
        rows.push(outcome_row(indented(folders.len(), name), outcome));
        above = folders;
    }
    table::print(&rows);
    let served = facts.iter().filter(|fact| fact.outcome.served).count();
    say!("\n{served} of {} fact(s) served", facts.len());
    Ok(())
}

fn of_topic(state: &State, scope: &Topic, reads: &[Reads], json: bool) -> Result<()> {
    #[derive(Serialize)]
    struct Report<'s> {
        topic: &'s Topic,
        facts: Vec<Fact<'s>>,
        reads: &'s [Reads],
    }
    #[derive(Serialize)]
    struct Fact<'s> {
        topic: &'s Topic,
        requesters: Vec<Reader<'s>>,
    }
    #[derive(Serialize)]
    struct Reader<'s> {
        requester: &'s Requester,
        #[serde(flatten)]
        outcome: Outcome<'s>,
    }

    let topics = state.topics(Some(scope));
    ensure!(!topics.is_empty() || !reads.is_empty(), unknown_topic(state, scope));
    let fact = |topic| {
        let readers = state.policy.requesters().map(|requester| {
            let outcome = state.outcome(&Gate::new(&state.policy, requester), topic);
            Reader { requester, outcome }
        });
        Fact { topic, requesters: readers.filter(|by| by.outcome.ruling.is_some()).collect() }
    };
    let facts: Vec<_> = topics.into_iter().map(fact).collect();
    if json {
        return terminal::say_json(&Report { topic: scope, facts, reads });
    }

    let mut rows = Vec::new();
    if facts.is_empty() {
        rows.push(vec![Cell::plain(format!("{scope} is no longer in the vault"))]);
    }
    for Fact { topic, requesters } in &facts {
        rows.push(vec![Cell::new(topic, HEADING)]);
        let row = |by: &Reader| outcome_row(format!("  {}", by.requester), &by.outcome);
        rows.extend(requesters.iter().map(row));
        if !requesters.iter().any(|by| by.outcome.served) {
            rows.push(vec![Cell::new("  nobody can see it", FAINT)]);
        }
    }
    table::print(&rows);
    show_reads(reads);
    Ok(())
}

fn show_reads(reads: &[Reads]) {
    let title = if reads.is_empty() { "nobody has read it" } else { "read by" };
    let mut rows = vec![Vec::new(), vec![Cell::new(title, HEADING)]];
    rows.extend(reads.iter().map(|read| {
        vec![
            Cell::plain(format!("  {}", read.requester)),
            Cell::level(read.level),
            Cell::plain(&read.topic),
            Cell::plain(format!("{} time(s), last {}", read.count, read.last)),
            Cell::new(if read.changed == Some(true) { "[changed since]" } else { "" }, ALERT),
        ]
    }));
    table::print(&rows);
}

fn of_groups(state: &State, json: bool) -> Result<()> {
    #[derive(Serialize)]
    struct Report<'s> {
        groups: Vec<Group<'s>>,
        facts: Vec<Fact<'s>>,
    }
    #[derive(Serialize)]
    struct Group<'s> {
        name: &'s str,
        members: Vec<String>,
    }
    #[derive(Serialize)]
    struct Fact<'s> {
        topic: &'s Topic,
        levels: BTreeMap<&'s str, Level>,
    }

    let groups = &state.policy.groups;
    let gates: Vec<_> = groups.iter().map(|one| Gate::of_groups(&state.policy, [one])).collect();
    let outcomes = |topic| gates.iter().map(move |gate| state.outcome(gate, topic));
    let names = || groups.iter().map(|group| &*group.name);
    if json {
        let facts = state.topics(None).into_iter().map(|topic| {
            let levels = outcomes(topic).map(|outcome| outcome.served_level());
            Fact { topic, levels: names().zip(levels).collect() }
        });
        let groups = groups.iter().map(|group| Group {
            name: &group.name,
            members: state.policy.members_of(group).iter().map(|it| it.to_string()).collect(),
        });
        return terminal::say_json(&Report { groups: groups.collect(), facts: facts.collect() });
    }

    let heading = ["topic"].into_iter().chain(names()).chain([""]);
    let mut rows = vec![Vec::from_iter(heading.map(|name| Cell::new(name, HEADING)))];
    for topic in state.topics(None) {
        let mut row = vec![Cell::plain(topic)];
        let mut reasons = BTreeSet::new();
        for outcome in outcomes(topic) {
            if outcome.is_held_back() {
                reasons.insert(format!("* {}", outcome.reason));
                row.push(Cell::new("no*", ALERT));
            } else {
                row.push(Cell::level(outcome.level));
            }
        }
        row.push(Cell::new(Vec::from_iter(reasons).join("  "), ALERT));
        rows.push(row);
    }
    table::print(&rows);
    if groups.is_empty() && state.seal.is_empty() {
        say!("\nthe policy has no groups, so nobody sees anything");
    }
    Ok(())
}

/// `label`, the level that is served, and why.
fn outcome_row(label: String, outcome: &Outcome) -> Vec<Cell> {
    let mut why = outcome.ruling.as_ref().map_or(outcome.reason.to_string(), describe);
    if outcome.is_held_back() {
        why = format!("{}, despite {why}", outcome.reason);
    }
    for beaten in &outcome.overrides {
        why += &format!("; overrides {}", describe(beaten));
    }
    let style = if outcome.is_held_back() || !outcome.overrides.is_empty() { ALERT } else { FAINT };
    vec![Cell::plain(label), Cell::level(outcome.served_level()), Cell::new(why, style)]
}

fn describe(Ruling { group, rule, .. }: &Ruling) -> String {
    let place = rule.line.map(|line| format!(" ({}:{line})", policy::PATH)).unwrap_or_default();
    format!("{} `{}: {}`{place}", group.name, rule.typed, rule.terms)
}

fn unknown_topic(state: &State, typed: &Topic) -> anyhow::Error {
    let mut ids = state.policy.requesters();
    let hint = match ids.find(|id| id.as_str().eq_ignore_ascii_case(typed.as_str())) {
        Some(id) => format!("for that requester, write --for {id}"),
        None => state.nearest_topic(typed).map_or("the vault has no facts yet".into(), |near| {
            format!("the nearest topic is `{near}`")
        }),
    };
    anyhow!("no fact is at or under `{typed}` — {hint}")
}
