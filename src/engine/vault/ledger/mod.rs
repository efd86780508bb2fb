//! The record of what was disclosed.
//!
//! A [`Recorder`] appends to a journal under `local/`, which git does not see. [`settle`] moves the
//! journal into this device's files in `ledger/`. Whoever writes there holds [`Lock`], which is
//! taken before the journal's lock, never after.

mod alphabet;
mod cache;
mod dropped;
mod entry;
mod erase;
mod excerpt;
mod files;
#[cfg(test)]
mod fixture;
mod journal;
mod line;
mod lines;
mod locator;
mod outdated;
mod recorder;
mod rows;
mod settle;
mod snapshot;
pub mod spares;
mod summary;
mod tally;
pub mod texts;
mod validate;

use std::fs::File;
use std::io;
use std::time::Duration;

use anyhow::{Context, Result};
pub use dropped::{blob_id, dropped};
pub use entry::Entry;
pub use erase::without_texts;
pub use excerpt::Excerpt;
pub use line::Record;
pub use outdated::Outdated;
pub use recorder::{Disclosure, Recorder};
pub use rows::{Rows, Spool, serialize_rows};
use rustix::fs::OFlags;
pub use settle::{append, settle};
pub use snapshot::{Selection, Snapshot};
pub use summary::{Count, Summary};
pub use tally::Tally;
pub use validate::{Validator, validate_text};

use super::folder::Folder;
use super::local::{self, lock_within};

pub const FOLDER: &str = "ledger";
/// The single ledger of early vaults, read as the device `legacy`.
pub const LEGACY: &str = "ledger.log";
pub const JOURNALS: &str = "local/journal";
pub const JOURNAL: &str = "local/journal/reads.log";
const MOVING: &str = "local/journal/moving.log";
const APPEND: OFlags = OFlags::RDWR.union(OFlags::APPEND).union(OFlags::CREATE);

/// Keeps other processes from writing `ledger/`. Readers of a view never wait for it.
pub struct Lock {
    _file: File,
}

impl Lock {
    pub fn take(root: &Folder) -> Result<Self> {
        let folder = journal_folder(root).with_context(|| format!("cannot write to {JOURNALS}"))?;
        let lock = || -> io::Result<Self> {
            let file = folder.open("ledger.lock", OFlags::RDWR | OFlags::CREATE)?;
            lock_within(&file, Duration::from_secs(30))?;
            Ok(Self { _file: file })
        };
        lock().context("cannot lock the ledger")
    }
}

/// Whether `path`, relative to the vault's root, is one of the ledgers or holds their texts.
pub fn is_ledger_path(path: &[u8]) -> bool {
    path.starts_with(b"ledger/") || path == LEGACY.as_bytes() || texts::is_path(path)
}

fn journal_folder(root: &Folder) -> io::Result<Folder> {
    local::ignored_folder(root, JOURNALS, 0o700)
}
