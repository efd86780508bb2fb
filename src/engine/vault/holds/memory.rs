//! What every clone of the evidence shares: the versions that were seen, and the saves still to see.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use doss_gate::topic::Topic;
use parking_lot::{Mutex, MutexGuard};

use super::lazy::{NotGathered, Pace};
use super::seen::{self, Seen};

/// How long a caller who cannot wait lets another finish its look.
const QUICK_WAIT: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(super) struct Memory {
    pub seen: Mutex<Seen>,
    /// Someone has held `seen` for too long to be waited for again.
    is_busy: AtomicBool,
    pub saves: Mutex<VecDeque<UnseenSave>>,
    /// The hash of each topic that may have a version in `seen`, so that no other waits for its lock.
    pub topics: Mutex<HashSet<u64>>,
    precedes_history: AtomicBool,
}

/// A file or folder that has not been looked at since it changed.
pub(super) struct UnseenSave {
    pub number: u64,
    pub path: String,
    /// Where it is by now.
    pub at: String,
}

impl Memory {
    pub fn lock(&self, pace: Pace) -> Result<MutexGuard<'_, Seen>> {
        let seen = match pace {
            Pace::Quick if self.is_busy.load(Ordering::Relaxed) => self.seen.try_lock(),
            Pace::Quick => self.seen.try_lock_for(QUICK_WAIT),
            Pace::Patient => Some(self.seen.lock()),
        };
        self.is_busy.store(seen.is_none(), Ordering::Relaxed);
        seen.ok_or_else(|| anyhow::anyhow!(NotGathered))
    }

    pub fn publish(&self, seen: &mut Seen) {
        let mut topics = self.topics.lock();
        if topics.len() > 2 * seen::MOST_BYTES / seen::OVERHEAD {
            *topics = seen.unjudged().map(|it| super::hash(Topic::of_file(&it.path))).collect();
        }
        topics.extend(seen.news.drain(..).map(super::hash));
        self.precedes_history.store(seen.precedes_history(), Ordering::SeqCst);
    }

    pub fn may_know(&self, path: &str) -> bool {
        let topics = self.topics.lock();
        !topics.is_empty() && topics.contains(&super::hash(Topic::of_file(path)))
    }

    /// As [`Seen::precedes_history`].
    pub fn precedes_history(&self) -> bool {
        self.precedes_history.load(Ordering::SeqCst)
    }
}
