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

/// Writes a `never`, unless the policy is format 1 and can say the same in that format.
pub fn revoke(file: &PolicyFile, who: &Member, topic: &Topic, now: Timestamp) -> Result<Edited> {
    let mut edited = match in_format_1(file, who, topic, now) {
        Some(edited) => edited,
        None => {
            let (own, name) = group::with_own_group(file, who)?;
            let mut editor = own.edit()?;
            if !own.policy.require_group(&name)?.ruling(topic).is_some_and(|by| by.is_never()) {
                editor.set_rule(&name, topic, Terms::Never)?;
            }
            Edited { file: editor.finish()?, notes: Vec::new() }
        }
    };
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

/// `None` if only a `never` will do, or if the text cannot be edited where that would be needed.
fn in_format_1(file: &PolicyFile, who: &Member, topic: &Topic, now: Timestamp) -> Option<Edited> {
    if file.policy.needs_format_2 {
        return None;
    }
    let (file, note) = match who {
        Member::Id(id) if topic.is_everything() => {
            let mut editor = file.edit().ok()?;
            let groups = Vec::from_iter(file.policy.groups_of(id).map(|group| &*group.name));
            groups.iter().for_each(|group| editor.remove_member(group, who));
            let note = format!("{id} is taken out of {}", groups.join(", "));
            (editor.finish().ok()?, Some(note).filter(|_| !groups.is_empty()))
        }
        // Only `"*": never` voids a group's folders, which other devices may grant too.
        Member::Id(_) | Member::Group(_) if !topic.is_everything() => {
            let note = "this is written as `no`, which keeps the policy in format 1; a later grant \
                        to another of their groups would beat it";
            (with_no(file, who, topic, now)?, Some(note.to_owned()))
        }
        _ => return None,
    };
    Some(Edited { file, notes: note.into_iter().collect() })
}

/// Lowers the rules of the groups that hold nobody else, if that is enough.
fn with_no(file: &PolicyFile, who: &Member, topic: &Topic, now: Timestamp) -> Option<PolicyFile> {
    const NO: Terms = Terms::Always(Level::No);
    let is_theirs = |group: &&Group| match who {
        Member::Group(name) => group.name == *name,
        _ => group.members.iter().eq([who]),
    };
    let with_own;
    let file = match file.policy.groups.iter().find(is_theirs) {
        Some(_) => file,
        None => {
            with_own = group::with_own_group(file, who).ok()?.0;
            &with_own
        }
    };
    let mut editor = file.edit().ok()?;
    let mut ids = BTreeSet::new();
    for group in file.policy.groups.iter().filter(is_theirs) {
        let within = group.rules.iter().filter(|(it, rule)| it.is_within(topic) && !rule.is_alias);
        for topic in within.map(|(topic, _)| topic).chain([topic]) {
            editor.set_rule(&group.name, topic, NO).ok()?;
        }
        ids.extend(group.members.iter().filter_map(Member::id));
    }
    let edited = editor.finish().ok()?;
    let is_enough = !ids.iter().any(|id| reaches(&Gate::at(&edited.policy, id, now), topic));
    is_enough.then_some(edited)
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
