//! Tells the owner's log of each new problem once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use doss_gate::catalog;
use doss_gate::diagnostic::Diagnostic;

use super::Owner;
use super::core::{Changes, Paths};
use super::report::{self, Priority, Report, Viewers};
use super::shared::Shared;
use crate::vault::FACTS;

/// Lets a burst of changes, and the readers behind it, go first.
const DELAY: Duration = Duration::from_millis(200);

/// What the owner is told at the start, and the changes since.
pub struct FirstReport {
    pub report: Report,
    pub(super) audience: Viewers,
    pub(super) changes: Changes,
}

pub fn run(shared: &Arc<Shared>, first: FirstReport, complete: impl FnOnce(&Report)) {
    let (owner, FirstReport { mut report, audience, changes }) =
        (Owner::new(shared.clone()), first);
    if report.is_partial {
        report = report::on(&owner, &audience, &["".into()].into(), Priority::Background);
        if shared.is_stopped() {
            return;
        }
        complete(&report);
    }
    if log::log_enabled!(log::Level::Warn) {
        let mut log = ProblemLog::new(&report);
        shared.changes.after_each(DELAY, || {
            let paths = changes.take();
            if !paths.is_empty() {
                log.tell_news(&report::on(&owner, &audience, &paths, Priority::Background), &paths);
            }
        });
    }
}

struct ProblemLog {
    /// By the path of the file that they are about.
    told: BTreeMap<String, BTreeSet<Diagnostic>>,
    stranger: Option<String>,
}

impl ProblemLog {
    /// `report` is what the owner already knows.
    fn new(report: &Report) -> Self {
        let mut log = Self { told: BTreeMap::new(), stranger: report.stranger.clone() };
        for problem in &report.problems {
            log.told.entry(problem.path.clone()).or_default().insert(problem.clone());
        }
        log
    }

    /// `report` covers the policy and `paths`.
    fn tell_news(&mut self, report: &Report, paths: &Paths) {
        let is_news = |problem: &&Diagnostic| {
            !self.told.get(&problem.path).is_some_and(|told| told.contains(problem))
        };
        for problem in report.problems.iter().filter(is_news) {
            log::warn!("{}{problem}", if problem.is_error() { "withheld: " } else { "" });
        }
        if let Some(stranger) =
            report.stranger.as_ref().filter(|_| report.stranger != self.stranger)
        {
            log::warn!("{stranger}");
        }
        let still_stands = |path: &str| {
            path.strip_prefix(&catalog::prefix(FACTS)).is_some_and(|it| !report::covers(paths, it))
        };
        let mut earlier = std::mem::replace(self, Self::new(report)).told;
        earlier.retain(|path, _| still_stands(path));
        self.told.append(&mut earlier);
    }
}
