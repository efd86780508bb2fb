//! What the kernel holds of a mount, written down for the next server.
//!
//! The log is a file in memory that the keeper holds. A record is saved before the reply that
//! gives the kernel a reference, and may be saved late when the kernel has given one back. So after
//! a crash the log may hold too much, and never too little. Each record states a value, not a change,
//! so applying it twice does no harm.
//!
//! The first page is mapped, so that an open costs no system call here. It holds the offset of the
//! first record, [`FORMAT`] and the handshake, then a commit word and the newest records. A keeper
//! of one release reads the log of a server of another, so any change here needs a new `FORMAT`.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{FallocateFlags, MemfdFlags};
use serde::{Deserialize, Serialize};

use crate::handshake::Handshake;
use crate::inodes::Ino;
use crate::sys;

const FORMAT: u32 = 1;
const HEADER: u64 = 4096;
/// The word that says which records count: where those in the file end, times 2^16, plus the length
/// of those that follow this word. It changes last, so a kill leaves no half record.
const COMMIT: usize = 8;
const NEWEST: usize = COMMIT + 1;
/// The log is rewritten when it has grown by this much, or by its own size if that is more.
const MIN_GROWTH: u64 = 256 << 10;
const MAX_UNSAVED: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Record<'a> {
    Node {
        ino: Ino,
        parent: Ino,
        name: &'a str,
        kind: NodeKind,
        attached: bool,
        lookups: u32,
    },
    Lookups {
        ino: Ino,
        count: u32,
    },
    CachingReaders {
        ino: Ino,
        count: u32,
    },
    /// A fact's content is left out: the next server must ask the tree for it.
    Opened {
        handle: u64,
        ino: Ino,
        generated: Option<&'a [u8]>,
    },
    Closed {
        handle: u64,
    },
    LastHandle(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeKind {
    Folder,
    File { size: u32, tag: u64, grade: u8, modified: u64 },
    Generated,
}

pub struct StateLog {
    file: File,
    page: &'static [AtomicU64; HEADER as usize / 8],
    end: u64,
    rewrite_at: u64,
    /// The records that are not in the file yet, and how many bytes of them are in the page.
    newest: Vec<u8>,
    saved: usize,
}

/// The records that a log held when its server died.
pub struct Saved {
    pub handshake: Handshake,
    bytes: Vec<u8>,
    /// As in [`StateLog`].
    end: u64,
    newest: Vec<u8>,
}

impl Saved {
    pub fn read(file: &File) -> io::Result<Self> {
        let mut page = [0; HEADER as usize];
        file.read_exact_at(&mut page, 0)?;
        let Ok((start, FORMAT, handshake)) = postcard::from_bytes(&page) else {
            return Err(io::Error::other("the mount's keeper is of a release too far from this"));
        };
        let commit = u64::from_ne_bytes(page.as_chunks().0[COMMIT]);
        let (start, end) = (u64::from_le_bytes(start), commit >> 16);
        let mut bytes = vec![0; (end - start) as usize];
        file.read_exact_at(&mut bytes, start)?;
        let newest = page[8 * NEWEST..][..usize::from(commit as u16)].to_vec();
        Ok(Self { handshake, bytes, end, newest })
    }

    pub fn replay(&self, mut apply: impl FnMut(Record)) {
        for mut rest in [&self.bytes[..], &self.newest] {
            while let Ok((record, after)) = postcard::take_from_bytes(rest) {
                apply(record);
                rest = after;
            }
        }
    }
}

impl StateLog {
    pub fn create(handshake: Handshake) -> io::Result<OwnedFd> {
        let file = File::from(rustix::fs::memfd_create("doss-mount-state", MemfdFlags::CLOEXEC)?);
        let header = postcard::to_allocvec(&(HEADER.to_le_bytes(), FORMAT, handshake));
        file.set_len(HEADER)?;
        file.write_all_at(&header.map_err(io::Error::other)?, 0)?;
        file.write_all_at(&(HEADER << 16).to_ne_bytes(), 8 * COMMIT as u64)?;
        Ok(file.into())
    }

    /// Goes on after what was read from `file`.
    pub fn append_to(file: File, Saved { end, newest, .. }: Saved) -> io::Result<Self> {
        let (page, saved) = (sys::map_words(file.as_fd())?, newest.len());
        Ok(Self { file, page, end, rewrite_at: end + MIN_GROWTH, newest, saved })
    }

    pub fn add(&mut self, record: Record) {
        let newest = postcard::to_extend(&record, std::mem::take(&mut self.newest));
        self.newest = newest.expect("a vector takes any record");
        if self.newest.len() > MAX_UNSAVED {
            self.write_out();
        }
    }

    pub fn save(&mut self) {
        let words = &self.page[NEWEST..];
        if self.newest.len() > 8 * words.len() {
            return self.write_out();
        }
        for (word, bytes) in words.iter().zip(self.newest.chunks(8)).skip(self.saved / 8) {
            let mut padded = [0; 8];
            padded[..bytes.len()].copy_from_slice(bytes);
            word.store(u64::from_ne_bytes(padded), Ordering::Relaxed);
        }
        self.commit();
    }

    fn write_out(&mut self) {
        or_abort(self.file.write_all_at(&self.newest, self.end));
        self.end += self.newest.len() as u64;
        self.newest.clear();
        self.commit();
    }

    fn commit(&mut self) {
        self.saved = self.newest.len();
        // No store that follows may overtake it either, since the next reuses the page.
        self.page[COMMIT].swap(self.end << 16 | self.saved as u64, Ordering::AcqRel);
    }

    pub fn is_long(&self) -> bool {
        self.end >= self.rewrite_at
    }

    /// Replaces all records by `present`, which took a look at `nodes` nodes to find. The old
    /// records go only when the new ones are whole.
    pub fn rewrite<'a>(&mut self, present: impl Iterator<Item = Record<'a>>, nodes: usize) {
        self.write_out();
        let start = self.end;
        present.for_each(|record| self.add(record));
        self.write_out();
        or_abort(self.file.write_all_at(&start.to_le_bytes(), 0));
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        if let Err(error) = rustix::fs::fallocate(&self.file, hole, HEADER, start - HEADER) {
            log::warn!("the memory of the mount's old state cannot be freed: {error}");
        }
        self.rewrite_at = self.end + (self.end - start).max(16 * nodes as u64).max(MIN_GROWTH);
    }
}

/// The reply that follows would give the kernel something that no later server could revoke.
fn or_abort(written: io::Result<()>) {
    if let Err(error) = written {
        log::error!("the mount's state cannot be saved: {error}");
        std::process::abort();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HANDSHAKE: Handshake = Handshake { abi: (7, 37), capabilities: 300 };

    fn new_log() -> (File, StateLog) {
        let file = File::from(StateLog::create(HANDSHAKE).unwrap());
        let log = resume(&file);
        (file, log)
    }

    fn resume(file: &File) -> StateLog {
        StateLog::append_to(file.try_clone().unwrap(), Saved::read(file).unwrap()).unwrap()
    }

    fn handles(file: &File) -> Vec<u64> {
        let mut handles = Vec::new();
        Saved::read(file).unwrap().replay(|record| match record {
            Record::LastHandle(handle) => handles.push(handle),
            other => panic!("{other:?}"),
        });
        handles
    }

    #[test]
    fn format_1_has_these_bytes() {
        let (file, mut log) = new_log();
        let node =
            |kind| Record::Node { ino: 9, parent: 1, name: "a", kind, attached: true, lookups: 2 };
        let records = [
            node(NodeKind::Folder),
            node(NodeKind::File { size: 3, tag: 4, grade: 5, modified: 6 }),
            node(NodeKind::Generated),
            Record::Lookups { ino: 9, count: 3 },
            Record::CachingReaders { ino: 9, count: 4 },
            Record::Opened { handle: 7, ino: 9, generated: Some(b"{}") },
            Record::Closed { handle: 7 },
            Record::LastHandle(8),
        ];
        records.into_iter().for_each(|record| log.add(record));
        log.save();
        let mut header = [0; 13];
        file.read_exact_at(&mut header, 0).unwrap();
        assert_eq!(header, [0, 16, 0, 0, 0, 0, 0, 0, 1, 7, 37, 0xac, 2]);
        let expected: [&[u8]; 4] = [
            &[0, 9, 1, 1, b'a', 0, 1, 2],
            &[0, 9, 1, 1, b'a', 1, 3, 4, 5, 6, 1, 2],
            &[0, 9, 1, 1, b'a', 2, 1, 2],
            &[1, 9, 3, 2, 9, 4, 3, 7, 9, 1, 2, b'{', b'}', 4, 7, 5, 8],
        ];
        let expected = expected.concat();
        let expected =
            [&(4096 << 16 | expected.len() as u64).to_ne_bytes(), &expected[..]].concat();
        let mut committed = vec![0; expected.len()];
        file.read_exact_at(&mut committed, 64).unwrap();
        assert_eq!(committed, expected);
        file.write_all_at(&[2], 8).unwrap();
        assert!(Saved::read(&file).is_err());
    }

    #[test]
    fn each_server_finds_all_that_was_saved_and_nothing_that_a_kill_cut_short() {
        let (file, mut log) = new_log();
        let mut saved = Vec::new();
        for handle in (0..3000).map(|index| 1 << (index % 64)) {
            log.add(Record::LastHandle(handle));
            log.save();
            saved.push(handle);
            if saved.len() % 101 == 0 {
                log.add(Record::LastHandle(3));
                file.write_all_at(&[5, 3, 5], log.end).unwrap();
                assert_eq!(handles(&file), saved);
                log = resume(&file);
            }
        }
        assert!(log.end > 3 * HEADER);
    }

    #[test]
    fn a_long_log_is_rewritten_and_gives_its_memory_back() {
        use std::os::unix::fs::MetadataExt;
        let (file, mut log) = new_log();
        while !log.is_long() {
            log.add(Record::LastHandle(1));
        }
        let before = file.metadata().unwrap().blocks();
        log.rewrite([Record::LastHandle(2)].into_iter(), 0);
        assert_eq!(handles(&file), [2]);
        assert!(!log.is_long() && file.metadata().unwrap().blocks() < before);
    }
}
