//! Whether each device has the latest narrowing.
//!
//! When a sync brings in a narrowing, or sends one, the device leaves a receipt on the remote: a
//! commit outside the history, whose message names the tip that the device now obeys.

use anyhow::Result;
use doss_engine::vault::Vault;
use doss_engine::vault::devices::{self, Device};
use git2::Oid;
use jiff::Timestamp;

use super::mirrors::{self, SIGNALS, Update};
use crate::git::repo::{self, Repo, Upstream};
use crate::sync::{narrowing, this_device};

const RECEIPTS: &str = "receipt/";
/// The last tip that was found to need no new receipt.
const EXAMINED: &str = "refs/doss/examined";

struct Receipt {
    id: Oid,
    /// `None` if this repository lacks that commit, as after the history was rewritten.
    obeyed: Option<Oid>,
    time: Timestamp,
}

#[derive(Clone, Copy)]
pub enum Standing {
    /// It has had every narrowing since that time. With no time, there has been none.
    Current(Option<Timestamp>),
    /// It is not known to have the narrowing that was made at that time.
    Behind(Timestamp),
}

fn name(device: &str) -> String {
    format!("{SIGNALS}{RECEIPTS}{device}")
}

impl Receipt {
    fn of(repo: &Repo, upstream: &Upstream, device: &str) -> Result<Option<Self>> {
        let id = mirrors::below(repo, upstream, &name(""))?.remove(device);
        let Some(commit) = id.and_then(|id| repo.git.find_commit(id).ok()) else { return Ok(None) };
        let named =
            String::from_utf8_lossy(commit.summary_bytes().unwrap_or_default()).parse().ok();
        let obeyed = named.filter(|tip| repo.git.find_commit(*tip).is_ok());
        Ok(Some(Self { id: commit.id(), obeyed, time: repo::time_of(&commit) }))
    }
}

/// This device's new receipt, if the remote's tip has a narrowing that its last one lacks. Call it
/// once that tip is merged.
pub fn due(repo: &Repo, upstream: &Upstream) -> Result<Option<Update>> {
    let this = devices::known_id(repo.vault.path(), &repo.root);
    let Some((this, tip)) = this.zip(repo.tip(&upstream.tracking_ref())?) else { return Ok(None) };
    if this_device::refuse_if_deactivated_in(repo, Some(tip)).is_err() {
        return Ok(None);
    }
    let last = Receipt::of(repo, upstream, &this)?;
    if let Some(obeyed) = last.as_ref().and_then(|receipt| receipt.obeyed) {
        let examined = repo.tip(EXAMINED)?;
        let known = Vec::from_iter(examined.into_iter().chain([obeyed]));
        if narrowing::latest(repo, &[tip], &known)?.is_none() {
            if examined != Some(tip) {
                repo.git.reference(EXAMINED, tip, true, "doss sync")?;
            }
            return Ok(None);
        }
    }
    let to = Some(repo.write_signal(&tip.to_string())?);
    Ok(Some(Update { name: name(&this), from: last.map(|receipt| receipt.id), to }))
}

/// Deletes each receipt that names a commit outside the remote's history. Its id is a hash of all
/// that it held.
pub fn removals(repo: &Repo, upstream: &Upstream) -> Result<Vec<Update>> {
    let (tip, mut removals) = (repo.tip(&upstream.tracking_ref())?, Vec::new());
    for (device, id) in mirrors::below(repo, upstream, &name(""))? {
        let obeyed = Receipt::of(repo, upstream, &device)?.and_then(|receipt| receipt.obeyed);
        if obeyed.is_none() || repo.merge_base(obeyed, tip)? != obeyed {
            removals.push(Update { name: name(&device), from: Some(id), to: None });
        }
    }
    Ok(removals)
}

/// How each of `devices` stands, as last fetched. `None` if the vault has no remote.
pub fn standings(vault: &Vault, devices: &[Device]) -> Result<Option<Vec<Standing>>> {
    let Ok(repo) = Repo::inspect_history(vault) else { return Ok(None) };
    let Some(upstream) = repo.upstream() else { return Ok(None) };
    let (this, head) = (devices::known_id(vault.path(), &repo.root), repo.head()?);
    let tips = Vec::from_iter(head.into_iter().chain(repo.tip(&upstream.tracking_ref())?));
    let uncommitted = narrowing::saved_but_uncommitted(&repo)?;
    let standing = |device: &Device| {
        let receipt = Receipt::of(&repo, &upstream, &device.id)?;
        let obeyed = receipt.as_ref().and_then(|receipt| receipt.obeyed);
        let Some(lacked) = uncommitted.or(narrowing::latest(&repo, &tips, obeyed.as_slice())?)
        else {
            return Ok(Standing::Current(receipt.map(|receipt| receipt.time)));
        };
        // This device obeys its own narrowing before it has sent it.
        let has_it = this.as_ref() == Some(&device.id)
            && narrowing::latest(&repo, &tips, head.as_slice())?.is_none();
        Ok(if has_it { Standing::Current(Some(lacked)) } else { Standing::Behind(lacked) })
    };
    devices.iter().map(standing).collect::<Result<_>>().map(Some)
}
