//! Which parts of `self/` may look different, for whoever keeps something derived from it.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// Past this many paths it is quicker to look at everything.
const MAX_PATHS: usize = 20_000;

/// Paths in `self/`, each standing for all that lies below it too. `""` is everything.
pub type Paths = BTreeSet<Box<str>>;

#[derive(Default)]
pub struct ChangeLog {
    /// Stays the same only while every view does.
    pub generation: u64,
    followers: Vec<Weak<Mutex<Paths>>>,
}

/// Collects changed paths until it is dropped. They include hidden ones, so they serve to
/// invalidate caches and are never shown to a requester.
pub struct Changes(Arc<Mutex<Paths>>);

impl ChangeLog {
    pub fn add(&mut self, path: &str) {
        self.generation += 1;
        self.followers.retain(|follower| {
            let Some(paths) = follower.upgrade() else { return false };
            let mut paths = paths.lock();
            if path.is_empty() || paths.len() >= MAX_PATHS {
                *paths = ["".into()].into();
            } else if !paths.contains("") {
                paths.insert(path.into());
            }
            true
        });
    }

    pub fn follow(&mut self) -> Changes {
        let paths = Arc::default();
        self.followers.push(Arc::downgrade(&paths));
        Changes(paths)
    }
}

impl Changes {
    /// What changed since the last call.
    pub fn take(&self) -> Paths {
        std::mem::take(&mut self.0.lock())
    }
}
