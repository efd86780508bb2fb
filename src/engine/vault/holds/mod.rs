//! Finds the holds that the gate obeys (G9), and keeps them until the owner decides.
//!
//! A fact that differs from the accepted commit ([`history`]) is traced to the texts that it may
//! have come from: committed ones, and those that were only [`seen`]. A sync records what that finds
//! ([`recorded`]), and only then accepts its commit.

mod drafts;
mod evidence;
pub mod history;
mod index;
mod looks;
mod origins;
pub mod recorded;
mod repository;
pub mod seen;
pub mod steps;
mod tracer;

use std::cell::LazyCell;
use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::sync::Arc;

use anyhow::Result;
use doss_gate::catalog::{self, Catalog};
use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::holds::{Cause, Hold};
use doss_gate::policy::Policy;
use doss_gate::text;
use doss_gate::topic::Topic;
pub use evidence::{Evidence, Pace};
use git2::Oid;
use jiff::Timestamp;
use looks::Look;
use parking_lot::Mutex;
use sha1::{Digest, Sha1};
pub use tracer::{Age, Traced};

use super::decisions::{self, Choice, Decision};
use super::folder::{Contents, Failure, Folder};
use super::survey::{Reading, Survey};
use super::walk::{self, Classified};
use super::{FACTS, records};
use crate::compare::Someone;
use crate::vault::lint::exposure::Exposure;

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

/// Finds the holds on facts for a command that looks once. By default it finds none.
#[derive(Default)]
pub struct Finder<'p> {
    pub evidence: Evidence,
    policy: Option<&'p Policy>,
    unmatched: Vec<Topic>,
    look: Mutex<Look>,
}

impl<'p> Finder<'p> {
    /// `names` lists `self/`, and is called only if a rule may be misspelt.
    pub fn new(
        evidence: Evidence,
        policy: &'p Policy,
        is_of_interest: impl Fn(&Topic) -> bool,
        names: impl FnOnce() -> Catalog<()>,
    ) -> Self {
        let denied = evidence.narrowings.denied.iter().filter(|topic| is_of_interest(topic));
        let names = LazyCell::new(names);
        let unmatched = denied.filter(|topic| !names.covers(topic)).cloned().collect();
        Self { evidence, policy: Some(policy), unmatched, look: Mutex::default() }
    }

    /// `reading` with the holds on the fact at `path` in `self/`, which it was made of.
    pub fn attach(&self, path: &str, bytes: &[u8], reading: Reading) -> Reading {
        let Some(policy) = self.policy else { return reading };
        let rules = (policy, Timestamp::now());
        let traced = self.evidence.trace(rules, (path, bytes), Pace::Patient);
        let Traced { mut holds, version, unaccepted, .. } =
            traced.expect("a patient caller gets an answer");
        unaccepted.inspect(|&blob| self.look.lock().add(path, blob, bytes));
        self.evidence.add_standing(&mut holds, rules, &self.unmatched, (path, Some(version)));
        if holds.is_empty() {
            return reading;
        }
        let waiting = self.evidence.recorded.waiting(&holds);
        Reading { holds, waiting, ..reading }
    }

    /// Remembers the uncommitted versions that it was shown.
    pub fn finish(self) -> Evidence {
        self.policy.inspect(|policy| self.evidence.remember(policy, self.look.into_inner()));
        self.evidence
    }
}

/// `W_HELD`. `who` names the readers.
pub fn warning(path: &str, who: &str, why: &str) -> Diagnostic {
    Diagnostic::new(
        format!("{FACTS}/{path}"),
        Code::WarnHeld,
        format!("held from {who}, since {why}"),
    )
    .hint("approve or reject it with `doss review`")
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

/// Only for tables in memory.
fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The facts and folders in a folder of `self/`, each with whether it is a folder.
fn names_on_disk(facts: &Folder, folder: &str) -> io::Result<Vec<(String, bool)>> {
    let listed = facts.folder(if folder.is_empty() { "." } else { folder });
    let Some(entries) = unless_lasting(listed.and_then(|it| Ok(it.list()?)))? else {
        return Ok(Vec::new());
    };
    let names = entries.into_iter().filter_map(|(name, kind)| {
        let is_folder = match walk::classify(folder, name.as_bytes(), kind) {
            Classified::Folder => true,
            Classified::Entry(None) => false,
            Classified::Entry(Some(_)) | Classified::Ignored => return None,
        };
        Some((name.into_string().ok()?, is_folder))
    });
    Ok(names.collect())
}

/// Whether `is_it` holds for the path of any fact in `folder`, at any depth.
fn any_on_disk(
    facts: &Folder,
    folder: &str,
    mut is_it: impl FnMut(&str) -> Result<bool>,
) -> Result<bool> {
    let mut folders = vec![folder.to_owned()];
    while let Some(folder) = folders.pop() {
        for (name, is_folder) in names_on_disk(facts, &folder)? {
            let path = catalog::prefix(&folder) + &name;
            if is_folder {
                folders.push(path);
            } else if is_it(&path)? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// The id that git would give a file with these bytes.
fn blob_of(bytes: &[u8]) -> Oid {
    let hash = Sha1::new_with_prefix(format!("blob {}\0", bytes.len())).chain_update(bytes);
    Oid::from_bytes(&hash.finalize()).expect("it has the length of an id")
}

fn read_on_disk(facts: &Folder, path: &str, limit: usize) -> io::Result<Option<Contents>> {
    unless_lasting(facts.read(path, limit))
}

/// What the owner's own programs cannot read, they cannot have copied.
fn unless_lasting<T>(read: Result<T, Failure>) -> io::Result<Option<T>> {
    match read {
        Err(failure) if failure.may_pass() => Err(failure.into()),
        read => Ok(read.ok()),
    }
}
