//! Keeps one side's holds through a merge, where the other side decided on less than the merge shows.

use std::collections::BTreeSet;

use anyhow::Result;
use doss_engine::vault::holds::recorded::HoldRecords;
use doss_gate::holds::{Cause, Hold, rules_on};
use doss_gate::policy::Level;
use doss_gate::topic::Topic;

use super::holds::{add, despite_other_rules};
use super::merge::{Judge, topic_of};
use crate::edit::merge::moves::{BASE, MERGED, OURS};
use crate::git::repo;
use crate::sync::merging::Merged;
use crate::sync::policies::gains;

impl Judge<'_> {
    /// A hold follows its fact to a new name. The other side's approval or rule releases only the
    /// text that it had, to those whom its own policy gave that text.
    pub(super) fn released(&self, side: usize, merged: &mut Merged) -> Result<()> {
        let other = 1 - side;
        let (at, other_at) = (OURS + side, OURS + other);
        let own = HoldRecords::in_tree(&self.repo.git, self.trees[at])?;
        if own.is_empty() {
            return Ok(());
        }
        let theirs = HoldRecords::in_tree(&self.repo.git, self.trees[other_at])?;
        let decided = |hold: &Hold| {
            let mut there = theirs.on(&Topic::of_folder(&hold.topic)).iter();
            if there.any(|it| it.id == hold.id) {
                &self.sides[..]
            } else {
                &self.sides[side..=side]
            }
        };
        let mut again = despite_other_rules(&own, self.results[side], decided);

        // An approval may be of a fact that this side has left alone.
        let mut all = own.topics().flat_map(|topic| own.on(&Topic::of_folder(topic)));
        let since = self.trees[BASE].filter(|_| !all.any(|hold| theirs.is_approved(hold)));
        let changed = self.repo.changes(since, self.trees[at])?.into_keys();
        for path in BTreeSet::from_iter(changed.chain(self.moved[at].keys().cloned())) {
            let topic = topic_of(&path);
            let is_held = repo::fact_path(&path).is_some() && !own.on(&topic).is_empty();
            let version = is_held.then(|| repo::version_in(self.trees[at], &path));
            let Some(version) = version.flatten() else { continue };
            let [old, their_path, new_path] =
                [BASE, other_at, MERGED].map(|it| self.path_at(it, (at, &path)));
            if merged.committed.get(new_path) == Some(&None)
                && !merged.conflicts.contains_key(new_path)
            {
                continue;
            }
            let [before, there] = [BASE, other_at].map(|it| self.version_at(it, (at, &path)));
            let was_written = [before, there].iter().all(|it| !repo::same(Some(version), *it));
            let (new, result) = (topic_of(new_path), self.results[side]);
            let has_new_rule =
                !rules_on(result, &topic).is_subset(&rules_on(self.sides[side], &topic));
            // Whoever approved the body for a reader has not seen the rough value that they get now.
            let is_lowered = gains(&self.taken[side], &path, old);
            let gains_reader = gains(&self.given[other], their_path, new_path)
                || self.of_side[other].exposes(&[topic_of(their_path)], &new);
            for hold in own.on(&topic) {
                if new != topic {
                    // Under the same id, so that a decision on it goes along.
                    let (topic, rules) = (new.to_string(), &hold.rules | &rules_on(result, &new));
                    again.push(Hold { topic, rules, ..Hold::clone(hold) });
                }
                let is_approved = theirs.is_approved(hold);
                let is_other_text = was_written
                    || there.is_none()
                    || (is_lowered && hold.level == Level::Rough)
                    || (is_approved && self.reads_more(their_path, there, other)?);
                let approved_for = match is_approved {
                    true if is_other_text => None,
                    true if gains_reader => Some(self.audience(other, their_path, hold.level)),
                    false if was_written && has_new_rule => None,
                    _ => continue,
                };
                let allowed = hold.allowed.iter().cloned().chain(approved_for).collect();
                let evidence = version.id.to_string() + &hold.id;
                let anew = Hold::new(&new, hold.level, Cause::Sync, "", &evidence);
                merged.holds.push(Hold { allowed, ..anew });
            }
        }
        add(self.repo, &again, &mut merged.committed)
    }
}
