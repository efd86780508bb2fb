//! Seals a view when the vault has gone too long without a sync, since a revocation may be waiting.

use std::io;
use std::time::Duration;

use doss_engine::live::Owner;
use doss_engine::vault::Vault;
use doss_engine::vault::devices::{self, Registry};
use doss_engine::vault::folder::Folder;
use doss_gate::diagnostic::{Code, Diagnostic};
use jiff::{SignedDuration, Timestamp};

use super::schedule::DAY;
use super::{MaxStale, Repeating};
use crate::sync::git::repo::Repo;
use crate::sync::outgoing::narrowing;

/// On disk, so that starting a server again does not start the clock again.
pub(super) const LAST_SUCCESS: &str = "local/sync.last";

pub fn note_success(root: &Folder, fetched: Timestamp) -> io::Result<()> {
    root.replace(LAST_SUCCESS, format!("{fetched}\n").as_bytes())
}

/// When the last sync that succeeded began. If none was noted, as by the Go tool, the remote's tip
/// was fetched no earlier than it was made.
pub fn last_success(vault: &Vault) -> Option<Timestamp> {
    let noted = || {
        let contents = vault.root().ok()?.read(LAST_SUCCESS, 64).ok()?;
        str::from_utf8(&contents.bytes).ok()?.trim().parse().ok()
    };
    let of_tip = || {
        let repo = Repo::inspect_history(vault).ok()?;
        let tip =
            repo.merge_base(repo.head().ok()?, repo.tip(&repo.upstream()?.tracking_ref()).ok()?);
        repo.git.find_commit(tip.ok()??).ok().as_ref().map(narrowing::time_of)
    };
    // A time in the future says nothing, except that the clock was wrong.
    let is_past =
        |it: &Timestamp| it.duration_since(Timestamp::now()) < SignedDuration::from_mins(1);
    noted().or_else(of_tip).filter(is_past)
}

pub fn has_synced_lately(vault: &Vault) -> bool {
    let age = last_success(vault).map(|last| Timestamp::now().duration_since(last));
    age.is_some_and(|age| age < SignedDuration::from_mins(5))
}

/// From when on the vault is too stale to serve, and what to tell the owner then.
pub fn deadline(vault: &Vault, max_stale: MaxStale) -> (Timestamp, Diagnostic) {
    let limit = match max_stale {
        MaxStale::Off => None,
        MaxStale::Default => has_other_device(vault).then_some(DAY),
        MaxStale::After(limit) => Some(limit),
    };
    let moment = match limit.filter(|_| super::has_remote(vault)) {
        None => Timestamp::MAX,
        Some(limit) => last_success(vault).map_or(Timestamp::UNIX_EPOCH, |last| {
            last.checked_add(limit).unwrap_or(Timestamp::MAX)
        }),
    };
    let message = "no sync has succeeded within --max-stale, so a revocation may be waiting";
    let hint = "run `doss sync`; to serve without the remote, give `--max-stale off`";
    (moment, Diagnostic::new(LAST_SUCCESS, Code::Sync, message).hint(hint))
}

fn has_other_device(vault: &Vault) -> bool {
    let Ok(root) = vault.root() else { return false };
    let this = devices::known_id(vault.path(), &root);
    Registry::read(&root).devices.iter().any(|it| it.active && Some(&it.id) != this.as_ref())
}

/// Tells the engine its deadline, and returns it.
pub fn plan_seal(vault: &Vault, owner: &Owner, max_stale: MaxStale) -> Timestamp {
    let (moment, cause) = deadline(vault, max_stale);
    owner.seal_at(moment, cause);
    moment
}

/// The same, now and again. Any process's sync moves the deadline, so it is read more often as it
/// comes near.
pub fn keep_sealing(vault: &Vault, owner: Owner, max_stale: MaxStale) -> Option<Repeating> {
    plan_seal(vault, &owner, max_stale);
    let own = vault.clone();
    Repeating::start(vault, "doss-stale", move |_| {
        let left = Timestamp::now().duration_until(plan_seal(&own, &owner, max_stale));
        match Duration::try_from(left) {
            _ if !super::has_remote(&own) => Duration::MAX,
            Ok(left) => (left / 2).clamp(Duration::from_millis(50), Duration::from_secs(5)),
            Err(_) => Duration::from_millis(500),
        }
    })
}
