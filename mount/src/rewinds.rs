//! Makes a rewind of an open folder ask the tree, although the kernel has cached the listing.
//!
//! Before it reuses a listing the kernel compares the folder's time, and asks for that only if the
//! folder's attributes have expired. So they are expired when the folder is opened, and get no
//! lifetime while it stays open. That would triple the requests of a walk such as `find`, which
//! closes most folders at once. In a walk they are therefore expired only if the folder is still
//! open at the next request, or when requests pause.

use std::time::{Duration, Instant};

use crate::inodes::Ino;

/// Opening another folder this soon is a walk.
const WALK: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Rewinds {
    last_opened: Option<(Ino, Instant)>,
    /// Opened in a walk, and not yet expired.
    pub deferred: Option<Ino>,
}

impl Rewinds {
    /// True if the attributes are to be expired now.
    pub fn note_open(&mut self, ino: Ino) -> bool {
        let now = Instant::now();
        let before = self.last_opened.replace((ino, now));
        let is_walk = before.is_some_and(|(other, at)| other != ino && now - at < WALK);
        self.deferred = is_walk.then_some(ino);
        !is_walk
    }
}
