//! What the ledger has kept of a file: texts that were read, and versions that an assistant wrote
//! or replaced.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use doss_engine::vault::folder::Folder;
use doss_engine::vault::ledger::texts::{self, KeptText, Saved};
use doss_gate::fact::owners_copy::OwnersCopy;
use doss_gate::text;
use doss_gate::topic::Topic;
use jiff::Timestamp;

use super::{FactVersion, FoundIn, insert_by_time};

#[derive(Default)]
pub struct Kept {
    /// By SHA-256.
    served: HashMap<String, Arc<str>>,
    /// Oldest first, each with its topic and its whole file.
    saved: Vec<(Timestamp, Saved, Topic, String)>,
}

impl Kept {
    pub fn of<'t>(
        root: &Folder,
        area: &str,
        topics: impl Iterator<Item = &'t Topic>,
    ) -> Result<Self> {
        let mut kept = Self::default();
        for topic in std::collections::BTreeSet::from_iter(topics) {
            let found = texts::of(root, &Topic::of_folder(&format!("{area}/{topic}")));
            for KeptText { text, saved, .. } in found.context("cannot read the ledger's texts")? {
                match saved {
                    None => _ = kept.served.insert(text::sha256_hex(&*text), text.into()),
                    Some(saved) => {
                        let since = saved.ts.parse().unwrap_or_default();
                        kept.saved.push((since, saved, topic.clone(), text.into()));
                    }
                }
            }
        }
        kept.saved.sort_by_key(|(since, ..)| *since);
        Ok(kept)
    }

    pub fn served(&self, sha256: &str) -> Option<Arc<str>> {
        self.served.get(sha256).cloned()
    }

    pub fn all_served(&self) -> impl Iterator<Item = &str> {
        self.served.values().map(|text| &**text)
    }

    /// Gives each of `versions`, oldest first, its writer, and adds those that git never saw.
    pub fn add_saved_versions(&self, versions: &mut Vec<FactVersion>) {
        let (written, replaced): (Vec<_>, Vec<_>) =
            self.saved.iter().partition(|(_, saved, ..)| saved.writer.is_some());
        let (mut is_claimed, mut uncommitted) = (vec![false; versions.len()], Vec::new());
        // Of two writes of one text between commits, the later is the one that was committed.
        for (since, saved, topic, file) in written.into_iter().rev() {
            let says = OwnersCopy::of(file.as_bytes());
            // Git's times are whole seconds, and a file's may lag the clock.
            let is_later = |it: &FactVersion| it.since.as_second() + 1 >= since.as_second();
            let stored = (0..versions.len()).rfind(|&at| {
                !is_claimed[at] && versions[at].says == says && is_later(&versions[at])
            });
            let version = match stored {
                Some(at) => {
                    is_claimed[at] = true;
                    &mut versions[at]
                }
                None => {
                    let at = uncommitted.len();
                    uncommitted.push(FactVersion::new(
                        says,
                        *since,
                        topic.clone(),
                        Some(FoundIn::Ledger),
                    ));
                    &mut uncommitted[at]
                }
            };
            version.since = *since;
            (version.writer, version.supersedes) = (saved.writer.clone(), saved.supersedes.clone());
        }
        uncommitted.into_iter().for_each(|version| insert_by_time(versions, version));
        for (since, saved, topic, file) in replaced {
            let says = OwnersCopy::of(file.as_bytes());
            if !versions.iter().any(|version| version.says == says) {
                let found =
                    FactVersion::new(says.clone(), *since, topic.clone(), Some(FoundIn::Ledger));
                insert_by_time(versions, found);
            }
            let retracted = versions.iter_mut().rfind(|version| version.says == says);
            if let Some(version) = retracted.filter(|_| saved.retracted.is_some()) {
                (version.deleted, version.retracted) = (true, saved.retracted.clone());
            }
        }
    }
}
