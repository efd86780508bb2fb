//! Which records are of a text that the vault no longer holds: who has an old address.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

use anyhow::Result;
use doss_gate::catalog::Catalog;
use doss_gate::fact::{self, Fact};
use doss_gate::policy::Level;
use doss_gate::policy::reading::ReadOptions;
use doss_gate::topic::Topic;
use doss_gate::{names, text};

use super::Entry;
use crate::vault::folder::Folder;
use crate::vault::records::Moves;
use crate::vault::{FACTS, Vault, rules, walk};

/// Reads each fact when it is first asked about.
pub struct Outdated {
    facts: Option<Folder>,
    options: ReadOptions,
    moves: Moves,
    catalog: OnceCell<Catalog<()>>,
    /// By path. `None` where the fact cannot be read.
    current: RefCell<HashMap<Box<str>, Option<Current>>>,
}

/// The start of a SHA-256, which is enough to tell versions apart.
type ShortHash = u64;

#[derive(Clone)]
struct Current {
    /// Of each text that some reader could get.
    texts: Box<[(Level, Option<ShortHash>)]>,
    modified: i64,
}

impl Outdated {
    pub fn new(vault: &Vault) -> Result<Self> {
        let root = vault.root()?;
        let options = rules::policy(&root).map(|policy| policy.reading).unwrap_or_default();
        Ok(Self {
            facts: root.folder(FACTS).ok(),
            options,
            moves: Moves::read(&root),
            catalog: OnceCell::new(),
            current: RefCell::default(),
        })
    }

    /// Whether the fact changed or went after `entry`. A record made by hand has no hash, so it is
    /// known to be current only if the file is older.
    pub fn is_outdated(&self, entry: &Entry) -> Option<bool> {
        let current = self.current(&Topic::of_folder(&entry.topic));
        let Some(served) = entry.sha256() else {
            return (current?.modified <= entry.instant.as_second()).then_some(false);
        };
        Some(!current.is_some_and(|it| it.texts.contains(&(entry.level, shorten(&served)))))
    }

    fn current(&self, topic: &Topic) -> Option<Current> {
        let facts = self.facts.as_ref()?;
        let catalog = self.catalog.get_or_init(|| {
            let entries = walk::walk(facts, "", &|_, _| {}).entries;
            entries.into_iter().map(|(path, _)| (path, ())).collect()
        });
        let moved = || self.moves.follow(topic, |name| catalog.file_of(name).is_some());
        let path = catalog.file_of(topic).or_else(|| catalog.file_of(&moved()?))?;
        let mut known = self.current.borrow_mut();
        known.get(path).cloned().unwrap_or_else(|| {
            known.entry(path.into()).or_insert(read(facts, path, &self.options)).clone()
        })
    }
}

fn read(facts: &Folder, path: &str, options: &ReadOptions) -> Option<Current> {
    let bytes = facts.read(path, fact::max_bytes(path)).ok()?.bytes;
    let modified = facts.stat(path).ok()?.st_mtime;
    if names::is_attachment(path) {
        return Some(Current {
            texts: [(Level::Full, shorten(&text::sha256_hex(bytes)))].into(),
            modified,
        });
    }
    let fact = Fact::parse(path, &bytes, options).ok()?;
    let mut texts = fact.text_hashes();
    // Cutting or showing comments outdates nothing that was read.
    if fact.has_comments() {
        let other = ReadOptions { shows_comments: !options.shows_comments, ..options.clone() };
        texts.extend(Fact::parse(path, &bytes, &other).iter().flat_map(Fact::text_hashes));
    }
    let texts = texts.into_iter().map(|(level, hash)| (level, shorten(&hash)));
    Some(Current { texts: texts.collect(), modified })
}

fn shorten(sha256: &str) -> Option<ShortHash> {
    ShortHash::from_str_radix(sha256.get(..16)?, 16).ok()
}
