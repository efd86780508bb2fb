//! Seals a view when the vault has gone too long without a sync, since a revocation may be waiting.

use std::time::Duration;

use doss_engine::live::Owner;
use doss_engine::vault::Vault;
use doss_engine::vault::devices::{self, Registry};
use doss_gate::diagnostic::{Code, Diagnostic};
use jiff::Timestamp;

use super::schedule::DAY;
use super::{MaxStale, Repeating};
use crate::sync::last_success::{self, LAST_SUCCESS};
use crate::sync::status;

/// From when on the vault is too stale to serve, and what to tell the owner then.
pub fn deadline(vault: &Vault, max_stale: MaxStale) -> (Timestamp, Diagnostic) {
    let limit = match max_stale {
        MaxStale::Off => None,
        MaxStale::Default => has_other_device(vault).then_some(DAY),
        MaxStale::After(limit) => Some(limit),
    };
    let moment = match limit.filter(|_| status::has_remote(vault)) {
        None => Timestamp::MAX,
        Some(limit) => last_success::time(vault).map_or(Timestamp::UNIX_EPOCH, |last| {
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
            _ if !status::has_remote(&own) => Duration::MAX,
            Ok(left) => (left / 2).clamp(Duration::from_millis(50), Duration::from_secs(5)),
            Err(_) => Duration::from_millis(500),
        }
    })
}
