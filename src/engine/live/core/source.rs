//! All that the core learns of the world. The disk implements it, and so does the simulation.

use std::ffi::CString;
use std::time::Instant;

use doss_gate::diagnostic::Diagnostic;
use jiff::Timestamp;

use crate::vault::folder::{Failure, Kind, Stamp};
use crate::vault::holds::Evidence;
use crate::vault::save::Read;
use crate::vault::status::Files;
use crate::vault::watch::Event;

#[derive(Clone, Copy)]
pub struct Now {
    /// For waits.
    pub monotonic: Instant,
    /// For expiry, so that time spent suspended counts.
    pub wall: Timestamp,
}

/// Part of one folder's listing.
pub struct Names {
    pub entries: Vec<(CString, Kind)>,
    /// If false, the next call for this folder goes on from here.
    pub is_complete: bool,
}

pub enum Unlistable {
    Unreadable(Failure),
    /// Seals the vault: a change there would be missed.
    Unwatchable(Diagnostic),
}

/// The paths of facts and their folders are relative to `self/`.
pub trait Source: Files {
    /// How many facts one question may read, and how many names it may list, under the lock.
    const READS_PER_QUESTION: usize = 128;
    const NAMES_PER_QUESTION: usize = 256;

    /// The barrier: [`Self::next_event`] then yields an event for every change that finished before
    /// this call in a folder that was watched by then.
    fn drain(&mut self);

    fn next_event(&mut self) -> Option<Event>;

    /// Opens the vault afresh and watches its root. No folder of facts is watched yet.
    fn open(&mut self) -> Result<(), Diagnostic>;

    /// Whether the vault's path leads to another folder than the open one.
    fn is_replaced(&mut self) -> bool;

    /// Watches the folders that the status depends on. True if the git folder is a new one.
    fn watch_control(&mut self) -> Result<bool, Diagnostic>;

    fn is_index_locked(&mut self) -> bool;

    /// Of a file outside `self/`, such as the policy.
    fn rule_stamp(&mut self, path: &str) -> Option<Stamp>;

    /// Watches the folder and then lists it, so that no change falls in between.
    fn list(&mut self, folder: &str) -> Result<Names, Unlistable>;

    /// Stops watching and listing the folder, and those below it.
    fn unwatch(&mut self, folder: &str);

    /// `None` if there is nothing at `path`.
    fn kind(&mut self, path: &str) -> Option<Kind>;

    fn fact_stamp(&mut self, path: &str) -> Option<Stamp>;

    /// As [`Evidence::reread`].
    fn reread_evidence(&mut self, _: &Evidence, _: bool) -> Result<Option<Evidence>, Diagnostic> {
        Ok(None)
    }

    fn read_fact(&mut self, path: &str) -> Read;

    /// The bytes as they are, for a caller that knows their fingerprint.
    fn reread_fact(&mut self, path: &str) -> Option<Vec<u8>>;
}
