//! A policy that gives everyone at most the lower of what two policies give.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use doss_engine::compare::{Cohort, Comparison};
use doss_gate::policy::terms::{Schedule, Terms};
use doss_gate::policy::{Group, Policy, only_for, reading};
use doss_gate::topic::Topic;
use jiff::Timestamp;

use super::PolicyFile;

/// `ours`, edited as little as will do. It stays format 1 if both are. Where the members of a group
/// fare differently under `theirs`, all of them get the lowest.
pub fn meet(ours: &PolicyFile, theirs: &Policy, now: Timestamp) -> Result<PolicyFile> {
    let met = with_stricter_reading(ours, theirs)?;
    let met = with_their_tags(&met, theirs)?;
    let met = with_their_nevers(&met, theirs)?;
    let met = without_extra_members(&met, theirs)?;
    let met = with_lowered_rules(&met, theirs, now)?;
    let widens = |side| Comparison::new(side, &met.policy, now).widenings().next().is_some();
    ensure!(!widens(theirs) && !widens(&ours.policy), "the two policies cannot be combined safely");
    Ok(met)
}

/// A key that is not listed withholds its fact, so fewer keys are stricter.
fn with_stricter_reading(ours: &PolicyFile, theirs: &Policy) -> Result<PolicyFile> {
    let (own, other, mut editor) = (&ours.policy.reading, &theirs.reading, ours.edit()?);
    if own.shows_comments && !other.shows_comments {
        editor.set(&[reading::SECTION, reading::COMMENTS], "hide");
    }
    if !own.other_keys.is_subset(&other.other_keys) {
        let is_shared = |key: &str| other.lists(&key.trim().to_lowercase());
        editor.retain(&[reading::SECTION, reading::OTHER_KEYS], is_shared);
    }
    editor.finish()
}

/// Each tag that they restrict is kept to the groups whose members all get it on both sides.
fn with_their_tags(ours: &PolicyFile, theirs: &Policy) -> Result<PolicyFile> {
    let mut editor = ours.edit()?;
    for tag in &theirs.reading.tags {
        let members = theirs.groups_for(tag).flat_map(|group| theirs.members_of(group));
        let members = BTreeSet::from_iter(members);
        let is_theirs = |name: &str| {
            ours.policy.group(name).is_some_and(|it| ours.policy.members_of(it).is_subset(&members))
        };
        match ours.policy.only_for.get(tag) {
            Some(key) if !ours.policy.groups_for(tag).all(|group| is_theirs(&group.name)) => {
                editor.retain(&[only_for::SECTION, key], is_theirs);
            }
            None if !ours.policy.reading.tags.contains(tag) => {
                let path = [only_for::SECTION, tag.as_str()];
                editor.retain(&path, |_| false);
                let kept = theirs.groups_for(tag).filter(|group| is_theirs(&group.name));
                kept.for_each(|group| editor.append(&path, &group.name));
            }
            _ => {}
        }
    }
    editor.finish()
}

fn with_their_nevers(ours: &PolicyFile, theirs: &Policy) -> Result<PolicyFile> {
    let mut editor = ours.edit()?;
    for group in theirs.groups.iter().filter(|group| nevers(group).next().is_some()) {
        let members = theirs.members_of(group);
        let is_same = |own: &&Group| ours.policy.members_of(own) == members;
        let copies = ours.policy.groups.iter().filter(|own| own.name.starts_with(&group.name));
        let name = match copies.filter(is_same).min_by_key(|own| own.name.len()) {
            Some(same) => same.name.clone(),
            None => editor.add_group(&group.name, members.iter().copied()),
        };
        for topic in nevers(group) {
            editor.set_rule(&name, topic, Terms::Never);
        }
    }
    editor.finish()
}

/// Membership also decides folder grants, which no comparison of levels would show.
fn without_extra_members(ours: &PolicyFile, theirs: &Policy) -> Result<PolicyFile> {
    let mut editor = ours.edit()?;
    let extra = |group: &Group| -> Vec<_> {
        let Some(same) = theirs.group(&group.name).filter(|same| same.members != group.members)
        else {
            return Vec::new();
        };
        let covered = theirs.members_of(same);
        let extra = group.members.difference(&same.members).filter(|it| !covered.contains(it));
        extra.cloned().collect()
    };
    for group in &ours.policy.groups {
        for member in extra(group) {
            // Leaving a group with a `never` would be a gain.
            if !ours.policy.groups_around(group).any(|outer| nevers(outer).next().is_some()) {
                editor.remove_member(&group.name, &member);
            }
        }
    }
    editor.finish()
}

fn with_lowered_rules(ours: &PolicyFile, theirs: &Policy, now: Timestamp) -> Result<PolicyFile> {
    let comparison = Comparison::new(theirs, &ours.policy, now);
    let mut gainers = BTreeMap::<&str, Vec<&Cohort>>::new();
    for cohort in comparison.widenings() {
        for name in cohort.after.identity() {
            gainers.entry(name).or_default().push(cohort);
        }
    }
    let mut editor = ours.edit()?;
    for (name, cohorts) in gainers {
        let group = ours.policy.require_group(name)?;
        let lowered = |topic: &Topic| {
            let own = group.ruling(topic);
            if own.is_some_and(|by| by.is_never()) {
                return None;
            }
            let barred = |it: &&&Cohort| it.after.rulings(topic).any(|by| by.is_never());
            let caps = cohorts.iter().filter(|it| !barred(it)).map(|it| it.before.schedule(topic));
            let own = own.map_or(Schedule::NOTHING, |by| by.schedule());
            Some((topic.clone(), caps.fold(own, Schedule::lower).as_terms(now)))
        };
        let topics: BTreeSet<_> = cohorts.iter().flat_map(|cohort| cohort.topics()).collect();
        editor.ensure_terms(group, &topics.into_iter().filter_map(lowered).collect(), now);
    }
    editor.finish()
}

fn nevers(group: &Group) -> impl Iterator<Item = &Topic> {
    group.rules.iter().filter(|(_, rule)| rule.is_never()).map(|(topic, _)| topic)
}
