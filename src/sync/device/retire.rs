//! This device leaves the vault: the part of `doss uninstall` that involves git and the remote.

use anyhow::{Context, Result};
use doss_engine::vault::{Vault, ledger};

use super::deactivation;
use super::unsynced::{Records, RemoteHistory};
use crate::git::repo::Repo;
use crate::sync::outgoing::commit::Scope;
use crate::sync::remote::{encrypted, keys};
use crate::sync::this_device::{self, Deactivated};
use crate::sync::{SyncRun, Trigger};

/// Set in git's configuration once this device has begun to deactivate itself.
const RETIRING: &str = "doss.retiring";

/// The steps, in their order. Each may be run again after a failure.
pub struct Retirement {
    vault: Vault,
    /// `None` if the remote could not be asked.
    remote: Option<RemoteHistory>,
}

impl Retirement {
    /// Fetches, and lists what would be lost. The ledger is left out: it is sent next.
    pub fn begin(vault: &Vault) -> (Self, Vec<String>) {
        let mut this = Self { vault: vault.clone(), remote: None };
        let mut lost = Vec::new();
        let listed = Repo::inspect(vault).and_then(|repo| {
            this.remote =
                RemoteHistory::fetch(&repo).map_err(|why| lost.push(format!("{why:#}"))).ok();
            let last_fetched = RemoteHistory::as_last_fetched(&repo);
            let remote = this.remote.as_ref().or(last_fetched.as_ref());
            remote.map_or(Ok(Vec::new()), |remote| remote.lacks(&repo, Records::Skip))
        });
        lost.extend(listed.unwrap_or_else(|why| vec![format!("{why:#}")]));
        lost.extend(encrypted::upkeep::last_key_warning(vault));
        (this, lost)
    }

    /// Whether the next steps can reach the remote, and would push none of the owner's commits.
    pub fn may_push(&self) -> bool {
        let has_only_records = |repo: Repo| {
            let theirs = repo.tip(&repo.upstream()?.tracking_ref()).ok()?;
            let head = repo.head().ok()?;
            Some(repo.adds_only_ledger(head, theirs).ok()? || repo.setting(RETIRING).is_some())
        };
        self.remote.is_some()
            && Repo::inspect(&self.vault).ok().and_then(has_only_records) == Some(true)
    }

    /// Pushes the ledger, with the reads that are still in the journal. Returns false, and sends
    /// nothing, if another device has deactivated this one.
    pub fn send_ledger(&self) -> Result<bool> {
        let mut session = SyncRun::begin(&self.vault, Trigger::Command)?;
        if is_deactivated_on_remote(&session.repo)? {
            return Ok(session.repo.setting(RETIRING).is_some());
        }
        let scope =
            if session.repo.setting(RETIRING).is_some() { Scope::Records } else { Scope::Ledger };
        session.commit(scope, &crate::sync::dated_subject())?;
        session.exchange().map(|()| true)
    }

    /// Marks this device's record and pushes it, with any last ledger lines.
    pub fn deactivate(&self) -> Result<()> {
        let mut session = SyncRun::begin(&self.vault, Trigger::Command)?;
        match this_device::record(&session.repo) {
            Some(device) if !is_deactivated_on_remote(&session.repo)? => {
                session.repo.set(RETIRING, "true")?;
                deactivation::mark_deactivated(&mut session, &device)
            }
            _ => Ok(()),
        }
    }

    pub fn revoke_key(&self) -> Result<()> {
        let device = this_device::record(&Repo::inspect(&self.vault)?);
        device.map_or(Ok(()), |device| keys::revoke(&device, None).map(drop))
    }

    /// Lists what would be lost now, with the reads in the journal. This uses no network.
    pub fn unsynced(&self) -> Result<Vec<String>> {
        ledger::settle(&self.vault)?;
        self.unsynced_files()
    }

    /// The same without the journal.
    pub fn unsynced_files(&self) -> Result<Vec<String>> {
        let remote = self.remote.as_ref().context("the remote could not be asked")?;
        remote.lacks(&Repo::inspect(&self.vault)?, Records::Include)
    }
}

fn is_deactivated_on_remote(repo: &Repo) -> Result<bool> {
    let upstream = repo.upstream().context("the vault has no remote")?;
    match this_device::refuse_if_deactivated_in(repo, repo.tip(&upstream.tracking_ref())?) {
        Err(error) if error.is::<Deactivated>() => Ok(true),
        other => other.map(|()| false),
    }
}
