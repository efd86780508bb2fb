//! Saves the policy: one update at a time, atomically, and never over someone else's edit.

use std::fs::File;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use doss_engine::vault::folder::{Failure, Folder};
use doss_engine::vault::save::{self, Read};
use doss_engine::vault::{Sealed, Vault, policy_lock};
use doss_gate::policy::{self, PATH};

use crate::edit::PolicyFile;

const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
const SAVE_TIMEOUT: Duration = Duration::from_secs(3);

pub struct PolicyUpdate {
    pub(super) root: Folder,
    /// The policy as it was found.
    pub file: PolicyFile,
    /// `None` in a dry run, which writes nothing at all.
    lock: Option<File>,
}

impl PolicyUpdate {
    /// Fails with [`Sealed`] if the policy is faulty. Any other seal does not stand in the way of a
    /// revocation.
    pub fn open(vault: &Vault, dry_run: bool) -> Result<Self> {
        let root = vault.root()?;
        let lock = (!dry_run).then(|| policy_lock::take(&root, LOCK_TIMEOUT)).transpose();
        let lock = lock.with_context(|| format!("cannot take the lock on {PATH}"))?;
        let file = PolicyFile::parse(finished_save(&root)?).map_err(Sealed)?;
        Ok(Self { root, file, lock })
    }

    pub fn is_dry_run(&self) -> bool {
        self.lock.is_none()
    }

    pub fn save(&self, new: &PolicyFile) -> Result<()> {
        self.replace(&self.file, new)
    }

    /// Lets the next update begin, and gives back the policy as it was found.
    pub fn finish(self) -> PolicyFile {
        self.file
    }

    pub(super) fn replace(&self, old: &PolicyFile, new: &PolicyFile) -> Result<()> {
        if self.is_dry_run() || new.bytes == old.bytes {
            return Ok(());
        }
        let is_unchanged = match self.root.read_save(PATH, policy::MAX_BYTES) {
            Read::Whole(contents) | Read::Unproven { contents, .. } => contents.bytes == old.bytes,
            _ => false,
        };
        ensure!(is_unchanged, "another program changed {PATH} meanwhile — run this again");
        self.root.replace(PATH, &new.bytes).with_context(|| format!("cannot write {PATH}"))
    }
}

/// Saving half a policy back would lose the rest of it for good.
fn finished_save(root: &Folder) -> Result<Vec<u8>> {
    let started = Instant::now();
    loop {
        let failure = match root.read_save(PATH, policy::MAX_BYTES) {
            Read::Whole(contents) => return Ok(contents.bytes),
            Read::Unproven { contents, age } if age >= save::QUIET => return Ok(contents.bytes),
            Read::Missing => Failure::Missing,
            Read::Refused(failure) => failure,
            _ if started.elapsed() < SAVE_TIMEOUT => {
                std::thread::sleep(Duration::from_millis(20));
                continue;
            }
            _ => bail!("another program is writing {PATH} — run this again when it is done"),
        };
        return Err(Sealed(failure.diagnostic(PATH).into()).into());
    }
}
