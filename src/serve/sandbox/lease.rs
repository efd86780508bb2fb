//! How long a command may keep its folders. Binds cannot be taken back, so the command is ended.

use std::time::{Duration, Instant};

use super::Ending;
use super::folders::{Folders, Host};
use crate::disclosure::access::Grants;

/// Long enough for the owner to mend a typo.
pub const SEALED_GRACE: Duration = Duration::from_secs(30);
/// Long enough for an editor that saves by moving the old file away first.
const SHRUNK_GRACE: Duration = Duration::from_millis(500);

pub struct Lease {
    held: Folders,
    /// The grants that were last judged, and whether they are less than what is held.
    judged: (Grants, bool),
    /// When the vault last stopped vouching for what is held.
    in_doubt_since: Option<Instant>,
    shrunk_since: Option<Instant>,
}

impl Lease {
    pub fn new(grants: Grants, held: Folders) -> Self {
        Self { held, judged: (grants, false), in_doubt_since: None, shrunk_since: None }
    }

    /// `grants` is nothing while the vault is sealed.
    pub fn review(&mut self, grants: Option<Grants>, host: &Host) -> Option<Ending> {
        let Some(grants) = grants else {
            self.shrunk_since = None;
            let since = self.in_doubt_since.get_or_insert_with(Instant::now);
            let is_over = since.elapsed() >= SEALED_GRACE && !self.held.grant_nothing();
            return is_over.then_some(Ending::StayedSealed);
        };
        if grants != self.judged.0 {
            let now = Folders::resolve(&grants, host);
            self.judged = (grants, now.map_or(true, |now| now.are_less_than(&self.held)));
        }
        if !self.judged.1 {
            (self.in_doubt_since, self.shrunk_since) = (None, None);
            return None;
        }
        self.in_doubt_since.get_or_insert_with(Instant::now);
        let since = self.shrunk_since.get_or_insert_with(Instant::now);
        (since.elapsed() >= SHRUNK_GRACE).then_some(Ending::GrantsShrank)
    }
}
