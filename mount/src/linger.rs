//! Keeps the request thread awake for a moment after it has answered.
//!
//! A reader that goes through many files sends its next request within microseconds, and waking a
//! sleeping core for it costs more than the answer does.

use std::os::fd::OwnedFd;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

const MOMENT: Duration = Duration::from_micros(100);

/// Holds the FUSE device once there is one.
#[derive(Clone, Default)]
pub struct Linger(Arc<OnceLock<OwnedFd>>);

impl Linger {
    pub fn watch(&self, device: OwnedFd) {
        self.0.get_or_init(|| device);
    }

    /// True when a request has come, and false when the moment is over.
    pub fn for_next_request(&self) -> bool {
        let Some(device) = self.0.get() else { return false };
        let (mut asked, started) = ([PollFd::new(device, PollFlags::IN)], Instant::now());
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
