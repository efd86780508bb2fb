//! Holds what a merge would show to someone whom neither side showed it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use doss_engine::compare::Comparison;
use doss_engine::vault::{decisions, records};
use doss_gate::holds::Hold;
use doss_gate::holds::audience::Audience;
use doss_gate::holds::wording::Passages;
use doss_gate::policy::only_for::Tag;
use doss_gate::policy::{Level, Policy};
use doss_gate::topic::Topic;
use git2::{Oid, Tree};
use jiff::Timestamp;

use super::holds::{from_everyone, record};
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
        judge.released(side, merged)?;
    }
    record(repo, &mut merged.holds, &[judge.results[0], judge.results[1]], &mut merged.committed)
}

pub(super) struct Judge<'a> {
    pub(super) repo: &'a Repo,
    pub(super) trees: Trees<'a>,
    /// The four paths of each file that the merge followed, by its path at each position.
    pub(super) moved: [BTreeMap<Vec<u8>, [Vec<u8>; 4]>; 4],
    /// Ours and theirs, as in each pair below.
    pub(super) sides: [&'a Policy; 2],
    /// What that side's texts will be served under.
    pub(super) results: [&'a Policy; 2],
    pub(super) of_side: [MergedPolicy<'a>; 2],
    /// From the side to the ancestor, so that a gain is what the side took away.
    pub(super) taken: [Comparison<'a>; 2],
    /// From the side to its result.
    pub(super) given: [Comparison<'a>; 2],
    /// Whether the merge gives someone a tag, or the comments, that the side did not.
    gives_tags: [bool; 2],
    pub(super) base: &'a Policy,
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
        let taken = sides.map(|side| Comparison::new(side, base, now));
        let given = [0, 1].map(|side| Comparison::new(sides[side], results[side], now));
        let gives_tags = given.each_ref().map(|it| it.widenings().any(|it| it.reads_more()));
        Self {
            repo,
            trees,
            moved,
            sides,
            results,
            of_side,
            taken,
            given,
            gives_tags,
            base,
            of_both,
            from_theirs,
        }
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
        }
        // The mover's grant may come in a later commit, with no move for the revocation to follow.
        let old = self.path_at(BASE, (MERGED, path));
        if let Some(stayed) = (0..2).find(|&side| paths[side] == old && old != path)
            && (0..2).all(|side| gains(&self.taken[side], paths[side], old))
        {
            hold(&[stayed]);
        }
        if has_text_of == [true; 2] && !is_conflict {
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
            false => {
                is_mixed && texts::uncovers_text(self.repo, reading, result, [base, ours, theirs])?
            }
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
        // A file that only one side kept has its text on disk alone.
        let version = version.or(Some(Version { id: Oid::ZERO_SHA1, mode: repo::FILE }));
        let mut holds = from_everyone(path, version);
        for hold in &mut holds {
            hold.allowed =
                sides.iter().map(|&side| self.audience(side, old[side], hold.level)).collect();
        }
        holds
    }

    /// Those to whom the side's policy gives `level` of the fact at `path`.
    pub(super) fn audience(&self, side: usize, path: &[u8], level: Level) -> Audience {
        let (seen, result) = (self.sides[side], self.results[side]);
        let members = |policy: &'a Policy, name: &str| Some(policy.members_of(policy.group(name)?));
        let is_unchanged = |name: &String| members(seen, name) == members(result, name);
        let mut audience = Audience::of(seen, &topic_of(path), level, Timestamp::now());
        // A hold names groups, so it cannot tell a group's old members from its new ones.
        let is_denied_still = audience.never.iter().all(is_unchanged);
        Arc::make_mut(&mut audience.groups).retain(|it, _| is_denied_still && is_unchanged(it));
        audience
    }

    /// Whether the merged policy serves a comment or a tag of this version that its side's did not.
    pub(super) fn reads_more(
        &self,
        path: &[u8],
        version: Option<Version>,
        side: usize,
    ) -> Result<bool> {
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
        if !self.gives_tags[side] || old.is_none() || repo::same(old, new) {
            return Ok(false);
        }
        let reading = &self.sides[side].reading;
        let [old, new] = self.repo.texts([old, new])?.map(|it| Passages::of(&it, reading));
        Ok(new.hides_more_than(&old))
    }
}

pub(super) fn topic_of(path: &[u8]) -> Topic {
    Topic::of_file(repo::fact_path(path).unwrap_or_default())
}
