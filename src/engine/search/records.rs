//! The index in memory: a document for each text that some requester was served.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use doss_gate::fact::{self, Fact};
use doss_gate::policy::only_for::Tag;
use doss_gate::policy::{Level, Policy};
use rustix::fs::Stat;
use serde::{Deserialize, Serialize};

use super::document::Document;
use crate::live::Clearance;
use crate::vault::folder::{Folder, Stamp};
use crate::vault::{FACTS, walk};

/// Stands for all that decides a fact's text: its file, how the policy has it read, and the
/// release that reads it.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version([u8; 8]);

/// Which of a fact's texts a reader gets.
#[derive(Clone, PartialEq, Eq)]
pub struct Variant {
    pub level: Level,
    /// Each restricted tag of the fact, and whether the reader has it.
    pub tags: Box<[(Tag, bool)]>,
}

impl Variant {
    pub fn is_for(&self, level: Level, allowed: &BTreeSet<Tag>) -> bool {
        self.level == level && self.tags.iter().all(|(tag, has)| allowed.contains(tag) == *has)
    }

    /// Of this text of the fact at `path` now, if it still has these tags and no others. It tells
    /// only whether a record may stay: the gate has not judged it.
    pub fn digest_now(&self, root: &Folder, policy: &Policy, path: &str) -> Option<[u8; 32]> {
        let path = format!("{FACTS}/{path}");
        let bytes = root.read(&path, fact::MAX_BYTES).ok()?.bytes;
        let fact = Fact::parse(&path, &bytes, &policy.reading).ok()?;
        let has = |tag: &Tag| self.tags.iter().any(|(own, has)| own == tag && *has);
        let digest = fact.digest_for(self.level, has);
        digest.filter(|_| fact.summary.tags().eq(self.tags.iter().map(|(tag, _)| tag)))
    }
}

#[derive(Clone)]
pub struct Record {
    pub variant: Variant,
    pub document: Arc<Document>,
    /// A version that holds the document's text. While it lasts, the file need not be read.
    pub version: Option<Version>,
    /// Whether that version passed the gate too. A fact may keep its text and become `suggested`.
    pub clearance: Clearance,
    /// Compared with the file since the vault last changed, so a sweep need not do that again.
    pub is_checked: bool,
}

/// By path in `self/`, one for each variant.
#[derive(Default)]
pub struct Records(HashMap<Box<str>, Vec<Record>>);

impl Records {
    pub fn with_capacity(paths: usize) -> Self {
        Self(HashMap::with_capacity(paths))
    }

    pub fn of(&mut self, path: &str) -> &mut [Record] {
        self.0.get_mut(path).map(Vec::as_mut_slice).unwrap_or_default()
    }

    pub fn get(&mut self, path: &str, variant: &Variant) -> Option<&mut Record> {
        self.of(path).iter_mut().find(|record| record.variant == *variant)
    }

    /// Returns the record that it replaces.
    pub fn insert(&mut self, path: &str, record: Record) -> Option<Record> {
        if let Some(old) = self.get(path, &record.variant) {
            return Some(std::mem::replace(old, record));
        }
        let records = self.0.entry(path.into()).or_default();
        records.reserve_exact(1);
        records.push(record);
        None
    }

    pub fn remove(&mut self, path: &str, variant: &Variant) {
        let Some(records) = self.0.get_mut(path) else { return };
        records.retain(|record| record.variant != *variant);
        if records.is_empty() {
            self.0.remove(path);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Record)> {
        self.0.iter().flat_map(|(path, records)| records.iter().map(|record| (&**path, record)))
    }

    pub fn uncheck_all(&mut self) {
        self.0.values_mut().flatten().for_each(|record| record.is_checked = false);
    }

    /// Takes what another process has indexed and this one has not. False if it has an outdated text.
    pub fn adopt(&mut self, others: &Self) -> bool {
        let mut is_current = true;
        for (path, theirs) in others.iter() {
            match self.get(path, &theirs.variant) {
                Some(ours) if ours.document.digest == theirs.document.digest => {
                    ours.document.inherit(&theirs.document);
                }
                Some(ours) if ours.is_checked => is_current = false,
                _ => drop(self.insert(path, theirs.clone())),
            }
        }
        is_current
    }
}

/// The version of each fact now. `None` for one that is missing, or too new to have one.
/// Paths of one folder should be neighbours.
pub fn versions<'p>(
    root: &Folder,
    policy: &Policy,
    paths: impl Iterator<Item = &'p str>,
) -> Vec<Option<Version>> {
    let mut found = Vec::from_iter(paths.map(|path| (path, None)));
    let mut reader = DefaultHasher::new();
    (&policy.reading, env!("CARGO_PKG_VERSION")).hash(&mut reader);
    let now = SystemTime::now();
    if !found.is_empty()
        && let Ok(facts) = root.folder(FACTS)
    {
        walk::on_all_cores(|| {
            walk::for_each_file(&facts, &mut found, |folder, name, _, version| {
                let stat = folder.ok().and_then(|folder| folder.stat(name).ok());
                *version = stat.filter(|stat| has_settled(stat, now)).map(|stat| {
                    let mut hasher = reader.clone();
                    Stamp::from(&stat).hash(&mut hasher);
                    Version(hasher.finish().to_le_bytes())
                });
            })
        });
    }
    found.into_iter().map(|(_, version)| version).collect()
}

/// A second write within one tick of the filesystem's clock would leave the same stamp.
fn has_settled(stat: &Stat, now: SystemTime) -> bool {
    let tick = Duration::from_millis(if stat.st_ctime_nsec == 0 { 2000 } else { 20 });
    let changed = Duration::new(stat.st_ctime.max(0) as u64, stat.st_ctime_nsec as u32);
    now.duration_since(UNIX_EPOCH).is_ok_and(|now| now.saturating_sub(changed) > tick)
}
