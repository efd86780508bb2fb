//! The upkeep that is waiting for the owner, and the one line that asks for it.

use doss_engine::vault::check::{self, Checked};
use doss_engine::vault::survey::Reading;
use doss_engine::vault::{AREAS, FACTS, Vault, requests};
use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::topic::Topic;
use jiff::ZonedDateTime;
use jiff::civil::Date;

const MANY_SUGGESTED: usize = 5;
const MANY_NOTES: usize = 50;
/// Up to here a full check adds little to the cost of starting the program.
const SMALL_VAULT_FILES: usize = 250;
const SMALL_VAULT_BYTES: u64 = 512 << 10;

/// Facts are named by [`topic`].
#[derive(Default)]
pub struct Chores<'a> {
    /// Errors and warnings, apart from those in `missing_rough`.
    pub problems: Vec<&'a Diagnostic>,
    pub missing_rough: Vec<String>,
    pub suggested: Vec<String>,
    /// Only their number, since their text is a stranger's.
    pub requests: usize,
    /// With their `verify_by`, the earliest first.
    pub overdue: Vec<(Date, String)>,
    /// The number of notes, if there are too many.
    pub backlog: Option<usize>,
}

impl<'a> Chores<'a> {
    pub fn of(checked: &'a Checked) -> Self {
        let mut chores = Self::default();
        for problem in &checked.problems {
            match problem.path.split_once('/') {
                Some((FACTS, path)) if problem.code == Code::Rough => {
                    chores.missing_rough.push(topic(FACTS, path));
                }
                _ => chores.problems.push(problem),
            }
        }
        let today = ZonedDateTime::now().date();
        for (area, path, reading) in facts(checked) {
            if area != FACTS && requests::id_at(&format!("{area}/{path}")).is_some() {
                chores.requests += 1;
            } else if reading.summary.as_ref().is_ok_and(|summary| summary.is_suggested())
                && !reading.hides_itself
            {
                chores.suggested.push(topic(area, path));
            }
            if let Some(date) = reading.verify_by.filter(|date| *date < today) {
                chores.overdue.push((date, topic(area, path)));
            }
        }
        chores.overdue.sort();
        let [.., notes] = &checked.surveys;
        chores.backlog = Some(notes.files.iter().count()).filter(|notes| *notes >= MANY_NOTES);
        chores
    }

    /// All of it in a line, if any of it is pressing.
    pub fn due(&self) -> Option<String> {
        let errors = self.problems.iter().filter(|problem| problem.is_error()).count();
        let pressing = errors + self.missing_rough.len() + self.requests > 0
            || self.suggested.len() >= MANY_SUGGESTED
            || self.backlog.is_some();
        let counts = [
            (errors, "check problem(s)"),
            (self.missing_rough.len(), "fact(s) missing rough"),
            (self.requests, "request(s) waiting"),
            (self.suggested.len(), "suggested fact(s)"),
            (self.overdue.len(), "fact(s) past verify_by"),
            (self.backlog.unwrap_or(0), "notes"),
        ];
        let parts = counts.iter().filter(|(count, _)| *count > 0);
        let parts: Vec<_> = parts.map(|(count, what)| format!("{count} {what}")).collect();
        pressing.then(|| parts.join("; "))
    }
}

/// The line that asks for `doss tidy`, if one is due. Reads nothing from disk.
pub fn nudge(checked: &Checked) -> Option<String> {
    Chores::of(checked).due().map(|parts| format!("tidy: {parts}  (doss tidy)"))
}

/// The nudge for a caller that has not run the full check. A large vault gets none.
pub fn nudge_if_cheap(vault: &Vault, repository: &git2::Repository) -> Option<String> {
    let index = repository.index().ok().filter(|index| index.len() <= SMALL_VAULT_FILES)?;
    let bytes: u64 = index.iter().map(|entry| u64::from(entry.file_size)).sum();
    (bytes <= SMALL_VAULT_BYTES).then(|| nudge(&check::everything(vault).ok()?))?
}

/// The area, the path in it and the reading of each file in `self/` and `peers/`.
pub fn facts(checked: &Checked) -> impl Iterator<Item = (&'static str, &str, &Reading)> {
    AREAS.into_iter().zip(&checked.surveys).take(2).flat_map(|(area, survey)| {
        survey.files.iter().map(move |(path, reading)| (area, path, reading))
    })
}

/// As the policy spells it. What the policy cannot name keeps its area in front.
pub fn topic(area: &str, path: &str) -> String {
    let topic = Topic::of_file(path);
    if area == FACTS { topic.to_string() } else { format!("{area}/{topic}") }
}
