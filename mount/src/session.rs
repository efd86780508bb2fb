//! Mounting, and ending a mount.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fuser::{Config, MountOption, Session, SessionACL};
use parking_lot::Mutex;

use crate::filesystem::{Owner, Served};
use crate::linger::Linger;
use crate::operations::Operations;
use crate::table::MountPoint;
use crate::tree::Tree;
use crate::upkeep::{self, Kernel, Waker};
use crate::waiting::WaitingRoom;

pub struct Settings<'a> {
    /// The source and subtype in the mount table.
    pub name: &'a str,
    /// Whether other users than the one mounting get in.
    pub allow_other: bool,
    /// How long a request waits for the tree to settle.
    pub patience: Duration,
}

pub struct Mounted {
    operations: Arc<Mutex<Operations>>,
    kernel: Kernel,
    waker: Waker,
    point: MountPoint,
}

/// Serves `tree` at `path`, which has no symlinks in it, on threads that last as long as the
/// process. `on_disconnect` is called when the kernel lets go: after an unmount, once no bind or
/// open file is left.
pub fn mount(
    tree: impl Tree,
    path: &Path,
    settings: &Settings,
    on_disconnect: impl FnOnce() + Send + 'static,
) -> io::Result<Mounted> {
    let waiting = WaitingRoom::open(settings.patience, tree.wakes_when_settled());
    let operations = Arc::new(Mutex::new(Operations::new(Arc::new(tree))));
    let (waker, woken) = Waker::new(waiting.wake.clone());
    let (kernel, linger) = (Kernel::default(), Linger::default());
    let served = Served {
        operations: operations.clone(),
        waiting,
        linger: linger.clone(),
        waker: waker.clone(),
        kernel: kernel.clone(),
        owner: Owner {
            uid: rustix::process::getuid().as_raw(),
            gid: rustix::process::getgid().as_raw(),
        },
    };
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
    let session = Session::new(served, path, &config)?;
    *kernel.write() = Some(session.notifier());
    linger.watch(session.as_fd().try_clone_to_owned()?);
    let point =
        MountPoint::at(path)?.ok_or_else(|| io::Error::other("the mount did not appear"))?;
    upkeep::start(&operations, &kernel, woken);
    std::thread::spawn(move || {
        if let Err(error) = session.run() {
            log::error!("the FUSE session failed: {error}");
        }
        on_disconnect();
    });
    Ok(Mounted { operations, kernel, waker, point })
}

impl Mounted {
    pub fn point(&self) -> &MountPoint {
        &self.point
    }

    pub fn waker(&self) -> Waker {
        self.waker.clone()
    }

    /// Fails every open file and detaches the mount. The tree should be empty by now. Binds are
    /// cut off for good when the process exits, which it safely can once this has returned.
    pub fn end(self) -> io::Result<()> {
        let open: Vec<_> = {
            let mut operations = self.operations.lock();
            let open: Vec<_> = operations.open_files.inodes().collect();
            open.iter().for_each(|ino| operations.revoke(*ino));
            open
        };
        open.into_iter().for_each(|ino| upkeep::drop_inode(&self.kernel, ino));
        let kernel = self.kernel.try_write_for(Duration::from_secs(2)).and_then(|mut it| it.take());
        // Where the kernel can, it forgets even the names that a bind has cached.
        let _ = kernel.map(|kernel| kernel.inc_epoch());
        // fuser would unmount by path, and after a plain `umount` that may be another mount's.
        self.point.detach()
    }
}
