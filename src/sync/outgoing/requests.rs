//! Commits new requests, which a background sync sends though it leaves the owner's edits alone.

use anyhow::Result;
use doss_engine::vault::{check, requests};

use super::commit::Committed;
use super::select::Candidates;
use crate::git::{changed, repo};
use crate::sync::{SyncRun, dated_subject};

impl SyncRun {
    /// A request that was edited or removed, and any other note in the folder, is the owner's doing.
    /// Requests disclose nothing, so the pre-commit hook is not asked.
    pub fn commit_requests(&mut self, committed: &mut Committed) -> Result<()> {
        let repo = &self.repo;
        if repo.root.stat(requests::FOLDER).is_err() {
            return Ok(());
        }
        let head = repo.tree(repo.head()?)?;
        let waiting = requests::waiting(&repo.root)?;
        let mut paths = changed::candidates(repo, &[requests::FOLDER.as_bytes()])?;
        paths.retain(|path| {
            repo::version_in(head.as_ref(), path).is_none()
                && waiting.iter().any(|request| request.path().as_bytes() == path)
        });
        drop(head);
        if paths.is_empty() {
            return Ok(());
        }
        let changed = Candidates::new(repo, paths.iter().cloned());
        let problems = check::paths(&repo.vault, &paths)?;
        let faults = Vec::from_iter(problems.iter().filter(|problem| problem.is_error()));
        let selection = changed.select(repo, &faults)?;
        self.commit_selection(selection, &dated_subject(), committed)
    }
}
