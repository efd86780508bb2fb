//! What keeps an encrypted remote sound over time, and what the owner is told of it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use doss_engine::vault::Vault;
use doss_engine::view::rfc3339;
use jiff::Timestamp;

use super::Remote;
use super::pin::Pin;
use super::publish::StateDraft;
use super::roster::{self, Role};
use crate::git::repo::{Repo, Upstream};
use crate::git::timeout::Timeout;
use crate::sync::this_device::{self, Deactivated};
use crate::when;

/// A full device pushes at least this often while it syncs, so that silence means something.
const HEARTBEAT_SECONDS: i64 = 24 * 60 * 60;
/// Each push leaves about this much on the host.
const PUSH_BYTES: u64 = 4 << 10;
/// The host's history is dropped once it is larger than this, and than the vault itself.
const HISTORY_BYTES: u64 = 64 << 20;
const NO_RECOVERY: &str = "the vault has no recovery code — run `doss remote recovery --new`";
const MAX_SILENCE: &str = "doss.maxSilence";

/// As last fetched.
pub struct RosterStatus {
    /// Each device's role, and the time that it signed in its last push.
    pub devices: BTreeMap<String, (Role, Option<Timestamp>)>,
    /// What the owner has yet to do about the recovery code.
    pub recovery_problem: Option<&'static str>,
}

/// `None` unless the remote is encrypted.
pub fn status(vault: &Vault) -> Result<Option<RosterStatus>> {
    let Some(repo) = Repo::inspect_history(vault).ok().filter(super::is_on) else {
        return Ok(None);
    };
    let (key, pin) = (super::device_key(&repo)?, Pin::read(&repo.root)?);
    let recovery_problem = match pin.roster.recovery() {
        _ if pin.roster.device(&key.public()).is_none_or(|(_, role)| role != Role::Full) => None,
        None => Some(NO_RECOVERY),
        Some(_) if pin.roster.is_recovery_confirmed => None,
        Some(_) => Some("the recovery code was never confirmed — run `doss remote recovery`"),
    };
    let devices =
        pin.roster.devices().map(|(_, id, role)| (id.into(), (role, last_push(&pin, id))));
    Ok(Some(RosterStatus { devices: devices.collect(), recovery_problem }))
}

/// Why retiring this device may lose the vault, or its recovery code.
pub fn last_key_warning(vault: &Vault) -> Option<String> {
    let RosterStatus { devices, recovery_problem } = status(vault).ok()??;
    if devices.values().filter(|(role, _)| *role == Role::Full).count() == 1 {
        let problem = recovery_problem?;
        return Some(format!("no other full device can open the remote, and {problem}"));
    }
    let repo = Repo::inspect_history(vault).ok()?;
    let (key, pin) = (super::device_key(&repo).ok()?, Pin::read(&repo.root).ok()?);
    (pin.roster.recovery_renewed_by() == Some(&key.public())).then(|| {
        "the recovery code, which ends with the device that made it — run `doss remote recovery \
         --new` on another one, then `doss sync` here"
            .into()
    })
}

fn last_push(pin: &Pin, device: &str) -> Option<Timestamp> {
    Timestamp::from_second(pin.state()?.last_pushes.get(device)?.time).ok()
}

/// The ids on the roster, as last fetched.
pub fn device_ids(repo: &Repo) -> Vec<String> {
    let pin = super::is_on(repo).then(|| Pin::read(&repo.root).ok()).flatten().unwrap_or_default();
    pin.roster.devices().map(|(_, id, _)| id.into()).collect()
}

/// Comes after a sync's push. It fails if the host may be hiding the other devices' pushes.
pub fn after_push(
    repo: &Repo,
    upstream: &Upstream,
    timeout: &Timeout,
    may_tidy: bool,
    warnings: &mut Vec<String>,
) -> Result<()> {
    if !super::is_on(repo) {
        return Ok(());
    }
    let mut remote = Remote::open(repo, upstream, timeout)?;
    if may_tidy {
        // Neither is worth failing a sync: the next one tries again.
        _ = remote.push_when_due();
        _ = remote.store.pack_when_due();
    }
    if remote.pin.roster.recovery().is_none() {
        warnings.push(NO_RECOVERY.into());
    }
    remote.refuse_silence()
}

impl Remote<'_> {
    fn push_when_due(&mut self) -> Result<()> {
        let Some((id, Role::Full)) = self.pin.roster.device(&self.key.public()) else {
            return Ok(());
        };
        let last = last_push(&self.pin, id).map_or(0, |time| time.as_second());
        let is_quiet =
            roster::now() - last > HEARTBEAT_SECONDS && self.pin.roster.devices().count() > 1;
        let mut draft = self.draft(None)?;
        self.dismiss(&mut draft)?;
        let drops_history = self.pin.state().is_some_and(|state| {
            let size = state.bundles.iter().map(|bundle| bundle.part.size).sum::<u64>();
            state.number.saturating_sub(state.began) > size.max(HISTORY_BYTES) / PUSH_BYTES
        });
        if is_quiet || drops_history || draft.roster.log != self.pin.roster.log {
            self.publish_by_itself(|remote| {
                Ok(StateDraft { drops_history, ..remote.draft(None)? })
            })?;
        }
        Ok(())
    }

    fn refuse_silence(&self) -> Result<()> {
        let Some(limit) = self.repo.setting(MAX_SILENCE) else { return Ok(()) };
        let (limit, own) = (when::duration(MAX_SILENCE, &limit)?, self.key.public());
        let others =
            self.pin.roster.devices().filter(|(key, _, role)| **key != own && *role == Role::Full);
        let Some(last) = others.filter_map(|(_, id, _)| last_push(&self.pin, id)).max() else {
            return Ok(());
        };
        ensure!(
            last.checked_add(limit).unwrap_or(Timestamp::MAX) >= Timestamp::now(),
            "no other full device has pushed since {}, so the host may be hiding its pushes — run \
             `doss sync` there, or raise {MAX_SILENCE}",
            rfc3339(last)
        );
        Ok(())
    }
}

/// Puts what this device last accepted in place of a remote that it refuses. To the other devices
/// that is a rewritten remote. Returns false if it saw nothing to repair, and was not forced.
pub fn repair(repo: &Repo, timeout: &Timeout, is_forced: bool) -> Result<bool> {
    this_device::refuse_if_deactivated(repo)?;
    super::refuse_if_serve_only(repo)?;
    let upstream = repo.upstream().context("the vault has no remote")?;
    let mut remote = Remote::open(repo, &upstream, timeout)?;
    let refused = remote.store.fetch()?;
    let drops_history = match remote.accept(refused) {
        Ok(()) if !is_forced => return Ok(false),
        Err(error) if error.is::<Deactivated>() && !is_forced => {
            return Err(error.context("if that is false, add --force"));
        }
        // If it is true, the other devices must find it in the host's history.
        Err(error) if error.is::<Deactivated>() => false,
        // What was refused may hold a forgotten fact.
        _ => true,
    };
    // Where a `forget` has rewritten the history, only the mirror leads to it.
    let tip = repo.tip(&upstream.tracking_ref())?.filter(|mirror| {
        remote.pin.state().is_some_and(|state| !remote.leads_to(state.tip.0, *mirror))
    });
    remote.publish_by_itself(|remote| {
        Ok(StateDraft { replaces: Some(refused), drops_history, ..remote.draft(tip)? })
    })?;
    remote.mirror_all().map(|()| true)
}
