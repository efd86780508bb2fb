//! The FUSE callbacks: each is one operation and one reply. Writes never get here, since the
//! kernel refuses them on a read-only mount.

use std::ffi::OsStr;
use std::io;
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, UNIX_EPOCH};

use fuser::{
    AccessFlags, Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation,
    INodeNo, KernelConfig, LockOwner, OpenFlags, ReplyAttr, ReplyData, ReplyDirectoryPlus,
    ReplyEmpty, ReplyEntry, ReplyOpen, ReplyStatfs, Request,
};
use parking_lot::Mutex;

use crate::handshake;
use crate::inodes::{DOT_OFFSETS, Ino, Kind};
use crate::kernel::Kernel;
use crate::linger::Linger;
use crate::operations::{Caller, Failure, Operations};
use crate::tree::WaitFor;
use crate::upkeep::Waker;
use crate::waiting::WaitingRoom;

/// Changes are announced to the kernel, so it may keep what it has.
const LONG: Duration = Duration::from_secs(24 * 60 * 60);
const BLOCK: u32 = 4096;
const CACHING_FOLDER: FileHandle = FileHandle(1);

pub struct Handler {
    pub operations: Arc<Mutex<Operations>>,
    pub waiting: WaitingRoom,
    pub linger: Linger,
    pub waker: Waker,
    pub kernel: Kernel,
    pub owner: Owner,
    /// Once set, the request thread stops after its next answer, until the receiver is dropped.
    pub pause: Arc<OnceLock<SyncSender<()>>>,
}

#[derive(Clone, Copy)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
}

impl From<Failure> for Errno {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Absent => Errno::ENOENT,
            Failure::Stale => Errno::ESTALE,
            Failure::Io | Failure::Unsettled => Errno::EIO,
        }
    }
}

impl Handler {
    /// Runs `operation` and hands its outcome to `reply`, now or when the tree has settled.
    fn answer<T>(
        &self,
        operation: impl Fn(&mut Operations, WaitFor) -> Result<T, Failure> + Send + 'static,
        reply: impl FnOnce(&mut Operations, Result<T, Failure>) + Send + 'static,
    ) {
        self.waker.activity.note();
        let (operations, waker, mut reply) =
            (self.operations.clone(), self.waker.clone(), Some(reply));
        let mut attempt = move |wait_for, is_last: bool| {
            let mut operations = operations.lock();
            let outcome = operation(&mut operations, wait_for);
            let must_wait = matches!(outcome, Err(Failure::Unsettled)) && !is_last;
            // Under the lock, so that no invalidation can overtake the reply that it is about.
            if let Some(reply) = reply.take_if(|_| !must_wait) {
                reply(&mut operations, outcome);
            }
            if !operations.inodes.stale.is_empty() {
                waker.wake_upkeep();
            }
            !must_wait
        };
        let deferred = self.operations.lock().rewinds.deferred.take();
        if !attempt(WaitFor::Everything, false) {
            self.waiting.admit(attempt);
        }
        self.expire_if_open(deferred);
        self.linger();
    }

    /// Waits a moment for the next request. If none comes, does what was put off.
    fn linger(&self) {
        if let Some(pause) = self.pause.get() {
            // The first says that it has stopped. Nobody takes the second.
            let _ = pause.send(()).and_then(|()| pause.send(()));
        }
        if !self.linger.for_next_request() {
            let mut operations = self.operations.lock();
            operations.save();
            let deferred = operations.rewinds.deferred.take();
            drop(operations);
            self.expire_if_open(deferred);
        }
    }

    fn expire_if_open(&self, folder: Option<Ino>) {
        let is_open = |ino: &Ino| {
            self.operations.lock().inodes.folder(*ino).is_some_and(|it| it.caching_readers > 0)
        };
        folder.filter(is_open).inspect(|ino| self.kernel.expire_attributes(*ino));
    }
}

fn caller(request: &Request) -> Caller {
    Caller { uid: request.uid().unwrap_or(u32::MAX), thread: request.pid() }
}

/// How long the kernel may keep what it is told of a node.
struct Lifetime {
    name: Duration,
    attributes: Duration,
}

fn attributes(
    operations: &Operations,
    ino: Ino,
    owner: Owner,
) -> Result<(FileAttr, Lifetime), Failure> {
    let node = operations.inodes.get(ino).ok_or(Failure::Stale)?;
    let (kind, perm, size) = match node.kind {
        Kind::Folder(_) => (FileType::Directory, 0o555, BLOCK),
        Kind::File { version, .. } => (FileType::RegularFile, 0o444, version.size),
        Kind::Generated { last_size } => (FileType::RegularFile, 0o444, last_size),
    };
    let lifetime = match &node.kind {
        Kind::Generated { .. } => Lifetime { name: Duration::ZERO, attributes: Duration::ZERO },
        Kind::Folder(folder) if folder.caching_readers > 0 => {
            Lifetime { name: LONG, attributes: Duration::ZERO }
        }
        Kind::File { .. } if operations.is_being_edited(node) => {
            Lifetime { name: Duration::ZERO, attributes: LONG }
        }
        _ => Lifetime { name: LONG, attributes: LONG },
    };
    let time = UNIX_EPOCH + Duration::from_nanos(node.modified);
    let attributes = FileAttr {
        ino: INodeNo(ino),
        size: size.into(),
        blocks: u64::from(size.div_ceil(BLOCK) * (BLOCK / 512)),
        atime: time,
        mtime: time,
        ctime: time,
        crtime: time,
        kind,
        perm,
        // For a folder, 1 tells `find` that subfolders are not counted.
        nlink: 1,
        uid: owner.uid,
        gid: owner.gid,
        rdev: 0,
        blksize: BLOCK,
        flags: 0,
    };
    Ok((attributes, lifetime))
}

/// Adds the entries after `offset` until the reply is full.
fn fill(
    operations: &mut Operations,
    ino: Ino,
    offset: u64,
    owner: Owner,
    reply: &mut ReplyDirectoryPlus,
) -> Option<()> {
    let mut add = |child, offset, name: &str| {
        let (attributes, lifetime) = attributes(operations, child, owner).ok()?;
        let lifetime = lifetime.name.min(lifetime.attributes);
        (!reply.add(INodeNo(child), offset, name, &lifetime, &attributes, Generation(0)))
            .then_some(())
    };
    let dots = [(".", ino), ("..", operations.inodes.get(ino)?.parent)];
    for (at, (name, target)) in DOT_OFFSETS.into_iter().zip(dots).filter(|(at, _)| *at > offset) {
        add(target, at, name)?;
    }
    let children = operations.inodes.folder(ino)?.children.after(offset);
    let added = children.map_while(|(at, child)| {
        add(child, at, &operations.inodes.get(child)?.name).map(|()| child)
    });
    Vec::from_iter(added).into_iter().for_each(|child| operations.remember(child));
    operations.save();
    Some(())
}

/// How the kernel is to read a file that was just opened.
fn prepare_reading(
    operations: &mut Operations,
    kernel: &Kernel,
    ino: Ino,
    handle: u64,
) -> FopenFlags {
    let Some(Kind::File { was_opened, .. }) = operations.inodes.kind_mut(ino) else {
        return FopenFlags::FOPEN_DIRECT_IO | FopenFlags::FOPEN_NOFLUSH;
    };
    // Handing over the pages now saves the reader a request.
    if !std::mem::replace(was_opened, true)
        && let Ok(content) = operations.read(handle)
    {
        kernel.store(ino, content);
    }
    FopenFlags::FOPEN_KEEP_CACHE | FopenFlags::FOPEN_NOFLUSH
}

impl Filesystem for Handler {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        handshake::negotiate(config)
    }

    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        // An error is never cached, so a name that appears is found on the first try.
        let Some(name) = name.to_str().map(str::to_owned) else {
            return reply.error(Failure::Absent.into());
        };
        let (caller, owner) = (caller(request), self.owner);
        self.answer(
            move |operations, wait_for| operations.lookup(parent.0, &name, caller, wait_for),
            move |operations, ino| match ino.and_then(|ino| attributes(operations, ino, owner)) {
                Ok((attributes, Lifetime { name, attributes: kept })) => {
                    let is_file = attributes.kind == FileType::RegularFile;
                    let name =
                        if is_file && operations.is_starting() { Duration::ZERO } else { name };
                    reply.entry_with_ttls(&kept, &name, &attributes, Generation(0));
                }
                Err(failure) => reply.error(failure.into()),
            },
        );
    }

    fn forget(&self, _: &Request, ino: INodeNo, lookups: u64) {
        self.operations.lock().forget(ino.0, lookups);
    }

    fn getattr(&self, request: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        let (caller, owner) = (caller(request), self.owner);
        self.answer(
            move |operations, wait_for| operations.refresh(ino.0, caller, wait_for),
            move |operations, fresh| match fresh.and_then(|()| attributes(operations, ino.0, owner))
            {
                Ok((attributes, lifetime)) => reply.attr(&lifetime.attributes, &attributes),
                Err(failure) => reply.error(failure.into()),
            },
        );
    }

    fn open(&self, request: &Request, ino: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        let (caller, kernel) = (caller(request), self.kernel.clone());
        self.answer(
            move |operations, wait_for| operations.open(ino.0, caller, wait_for),
            move |operations, handle| match handle {
                Ok(handle) => reply.opened(
                    FileHandle(handle),
                    prepare_reading(operations, &kernel, ino.0, handle),
                ),
                Err(failure) => reply.error(failure.into()),
            },
        );
    }

    fn read(
        &self,
        request: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let caller = caller(request);
        self.answer(
            move |operations, wait_for| operations.reload(handle.0, caller, wait_for),
            move |operations, loaded| match loaded.and_then(|()| operations.read(handle.0)) {
                Ok(content) => {
                    let rest = usize::try_from(offset)
                        .ok()
                        .and_then(|offset| content.get(offset..))
                        .unwrap_or_default();
                    reply.data(&rest[..rest.len().min(size as usize)]);
                }
                Err(failure) => reply.error(failure.into()),
            },
        );
    }

    fn release(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.operations.lock().close(handle.0);
        reply.ok();
        self.linger();
    }

    fn opendir(&self, _: &Request, ino: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        let kernel = self.kernel.clone();
        self.answer(
            move |operations, wait_for| operations.open_folder(ino.0, wait_for),
            move |operations, may_cache| match may_cache {
                Ok(true) => {
                    if operations.rewinds.note_open(ino.0) {
                        kernel.expire_attributes(ino.0);
                    }
                    reply.opened(
                        CACHING_FOLDER,
                        FopenFlags::FOPEN_CACHE_DIR | FopenFlags::FOPEN_KEEP_CACHE,
                    );
                }
                Ok(false) => reply.opened(FileHandle(0), FopenFlags::FOPEN_KEEP_CACHE),
                Err(failure) => reply.error(failure.into()),
            },
        );
    }

    fn readdirplus(
        &self,
        _: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        mut reply: ReplyDirectoryPlus,
    ) {
        let owner = self.owner;
        self.answer(
            move |operations, wait_for| operations.list_from(ino.0, offset, wait_for),
            move |operations, listed| match listed {
                Ok(()) => {
                    fill(operations, ino.0, offset, owner, &mut reply);
                    reply.ok();
                }
                Err(failure) => reply.error(failure.into()),
            },
        );
    }

    fn releasedir(
        &self,
        _: &Request,
        ino: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        reply: ReplyEmpty,
    ) {
        self.answer(
            move |operations, _| {
                if handle == CACHING_FOLDER {
                    operations.close_caching_folder(ino.0);
                }
                Ok(())
            },
            |_, _| reply.ok(),
        );
    }

    fn access(&self, _: &Request, _: INodeNo, _: AccessFlags, reply: ReplyEmpty) {
        // Everything is readable, and the mount's flags refuse the rest. The kernel stops asking.
        reply.error(Errno::ENOSYS);
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        reply.statfs(0, 0, 0, 0, 0, BLOCK, 255, BLOCK);
    }
}
