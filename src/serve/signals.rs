//! The signals that ask a server to stop.

use std::io;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// Calls `stop`, on another thread, at the first of them.
pub fn on_stop(stop: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    let wait = move || signals.forever().next().map(|_| stop());
    std::thread::Builder::new().name("signals".into()).spawn(wait).map(drop)
}
