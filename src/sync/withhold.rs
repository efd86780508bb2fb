//! Keeps G7: no tree that a sync commits or puts on disk shows a text to anyone whom the owner did
//! not mean to see it.
//!
//! Each text is judged by the policy that stood beside it when the owner last had it. If it would
//! gain, a commit leaves the widening behind, and a merge holds the fact.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use doss_engine::compare::Comparison;
use doss_engine::vault::holds::recorded::{self, Recorded};
use doss_engine::vault::holds::steps;
use doss_engine::vault::{decisions, records};
use doss_gate::fact::{Fact, Summary};
use doss_gate::holds::audience::Audience;
use doss_gate::holds::wording::{Passage, Passages, Phrases};
use doss_gate::holds::{self, Cause, Hold};
use doss_gate::policy::only_for::Tag;
use doss_gate::policy::{self, Level, Policy};
use doss_gate::topic::Topic;
use git2::{Oid, Tree};
use jiff::Timestamp;

use super::git::repo::{self, Changes, Repo, Version};
use super::incoming::merge::{Merged, Trees};
use super::incoming::moves::Moves;
use super::outgoing::select::Selection;
use crate::edit::PolicyFile;
use crate::edit::meet::meet;
use crate::edit::merge::moves::{BASE, MERGED, OURS};
use crate::sync::merged_policy::MergedPolicy;

const POLICY: &[u8] = policy::PATH.as_bytes();

/// A fact that is left behind keeps its old text in the commit. If that would gain a reader, only
/// the policy's narrowings are committed, and its widenings wait with the fact.
pub fn before_commit(repo: &Repo, selection: &mut Selection) -> Result<()> {
    if !selection.left.iter().any(|path| repo::fact_path(path).is_some()) {
        return Ok(());
    }
    let head = repo.head()?;
    let pushed = repo.upstream().map_or(Ok(None), |it| repo.tip(&it.tracking_ref()))?;
    // The widening may be in a commit that the owner made with git.
    let (pushed, head) = (repo.tree(repo.merge_base(head, pushed)?)?, repo.tree(head)?);
    let in_head = |path: &[u8]| repo::version_in(head.as_ref(), path);
    let mut held_for = BTreeSet::new();
    for old in [repo::version_in(pushed.as_ref(), POLICY), in_head(POLICY)].into_iter().flatten() {
        let new = selection.changes.get(POLICY).copied().unwrap_or(in_head(POLICY));
        let Some(new) = new.filter(|new| new.id != old.id) else { continue };
        let before = policy_of(repo, Some(old))?.unwrap_or_default();
        let after = policy_of(repo, Some(new))?.unwrap_or_default();
        let comparison = Comparison::new(&before, &after, Timestamp::now());
        let mut gaining = Vec::new();
        for path in &selection.left {
            if let Some(text) = served(repo, path, in_head(path), &after)?
                && (gains(&comparison, path, path)
                    || served(repo, path, in_head(path), &before)? != Some(text))
            {
                gaining.push(path.clone());
            }
        }
        if gaining.is_empty() {
            continue;
        }
        match lower_policy(repo, new, old)? {
            Some(lower) => {
                selection.changes.insert(POLICY.into(), Some(lower));
                held_for.extend(gaining);
            }
            None => {
                let holds = gaining.iter().flat_map(|path| from_everyone(path, in_head(path)));
                let mut holds = Vec::from_iter(holds);
                know_rules(&mut holds, &[&after]);
                for (path, bytes) in records::files(recorded::KIND, &holds)? {
                    records::save(&repo.root, &path, &bytes)?;
                    selection.changes.insert(path.into(), Some(repo.store(&bytes)?));
                }
            }
        }
    }
    if !held_for.is_empty() {
        selection.left.insert(POLICY.into());
        selection.warnings.push(format!(
            "what policy.yaml newly grants waits for {}, whose old text it would expose; what it \
             takes away is synced",
            repo::listed(&held_for)
        ));
    }
    Ok(())
}

/// Holds each fact of which the merge would show a reader what neither side showed them.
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
    let base = policy_of(repo, versions[0])?.unwrap_or_default();
    let (ours, theirs) = (policy_of(repo, versions[1])?, policy_of(repo, versions[2])?);
    let sides = [ours.as_ref().unwrap_or(&base), theirs.as_ref().unwrap_or(&base)];
    let result = policy_of(repo, result)?;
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

/// Holds on the body and the rough value of `version`, if that is a fact.
pub fn from_everyone(path: &[u8], version: Option<Version>) -> Vec<Hold> {
    let Some((inside, version)) = repo::fact_path(path).zip(version) else { return Vec::new() };
    let (topic, text) = (Topic::of_file(inside), version.id.to_string());
    [Level::Full, Level::Rough].map(|level| Hold::new(&topic, level, Cause::Sync, "", &text)).into()
}

/// Tells new `holds` of the `policies` that they arise under, whose rules are no decision on them.
pub fn know_rules(holds: &mut [Hold], policies: &[&Policy]) {
    for hold in holds {
        let topic = Topic::of_folder(&hold.topic);
        let rules = policies.iter().flat_map(|policy| holds::rules_on(policy, &topic));
        // An approval of the same text under other rules does not cover this.
        let evidence = String::from_iter(policies.iter().map(|it| &*it.hash).chain([&*hold.id]));
        hold.id = Hold::new(&topic, hold.level, hold.cause, &hold.from, &evidence).id;
        hold.rules.extend(rules);
    }
}

/// Adds the record of new `holds` to `files`.
pub fn record(
    repo: &Repo,
    holds: &mut [Hold],
    policies: &[&Policy],
    files: &mut Changes,
) -> Result<()> {
    know_rules(holds, policies);
    for (path, bytes) in records::files(recorded::KIND, holds)? {
        files.insert(path.into(), Some(repo.store(&bytes)?));
    }
    Ok(())
}

struct Judge<'a> {
    repo: &'a Repo,
    trees: Trees<'a>,
    /// The four paths of each file that the merge followed, by its path at each position.
    moved: [BTreeMap<Vec<u8>, [Vec<u8>; 4]>; 4],
    base: &'a Policy,
    /// Ours and theirs, as in the next two.
    sides: [&'a Policy; 2],
    /// What that side's texts will be served under.
    results: [&'a Policy; 2],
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
    fn path_at<'p>(&'p self, other: usize, (at, path): (usize, &'p [u8])) -> &'p [u8] {
        self.moved[at].get(path).map_or(path, |paths| &paths[other])
    }

    fn fact(&self, path: &[u8], merged: &mut Merged) -> Result<()> {
        let paths = [0, 1].map(|side| self.path_at(OURS + side, (MERGED, path)));
        let (topics, topic) = (paths.map(topic_of), topic_of(path));
        let sides = [0, 1].map(|side| repo::version_in(self.trees[OURS + side], paths[side]));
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
        for side in (0..2).filter(|&side| is_mixed || has_text_of[side]) {
            // In a conflict our edit is left behind, and may be the redaction for our widening.
            let lacks_our_edit =
                is_conflict && side == 1 && gains(&self.from_theirs, paths[1], path);
            if self.reads_more(path, sides[side], side)? {
                hold(&[]);
            } else if exposes(side) || lacks_our_edit {
                hold(&[side]);
            }
        }
        let base = repo::version_in(self.trees[BASE], self.path_at(BASE, (MERGED, path)));
        let is_exposed = match is_conflict {
            true => self.keeps_redacted_text(base, sides)?,
            false => is_mixed && self.shows_new_text(result, sides)?,
        };
        if is_exposed {
            hold(&[]);
        }
        Ok(())
    }

    /// Holds the fact at `path` from all who could not read it on one of these sides, where
    /// it had the paths `old`.
    fn as_seen(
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
            audience
                .groups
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

    /// Whether joining two edits uncovers a text that each side hid or lacked, as when one side
    /// ends a comment, a tagged section or a suggestion in which the other has written.
    fn shows_new_text(&self, result: Option<Version>, sides: [Option<Version>; 2]) -> Result<bool> {
        let texts = self.repo.texts([result, sides[0], sides[1]])?;
        let [result, sides @ ..] = texts.map(|it| Passages::of(&it, &self.results[0].reading));
        Ok(!result.is_withheld
            && result.joined().iter().any(|joined| {
                let earlier = sides.iter().filter(|it| !it.is_withheld).flat_map(|it| &it.passages);
                let shown = earlier
                    .filter(|it| it.level <= joined.level && it.tags.is_subset(&joined.tags));
                let known = Phrases::from_iter(shown.flat_map(|it| it.wording.phrases()));
                joined.wording.phrases().any(|phrase| !known.contains(&phrase))
            }))
    }

    /// Whether their side of a conflict, which other devices go on serving, has text that ours
    /// deleted or hid.
    fn keeps_redacted_text(
        &self,
        base: Option<Version>,
        [ours, theirs]: [Option<Version>; 2],
    ) -> Result<bool> {
        let texts = self.repo.texts([base, ours, theirs])?;
        let [base, ours, theirs] = texts.map(|it| Passages::of(&it, &self.results[0].reading));
        let phrases = |it: &Passage| Phrases::from_iter(it.wording.phrases());
        let earlier = Phrases::from_iter(base.passages.iter().flat_map(phrases));
        Ok(theirs.joined().iter().any(|their| {
            let as_open = ours
                .passages
                .iter()
                .filter(|it| !ours.hides_itself && it.tags.is_subset(&their.tags));
            let kept = Phrases::from_iter(as_open.flat_map(phrases));
            their.wording.phrases().any(|it| earlier.contains(&it) && !kept.contains(&it))
        }))
    }

    /// A hold follows its fact to a new name. And what one side wrote in a held fact is not
    /// released by the other side's approval or rule.
    fn released(&self, side: usize, merged: &mut Merged) -> Result<()> {
        let (at, other_at) = (OURS + side, OURS + 1 - side);
        let [base, tree, other] = [BASE, at, other_at].map(|it| self.trees[it]);
        let own = Recorded::in_tree(&self.repo.git, tree)?;
        if own.is_empty() {
            return Ok(());
        }
        let theirs = Recorded::in_tree(&self.repo.git, other)?;
        let changed = self.repo.changes(base, tree)?.into_keys();
        for path in BTreeSet::from_iter(changed.chain(self.moved[at].keys().cloned())) {
            let version = repo::fact_path(&path).and(repo::version_in(tree, &path));
            let Some(version) = version else { continue };
            let (topic, new) = (topic_of(&path), topic_of(self.path_at(MERGED, (at, &path))));
            let there = repo::version_in(other, self.path_at(other_at, (at, &path)));
            for hold in own.on(&topic) {
                let is_decided = theirs.is_approved(hold)
                    || !holds::rules_on(self.results[side], &topic)
                        .is_subset(&holds::rules_on(self.sides[side], &topic));
                let was_written = !repo::same(Some(version), there)
                    && !repo::same(
                        Some(version),
                        repo::version_in(base, self.path_at(BASE, (at, &path))),
                    );
                if new != topic || (is_decided && was_written) {
                    let evidence = version.id.to_string() + &hold.id;
                    let again = Hold::new(&new, hold.level, Cause::Sync, "", &evidence);
                    merged.holds.push(Hold { allowed: hold.allowed.clone(), ..again });
                }
            }
        }
        Ok(())
    }

    /// Where the merge could not follow a text that one side took elsewhere, that must not carry it
    /// away from what the other side did to hide it.
    fn copies(&self, side: usize, merged: &mut Merged) -> Result<()> {
        let (repo, now) = (self.repo, Timestamp::now());
        let (at, other_at) = (OURS + side, OURS + 1 - side);
        let [base_tree, tree, other_tree] = [BASE, at, other_at].map(|it| self.trees[it]);
        let mut changes = repo.changes(base_tree, tree)?;
        changes.retain(|path, _| repo::fact_path(path).is_some());
        if changes.len() < 2 {
            return Ok(());
        }
        let (other, result, nothing) =
            (self.sides[1 - side], self.results[side], Policy::default());
        let [narrowing, escape, readers] =
            [(other, self.base), (other, result), (&nothing, result)]
                .map(|(before, after)| Comparison::new(before, after, now));
        let is_edited = |old: &[u8]| {
            let there = repo::version_in(other_tree, self.path_at(other_at, (BASE, old)));
            !repo::same(there, repo::version_in(base_tree, old))
        };
        let is_narrowed = |old: &[u8]| gains(&narrowing, self.path_at(other_at, (BASE, old)), old);
        let sources = changes.keys().filter(|old| repo::version_in(base_tree, old).is_some());
        let sources = Vec::from_iter(sources.filter(|old| is_edited(old) || is_narrowed(old)));
        for (old, new) in self.copied(at, &sources, &changes)? {
            let (there, path) =
                (self.path_at(other_at, (BASE, old)), self.path_at(MERGED, (at, new)));
            let [before, here, theirs] =
                [base_tree, tree, other_tree].map(|it| repo::version_in(it, new));
            if theirs.is_some() && (before.is_none() || repo::same(here, theirs)) {
                // Both sides put it there.
            } else if is_edited(old) && gains(&readers, there, path) {
                merged.holds.extend(from_everyone(path, here));
            } else if gains(&escape, there, path) {
                merged.holds.extend(self.as_seen(&[1 - side], [there; 2], path, here));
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
        if sources.is_empty() {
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
            changes[**old].is_none()
                && self.path_at(at, (BASE, old)) == ***old
                && pairs.iter().all(|(from, _)| from != **old)
        };
        let lost = Vec::from_iter(sources.iter().filter(is_lost));
        for new in written.iter().filter(|new| in_base(self.path_at(BASE, (at, new))).is_none()) {
            pairs.extend(lost.iter().map(|old| (old.as_slice(), new.as_slice())));
        }
        pairs.retain(|(old, new)| self.path_at(at, (BASE, old)) != *new);
        Ok(pairs)
    }
}

fn topic_of(path: &[u8]) -> Topic {
    Topic::of_file(repo::fact_path(path).unwrap_or_default())
}

/// Whether anyone gets more of the fact at `new` afterwards than of the one at `old` before.
pub fn gains(comparison: &Comparison, old: &[u8], new: &[u8]) -> bool {
    let topics = repo::fact_path(old).zip(repo::fact_path(new));
    topics.is_some_and(|(old, new)| {
        comparison.gains(&Topic::of_file(old), &Topic::of_file(new)).next().is_some()
    })
}

/// `None` if there is none, or it has a fault.
pub fn policy_of(repo: &Repo, version: Option<Version>) -> Result<Option<Policy>> {
    let bytes = version.map(|version| repo.bytes(version)).transpose()?;
    Ok(bytes.and_then(|bytes| Policy::parse(&bytes).ok()))
}

/// A policy that gives nobody more than either of these does, and is most like the first. `None`
/// if one has a fault, or neither can be edited safely.
pub fn lower_policy(repo: &Repo, first: Version, second: Version) -> Result<Option<Version>> {
    let [Ok(first), Ok(second)] = repo.texts([Some(first), Some(second)])?.map(PolicyFile::parse)
    else {
        return Ok(None);
    };
    let now = Timestamp::now();
    let lower = meet(&first, &second.policy, now).or_else(|_| meet(&second, &first.policy, now));
    lower.ok().map(|lower| repo.store(&lower.bytes)).transpose()
}

/// What a grant would serve of this version. `None` if it is hidden, faulty or no fact.
pub fn served(
    repo: &Repo,
    path: &[u8],
    version: Option<Version>,
    policy: &Policy,
) -> Result<Option<Summary>> {
    let Some((inside, version)) = repo::fact_path(path).zip(version) else { return Ok(None) };
    let fact = Fact::parse(inside, &repo.bytes(version)?, &policy.reading).ok();
    Ok(fact
        .filter(|_| version.mode != repo::LINK)
        .map(|fact| fact.summary)
        .filter(|it| !it.is_suggested()))
}
