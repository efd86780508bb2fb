//! The record of what was disclosed.
//!
//! Readers append to a journal under `local/`, which git does not see. [`settle`] moves the
//! journal into `ledger/<device>.log`:
//!
//! 1. rename the journal to `moving.log`, under the journal's own lock, so readers go on at once;
//! 2. append its lines to the ledger, and flush that to disk;
//! 3. delete `moving.log`.
//!
//! Every journal line is unique, so after a crash the lines that already arrived are skipped.
//! Whoever writes `ledger/` holds [`Lock`], which is taken before the journal's lock, never after.

mod history;
mod journal;
mod line;
mod outdated;
mod validate;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::fs::OFlags;

pub use history::{Entry, entries, rewritten};
pub use journal::Journal;
pub use line::{Reading, Record, parse_time};
pub use outdated::Outdated;
pub use validate::{Validator, validate_text};

use super::folder::{Failure, Folder};
use super::local::{self, lock_within};
use super::{Vault, devices};

pub const FOLDER: &str = "ledger";
/// The single ledger of early vaults, read as the device `legacy`.
pub const LEGACY: &str = "ledger.log";
pub const JOURNALS: &str = "local/journal";
const JOURNAL: &str = "local/journal/reads.log";
const MOVING: &str = "local/journal/moving.log";
const APPEND: OFlags = OFlags::RDWR.union(OFlags::APPEND).union(OFlags::CREATE);

/// Keeps other processes from writing `ledger/`. Readers of a view never wait for it.
pub struct Lock {
    _file: File,
    _folder: Folder,
}

impl Lock {
    pub fn take(root: &Folder) -> Result<Self> {
        let folder = journal_folder(root).with_context(|| format!("cannot write to {JOURNALS}"))?;
        let lock = || -> io::Result<Self> {
            let file = folder.open("ledger.lock", OFlags::RDWR | OFlags::CREATE)?;
            lock_within(&file, Duration::from_secs(30))?;
            // A running mount of format 1 locks the folder instead, where the filesystem can.
            match lock_within(&folder, Duration::from_secs(30)) {
                Err(error) if error.kind() == io::ErrorKind::TimedOut => Err(error),
                _ => Ok(Self { _file: file, _folder: folder }),
            }
        };
        lock().context("cannot lock the ledger")
    }
}

fn journal_folder(root: &Folder) -> io::Result<Folder> {
    local::ignored_folder(root, JOURNALS, 0o700)
}

/// Whether `path`, relative to the vault's root, is one of the ledgers.
pub fn is_ledger_path(path: &[u8]) -> bool {
    path.starts_with(b"ledger/") || path == LEGACY.as_bytes()
}

pub fn path_of(device: &str) -> String {
    format!("{FOLDER}/{device}.log")
}

/// Appends one record straight to this device's ledger.
pub fn append(vault: &Vault, record: &Record) -> Result<()> {
    let root = vault.root()?;
    let path = path_of(&devices::this_id(vault.path(), &root)?);
    let _lock = Lock::take(&root)?;
    // A move that crashed may have left half a line, which only the move can mend.
    finish_move(&root, &path, true)
        .and_then(|()| append_lines(&open_ledger(&root, &path)?, record.to_line().as_bytes()))
        .with_context(|| format!("cannot write to {path}"))
}

/// Moves every journal record into this device's ledger, exactly once.
pub fn settle(vault: &Vault) -> Result<()> {
    let root = vault.root()?;
    if !root.stat(JOURNAL).is_ok_and(|stat| stat.st_size > 0) && root.stat(MOVING).is_err() {
        return Ok(());
    }
    let path = path_of(&devices::this_id(vault.path(), &root)?);
    let _lock = Lock::take(&root)?;
    finish_move(&root, &path, true)
        .and_then(|()| journal::set_aside(&root))
        .and_then(|()| finish_move(&root, &path, false))
        .with_context(|| format!("cannot move the journal into {path}; its records are kept"))
}

fn finish_move(root: &Folder, path: &str, after_crash: bool) -> io::Result<()> {
    let mut moving = Vec::new();
    match root.open(MOVING, OFlags::RDONLY) {
        Err(Failure::Missing) => return Ok(()),
        file => file?.read_to_end(&mut moving)?,
    };
    // The reader of a line that was cut short never got the fact.
    let whole = |line: &&[u8]| line.ends_with(b"\n") && line::parse(line).is_ok();
    let mut lines: Vec<_> = moving.split_inclusive(|&byte| byte == b'\n').filter(whole).collect();
    if !lines.is_empty() {
        let ledger = open_ledger(root, path)?;
        if after_crash {
            drop_arrived(&ledger, &mut lines)?;
        }
        append_lines(&ledger, &lines.concat())?;
        rustix::fs::fsync(root.folder(FOLDER)?)?;
    }
    root.remove(MOVING)
}

/// Drops from `lines` those that the ledger has, and from the ledger one that arrived in part.
fn drop_arrived(ledger: &File, lines: &mut Vec<&[u8]>) -> io::Result<()> {
    let mut missing: HashSet<_> = lines.iter().copied().collect();
    let (mut reader, mut line, mut end) = (BufReader::new(ledger), Vec::new(), 0);
    while reader.read_until(b'\n', &mut line)? > 0 {
        if !line.ends_with(b"\n") && missing.iter().any(|whole| whole.starts_with(&line)) {
            ledger.set_len(end)?;
            break;
        }
        missing.remove(&*line);
        end += line.len() as u64;
        line.clear();
    }
    lines.retain(|line| missing.contains(line));
    Ok(())
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn open_ledger(root: &Folder, path: &str) -> io::Result<File> {
    root.make_folder(FOLDER, 0o755)?;
    Ok(root.open(path, APPEND)?)
}

/// Appends and flushes, first ending a last line that an editor left open.
fn append_lines(ledger: &File, lines: &[u8]) -> io::Result<()> {
    let len = ledger.metadata()?.len();
    let lead: &[u8] = if ends_a_line(ledger, len)? { b"" } else { b"\n" };
    append_whole(ledger, len, &[lead, lines].concat())?;
    ledger.sync_data()
}

fn ends_a_line(file: &File, len: u64) -> io::Result<bool> {
    let mut last = [b'\n'];
    if len > 0 {
        file.read_exact_at(&mut last, len - 1)?;
    }
    Ok(last == [b'\n'])
}

/// Appends all of `bytes` to a file of length `len`, or none of them.
fn append_whole(mut file: &File, len: u64, bytes: &[u8]) -> io::Result<()> {
    file.write_all(bytes).or_else(|error| file.set_len(len).and(Err(error)))
}
