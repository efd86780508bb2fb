//! Learns what changed in the vault.
//!
//! On Linux, `drain` returns every change that finished before the call, which is what makes
//! revocation instant. Elsewhere changes arrive a moment later, and only as [`Event::Lost`].

#[cfg(target_os = "linux")]
mod inotify;
#[cfg(any(not(target_os = "linux"), test))]
pub mod portable;

use std::os::fd::BorrowedFd;
use std::path::Path;

use doss_gate::diagnostic::Diagnostic;

use super::folder::Folder;
use super::{LOCAL, devices, ledger, records};

/// The folders that the vault's status and its holds depend on.
pub const CONTROL_FOLDERS: [&str; 5] =
    [LOCAL, devices::FOLDER, ledger::FOLDER, "notes", records::FOLDER];

pub trait Watcher: Send {
    /// Readable while there is something to drain.
    fn ready(&self) -> BorrowedFd<'_>;

    /// Watches this very folder, whatever its path leads to by now.
    fn watch(&mut self, place: WatchTarget, folder: &Folder) -> Result<(), Diagnostic>;

    /// Stops watching the folder at `path` in `self/`, and those below it.
    fn unwatch_facts(&mut self, path: &str);

    /// Takes in the events that are queued, for [`Self::next_event`] to yield in order.
    fn drain(&mut self);

    /// Apply each event before asking for the next, since that can end a watch.
    fn next_event(&mut self) -> Option<Event>;
}

/// The best watcher that this system has.
pub fn native(vault: &Path) -> Result<Box<dyn Watcher>, Diagnostic> {
    #[cfg(target_os = "linux")]
    return Ok(Box::new(inotify::Inotify::new(vault)?));
    #[cfg(not(target_os = "linux"))]
    Ok(Box::new(portable::Portable::new(vault)?))
}

/// A watched folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WatchTarget {
    /// The folder that holds the vault. Only events on the vault's own name are reported.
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
    RenamedToBackup,
}

impl Change {
    pub fn is_removal(self) -> bool {
        matches!(self, Self::Removed | Self::RenamedToBackup)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Entry {
        place: WatchTarget,
        name: Vec<u8>,
        change: Change,
        is_folder: bool,
        /// For a rename inside `self/`, the new path.
        moved_to: Option<String>,
    },
    /// Anything may have changed, and the watches must be made again.
    Lost,
}
