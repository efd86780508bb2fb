//! Merges two devices' edits of the policy by what they mean.
//!
//! Each group, member, rule, tag and setting is merged by itself. Where both devices changed one,
//! the narrower holds, and the other waits for the owner. [`narrowings`] then does the same for
//! edits that clash only in their effect.

mod comments;
pub mod moves;
mod narrowings;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use anyhow::Result;
use doss_gate::policy::member::Member;
use doss_gate::policy::only_for::Tag;
use doss_gate::policy::terms::Terms;
use doss_gate::policy::{Level, Policy};
use doss_gate::topic::Topic;
use jiff::Timestamp;
use moves::{BASE, MERGED, Move, Moves, OURS, THEIRS};

use super::settings::Settings;
use super::undecided::Undecided;
use super::{PolicyFile, group};

/// `files` are the common ancestor, ours and theirs. `by_lines` is their merge as text, whatever
/// that came to mean: the result is laid out like it, if it is a policy.
pub fn merge(
    files: [&PolicyFile; 3],
    moves: &[Move],
    by_lines: Option<&PolicyFile>,
    now: Timestamp,
) -> Result<PolicyFile> {
    let mut sides =
        [Settings::of(files[BASE])?, Settings::of(files[OURS])?, Settings::of(files[THEIRS])?];
    keep_own_groups_apart(&mut sides);
    let renamed = sides[THEIRS].to_file()?;
    let policies = [&files[BASE].policy, &files[OURS].policy, &renamed.policy];
    let merger = Merger { policies, moves: Moves::new(moves), now };
    for (at, side) in sides.iter_mut().enumerate() {
        merger.follow_moves(at, side);
    }
    let mut merged = merger.settings(&sides);
    if merged.to_file().is_err() {
        set_aside_new_nesting(&mut merged, &sides[OURS]);
    }
    narrowings::restore(&merger, &mut merged)?;
    merger.drop_vacated(&mut merged, &sides);

    // An alias may stand in the way of an edit. Then the layout is lost, but not the comments.
    let mut layouts = by_lines.into_iter().chain([files[OURS], files[THEIRS]]);
    let laid_out = layouts.find_map(|layout| merged.written_into(layout).ok());
    comments::restore(laid_out.map_or_else(|| merged.to_file(), Ok)?, files)
}

struct Merger<'p> {
    /// The common ancestor, ours and theirs.
    policies: [&'p Policy; 3],
    moves: Moves<'p>,
    now: Timestamp,
}

impl Merger<'_> {
    /// Copies each rule on what the other side moved to the new name.
    fn follow_moves(&self, at: usize, side: &mut Settings) {
        for ((group, topic), terms) in side.rules.clone() {
            let [.., new] = self.moves.topics(at, &topic);
            if new != topic {
                let rule = side.rules.entry((group, new));
                rule.and_modify(|waiting| *waiting = self.lower(*waiting, terms)).or_insert(terms);
            }
        }
    }

    /// Drops the rules that stayed behind, unless both sides still have them.
    fn drop_vacated(&self, merged: &mut Settings, [_, ours, theirs]: &[Settings; 3]) {
        merged.rules.retain(|key, _| {
            !self.moves.is_vacated(&key.1)
                || (ours.rules.contains_key(key) && theirs.rules.contains_key(key))
        });
        merged.undecided.retain(|line| match Undecided::parse(line) {
            Some(Undecided::Rule(_, topic, _)) => !self.moves.is_vacated(&topic),
            _ => true,
        });
    }

    fn settings(&self, sides @ [base, ours, theirs]: &[Settings; 3]) -> Settings {
        let mut merged = Settings {
            groups: sets(&base.groups, &ours.groups, &theirs.groups),
            members: sets(&base.members, &ours.members, &theirs.members),
            other_keys: sets(&base.other_keys, &ours.other_keys, &theirs.other_keys),
            shows_comments: agreed(sides.each_ref().map(|it| it.shows_comments)) == Some(true),
            undecided: sets(&base.undecided, &ours.undecided, &theirs.undecided),
            spellings: theirs.spellings.clone().into_iter().chain(ours.spellings.clone()).collect(),
            ..Settings::default()
        };
        for key in BTreeSet::from_iter(ours.rules.keys().chain(theirs.rules.keys())) {
            let rules = sides.each_ref().map(|side| side.rules.get(key).copied());
            let terms =
                agreed(rules).unwrap_or_else(|| self.narrower_rule(key, rules, &mut merged));
            merged.apply(&Undecided::Rule(key.0.clone(), key.1.clone(), terms));
        }
        for tag in BTreeSet::from_iter(ours.tags.keys().chain(theirs.tags.keys())) {
            let lists = sides.each_ref().map(|side| side.tags.get(tag).cloned());
            let narrower = agreed(lists.clone()).unwrap_or_else(|| {
                let (narrower, wider) = match lists {
                    [Some(base), Some(ours), Some(theirs)] => {
                        return Some(sets(&base, &ours, &theirs));
                    }
                    [_, Some(ours), Some(theirs)] => (Some(&ours & &theirs), Some(&ours | &theirs)),
                    [_, ours, theirs] if Tag::private().contains(tag) => (None, ours.or(theirs)),
                    [_, ours, theirs] => (ours.or(theirs), None),
                };
                merged.undecided.insert(Undecided::Tag(tag.clone(), wider).to_string());
                narrower
            });
            merged.apply(&Undecided::Tag(tag.clone(), narrower));
        }
        merged
    }

    /// Both sides changed this rule. A side that has none gives what it inherits.
    fn narrower_rule(
        &self,
        (group, topic): &(String, Topic),
        rules: [Option<Terms>; 3],
        merged: &mut Settings,
    ) -> Option<Terms> {
        let topics = self.moves.topics(MERGED, topic);
        let given = [BASE, OURS, THEIRS].map(|at| {
            let inherited =
                || Some(self.policies[at].group(group)?.ruling(&topics[at])?.rule.terms);
            rules[at].or_else(inherited).unwrap_or(Terms::Always(Level::No)).as_of(self.now)
        });
        let lower = self.lower(given[OURS], given[THEIRS]);
        for side in [OURS, THEIRS] {
            // A rule that only spells out what was inherited, as `doss mv` writes them, is no wish.
            if ![lower, given[BASE], Terms::Always(Level::No)].contains(&given[side]) {
                let change = Undecided::Rule(group.clone(), topic.clone(), rules[side]);
                merged.undecided.insert(change.to_string());
            }
        }
        let narrower = [OURS, THEIRS].into_iter().filter(|&side| given[side] == lower);
        narrower.map(|side| rules[side]).max_by_key(Option::is_some).unwrap_or(Some(lower))
    }

    fn lower(&self, one: Terms, other: Terms) -> Terms {
        match (one, other) {
            (Terms::Never, _) | (_, Terms::Never) => Terms::Never,
            _ => one.schedule().lower(other.schedule()).as_terms(self.now),
        }
    }
}

/// The value after the merge, unless the two sides changed it in different ways.
fn agreed<T: PartialEq>([base, ours, theirs]: [T; 3]) -> Option<T> {
    if ours == base { Some(theirs) } else { (theirs == base || theirs == ours).then_some(ours) }
}

/// With what either side added, and without what either side removed.
fn sets<T: Ord + Clone>(
    base: &BTreeSet<T>,
    ours: &BTreeSet<T>,
    theirs: &BTreeSet<T>,
) -> BTreeSet<T> {
    let is_kept = |it: &&T| !base.contains(it) || (ours.contains(it) && theirs.contains(it));
    ours.union(theirs).filter(is_kept).cloned().collect()
}

/// Each side may have put a group into the other. Without their new nesting there is no cycle.
fn set_aside_new_nesting(merged: &mut Settings, ours: &Settings) {
    let is_new = |it: &(_, Member)| matches!(it.1, Member::Group(_)) && !ours.members.contains(it);
    for (group, member) in merged.members.extract_if(.., is_new) {
        merged.undecided.insert(Undecided::Member(group, member).to_string());
    }
}

/// A name that doss chose for one member's own group may be new on the other side too, for someone
/// else. Joining the two would give each the other's rules, so their group is renamed.
fn keep_own_groups_apart([base, ours, theirs]: &mut [Settings; 3]) {
    for name in &(&ours.groups & &theirs.groups) - &base.groups {
        let members = [&*ours, &*theirs].map(|side| Vec::from_iter(side.members_of(&name)));
        let is_own = |members: &Vec<&Member>| matches!(members[..], [only] if group::is_own_name(&name, only));
        if members[0] == members[1] || !members.iter().any(is_own) {
            continue;
        }
        let free =
            group::free_name(&name, |it| ours.groups.contains(it) || theirs.groups.contains(it));
        let rename = |group: String| if group == name { free.clone() } else { group };
        let nested = |member| match member {
            Member::Group(group) => Member::Group(rename(group)),
            other => other,
        };
        let Settings { groups, members, rules, tags, .. } = theirs.clone();
        theirs.groups = groups.into_iter().map(rename).collect();
        theirs.members =
            members.into_iter().map(|(it, member)| (rename(it), nested(member))).collect();
        theirs.rules =
            rules.into_iter().map(|((it, topic), terms)| ((rename(it), topic), terms)).collect();
        theirs.tags = tags
            .into_iter()
            .map(|(tag, its)| (tag, its.into_iter().map(rename).collect()))
            .collect();
    }
}
