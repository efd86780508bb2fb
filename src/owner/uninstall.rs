//! `doss uninstall`: retires this device, and deletes its copy of the vault.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use doss_engine::dirs;
use doss_engine::vault::Vault;

use crate::sync::device::retire::Retirement;

const KEPT: &str = "the vault is kept (--force deletes it anyway)";

pub struct Uninstall {
    vault: Vault,
    /// The vault's folder, past any symlink.
    real: PathBuf,
    retirement: Retirement,
    force: bool,
    /// Whoever deactivates a device revokes its key.
    must_revoke: bool,
    /// What would be lost, a line for each. It is empty unless `force` is set.
    pub unsynced: Vec<String>,
}

impl Uninstall {
    /// Changes nothing. Without `force`, fails unless all of the owner's work is on the remote.
    pub fn plan(vault: Vault, force: bool) -> Result<Self> {
        let real = vault.path().canonicalize()?;
        let home = dirs::home().ok().and_then(|home| home.canonicalize().ok());
        ensure!(
            !home.is_some_and(|home| home.starts_with(&real)),
            "the vault's folder holds your home — delete its files yourself"
        );
        let (retirement, unsynced) = Retirement::begin(&vault);
        if !force {
            refuse_any(&unsynced).context(KEPT)?;
        }
        Ok(Self { vault, real, retirement, force, must_revoke: false, unsynced })
    }

    /// Ends the mounts, sends the ledger and deactivates this device.
    pub fn retire(&mut self, progress: impl Fn(String)) -> Result<()> {
        if !self.force {
            return self.leave_remote(&progress).context(KEPT);
        }
        self.end_mounts(&progress)?;
        let left = match self.retirement.may_push() {
            true => self.leave_remote(&progress),
            false => Err(anyhow!("nothing was sent to the remote")),
        };
        left.unwrap_or_else(|why| progress(still_has_access(&why)));
        Ok(())
    }

    /// Revokes this device's key, which is the last use of the network, and deletes the vault.
    pub fn delete(self, progress: impl Fn(String)) -> Result<()> {
        match self.must_revoke.then(|| self.retirement.revoke_key()) {
            Some(Err(why)) if self.force => progress(still_has_access(&why)),
            Some(revoked) => revoked.context(KEPT)?,
            None => {}
        }
        // An agent may have written while the network was in use.
        self.refuse_loss().context(KEPT)?;
        fs::remove_dir_all(&self.real)
            .with_context(|| format!("cannot delete {}", self.real.display()))?;
        if self.vault.path().is_symlink() {
            fs::remove_file(self.vault.path())?;
        }
        Ok(())
    }

    fn leave_remote(&mut self, progress: &impl Fn(String)) -> Result<()> {
        let may_act = self.retirement.send_ledger()?;
        // A device that is deactivated cannot sync, so all must be safe before that step.
        self.refuse_loss_but_for_new_reads()?;
        self.end_mounts(progress)?;
        match may_act {
            true => self.retirement.deactivate()?,
            false => {
                progress("this device was already deactivated, so it sends nothing more".into())
            }
        }
        self.must_revoke = may_act;
        self.refuse_loss()
    }

    /// A mount that still runs may have recorded a read since the ledger was sent.
    fn refuse_loss_but_for_new_reads(&self) -> Result<()> {
        if self.force { Ok(()) } else { refuse_any(&self.retirement.unsynced_files()?) }
    }

    fn refuse_loss(&self) -> Result<()> {
        if self.force { Ok(()) } else { refuse_any(&self.retirement.unsynced()?) }
    }

    #[cfg(target_os = "linux")]
    fn end_mounts(&self, progress: &impl Fn(String)) -> Result<()> {
        let is_this =
            |vault: &std::path::Path| vault.canonicalize().is_ok_and(|vault| vault == self.real);
        for service in crate::daemon::service::list()? {
            if is_this(&service.vault) {
                service.remove()?;
                progress(format!("removed the service {}", service.name));
            }
        }
        for unit in crate::daemon::service::template_instances()? {
            progress(format!(
                "{unit} is still enabled — if it serves this vault, run `systemctl --user disable \
                 --now {unit}`, or it will serve the next one at this path"
            ));
        }
        for mount in crate::daemon::registry::list()? {
            if is_this(&mount.record.vault) {
                mount.end()?;
                progress(format!("unmounted {}", mount.record.path.display()));
            }
        }
        Ok(())
    }

    #[cfg(not(target_os = "linux"))]
    fn end_mounts(&self, _: &impl Fn(String)) -> Result<()> {
        Ok(())
    }
}

fn refuse_any(unsynced: &[String]) -> Result<()> {
    ensure!(
        unsynced.is_empty(),
        "this is not shown to be on the remote — run `doss sync`, and move the rest elsewhere:\n  {}",
        unsynced.join("\n  ")
    );
    Ok(())
}

fn still_has_access(why: &anyhow::Error) -> String {
    format!(
        "warning: {why:#}; this device may still have access — run `doss deactivate` on another"
    )
}
