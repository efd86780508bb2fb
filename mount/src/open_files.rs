//! The open files, by handle and by path, so that a change is checked only against those below it.

use std::collections::{BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use crate::inodes::Ino;

pub struct Handle {
    pub ino: Ino,
    /// `None` until an inherited handle is first read.
    pub content: Option<Arc<[u8]>>,
    path: Arc<str>,
}

/// A path, and a handle that is open on it.
pub type Key = (Arc<str>, u64);

#[derive(Default)]
pub struct OpenFiles {
    handles: HashMap<u64, Handle>,
    by_path: BTreeSet<Key>,
    /// No handle is given out twice, since the kernel may resend a release.
    pub last: u64,
}

impl OpenFiles {
    pub fn insert(&mut self, path: Arc<str>, ino: Ino, content: Arc<[u8]>) -> u64 {
        self.last += 1;
        self.insert_as(self.last, path, ino, Some(content));
        self.last
    }

    pub fn insert_as(&mut self, handle: u64, path: Arc<str>, ino: Ino, content: Option<Arc<[u8]>>) {
        self.by_path.insert((path.clone(), handle));
        self.handles.insert(handle, Handle { ino, content, path });
    }

    pub fn fill(&mut self, handle: u64, content: Arc<[u8]>) {
        if let Some(open) = self.handles.get_mut(&handle) {
            open.content = Some(content);
        }
    }

    pub fn get(&self, handle: u64) -> Option<&Handle> {
        self.handles.get(&handle)
    }

    pub fn remove(&mut self, handle: u64) {
        if let Some(Handle { path, .. }) = self.handles.remove(&handle) {
            self.by_path.remove(&(path, handle));
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, &Handle)> {
        self.handles.iter().map(|(handle, open)| (*handle, open))
    }

    /// The handles after `after` whose path starts with `prefix`, in order. Handles count from 1.
    pub fn starting_with(&self, prefix: &str, after: Key) -> impl Iterator<Item = (&Key, Ino)> {
        let keys = self.by_path.range((Bound::Excluded(after), Bound::Unbounded));
        keys.take_while(move |(path, _)| path.starts_with(prefix))
            .map(|key| (key, self.handles[&key.1].ino))
    }

    pub fn has(&self, path: &str, ino: Ino) -> bool {
        let on_path = self.starting_with(path, (path.into(), 0));
        on_path.take_while(|(key, _)| *key.0 == *path).any(|(_, open)| open == ino)
    }
}
