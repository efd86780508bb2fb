//! A mount that outlives the processes that serve it.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fuser::{Config, MountOption, Session, SessionACL};
use rustix::event::{PollFd, PollFlags, poll};

use crate::handshake::{Greeter, Handshake};
use crate::inodes::{Kind, ROOT};
use crate::kernel::{Invalidation, Kernel};
use crate::operations::Operations;
use crate::server::Server;
use crate::state_log::{Saved, StateLog};
use crate::sys;
use crate::table::MountPoint;
use crate::tree::Empty;

pub struct Settings<'a> {
    /// The source and subtype in the mount table.
    pub name: &'a str,
    /// Whether other users than the one mounting get in.
    pub allow_other: bool,
    /// How long a request waits for the tree to settle.
    pub wait_for: Duration,
}

/// A mount's connection to the kernel, held by a process that answers no request itself. While no
/// [`Server`] has it, requests wait.
pub struct Connection {
    device: Device,
    log: File,
    kernel: Kernel,
    /// A copy of the descriptor that the present server reads from. It keeps that server's
    /// unanswered requests alive after its death.
    lent: Option<OwnedFd>,
}

/// A mounted connection whose handshake is done.
pub(crate) struct Device {
    pub file: OwnedFd,
    pub handshake: Handshake,
    pub point: MountPoint,
}

/// What becomes of the requests that a server had read when it died.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unanswered {
    /// The next server gets them. Before Linux 6.9 they fail.
    Resend,
    Fail,
}

impl Device {
    pub fn mount(path: &Path, settings: &Settings) -> io::Result<Self> {
        let mut config = Config::default();
        config.acl = if settings.allow_other { SessionACL::All } else { SessionACL::Owner };
        config.mount_options = vec![
            MountOption::FSName(settings.name.into()),
            MountOption::Subtype(settings.name.into()),
            MountOption::RO,
            MountOption::NoSuid,
            MountOption::NoDev,
            MountOption::NoExec,
        ];
        let greeter = Greeter::default();
        let session = Session::new(greeter.clone(), path, &config)?;
        let file = session.as_fd().try_clone_to_owned()?;
        let mounted = MountPoint::at(path)?.zip(greeter.0.get().copied());
        let (point, handshake) = mounted.ok_or(io::Error::other("the mount did not appear"))?;
        // Dropped, it would unmount by path, and after a plain `umount` that may be another's.
        std::mem::forget(session);
        Ok(Self { file, handshake, point })
    }

    /// For a failure before anything serves the mount.
    pub fn or_detach<T>(&self, outcome: io::Result<T>) -> io::Result<T> {
        outcome.inspect_err(|_| _ = self.point.detach())
    }
}

impl Connection {
    /// Mounts at `path`, which has no symlinks in it.
    pub fn open(path: &Path, settings: &Settings) -> io::Result<Self> {
        let device = Device::mount(path, settings)?;
        let log = device.or_detach(StateLog::create(device.handshake))?.into();
        let kernel = device.or_detach(Kernel::open(device.handshake, device.file.as_fd()))?;
        Ok(Self { device, log, kernel, lent: None })
    }

    pub fn point(&self) -> &MountPoint {
        &self.device.point
    }

    /// Calls `then` once a request waits that no server has taken, unless the result is dropped first.
    pub fn on_waiting_request(&self, then: impl FnOnce() + Send + 'static) -> io::Result<OwnedFd> {
        let (device, (dropped, guard)) = (self.device.file.try_clone()?, io::pipe()?);
        std::thread::Builder::new().spawn(move || {
            let mut ready =
                [PollFd::new(&device, PollFlags::IN), PollFd::new(&dropped, PollFlags::IN)];
            let _ = rustix::io::retry_on_intr(|| poll(&mut ready, None));
            ready[1].revents().is_empty().then(then);
        })?;
        Ok(guard.into())
    }

    /// The descriptors that one process passes to [`Server::resume`]. Call [`Self::recover`] before
    /// lending them again.
    pub fn lend(&mut self) -> io::Result<[BorrowedFd<'_>; 3]> {
        let requests: &OwnedFd = self.lent.insert(sys::clone_device(self.device.file.as_fd())?);
        Ok([self.device.file.as_fd(), requests.as_fd(), self.log.as_fd()])
    }

    /// Call when the server has died. Nobody is left to revoke what the kernel has cached, so from
    /// now on the kernel has to ask for all of it, and waits for the next server.
    pub fn recover(&mut self, unanswered: Unanswered) -> io::Result<()> {
        let Some(_requests) = self.lent.take() else { return Ok(()) };
        if unanswered == Unanswered::Resend {
            // A `fuse_out_header` whose error is `FUSE_NOTIFY_RESEND`, which fuser cannot send.
            let resend = [16_u32, 7, 0, 0].map(u32::to_ne_bytes);
            let _ = rustix::io::write(&self.device.file, resend.as_flattened());
        }
        let (saved, kernel) = (Saved::read(&self.log)?, self.kernel.clone());
        // On a thread, because the last of it may have to wait for the next server.
        std::thread::Builder::new().spawn(move || expire_all(&saved, &kernel)).map(drop)
    }

    /// Call before the server is asked to stop, which must answer what is still under way here.
    pub fn prepare_to_end(&self) {
        self.kernel.close();
    }

    /// Detaches the mount. Call once the server has stopped, or after [`Self::recover`]: then this
    /// fails the open files and the waiting requests itself.
    pub fn end(mut self) -> io::Result<()> {
        let mut stopped = Ok(());
        if self.lent.is_none() {
            stopped = self.serve_nothing().map(|server| {
                self.prepare_to_end();
                server.stop();
            });
        }
        self.point().detach().and(stopped)
    }

    fn serve_nothing(&mut self) -> io::Result<Server> {
        let [device, requests, log] = self.lend()?.map(|file| file.try_clone_to_owned());
        Server::resume(Empty, [device?, requests?, log?], Duration::ZERO, || {})
    }
}

fn expire_all(saved: &Saved, kernel: &Kernel) {
    let mut held = Operations::new(Arc::new(Empty));
    held.inherit(saved);
    let open = || held.open_files.iter().map(|(_, open)| open.ino);
    let nodes = || held.inodes.iter().filter(|(_, node)| node.lookups > 0);
    // This never waits, and it is enough to make `read` and `stat` ask.
    open().chain(nodes().map(|(ino, _)| ino)).for_each(|ino| kernel.expire_attributes(ino));
    let folders = nodes().map(|(ino, _)| ino).filter(|ino| held.inodes.folder(*ino).is_some());
    let names = nodes().filter(|(ino, _)| *ino != ROOT).map(|(_, node)| Invalidation::Expiry {
        parent: node.parent,
        name: node.name.clone(),
        is_folder: matches!(node.kind, Kind::Folder(_)),
    });
    kernel.start_invalidator().send(open().chain(folders).map(Invalidation::Content).chain(names));
}
