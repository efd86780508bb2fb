//! Keeps G7: no tree that a sync commits or puts on disk shows a text to anyone whom the owner did
//! not mean to see it.
//!
//! Each text is judged by the policy that stood beside it when the owner last had it. If it would
//! gain, a commit leaves the widening behind, and a merge puts the withheld mark in the fact.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use doss_engine::compare::Comparison;
use doss_engine::vault::similarity::GoneFacts;
use doss_gate::fact::{Fact, Summary, withheld_mark};
use doss_gate::policy::{self, Policy};
use doss_gate::text;
use doss_gate::topic::Topic;
use git2::Tree;
use jiff::Timestamp;

use super::git::repo::{self, Changes, Repo, Version};
use super::incoming::merge::{Merged, Trees};
use super::incoming::resolve::resolve;
use super::outgoing::select::Selection;
use crate::edit::PolicyFile;
use crate::edit::meet::meet;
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
                for path in gaining {
                    let marked = mark(repo, &path, in_head(&path), &after)?;
                    selection.changes.insert(path, marked);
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

/// Marks each fact that the merge would expose.
pub fn after_merge(repo: &Repo, trees: Trees, merged: &mut Merged) -> Result<()> {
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
    paths.retain(|path| repo::fact_path(path).is_some());
    if paths.is_empty() && repo::same(versions[0], versions[2]) {
        return Ok(());
    }

    // A side whose policy has a fault was last judged by the ancestor's.
    let base = policy_of(repo, versions[0])?.unwrap_or_default();
    let (ours, theirs) = (policy_of(repo, versions[1])?, policy_of(repo, versions[2])?);
    let sides = [ours.as_ref().unwrap_or(&base), theirs.as_ref().unwrap_or(&base)];
    let result = policy_of(repo, result)?;
    let judge = Judge::new(repo, trees, &base, sides, result.as_ref());
    for path in paths {
        judge.fact(&path, merged)?;
    }
    (0..2).try_for_each(|side| judge.moves(side, merged))
}

impl Merged {
    /// Marks the fact at `path` as this merge into `ours` leaves it.
    pub fn withhold(
        &mut self,
        repo: &Repo,
        ours: Option<&Tree>,
        path: &[u8],
        policy: &Policy,
    ) -> Result<()> {
        let version = self.committed.get(path).copied().unwrap_or(repo::version_in(ours, path));
        let marked = mark(repo, path, version, policy)?;
        if marked != version {
            self.committed.insert(path.to_owned(), marked);
            if !self.conflicts.contains_key(path) {
                self.withheld.insert(path.to_owned());
            }
        }
        Ok(())
    }
}

struct Judge<'a> {
    repo: &'a Repo,
    trees: Trees<'a>,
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
        Self { repo, trees, base, sides, results, of_side, of_both, from_theirs }
    }

    fn fact(&self, path: &[u8], merged: &mut Merged) -> Result<()> {
        let (repo, Some(inside)) = (self.repo, repo::fact_path(path)) else { return Ok(()) };
        let versions = self.trees.map(|tree| repo::version_in(tree, path));
        let sides = [versions[1], versions[2]];
        let result = merged.committed.get(path).copied().unwrap_or(sides[0]);
        let exposes = |side: usize| -> Result<bool> {
            Ok(sides[side].is_some()
                && (self.of_side[side].exposes(inside)
                    || self.reads_more(path, sides[side], side)?))
        };
        let is_exposed = if merged.conflicts.contains_key(path) {
            if exposes(0)? || exposes(1)? {
                // Marked on every side, the line stands outside the conflict and outlasts it.
                let [base, ours, theirs] = versions.map(|it| mark(repo, path, it, self.results[0]));
                let both = resolve(repo, path, [base?, ours?, theirs?])?.version();
                merged.conflicts.extend(both.map(|both| (path.to_owned(), both)));
                merged.withheld.insert(path.to_owned());
            }
            // Our edit is left behind, and it may be the redaction that goes with our widening.
            gains(&self.from_theirs, path, path) || exposes(1)?
        } else {
            match sides.map(|side| repo::same(side, result)) {
                _ if result.is_none() => false,
                [true, true] => self.of_both.as_ref().is_some_and(|both| both.exposes(inside)),
                [true, false] => exposes(0)?,
                [false, true] => exposes(1)?,
                // One side may have confirmed the fact, while the other wrote in it as hidden.
                [false, false] => {
                    exposes(0)?
                        || exposes(1)?
                        || served(repo, path, sides[0], self.sides[0])?.is_none()
                        || served(repo, path, sides[1], self.sides[1])?.is_none()
                }
            }
        };
        if is_exposed { self.withhold(path, merged) } else { Ok(()) }
    }

    /// Whether the merged `reading:` serves what that side's did not, such as a comment.
    fn reads_more(&self, path: &[u8], version: Option<Version>, side: usize) -> Result<bool> {
        let (before, after) = (self.sides[side], self.results[side]);
        Ok(!before.reading.shows_comments
            && after.reading.shows_comments
            && served(self.repo, path, version, before)?
                != served(self.repo, path, version, after)?)
    }

    /// A move on one side must not carry a fact away from what the other side did to hide it.
    fn moves(&self, side: usize, merged: &mut Merged) -> Result<()> {
        let (repo, now) = (self.repo, Timestamp::now());
        let [base_tree, tree, other_tree] = [0, 1 + side, 2 - side].map(|it| self.trees[it]);
        let mut changes = repo.changes(base_tree, tree)?;
        changes.retain(|path, _| repo::fact_path(path).is_some());
        let gone = changes.extract_if(.., |_, version| version.is_none());
        let gone = Vec::from_iter(gone.map(|(path, _)| path));
        if gone.is_empty() || changes.is_empty() {
            return Ok(());
        }
        let (own, other, result) = (self.sides[side], self.sides[1 - side], self.results[side]);
        let nothing = Policy::default();
        let [narrowing, escape, readers, widening] =
            [(other, self.base), (other, result), (&nothing, result), (own, result)]
                .map(|(before, after)| Comparison::new(before, after, now));
        let edits = repo.changes(base_tree, other_tree)?;
        let was_narrowed = |old: &[u8]| gains(&narrowing, old, old);
        let reads_alike = other.reading == self.base.reading;
        if reads_alike && !gone.iter().any(|old| edits.contains_key(old) || was_narrowed(old)) {
            return Ok(());
        }
        for (old, new) in moved_facts(repo, base_tree, &gone, &changes)? {
            let is_served = |tree, policy| served(repo, &old, repo::version_in(tree, &old), policy);
            let was_hidden = is_served(other_tree, other)?.is_none()
                && is_served(base_tree, self.base)?.is_some();
            let escapes = (was_hidden && gains(&readers, &old, new))
                || (was_narrowed(&old) && gains(&escape, &old, new))
                // Their edit may be the redaction that goes with their widening.
                || (edits.contains_key(&old) && gains(&widening, new, new));
            let [before, here, there] =
                [base_tree, tree, other_tree].map(|it| repo::version_in(it, new));
            let both_moved_it = there.is_some() && (before.is_none() || repo::same(here, there));
            if escapes && !both_moved_it {
                self.withhold(new, merged)?;
            }
        }
        Ok(())
    }

    fn withhold(&self, path: &[u8], merged: &mut Merged) -> Result<()> {
        merged.withhold(self.repo, self.trees[1], path, self.results[0])
    }
}

/// The old and new path of each of the facts `gone` from `base` that was moved to one in `changes`.
fn moved_facts<'c>(
    repo: &Repo,
    base: Option<&Tree>,
    gone: &[Vec<u8>],
    changes: &'c Changes,
) -> Result<Vec<(Vec<u8>, &'c [u8])>> {
    let bytes = |version: Option<Version>| version.map(|it| repo.bytes(it)).transpose();
    let mut facts = GoneFacts::default();
    for old in gone {
        facts.add(str::from_utf8(old)?, &bytes(repo::version_in(base, old))?.unwrap_or_default());
    }
    let mut moves = Vec::new();
    for (new, version) in changes {
        let (file, before) = (bytes(*version)?, bytes(repo::version_in(base, new))?);
        let sources =
            facts.sources(str::from_utf8(new)?, &file.unwrap_or_default(), before.as_deref());
        moves.extend(sources.into_iter().map(|old| (old.into(), &**new)));
    }
    Ok(moves)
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
    Ok(summary(repo, path, version, policy)?.filter(|summary| !summary.is_suggested()))
}

fn summary(
    repo: &Repo,
    path: &[u8],
    version: Option<Version>,
    policy: &Policy,
) -> Result<Option<Summary>> {
    let Some((inside, version)) = repo::fact_path(path).zip(version) else { return Ok(None) };
    let fact = Fact::parse(inside, &repo.bytes(version)?, &policy.reading).ok();
    Ok(fact.filter(|_| version.mode != repo::LINK).map(|fact| fact.summary))
}

/// The version with the withheld mark, unless it is no fact, is not text, or is hidden already.
/// One with a fault gets it too, or mending the fault would expose it.
pub fn mark(
    repo: &Repo,
    path: &[u8],
    version: Option<Version>,
    policy: &Policy,
) -> Result<Option<Version>> {
    let Some((inside, unmarked)) = repo::fact_path(path).zip(version) else { return Ok(version) };
    if unmarked.mode == repo::LINK
        || summary(repo, path, version, policy)?.is_some_and(|it| it.is_suggested())
    {
        return Ok(version);
    }
    let bytes = repo.bytes(unmarked)?;
    let Ok(text) = text::decode(inside, &bytes) else { return Ok(version) };
    let marked =
        Version { mode: unmarked.mode, ..repo.store(withheld_mark::add(&text).as_bytes())? };
    ensure!(
        served(repo, path, Some(marked), policy)?.is_none(),
        "cannot withhold self/{inside} — give it `status: suggested`, then run `doss sync`"
    );
    Ok(Some(marked))
}
