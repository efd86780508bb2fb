//! What one server of a connection notes for the next, and what the next makes of it.
//!
//! An inherited node was shown under an earlier policy, so the tree is asked about it before the
//! kernel is told anything of it. An inherited descriptor gets its content from the tree again.

use crate::inodes::{Ino, Inodes, Kind, Node, ROOT};
use crate::operations::{Caller, Failure, Operations};
use crate::state_log::{NodeKind, Record, Saved};
use crate::tree::{Entry, Unsettled, Version, WaitFor};

impl Operations {
    /// Counts a reference that a reply is about to give the kernel.
    pub fn remember(&mut self, ino: Ino) {
        self.inodes.remember(ino);
        if let (Some(log), Some(node)) = (&mut self.log, self.inodes.get(ino)) {
            log.add(match node.lookups {
                1 => describe(ino, node),
                count => Record::Lookups { ino, count },
            });
        }
    }

    pub fn forget(&mut self, ino: Ino, lookups: u64) {
        self.inodes.forget(ino, lookups);
        let count = self.inodes.get(ino).map_or(0, |node| node.lookups);
        self.note(Record::Lookups { ino, count });
    }

    pub fn note(&mut self, record: Record) {
        if let Some(log) = &mut self.log {
            log.add(record);
        }
    }

    /// Must come before a reply that gives the kernel a node, a handle or a cached listing.
    pub fn save(&mut self) {
        let Some(log) = &mut self.log else { return };
        log.save();
        if log.is_long() {
            let handles = self.open_files.iter().map(|(handle, open)| Record::Opened {
                handle,
                ino: open.ino,
                generated: open.content.as_deref().filter(|_| self.inodes.is_generated(open.ino)),
            });
            let last = Record::LastHandle(self.open_files.last);
            log.rewrite(held_nodes(&self.inodes).chain(handles).chain([last]), self.inodes.len());
        }
    }

    /// Takes over what the kernel holds.
    pub fn inherit(&mut self, saved: &Saved) {
        saved.replay(|record| _ = self.apply(record));
        self.unjudged = self.inodes.iter().map(|(ino, _)| ino).filter(|ino| *ino != ROOT).collect();
        if !self.unjudged.is_empty() {
            self.inodes.touch_folders();
        }
    }

    fn apply(&mut self, record: Record) -> Option<()> {
        match record {
            Record::Node { ino, parent, name, kind, attached, lookups } => {
                let (entry, modified) = match kind {
                    NodeKind::Folder => (Entry::Folder, None),
                    NodeKind::Generated => (Entry::Generated, None),
                    NodeKind::File { size, tag, grade, modified } => {
                        (Entry::File(Version { size, tag, grade }), Some(modified))
                    }
                };
                self.inodes.inherit(ino, (parent, name), entry, modified, attached)?;
                self.inodes.inherit_lookups(ino, lookups)?;
            }
            Record::Lookups { ino, count } => self.inodes.inherit_lookups(ino, count)?,
            Record::CachingReaders { ino, count } => {
                self.inodes.folder_mut(ino)?.caching_readers = count;
            }
            Record::Opened { handle, ino, generated } => {
                self.open_files.last = self.open_files.last.max(handle);
                let path = self.inodes.path(ino)?.into();
                self.open_files.insert_as(handle, path, ino, generated.map(Into::into));
            }
            Record::Closed { handle } => self.open_files.remove(handle),
            Record::LastHandle(handle) => self.open_files.last = handle,
        }
        Some(())
    }

    /// Compares an inherited node with the tree, once.
    pub fn judge(&mut self, ino: Ino, wait_for: WaitFor) -> Result<(), Unsettled> {
        if !self.unjudged.contains(&ino) {
            return Ok(());
        }
        if let Some((node, path)) = self.inodes.get(ino).zip(self.inodes.path(ino)) {
            let entry = self.tree.find(&path, wait_for)?;
            if !self.permits((&path, entry), ino, None)? {
                self.revoke(ino);
            } else if node.attached {
                self.inodes.observe(node.parent, &node.name.clone(), entry);
            }
        }
        self.unjudged.remove(&ino);
        Ok(())
    }

    /// Gives an inherited descriptor its content, if the tree still has that version.
    pub fn reload(
        &mut self,
        handle: u64,
        caller: Caller,
        wait_for: WaitFor,
    ) -> Result<(), Failure> {
        let Some(ino) =
            self.open_files.get(handle).filter(|it| it.content.is_none()).map(|it| it.ino)
        else {
            return Ok(());
        };
        self.judge(ino, wait_for)?;
        if let Some(Kind::File { revoked: true, .. }) = self.inodes.get(ino).map(|it| &it.kind) {
            return Err(Failure::Absent);
        }
        let content = self.current_content(ino, caller, wait_for)?;
        self.open_files.fill(handle, content);
        Ok(())
    }
}

/// Each folder comes before what lies in it.
fn held_nodes(inodes: &Inodes) -> impl Iterator<Item = Record<'_>> {
    let folder = |(ino, node)| Some((ino, node, inodes.folder(ino)?));
    let mut folders = Vec::from_iter(inodes.iter().filter_map(folder));
    folders.sort_by_key(|(_, _, folder)| folder.path.len());
    let folders = folders.into_iter().flat_map(|(ino, node, folder)| {
        let readers = Record::CachingReaders { ino, count: folder.caching_readers };
        (ino != ROOT).then(|| describe(ino, node)).into_iter().chain([readers])
    });
    let files =
        inodes.iter().filter(|(_, it)| it.lookups > 0 && !matches!(it.kind, Kind::Folder(_)));
    folders.chain(files.map(|(ino, node)| describe(ino, node)))
}

fn describe(ino: Ino, node: &Node) -> Record<'_> {
    let kind = match node.kind {
        Kind::Folder(_) => NodeKind::Folder,
        Kind::Generated { .. } => NodeKind::Generated,
        Kind::File { version, .. } => {
            let Version { size, tag, grade } = version.into();
            NodeKind::File { size, tag, grade, modified: node.modified }
        }
    };
    let Node { parent, attached, lookups, .. } = *node;
    Record::Node { ino, parent, name: &node.name, kind, attached, lookups }
}
