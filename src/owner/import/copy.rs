//! Puts notes in `self/`. Each is written under `local/` and then renamed, so that a kill leaves no
//! part of one, and no rename replaces a file.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use doss_engine::vault::folder::Folder;
use doss_engine::vault::{FACTS, LOCAL, local};
use rayon::prelude::*;
use rustix::fs::{self, AtFlags, Mode, OFlags, RenameFlags, Timespec, Timestamps};
use rustix::io::Errno;

use super::source::Note;

const LOCK: &str = "lock";
const DRAFT: &str = "draft.tmp";
const PATIENCE: Duration = Duration::from_secs(60);
const BATCH: usize = 256;

/// Copies `notes`, which are in path order, into `topic_folder`, and counts them in `copied`.
pub fn copy(root: &Folder, topic_folder: &str, notes: &[Note], copied: &AtomicUsize) -> Result<()> {
    let prepare = || -> io::Result<_> {
        let drafts = local::ignored_folder(root, LOCAL, 0o755)?.make_folder("import", 0o700)?;
        let lock = drafts.open(LOCK, OFlags::RDWR | OFlags::CREATE)?;
        local::lock_within(&lock, PATIENCE)?;
        Ok((drafts, lock))
    };
    let (drafts, _lock) = prepare().with_context(|| format!("cannot write in {LOCAL}/import"))?;
    notes.par_chunks(BATCH).try_for_each(|batch| {
        // A folder for each thread, because the kernel makes one file at a time in each.
        let own = rayon::current_thread_index().unwrap_or_default().to_string();
        let drafts = drafts.make_folder(&own, 0o700).map_err(io::Error::from)?;
        // What a killed import left may have a second name in `self/`.
        drafts.remove(DRAFT)?;
        for neighbours in batch.chunk_by(|a, b| split(a).0 == split(b).0) {
            let path = format!("{FACTS}/{topic_folder}/{}", split(&neighbours[0]).0);
            let folder = root.make_folder(path.trim_end_matches('/'), 0o755);
            let folder =
                folder.map_err(io::Error::from).with_context(|| format!("cannot make {path}"))?;
            for note in neighbours {
                put(&drafts, &folder, note)
                    .inspect_err(|_| _ = drafts.remove(DRAFT))
                    .with_context(|| {
                        format!("cannot write {FACTS}/{topic_folder}/{}", note.path)
                    })?;
                copied.fetch_add(1, Ordering::Relaxed);
            }
        }
        Ok(())
    })
}

fn split(note: &Note) -> (&str, &str) {
    note.path.rsplit_once('/').unwrap_or(("", &note.path))
}

/// The copy keeps the note's time, by which apps sort, and is readable by no more users than it.
fn put(drafts: &Folder, folder: &Folder, note: &Note) -> io::Result<()> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mode = Mode::from_raw_mode(note.stat.st_mode & 0o644 | 0o600);
    let mut file = std::fs::File::from(fs::openat(drafts, DRAFT, flags, mode)?);
    file.write_all(&note.bytes)?;
    let time = Timespec { tv_sec: note.stat.st_mtime, tv_nsec: note.stat.st_mtime_nsec as _ };
    fs::futimens(&file, &Timestamps { last_access: time, last_modification: time })?;
    drop(file);
    let name = split(note).1;
    match fs::renameat_with(drafts, DRAFT, folder, name, RenameFlags::NOREPLACE) {
        // NFS has no such rename.
        Err(Errno::INVAL | Errno::NOTSUP) => {
            fs::linkat(drafts, DRAFT, folder, name, AtFlags::empty())?;
            drafts.remove(DRAFT)
        }
        renamed => Ok(renamed?),
    }
}
