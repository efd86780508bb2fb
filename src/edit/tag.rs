//! Keeps a tag to some groups, or takes that rule away.

use anyhow::{Context, Result};
use doss_gate::policy::only_for::{SECTION, Tag};

use super::{Edited, PolicyFile};

/// `groups` replace those that the tag had.
pub fn keep_to(file: &PolicyFile, tag: &Tag, groups: &[String]) -> Result<Edited> {
    let (policy, mut editor) = (&file.policy, file.edit()?);
    let path = [SECTION, policy.only_for.get(tag).map_or(tag.as_str(), |typed| typed)];
    editor.retain(&path, |name| groups.iter().any(|group| group == name));
    for (at, name) in groups.iter().enumerate() {
        if !policy.require_group(name)?.tags.contains(tag) && !groups[..at].contains(name) {
            editor.append(&path, name);
        }
    }
    Ok(Edited { file: editor.finish()?, notes: Vec::new() })
}

pub fn unset(file: &PolicyFile, tag: &Tag) -> Result<Edited> {
    let key = file.policy.only_for.get(tag);
    let key =
        key.with_context(|| format!("there is no rule on {tag} — `doss tag` lists the tags"))?;
    let mut editor = file.edit()?;
    editor.wanted.at(&[SECTION]).entries().retain(|rule| rule.key != *key);
    Ok(Edited { file: editor.finish()?, notes: Vec::new() })
}
