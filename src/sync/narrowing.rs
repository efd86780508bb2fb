//! What counts as a narrowing, and which ones the remote lacks.

use anyhow::Result;
use doss_engine::vault::Vault;
use doss_engine::vault::devices::Device;
use doss_engine::vault::holds::recorded::HoldRecords;
use doss_gate::holds::rules_on;
use doss_gate::topic::Topic;
use git2::{Oid, Sort, Tree};
use jiff::Timestamp;

use super::policies::{self, POLICY};
use super::status;
use super::tombstone;
use crate::git::repo::{self, Repo, Version};
use crate::git::work_tree;

/// Whether the policy on disk takes away anything that the remote's still gives.
pub fn is_unsent(vault: &Vault) -> Result<bool> {
    if !status::has_remote(vault) {
        return Ok(false);
    }
    let repo = Repo::inspect_history(vault)?;
    let pushed = repo.upstream().map_or(Ok(None), |it| repo.tip(&it.tracking_ref()))?;
    let on_disk = work_tree::read(&repo, POLICY)?.version;
    let sent = policies::in_commit(&repo, repo.merge_base(repo.head()?, pushed)?)?;
    Ok(policies::gives_less(&repo, sent, on_disk)? || holds_again(&repo, sent, on_disk)?)
}

/// Whether `new` lacks a rule by which `old` may have released a held fact.
fn holds_again(repo: &Repo, old: Option<Version>, new: Option<Version>) -> Result<bool> {
    if repo::same(old, new) {
        return Ok(false);
    }
    let [old, new] = [old, new].map(|it| policies::parse(repo, it).map(Option::unwrap_or_default));
    let (old, new) = (old?, new?);
    let recorded = HoldRecords::in_tree(&repo.git, repo.tree(repo.head()?)?.as_ref())?;
    let mut topics = recorded.topics().map(Topic::of_folder);
    Ok(topics.any(|it| !rules_on(&old, &it).is_subset(&rules_on(&new, &it))))
}

/// When the policy on disk was saved, if it takes away anything that the last commit gives.
pub fn saved_but_uncommitted(repo: &Repo) -> Result<Option<Timestamp>> {
    let on_disk = work_tree::read(repo, POLICY)?.version;
    let narrows = policies::gives_less(repo, policies::in_commit(repo, repo.head()?)?, on_disk)?;
    let saved = repo.root.stat(POLICY).ok().filter(|_| narrows);
    Ok(saved.and_then(|stat| Timestamp::from_second(stat.st_mtime).ok()))
}

/// The time of the newest commit that narrows, among those that `tips` lead to and `known` do not.
pub fn latest(repo: &Repo, tips: &[Oid], known: &[Oid]) -> Result<Option<Timestamp>> {
    let mut walk = repo.git.revwalk()?;
    walk.set_sorting(Sort::TIME)?;
    tips.iter().try_for_each(|tip| walk.push(*tip))?;
    known.iter().try_for_each(|commit| walk.hide(*commit))?;
    for id in walk {
        let commit = repo.git.find_commit(id?)?;
        // What a merge takes from one of its parents was narrowed in an earlier commit.
        let mut is_new = commit.parent_count() > 0;
        for parent in commit.parents() {
            is_new = is_new && narrows(repo, &parent.tree()?, &commit.tree()?)?;
        }
        if is_new {
            return Ok(Some(repo::time_of(&commit)));
        }
    }
    Ok(None)
}

/// Whether a rule gives less, a device is deactivated, or a fact is changed, gone or
/// forgotten.
fn narrows(repo: &Repo, before: &Tree, after: &Tree) -> Result<bool> {
    for (path, new) in repo.changes(Some(before), Some(after))? {
        let old = repo::version_in(Some(before), &path);
        let narrows = match new {
            _ if path == POLICY => policies::gives_less(repo, old, new)?,
            Some(_) if tombstone::is_path(&path) => true,
            Some(new) if repo::is_device_record(&path) => {
                let name = repo::as_path(&path).file_name().unwrap_or_default().to_string_lossy();
                Device::parse(&name, &repo.bytes(new)?).is_ok_and(|device| !device.active)
            }
            _ => old.is_some() && repo::inside_facts(&path).is_some(),
        };
        if narrows {
            return Ok(true);
        }
    }
    Ok(false)
}
