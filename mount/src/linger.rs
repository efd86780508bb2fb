//! Keeps the request thread awake for a moment after it has answered.
//!
//! A reader that goes through many files sends its next request within microseconds, and waking a
//! sleeping core for it costs more than the answer does.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

const MOMENT: Duration = Duration::from_micros(100);

pub struct Linger(OwnedFd);

impl Linger {
    pub fn new(device: OwnedFd) -> Self {
        Self(device)
    }

    /// True when a request has come, and false when the moment is over.
    pub fn for_next_request(&self) -> bool {
        let (mut asked, started) = ([PollFd::new(&self.0, PollFlags::IN)], Instant::now());
        while poll(&mut asked, Some(&Timespec::default())) == Ok(0) {
            if started.elapsed() >= MOMENT {
                return false;
            }
            // The reader may be waiting for this very core.
            std::thread::yield_now();
        }
        true
    }
}
