//! Devices joining and leaving a vault.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use git2::Oid;
use jiff::Timestamp;

use super::commit::{self, Scope};
use super::repo::{self, Repo};
use super::{Occasion, Session, keys};
use crate::disclosure::view::rfc3339;
use crate::vault::devices::{self, Device, Registry};
use crate::vault::{Vault, ledger};

#[derive(Debug)]
pub struct Deactivated;

pub(super) fn this_device(repo: &Repo) -> Option<Device> {
    let id = devices::known_id(repo.vault.path(), &repo.root)?;
    Device::read(&repo.root, &format!("{id}.yaml")).ok()
}

/// Writes this device's record, unless there is one. Returns its id.
pub(super) fn register(repo: &Repo) -> Result<String> {
    let id = devices::this_id(repo.vault.path(), &repo.root)?;
    if repo.root.stat(devices::path_of(&id)).is_err() {
        let label =
            Some(devices::hostname()).filter(|name| !name.trim().is_empty()).unwrap_or(id.clone());
        let registered_at = rfc3339(Timestamp::now());
        Device { id: id.clone(), label, active: true, registered_at, ..Device::default() }
            .write(&repo.root)?;
    }
    Ok(id)
}

/// Goes by the last commit too, so that deleting the record is no way back in.
pub(super) fn refuse_if_deactivated(repo: &Repo) -> Result<()> {
    ensure!(this_device(repo).is_none_or(|device| device.active), Deactivated);
    refuse_if_deactivated_in(repo, repo.head()?)
}

pub(super) fn refuse_if_deactivated_in(repo: &Repo, commit: Option<Oid>) -> Result<()> {
    let Some(id) = devices::known_id(repo.vault.path(), &repo.root) else { return Ok(()) };
    let record = repo::version_in(repo.tree(commit)?.as_ref(), devices::path_of(&id).as_bytes());
    let Some(record) = record else { return Ok(()) };
    let device = Device::parse(&format!("{id}.yaml"), &repo.bytes(record)?);
    ensure!(!device.is_ok_and(|device| !device.active), Deactivated);
    Ok(())
}

/// Shuts another device out. False if it had no deploy key to revoke.
pub fn deactivate(vault: &Vault, id: &str) -> Result<bool> {
    let mut session = Session::begin(vault, Occasion::Command)?;
    refuse_if_deactivated(&session.repo)?;
    if devices::known_id(vault.path(), &session.repo.root).as_deref() == Some(id) {
        bail!("{id} is this device — to retire it, run `doss uninstall`");
    }
    if !commit::candidates(&session.repo, &[])?.iter().all(|path| ledger::is_ledger_path(path)) {
        bail!("the vault has changes that are not synced — run `doss sync` first");
    }
    // Only the remote knows whether this device may still act, and which key the other one has.
    if let Some(upstream) = session.repo.upstream() {
        session.pull(&upstream).context("nothing was changed")?;
        refuse_if_deactivated(&session.repo)?;
    }
    let registry = Registry::read(&session.repo.root);
    let device = registry
        .get(id)
        .with_context(|| format!("no device `{id}` — `doss devices` lists them"))?;
    ensure!(device.active, "{id} is already deactivated");
    let revoked = keys::revoke(device, None)?;
    record_deactivation(&mut session, device).with_context(|| {
        format!(
            "{id} is deactivated here, but other devices do not know until `doss sync` succeeds"
        )
    })?;
    Ok(revoked)
}

/// Sends out the last ledger lines, deactivates this device and revokes its key. It may be run
/// again after a failure. Fails with [`Deactivated`] if the remote already has it deactivated.
pub fn retire(vault: &Vault) -> Result<()> {
    let mut session = Session::begin(vault, Occasion::Command)?;
    let Some(device) = this_device(&session.repo) else {
        session.commit(Scope::Ledger, &super::dated_subject())?;
        return session.exchange();
    };
    let upstream = session.repo.upstream().context("the vault has no remote")?;
    let known = |session: &Session| {
        refuse_if_deactivated_in(&session.repo, session.repo.tip(&upstream.tracking_ref())?)
    };
    // Reaching the remote first keeps a device that is merely offline from sealing itself.
    let told =
        known(&session).and_then(|()| session.pull(&upstream)).and_then(|()| known(&session));
    match told {
        Ok(()) => record_deactivation(&mut session, &device)?,
        // Whoever deactivated it revoked the key, unless that was this device itself.
        Err(error) if error.is::<Deactivated>() && session.repo.setting(RETIRING).is_some() => {}
        Err(error) => return Err(error),
    }
    keys::revoke(&device, None).map(drop)
}

/// Set in git's configuration once this device has begun to deactivate itself.
const RETIRING: &str = "doss.retiring";

fn record_deactivation(session: &mut Session, device: &Device) -> Result<()> {
    if this_device(&session.repo).is_some_and(|this| this.id == device.id) {
        session.repo.set(RETIRING, "true")?;
    }
    if device.active {
        let deactivated_at = rfc3339(Timestamp::now());
        Device { active: false, deactivated_at, ..device.clone() }.write(&session.repo.root)?;
    }
    session.commit(Scope::Records, &format!("doss: deactivate device {}", device.id))?;
    session.exchange()
}

impl fmt::Display for Deactivated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("this device is deactivated — to use it again, attach a fresh copy with `doss init --from`")
    }
}

impl std::error::Error for Deactivated {}
