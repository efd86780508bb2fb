//! What the owner should mend, confirm or know of, though nothing waits for their decision.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use doss_engine::vault::acknowledged::{item_id, problem_id};
use doss_engine::vault::check::Checked;
use doss_engine::vault::decisions::Decisions;
use doss_engine::vault::survey::Reading;
use doss_engine::vault::{AREAS, FACTS, Vault, lint, records, requests};
use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::policy;
use doss_gate::topic::Topic;
use jiff::{Timestamp, ZonedDateTime};
use serde::Serialize;

use super::{Effort, Item, ItemKind, Subject, stale};
use crate::owner::assistant::checkpoints;
use crate::owner::import::orphans;
use crate::owner::readers::ReaderNames;
use crate::owner::reports::reads::{self, Reads};

const MANY_SUGGESTED: usize = 5;
const MANY_NOTES: usize = 50;

/// In the order of the list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Chore {
    /// Of `doss check`, as is a warning.
    Error,
    Warning,
    MissingRough,
    Suggested,
    PastVerifyBy,
    Lapsed,
    Outdated,
    Stale,
    Backlog,
}

/// Those that the owner has not acknowledged.
pub fn items(vault: &Vault, checked: &Checked, effort: Effort) -> Result<Vec<Item>> {
    // A held fact is an item of its own, which no acknowledgement ends.
    let problems = checked.problems.iter().filter(|problem| problem.code != Code::WarnHeld);
    let mut items = Vec::from_iter(problems.map(problem));
    let (today, mut overdue) = (ZonedDateTime::now().date(), Vec::new());
    for (path, reading) in facts(checked) {
        if reading.summary.as_ref().is_ok_and(|it| it.is_suggested()) && !reading.hides_itself {
            let why = "is suggested: confirm it or drop it";
            items.push(item(Chore::Suggested, &path, why, reading.digest));
        }
        overdue.extend(reading.verify_by.filter(|date| *date < today).map(|date| (date, path)));
    }
    overdue.sort();
    items.extend(overdue.iter().map(|(date, path)| {
        item(Chore::PastVerifyBy, path, format!("was to be verified by {date}"), "")
    }));
    for ruling in checked.policy.iter().flat_map(|it| lint::lapsed(it, Timestamp::now())) {
        let id = problem_id(&Diagnostic::new("lapsed", Code::Policy, ruling.to_string()));
        let lapsed = item(Chore::Lapsed, policy::PATH, format!("{ruling} has lapsed"), "");
        items.push(Item { id, topic: Some(ruling.topic.to_string()), ..lapsed });
    }
    let notes = notes(checked);
    if notes >= MANY_NOTES {
        let id = item_id(&["backlog", &(notes / MANY_NOTES).to_string()]);
        items.push(Item { id, ..item(Chore::Backlog, "notes", format!("{notes} notes"), "") });
    }
    if effort == Effort::Full {
        let why = format!("is unchanged for {} days", stale::DAYS);
        let stale = stale::among(vault, facts(checked))?.into_iter();
        items.extend(stale.map(|(path, reading)| item(Chore::Stale, &path, &why, reading.digest)));
        if let Some(policy) = &checked.policy {
            let orphans = orphans::on_record(&vault.root()?, &checked.surveys[0], policy);
            items.extend(orphans.iter().filter_map(|orphan| {
                let path = format!("{FACTS}/{}", orphan.place);
                let why = format!("{path} is gone from its app, but {}", orphan.warning()?);
                Some(item(Chore::Warning, &path, why, ""))
            }));
        }
        // A ledger that cannot be read is among the errors.
        items.extend(outdated(vault).unwrap_or_default());
    }
    // A record that cannot be read acknowledges nothing.
    let (decisions, mut ids) =
        (Decisions::read(&vault.root()?).unwrap_or_default(), HashSet::new());
    items.retain(|item| decisions.get(&item.id).is_none() && ids.insert(item.id.clone()));
    items.sort_by_key(Item::chore);
    Ok(items)
}

/// The upkeep and the requests in a line, if any of them is pressing.
pub fn due(vault: &Vault, checked: &Checked) -> Option<String> {
    let items = items(vault, checked, Effort::Quick).ok()?;
    let count = |chore| items.iter().filter(|item| item.chore() == Some(chore)).count();
    let requests = super::request_items(vault).map_or(0, |requests| requests.len());
    let pressing = count(Chore::Error) + count(Chore::MissingRough) + count(Chore::Backlog);
    let counts = [
        (count(Chore::Error), "check problem(s)"),
        (count(Chore::MissingRough), "fact(s) missing rough"),
        (requests, "request(s) waiting"),
        (count(Chore::Suggested), "suggested fact(s)"),
        (count(Chore::PastVerifyBy), "fact(s) past verify_by"),
        (count(Chore::Backlog) * notes(checked), "notes"),
    ];
    let parts = counts.iter().filter(|(count, _)| *count > 0);
    let parts = Vec::from_iter(parts.map(|(count, what)| format!("{count} {what}")));
    (pressing + requests > 0 || count(Chore::Suggested) >= MANY_SUGGESTED).then(|| parts.join("; "))
}

impl Item {
    pub fn chore(&self) -> Option<Chore> {
        if let Subject::Upkeep { chore, .. } = self.subject { Some(chore) } else { None }
    }
}

/// An acknowledgement lasts while `why` and `version` stay the same.
fn item(chore: Chore, path: &str, why: impl Into<String>, version: impl ToString) -> Item {
    let why = why.into();
    let is_note = path.split_once('/').is_some_and(|(area, _)| AREAS.contains(&area));
    Item {
        id: item_id(&["upkeep", path, &why, &version.to_string()]),
        kind: ItemKind::Upkeep,
        topic: is_note.then(|| topic(path)),
        readers: ReaderNames::default(),
        why,
        subject: Subject::Upkeep { chore, path: path.into() },
    }
}

fn problem(problem: &Diagnostic) -> Item {
    let chore = match problem.code {
        Code::Rough if problem.path.starts_with("self/") => Chore::MissingRough,
        code if code.is_error() => Chore::Error,
        _ => Chore::Warning,
    };
    Item { id: problem_id(problem), ..item(chore, &problem.path, problem.to_string(), "") }
}

/// An item for each fact that has changed or gone since someone last read it.
pub fn outdated(vault: &Vault) -> Result<Vec<Item>> {
    let rows = reads::reads(vault, &Topic::everything())?;
    let (mut rows, mut items) = (rows.iter().peekable(), Vec::new());
    while let Some(first) = rows.next().transpose()? {
        let (topic, mut reads) = (first.topic.clone(), vec![first]);
        while let Some(row) = rows.next_if(|row| row.as_ref().is_ok_and(|it| it.topic == topic)) {
            reads.push(row?);
        }
        reads.sort_by_cached_key(|read| {
            (read.last.parse::<Timestamp>().ok(), read.changed != Some(true))
        });
        let last =
            |read: Reads| (read.requester, (read.changed == Some(true)).then_some(read.last));
        let mut readers = BTreeMap::new();
        readers.extend(reads.into_iter().map(last));
        readers.retain(|_, last| last.is_some());
        if !readers.is_empty() {
            let why = "has changed or gone since they read it";
            let path = format!("{FACTS}/{topic}.md");
            let item = item(Chore::Outdated, &path, why, serde_json::json!(readers));
            items.push(Item { readers: readers.into_keys().collect(), ..item });
        }
    }
    Ok(items)
}

/// Each file in `self/` and `peers/` but the requests, by its path in the vault.
fn facts(checked: &Checked) -> impl Iterator<Item = (String, &Reading)> {
    let files = AREAS.into_iter().zip(&checked.surveys).take(2).flat_map(|(area, survey)| {
        survey.files.iter().map(move |(path, reading)| (format!("{area}/{path}"), reading))
    });
    files.filter(|(path, _)| requests::id_at(path).is_none())
}

pub fn notes(checked: &Checked) -> usize {
    let is_draft = |path: &str| !records::is_path(path.as_bytes()) && !checkpoints::is_path(path);
    let [.., notes] = &checked.surveys;
    notes.files.iter().filter(|(path, _)| is_draft(&format!("notes/{path}"))).count()
}

/// As the policy spells it. What the policy cannot name keeps its area in front.
pub fn topic(path: &str) -> String {
    Topic::of_file(path.strip_prefix("self/").unwrap_or(path)).to_string()
}
