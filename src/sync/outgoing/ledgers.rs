//! The ledger's side of a sync: its own commits, and files of any size.
//!
//! doss keeps a ledger file small, but the Go tool and format 1 did not. A large one is streamed,
//! and is sent after everything else. If the remote refuses it, it is taken back out of the commits
//! to be pushed, so that it never holds up a revocation or a new line.

use std::io;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use doss_engine::vault::folder::Folder;
use doss_engine::vault::{check, ledger};
use doss_gate::diagnostic::Code;
use git2::{ObjectType, Oid};
use rustix::fs::{FileType, OFlags};

use super::commit::{Committed, Scope};
use super::select::Changed;
use crate::sync::git::repo::{self, Changes, Repo, Upstream, Version};
use crate::sync::git::timeout::Timeout;
use crate::sync::git::{changed, program};
use crate::sync::incoming::apply::Plan;
use crate::sync::incoming::resolve::resolve;
use crate::sync::incoming::rewrite;
use crate::sync::remote::network;
use crate::sync::{SyncRun, Trigger, dated_subject};

const LARGE: u64 = 16 << 20;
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
            waiting.extend(paths.extract_if(.., |path| is_large_file(&repo.root, path, path)));
        }
        let changed = Changed::new(repo, paths.iter().cloned());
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
            if version.is_some_and(|version| is_large_blob(repo, &path, version)) {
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
        self.apply(Plan { from: Some(ours), to, before: tree, after: tree })?;
        self.warnings.push(format!(
            "not synced: {} — the remote does not take so large a file; all else was pushed as one \
             commit, and the commits that held it are under {}",
            repo::listed(undone.keys()),
            rewrite::KEPT
        ));
        Ok(true)
    }
}

/// Whether the file `name` in `folder`, which is or was at `path`, is too large to hold in memory.
pub fn is_large_file(folder: &Folder, name: &[u8], path: &[u8]) -> bool {
    ledger::is_ledger_path(path)
        && folder.stat(name).is_ok_and(|stat| {
            FileType::from_raw_mode(stat.st_mode).is_file() && stat.st_size as u64 > LARGE
        })
}

pub fn is_large_blob(repo: &Repo, path: &[u8], version: Version) -> bool {
    let size = || repo.git.odb()?.read_header(version.id).map(|(size, _)| size as u64);
    ledger::is_ledger_path(path) && size().is_ok_and(|size| size > LARGE)
}

/// Stores a large file as it is, a piece at a time.
pub fn store_large(repo: &Repo, folder: &Folder, name: &[u8]) -> Result<Version> {
    let mut file = folder.open(name, OFlags::RDONLY).map_err(io::Error::from)?;
    let (len, objects) = (file.metadata()?.len(), repo.git.odb()?);
    // Hashing is far quicker than compressing, and git mostly has these contents already.
    let mut id = ledger::blob_id(&file, len)?;
    if !objects.exists(id) {
        let mut blob = objects.writer(usize::try_from(len)?, ObjectType::Blob)?;
        let mut pieces = io::BufReader::with_capacity(1 << 20, io::Read::take(&mut file, len));
        io::copy(&mut pieces, &mut blob)?;
        id = blob.finalize()?;
    }
    Ok(Version { id, mode: repo::FILE })
}

/// Writes a large blob to `file`. The `git` program streams it, where libgit2 would load it whole.
pub fn write_large(repo: &Repo, version: Version, file: &std::fs::File) -> Result<()> {
    let mut git = program::git();
    git.current_dir(repo.vault.path()).args(["cat-file", "blob", &version.id.to_string()]);
    let timeout = Timeout::of(Trigger::Command);
    program::run_between(&mut git, Stdio::null(), file.try_clone()?, &timeout)
}
