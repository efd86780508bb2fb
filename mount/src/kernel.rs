//! Notifications to the kernel.
//!
//! One that touches a page or a name waits, unkillably, until requests under way are answered. If
//! the process is killed then, that thread lives on and keeps its descriptors open. So those are sent
//! by threads that hold only the device. The descriptor that requests are read from, and the socket
//! to the keeper, close as soon as the other threads are gone, and that sets the requests free.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use fuser::{INodeNo, Notifier};
use parking_lot::RwLock;

use crate::handshake::{Greeter, Handshake};
use crate::inodes::{Ino, Name};
use crate::sys;

/// The way to the kernel, until it is closed.
#[derive(Clone)]
pub struct Kernel {
    notifier: Arc<RwLock<Option<Notifier>>>,
    /// The descriptor that `notifier` writes to.
    device: RawFd,
}

/// A notification that may wait for a request.
pub enum Invalidation {
    /// A file's pages or a folder's listing, and the attributes.
    Content(Ino),
    /// The name leads nowhere, or to another inode.
    Name(Ino, Name),
    /// The name must be looked up again, and may turn out to be as it was.
    Expiry { parent: Ino, name: Name, is_folder: bool },
}

/// A thread that sends invalidations, one batch at a time.
#[derive(Clone)]
pub struct Invalidator(Sender<(Vec<Invalidation>, Sender<()>)>);

impl Kernel {
    pub fn open(handshake: Handshake, device: BorrowedFd) -> io::Result<Self> {
        let session = handshake.replay(Greeter::default(), device)?;
        let notifier = Arc::new(RwLock::new(Some(session.notifier())));
        Ok(Self { notifier, device: session.as_fd().as_raw_fd() })
    }

    /// Touches no page and no name, so it never waits for a request, and any thread may send it.
    pub fn expire_attributes(&self, ino: Ino) {
        self.unless_closing(|kernel| kernel.inval_inode(INodeNo(ino), -1, 0));
    }

    /// Any thread may send it for a file that was never open, since nobody can hold its pages.
    pub fn store(&self, ino: Ino, content: &[u8]) {
        self.unless_closing(|kernel| kernel.store(INodeNo(ino), 0, content));
    }

    fn unless_closing(&self, send: impl FnOnce(&Notifier) -> io::Result<()>) {
        if let Some(Err(error)) = self.notifier.try_read().and_then(|it| it.as_ref().map(send)) {
            log::debug!("the kernel refused a notification: {error}");
        }
    }

    /// Waits a while for the notifications under way, and lets no other begin.
    pub fn close(&self) -> Option<Notifier> {
        self.notifier.try_write_for(Duration::from_secs(2))?.take()
    }

    pub fn start_invalidator(&self) -> Invalidator {
        let (kernel, (batches, received)) = (self.clone(), mpsc::channel());
        let invalidator = Invalidator(batches);
        std::thread::spawn(move || {
            sys::keep_only(kernel.device);
            for (batch, _done) in received {
                // This thread has no log. An error means that the kernel has nothing to drop.
                batch.iter().for_each(|invalidation| _ = kernel.invalidate(invalidation));
            }
        });
        // Until the thread runs, it holds every descriptor of the process.
        invalidator.wait_for(Vec::new());
        invalidator
    }

    fn invalidate(&self, invalidation: &Invalidation) -> io::Result<()> {
        let notifier = self.notifier.read();
        let Some(kernel) = notifier.as_ref() else { return Ok(()) };
        match invalidation {
            Invalidation::Content(ino) => kernel.inval_inode(INodeNo(*ino), 0, 0),
            Invalidation::Name(parent, name) => {
                kernel.inval_entry(INodeNo(*parent), (**name).as_ref())
            }
            Invalidation::Expiry { parent, name, is_folder } => {
                let (parent, name) = (INodeNo(*parent), (**name).as_ref());
                // Before Linux 6.2 a name can only be dropped, and for a folder that would break
                // `getcwd` in it.
                kernel.expire_entry(parent, name).or_else(|error| match is_folder {
                    true => Err(error),
                    false => kernel.inval_entry(parent, name),
                })
            }
        }
    }
}

impl Invalidator {
    /// Returns when all have been sent. Never call it from the request thread or under its lock.
    pub fn send(&self, batch: impl IntoIterator<Item = Invalidation>) {
        let batch = Vec::from_iter(batch);
        if !batch.is_empty() {
            self.wait_for(batch);
        }
    }

    fn wait_for(&self, batch: Vec<Invalidation>) {
        let (done, is_done) = mpsc::channel();
        // The thread drops `done` when it has finished.
        let _ = self.0.send((batch, done));
        let _ = is_done.recv();
    }
}
