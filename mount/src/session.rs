//! A mount that one process both holds and serves.

use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use crate::connection::{Device, Settings};
use crate::kernel::Kernel;
use crate::operations::Operations;
use crate::server::Server;
use crate::sys;
use crate::table::MountPoint;
use crate::tree::Tree;
use crate::upkeep::Waker;

pub struct Mounted {
    server: Server,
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
    let device = Device::mount(path, settings)?;
    let start = || {
        let (file, operations) = (device.file.as_fd(), Operations::new(Arc::new(tree)));
        let requests = (device.handshake, sys::clone_device(file)?);
        let kernel = Kernel::open(device.handshake, file)?;
        Server::start(operations, kernel, requests, settings.wait_for, on_disconnect)
    };
    Ok(Mounted { server: device.or_detach(start())?, point: device.point })
}

impl Mounted {
    pub fn point(&self) -> &MountPoint {
        &self.point
    }

    pub fn waker(&self) -> Waker {
        self.server.waker()
    }

    /// Fails every open file and detaches the mount. The tree should be empty by now. Binds are
    /// cut off for good when the process exits, which it safely can once this has returned.
    pub fn end(self) -> io::Result<()> {
        self.server.stop();
        self.point.detach()
    }
}
