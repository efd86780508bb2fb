//! What is served. Paths are relative and joined by `/`; the root is `""`.

use std::io;
use std::sync::Arc;

/// The answer depends on a change that is under way. Other requests go on, and the question is
/// put again when the tree calls [`crate::Waker::wake`]. A tree that is finishing work of its own
/// may say this for up to 30 s after the wait has run out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unsettled;

/// What the asker can still be told [`Unsettled`] for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitFor {
    Everything,
    /// Only the tree's own work. What another program has left unsettled counts as absent.
    WorkOnly,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Folder,
    /// Cached by the kernel. Each version gets an inode of its own.
    File(Version),
    /// A file that keeps one inode and is never cached. It is opened to learn its size.
    Generated,
}

/// One content of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub size: u32,
    /// Differs when the content does. Readers never see it.
    pub tag: u64,
    /// An open descriptor keeps its version until the path is gone or has a lower grade, or
    /// [`Tree::may_keep`] refuses it.
    pub grade: u8,
}

pub struct Opened {
    pub entry: Entry,
    pub content: Arc<[u8]>,
}

/// Each call must obey every change that finished before it, and must not block for long.
pub trait Tree: Send + Sync + 'static {
    /// A number that stays the same only while the whole tree does, generated files aside.
    fn generation(&self) -> Result<u64, Unsettled>;

    fn find(&self, path: &str, wait_for: WaitFor) -> Result<Option<Entry>, Unsettled>;

    fn list(&self, folder: &str, wait_for: WaitFor) -> Result<Vec<(Box<str>, Entry)>, Unsettled>;

    /// An error reaches the reader as `EIO`.
    fn open(
        &self,
        path: &str,
        uid: u32,
        wait_for: WaitFor,
    ) -> Result<io::Result<Option<Opened>>, Unsettled>;

    /// Whether a descriptor may go on reading `content`, now that the file at `path` has another
    /// version. The content is not known if an earlier server opened it.
    fn may_keep(&self, path: &str, content: Option<&[u8]>) -> Result<bool, Unsettled>;

    /// Paths that may have changed since the last call, each with all that lies below it.
    fn take_changes(&self) -> Vec<String>;
}

/// A root folder with nothing in it.
pub struct Empty;

impl Tree for Empty {
    fn generation(&self) -> Result<u64, Unsettled> {
        Ok(0)
    }

    fn find(&self, path: &str, _: WaitFor) -> Result<Option<Entry>, Unsettled> {
        Ok(path.is_empty().then_some(Entry::Folder))
    }

    fn list(&self, _: &str, _: WaitFor) -> Result<Vec<(Box<str>, Entry)>, Unsettled> {
        Ok(Vec::new())
    }

    fn open(&self, _: &str, _: u32, _: WaitFor) -> Result<io::Result<Option<Opened>>, Unsettled> {
        Ok(Ok(None))
    }

    fn may_keep(&self, _: &str, _: Option<&[u8]>) -> Result<bool, Unsettled> {
        Ok(false)
    }

    fn take_changes(&self) -> Vec<String> {
        Vec::new()
    }
}
