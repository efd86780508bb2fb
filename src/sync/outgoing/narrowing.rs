//! Narrowings: what counts as one, and sending one ahead of the owner's other work.

use anyhow::{Context, Result, ensure};
use doss_engine::compare::Comparison;
use doss_engine::vault::Vault;
use doss_engine::vault::devices::Device;
use doss_engine::vault::holds::recorded::HoldRecords;
use doss_gate::holds::rules_on;
use doss_gate::holds::wording::Passages;
use doss_gate::policy;
use doss_gate::topic::Topic;
use git2::{Commit, Oid, Sort, Tree};
use jiff::Timestamp;

use super::commit::Committed;
use super::select::Selection;
use crate::sync::device::{formats, membership};
use crate::sync::forget::tombstone;
use crate::sync::git::repo::{self, Changes, Repo, Version};
use crate::sync::git::{changed, work_tree};
use crate::sync::incoming::renames;
use crate::sync::policies::POLICY;
use crate::sync::{SyncRun, Trigger, encrypted, follow, policies};

const SUBJECT: &str = "doss: narrow the policy";

pub struct Sent {
    /// The policy also has changes that take nothing away, and those stay here.
    pub is_partial: bool,
    pub warnings: Vec<String>,
}

/// Whether the policy on disk takes away anything that the remote's still gives.
pub fn is_unsent(vault: &Vault) -> Result<bool> {
    if !follow::has_remote(vault) {
        return Ok(false);
    }
    let repo = Repo::inspect_history(vault)?;
    let pushed = repo.upstream().map_or(Ok(None), |it| repo.tip(&it.tracking_ref()))?;
    let on_disk = work_tree::read(&repo, POLICY)?.version;
    let sent = policy_in(&repo, repo.merge_base(repo.head()?, pushed)?)?;
    Ok(gives_less(&repo, sent, on_disk)? || holds_again(&repo, sent, on_disk)?)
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

/// Commits what the policy on disk takes away, and no other edit. Then pulls and pushes. The
/// pre-commit hook is not asked, since it must not hold back a revocation.
pub fn send(vault: &Vault) -> Result<Sent> {
    let mut session = SyncRun::begin(vault, Trigger::Narrowing)?;
    membership::refuse_if_deactivated(&session.repo)?;
    let selection = select(&session.repo)?;
    let is_partial = !selection.left.is_empty();
    session.commit_selection(selection, SUBJECT, &mut Committed::default())?;
    if let Err(error) = session.exchange() {
        // A merge may need the owner, while the push went through all the same.
        if session.has_unpushed_commits()? {
            return Err(error);
        }
        session.warnings.push(format!("{error:#}"));
    }
    ensure!(
        encrypted::serve_only_id(&session.repo)?.is_none() || !is_unsent(vault)?,
        "this device only serves, and the others would refuse it — make the change on another one"
    );
    Ok(Sent { is_partial, warnings: session.warnings })
}

impl SyncRun {
    /// Runs `merge`, and commits any narrowing that it has left on disk alone. Edits of the policy
    /// that wait there are merged apart from the commits, and may lower what those do not.
    pub(in crate::sync) fn committing_narrowings(
        &mut self,
        merge: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let was_committed = saved_but_uncommitted(&self.repo)?.is_none();
        merge(self)?;
        // A policy that has a fault, or is being written, waits for its owner.
        if was_committed
            && saved_but_uncommitted(&self.repo)?.is_some()
            && let Ok(selection) = select(&self.repo)
        {
            self.commit_selection(selection, SUBJECT, &mut Committed::default())?;
        }
        Ok(())
    }
}

fn select(repo: &Repo) -> Result<Selection> {
    let on_disk = work_tree::read(repo, POLICY)?;
    ensure!(!on_disk.is_being_written, "another program is writing {}", policy::PATH);
    let versions = on_disk.version.zip(policy_in(repo, repo.head()?)?);
    let (on_disk, committed) = versions.context("policy.yaml has never been committed")?;
    let mut selection = Selection::default();
    let to_send = if gives_less(repo, Some(on_disk), Some(committed))? {
        selection.left.insert(POLICY.into());
        policies::lower(repo, committed, on_disk)?
            .context("it cannot be parted from the other changes to policy.yaml")?
    } else {
        on_disk
    };
    let changed = changed::candidates(repo, &[doss_engine::vault::FACTS.as_bytes()])?;
    hide_newly_tagged(repo, &changed, on_disk, &mut selection)?;
    selection.changes.extend(former_names(repo, changed, on_disk, to_send)?);
    selection.changes.insert(POLICY.into(), Some(to_send));
    Ok(selection)
}

/// A rule on a tag hides nothing on a device whose text lacks the tag. So a fact that has been tagged
/// since the last commit is withheld there, until a sync brings the edit.
fn hide_newly_tagged(
    repo: &Repo,
    changed: &[Vec<u8>],
    rules: Version,
    selection: &mut Selection,
) -> Result<()> {
    let options = policies::parse(repo, Some(rules))?.unwrap_or_default().reading;
    let head = repo.tree(repo.head()?)?;
    for path in changed.iter().filter(|path| repo::fact_path(path).is_some()) {
        let Some(old) = repo::version_in(head.as_ref(), path) else { continue };
        let [old, new] = repo.texts([Some(old), work_tree::read(repo, path)?.version])?;
        if Passages::of(&new, &options).hides_more_than(&Passages::of(&old, &options))
            && let Some(marked) = formats::marked(&old).filter(|marked| *marked != old)
        {
            selection.changes.insert(path.clone(), Some(repo.store(&marked)?));
        }
    }
    if !selection.changes.is_empty() {
        selection.warnings.push(format!(
            "other devices withhold all of {} until `doss sync` brings what you have hidden in it",
            repo::listed(selection.changes.keys())
        ));
    }
    Ok(())
}

/// A fact that was moved since the last commit has its old name on other devices, which a rule on
/// the new one does not reach. This deletes it there, until a sync brings the new name.
fn former_names(
    repo: &Repo,
    changed: Vec<Vec<u8>>,
    on_disk: Version,
    to_send: Version,
) -> Result<Changes> {
    if changed.len() < 2 {
        return Ok(Changes::new());
    }
    let head = repo.tree(repo.head()?)?;
    let draft = repo.tree(Some(work_tree::snapshot(repo, head.as_ref(), changed)?))?;
    let here = policies::parse(repo, Some(on_disk))?.unwrap_or_default();
    let there = policies::parse(repo, Some(to_send))?.unwrap_or_default();
    let comparison = Comparison::new(&here, &there, Timestamp::now());
    let mut moved = renames::in_vault(repo, head.as_ref(), draft.as_ref())?;
    moved.retain(|(old, new)| policies::gains(&comparison, new, old));
    let mut changes = Changes::new();
    for (old, _) in moved {
        // The move is a guess, so a fact whose name is still in use is withheld, and not deleted.
        let in_use =
            repo::version_in(draft.as_ref(), &old).and(repo::version_in(head.as_ref(), &old));
        let marked =
            in_use.map(|it| repo.bytes(it)).transpose()?.and_then(|it| formats::marked(&it));
        changes.insert(old, marked.map(|it| repo.store(&it)).transpose()?);
    }
    Ok(changes)
}

/// When the policy on disk was saved, if it takes away anything that the last commit gives.
pub fn saved_but_uncommitted(repo: &Repo) -> Result<Option<Timestamp>> {
    let on_disk = work_tree::read(repo, POLICY)?.version;
    let narrows = gives_less(repo, policy_in(repo, repo.head()?)?, on_disk)?;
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
            return Ok(Some(time_of(&commit)));
        }
    }
    Ok(None)
}

pub fn time_of(commit: &Commit) -> Timestamp {
    Timestamp::from_second(commit.time().seconds()).unwrap_or_default()
}

/// Whether a rule gives less, a device is deactivated, or a fact is changed, gone or
/// forgotten.
fn narrows(repo: &Repo, before: &Tree, after: &Tree) -> Result<bool> {
    for (path, new) in repo.changes(Some(before), Some(after))? {
        let old = repo::version_in(Some(before), &path);
        let narrows = match new {
            _ if path == POLICY => gives_less(repo, old, new)?,
            Some(_) if tombstone::is_path(&path) => true,
            Some(new) if repo::is_device_record(&path) => {
                let name = repo::as_path(&path).file_name().unwrap_or_default().to_string_lossy();
                Device::parse(&name, &repo.bytes(new)?).is_ok_and(|device| !device.active)
            }
            _ => old.is_some() && renames::inside_facts(&path).is_some(),
        };
        if narrows {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the policy `new` takes away anything that `old` gives. In doubt it does.
fn gives_less(repo: &Repo, old: Option<Version>, new: Option<Version>) -> Result<bool> {
    match (old, new) {
        (Some(old), Some(new)) if old.id != new.id => {
            Ok(policies::lower(repo, old, new)?.is_none_or(|lower| lower.id != old.id))
        }
        _ => Ok(old.is_some() && new.is_none()),
    }
}

fn policy_in(repo: &Repo, commit: Option<Oid>) -> Result<Option<Version>> {
    Ok(repo::version_in(repo.tree(commit)?.as_ref(), POLICY))
}
