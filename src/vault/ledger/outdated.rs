//! Which records are of a text that the vault no longer holds: who has an old address.

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;

use super::Entry;
use crate::disclosure::catalog::Catalog;
use crate::disclosure::fact::{self, Fact};
use crate::disclosure::policy::Level;
use crate::disclosure::reading::ReadOptions;
use crate::disclosure::topic::Topic;
use crate::vault::folder::Folder;
use crate::vault::{FACTS, Vault, rules, walk};

pub struct Outdated {
    /// By topic. Nothing where the fact is gone or cannot be read.
    current: HashMap<String, Option<Current>>,
}

struct Current {
    rough: Option<String>,
    full: Option<String>,
    modified: Timestamp,
}

impl Outdated {
    pub fn among(vault: &Vault, entries: &[&Entry]) -> Result<Self> {
        let facts = vault.root()?.folder(FACTS).ok().filter(|_| !entries.is_empty());
        let listing = facts.as_ref().map(|facts| walk::walk(facts, "", &|_, _| {}));
        let catalog: Catalog<_> = listing.unwrap_or_default().entries.into_iter().collect();
        let options = rules::policy(&vault.root()?).unwrap_or_default().reading;
        let mut current = HashMap::new();
        for entry in entries {
            if !current.contains_key(&entry.topic) {
                let path = catalog.paths_of(&Topic::of_folder(&entry.topic)).next();
                let fact =
                    facts.as_ref().zip(path).and_then(|(facts, path)| read(facts, path, &options));
                current.insert(entry.topic.clone(), fact);
            }
        }
        Ok(Self { current })
    }

    /// Whether the fact changed or went after `entry`. A record made by hand has no hash, so it is
    /// known to be current only if the file is older.
    pub fn is_outdated(&self, entry: &Entry) -> Option<bool> {
        let current = self.current.get(&entry.topic)?.as_ref();
        let Some(served) = &entry.sha256 else {
            return (current?.modified.as_second() <= entry.instant.as_second()).then_some(false);
        };
        let now = current.and_then(|current| match entry.level {
            Level::Full => current.full.as_ref(),
            _ => current.rough.as_ref(),
        });
        Some(now != Some(served))
    }
}

fn read(facts: &Folder, path: &str, options: &ReadOptions) -> Option<Current> {
    let fact = Fact::parse(path, &facts.read(path, fact::MAX_BYTES).ok()?.bytes, options).ok()?;
    let modified = Timestamp::from_second(facts.stat(path).ok()?.st_mtime).ok()?;
    Some(Current { rough: fact.sha256(Level::Rough), full: fact.sha256(Level::Full), modified })
}
