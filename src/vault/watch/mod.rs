//! Learns what changed in the vault.
//!
//! On Linux, `drain` returns every change that finished before the call, which is what makes
//! revocation instant. Elsewhere changes arrive a moment later, and only as [`Event::Lost`].

#[cfg(target_os = "linux")]
mod inotify;
#[cfg(any(not(target_os = "linux"), test))]
mod portable;

#[cfg(target_os = "linux")]
pub use inotify::Watcher;
#[cfg(not(target_os = "linux"))]
pub use portable::Watcher;

/// A watched folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WatchTarget {
    /// The folder that holds the vault.
    Parent,
    Git,
    /// The root (`""`) or a folder in it, such as `local`.
    Control(&'static str),
    /// `self/` (`""`) or a folder below it.
    Facts(std::sync::Arc<str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Created,
    Written,
    /// Closed after writing.
    Closed,
    MovedIn,
    /// Its mode, times or link count changed.
    Touched,
    Removed,
    /// Renamed to a backup name, as by an editor that is about to write it anew.
    Parked,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    Entry {
        place: WatchTarget,
        name: Vec<u8>,
        change: Change,
        is_folder: bool,
    },
    /// Anything may have changed, and the watches must be made again.
    Lost,
}
