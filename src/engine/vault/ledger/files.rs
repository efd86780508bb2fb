//! The ledger's files: their names, and appending to them.
//!
//! A device starts with `ledger/<device>.log`. Once that is full it goes on in
//! `ledger/<device>.part-0002.log`, and so on. A full file never changes again, so git and the
//! validator need not look at it again either.

use std::io;

use super::{APPEND, FOLDER, LEGACY};
use crate::vault::folder::{Failure, Folder};

/// A file of this size takes no more lines. Each sync of a new line compresses and compares the
/// whole of the last file several times, so this sets what a sync costs.
pub(super) const FULL: u64 = 1 << 20;

fn path_of(device: &str, part: u32) -> String {
    match part {
        1 => format!("{FOLDER}/{device}.log"),
        _ => format!("{FOLDER}/{device}.part-{part:04}.log"),
    }
}

/// The device whose lines the file at `path` holds, and which of its files this is.
pub(super) fn device_and_part(path: &str) -> Option<(&str, u32)> {
    if path == LEGACY {
        return Some(("legacy", 1));
    }
    let stem = path.strip_prefix("ledger/")?.strip_suffix(".log")?;
    let numbered = stem.rsplit_once(".part-").and_then(|(device, part)| {
        Some((device, part.parse().ok()?)).filter(|&(device, part)| path_of(device, part) == path)
    });
    Some(numbered.unwrap_or((stem, 1)))
}

/// Everything in `ledger/`, with each device's files in the order of writing, and then `ledger.log`.
pub(super) fn paths(root: &Folder) -> Result<Vec<String>, Failure> {
    let names = root.names_in(FOLDER)?;
    let mut paths: Vec<_> = names.iter().map(|name| format!("{FOLDER}/{name}")).collect();
    paths.sort_by_cached_key(|path| device_and_part(path).map(|(id, part)| (id.to_owned(), part)));
    paths.extend(root.stat(LEGACY).is_ok().then(|| LEGACY.to_owned()));
    Ok(paths)
}

pub(super) fn paths_of(root: &Folder, device: &str) -> Result<Vec<String>, Failure> {
    let mut paths = paths(root)?;
    paths.retain(|path| path != LEGACY && device_and_part(path).is_some_and(|it| it.0 == device));
    Ok(paths)
}

/// Appends lines to one device's files. The caller holds the ledger's lock.
pub(super) struct Writer<'a> {
    root: &'a Folder,
    device: &'a str,
    part: u32,
    /// The length of that part on disk.
    len: u64,
    unwritten: Vec<u8>,
}

impl<'a> Writer<'a> {
    pub fn new(root: &'a Folder, device: &'a str) -> io::Result<Self> {
        let last = paths_of(root, device)?.pop();
        let part = last.as_deref().and_then(device_and_part).map_or(1, |(_, part)| part);
        let len = last.map_or(Ok(0), |path| root.stat(path).map(|stat| stat.st_size as u64))?;
        Ok(Self { root, device, part, len, unwritten: Vec::new() })
    }

    /// `line` ends with a newline.
    pub fn add(&mut self, line: &[u8]) -> io::Result<()> {
        if self.len + self.unwritten.len() as u64 >= FULL && self.part < u32::MAX {
            self.flush()?;
            (self.part, self.len) = (self.part + 1, 0);
        }
        self.unwritten.extend(line);
        Ok(())
    }

    /// Puts the lines added so far on disk, first ending a last line that an editor left open.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.unwritten.is_empty() {
            return Ok(());
        }
        let folder = self.root.make_folder(FOLDER, 0o755)?;
        let file = self.root.open(path_of(self.device, self.part), APPEND)?;
        let len = file.metadata()?.len();
        super::spares::link(self.root, &path_of(self.device, self.part), len);
        self.len = super::lines::append(&file, len, &self.unwritten)?;
        self.unwritten.clear();
        file.sync_data()?;
        Ok(rustix::fs::fsync(folder)?)
    }
}

#[cfg(test)]
mod tests {
    use doss_gate::names;

    use super::super::fixture::Fixture;
    use super::*;

    #[test]
    fn a_further_file_has_a_plain_name_and_belongs_to_the_same_device() {
        for part in [1, 2, 12_345] {
            let path = path_of("ana.home-1", part);
            assert!(names::is_plain(&path["ledger/".len()..]));
            assert_eq!(device_and_part(&path), Some(("ana.home-1", part)));
        }
        for device in ["a.part-2", "a.part-0001", "a.part-x", "a.2"] {
            assert_eq!(device_and_part(&path_of(device, 1)), Some((device, 1)));
        }
    }

    #[test]
    fn a_full_file_is_left_as_it_is_and_the_lines_go_on_in_order() {
        let vault = Fixture::new();
        let old = "x".repeat(FULL as usize * 2);
        vault.write("ledger/a.part-9999.log", &old);
        let lines = Vec::from_iter((0..300).map(|index| format!("{index:9999}\n")));
        for batch in lines.chunks(70) {
            let mut writer = Writer::new(&vault.root, "a").expect("a writer");
            batch.iter().try_for_each(|line| writer.add(line.as_bytes())).expect("added");
            writer.flush().expect("written");
        }
        let texts =
            Vec::from_iter(paths(&vault.root).expect("paths").iter().map(|it| vault.read(it)));
        assert!(texts.len() == 4 && texts[0] == old && texts[1..].concat() == lines.concat());
        assert!(texts[1..].iter().all(|text| text.len() < FULL as usize + 10_000));
    }
}
