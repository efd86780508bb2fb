//! The tags that facts have, and who gets each.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use doss_engine::vault::{FACTS, Vault, walk};
use doss_gate::fact;
use doss_gate::policy::Policy;
use doss_gate::policy::only_for::Tag;
use serde::Serialize;

#[derive(Serialize)]
pub struct TagUse {
    pub tag: Tag,
    pub facts: usize,
    /// `None` if it keeps nothing from anyone.
    pub only_for: Option<Vec<String>>,
}

/// The number of facts that have each tag.
pub fn counts(vault: &Vault) -> Result<BTreeMap<Tag, usize>> {
    let mut counts = BTreeMap::new();
    let Ok(facts) = vault.root()?.folder(FACTS) else { return Ok(counts) };
    let listing = walk::walk(&facts, "", &|_, _| {});
    let readable = listing.entries.iter().filter(|(_, refusal)| refusal.is_none());
    let mut found = Vec::from_iter(readable.map(|(path, _)| (&**path, BTreeSet::new())));
    walk::for_each_file(&facts, &mut found, |folder, name, _, tags| {
        let contents = folder.ok().and_then(|it| it.read_listed(name, fact::MAX_BYTES).ok());
        *tags = contents.map(|it| fact::tags_in(&it.bytes)).unwrap_or_default();
    });
    found
        .into_iter()
        .flat_map(|(_, tags)| tags)
        .for_each(|tag| *counts.entry(tag).or_default() += 1);
    Ok(counts)
}

/// Each tag that a fact has or the policy lists, those that restrict first.
pub fn uses(policy: &Policy, mut counts: BTreeMap<Tag, usize>) -> Vec<TagUse> {
    policy.only_for.keys().for_each(|tag| _ = counts.entry(tag.clone()).or_default());
    // `#12` is a number, and `#pay?` is counted as `#pay`.
    counts.retain(|tag, _| policy.reading.tags.contains(tag) || is_word(tag));
    let mut uses = Vec::from_iter(counts.into_iter().map(|(tag, facts)| {
        let rules = Vec::from_iter(policy.reading.restricted(tag.as_str()));
        let groups =
            policy.groups.iter().filter(|it| rules.iter().all(|rule| it.tags.contains(*rule)));
        let only_for = (!rules.is_empty()).then(|| groups.map(|it| it.name.clone()).collect());
        TagUse { tag, facts, only_for }
    }));
    uses.sort_by_key(|it| it.only_for.is_none());
    uses
}

fn is_word(tag: &Tag) -> bool {
    tag.as_str().contains(char::is_alphabetic) && tag.as_str().ends_with(char::is_alphanumeric)
}
