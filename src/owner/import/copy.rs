//! Puts notes in `self/`. Each is written under `local/` and then renamed, so that a kill leaves no
//! part of one.

use std::fs::File;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use doss_engine::vault::folder::Folder;
use doss_engine::vault::{FACTS, LOCAL, local};
use doss_gate::{fact, text};
use rayon::prelude::*;
use rustix::fs::{self, AtFlags, Mode, OFlags, RenameFlags, Timespec, Timestamps};
use rustix::io::Errno;

use super::Transfer;
use super::departures::split;
use super::record::{self, SourceVersion};

const LOCK: &str = "lock";
const DRAFT: &str = "draft.tmp";
const TIMEOUT: Duration = Duration::from_secs(60);
const BATCH: usize = 256;

/// `local/import/`, in which one import works at a time.
pub struct Workspace {
    folder: Folder,
    _lock: File,
}

impl Workspace {
    pub fn take(root: &Folder) -> Result<Self> {
        let take = || -> io::Result<_> {
            local::ignored_folder(root, LOCAL, 0o755)?;
            let folder = root.make_folder(record::FOLDER, 0o700)?;
            let lock = folder.open(LOCK, OFlags::RDWR | OFlags::CREATE)?;
            local::lock_within(&lock, TIMEOUT)?;
            Ok(Self { folder, _lock: lock })
        };
        take().with_context(|| format!("cannot write in {}", record::FOLDER))
    }

    /// Says for each of `transfers` what was put in its place. One that fails stops no other.
    pub fn copy(
        &self,
        (source, root): (&Folder, &Folder),
        transfers: &[Transfer],
        on_each: impl Fn() + Sync,
    ) -> Vec<Result<SourceVersion>> {
        let copy = |neighbours: &[Transfer]| {
            let (folders, mut copied) =
                (self.folders(root, split(&neighbours[0].place).0), Vec::new());
            for transfer in neighbours {
                let version = match &folders {
                    Ok((drafts, folder)) => draft(source, transfer, drafts)
                        .and_then(|()| put(drafts, folder, transfer))
                        .inspect_err(|_| _ = drafts.remove(DRAFT)),
                    Err(error) => Err(anyhow!("{error}")),
                };
                copied.push(
                    version.with_context(|| format!("cannot write {FACTS}/{}", transfer.place)),
                );
                on_each();
            }
            copied
        };
        let in_batch = |batch: &[Transfer]| {
            Vec::from_iter(
                batch.chunk_by(|a, b| split(&a.place).0 == split(&b.place).0).flat_map(copy),
            )
        };
        transfers.par_chunks(BATCH).flat_map_iter(in_batch).collect()
    }

    /// This thread's folder for drafts, and the folder at `path` in `self/`.
    fn folders(&self, root: &Folder, path: &str) -> io::Result<(Folder, Folder)> {
        // One for each thread, because the kernel makes one file at a time in each.
        let own = rayon::current_thread_index().unwrap_or_default().to_string();
        let drafts = self.folder.make_folder(&own, 0o700)?;
        // What a killed import left may have a second name in `self/`.
        drafts.remove(DRAFT)?;
        Ok((drafts, root.make_folder(format!("{FACTS}/{path}").trim_end_matches('/'), 0o755)?))
    }
}

/// The copy keeps the note's time, by which apps sort, and is readable by no more users than it.
fn draft(source: &Folder, Transfer { note, .. }: &Transfer, drafts: &Folder) -> Result<()> {
    let stat = source.stat(&note.path).map_err(io::Error::from)?;
    let bytes =
        source.read_listed(&note.path, fact::max_bytes(&note.path)).map_err(io::Error::from)?.bytes;
    ensure!(text::sha256_hex(&bytes) == note.sha256, "it has just changed — import it again");
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mode = Mode::from_raw_mode(stat.st_mode & 0o644 | 0o600);
    let mut file = File::from(fs::openat(drafts, DRAFT, flags, mode)?);
    file.write_all(&bytes)?;
    let time = Timespec { tv_sec: stat.st_mtime, tv_nsec: stat.st_mtime_nsec as _ };
    Ok(fs::futimens(&file, &Timestamps { last_access: time, last_modification: time })?)
}

/// Replaces no file but the one that was judged.
fn put(drafts: &Folder, folder: &Folder, transfer: &Transfer) -> Result<SourceVersion> {
    let (Transfer { note, replaces, .. }, (_, name)) = (transfer, split(&transfer.place));
    if replaces.is_some() {
        ensure!(
            SourceVersion::at(folder, name) == *replaces,
            "it has just been edited in the vault"
        );
        fs::renameat(drafts, DRAFT, folder, name)?;
    } else {
        match fs::renameat_with(drafts, DRAFT, folder, name, RenameFlags::NOREPLACE) {
            // NFS has no such rename.
            Err(Errno::INVAL | Errno::NOTSUP) => {
                fs::linkat(drafts, DRAFT, folder, name, AtFlags::empty())?;
                drafts.remove(DRAFT)?;
            }
            renamed => renamed?,
        }
    }
    SourceVersion::with_hash(folder, name, note.sha256.clone()).context("it is gone again")
}

/// Moves the fact at `place` to `notes/`, where it is kept and never served.
pub fn set_aside(root: &Folder, place: &str) -> Result<()> {
    let (stem, extension) = place.rsplit_once('.').unwrap_or((place, ""));
    let numbered = (2..).map(|number| format!("notes/{stem}-{number}.{extension}"));
    let mut names = [format!("notes/{place}")].into_iter().chain(numbered);
    let free = names.find(|name| root.stat(name).is_err()).unwrap_or_default();
    root.rename(&format!("{FACTS}/{place}"), &free)
        .with_context(|| format!("cannot move {FACTS}/{place} to {free}"))
}
