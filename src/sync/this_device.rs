//! This device's own record, and whether it may still act.

use std::fmt;

use anyhow::{Result, ensure};
use doss_engine::vault::devices::{self, Device};
use doss_engine::view::rfc3339;
use git2::Oid;
use jiff::Timestamp;

use crate::git::repo::{self, Repo};

/// The error of any command that a deactivated device may not run.
#[derive(Debug)]
pub struct Deactivated;

/// `None` if there is none, or it has a fault.
pub fn record(repo: &Repo) -> Option<Device> {
    let id = devices::known_id(repo.vault.path(), &repo.root)?;
    Device::read(&repo.root, &format!("{id}.yaml")).ok()
}

impl fmt::Display for Deactivated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("this device is deactivated — to use it again, attach a fresh copy with `doss init --from`")
    }
}

impl std::error::Error for Deactivated {}

/// Writes this device's record, unless there is one with its format mark. Returns its id.
pub fn register(repo: &Repo) -> Result<String> {
    let id = devices::this_id(repo.vault.path(), &repo.root)?;
    let unmarked = if repo.root.stat(devices::path_of(&id)).is_err() {
        let label =
            Some(devices::hostname()).filter(|name| !name.trim().is_empty()).unwrap_or(id.clone());
        let registered_at = rfc3339(Timestamp::now());
        Some(Device { id: id.clone(), label, active: true, registered_at, ..Device::default() })
    } else {
        let record = Device::read(&repo.root, &format!("{id}.yaml")).ok();
        record.filter(|device| device.active && device.format != devices::FORMAT)
    };
    if let Some(device) = unmarked {
        Device { format: devices::FORMAT, ..device }.write(&repo.root)?;
    }
    Ok(id)
}

/// Whether this device's committed record names an older format than it reads.
pub fn was_upgraded(repo: &Repo) -> Result<bool> {
    Ok(record_in(repo, repo.head()?)?.is_some_and(|device| device.format < devices::FORMAT))
}

/// Also reads the last commit, so that deleting the record does not reactivate the device.
pub fn refuse_if_deactivated(repo: &Repo) -> Result<()> {
    ensure!(record(repo).is_none_or(|device| device.active), Deactivated);
    refuse_if_deactivated_in(repo, repo.head()?)
}

pub fn refuse_if_deactivated_in(repo: &Repo, commit: Option<Oid>) -> Result<()> {
    ensure!(record_in(repo, commit)?.is_none_or(|device| device.active), Deactivated);
    Ok(())
}

/// This device's record in a commit, unless it has a fault.
fn record_in(repo: &Repo, commit: Option<Oid>) -> Result<Option<Device>> {
    let Some(id) = devices::known_id(repo.vault.path(), &repo.root) else { return Ok(None) };
    let record = repo::version_in(repo.tree(commit)?.as_ref(), devices::path_of(&id).as_bytes());
    let bytes = record.map(|record| repo.bytes(record)).transpose()?;
    Ok(bytes.and_then(|bytes| Device::parse(&format!("{id}.yaml"), &bytes).ok()))
}
