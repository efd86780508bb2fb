//! Follows one recorder's lines from the journal into the ledger, to notice when any is lost.
//!
//! A line's id is a random prefix and a serial number. While the file that was seen to hold a line
//! is unchanged, one `stat` shows that it is still there. Otherwise only what is new is read.

use std::collections::HashMap;
use std::io;
use std::ops::Range;

use memchr::memmem;
use rustix::fs::OFlags;

use super::lines::{Bookmark, Lines};
use super::{JOURNAL, MOVING, files};
use crate::vault::folder::{Folder, Stamp};

/// The journal is read back after this many lines, so that no one read has much to catch up on.
const CATCH_UP: u32 = 4096;

pub(super) struct Locator {
    prefix: String,
    /// The files that held none of these lines, and their stamps then.
    others: HashMap<String, Stamp>,
    holders: Vec<Holder>,
}

struct Holder {
    path: String,
    stamp: Stamp,
    read: Bookmark,
    serials: Vec<Range<u32>>,
}

impl Holder {
    fn holds(&self, serial: u32) -> bool {
        self.serials.iter().any(|range| range.contains(&serial))
    }
}

impl Locator {
    pub fn new(root: &Folder) -> io::Result<Self> {
        let prefix = crate::random::hex(8)? + "-";
        let stamped = |path: String| root.stamp(&path).map(|stamp| (path, stamp));
        let others = files::paths(root).into_iter().flatten().filter_map(stamped).collect();
        Ok(Self { prefix, others, holders: Vec::new() })
    }

    pub fn id(&self, serial: u32) -> String {
        format!("{}{serial}", self.prefix)
    }

    pub fn note_written(&mut self, root: &Folder, serial: u32) {
        if (serial + 1).is_multiple_of(CATCH_UP) {
            self.look_at(root, JOURNAL);
        }
    }

    pub fn is_on_disk(&mut self, root: &Folder, serial: u32) -> bool {
        let holder = self.holders.iter().find(|holder| holder.holds(serial));
        if holder.is_some_and(|holder| root.stamp(&holder.path) == Some(holder.stamp)) {
            return true;
        }
        // In the order in which a line travels, so that one on the move is not missed.
        for path in [JOURNAL, MOVING] {
            if self.look_at(root, path).is_some_and(|holder| holder.holds(serial)) {
                return true;
            }
        }
        let paths = files::paths(root).unwrap_or_default();
        self.holders
            .retain(|it| [JOURNAL, MOVING].contains(&&*it.path) || paths.contains(&it.path));
        for path in paths {
            // Another device's file may be huge and grow all day. None that these lines go to is.
            if root.stat(&path).is_ok_and(|stat| stat.st_size as u64 <= 8 * files::FULL) {
                self.look_at(root, &path);
            } else {
                self.holders.retain(|holder| holder.path != path);
            }
        }
        self.holders.iter().any(|holder| holder.holds(serial))
    }

    /// Tells which lines were there when [`Self::is_on_disk`] last looked everywhere.
    pub fn last_seen(&self) -> impl Fn(u32) -> bool + use<> {
        let mut ranges = Vec::from_iter(self.holders.iter().flat_map(|it| it.serials.clone()));
        ranges.sort_by_key(|range| range.start);
        // A line that was on the move may have been seen twice.
        ranges.dedup_by(|next, range| {
            let overlaps = next.start <= range.end;
            range.end = if overlaps { range.end.max(next.end) } else { range.end };
            overlaps
        });
        move |serial| {
            let after = ranges.partition_point(|range| range.end <= serial);
            ranges.get(after).is_some_and(|range| range.contains(&serial))
        }
    }

    /// Brings what is known of one file up to date. One that cannot be read holds nothing.
    fn look_at(&mut self, root: &Folder, path: &str) -> Option<&Holder> {
        let known = self.holders.iter().position(|holder| holder.path == path);
        let known = known.map(|index| self.holders.swap_remove(index));
        let stamp = root.stamp(path).filter(|stamp| self.others.get(path) != Some(stamp))?;
        let holder = match known {
            Some(holder) if holder.stamp == stamp => holder,
            known => self.read(root, path, stamp, known).ok()?,
        };
        // The journal keeps its bookmark, since others' lines in it may be many.
        if holder.serials.is_empty() && path != JOURNAL {
            self.others.insert(holder.path, stamp);
            return None;
        }
        self.holders.push(holder);
        self.holders.last()
    }

    fn read(
        &self,
        root: &Folder,
        path: &str,
        stamp: Stamp,
        known: Option<Holder>,
    ) -> io::Result<Holder> {
        let file = root.open(path, OFlags::RDONLY)?;
        let known = known.filter(|known| known.read.only_grew(&file));
        let (mut end, mut serials) = known.map_or((0, Vec::new()), |it| (it.read.end, it.serials));
        let needle = format!("\"{}", self.prefix);
        let finder = memmem::Finder::new(&needle);
        let mut lines = Lines::between(&file, end, file.metadata()?.len());
        while let Some(line) = lines.next()?.filter(|line| line.ends_with(b"\n")) {
            let digits = finder.find(line).map(|at| &line[at + needle.len()..]);
            let digits = digits.and_then(|rest| rest.split(|&byte| byte == b'"').next());
            let serial = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse::<u32>().ok());
            match (serial, serials.last_mut()) {
                (Some(serial), Some(last)) if last.end == serial => last.end += 1,
                (Some(serial), _) => serials.push(serial..serial.saturating_add(1)),
                (None, _) => {}
            }
            end = lines.end;
        }
        Ok(Holder { path: path.into(), stamp, read: Bookmark::at(&file, end)?, serials })
    }
}
