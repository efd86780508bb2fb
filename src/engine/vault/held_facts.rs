//! The held facts that wait for the owner, and the owner's decisions on them.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use doss_gate::holds::{Cause, Hold};
use doss_gate::policy::Policy;
use doss_gate::text;
use doss_gate::topic::Topic;
use jiff::Timestamp;

use super::decisions::{self, Choice, Decision};
use super::folder::Folder;
use super::holds::recorded;
use super::lint::exposure::Exposure;
use super::records;
use super::survey::Survey;
use crate::compare::Someone;

/// A fact that waits for the owner.
pub struct Held {
    /// Names this very text, held for these reasons from these readers.
    pub id: String,
    pub topic: Topic,
    /// In `self/`.
    pub path: String,
    pub readers: Vec<Someone>,
    pub why: String,
    holds: Vec<Arc<Hold>>,
}

/// The facts of a survey of `self/` that are held from someone, and that were not rejected.
pub fn list(facts: &Survey, policy: &Policy, now: Timestamp) -> Vec<Held> {
    let exposure = Exposure::new(policy, now);
    let mut held = Vec::new();
    for (path, reading) in facts.files.iter() {
        let Some((readers, why)) = exposure.held_from(path, reading) else { continue };
        let (topic, holds) = (Topic::of_file(path), reading.waiting.0.clone());
        let mut named = Vec::from_iter(holds.iter().map(|hold| hold.id.clone()));
        named.extend(readers.iter().map(ToString::to_string));
        named.sort();
        named.dedup();
        let mut id = text::sha256_hex(format!("{} {named:?}", reading.digest));
        id.truncate(12);
        let readers = readers.into_iter().cloned().collect();
        held.push(Held { id, topic, path: path.into(), readers, why, holds });
    }
    held
}

pub fn approve(root: &Folder, held: &[&Held]) -> Result<()> {
    decide(root, held, Choice::Approved)
}

/// The holds are recorded too, so that they outlast whatever they were found by.
pub fn reject(root: &Folder, held: &[&Held]) -> Result<()> {
    let holds = held.iter().flat_map(|held| &held.holds).filter(|it| it.cause != Cause::Unchecked);
    records::add(root, recorded::KIND, &Vec::from_iter(holds.map(|hold| &**hold)))?;
    decide(root, held, Choice::Rejected)
}

fn decide(root: &Folder, held: &[&Held], choice: Choice) -> Result<()> {
    let holds = held.iter().flat_map(|held| &held.holds).filter(|it| it.cause != Cause::Unchecked);
    let decision =
        |hold: &Arc<Hold>| Decision { id: hold.id.clone(), topic: hold.topic.clone(), choice };
    decisions::add(root, &Vec::from_iter(holds.map(decision)))
}

/// The holds in a survey of `self/` that stop someone, now or later, and that only the present
/// state shows. A misspelt rule needs no record, since its hold should end when it is mended.
pub fn unrecorded<'s>(facts: &'s Survey, policy: &Policy, now: Timestamp) -> Vec<&'s Hold> {
    let exposure = Exposure::new(policy, now);
    let mut unrecorded = Vec::new();
    for (path, reading) in facts.files.iter().filter(|(_, reading)| !reading.holds.is_empty()) {
        let recorded = facts.evidence.recorded.on(&Topic::of_file(path)).iter();
        let mut seen = HashSet::<_>::from_iter(recorded.map(|it| (&it.id, &it.allowed)));
        unrecorded.extend(reading.holds.0.iter().map(|hold| &**hold).filter(|hold| {
            !matches!(hold.cause, Cause::Typo | Cause::Unchecked)
                && seen.insert((&hold.id, &hold.allowed))
                && exposure.is_ever_stopped_by(hold)
        }));
    }
    unrecorded
}
