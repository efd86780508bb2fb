//! The journal that every reader's record is appended to before the fact is served.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::{FlockOperation, OFlags};

use super::{APPEND, JOURNAL, JOURNALS, MOVING, journal_folder, lock_within};
use crate::vault::folder::{Failure, Folder};

/// Others hold the journal's lock for one write.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Journal {
    open: Option<Open>,
    /// Written to since they were last flushed to disk.
    unflushed: Vec<Arc<File>>,
}

struct Open {
    file: Arc<File>,
    inode: u64,
}

impl Journal {
    /// Fails now where every append would.
    pub fn prepare(&mut self, root: &Folder) -> io::Result<()> {
        let folder = journal_folder(root)?;
        let file = Arc::new(folder.open(file_name(JOURNAL), APPEND)?);
        // Flushing the folder keeps the file's name through a power cut. The file may hold lines of
        // a process that died before it flushed them.
        self.unflushed.extend([Arc::new(folder.into()), file.clone()]);
        self.open = Some(Open { inode: file.metadata()?.ino(), file });
        Ok(())
    }

    /// On success the lines survive the death of this process; on failure nothing of them is left.
    pub fn append(&mut self, root: &Folder, lines: &[u8], wait_for: Duration) -> io::Result<()> {
        loop {
            let Some(open) = &self.open else {
                self.prepare(root)?;
                continue;
            };
            lock_within(&open.file, wait_for).map_err(|error| match error.kind() {
                io::ErrorKind::TimedOut => io::Error::new(io::ErrorKind::WouldBlock, error),
                _ => error,
            })?;
            let appended = open.append_if_current(root, lines);
            rustix::fs::flock(&open.file, FlockOperation::Unlock)?;
            if appended? {
                if !self.unflushed.last().is_some_and(|last| Arc::ptr_eq(last, &open.file)) {
                    self.unflushed.push(open.file.clone());
                }
                return Ok(());
            }
            self.open = None;
        }
    }

    /// The files to flush, which is slow and so is left to a caller that holds no lock.
    pub fn take_unflushed(&mut self) -> Vec<Arc<File>> {
        std::mem::take(&mut self.unflushed)
    }
}

impl Open {
    /// False if this file is no longer the journal: it was set aside, deleted or left behind.
    fn append_if_current(&self, root: &Folder, lines: &[u8]) -> io::Result<bool> {
        let len = match root.stat(JOURNAL) {
            Ok(stat) if stat.st_ino == self.inode => stat.st_size as u64,
            Ok(_) | Err(Failure::Missing) => return Ok(false),
            Err(failure) => return Err(failure.into()),
        };
        super::lines::append(&self.file, len, lines)?;
        Ok(true)
    }
}

/// Renames the journal for the move. The next record starts a new one.
pub(super) fn set_aside(root: &Folder) -> io::Result<()> {
    let journal = match root.open(JOURNAL, OFlags::RDWR) {
        Err(Failure::Missing) => return Ok(()),
        journal => journal?,
    };
    lock_within(&journal, TIMEOUT)?;
    let folder = root.folder(JOURNALS)?;
    rustix::fs::renameat(&folder, file_name(JOURNAL), &folder, file_name(MOVING))?;
    drop(journal);
    // If the ledger's new lines outlived this rename in a power cut, they would be moved twice.
    Ok(rustix::fs::fsync(&folder)?)
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
