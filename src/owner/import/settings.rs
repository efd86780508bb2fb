//! Chooses which keys to add to the policy's `reading:` section. It holds for the whole vault, so it
//! must not bring a withheld fact into view.

use std::collections::BTreeMap;

use anyhow::Result;
use doss_engine::vault::FACTS;
use doss_engine::vault::folder::Folder;
use doss_engine::vault::survey::Reading;
use doss_gate::catalog::Catalog;
use doss_gate::fact::frontmatter::{self, UnlistedKeys};
use doss_gate::fact::{self, Fact};
use doss_gate::names;
use doss_gate::policy::reading::{OTHER_KEYS, ReadOptions, SECTION};

use crate::edit::PolicyFile;

/// Each key among `needed` that is not to be listed, and why.
pub fn refused(
    root: &Folder,
    existing: &Catalog<Reading>,
    current: &ReadOptions,
    needed: &[&UnlistedKeys],
) -> BTreeMap<String, String> {
    let mut refused = BTreeMap::new();
    for UnlistedKeys { key, meant, seems_to_hide } in needed {
        let why = match meant {
            Some(meant) => format!("it looks like a misspelling of `{meant}`"),
            None if *seems_to_hide => "it seems meant to hide a note, and would not".into(),
            None if !ReadOptions::can_list(key) => "the policy cannot hold it".into(),
            None => continue,
        };
        refused.insert(key.clone(), why);
    }
    let (uses, mut options) = (count(needed.iter().copied()), current.clone());
    options.other_keys.extend(uses.keys().filter(|key| !refused.contains_key(*key)).cloned());
    let faulty =
        existing.iter().filter(|(path, it)| it.summary.is_err() && !names::is_attachment(path));
    for path in faulty.map(|(path, _)| format!("{FACTS}/{path}")).take_while(|_| !uses.is_empty()) {
        let Ok(contents) = root.read(&path, fact::MAX_BYTES) else { continue };
        if Fact::parse(&path, &contents.bytes, &options).is_ok_and(|it| !it.summary.is_suggested())
        {
            let added = frontmatter::keys_to_list(&contents.bytes).into_iter();
            if let Some((_, key)) = added.filter_map(|it| Some((*uses.get(&it.key)?, it.key))).min()
            {
                options.other_keys.remove(&key);
                refused.insert(key, format!("{path}, which is withheld, could then be served"));
            }
        }
    }
    refused
}

/// `file` with these keys listed. `None` if there are none.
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
pub fn count<'k>(keys: impl Iterator<Item = &'k UnlistedKeys>) -> BTreeMap<String, usize> {
    let mut uses = BTreeMap::new();
    keys.for_each(|it| *uses.entry(it.key.clone()).or_default() += 1);
    uses
}
