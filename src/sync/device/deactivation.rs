//! Shuts another device out.

use anyhow::{Context, Result, anyhow, bail};
use doss_engine::vault::devices::{self, Device, Registry};
use doss_engine::vault::{Vault, git};
use doss_engine::view::rfc3339;
use jiff::Timestamp;

use crate::sync::outgoing::commit::Scope;
use crate::sync::remote::{encrypted, keys};
use crate::sync::{SyncRun, Trigger, this_device};

/// Shuts another device out. Returns whether it had a deploy key.
///
/// The record is marked and pushed first, and the key is revoked even if that fails. For a device
/// that is marked already, this only revokes the key.
pub fn deactivate(vault: &Vault, id: &str) -> Result<bool> {
    let mut session = SyncRun::begin(vault, Trigger::Command)?;
    this_device::refuse_if_deactivated(&session.repo)?;
    encrypted::refuse_if_serve_only(&session.repo)?;
    if devices::known_id(vault.path(), &session.repo.root).as_deref() == Some(id) {
        bail!("{id} is this device — to retire it, run `doss uninstall`");
    }
    // Only the remote knows whether this device may still act, and which key the other one has.
    if let Some(upstream) = session.repo.upstream() {
        session.pull(&upstream).context("nothing was changed")?;
        this_device::refuse_if_deactivated(&session.repo)?;
    }
    let registry = Registry::read(&session.repo.root);
    let device = registry
        .get(id)
        .with_context(|| format!("no device `{id}` — `doss devices` lists them"))?;
    let was_pending = session.repo.setting(&unrevoked_key(id)).is_some();
    let has_key = device.deploy_key_id != 0;
    if has_key && device.active {
        session.repo.set(&unrevoked_key(id), "true")?;
    }
    let pushed = if device.active { mark_deactivated(&mut session, device) } else { Ok(()) };
    let revoked = keys::revoke(device, None);
    if revoked.is_ok() && session.repo.setting(&unrevoked_key(id)).is_some() {
        session.repo.git.config()?.remove(&unrevoked_key(id))?;
    }
    let not_pushed = "other devices do not know until `doss sync` succeeds";
    let retry = format!("its key may still work — run `doss deactivate {id}` again");
    match (pushed, revoked) {
        (Ok(()), Ok(false)) if !device.active && !was_pending => {
            bail!("{id} is already deactivated")
        }
        (Ok(()), Ok(_)) => Ok(has_key),
        (Ok(()), Err(key)) => Err(anyhow!("{key:#}; {id} is deactivated, but {retry}")),
        (Err(push), Ok(_)) => {
            Err(push.context(format!("{id} is deactivated here, but {not_pushed}")))
        }
        (Err(push), Err(key)) => {
            bail!("{push:#}; {key:#}; {id} is deactivated here, but {not_pushed}, and {retry}")
        }
    }
}

/// What the owner must still do about a device that was just deactivated.
pub fn left_to_do(vault: &Vault, id: &str, had_deploy_key: bool) -> Result<Option<String>> {
    let access = (!had_deploy_key).then(|| {
        format!("{id} has no deploy key to revoke — take away its access to the remote yourself")
    });
    let Some(status) = encrypted::upkeep::status(vault)? else { return Ok(access) };
    let access = access.map(|left| left + ", or it can mislead a device that has not synced since");
    let left = Vec::from_iter(access.into_iter().chain(status.recovery_problem.map(Into::into)));
    Ok((!left.is_empty()).then(|| left.join("; ")))
}

/// The devices that were deactivated from this one, and whose keys could not be revoked.
pub fn unrevoked(vault: &Vault) -> Vec<String> {
    let Some((config, root)) = git::config(vault.path()).zip(vault.root().ok()) else {
        return Vec::new();
    };
    let ids = Registry::read(&root).devices.into_iter().map(|device| device.id);
    ids.filter(|id| config.get_bool(&unrevoked_key(id)).is_ok()).collect()
}

/// Set in git's configuration until the device's key is known to be gone.
fn unrevoked_key(id: &str) -> String {
    format!("doss.{id}.unrevoked")
}

/// Marks the record, commits it with the ledger, and pushes.
pub(super) fn mark_deactivated(session: &mut SyncRun, device: &Device) -> Result<()> {
    if device.active {
        let deactivated_at = rfc3339(Timestamp::now());
        Device { active: false, deactivated_at, ..device.clone() }.write(&session.repo.root)?;
    }
    session.commit(Scope::Records, &format!("doss: deactivate device {}", device.id))?;
    session.exchange()
}
