//! What the kernel holds of a mount, written down for the next server.
//!
//! The log is a file in memory that the keeper holds. A record is saved before the reply that
//! gives the kernel a reference, and may be saved late when the kernel has given one back. So after
//! a crash the log may hold too much, and never too little. Each record states a value, not a change,
//! so applying it twice does no harm.
//!
//! The first page holds the offset of the first record, then [`FORMAT`] and the handshake. A keeper
//! of one release reads the log of a server of another, so any change here needs a new `FORMAT`.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use rustix::fs::{FallocateFlags, MemfdFlags};
use serde::{Deserialize, Serialize};

use crate::handshake::Handshake;
use crate::inodes::Ino;

const FORMAT: u32 = 1;
const HEADER: u64 = 4096;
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
    end: u64,
    rewrite_at: u64,
    unsaved: Vec<u8>,
}

/// The records that a log held at one moment.
pub struct Saved {
    pub handshake: Handshake,
    start: u64,
    bytes: Vec<u8>,
}

impl Saved {
    pub fn read(file: &File) -> io::Result<Self> {
        let mut header = [0; 64];
        file.read_exact_at(&mut header, 0)?;
        let Ok((start, FORMAT, handshake)) = postcard::from_bytes(&header) else {
            return Err(io::Error::other("the mount's keeper is of a release too far from this"));
        };
        let start = u64::from_le_bytes(start);
        let mut bytes = vec![0; file.metadata()?.len().saturating_sub(start) as usize];
        file.read_exact_at(&mut bytes, start)?;
        Ok(Self { handshake, start, bytes })
    }

    /// Returns the offset after the last whole record. A kill may have cut the one after it short.
    pub fn replay(&self, mut apply: impl FnMut(Record)) -> u64 {
        let mut rest = &self.bytes[..];
        while let Ok((record, after)) = postcard::take_from_bytes(rest) {
            apply(record);
            rest = after;
        }
        self.start + (self.bytes.len() - rest.len()) as u64
    }
}

impl StateLog {
    pub fn create(handshake: Handshake) -> io::Result<OwnedFd> {
        let file = File::from(rustix::fs::memfd_create("doss-mount-state", MemfdFlags::CLOEXEC)?);
        let header = postcard::to_allocvec(&(HEADER.to_le_bytes(), FORMAT, handshake));
        file.set_len(HEADER)?;
        file.write_all_at(&header.map_err(io::Error::other)?, 0)?;
        Ok(file.into())
    }

    /// Goes on at `end`, which [`Saved::replay`] gave.
    pub fn append_to(file: File, end: u64) -> io::Result<Self> {
        file.set_len(end)?;
        let rewrite_at = end + MIN_GROWTH;
        Ok(Self { file, end, rewrite_at, unsaved: Vec::new() })
    }

    pub fn add(&mut self, record: Record) {
        let unsaved = postcard::to_extend(&record, std::mem::take(&mut self.unsaved));
        self.unsaved = unsaved.expect("a vector takes any record");
        if self.unsaved.len() > MAX_UNSAVED {
            self.save();
        }
    }

    pub fn save(&mut self) {
        or_abort(self.file.write_all_at(&self.unsaved, self.end));
        self.end += self.unsaved.len() as u64;
        self.unsaved.clear();
    }

    pub fn is_long(&self) -> bool {
        self.end >= self.rewrite_at
    }

    /// Replaces all records by `present`, which took a look at `nodes` nodes to find. The old
    /// records go only when the new ones are whole.
    pub fn rewrite<'a>(&mut self, present: impl Iterator<Item = Record<'a>>, nodes: usize) {
        self.save();
        let start = self.end;
        present.for_each(|record| self.add(record));
        self.save();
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
        (file.try_clone().unwrap(), StateLog::append_to(file, HEADER).unwrap())
    }

    fn handles(file: &File) -> (Vec<u64>, u64) {
        let mut handles = Vec::new();
        let end = Saved::read(file).unwrap().replay(|record| match record {
            Record::LastHandle(handle) => handles.push(handle),
            other => panic!("{other:?}"),
        });
        (handles, end)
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
        assert_eq!(Saved::read(&file).unwrap().bytes, expected.concat());
        file.write_all_at(&[2], 8).unwrap();
        assert!(Saved::read(&file).is_err());
    }

    #[test]
    fn a_record_that_a_kill_cut_short_is_dropped_and_overwritten() {
        let (file, mut log) = new_log();
        [1, u64::MAX].into_iter().for_each(|handle| log.add(Record::LastHandle(handle)));
        log.save();
        file.set_len(log.end - 1).unwrap();
        let (whole, end) = handles(&file);
        assert_eq!(whole, [1]);
        let mut log = StateLog::append_to(file.try_clone().unwrap(), end).unwrap();
        log.add(Record::LastHandle(2));
        log.save();
        assert_eq!(handles(&file).0, [1, 2]);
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
        assert_eq!(handles(&file).0, [2]);
        assert!(!log.is_long() && file.metadata().unwrap().blocks() < before);
    }
}
