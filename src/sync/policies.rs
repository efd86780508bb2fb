//! What the stored versions of the policy give, and how two of them compare.

use anyhow::Result;
use doss_engine::compare::Comparison;
use doss_gate::fact::{Fact, Summary};
use doss_gate::policy::{self, Policy};
use doss_gate::topic::Topic;
use git2::Oid;
use jiff::Timestamp;

use crate::edit::PolicyFile;
use crate::edit::meet::meet;
use crate::git::repo::{self, Repo, Version};

pub const POLICY: &[u8] = policy::PATH.as_bytes();

/// Whether anyone gets more of the fact at `new` afterwards than of the one at `old` before.
pub fn gains(comparison: &Comparison, old: &[u8], new: &[u8]) -> bool {
    let topics = repo::fact_path(old).zip(repo::fact_path(new));
    topics.is_some_and(|(old, new)| {
        comparison.gains(&Topic::of_file(old), &Topic::of_file(new)).next().is_some()
    })
}

/// `None` if there is none, or it has a fault.
pub fn parse(repo: &Repo, version: Option<Version>) -> Result<Option<Policy>> {
    let bytes = version.map(|version| repo.bytes(version)).transpose()?;
    Ok(bytes.and_then(|bytes| Policy::parse(&bytes).ok()))
}

/// A policy that gives nobody more than either of these does, and is most like the first. `None`
/// if one has a fault, or neither can be edited safely.
pub fn lower(repo: &Repo, first: Version, second: Version) -> Result<Option<Version>> {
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

/// Whether the policy `new` takes away anything that `old` gives. In doubt it does.
pub fn gives_less(repo: &Repo, old: Option<Version>, new: Option<Version>) -> Result<bool> {
    match (old, new) {
        (Some(old), Some(new)) if old.id != new.id => {
            Ok(lower(repo, old, new)?.is_none_or(|lower| lower.id != old.id))
        }
        _ => Ok(old.is_some() && new.is_none()),
    }
}

pub fn in_commit(repo: &Repo, commit: Option<Oid>) -> Result<Option<Version>> {
    Ok(repo::version_in(repo.tree(commit)?.as_ref(), POLICY))
}
