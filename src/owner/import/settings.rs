//! Chooses what to add to the policy's `reading:` section. It holds for the whole vault, so it must
//! not bring a withheld fact into view, nor make a sound file faulty.

use std::collections::BTreeMap;

use anyhow::Result;
use doss_engine::vault::FACTS;
use doss_engine::vault::folder::Folder;
use doss_engine::vault::survey::Survey;
use doss_gate::fact::frontmatter::{self, Unlisted};
use doss_gate::fact::{self, Fact};
use doss_gate::policy::reading::{OTHER_KEYS, ReadOptions, SECTION};

use crate::edit::PolicyFile;

/// The most that an import may add.
pub struct Allowed {
    pub options: ReadOptions,
    /// Each key that notes use but that is not to be listed, and why.
    pub refused_keys: BTreeMap<String, String>,
}

/// A file of the vault that other options might read differently.
struct Existing {
    path: String,
    bytes: Vec<u8>,
}

/// `needed` holds each note's keys that `current` does not list.
pub fn allowed(
    root: &Folder,
    surveys: &[Survey; 3],
    current: &ReadOptions,
    needed: &[&Unlisted],
) -> Allowed {
    let mut allowed = Allowed { options: current.clone(), refused_keys: BTreeMap::new() };
    let uses = count(needed.iter().copied());
    allowed.options.other_keys.extend(uses.keys().cloned());
    for key in uses.keys().filter(|key| !ReadOptions::can_list(key)) {
        allowed.refuse(key, "the policy cannot hold it".into());
    }
    for Unlisted { key, .. } in needed.iter().filter(|it| it.seems_to_hide) {
        allowed.refuse(key, "it seems meant to hide a note, and would not".into());
    }
    for (key, meant) in needed.iter().filter_map(|it| Some((&it.key, it.meant?))) {
        allowed.refuse(key, format!("it looks like a misspelling of `{meant}`"));
    }
    let existing = existing(root, surveys);
    let is_servable = |fact: &Fact| !fact.summary.is_suggested();
    for Existing { path, bytes, .. } in existing.iter() {
        if Fact::parse(path, bytes, &allowed.options).is_ok_and(|fact| is_servable(&fact)) {
            let added = frontmatter::keys_to_list(bytes).into_iter();
            let least_used = added.filter_map(|it| Some((*uses.get(&it.key)?, it.key))).min();
            if let Some((_, key)) = least_used {
                allowed.refuse(&key, format!("{path}, which is withheld, could then be served"));
            }
        }
    }
    allowed
}

/// `file` with these settings added. `None` if there are none.
pub fn add<'k>(
    file: &PolicyFile,
    keys: impl ExactSizeIterator<Item = &'k String>,
) -> Result<Option<PolicyFile>> {
    if keys.len() == 0 {
        return Ok(None);
    }
    let mut editor = file.edit()?;
    keys.for_each(|key| editor.append(&[SECTION, OTHER_KEYS], key));
    editor.finish().map(Some)
}

/// The number of times that each key occurs.
pub fn count<'k>(keys: impl Iterator<Item = &'k Unlisted>) -> BTreeMap<String, usize> {
    let mut uses = BTreeMap::new();
    keys.for_each(|it| *uses.entry(it.key.clone()).or_default() += 1);
    uses
}

impl Allowed {
    fn refuse(&mut self, key: &str, why: String) {
        self.options.other_keys.remove(key);
        self.refused_keys.insert(key.to_owned(), why);
    }
}

/// The faulty facts.
fn existing(root: &Folder, surveys: &[Survey; 3]) -> Vec<Existing> {
    let faulty = surveys[0].files.iter().filter(|(_, reading)| reading.summary.is_err());
    let read = |path: String| {
        Some(Existing { bytes: root.read(&path, fact::MAX_BYTES).ok()?.bytes, path })
    };
    faulty.filter_map(|(path, _)| read(format!("{FACTS}/{path}"))).collect()
}
