//! Finds the holds that the gate obeys (G9), and keeps them until the owner decides.
//!
//! A fact that differs from the accepted commit ([`history`]) is traced to the texts that it may
//! have come from: committed ones, and those that were only [`seen`]. A sync records what that finds
//! ([`recorded`]), and only then accepts its commit.

mod drafts;
mod evidence;
pub mod history;
mod index;
mod lazy;
mod looks;
mod memory;
mod origins;
pub mod recorded;
mod repository;
pub mod seen;
pub mod steps;
mod tracer;

use std::cell::LazyCell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;

use anyhow::Result;
use doss_gate::catalog::{self, Catalog};
use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::holds::Holds;
use doss_gate::policy::Policy;
use doss_gate::topic::Topic;
pub use evidence::Evidence;
use git2::Oid;
use jiff::Timestamp;
pub use lazy::Pace;
use looks::Look;
use parking_lot::Mutex;
use sha1::{Digest, Sha1};
pub use tracer::{Age, Traced};

use super::FACTS;
use super::folder::{Contents, Failure, Folder};
use super::walk::{self, Classified};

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

    /// The holds on the fact at `path` in `self/`, which has these bytes.
    pub fn holds_on(&self, path: &str, bytes: &[u8]) -> Holds {
        let Some(policy) = self.policy else { return Holds::default() };
        let rules = (policy, Timestamp::now());
        let traced = self.evidence.trace(rules, (path, bytes), Pace::Patient);
        let Traced { mut holds, version, unaccepted, .. } =
            traced.expect("a patient caller gets an answer");
        unaccepted.inspect(|&blob| self.look.lock().add(path, blob, bytes));
        self.evidence.add_standing(&mut holds, rules, &self.unmatched, (path, Some(version)));
        holds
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
