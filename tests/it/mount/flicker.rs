//! Tells a flicker from an absence that G2 allows: on a busy machine, a save can outlast the wait.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// A little under the mount's wait for a deleted file.
const SLOW_SAVE: Duration = Duration::from_millis(50);
/// A little under its wait for anything at all.
const SLOW_READ: Duration = Duration::from_millis(240);
const FEWEST_HITS: usize = 50;

#[derive(Default)]
pub struct Flicker {
    slow_saves: Mutex<Vec<Range<Instant>>>,
    misses: Mutex<Vec<Range<Instant>>>,
    hits: AtomicUsize,
}

impl Flicker {
    pub fn save(&self, save: impl FnOnce()) {
        let start = Instant::now();
        save();
        if start.elapsed() >= SLOW_SAVE {
            self.slow_saves.lock().unwrap().push(start..Instant::now());
        }
    }

    /// `read` gives nothing if it missed the fact.
    pub fn read<T>(&self, read: impl FnOnce() -> Option<T>) -> Option<T> {
        let start = Instant::now();
        let found = read();
        match found {
            Some(_) => _ = self.hits.fetch_add(1, Ordering::Relaxed),
            None => self.misses.lock().unwrap().push(start..Instant::now()),
        }
        found
    }

    pub fn has_enough_hits(&self) -> bool {
        self.hits.load(Ordering::Relaxed) >= FEWEST_HITS
    }

    #[track_caller]
    pub fn assert_none(self) {
        let saves = self.slow_saves.into_inner().unwrap();
        let mut misses = self.misses.into_inner().unwrap();
        misses.retain(|miss| !saves.iter().any(|it| it.start <= miss.end && miss.start <= it.end));
        let (slow, quick): (Vec<_>, Vec<_>) =
            misses.iter().partition(|it| it.end - it.start >= SLOW_READ);
        assert_eq!(quick.len(), 0, "readers missed a fact during quick saves");
        // A stalled machine can spend a reader's whole wait, but not as a rule.
        let hits = self.hits.into_inner();
        assert!(
            hits >= FEWEST_HITS && slow.len() <= hits / 50,
            "{hits} hits, {} slow misses",
            slow.len()
        );
    }
}
