//! `explain TOPIC`: who can see each fact, and who has read it.
//!
//! There may be a row for each fact and requester, so rows are printed as they are made, and made
//! once for each run of facts that fare alike.

use std::rc::Rc;

use anyhow::{Result, ensure};
use doss_engine::compare::{Cohort, Comparison, Someone};
use doss_engine::vault::ledger::Rows;
use doss_gate::policy::Level;
use doss_gate::topic::Topic;
use jiff::Timestamp;
use serde::Serialize;

use super::{explanation_row, unknown_topic};
use crate::cli::table::{self, ALERT, Cell, Columns, FAINT, HEADING};
use crate::owner::reports::VaultState;
use crate::owner::reports::explain::Explanation;
use crate::owner::reports::reads::Reads;
use crate::terminal::{self, Streamed};

#[derive(Serialize)]
struct TopicJson<'s, F> {
    topic: &'s Topic,
    facts: F,
    reads: &'s Rows<Reads>,
}

#[derive(Serialize)]
struct FactRow<'s, R> {
    topic: &'s Topic,
    requesters: R,
}

#[derive(Clone, Serialize)]
struct Reader<'s> {
    requester: &'s Someone,
    #[serde(flatten)]
    explanation: Explanation<'s>,
}

pub fn show(
    state: &VaultState,
    scope: &Topic,
    reads: &Rows<Reads>,
    now: Timestamp,
    json: bool,
) -> Result<()> {
    let topics = state.topics(Some(scope));
    ensure!(!topics.is_empty() || !reads.is_empty(), unknown_topic(state, scope));
    let cohorts = Comparison::new(&state.policy, &state.policy, now).cohorts;
    let runs = || {
        let runs = topics.chunk_by(|a, b| state.class(a) == state.class(b));
        runs.map(|run| (run, readers(state, &cohorts, run[0])))
    };
    if json {
        let facts = || {
            runs().flat_map(|(run, readers)| {
                let readers: Rc<[_]> = readers.into();
                run.iter().map(move |topic| {
                    let readers = readers.clone();
                    FactRow {
                        topic,
                        requesters: Streamed(move || Vec::from(&*readers).into_iter()),
                    }
                })
            })
        };
        return terminal::say_json(&TopicJson { topic: scope, facts: Streamed(facts), reads });
    }

    if topics.is_empty() {
        say!("{scope} is no longer in the vault");
    }
    table::print_lines(runs().flat_map(|(run, readers)| {
        let row = |by: &Reader| explanation_row(format!("  {}", by.requester), &by.explanation);
        let mut rows = Vec::from_iter(readers.iter().map(row));
        if !readers.iter().any(|by| by.explanation.served) {
            rows.push(vec![Cell::new("  nobody can see it", FAINT)]);
        }
        let widest_level = vec![Cell::plain(""), Cell::level(Level::Rough), Cell::plain("")];
        let columns = Columns::fit(rows.iter().chain([&widest_level]));
        let lines = Vec::from_iter(rows.iter().map(|row| columns.line(row))).join("\n");
        run.iter().map(move |topic| columns.line(&[Cell::new(topic, HEADING)]) + "\n" + &lines)
    }));
    show_reads(reads)
}

/// Everyone whom a rule on `topic` covers, sorted.
fn readers<'s>(state: &VaultState, cohorts: &'s [Cohort], topic: &Topic) -> Vec<Reader<'s>> {
    let mut readers = Vec::new();
    for Cohort { who, after: gate, .. } in cohorts {
        let explanation = state.explain(gate, topic);
        if explanation.ruling.is_some() {
            readers.extend(
                who.iter().map(|requester| Reader { requester, explanation: explanation.clone() }),
            );
        }
    }
    readers.sort_by_key(|reader| reader.requester);
    readers
}

fn show_reads(reads: &Rows<Reads>) -> Result<()> {
    let row = |read: Reads| {
        let in_part = if read.part { " in part" } else { "" };
        [
            Cell::plain(format!("  {}", read.requester)),
            Cell::level(read.level),
            Cell::plain(&read.topic),
            Cell::plain(format!("{} time(s){in_part}, last {}", read.count, read.last)),
            Cell::new(if read.changed == Some(true) { "[changed since]" } else { "" }, ALERT),
        ]
    };
    let title = if reads.is_empty() { "nobody has read it" } else { "read by" };
    table::print(&[Vec::new(), vec![Cell::new(title, HEADING)]]);
    let columns = Columns::fit(reads.iter().map_while(Result::ok).map(row));
    table::try_print_lines(reads.iter().map(|read| Ok(columns.line(&row(read?)))))
}
