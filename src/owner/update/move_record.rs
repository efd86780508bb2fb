//! What `doss mv` records, so that a move releases no hold, adds nothing to the review, and a merge
//! can follow it. Paths are relative to `self/`.

use std::collections::BTreeSet;

use anyhow::Result;
use doss_engine::vault::decisions::{self, Choice, Decision};
use doss_engine::vault::holds::recorded;
use doss_engine::vault::lint::exposure::Exposure;
use doss_engine::vault::records::{self, Move};
use doss_engine::vault::survey::{Reading, Survey};
use doss_engine::vault::{FACTS, Vault, held_facts};
use doss_gate::holds::{Cause, Hold, rules_on};
use doss_gate::policy::Policy;
use doss_gate::topic::Topic;
use jiff::Timestamp;

use crate::owner::policy_update::PolicyUpdate;
use crate::owner::review::baseline;

pub struct MoveRecord<'a> {
    pub vault: &'a Vault,
    pub update: &'a PolicyUpdate,
    /// Of `self/` before the move.
    pub survey: &'a Survey,
    pub from: &'a str,
    pub to: &'a str,
}

/// The fact at `path`, or those in that folder.
fn at<'s>(survey: &'s Survey, path: &'s str) -> impl Iterator<Item = (&'s str, &'s Reading)> {
    survey
        .files
        .get(path)
        .map(|reading| (path, reading))
        .into_iter()
        .chain(survey.files.beneath(path))
}

impl MoveRecord<'_> {
    fn new_topic(&self, path: &str) -> Topic {
        Topic::of_file(&[self.to, &path[self.from.len()..]].concat())
    }

    /// Records every hold, since the old name and its rules may be all that shows one. Those on
    /// what moves are also put on its new name, which has its rules in `later`.
    pub fn before(&self, later: &Policy) -> Result<()> {
        if self.update.is_dry_run() {
            return Ok(());
        }
        let (policy, now) = (&self.update.file.policy, Timestamp::now());
        let mut all =
            Vec::from_iter(held_facts::unrecorded(self.survey, policy, now).into_iter().cloned());
        let exposure = Exposure::new(policy, now);
        for (path, reading) in at(self.survey, self.from) {
            let topic = self.new_topic(path);
            let stopping = reading.holds.0.iter().filter(|hold| exposure.is_ever_stopped_by(hold));
            all.extend(stopping.map(|it| it.carried_to(&topic, it.level, rules_on(later, &topic))));
        }
        records::add(&self.update.root, recorded::KIND, &all)
    }

    /// The new topic of each fact with a rejected hold, and the origin that the hold names.
    fn rejected(&self) -> BTreeSet<(String, &String)> {
        let mut found = BTreeSet::new();
        for (path, Reading { holds, waiting, .. }) in at(self.survey, self.from) {
            let settled = holds.0.iter().filter(|it| waiting.0.iter().all(|w| w.from != it.from));
            found.extend(settled.map(|hold| (self.new_topic(path).to_string(), &hold.from)));
        }
        found
    }

    /// Records the move itself. The owner chose the new name, so it is no sign of a copy.
    pub fn after(&self, policy: &Policy) -> Result<()> {
        if self.update.is_dry_run() {
            return Ok(());
        }
        let (root, topic) = (&self.update.root, Topic::of_file(self.to));
        let ruled = policy.rules().map(|(_, ruled, _)| ruled).filter(|it| it.is_within(&topic));
        let rules =
            BTreeSet::from_iter(ruled).into_iter().flat_map(|it| rules_on(policy, it)).collect();
        let at_time = Timestamp::now().as_microsecond();
        let moved = Move { at: at_time, from: self.from.into(), topic: self.to.into(), rules };
        records::add(root, Move::KIND, &[moved])?;

        let survey = Survey::of_area(self.vault, root, FACTS, Some(policy));
        let is_by_new_name = |hold: &&Hold| {
            let recorded = survey.evidence.recorded.on(&Topic::of_folder(&hold.topic));
            hold.cause == Cause::Name && recorded.iter().all(|other| other.id != hold.id)
        };
        let holds = at(&survey, self.to).flat_map(|(_, reading)| &reading.holds.0);
        let rejected = self.rejected();
        let decide = |hold: &Hold| {
            let was_rejected = rejected.contains(&(hold.topic.clone(), &hold.from));
            let approval = is_by_new_name(&hold).then_some(Choice::Approved);
            let choice = approval.or(was_rejected.then_some(Choice::Rejected))?;
            Some(Decision { id: hold.id.clone(), topic: hold.topic.clone(), choice })
        };
        decisions::add(root, &Vec::from_iter(holds.filter_map(|hold| decide(hold))))?;
        let paths = at(self.survey, self.from).map(|(path, _)| path);
        baseline::carry(root, paths.map(|path| [Topic::of_file(path), self.new_topic(path)]))
    }
}
