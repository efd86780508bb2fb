//! This device's own record.

use std::fmt;

use doss_engine::vault::devices::{self, Device};

use crate::sync::git::repo::Repo;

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
