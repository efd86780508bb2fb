//! Keeps the vaults of an owner's devices in step, over one git remote.
//!
//! A sync commits what is sound, fetches, merges in memory, and only then changes the work tree,
//! in one step that readers wait out. It never checks out an older state, and it can be killed at
//! any point. The network is touched under no lock that a reader needs.

mod address;
mod apply;
mod clone;
mod commit;
mod github;
mod idle;
mod key_restore;
mod keys;
mod lock;
pub mod membership;
mod merge;
mod network;
pub mod periodic;
mod prior_files;
mod program;
mod repo;
mod resolve;
pub mod retire;
pub mod setup;
mod ssh;
mod status;
pub mod stop_hook;
mod this_device;
mod unsynced;
mod work_tree;

use anyhow::{Context, Result, bail};
use jiff::{Timestamp, ZonedDateTime};

pub use address::{Address, Token};
pub use key_restore::sync_restoring_key;
pub use status::{RemoteStatus, lost_folder_grants, status};

use crate::disclosure::diagnostic::Diagnostic;
use crate::disclosure::policy;
use crate::vault::check::{self, Checked};
use crate::vault::{Vault, ledger, sync_markers};
use commit::Scope;
use lock::SyncLock;
use repo::{Repo, Upstream};

/// How often to merge again when another device pushes first.
const PUSH_ATTEMPTS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    /// The owner is there, to answer git's questions and to mend a conflict.
    Command,
    /// An agent's stop hook.
    SessionEnd,
    /// A mount's timer. It commits nothing but the ledger.
    Background,
}

pub struct Outcome {
    pub committed: bool,
    pub has_remote: bool,
    /// The vault after the sync. A sync in the background does not check it.
    pub checked: Option<Checked>,
    /// What went wrong between the commit and the push.
    pub exchange: Result<()>,
    pub warnings: Vec<String>,
}

impl Outcome {
    pub fn faults(&self) -> Vec<&Diagnostic> {
        let problems = self.checked.iter().flat_map(|checked| &checked.problems);
        problems.filter(|problem| problem.is_error()).collect()
    }
}

pub fn run(vault: &Vault, occasion: Occasion) -> Result<Outcome> {
    let mut session = Session::begin(vault, occasion)?;
    membership::refuse_if_deactivated(&session.repo)?;
    let (scope, subject) = match occasion {
        Occasion::Command => (Scope::Sound, dated_subject()),
        Occasion::SessionEnd => (Scope::Sound, "doss sync (session end)".to_owned()),
        Occasion::Background => (Scope::Ledger, dated_subject()),
    };
    if occasion != Occasion::Background {
        membership::register(&session.repo)?;
        keys::ensure(&session.repo, None)?;
    }
    let has_remote = session.repo.upstream().is_some();
    // A commit that fails must not keep out a revocation.
    let committed = session.commit(scope, &subject);
    let before = session.repo.head()?;
    let exchange = session.exchange();
    let commit::Committed { made, mut checked } = committed?;
    if checked.is_some() && session.repo.head()? != before {
        checked = Some(check::everything(vault)?);
    }
    Ok(Outcome { committed: made, has_remote, checked, exchange, warnings: session.warnings })
}

fn dated_subject() -> String {
    format!("doss sync: {}", ZonedDateTime::now().strftime("%Y-%m-%d %H:%M"))
}

/// One process's turn at the repository.
struct Session {
    repo: Repo,
    lock: SyncLock,
    occasion: Occasion,
    /// Files that were changed here and elsewhere, and now wait for the owner.
    conflicts: Vec<String>,
    warnings: Vec<String>,
}

impl Session {
    /// Waits for other syncs, and finishes the work of one that was killed.
    fn begin(vault: &Vault, occasion: Occasion) -> Result<Self> {
        let lock = SyncLock::take(vault)?;
        let repo = Repo::open(vault)?;
        apply::resume(&repo, &lock)?;
        Ok(Self { repo, lock, occasion, conflicts: Vec::new(), warnings: Vec::new() })
    }

    fn commit(&mut self, scope: Scope, subject: &str) -> Result<commit::Committed> {
        ledger::settle(&self.repo.vault)?;
        commit::commit(&self.repo, &self.lock, scope, subject, &mut self.warnings)
    }

    /// Pulls and pushes, if there is a remote.
    fn exchange(&mut self) -> Result<()> {
        let Some(upstream) = self.repo.upstream() else {
            return Ok(self.repo.root.remove(sync_markers::BLOCKED)?);
        };
        let started = Timestamp::now();
        let pushed = self.pull(&upstream).and_then(|()| self.push(&upstream));
        if pushed.is_ok() {
            periodic::note_success(&self.repo.root, started)?;
        }
        if !self.conflicts.is_empty() {
            self.warnings.extend(pushed.err().map(|error| format!("{error:#}")));
            bail!(
                "pull hit a conflict in {} — each holds both devices' edits; keep what is right, \
                 then run `doss sync`",
                self.conflicts.join(", ")
            );
        }
        pushed
    }

    fn pull(&mut self, upstream: &Upstream) -> Result<()> {
        network::fetch(&self.repo, upstream, self.occasion)?;
        let Some(theirs) = self.repo.tip(&upstream.tracking_ref())? else {
            return Ok(self.repo.root.remove(sync_markers::BLOCKED)?);
        };
        let applied = merge::plan(&self.repo, theirs, self.occasion).and_then(|plan| {
            let Some((plan, conflicts)) = plan else { return Ok(()) };
            apply::apply(&self.repo, &self.lock, &plan)?;
            self.conflicts.extend(conflicts);
            Ok(())
        });
        match &applied {
            Ok(()) => self.repo.root.remove(sync_markers::BLOCKED)?,
            // What could not be applied may be a revocation, unless it is only ledger lines.
            Err(error) if !self.repo.adds_only_ledger(Some(theirs), self.repo.head()?)? => {
                self.repo.root.replace(sync_markers::BLOCKED, format!("{error:#}\n").as_bytes())?;
            }
            Err(_) => {}
        }
        applied
    }

    fn push(&mut self, upstream: &Upstream) -> Result<()> {
        let mut attempts = 1..;
        loop {
            let theirs = self.repo.tip(&upstream.tracking_ref())?;
            membership::refuse_if_deactivated_in(&self.repo, theirs)?;
            let Some(ours) = self.repo.head()?.filter(|ours| Some(*ours) != theirs) else {
                return self.repo.track(upstream);
            };
            self.refuse_facts_ahead_of_policy(theirs, ours)?;
            let Err(error) = network::push(&self.repo, upstream, ours, self.occasion) else {
                return self.repo.track(upstream);
            };
            let overtaken = attempts.next() < Some(PUSH_ATTEMPTS)
                && self.pull(upstream).is_ok()
                && self.repo.tip(&upstream.tracking_ref())? != theirs;
            if !overtaken {
                return Err(error).context("push failed");
            }
        }
    }

    /// The rule that hides a new fact may be in the part of the policy that is not committed.
    fn refuse_facts_ahead_of_policy(
        &self,
        theirs: Option<git2::Oid>,
        ours: git2::Oid,
    ) -> Result<()> {
        let (theirs, ours) = (self.repo.tree(theirs)?, self.repo.tree(Some(ours))?);
        let path = policy::PATH.as_bytes();
        let changes = self.repo.changes(theirs.as_ref(), ours.as_ref())?;
        if changes.iter().any(|(path, version)| path.starts_with(b"self/") && version.is_some())
            && !repo::same(
                work_tree::read(&self.repo, path)?,
                repo::version_in(ours.as_ref(), path),
            )
        {
            bail!(
                "push held: facts wait until policy.yaml is committed — mend it, then run `doss sync`"
            );
        }
        Ok(())
    }
}
