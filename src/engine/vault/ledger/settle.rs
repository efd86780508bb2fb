//! Moves the journal into this device's ledger, exactly once:
//!
//! 1. rename the journal to `moving.log`, under the journal's own lock, so readers go on at once;
//! 2. keep the [`texts`] that git lacks, append the records to the ledger, in order, and flush both;
//! 3. delete `moving.log`.
//!
//! Every journal line is unique, so after a crash the lines that already arrived are skipped.

use std::fs::File;
use std::io::{self, BufRead};

use anyhow::{Context, Result};
use rustix::fs::OFlags;

use super::files::{self, Writer};
use super::lines::Lines;
use super::{FOLDER, JOURNAL, Lock, MOVING, Record, journal, line, spares, texts};
use crate::vault::folder::{Failure, Folder};
use crate::vault::{Vault, devices};

/// Appends one record straight to this device's ledger.
pub fn append(vault: &Vault, record: &Record) -> Result<()> {
    let root = vault.root()?;
    spares::restore(&root)?;
    let device = devices::this_id(vault.path(), &root)?;
    let _lock = Lock::take(&root)?;
    let write = || {
        // A move that crashed may have left half a line, which only the move can mend.
        finish_move(vault, &root, &device, true)?;
        let mut writer = Writer::new(&root, &device)?;
        writer.add(record.to_line().as_bytes())?;
        writer.flush()
    };
    write().with_context(|| format!("cannot write to {FOLDER}/"))
}

/// Moves every journal record into this device's ledger.
pub fn settle(vault: &Vault) -> Result<()> {
    let root = vault.root()?;
    spares::restore(&root)?;
    if !root.stat(JOURNAL).is_ok_and(|stat| stat.st_size > 0) && root.stat(MOVING).is_err() {
        return Ok(());
    }
    let device = devices::this_id(vault.path(), &root)?;
    let _lock = Lock::take(&root)?;
    finish_move(vault, &root, &device, true)
        .and_then(|()| journal::set_aside(&root))
        .and_then(|()| finish_move(vault, &root, &device, false))
        .with_context(|| format!("cannot move the journal into {FOLDER}/; its records are kept"))
}

fn finish_move(vault: &Vault, root: &Folder, device: &str, after_crash: bool) -> io::Result<()> {
    let moving = match root.open(MOVING, OFlags::RDONLY) {
        Err(Failure::Missing) => return Ok(()),
        file => file?,
    };
    texts::keep_served(vault, root, device, &moving)?;
    let progress = if after_crash { Progress::of(root, device, &moving)? } else { Progress::NONE };
    if let Some((path, len)) = progress.torn {
        root.open(path, OFlags::WRONLY)?.set_len(len)?;
    }
    let mut lines = Lines::between(&moving, progress.arrived, u64::MAX);
    let mut writer = Writer::new(root, device)?;
    while let Some(line) = lines.next()? {
        if is_record(line) {
            writer.add(line)?;
        }
    }
    writer.flush()?;
    root.remove(MOVING)
}

/// The reader of a line that was cut short never got the fact.
fn is_record(line: &[u8]) -> bool {
    line.ends_with(b"\n") && !texts::is_line(line) && line::parse(line).is_ok()
}

/// How far a move got before it crashed.
pub(super) struct Progress {
    /// Where in `moving.log` the lines start that the ledger lacks.
    pub arrived: u64,
    /// The file that ends in part of the next line, and its length without that.
    pub torn: Option<(String, u64)>,
}

impl Progress {
    pub const NONE: Self = Self { arrived: 0, torn: None };

    pub fn of(root: &Folder, device: &str, moving: &File) -> io::Result<Self> {
        let (mut progress, mut moving) = (Self::NONE, Lines::of(moving));
        let mut awaited = next_record(&mut moving)?;
        for path in files::paths_of(root, device)? {
            let file = root.open(&path, OFlags::RDONLY)?;
            let (mut lines, mut start) = (Lines::of(&file), 0);
            while let Some(record) = &awaited
                && let Some(line) = lines.next()?
            {
                if line == record {
                    progress.arrived = moving.end;
                    awaited = next_record(&mut moving)?;
                } else if record.starts_with(line) {
                    progress.torn = Some((path.clone(), start));
                }
                start = lines.end;
            }
        }
        Ok(progress)
    }
}

fn next_record(lines: &mut Lines<impl BufRead>) -> io::Result<Option<Vec<u8>>> {
    while let Some(line) = lines.next()? {
        if is_record(line) {
            return Ok(Some(line.to_owned()));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::super::fixture::{Fixture, line};
    use super::*;

    #[test]
    fn a_move_that_crashed_on_either_side_of_a_full_file_is_finished_exactly_once() {
        let padding = "x".repeat(files::FULL as usize / 2);
        let lines = Vec::from_iter((0..4).map(|second| line(second, &padding)));
        let (whole, one) = (lines.concat(), lines[0].len());
        for arrived in [0, 9, one, 2 * one - 1, 2 * one, 2 * one + 1, 3 * one + 40, 4 * one] {
            let vault = Fixture::new();
            let (first, second) = whole[..arrived].split_at(arrived.min(2 * one));
            vault.write("ledger/here.log", first);
            if !second.is_empty() {
                vault.write("ledger/here.part-0002.log", second);
            }
            vault.write(MOVING, &format!("{{\"id\":\"cut\n{whole}{{\"id\":\"never served"));
            settle(&vault.vault).expect("moved");
            let files = ["ledger/here.log", "ledger/here.part-0002.log"].map(|it| vault.read(it));
            assert!(files == [&whole[..2 * one], &whole[2 * one..]], "{arrived}");
            assert!(!vault.path(MOVING).exists());
        }
    }
}
