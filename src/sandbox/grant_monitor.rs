//! Ends a command whose folder grants were withdrawn, since a bind mount cannot be revoked.

use std::time::{Duration, Instant};

use doss_gate::policy::access::Grants;

use super::Ending;
use super::folders::{Folders, Host};

/// Long enough for the owner to fix a typo.
pub const SEALED_GRACE: Duration = Duration::from_secs(30);
/// Long enough for an editor that saves by moving the old file away first.
const SHRUNK_GRACE: Duration = Duration::from_millis(500);

pub struct GrantMonitor {
    mounted: Folders,
    /// The grants seen last, and whether they are narrower than what is mounted.
    last_checked: (Grants, bool),
    /// Since when the vault has been sealed, or has granted less than what is mounted.
    unconfirmed_since: Option<Instant>,
    shrunk_since: Option<Instant>,
}

impl GrantMonitor {
    pub fn new(grants: Grants, mounted: Folders) -> Self {
        Self { mounted, last_checked: (grants, false), unconfirmed_since: None, shrunk_since: None }
    }

    /// `grants` is `None` while the vault is sealed.
    pub fn check(&mut self, grants: Option<Grants>, host: &Host) -> Option<Ending> {
        let Some(grants) = grants else {
            self.shrunk_since = None;
            let since = self.unconfirmed_since.get_or_insert_with(Instant::now);
            let is_over = since.elapsed() >= SEALED_GRACE && !self.mounted.is_empty();
            return is_over.then_some(Ending::StayedSealed);
        };
        if grants != self.last_checked.0 {
            let now = Folders::resolve(&grants, host);
            self.last_checked =
                (grants, now.map_or(true, |now| now.are_narrower_than(&self.mounted)));
        }
        if !self.last_checked.1 {
            (self.unconfirmed_since, self.shrunk_since) = (None, None);
            return None;
        }
        self.unconfirmed_since.get_or_insert_with(Instant::now);
        let since = self.shrunk_since.get_or_insert_with(Instant::now);
        (since.elapsed() >= SHRUNK_GRACE).then_some(Ending::GrantsShrank)
    }
}
