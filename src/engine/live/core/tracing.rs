//! Keeps the holds in step with the names, the policy, git's history and the records.
//!
//! A fact is traced when it is read, against evidence that is no older than its save. So an event
//! that outdates evidence counts as a change of the rules. Gathering it again is left to a job, and
//! only facts that differ from the accepted commit wait for that.

use std::collections::HashMap;
use std::sync::Arc;

use doss_gate::catalog::{self, Catalog};
use doss_gate::diagnostic::Diagnostic;
use doss_gate::holds::{Holds, names};
use doss_gate::names::is_attachment;
use doss_gate::policy::Policy;
use doss_gate::topic::{self, Topic};
use jiff::Timestamp;

use super::slot::{Slot, SlotCell};
use super::unlisted::UnlistedFolders;
use super::{Context, Pending, Reads, Source};
use crate::vault::holds::{Age, Evidence, recorded};
use crate::vault::records;
use crate::vault::watch::Change;

/// With more rules than this still unmatched, judging waits until every name is known.
const MOST_UNMATCHED: usize = 64;

/// For how long the gate passes a version of a fact again, to any reader whom the rules give it,
/// unless a hold on it is recorded. With this, a search need not read every fact.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Clearance {
    None,
    /// While the policy has this hash.
    UnderPolicy(u64),
    Lasting,
}

impl Clearance {
    pub fn under(policy: &Policy) -> Self {
        let start = policy.hash.get(..16).and_then(|hex| u64::from_str_radix(hex, 16).ok());
        Self::UnderPolicy(start.unwrap_or_default())
    }
}

pub struct Tracing {
    pub evidence: Evidence,
    /// The one that the evidence follows.
    pub policy: Arc<Policy>,
    /// Of each fact that was read and has any.
    pub found: HashMap<Box<str>, Holds>,
    /// What a job that is under way finds of facts from this age on is out of date.
    outdated_in_job: Option<Age>,
    job_evidence: Option<Evidence>,
    /// The denied topics that no known fact has.
    unmatched: Vec<Topic>,
    due: Due,
    /// The facts that were traced since the last drain, and are not as they were judged.
    pub traced: Vec<Box<str>>,
    /// Of the saves in this drain, the first.
    first_save: Option<String>,
}

/// What the next question must see to.
#[derive(Default)]
struct Due {
    history: bool,
    records: bool,
    unmatched: bool,
    /// The last question listed names, and no event told of those.
    listed: bool,
    held_facts: bool,
    facts_from: Option<Age>,
}

/// The facts whose holds may be others by now.
pub(super) struct Retrace {
    pub held: Vec<Box<str>>,
    /// All of this age and newer.
    pub from: Option<Age>,
}

impl Default for Tracing {
    fn default() -> Self {
        let (evidence, policy, found, unmatched, traced, first_save) = Default::default();
        let due = Due { records: true, ..Due::default() };
        let (outdated_in_job, job_evidence) = (None, None);
        Self {
            evidence,
            policy,
            found,
            outdated_in_job,
            job_evidence,
            unmatched,
            due,
            traced,
            first_save,
        }
    }
}

impl Tracing {
    pub fn note_git_change(&mut self) {
        self.due.history = true;
    }

    pub fn note_listing(&mut self) {
        self.due.listed = true;
    }

    /// Takes in an event outside `self/`. True if it bears on a hold.
    pub fn note_control_event(&mut self, folder: &str, name: &str) -> bool {
        let path = catalog::prefix(folder) + name;
        let is_on_the_way = ["notes", records::FOLDER].contains(&&*path);
        self.due.history |= path == ".git";
        self.due.records |= is_on_the_way || recorded::bears_on_holds(&path);
        self.due.records
    }

    /// Takes in an event in a folder of facts. True if it outdates evidence.
    pub fn note_event(&mut self, path: &str, change: Change, is_folder: bool) -> bool {
        if change == Change::Written {
            return false;
        }
        let (topic, narrowings) = (Topic::of_file(path), &self.evidence.narrowings);
        let is_in_place = matches!(change, Change::Closed | Change::Touched);
        self.due.unmatched |= !is_in_place
            && (topic::any_within(&narrowings.denied, topic.as_str())
                || topic.lineage().any(|scope| narrowings.denied.contains(scope)));
        let is_draft = narrowings.reach(&topic);
        if is_draft {
            // A fact that is served was there before this change, and so is no copy of it.
            self.evidence.outdate_drafts();
            self.due.held_facts = true;
        }
        let Some(history) = &self.evidence.history else { return is_draft };
        let is_committed = is_folder || history.committed_blob(path) != Ok(None);
        let has_gone = is_committed && change.is_removal();
        let may_explain = self.evidence.may_have_gone_facts() && !(is_committed && is_in_place);
        if has_gone || may_explain {
            self.due.facts_from =
                lower(self.due.facts_from, self.evidence.has_step().then_some(Age::New));
            self.evidence.outdate_work_tree();
        }
        if has_gone {
            self.outdate(Age::New);
        }
        is_draft || has_gone || may_explain
    }

    /// Has the same event's file looked at, if it is a save or a rename. True if that file was just
    /// traced, and so may have been read before its origin was seen.
    pub fn note_save(
        &mut self,
        (path, moved_to): (&str, Option<String>),
        change: Change,
        is_folder: bool,
    ) -> bool {
        let is_save = matches!(change, Change::Closed | Change::MovedIn)
            || (is_folder && change == Change::Created);
        let at = moved_to.as_deref().or(is_save.then_some(path));
        let Some(at) = at.filter(|_| is_folder || !is_attachment(path)) else { return false };
        self.evidence.note_save(path, at);
        self.due.held_facts |= self.evidence.outdate_unused_tags();
        self.first_save.get_or_insert_with(|| path.into()) != path
            && self.traced.iter().any(|it| **it == *path)
    }

    pub fn end_drain(&mut self) {
        self.traced.clear();
        self.first_save = None;
    }

    pub fn begin_job(&mut self) {
        (self.outdated_in_job, self.job_evidence) = (None, Some(self.evidence.clone()));
    }

    /// The age from which the job's results are out of date. Only now is it known whether the job
    /// met a loss, which what has happened since may leave unexplained.
    pub fn end_job(&mut self) -> Option<Age> {
        let is_stale = self.job_evidence.take().is_some_and(|it| it.has_stale_loss(&self.evidence));
        lower(self.outdated_in_job, is_stale.then_some(Age::New))
    }

    fn outdate(&mut self, from: Age) {
        self.due.facts_from = lower(self.due.facts_from, Some(from));
        self.outdated_in_job = lower(self.outdated_in_job, Some(from));
    }

    /// All the holds on the fact at `path`, as far as they are known before it is read.
    pub fn on(&self, path: &str, slot: Option<&SlotCell>, now: Timestamp) -> Holds {
        let version = match slot.map(SlotCell::get) {
            Some(Slot::Read(_, _, version, _)) => Some(version),
            _ => None,
        };
        let mut holds = self.found.get(path).cloned().unwrap_or_default();
        self.evidence.add_standing(
            &mut holds,
            (&self.policy, now),
            &self.unmatched,
            (path, version),
        );
        holds
    }

    /// Succeeds once it is known whether a misspelt rule may have been meant for `path`.
    pub fn require_rules_matched(
        &self,
        path: &str,
        unlisted: &mut UnlistedFolders,
    ) -> Result<(), Pending> {
        if unlisted.is_empty() {
            return Ok(());
        } else if self.unmatched.len() > MOST_UNMATCHED {
            return unlisted.require_beneath("");
        }
        let topic = Topic::of_file(path);
        let mut near = self.unmatched.iter().filter(|it| names::meant_by(it, &topic).is_some());
        near.try_for_each(|rule| unlisted.require_beneath(rule.as_str()))
    }

    /// Called before each question. Fails if the records or the history cannot be read.
    pub(super) fn follow<T>(
        &mut self,
        policy: &Arc<Policy>,
        (facts, is_listed): (&Catalog<T>, bool),
        context: &mut Context<impl Source>,
    ) -> Result<Retrace, Diagnostic> {
        let had_narrowings = !self.evidence.narrowings.topics.is_empty();
        let mut has_changed = !Arc::ptr_eq(&self.policy, policy);
        if self.due.history || self.due.records {
            if let Some(new) = context.source.reread_evidence(&self.evidence, self.due.records)? {
                (self.evidence, has_changed) = (new, true);
                context.reads = context.reads.max(Reads::Facts);
                context.log.add("");
            }
            (self.due.history, self.due.records) = (false, false);
        }
        if has_changed {
            self.policy = policy.clone();
            self.evidence.follow_policy(policy);
            (self.due.unmatched, self.due.held_facts) = (true, true);
            let has_narrowings = had_narrowings || !self.evidence.narrowings.topics.is_empty();
            self.outdate(if has_narrowings { Age::Unjudged } else { Age::Changed });
        }
        if self.match_rules(facts, is_listed) && !has_changed {
            context.log.add("");
        }
        let Due { listed, held_facts, facts_from, .. } = std::mem::take(&mut self.due);
        if listed {
            self.evidence.outdate_drafts();
            self.evidence.outdate_work_tree();
        }
        let held = self.found.keys().take_while(|_| held_facts).cloned().collect();
        Ok(Retrace { held, from: facts_from })
    }

    /// Of a fact that was just judged.
    pub fn clearance(&self, path: &str, slot: Option<&SlotCell>) -> Clearance {
        match slot.map(SlotCell::get) {
            _ if self.found.contains_key(path) => Clearance::None,
            Some(Slot::Read(.., Age::Judged)) => Clearance::Lasting,
            Some(Slot::Read(..)) => Clearance::under(&self.policy),
            _ => Clearance::None,
        }
    }

    /// True if the rules that match nothing are now others.
    fn match_rules<T>(&mut self, facts: &Catalog<T>, is_listed: bool) -> bool {
        let before = std::mem::take(&mut self.due.unmatched).then(|| {
            let denied = self.evidence.narrowings.denied.iter().cloned().collect();
            std::mem::replace(&mut self.unmatched, denied)
        });
        if (before.is_some() || self.due.listed)
            && (is_listed || self.unmatched.len() <= MOST_UNMATCHED)
        {
            self.unmatched.retain(|topic| !facts.covers(topic));
        }
        before.is_some_and(|before| before != self.unmatched)
    }
}

fn lower(one: Option<Age>, other: Option<Age>) -> Option<Age> {
    one.into_iter().chain(other).min()
}
