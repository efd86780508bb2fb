//! Holds what a merge would show to someone whom neither side showed it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use doss_engine::compare::Comparison;
use doss_engine::vault::holds::recorded::HoldRecords;
use doss_engine::vault::{decisions, records};
use doss_gate::holds::audience::Audience;
use doss_gate::holds::wording::Passages;
use doss_gate::holds::{self, Cause, Hold};
use doss_gate::policy::Policy;
use doss_gate::policy::only_for::Tag;
use doss_gate::topic::Topic;
use git2::{Oid, Tree};
use jiff::Timestamp;

use super::holds::{add, despite_other_rules, from_everyone, record};
use super::merged_policy::MergedPolicy;
use super::texts;
use crate::edit::merge::moves::{BASE, MERGED, OURS};
use crate::git::repo::{self, Repo, Version};
use crate::sync::formats;
use crate::sync::merging::moves::Moves;
use crate::sync::merging::{Merged, Trees};
use crate::sync::policies::{self, POLICY, gains, served};

pub fn after_merge(repo: &Repo, trees: Trees, moves: &Moves, merged: &mut Merged) -> Result<()> {
    if trees[0].map(Tree::id) == trees[1].map(Tree::id) {
        return Ok(());
    }
    let versions = trees.map(|tree| repo::version_in(tree, POLICY));
    let result = merged.on_disk().remove(POLICY).unwrap_or(versions[1]);
    let mut paths = BTreeSet::from_iter(merged.committed.keys().cloned());
    if !repo::same(result, versions[1]) {
        // A policy that neither side had may expose what neither side changed.
        let since = trees[0].filter(|_| repo::same(result, versions[2]));
        paths.extend(repo.changes(since, trees[1])?.into_keys());
    }
    paths.extend(moves.by_path(MERGED).into_keys());
    paths.retain(|path| repo::fact_path(path).is_some());
    let decides =
        merged.committed.keys().any(|path| records::kind_of(path) == Some(decisions::KIND));
    if paths.is_empty() && repo::same(versions[0], versions[2]) && !decides {
        return Ok(());
    }

    // A side whose policy has a fault was last judged by the ancestor's.
    let base = policies::parse(repo, versions[0])?.unwrap_or_default();
    let (ours, theirs) = (policies::parse(repo, versions[1])?, policies::parse(repo, versions[2])?);
    let sides = [ours.as_ref().unwrap_or(&base), theirs.as_ref().unwrap_or(&base)];
    let result = policies::parse(repo, result)?;
    let judge = Judge::new(repo, trees, moves, &base, sides, result.as_ref());
    for path in paths {
        judge.fact(&path, merged)?;
    }
    for side in 0..2 {
        judge.copies(side, merged)?;
        judge.late_grants(side, merged)?;
        judge.released(side, merged)?;
    }
    record(repo, &mut merged.holds, &[judge.results[0], judge.results[1]], &mut merged.committed)
}

pub(super) struct Judge<'a> {
    pub(super) repo: &'a Repo,
    pub(super) trees: Trees<'a>,
    /// The four paths of each file that the merge followed, by its path at each position.
    moved: [BTreeMap<Vec<u8>, [Vec<u8>; 4]>; 4],
    pub(super) base: &'a Policy,
    /// Ours and theirs, as in the next two.
    pub(super) sides: [&'a Policy; 2],
    /// What that side's texts will be served under.
    pub(super) results: [&'a Policy; 2],
    of_side: [MergedPolicy<'a>; 2],
    /// For text that both sides hold.
    of_both: Option<MergedPolicy<'a>>,
    from_theirs: Comparison<'a>,
}

impl<'a> Judge<'a> {
    /// With no `result` the policies conflict. The owner may settle that either way, so each side's
    /// text is judged by what the other side has lifted.
    fn new(
        repo: &'a Repo,
        trees: Trees<'a>,
        moves: &Moves,
        base: &'a Policy,
        sides: [&'a Policy; 2],
        result: Option<&'a Policy>,
    ) -> Self {
        let now = Timestamp::now();
        let results = [result.unwrap_or(sides[1]), result.unwrap_or(sides[0])];
        let of_side = [0, 1].map(|side| match result {
            Some(result) => MergedPolicy::new(&[sides[side]], result, now),
            None => MergedPolicy::new(&[sides[side], base], results[side], now),
        });
        let of_both = result.map(|result| MergedPolicy::new(&sides, result, now));
        let from_theirs = Comparison::new(sides[1], results[0], now);
        let moved = std::array::from_fn(|at| moves.by_path(at));
        Self { repo, trees, moved, base, sides, results, of_side, of_both, from_theirs }
    }

    /// What the file that has `path` at position `at` is called at position `other`.
    pub(super) fn path_at<'p>(&'p self, other: usize, (at, path): (usize, &'p [u8])) -> &'p [u8] {
        self.moved[at].get(path).map_or(path, |paths| &paths[other])
    }

    /// That file's version at position `other`, where a file that moved away may have its path.
    pub(super) fn version_at(&self, other: usize, (at, path): (usize, &[u8])) -> Option<Version> {
        let is_anothers =
            !self.moved[at].contains_key(path) && self.moved[other].contains_key(path);
        repo::version_in(self.trees[other], self.path_at(other, (at, path)))
            .filter(|_| !is_anothers)
    }

    fn fact(&self, path: &[u8], merged: &mut Merged) -> Result<()> {
        let paths = [0, 1].map(|side| self.path_at(OURS + side, (MERGED, path)));
        let (topics, topic) = (paths.map(topic_of), topic_of(path));
        let sides = [0, 1].map(|side| self.version_at(OURS + side, (MERGED, path)));
        let result = merged.committed.get(path).copied().unwrap_or(sides[0]);
        let exposes = |side: usize| {
            sides[side].is_some() && self.of_side[side].exposes(&topics[side..=side], &topic)
        };
        let is_conflict = merged.conflicts.contains_key(path);
        let has_text_of = sides.map(|side| repo::same(side, result));
        let mut hold =
            |seen: &[usize]| merged.holds.extend(self.as_seen(seen, paths, path, result));
        if result.is_none() && !is_conflict {
            return Ok(());
        } else if has_text_of == [true; 2] && !is_conflict {
            // One side may have given the tag, and the other the fact.
            let reads_more = [self.reads_more(path, result, 0)?, self.reads_more(path, result, 1)?];
            if reads_more != [false; 2] && (0..2).all(|side| reads_more[side] || exposes(side)) {
                hold(&[]);
            } else if self.of_both.as_ref().is_some_and(|both| both.exposes(&topics, &topic)) {
                hold(&[0, 1]);
            }
            return Ok(());
        }
        let is_mixed = is_conflict || has_text_of == [false; 2];
        let base = self.version_at(BASE, (MERGED, path));
        for side in (0..2).filter(|&side| is_mixed || has_text_of[side]) {
            // In a conflict our edit is left behind, and may be the redaction for our widening.
            let lacks_our_edit =
                is_conflict && side == 1 && gains(&self.from_theirs, paths[1], path);
            if self.reads_more(path, sides[side], side)?
                || self.undoes_tagging([base, sides[side]], side)?
            {
                hold(&[]);
            } else if exposes(side) || lacks_our_edit {
                hold(&[side]);
            }
        }
        let ([ours, theirs], reading) = (sides, &self.results[0].reading);
        let is_exposed = match is_conflict {
            // Other devices go on serving their side of it.
            true => {
                let [was_marked, is_marked] =
                    self.repo.texts([base, ours])?.map(|it| formats::is_marked(&it));
                (is_marked && !was_marked)
                    || texts::undoes_redaction(self.repo, reading, [base, ours, theirs])?
            }
            false => is_mixed && texts::shows_new_text(self.repo, reading, [result, ours, theirs])?,
        };
        // One side may have taken a tag off the text, while the other kept that tag from someone.
        let mut has_lost_tag = false;
        for side in (0..2).filter(|&side| self.sides[side].reading.tags != reading.tags) {
            let shows =
                |options| texts::undoes_redaction(self.repo, options, [base, base, sides[side]]);
            has_lost_tag |= shows(reading)? && !shows(&self.sides[side].reading)?;
        }
        if is_exposed || has_lost_tag {
            hold(&[]);
        }
        Ok(())
    }

    /// Holds the fact at `path` from all who could not read it on one of these sides, where
    /// it had the paths `old`.
    pub(super) fn as_seen(
        &self,
        sides: &[usize],
        old: [&[u8]; 2],
        path: &[u8],
        version: Option<Version>,
    ) -> Vec<Hold> {
        let now = Timestamp::now();
        let audience = |side: usize, level| {
            let (seen, result) = (self.sides[side], self.results[side]);
            let members =
                |policy: &'a Policy, name: &str| Some(policy.members_of(policy.group(name)?));
            let mut audience = Audience::of(seen, &topic_of(old[side]), level, now);
            // A hold names groups, so it cannot tell a group's old members from its new ones.
            let is_denied_still =
                audience.never.iter().all(|it| members(seen, it) == members(result, it));
            Arc::make_mut(&mut audience.groups)
                .retain(|it, _| is_denied_still && members(seen, it) == members(result, it));
            audience
        };
        // A file that only one side kept has its text on disk alone.
        let version = version.or(Some(Version { id: Oid::ZERO_SHA1, mode: repo::FILE }));
        let mut holds = from_everyone(path, version);
        for hold in &mut holds {
            hold.allowed = sides.iter().map(|&side| audience(side, hold.level)).collect();
        }
        holds
    }

    /// Whether the merged policy serves a comment or a tag of this version that its side's did not.
    fn reads_more(&self, path: &[u8], version: Option<Version>, side: usize) -> Result<bool> {
        let (before, after) = (self.sides[side], self.results[side]);
        let is_widened = |tag: &Tag| {
            let had_it =
                |name: &str| before.group(name).is_some_and(|group| group.tags.contains(tag));
            !after.reading.tags.contains(tag) || after.groups_for(tag).any(|it| !had_it(&it.name))
        };
        let shows_comments = after.reading.shows_comments && !before.reading.shows_comments;
        if !shows_comments && !before.reading.tags.iter().any(is_widened) {
            return Ok(false);
        }
        let seen = served(self.repo, path, version, before)?;
        Ok(seen.as_ref().is_some_and(|seen| seen.tags().any(is_widened))
            || (shows_comments && seen != served(self.repo, path, version, after)?))
    }

    /// Whether this side has tagged an earlier text, while the merge gives someone another tag.
    fn undoes_tagging(&self, [old, new]: [Option<Version>; 2], side: usize) -> Result<bool> {
        let (before, after) = (self.sides[side], self.results[side]);
        if before.hash == after.hash || old.is_none() || repo::same(old, new) {
            return Ok(false);
        }
        let [old, new] = self.repo.texts([old, new])?.map(|it| Passages::of(&it, &before.reading));
        Ok(new.hides_more_than(&old)
            && Comparison::new(before, after, Timestamp::now())
                .widenings()
                .any(|it| it.reads_more()))
    }

    /// A hold follows its fact to a new name. And what one side wrote in a held fact is not
    /// released by the other side's approval or rule, nor is a hold that the other side never had.
    fn released(&self, side: usize, merged: &mut Merged) -> Result<()> {
        let (at, other_at) = (OURS + side, OURS + 1 - side);
        let [base, tree, other] = [BASE, at, other_at].map(|it| self.trees[it]);
        let own = HoldRecords::in_tree(&self.repo.git, tree)?;
        if own.is_empty() {
            return Ok(());
        }
        let theirs = HoldRecords::in_tree(&self.repo.git, other)?;
        let decided = |hold: &Hold| {
            let mut there = theirs.on(&Topic::of_folder(&hold.topic)).iter();
            if there.any(|it| it.id == hold.id) {
                &self.sides[..]
            } else {
                &self.sides[side..=side]
            }
        };
        let again = despite_other_rules(&own, self.results[side], decided);
        add(self.repo, &again, &mut merged.committed)?;
        let changed = self.repo.changes(base, tree)?.into_keys();
        for path in BTreeSet::from_iter(changed.chain(self.moved[at].keys().cloned())) {
            let version = repo::fact_path(&path).and(repo::version_in(tree, &path));
            let Some(version) = version else { continue };
            let (topic, new) = (topic_of(&path), topic_of(self.path_at(MERGED, (at, &path))));
            let there = self.version_at(other_at, (at, &path));
            for hold in own.on(&topic) {
                let is_decided = theirs.is_approved(hold)
                    || !holds::rules_on(self.results[side], &topic)
                        .is_subset(&holds::rules_on(self.sides[side], &topic));
                let was_written = !repo::same(Some(version), there)
                    && !repo::same(Some(version), self.version_at(BASE, (at, &path)));
                if new != topic || (is_decided && was_written) {
                    let evidence = version.id.to_string() + &hold.id;
                    let again = Hold::new(&new, hold.level, Cause::Sync, "", &evidence);
                    merged.holds.push(Hold { allowed: hold.allowed.clone(), ..again });
                }
            }
        }
        Ok(())
    }
}

fn topic_of(path: &[u8]) -> Topic {
    Topic::of_file(repo::fact_path(path).unwrap_or_default())
}
