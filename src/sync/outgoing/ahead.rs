//! Sends a narrowing ahead of the owner's other work.

use anyhow::{Context, Result, ensure};
use doss_engine::compare::Comparison;
use doss_engine::vault::Vault;
use doss_gate::holds::wording::Passages;
use doss_gate::policy;
use jiff::Timestamp;

use super::commit::Committed;
use crate::git::repo::{self, Changes, Repo, Version};
use crate::git::{changed, work_tree};
use crate::sync::merging::renames;
use crate::sync::policies::{self, POLICY};
use crate::sync::remote::encrypted;
use crate::sync::selection::Selection;
use crate::sync::{SyncRun, Trigger, formats, narrowing, this_device};

const SUBJECT: &str = "doss: narrow the policy";

pub struct Sent {
    /// The policy also has changes that take nothing away, and those stay here.
    pub is_partial: bool,
    pub warnings: Vec<String>,
}

/// Commits what the policy on disk takes away, and no other edit. Then pulls and pushes. The
/// pre-commit hook is not asked, since it must not hold back a revocation.
pub fn send(vault: &Vault) -> Result<Sent> {
    let mut session = SyncRun::begin(vault, Trigger::Narrowing)?;
    this_device::refuse_if_deactivated(&session.repo)?;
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
        encrypted::serve_only_id(&session.repo)?.is_none() || !narrowing::is_unsent(vault)?,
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
        let was_committed = narrowing::saved_but_uncommitted(&self.repo)?.is_none();
        merge(self)?;
        // A policy that has a fault, or is being written, waits for its owner.
        if was_committed
            && narrowing::saved_but_uncommitted(&self.repo)?.is_some()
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
    let versions = on_disk.version.zip(policies::in_commit(repo, repo.head()?)?);
    let (on_disk, committed) = versions.context("policy.yaml has never been committed")?;
    let mut selection = Selection::default();
    let to_send = if policies::gives_less(repo, Some(on_disk), Some(committed))? {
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
        let Some(committed) = repo::version_in(head.as_ref(), path) else { continue };
        let [old, new] = repo.texts([Some(committed), work_tree::read(repo, path)?.version])?;
        if Passages::of(&new, &options).hides_more_than(&Passages::of(&old, &options))
            && let Some(marked) = formats::mark(repo, committed, |marked| marked != old)?
        {
            selection.changes.insert(path.clone(), Some(marked));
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
        let marked = in_use.map(|it| formats::mark(repo, it, formats::is_marked)).transpose()?;
        changes.insert(old, marked.flatten());
    }
    Ok(changes)
}
