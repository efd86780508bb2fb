//! Holds a text that one side took elsewhere, in a way that the merge cannot follow.

use std::collections::BTreeSet;

use anyhow::Result;
use doss_engine::compare::{Cohort, Comparison};
use doss_engine::vault::holds::recorded::HoldRecords;
use doss_engine::vault::holds::steps;
use doss_gate::decision::Gate;
use doss_gate::policy::Policy;
use doss_gate::topic::Topic;
use jiff::Timestamp;

use super::holds::from_everyone;
use super::merge::{Judge, topic_of};
use super::merged_policy::MergedPolicy;
use super::texts;
use crate::edit::merge::moves::{BASE, MERGED, OURS};
use crate::git::repo::{self, Changes, Version};
use crate::sync::merging::Merged;
use crate::sync::policies::gains;

impl Judge<'_> {
    /// A copy must not carry a text away from what the other side did to hide it.
    pub(super) fn copies(&self, side: usize, merged: &mut Merged) -> Result<()> {
        let (repo, now) = (self.repo, Timestamp::now());
        let (at, other_at) = (OURS + side, OURS + 1 - side);
        let [base_tree, tree, other_tree] = [BASE, at, other_at].map(|it| self.trees[it]);
        let mut changes = repo.changes(base_tree, tree)?;
        changes.retain(|path, _| repo::fact_path(path).is_some());
        if changes.is_empty() {
            return Ok(());
        }
        let (other, result, nothing) =
            (self.sides[1 - side], self.results[side], Policy::default());
        let [escape, readers] =
            [other, &nothing].map(|before| Comparison::new(before, result, now));
        let is_edited = |old: &[u8]| {
            let there = repo::version_in(other_tree, self.path_at(other_at, (BASE, old)));
            !repo::same(there, repo::version_in(base_tree, old))
        };
        let rejected = self.rejected_only_on(1 - side)?;
        let is_rejected = |there: &[u8]| rejected.contains(&topic_of(there));
        // A new `never` is a narrowing even where there was nothing to take yet.
        let undone = MergedPolicy::new(&[other], self.base, now);
        let is_taken = |old: &[u8]| {
            let there = self.path_at(other_at, (BASE, old));
            gains(&self.taken[1 - side], there, old)
                || undone.lifts_never(&[topic_of(there)], &topic_of(old))
                || is_rejected(there)
        };
        let sources = changes.keys().filter(|old| repo::version_in(base_tree, old).is_some());
        let sources = Vec::from_iter(sources.filter(|old| is_edited(old) || is_taken(old)));
        // Those that this side left alone matter only if the other side hid some of them.
        let mut hidden = repo.changes(base_tree, other_tree)?;
        if other.hash != self.base.hash || !rejected.is_empty() {
            let all = repo.changes(base_tree, None)?.into_iter();
            hidden.extend(all.filter(|(old, _)| is_taken(old)));
        }
        hidden.retain(|old, _| {
            repo::fact_path(old).is_some()
                && !changes.contains_key(old)
                && repo::version_in(base_tree, old).is_some()
        });
        let sources = Vec::from_iter(sources.into_iter().chain(hidden.keys()));
        for (old, new) in self.copied(at, &sources, &changes)? {
            let (there, path) =
                (self.path_at(other_at, (BASE, old)), self.path_at(MERGED, (at, new)));
            let [before, here, theirs] =
                [base_tree, tree, other_tree].map(|it| repo::version_in(it, new));
            let versions =
                [repo::version_in(base_tree, old), repo::version_in(other_tree, there), here];
            let is_redacted = match hidden.contains_key(old) {
                true => texts::undoes_redaction(repo, &result.reading, versions)?,
                false => is_edited(old),
            };
            // A fact that had the text before is no copy of it.
            let had_it = hidden.contains_key(old) && before.is_some() && {
                let [earlier, ..] = versions;
                !texts::undoes_redaction(repo, &result.reading, [earlier, before, here])?
            };
            if had_it {
                continue;
            }
            if theirs.is_some() && (before.is_none() || repo::same(here, theirs)) {
                // Both sides put it there.
            } else if (is_redacted || is_rejected(there)) && gains(&readers, there, path) {
                merged.holds.extend(from_everyone(path, here));
            } else if gains(&escape, there, path) {
                merged.holds.extend(self.as_seen(&[1 - side], [there; 2], path, here));
            }
        }
        self.given_back(side, changes, merged)
    }

    /// The facts that the owner chose to keep hidden on this side, unknown to the other.
    fn rejected_only_on(&self, side: usize) -> Result<BTreeSet<Topic>> {
        let records = |side| HoldRecords::in_tree(&self.repo.git, self.trees[OURS + side]);
        let own = records(side)?;
        if own.is_empty() {
            return Ok(BTreeSet::new());
        }
        let other = records(1 - side)?;
        let is_new = |topic: &Topic| {
            own.on(topic).iter().any(|hold| own.is_rejected(hold) && !other.is_rejected(hold))
        };
        Ok(own.topics().map(Topic::of_folder).filter(is_new).collect())
    }

    /// The side may have moved a text over another fact, and taken it from someone to whom the
    /// merged policy gives that fact.
    fn given_back(&self, side: usize, mut changes: Changes, merged: &mut Merged) -> Result<()> {
        let (at, given) = (OURS + side, &self.given[side]);
        let is_old = |path: &&Vec<u8>| repo::version_in(self.trees[BASE], path).is_some();
        let sources = Vec::from_iter(changes.keys().filter(is_old).cloned());
        changes.retain(|new, version| {
            version.is_some() && gains(given, new, self.path_at(MERGED, (at, new)))
        });
        for (old, new) in self.copied(at, &Vec::from_iter(&sources), &changes)? {
            let path = self.path_at(MERGED, (at, new));
            let [from, to, topic] = [old, new, path].map(topic_of);
            let had_lost = |cohort: &Cohort| {
                let (left, now) = (cohort.before.schedule(&to), cohort.before.now());
                let mut earlier = cohort.who.iter().map(|who| Gate::at(self.base, who.id(), now));
                earlier.any(|gate| gate.schedule(&from).gain_over(left, now).is_some())
            };
            if given.gains(&to, &topic).any(had_lost) {
                merged.holds.extend(self.as_seen(&[side], [new; 2], path, changes[new]));
            }
        }
        Ok(())
    }

    /// Each of `sources`, with each other fact among the `changes` of the side at position `at`
    /// that may have its text. One that went with no sign of where may be any new fact, reworded.
    fn copied<'c>(
        &self,
        at: usize,
        sources: &[&'c Vec<u8>],
        changes: &'c Changes,
    ) -> Result<Vec<(&'c [u8], &'c [u8])>> {
        if sources.is_empty() || changes.is_empty() {
            return Ok(Vec::new());
        }
        let in_base = |path: &[u8]| repo::version_in(self.trees[BASE], path);
        let old_ids = Vec::from_iter(sources.iter().filter_map(|old| Some(in_base(old)?.id)));
        let written =
            changes.iter().filter_map(|(path, version)| Some((path, version.as_ref()?.id)));
        let (written, ids): (Vec<_>, Vec<_>) = written.unzip();
        let bytes = |id| self.repo.bytes(Version { id, mode: repo::FILE });
        let pairs = steps::pair((&old_ids, &ids), bytes, |index| bytes(ids[index]))?;
        let mut pairs =
            Vec::from_iter(pairs.into_iter().map(|(old, new)| (&**sources[old], &**written[new])));

        let is_lost = |old: &&&Vec<u8>| {
            changes.get(**old) == Some(&None)
                && self.path_at(at, (BASE, old)) == ***old
                && pairs.iter().all(|(from, _)| from != **old)
        };
        let lost = Vec::from_iter(sources.iter().filter(is_lost));
        for new in written.iter().filter(|new| self.version_at(BASE, (at, new)).is_none()) {
            pairs.extend(lost.iter().map(|old| (old.as_slice(), new.as_slice())));
        }
        pairs.retain(|(old, new)| self.path_at(at, (BASE, old)) != *new);
        Ok(pairs)
    }
}
