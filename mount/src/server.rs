//! The threads that answer a connection's requests from a tree.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use crate::filesystem::{Handler, Owner};
use crate::handshake::Handshake;
use crate::kernel::{Invalidation, Invalidator, Kernel};
use crate::linger::Linger;
use crate::operations::Operations;
use crate::state_log::{Saved, StateLog};
use crate::tree::Tree;
use crate::upkeep::{self, Waker};
use crate::waiting::WaitingRoom;

/// A request thread that has not paused by then is taken to be waiting for a request.
const IDLE: Duration = Duration::from_millis(50);

/// Serves a tree on a [`Connection`](crate::Connection), on threads that last as long as the
/// process.
pub struct Server {
    operations: Arc<Mutex<Operations>>,
    kernel: Kernel,
    content: Invalidator,
    waker: Waker,
    pause: Arc<OnceLock<SyncSender<()>>>,
}

impl Server {
    /// Goes on where the last server left off. `lent` comes from
    /// [`Connection::lend`](crate::Connection::lend). A file that is open stays readable if `tree`
    /// gives it the same [`Version`](crate::Version) as the last tree did. `wait_for` and
    /// `on_disconnect` are as for [`mount`](crate::mount).
    pub fn resume(
        tree: impl Tree,
        lent: [OwnedFd; 3],
        wait_for: Duration,
        on_disconnect: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        let [device, requests, log] = lent;
        let log = File::from(log);
        let (saved, mut operations) = (Saved::read(&log)?, Operations::new(Arc::new(tree)));
        let handshake = saved.handshake;
        operations.inherit(&saved);
        operations.log = Some(StateLog::append_to(log, saved)?);
        let kernel = Kernel::open(handshake, device.as_fd())?;
        Self::start(operations, kernel, (handshake, requests), wait_for, on_disconnect)
    }

    pub(crate) fn start(
        operations: Operations,
        kernel: Kernel,
        (handshake, requests): (Handshake, OwnedFd),
        wait_for: Duration,
        on_disconnect: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        let waiting = WaitingRoom::open(wait_for);
        let operations = Arc::new(Mutex::new(operations));
        let (waker, woken) = Waker::new(waiting.wake.clone());
        let served = Handler {
            operations: operations.clone(),
            waiting,
            linger: Linger::new(requests.try_clone()?),
            waker: waker.clone(),
            kernel: kernel.clone(),
            pause: Arc::default(),
            owner: Owner {
                uid: rustix::process::getuid().as_raw(),
                gid: rustix::process::getgid().as_raw(),
            },
        };
        let pause = served.pause.clone();
        let session = handshake.replay(served, requests.as_fd())?;
        let content = kernel.start_invalidator();
        upkeep::start(&operations, &kernel, content.clone(), woken);
        std::thread::spawn(move || {
            if let Err(error) = session.run() {
                log::error!("the FUSE session failed: {error}");
            }
            on_disconnect();
        });
        waker.wake();
        Ok(Self { operations, kernel, content, waker, pause })
    }

    pub fn waker(&self) -> Waker {
        self.waker.clone()
    }

    /// Returns once it has had the locks that a request needs, so not at all if the server hangs.
    pub fn ping(&self) {
        let _ = self.operations.lock().tree.generation();
    }

    /// Whether no file is open, and no request or change has come since the last call. `on_next` is
    /// called when one does, and must not block.
    pub fn is_idle(&self, on_next: impl FnOnce() + Send + 'static) -> bool {
        !self.waker.activity.take(on_next)
            && self.operations.lock().open_files.iter().next().is_none()
    }

    /// Takes no further request until the result is dropped, so that the process can exit with none
    /// half answered: before Linux 6.9 such a one fails. It works once.
    #[must_use]
    pub fn pause(&self) -> impl Sized {
        let (pause, paused) = mpsc::sync_channel(0);
        let _ = self.pause.set(pause);
        let _ = paused.recv_timeout(IDLE);
        self.operations.lock().save();
        paused
    }

    /// Fails every open file. The tree should be empty by now. The process can safely exit once
    /// this has returned.
    pub fn stop(&self) {
        let open = {
            let mut operations = self.operations.lock();
            let open = Vec::from_iter(operations.open_files.iter().map(|(_, open)| open.ino));
            open.iter().for_each(|ino| operations.revoke(*ino));
            open
        };
        self.content.send(open.into_iter().map(Invalidation::Content));
        // Where the kernel can, it forgets even the names that a bind has cached.
        let _ = self.kernel.close().map(|kernel| kernel.inc_epoch());
    }
}
