//! What each request means, apart from how it is replied to.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use lru::LruCache;

use crate::inodes::{Ino, Inodes, Kind, Node, ROOT, Stale};
use crate::open_files::{Handle, OpenFiles};
use crate::rewinds::Rewinds;
use crate::state_log::{Record, StateLog};
use crate::tree::{Entry, Opened, Tree, Unsettled, WaitFor};

/// How many threads may be in the middle of a retried open before the oldest is forgotten.
const RETRYING_THREADS: NonZeroUsize = NonZeroUsize::new(256).unwrap();
/// How long after a change a file counts as being edited.
const EDITING: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// Whether denied or never there.
    Absent,
    /// The inode is not what its name leads to any more.
    Stale,
    Io,
    Unsettled,
}

impl From<Unsettled> for Failure {
    fn from(_: Unsettled) -> Self {
        Self::Unsettled
    }
}

#[derive(Clone, Copy)]
pub struct Caller {
    pub uid: u32,
    /// 0 for a thread that this process cannot see.
    pub thread: u32,
}

/// The kernel answers `ESTALE` from an open by looking the name up and opening again, but only
/// once. So that a second edit cannot fail that too, the content is taken at the lookup.
struct Retry {
    path: String,
    taken: Option<(Ino, Opened)>,
}

/// A retry that found its name absent. The kernel then looks once more, and opens what has come back
/// since, with no retry left. Only the lookup tells that open from the thread's next one.
struct Miss {
    path: String,
    at: Instant,
    came_back: Option<Ino>,
}

pub struct Operations {
    pub tree: Arc<dyn Tree>,
    pub inodes: Inodes,
    pub open_files: OpenFiles,
    pub rewinds: Rewinds,
    /// `None` where no other server can follow this one.
    pub log: Option<StateLog>,
    /// The inherited nodes that have not been compared with the tree.
    pub unjudged: BTreeSet<Ino>,
    /// The files whose path has changed in the tree, and may not have been compared with it yet.
    pub doubted: BTreeSet<Ino>,
    retries: LruCache<u32, Retry>,
    missed: LruCache<u32, Miss>,
}

impl Operations {
    pub fn new(tree: Arc<dyn Tree>) -> Self {
        let (retries, missed) = (LruCache::new(RETRYING_THREADS), LruCache::new(RETRYING_THREADS));
        Self {
            tree,
            inodes: Inodes::new(),
            open_files: OpenFiles::default(),
            rewinds: Rewinds::default(),
            log: None,
            unjudged: BTreeSet::new(),
            doubted: BTreeSet::new(),
            retries,
            missed,
        }
    }

    pub fn lookup(
        &mut self,
        parent: Ino,
        name: &str,
        caller: Caller,
        wait_for: WaitFor,
    ) -> Result<Ino, Failure> {
        let found = self.look_up(parent, name, caller, wait_for);
        match found {
            Ok(ino) => {
                if let Some(miss) = self.missed.get_mut(&caller.thread)
                    && self.inodes.path(ino).is_some_and(|path| path == miss.path)
                {
                    miss.came_back = Some(ino);
                }
                self.remember(ino);
                self.save();
            }
            Err(Failure::Unsettled) => {}
            Err(_) => {
                if let Some(Retry { path, .. }) = self.retries.pop(&caller.thread) {
                    let miss = Miss { path, at: Instant::now(), came_back: None };
                    self.missed.put(caller.thread, miss);
                }
            }
        }
        found
    }

    fn look_up(
        &mut self,
        parent: Ino,
        name: &str,
        caller: Caller,
        wait_for: WaitFor,
    ) -> Result<Ino, Failure> {
        let path = self.inodes.path_in(parent, name).ok_or(Failure::Absent)?;
        if let Some(retry) = self.retries.get_mut(&caller.thread).filter(|retry| retry.path == path)
        {
            let opened = self.tree.open(&path, caller.uid, wait_for)?.map_err(|_| Failure::Io)?;
            if let Some(opened) = opened {
                let ino =
                    self.inodes.observe(parent, name, Some(opened.entry)).ok_or(Failure::Absent)?;
                retry.taken = Some((ino, opened));
                return Ok(ino);
            }
        }
        let entry = self.tree.find(&path, wait_for)?;
        // A file that came back only now was absent when its content was to be taken.
        let is_retry = self.retries.peek(&caller.thread).is_some_and(|retry| retry.path == path);
        if is_retry && matches!(entry, Some(Entry::File(_))) {
            return Err(Failure::Absent);
        }
        let ino = self.inodes.observe(parent, name, entry).ok_or(Failure::Absent)?;
        if entry == Some(Entry::Generated) {
            self.refresh(ino, caller, wait_for)?;
        }
        Ok(ino)
    }

    /// Brings what `stat` shows of a node up to date, where the kernel is not told when to ask.
    pub fn refresh(&mut self, ino: Ino, caller: Caller, wait_for: WaitFor) -> Result<(), Failure> {
        self.judge(ino, wait_for)?;
        self.settle_doubt(ino, wait_for)?;
        let node = self.inodes.get(ino).ok_or(Failure::Stale)?;
        match node.kind {
            Kind::File { revoked, .. } if revoked || !node.attached => {
                let path = self.inodes.path(ino).ok_or(Failure::Stale)?;
                // `Stale` has the kernel look the name up again, once. It must not reach `fstat`.
                match (self.open_files.has(&path, ino) || self.is_being_edited(node), revoked) {
                    (true, true) => Err(Failure::Absent),
                    (true, false) => Ok(()),
                    (false, _) => Err(Failure::Stale),
                }
            }
            Kind::File { .. } => Ok(()),
            // This may be a rewind: see `rewinds`.
            Kind::Folder(ref folder) if folder.caching_readers > 0 => self.list(ino, wait_for),
            Kind::Generated { .. } => self.content(ino, caller, wait_for).map(drop),
            Kind::Folder(_) if node.attached => Ok(()),
            Kind::Folder(_) => self.confirm_folder(ino, wait_for),
        }
    }

    /// The file at `path`, if the kernel may answer a `stat` of it that an `open` would contradict.
    pub fn doubt(&mut self, path: &str) -> Option<Ino> {
        let ino = path.split('/').try_fold(ROOT, |parent, name| self.inodes.child(parent, name))?;
        let is_file = matches!(self.inodes.get(ino)?.kind, Kind::File { .. });
        (is_file && !self.open_files.has(path, ino))
            .then_some(ino)
            .inspect(|&it| _ = self.doubted.insert(it))
    }

    fn settle_doubt(&mut self, ino: Ino, wait_for: WaitFor) -> Result<(), Unsettled> {
        let node = self.inodes.get(ino).filter(|it| it.attached && self.doubted.contains(&ino));
        if let Some((node, path)) = node.zip(node.and_then(|_| self.inodes.path(ino))) {
            let entry = self.tree.find(&path, wait_for)?;
            self.inodes.observe(node.parent, &node.name.clone(), entry);
            self.doubted.remove(&ino);
        }
        Ok(())
    }

    /// Whether this version of a file has only just appeared. More saves may follow, so the kernel
    /// is not to cache its name, and `stat` then agrees with an `open` straight after each.
    pub fn is_being_edited(&self, node: &Node) -> bool {
        node.modified != self.inodes.started && is_recent(node.modified)
    }

    /// Whether the tree may be too busy starting to tell of a save before the next `stat`.
    pub fn is_starting(&self) -> bool {
        is_recent(self.inodes.started)
    }

    fn confirm_folder(&mut self, ino: Ino, wait_for: WaitFor) -> Result<(), Failure> {
        let path = self.inodes.path(ino).ok_or(Failure::Stale)?;
        if self.tree.find(&path, wait_for)? == Some(Entry::Folder) {
            self.inodes.reattach(ino);
            return Ok(());
        }
        self.inodes.detach(ino);
        Err(Failure::Absent)
    }

    /// The tree's content for the path of `ino`, whatever version that is by now.
    fn content(&mut self, ino: Ino, caller: Caller, wait_for: WaitFor) -> Result<Opened, Failure> {
        let path = self.inodes.path(ino).ok_or(Failure::Stale)?;
        let opened = self.tree.open(&path, caller.uid, wait_for)?;
        let opened = opened.map_err(|_| Failure::Io)?.ok_or(Failure::Absent)?;
        if let Some(Kind::Generated { last_size }) = self.inodes.kind_mut(ino) {
            *last_size = opened.content.len() as u32;
        }
        Ok(opened)
    }

    /// Returns the new handle.
    pub fn open(&mut self, ino: Ino, caller: Caller, wait_for: WaitFor) -> Result<u64, Failure> {
        let outcome = self.open_content(ino, caller, wait_for);
        if matches!(outcome, Err(Failure::Unsettled)) {
            return Err(Failure::Unsettled);
        }
        let is_retry = self.retries.pop(&caller.thread).is_some();
        let (path, missed) = (self.inodes.path(ino), self.missed.pop(&caller.thread));
        let was_absent =
            missed.is_some_and(|it| it.came_back == Some(ino) && it.at.elapsed() < EDITING);
        match (outcome, path) {
            (Err(Failure::Stale | Failure::Absent), _) if was_absent && !is_retry => {
                Err(Failure::Absent)
            }
            (Ok(content), path) => {
                let path = path.unwrap_or_default().into();
                let handle = self.open_files.insert(path, ino, content.clone());
                let generated = self.inodes.is_generated(ino).then_some(&*content);
                self.note(Record::Opened { handle, ino, generated });
                self.save();
                Ok(handle)
            }
            // `Stale` also makes the kernel drop a name that is absent.
            (Err(Failure::Stale | Failure::Absent), Some(path))
                if !is_retry && caller.thread != 0 =>
            {
                self.retries.put(caller.thread, Retry { path, taken: None });
                Err(Failure::Stale)
            }
            (Err(failure), _) => Err(failure),
        }
    }

    fn open_content(
        &mut self,
        ino: Ino,
        caller: Caller,
        wait_for: WaitFor,
    ) -> Result<Arc<[u8]>, Failure> {
        let node = self.inodes.get(ino).ok_or(Failure::Stale)?;
        let Kind::File { revoked, .. } = node.kind else {
            return Ok(self.content(ino, caller, wait_for)?.content);
        };
        if let Some(Retry { path, taken: Some((taken_ino, taken)) }) =
            self.retries.peek(&caller.thread)
            && *taken_ino == ino
        {
            // An unsettled path is judged again, as every open handle's is, when it has settled.
            let found = self.tree.find(path, WaitFor::Everything);
            let permits =
                found.and_then(|entry| self.permits((path, entry), ino, Some(&taken.content)));
            let is_gone = revoked || permits == Ok(false);
            return if is_gone { Err(Failure::Absent) } else { Ok(taken.content.clone()) };
        }
        self.current_content(ino, caller, wait_for)
    }

    /// The content of a file, if its name still leads to this version.
    pub fn current_content(
        &mut self,
        ino: Ino,
        caller: Caller,
        wait_for: WaitFor,
    ) -> Result<Arc<[u8]>, Failure> {
        let Some(&Node { kind: Kind::File { version, .. }, attached: true, .. }) =
            self.inodes.get(ino)
        else {
            return Err(Failure::Stale);
        };
        let opened = self.content(ino, caller, wait_for)?;
        (opened.entry == Entry::File(version.into()))
            .then_some(opened.content)
            .ok_or(Failure::Stale)
    }

    pub fn close(&mut self, handle: u64) {
        self.open_files.remove(handle);
        self.note(Record::Closed { handle });
    }

    pub fn read(&self, handle: u64) -> Result<&[u8], Failure> {
        let Handle { ino, content, .. } = self.open_files.get(handle).ok_or(Failure::Stale)?;
        match self.inodes.get(*ino).map(|node| &node.kind) {
            Some(Kind::File { revoked: true, .. }) | None => Err(Failure::Absent),
            Some(_) => content.as_deref().ok_or(Failure::Stale),
        }
    }

    /// Whether a descriptor on `ino` may go on reading `content`, now that `path` holds `entry`.
    pub fn permits(
        &self,
        (path, entry): (&str, Option<Entry>),
        ino: Ino,
        content: Option<&[u8]>,
    ) -> Result<bool, Unsettled> {
        let Some(&Kind::File { version, .. }) = self.inodes.get(ino).map(|it| &it.kind) else {
            return Ok(true);
        };
        match entry {
            Some(Entry::File(now)) if now == version.into() => Ok(true),
            Some(Entry::File(now)) if now.grade >= version.grade => {
                self.tree.may_keep(path, content)
            }
            _ => Ok(false),
        }
    }

    /// Fails every descriptor and mapping of this file from now on.
    pub fn revoke(&mut self, ino: Ino) {
        if let Some(Kind::File { revoked: revoked @ false, .. }) = self.inodes.kind_mut(ino) {
            *revoked = true;
            self.inodes.stale.push(Stale::Pages(ino));
            self.inodes.detach(ino);
        }
    }

    /// Makes the folder's children those that the tree has now.
    pub fn list(&mut self, ino: Ino, wait_for: WaitFor) -> Result<(), Failure> {
        let generation = match self.tree.generation() {
            Err(Unsettled) if wait_for == WaitFor::WorkOnly => None,
            generation => Some(generation?),
        };
        let folder = self.inodes.folder(ino).ok_or(Failure::Absent)?;
        if generation.is_some() && folder.checked == generation {
            return Ok(());
        }
        let entries = self.tree.list(&folder.path, wait_for)?;
        if entries.is_empty() {
            self.confirm_folder(ino, wait_for)?;
        }
        self.inodes.observe_all(ino, &entries);
        let folder = self.inodes.folder_mut(ino).ok_or(Failure::Absent)?;
        folder.checked = generation.filter(|_| wait_for == WaitFor::Everything);
        Ok(())
    }

    /// A rewind starts a new listing, and so does going on with one that an earlier server began.
    pub fn list_from(&mut self, ino: Ino, offset: u64, wait_for: WaitFor) -> Result<(), Failure> {
        let is_attached = self.inodes.get(ino).is_some_and(|node| node.attached);
        let is_listed = self.inodes.folder(ino).is_some_and(|folder| folder.is_listed);
        if offset == 0 || is_attached && !is_listed { self.list(ino, wait_for) } else { Ok(()) }
    }

    /// Says whether the new descriptor may use the kernel's cached listing.
    pub fn open_folder(&mut self, ino: Ino, wait_for: WaitFor) -> Result<bool, Failure> {
        self.list(ino, wait_for)?;
        let folder = self.inodes.folder_mut(ino).ok_or(Failure::Absent)?;
        if folder.cache_is_stale {
            return Ok(false);
        }
        folder.caching_readers += 1;
        let count = folder.caching_readers;
        self.note(Record::CachingReaders { ino, count });
        self.save();
        Ok(true)
    }

    pub fn close_caching_folder(&mut self, ino: Ino) {
        let Some(folder) = self.inodes.folder_mut(ino) else { return };
        folder.caching_readers = folder.caching_readers.saturating_sub(1);
        let count = folder.caching_readers;
        if folder.cache_is_stale && count == 0 {
            self.inodes.stale.push(Stale::Listing(ino));
        }
        self.note(Record::CachingReaders { ino, count });
    }
}

fn is_recent(nanoseconds: u64) -> bool {
    (UNIX_EPOCH + Duration::from_nanos(nanoseconds)).elapsed().is_ok_and(|age| age < EDITING)
}
