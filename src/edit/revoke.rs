//! Takes a topic, or everything, from someone and from nobody else.

use std::collections::BTreeSet;

use anyhow::Result;
use doss_gate::decision::Gate;
use doss_gate::policy::member::Member;
use doss_gate::policy::terms::Terms;
use doss_gate::policy::{Group, Level, Policy};
use doss_gate::requester::Requester;
use doss_gate::topic::Topic;
use jiff::Timestamp;

use super::{Edited, PolicyFile, group};

/// A group of more ids on one platform than this is not taken for one person.
const IDS_OF_A_PERSON: usize = 4;

/// Writes a `never`, which no later grant and no other group can beat.
pub fn revoke(file: &PolicyFile, who: &Member, topic: &Topic, now: Timestamp) -> Result<Edited> {
    let (own, name) = group::with_own_group(file, who)?;
    let mut editor = own.edit()?;
    if !own.policy.require_group(&name)?.ruling(topic).is_some_and(|by| by.is_never()) {
        editor.set_rule(&name, topic, Terms::Never);
    }
    let mut edited = Edited { file: editor.finish()?, notes: Vec::new() };
    if let Member::Id(id) = who {
        if file.policy.groups_of(id).next().is_none() {
            edited.notes.push(format!("{id} was in no group"));
        }
        for (group, other) in other_ids(&file.policy, id) {
            if reaches(&Gate::at(&edited.file.policy, other, now), topic) {
                edited.notes.push(format!(
                    "{other} still has access, and `{}` lists it with {id}; if they are one \
                     person, revoke that too",
                    group.name
                ));
            }
        }
    }
    Ok(edited)
}

/// Whether the gate grants anything at or under `topic`.
fn reaches(gate: &Gate, topic: &Topic) -> bool {
    let within = gate.ruled_topics().filter(|ruled| ruled.is_within(topic));
    within.chain([topic]).any(|topic| gate.level(topic) > Level::No)
}

/// The ids that share with `id` a group that looks like one person: it lists only ids, and either
/// each is on another platform, or it is small and a member of another group.
fn other_ids<'p>(policy: &'p Policy, id: &Requester) -> Vec<(&'p Group, &'p Requester)> {
    let mut found = Vec::new();
    for group in policy.groups_of(id) {
        let ids: Option<Vec<_>> = group.members.iter().map(Member::id).collect();
        let Some(ids) = ids else { continue };
        let platforms = BTreeSet::from_iter(ids.iter().map(|id| id.parts().0));
        let as_member = Member::Group(group.name.clone());
        let is_nested = || policy.groups.iter().any(|outer| outer.members.contains(&as_member));
        if platforms.len() == ids.len() || (ids.len() <= IDS_OF_A_PERSON && is_nested()) {
            found.extend(ids.into_iter().map(|other| (group, other)));
        }
    }
    let mut seen = BTreeSet::from([id]);
    found.retain(|(_, other)| seen.insert(other));
    found
}
