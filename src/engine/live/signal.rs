//! A counter that threads sleep on.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub struct Signal {
    state: Mutex<Counter>,
    changed: Condvar,
    /// Apart from `changed`, so that a raise does not wake a thread that is sitting out a delay.
    closed: Condvar,
}

#[derive(Default)]
struct Counter {
    count: u64,
    is_closed: bool,
}

impl Signal {
    pub fn raise(&self) {
        self.state.lock().count += 1;
        self.changed.notify_all();
    }

    /// Ends every wait, now and later.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.changed.notify_all();
        self.closed.notify_all();
    }

    pub fn count(&self) -> u64 {
        self.state.lock().count
    }

    /// Sleeps until the count differs from `seen`, or until `deadline`. False if it is closed.
    pub fn wait(&self, seen: u64, deadline: Option<Instant>) -> bool {
        let mut state = self.state.lock();
        let must_wait = |state: &mut Counter| !state.is_closed && state.count == seen;
        match deadline {
            Some(deadline) => _ = self.changed.wait_while_until(&mut state, must_wait, deadline),
            None => self.changed.wait_while(&mut state, must_wait),
        }
        !state.is_closed
    }

    /// Calls `work` a `delay` after each raise, once for a burst of them, until it is closed.
    pub fn after_each(&self, delay: Duration, mut work: impl FnMut()) {
        let mut seen = 0;
        while self.wait(seen, None) && self.pause(delay) {
            seen = self.count();
            work();
        }
    }

    /// False if it is closed.
    pub fn pause(&self, delay: Duration) -> bool {
        let mut state = self.state.lock();
        self.closed.wait_while_for(&mut state, |state| !state.is_closed, delay);
        !state.is_closed
    }
}
