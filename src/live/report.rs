//! What the owner is told about a live view: what it serves, what it withholds, and why.

use std::collections::{BTreeMap, BTreeSet};

use super::tracker::Snapshot;
use super::{Audience, Live, Unsettled, patiently};
use crate::disclosure::diagnostic::Diagnostic;
use crate::disclosure::gate::{self, Gate, Verdict};
use crate::disclosure::policy::{Level, Policy};
use crate::disclosure::topic::Topic;
use crate::disclosure::{catalog, lint, text};

/// How many facts are looked at before readers get a turn.
const BATCH: usize = 4096;

#[derive(Default)]
pub struct Report {
    /// To anyone in the audience.
    pub served: usize,
    pub requesters: usize,
    /// Granted facts that are not served for an error, other than a missing rough value.
    pub withheld: usize,
    /// Those errors, missing rough values, and narrowing rules that match nothing.
    pub problems: Vec<Diagnostic>,
    /// What to say if the requester is in no group.
    pub stranger: Option<String>,
}

impl Audience {
    fn gate<'p>(&self, policy: &'p Policy) -> Gate<'p> {
        match self {
            Self::One(requester) => Gate::new(policy, requester),
            Self::Everyone => Gate::of_groups(
                policy,
                policy.groups.iter().filter(|group| !group.members.is_empty()),
            ),
        }
    }
}

impl Live {
    /// Looks at every granted fact. Empty while the vault is sealed.
    pub fn report(&self) -> Report {
        self.report_on(&["".into()].into())
    }

    /// Covers the policy, and the facts at `paths`; `""` is all of them.
    fn report_on(&self, paths: &BTreeSet<Box<str>>) -> Report {
        let mut report = self.ask_as_owner(|now| Ok(self.policy_report(now))).unwrap_or_default();
        let mut after: Option<Box<str>> = None;
        let mut named = paths.iter().cloned();
        loop {
            let batch: Vec<_> = match paths.contains("") {
                false => named.by_ref().take(BATCH).collect(),
                true => self
                    .ask_as_owner(|now| {
                        Ok(now
                            .facts
                            .catalog
                            .paths_after(after.as_deref())
                            .take(BATCH)
                            .map(Box::from)
                            .collect())
                    })
                    .unwrap_or_default(),
            };
            let Some(last) = batch.last() else { return report };
            after = Some(last.clone());
            let part = patiently(|patience| {
                let part = self.with_state(|state| {
                    state.tracker.ask(|mut now| self.facts_report(&mut now, &batch, patience))
                });
                patience.or(part.map(Result::unwrap_or_default), Report::default())
            });
            report.served += part.served;
            report.withheld += part.withheld;
            report.problems.extend(part.problems);
        }
    }

    fn policy_report(&self, now: Snapshot) -> Report {
        let policy = &now.rules.policy;
        let mut unmatched = lint::unmatched(policy, |topic| now.facts.catalog.covers(topic));
        unmatched.retain(|rule| rule.narrows.is_some());
        let problems = lint::describe_unmatched(&unmatched, &now.facts.catalog);
        let Audience::One(requester) = &self.shared.options.audience else {
            return Report {
                requesters: policy.requesters().count(),
                problems,
                ..Report::default()
            };
        };
        let stranger = policy.groups_of(requester).next().is_none().then(|| {
            let names: Vec<_> = policy.groups.iter().map(|group| group.name.as_str()).collect();
            let groups = if names.is_empty() { "there are none yet".into() } else { names.join(", ") };
            let known = policy.requesters().map(|known| known.as_str());
            let near = text::nearest(requester.as_str(), known)
                .filter(|near| strsim::osa_distance(requester.as_str(), near) <= 2)
                .map_or(String::new(), |near| format!("; did you mean {near}?"));
            format!("{requester} is in no group, so the view is empty — add them to a group in policy.yaml ({groups}){near}")
        });
        Report { requesters: 1, problems, stranger, ..Report::default() }
    }

    fn facts_report(
        &self,
        now: &mut Snapshot,
        paths: &[Box<str>],
        patience: super::Patience,
    ) -> Result<Report, Unsettled> {
        let policy = &now.rules.policy;
        let gate = self.shared.options.audience.gate(policy);
        now.facts.preload(&gate, paths);
        let mut report = Report::default();
        for path in paths {
            match patience.or(now.facts.judge(&gate, path, now.log), Verdict::Denied)? {
                Verdict::Served(_) => report.served += 1,
                Verdict::Denied | Verdict::Suggested => {}
                Verdict::MissingRough => {
                    let topic = Topic::of_file(path);
                    let group =
                        gate.groups().iter().find(|group| group.level(&topic) == Level::Rough);
                    report.problems.extend(group.map(|group| lint::needs_rough(group, path)));
                }
                Verdict::Withheld(_) => {
                    report.withheld += 1;
                    match gate::misplaced(policy, &now.facts.catalog, path, &Topic::of_file(path)) {
                        Some(problem) => report.problems.push(problem),
                        None => report.problems.extend(now.facts.problems(path)),
                    }
                }
            }
        }
        Ok(report)
    }
}

/// Tells the owner's log of each new problem once.
pub struct Teller {
    /// By the path of the file that they are about.
    told: BTreeMap<String, BTreeSet<Diagnostic>>,
    stranger: Option<String>,
}

impl Teller {
    /// `report` is what the owner already knows.
    pub fn new(report: &Report) -> Self {
        let mut teller = Self { told: BTreeMap::new(), stranger: report.stranger.clone() };
        for problem in &report.problems {
            teller.told.entry(problem.path.clone()).or_default().insert(problem.clone());
        }
        teller
    }

    pub fn tell_news(&mut self, live: &Live) {
        let paths = live.with_state(|state| state.tracker.log.for_owner.take());
        let report = live.report_on(&paths);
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
            let inside = path.strip_prefix(&catalog::prefix(crate::vault::FACTS));
            !paths.contains("") && inside.is_some_and(|inside| !paths.contains(inside))
        };
        let mut earlier = std::mem::replace(self, Self::new(&report)).told;
        earlier.retain(|path, _| still_stands(path));
        self.told.append(&mut earlier);
    }
}
