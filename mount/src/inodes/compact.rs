//! Collections that keep a file to about 80 bytes, since a mount may have shown millions.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::ops::Deref;
use std::sync::Arc;

use hashbrown::HashTable;

use super::Ino;
use crate::tree::Version;

/// A [`Version`] without its padding.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub struct PackedVersion {
    pub size: u32,
    tag: u64,
    pub grade: u8,
}

impl From<Version> for PackedVersion {
    fn from(Version { size, tag, grade }: Version) -> Self {
        Self { size, tag, grade }
    }
}

impl From<PackedVersion> for Version {
    fn from(PackedVersion { size, tag, grade }: PackedVersion) -> Self {
        Self { size, tag, grade }
    }
}

/// One pointer wide, and shared among the folders that show the same files.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Name(Arc<String>);

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        self
    }
}

/// The names that were asked for lately.
#[derive(Default)]
pub struct Names(HashSet<Name>);

impl Names {
    const MOST: usize = 14_000;

    pub fn share(&mut self, name: &str) -> Name {
        self.0.get(name).cloned().unwrap_or_else(|| {
            if self.0.len() >= Self::MOST {
                self.0.clear();
            }
            let name = Name(Arc::new(name.into()));
            self.0.insert(name.clone());
            name
        })
    }
}

/// A map from inode numbers. It is dense, so that a new version takes the place of an old one:
/// edits make a `HashMap` double, and a box that one thread frees is of no use to the allocator of
/// another.
pub struct ByIno<T> {
    entries: Vec<(Ino, T)>,
    positions: HashTable<u32>,
}

/// Inode numbers are hashes already, but their top bits are clear and the table uses those.
fn spread(ino: Ino) -> u64 {
    ino.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl<T> ByIno<T> {
    pub fn new() -> Self {
        Self { entries: Vec::new(), positions: HashTable::new() }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Ino, &T)> {
        self.entries.iter().map(|(ino, value)| (*ino, value))
    }

    fn position(&self, ino: Ino) -> Option<usize> {
        let found = self.positions.find(spread(ino), |&at| self.entries[at as usize].0 == ino);
        found.map(|&at| at as usize)
    }

    pub fn get(&self, ino: Ino) -> Option<&T> {
        self.position(ino).map(|at| &self.entries[at].1)
    }

    pub fn get_mut(&mut self, ino: Ino) -> Option<&mut T> {
        self.position(ino).map(|at| &mut self.entries[at].1)
    }

    pub fn get_or_insert(&mut self, ino: Ino, value: T) -> &mut T {
        let at = self.position(ino).unwrap_or_else(|| {
            let Self { entries, positions } = self;
            let last = u32::try_from(entries.len()).expect("memory runs out long before");
            entries.push((ino, value));
            positions.insert_unique(spread(ino), last, |&at| spread(entries[at as usize].0));
            last as usize
        });
        &mut self.entries[at].1
    }

    pub fn remove(&mut self, ino: Ino) {
        let Self { entries, positions } = self;
        let Ok(found) = positions.find_entry(spread(ino), |&at| entries[at as usize].0 == ino)
        else {
            return;
        };
        let (freed, _) = found.remove();
        entries.swap_remove(freed as usize);
        if let Some(&(moved, _)) = entries.get(freed as usize)
            && let Some(at) = positions.find_mut(spread(moved), |&at| at as usize == entries.len())
        {
            *at = freed;
        }
    }
}

/// A folder's inodes by directory offset, in sorted runs. A `BTreeMap` takes twice the room.
#[derive(Default)]
pub struct Children {
    /// None is empty.
    runs: Vec<Vec<(u64, Ino)>>,
}

impl Children {
    /// A longer run is split, so that an insertion moves little.
    const LONGEST_RUN: usize = 512;

    /// The run for `offset`, and its position there or the one that it would take.
    fn find(&self, offset: u64) -> Option<(usize, Result<usize, usize>)> {
        let run = self.runs.partition_point(|run| run[0].0 <= offset).saturating_sub(1);
        Some((run, self.runs.get(run)?.binary_search_by_key(&offset, |&(offset, _)| offset)))
    }

    pub fn len(&self) -> usize {
        self.runs.iter().map(Vec::len).sum()
    }

    pub fn get(&self, offset: u64) -> Option<Ino> {
        let (run, position) = self.find(offset)?;
        Some(self.runs[run][position.ok()?].1)
    }

    pub fn insert(&mut self, offset: u64, ino: Ino) {
        match self.find(offset) {
            None => self.runs.push(vec![(offset, ino)]),
            Some((run, Ok(position))) => self.runs[run][position].1 = ino,
            Some((index, Err(position))) => {
                let run = &mut self.runs[index];
                if run.len() == run.capacity() {
                    run.reserve_exact(run.len() / 8 + 4);
                }
                run.insert(position, (offset, ino));
                if run.len() > Self::LONGEST_RUN {
                    let upper = run.split_off(run.len() / 2);
                    run.shrink_to_fit();
                    self.runs.insert(index + 1, upper);
                }
            }
        }
    }

    pub fn remove(&mut self, offset: u64) {
        if let Some((run, Ok(position))) = self.find(offset) {
            self.runs[run].remove(position);
            if self.runs[run].is_empty() {
                self.runs.remove(run);
            }
        }
    }

    pub fn values(&self) -> impl Iterator<Item = &Ino> {
        self.runs.iter().flatten().map(|(_, ino)| ino)
    }

    /// Those past `offset`, in order.
    pub fn after(&self, offset: u64) -> impl Iterator<Item = (u64, Ino)> {
        let (run, position) = self.find(offset).unwrap_or((0, Err(0)));
        let passed = position.map_or_else(|position| position, |position| position + 1);
        self.runs[run..].iter().flatten().skip(passed).copied()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::super::hash;
    use super::*;

    #[test]
    fn the_collections_agree_with_a_plain_map() {
        let (mut children, mut by_ino) = (Children::default(), ByIno::new());
        let mut plain = BTreeMap::new();
        for step in 0..30_000_u64 {
            // It grows, and then all but empties.
            let (key, is_added) =
                (hash("key", step) % 2000, step < 12_000 && !step.is_multiple_of(4));
            if is_added {
                children.insert(key, step);
                *by_ino.get_or_insert(key, 0) = step;
                plain.insert(key, step);
            } else {
                children.remove(key);
                by_ino.remove(key);
                plain.remove(&key);
            }
            let other = hash("other", step) % 2000;
            assert_eq!(children.get(other), plain.get(&other).copied());
            assert_eq!(by_ino.get(other), plain.get(&other));
            assert_eq!([children.len(), by_ino.len()], [plain.len(); 2]);
            if step.is_multiple_of(100) {
                assert!(children.after(other).eq(plain.range(other + 1..).map(|(a, b)| (*a, *b))));
            }
        }
    }

    #[test]
    fn a_node_stays_small() {
        assert!(size_of::<super::super::Node>() <= 48);
    }
}
