//! Carries out a merge: the files, then the branch, then the index.
//!
//! The plan is on disk first, and each step can be done twice, so after a kill the next sync runs
//! it again. While files change, [`sync_markers::APPLYING`] keeps every view from serving.

use std::io;

use anyhow::{Context, Result};
use git2::Oid;

use super::lock::SyncLock;
use super::repo::{self, Repo};
use super::resolve::resolve;
use super::work_tree::{self, Stage};
use crate::vault::folder::Failure;
use crate::vault::{ledger, sync_markers};

/// Four object ids, in the order of the fields of [`Plan`].
const PLAN: &str = "local/sync.plan";

pub struct Plan {
    /// The branch's tip before and after.
    pub from: Option<Oid>,
    pub to: Oid,
    /// Trees of just the files to change: as they were on disk, and as they shall be.
    pub before: Oid,
    pub after: Oid,
}

pub fn apply(repo: &Repo, lock: &SyncLock, plan: &Plan) -> Result<()> {
    let _changing = lock.changing();
    let Plan { from, to, before, after } = plan;
    let text = format!("{} {to} {before} {after}\n", from.unwrap_or(Oid::ZERO_SHA1));
    repo.root.replace(PLAN, text.as_bytes()).with_context(|| format!("cannot write {PLAN}"))?;
    carry_out(repo, lock, plan)
}

pub fn resume(repo: &Repo, lock: &SyncLock) -> Result<()> {
    let _changing = lock.changing();
    let text = match repo.root.read(PLAN, 256) {
        Err(Failure::Missing) => return Ok(repo.root.remove(sync_markers::APPLYING)?),
        read => read.map_err(io::Error::from)?.bytes,
    };
    let ids: Result<Vec<Oid>, _> =
        String::from_utf8_lossy(&text).split_whitespace().map(str::parse).collect();
    let ids = ids.ok().and_then(|ids| <[Oid; 4]>::try_from(ids).ok()).context("it is damaged");
    ids.and_then(|[from, to, before, after]| {
        carry_out(
            repo,
            lock,
            &Plan { from: Some(from).filter(|id| !id.is_zero()), to, before, after },
        )
    })
    .with_context(|| format!("cannot finish the interrupted sync in {PLAN}"))
}

fn carry_out(repo: &Repo, lock: &SyncLock, plan: &Plan) -> Result<()> {
    // If the owner has moved the branch since, the next merge starts from there.
    let is_due = repo.head()? == plan.from;
    if is_due || sync_markers::applying(&repo.root).is_some() {
        change_files(repo, plan)?;
    }
    if is_due {
        repo.move_branch(plan.from, plan.to)?;
    }
    if repo.head()? == Some(plan.to) {
        let mut changes =
            repo.changes(repo.tree(plan.from)?.as_ref(), repo.tree(Some(plan.to))?.as_ref())?;
        changes.retain(|path, _| repo::may_travel(path));
        repo.update_index(lock, &changes)?;
    }
    Ok(repo.root.remove(PLAN)?)
}

fn change_files(repo: &Repo, plan: &Plan) -> Result<()> {
    let _no_appends = ledger::Lock::take(&repo.root)?;
    let (before, after) = (repo.tree(Some(plan.before))?, repo.tree(Some(plan.after))?);
    let mut stage = Stage::new(repo)?;
    // The owner may save a file at any time, and that edit is merged in too.
    let prepare = |stage: &mut Stage, path: &[u8], wanted| -> Result<_> {
        let (stamp, on_disk) = (repo.root.stamp(path), work_tree::read(repo, path)?);
        let expected = repo::version_in(before.as_ref(), path);
        let version = resolve(repo, path, [expected, on_disk, wanted])?.version();
        Ok((stamp, (version != on_disk).then(|| stage.add(path, version)).transpose()?))
    };
    let mut steps = Vec::new();
    for (path, wanted) in repo.changes(before.as_ref(), after.as_ref())? {
        steps.push((prepare(&mut stage, &path, wanted)?, path, wanted));
    }
    // Removals first: a file may be giving way to a folder, or the other way round.
    steps.sort_by_key(|(_, _, wanted)| wanted.is_some());

    if !steps.iter().all(|(_, path, _)| ledger::is_ledger_path(path)) {
        repo.root.replace(sync_markers::APPLYING, b"")?;
    }
    for ((stamp, mut staged), path, wanted) in steps {
        if repo.root.stamp(&path) != stamp {
            staged = prepare(&mut stage, &path, wanted)?.1;
        }
        staged
            .map_or(Ok(()), |staged| stage.put(&path, &staged))
            .with_context(|| format!("cannot change {}", repo::as_path(&path).display()))?;
    }
    Ok(repo.root.remove(sync_markers::APPLYING)?)
}
