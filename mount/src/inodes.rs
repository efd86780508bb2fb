//! What the kernel has been shown, by inode number.
//!
//! - A file's inode stands for one version for ever, so cached pages never mix two.
//! - Folders and generated files keep their number, even through an absence, for the sake of
//!   binds and working directories.
//! - Numbers, times and directory offsets derive from a node's own path and from changes seen in
//!   its own folder. No counter is shared, so one subtree tells nothing about another.

mod compact;

use std::time::{SystemTime, UNIX_EPOCH};

pub use compact::Name;
use compact::{ByIno, Children, Names, PackedVersion};
use siphasher::sip::SipHasher13;

use crate::tree::Entry;

pub type Ino = u64;
pub const ROOT: Ino = 1;
/// The directory offsets after `.` and `..`; those of names are higher.
pub const DOT_OFFSETS: [u64; 2] = [1, 2];

pub struct Node {
    pub parent: Ino,
    pub name: Name,
    /// Nanoseconds since the epoch.
    pub modified: u64,
    /// The references that the kernel holds.
    pub lookups: u32,
    /// Whether its name leads to it.
    pub attached: bool,
    pub kind: Kind,
}

pub enum Kind {
    Folder(Box<Folder>),
    File { version: PackedVersion, was_opened: bool, revoked: bool },
    Generated { last_size: u32 },
}

#[derive(Default)]
pub struct Folder {
    pub path: Box<str>,
    /// By directory offset, which is a hash of the name: a listing that is resumed after a change
    /// neither repeats nor skips a name, and needs no state.
    pub children: Children,
    /// Whether `children` is complete.
    pub is_listed: bool,
    /// The tree's generation when `children` was last compared with it.
    pub checked: Option<u64>,
    pub changes: u64,
    /// The kernel may have cached a listing from before this folder's last change.
    pub cache_is_stale: bool,
    /// Open descriptors that read and fill that cache.
    pub caching_readers: u32,
}

/// Something that the kernel has cached and has to drop.
pub enum Stale {
    Name { parent: Ino, name: Name, ino: Ino },
    Listing(Ino),
    Pages(Ino),
}

pub struct Inodes {
    nodes: ByIno<Node>,
    names: Names,
    /// The time of all that has not changed since.
    pub started: u64,
    pub stale: Vec<Stale>,
}

impl Node {
    fn is(&self, name: &str, entry: Entry) -> bool {
        *self.name == *name
            && match (&self.kind, entry) {
                (Kind::File { version, .. }, Entry::File(wanted)) => wanted == (*version).into(),
                (Kind::Folder(_), Entry::Folder) | (Kind::Generated { .. }, Entry::Generated) => {
                    true
                }
                _ => false,
            }
    }
}

impl Inodes {
    pub fn new() -> Self {
        let (started, kind) = (now(), Kind::Folder(Box::default()));
        let (mut nodes, mut names) = (ByIno::new(), Names::default());
        let root = Node {
            parent: ROOT,
            name: names.share(""),
            modified: started,
            lookups: 1,
            attached: true,
            kind,
        };
        nodes.get_or_insert(ROOT, root);
        Self { nodes, names, started, stale: Vec::new() }
    }

    pub fn get(&self, ino: Ino) -> Option<&Node> {
        self.nodes.get(ino)
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Ino, &Node)> {
        self.nodes.iter()
    }

    pub fn is_generated(&self, ino: Ino) -> bool {
        self.get(ino).is_some_and(|node| matches!(node.kind, Kind::Generated { .. }))
    }

    pub fn kind_mut(&mut self, ino: Ino) -> Option<&mut Kind> {
        self.nodes.get_mut(ino).map(|node| &mut node.kind)
    }

    pub fn folder(&self, ino: Ino) -> Option<&Folder> {
        if let Kind::Folder(folder) = &self.get(ino)?.kind { Some(folder) } else { None }
    }

    pub fn folder_mut(&mut self, ino: Ino) -> Option<&mut Folder> {
        if let Kind::Folder(folder) = self.kind_mut(ino)? { Some(folder) } else { None }
    }

    pub fn child(&self, parent: Ino, name: &str) -> Option<Ino> {
        self.folder(parent)?.children.get(offset(name))
    }

    pub fn path_in(&self, parent: Ino, name: &str) -> Option<String> {
        let folder = &self.folder(parent)?.path;
        Some(if folder.is_empty() { name.to_owned() } else { [folder, "/", name].concat() })
    }

    pub fn path(&self, ino: Ino) -> Option<String> {
        let node = self.get(ino)?;
        self.path_in(node.parent, &node.name)
    }

    /// Takes in what the tree now has under `name`, and returns its inode.
    pub fn observe(&mut self, parent: Ino, name: &str, entry: Option<Entry>) -> Option<Ino> {
        let known = self.child(parent, name);
        match (known, entry) {
            (Some(ino), Some(entry)) if self.get(ino)?.is(name, entry) => return known,
            (Some(ino), _) => self.detach(ino),
            (None, Some(_)) if self.folder(parent)?.is_listed => self.touch(parent),
            (None, _) => {}
        }
        self.attach(parent, name, entry?)
    }

    /// Takes in all that the tree now has in `parent`.
    pub fn observe_all(&mut self, parent: Ino, entries: &[(Box<str>, Entry)]) -> Option<()> {
        let seen =
            entries.iter().filter_map(|(name, entry)| self.observe(parent, name, Some(*entry)));
        let mut seen: Vec<_> = seen.collect();
        let folder = self.folder_mut(parent)?;
        folder.is_listed = true;
        if folder.children.len() != seen.len() {
            seen.sort_unstable();
            let gone = folder.children.values().filter(|ino| seen.binary_search(ino).is_err());
            Vec::from_iter(gone.copied()).into_iter().for_each(|ino| self.detach(ino));
        }
        Some(())
    }

    fn attach(&mut self, parent: Ino, name: &str, entry: Entry) -> Option<Ino> {
        let path = self.path_in(parent, name)?;
        // A node that is reached through a bind or a working directory brings its ancestors back.
        self.reattach(parent);
        let (serial, modified) = match entry {
            Entry::File(_) => (self.folder(parent)?.changes, self.get(parent)?.modified),
            Entry::Folder => (u64::MAX, self.started),
            Entry::Generated => (u64::MAX - 1, self.started),
        };
        let is_free = |ino: &Ino| {
            self.get(*ino).is_none_or(|node| {
                !matches!(entry, Entry::File(_)) && node.parent == parent && node.is(name, entry)
            })
        };
        // 53 bits, so that the number survives JavaScript and JSON.
        let ino = ((hash(&path, serial) >> 11).max(ROOT + 1)..).find(is_free)?;
        self.get_or_insert(ino, (parent, name), entry, modified)?;
        self.link(ino)
    }

    /// A new node has no name yet.
    fn get_or_insert(
        &mut self,
        ino: Ino,
        (parent, name): (Ino, &str),
        entry: Entry,
        modified: u64,
    ) -> Option<&mut Node> {
        let kind = match entry {
            Entry::Folder => {
                let path = self.path_in(parent, name)?.into();
                Kind::Folder(Box::new(Folder { path, ..Folder::default() }))
            }
            Entry::File(version) => {
                Kind::File { version: version.into(), was_opened: false, revoked: false }
            }
            Entry::Generated => Kind::Generated { last_size: 0 },
        };
        let name = self.names.share(name);
        let node = Node { parent, name, modified, lookups: 0, attached: false, kind };
        Some(self.nodes.get_or_insert(ino, node))
    }

    fn link(&mut self, ino: Ino) -> Option<Ino> {
        let node = self.nodes.get_mut(ino)?;
        node.attached = true;
        let (parent, offset) = (node.parent, offset(&node.name));
        self.folder_mut(parent)?.children.insert(offset, ino);
        Some(ino)
    }

    /// Takes in a node that an earlier server showed. Of two under one name, the later keeps it.
    pub fn inherit(
        &mut self,
        ino: Ino,
        (parent, name): (Ino, &str),
        entry: Entry,
        modified: Option<u64>,
        attached: bool,
    ) -> Option<()> {
        let modified = modified.unwrap_or(self.started);
        let node = self.get_or_insert(ino, (parent, name), entry, modified)?;
        if let Kind::File { was_opened, .. } = &mut node.kind {
            *was_opened = true;
        }
        if attached && !node.attached {
            self.child(parent, name).into_iter().for_each(|earlier| self.detach(earlier));
            self.reattach(parent);
            self.link(ino);
        }
        Some(())
    }

    /// A file that the kernel has forgotten is not inherited: its number may have been used again.
    pub fn inherit_lookups(&mut self, ino: Ino, count: u32) -> Option<()> {
        let node = self.nodes.get_mut(ino)?;
        node.lookups = count;
        if count == 0 && matches!(node.kind, Kind::File { .. }) {
            self.detach(ino);
            self.forget(ino, 0);
        }
        Some(())
    }

    /// Distrusts every listing that the kernel has cached.
    pub fn touch_folders(&mut self) {
        let folders = self.iter().map(|(ino, _)| ino).filter(|ino| self.folder(*ino).is_some());
        Vec::from_iter(folders).into_iter().for_each(|ino| self.touch(ino));
    }

    /// Gives a folder or generated file that is known to exist again its name back.
    pub fn reattach(&mut self, ino: Ino) {
        if let Some(node) = self.get(ino).filter(|node| !node.attached) {
            let entry =
                if matches!(node.kind, Kind::Folder(_)) { Entry::Folder } else { Entry::Generated };
            self.observe(node.parent, &node.name.clone(), Some(entry));
        }
    }

    /// Takes a node's name from it, and likewise from everything below it.
    pub fn detach(&mut self, ino: Ino) {
        let Some(node) = self.nodes.get_mut(ino).filter(|node| node.attached) else { return };
        node.attached = false;
        let (parent, name, is_cached) = (node.parent, node.name.clone(), node.lookups > 0);
        if let Kind::Folder(folder) = &mut node.kind {
            (folder.is_listed, folder.checked) = (false, None);
            let children = std::mem::take(&mut folder.children);
            self.touch(ino);
            children.values().for_each(|child| self.detach(*child));
        }
        if let Some(folder) = self.folder_mut(parent) {
            folder.children.remove(offset(&name));
        }
        self.touch(parent);
        if is_cached {
            self.stale.push(Stale::Name { parent, name, ino });
        }
        self.forget(ino, 0);
    }

    fn touch(&mut self, ino: Ino) {
        if let Some(Node { modified, kind: Kind::Folder(folder), .. }) = self.nodes.get_mut(ino) {
            *modified = now().max(*modified + 1);
            folder.changes += 1;
            folder.cache_is_stale = true;
            self.stale.push(Stale::Listing(ino));
        }
    }

    pub fn remember(&mut self, ino: Ino) {
        if let Some(node) = self.nodes.get_mut(ino) {
            node.lookups = node.lookups.saturating_add(1);
        }
    }

    /// An attached file outlives the kernel's interest, so that its number and time stay put.
    pub fn forget(&mut self, ino: Ino, lookups: u64) {
        let Some(node) = self.nodes.get_mut(ino) else { return };
        node.lookups = node.lookups.saturating_sub(lookups.try_into().unwrap_or(u32::MAX));
        if node.lookups == 0 && !node.attached && matches!(node.kind, Kind::File { .. }) {
            self.nodes.remove(ino);
        }
    }
}

fn offset(name: &str) -> u64 {
    (hash(name, 0) >> 2).max(DOT_OFFSETS[1] + 1)
}

/// The same in every release, since numbers and offsets outlive the server that gave them out.
fn hash(text: &str, serial: u64) -> u64 {
    SipHasher13::new_with_keys(serial, 0).hash(text.as_bytes())
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tree::Version;

    fn file(tag: u64) -> Option<Entry> {
        Some(Entry::File(Version { size: 1, tag, grade: 0 }))
    }

    #[test]
    fn a_new_version_gets_a_new_inode_and_a_returning_folder_its_old_one() {
        let mut inodes = Inodes::new();
        let folder = inodes.observe(ROOT, "a", Some(Entry::Folder)).unwrap();
        let first = inodes.observe(folder, "x", file(1));
        assert_eq!(inodes.observe(folder, "x", file(1)), first);
        assert_ne!(inodes.observe(folder, "x", file(2)), first);
        inodes.observe(ROOT, "a", None);
        assert_eq!(inodes.child(folder, "x"), None);
        assert_eq!(inodes.observe(ROOT, "a", Some(Entry::Folder)), Some(folder));
    }

    #[test]
    fn numbers_and_offsets_are_the_same_in_every_release() {
        let folder = Inodes::new().observe(ROOT, "self", Some(Entry::Folder));
        assert_eq!((folder, offset("self")), (Some(8215177941459726), 2355586118898467594));
    }

    #[test]
    fn a_replaced_version_is_dropped_once_the_kernel_forgets_it() {
        let mut inodes = Inodes::new();
        let first = inodes.observe(ROOT, "x", file(0)).unwrap();
        inodes.remember(first);
        for tag in 1..100 {
            inodes.observe(ROOT, "x", file(tag));
        }
        assert_eq!(inodes.nodes.len(), 3);
        inodes.forget(first, 1);
        assert_eq!(inodes.nodes.len(), 2);
    }
}
