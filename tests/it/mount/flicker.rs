//! Tells a flicker from an absence that G2 allows: on a busy machine, a save can outlast the wait.

use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// A little under the mount's waits: for a deleted file, and for anything at all.
const SLOW_SAVE: Duration = Duration::from_millis(50);
const SLOW_READ: Duration = Duration::from_millis(240);

#[derive(Default)]
pub struct Flicker {
    slow_saves: Mutex<Vec<Range<Instant>>>,
    quick_misses: Mutex<Vec<Range<Instant>>>,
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
        if found.is_none() && start.elapsed() < SLOW_READ {
            self.quick_misses.lock().unwrap().push(start..Instant::now());
        }
        found
    }

    #[track_caller]
    pub fn assert_none(self) {
        let saves = self.slow_saves.into_inner().unwrap();
        let mut misses = self.quick_misses.into_inner().unwrap();
        misses.retain(|miss| !saves.iter().any(|it| it.start <= miss.end && miss.start <= it.end));
        assert_eq!(misses.len(), 0, "readers missed a fact during quick saves");
    }
}
