//! The ledger's side of a sync: its own commits, and files of any size.
//!
//! doss keeps a ledger file small, but the Go tool and format 1 did not. A large one is streamed,
//! and is sent after everything else. If the remote refuses it, it is taken back out of the commits
//! to be pushed, so that it never holds up a revocation or a new line.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use doss_engine::vault::{check, ledger};
use doss_gate::diagnostic::Code;
use git2::Oid;

use super::commit::{Committed, Scope};
use super::select::Candidates;
use crate::git::repo::{self, Changes, Upstream};
use crate::git::{changed, large};
use crate::sync::incoming::apply::MergePlan;
use crate::sync::incoming::rewrite;
use crate::sync::merging::resolve::resolve;
use crate::sync::remote::network;
use crate::sync::{SyncRun, Trigger, dated_subject};

/// Written when the remote refuses a large file, which is then not tried for [`RETRY_AFTER`].
const REFUSED: &str = "local/large-ledger-refused";
const RETRY_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

impl SyncRun {
    /// Commits new lines. Large files are only noted, while `large_ledgers` collects them.
    pub fn commit_ledger(&mut self, scope: Scope, committed: &mut Committed) -> Result<()> {
        let settled = ledger::settle(&self.repo.vault);
        let repo = &self.repo;
        let no_appends = ledger::Lock::take(&repo.root)?;
        let mut paths = changed::candidates(
            repo,
            &[ledger::FOLDER, ledger::LEGACY, ledger::texts::SYNCED].map(str::as_bytes),
        )?;
        let skipped = changed::skipped(repo, &[ledger::FOLDER], &paths)?;
        if let Some(waiting) = &mut self.large_ledgers {
            waiting.extend(paths.extract_if(.., |path| large::is_file(&repo.root, path, path)));
        }
        let changed = Candidates::new(repo, paths.iter().cloned());
        let problems =
            if paths.is_empty() { Vec::new() } else { check::paths(&repo.vault, &paths)? };
        let errors = Vec::from_iter(problems.iter().filter(|problem| problem.is_error()));
        let mut selection = changed.select(repo, &errors)?;
        let head = repo.tree(repo.head()?)?;
        ledger::spares::release(&repo.root, |path| {
            match ledger::is_ledger_path(path.as_bytes()) {
                true => !selection.left.contains(path.as_bytes()),
                false => repo::version_in(head.as_ref(), path.as_bytes()).is_some(),
            }
        })?;
        drop(no_appends);
        selection.leave_skipped(skipped);

        // Only the owner's own sync may take lines out of the record. Any other adds to it.
        for problem in
            problems.iter().filter(|it| it.code == Code::WarnLedger && scope != Scope::Sound)
        {
            let path = problem.path.as_bytes();
            if let Some(version) = selection.changes.get_mut(path) {
                let versions = [None, *version, repo::version_in(head.as_ref(), path)];
                *version = resolve(repo, path, versions)?.version();
            }
        }
        drop(head);
        self.commit_selection(selection, &dated_subject(), committed).and(settled)
    }

    /// Commits and pushes the large files that waited for the rest of the sync.
    pub fn send_large_ledgers(&mut self, scope: Scope, committed: &mut Committed) -> Result<()> {
        let Some(waiting) = self.large_ledgers.take().filter(|paths| !paths.is_empty()) else {
            return Ok(());
        };
        let refused = self.repo.vault.path().join(REFUSED).metadata().and_then(|it| it.modified());
        let why = if refused.is_ok_and(|at| at + RETRY_AFTER > SystemTime::now()) {
            format!("the remote refused it; to try again within a day, delete {REFUSED}")
        } else if self.trigger == Trigger::SessionEnd {
            "it is too large for a hook's time; run `doss sync`".to_owned()
        } else {
            self.commit_ledger(scope, committed)?;
            return self.exchange();
        };
        self.warnings.push(format!("not synced: {} — {why}", repo::listed(&waiting)));
        committed.left.extend(waiting);
        Ok(())
    }

    /// After a push of `ours` has failed: pushes the same changes without any to a large ledger
    /// file, as one commit, and moves the branch there. False if that is no different or fails too.
    pub fn push_without_large_ledgers(
        &mut self,
        upstream: &Upstream,
        theirs: Option<Oid>,
        ours: Oid,
    ) -> Result<bool> {
        let repo = &self.repo;
        let is_unmoved = repo.head()? == Some(ours);
        let Some(theirs) = theirs.filter(|_| is_unmoved) else { return Ok(false) };
        let (their_tree, our_tree) = (repo.tree(Some(theirs))?, repo.tree(Some(ours))?);
        let mut undone = Changes::new();
        for (path, version) in repo.changes(their_tree.as_ref(), our_tree.as_ref())? {
            if version.is_some_and(|version| large::is_blob(repo, &path, version)) {
                undone.insert(path.clone(), repo::version_in(their_tree.as_ref(), &path));
            }
        }
        if undone.is_empty() || !network::answers(repo, upstream, &self.timeout) {
            return Ok(false);
        }
        let tree = repo.edited(our_tree.as_ref(), &undone)?;
        drop((their_tree, our_tree));
        let body = "The commits that could not be pushed, without the ledger's large files.";
        let to = rewrite::replant(repo, ours, tree, theirs, body)?;
        if to != theirs && self.push_branch(upstream, Some(theirs), to).is_err() {
            return Ok(false);
        }
        repo.root.replace(REFUSED, b"")?;
        // No file changes: the lines stay on disk.
        self.apply(MergePlan { from: Some(ours), to, before: tree, after: tree })?;
        self.warnings.push(format!(
            "not synced: {} — the remote does not take so large a file; all else was pushed as one \
             commit, and the commits that held it are under {}",
            repo::listed(undone.keys()),
            rewrite::KEPT
        ));
        Ok(true)
    }
}
