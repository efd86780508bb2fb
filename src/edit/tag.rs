//! Keeps a tag to some groups, or takes that rule away.

use anyhow::{Result, ensure};
use doss_gate::policy::only_for::{SECTION, Tag};

use super::{Edited, Editor, PolicyFile};

/// `groups` replace those that the tag had.
pub fn keep_to(file: &PolicyFile, tag: &Tag, groups: &[String]) -> Result<Edited> {
    groups.iter().try_for_each(|name| file.policy.require_group(name).map(drop))?;
    let mut editor = file.edit()?;
    editor.set_only_for(tag, Some(groups));
    Ok(Edited { file: editor.finish()?, notes: Vec::new() })
}

pub fn unset(file: &PolicyFile, tag: &Tag) -> Result<Edited> {
    let has_rule = file.policy.only_for.contains_key(tag);
    ensure!(has_rule, "there is no rule on {tag} — `doss tag` lists the tags");
    let mut editor = file.edit()?;
    editor.set_only_for(tag, None);
    Ok(Edited { file: editor.finish()?, notes: Vec::new() })
}

impl Editor<'_> {
    /// With no `groups`, the tag's rule goes.
    pub(super) fn set_only_for(&mut self, tag: &Tag, groups: Option<&[String]>) {
        self.settle_tag(tag);
        let policy = &self.file.policy;
        let path = [SECTION, policy.only_for.get(tag).map_or(tag.as_str(), |typed| typed)];
        let Some(groups) = groups else { return self.remove(&path) };
        self.retain(&path, |name| groups.iter().any(|group| group == name));
        for (at, name) in groups.iter().enumerate() {
            let is_listed = policy.group(name).is_some_and(|group| group.tags.contains(tag));
            if !is_listed && !groups[..at].contains(name) {
                self.append(&path, name);
            }
        }
    }
}
