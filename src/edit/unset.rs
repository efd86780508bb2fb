//! Removes one rule, so that the rule on the folder above applies again.

use anyhow::{Result, bail};
use doss_gate::decision::Gate;
use doss_gate::policy::member::Member;
use doss_gate::text;
use doss_gate::topic::Topic;
use jiff::Timestamp;

use super::{Edited, PolicyFile, group};

pub fn unset(file: &PolicyFile, who: &Member, topic: &Topic, now: Timestamp) -> Result<Edited> {
    let (own, name) = group::with_own_group(file, who)?;
    let (group, mut editor) = (own.policy.require_group(&name)?, own.edit()?);
    if editor.key_of(&name, topic).is_none() {
        let gate = match who {
            Member::Id(id) => Gate::at(&own.policy, id, now),
            _ => Gate::of_group(&own.policy, group, now),
        };
        let ruled = group.rules.keys().map(Topic::to_string);
        let hint = match (text::near_miss(topic.as_str(), ruled), gate.ruling(topic)) {
            (Some(near), _) => format!("did you mean `{near}`?"),
            (_, Some(by)) => format!("the rule that applies is {}", by.as_in(&file.policy)),
            (None, None) => "`doss explain` shows who gets what, and by which rule".to_owned(),
        };
        bail!("{who} has no rule of their own on `{topic}` — {hint}");
    }
    editor.remove_rule(&name, topic);
    Ok(Edited { file: editor.finish()?, notes: Vec::new() })
}
