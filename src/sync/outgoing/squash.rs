//! Keeps what a serve-only device pushes to what the others accept.

use anyhow::{Context, Result};
use git2::Oid;

use crate::git::repo::{self, Changes, Repo};
use crate::sync::incoming::apply::MergePlan;
use crate::sync::policies::{self, POLICY};
use crate::sync::remote::encrypted;
use crate::sync::remote::encrypted::serve_only::{check_commits, may_send};
use crate::sync::{SyncRun, dated_subject};

impl SyncRun {
    /// On a serve-only device, turns the unpushed commits into one that the others accept. The rest
    /// of their changes stay in the files.
    pub(super) fn keep_to_serve_only(&mut self, theirs: Option<Oid>) -> Result<()> {
        let repo = &self.repo;
        let Some((ours, theirs)) = repo.head()?.zip(theirs).filter(|(a, b)| a != b) else {
            return Ok(());
        };
        let Some(id) = encrypted::serve_only_id(repo)? else { return Ok(()) };
        if check_commits(repo, &id, theirs, ours).is_ok() {
            return Ok(());
        }
        let (tree, to, left) =
            squash(repo, &id, theirs, ours).context("cannot pick what to send")?;
        if !left.is_empty() {
            self.warnings.push(format!(
                "not sent, since this device only serves: {} — make the change on another device",
                repo::listed(&left)
            ));
        }
        self.apply(MergePlan { from: Some(ours), to, before: tree, after: tree })
    }
}

/// Returns the tree, its commit, and the paths whose changes it lacks.
fn squash(repo: &Repo, id: &str, theirs: Oid, ours: Oid) -> Result<(Oid, Oid, Vec<Vec<u8>>)> {
    let (on, base) = (repo.git.find_commit(theirs)?, repo.tree(Some(theirs))?);
    let (mut sent, mut left) = (Changes::new(), Vec::new());
    for (path, mut version) in repo.changes(base.as_ref(), repo.tree(Some(ours))?.as_ref())? {
        if !may_send(repo, id, &on, &path, version)? {
            left.push(path.clone());
            let both =
                repo::version_in(base.as_ref(), &path).zip(version).filter(|_| path == POLICY);
            let Some((old, new)) = both else { continue };
            version = policies::lower(repo, old, new)?;
            if !may_send(repo, id, &on, &path, version)? {
                continue;
            }
        }
        sent.insert(path, version);
    }
    let tree = repo.edited(base.as_ref(), &sent)?;
    match tree == on.tree_id() {
        true => Ok((tree, theirs, left)),
        false => Ok((tree, repo.write_commit(tree, &[theirs], &dated_subject())?, left)),
    }
}
