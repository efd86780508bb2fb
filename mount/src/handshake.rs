//! Starts fuser on a connection that is already running.
//!
//! The kernel sends `INIT` once, to whoever mounted, and fuser will not make a session without one.
//! So a later session is made on a socket pair that holds a copy of that `INIT`. Once fuser has
//! answered it, the live descriptor is put in the socket's place, under the same number.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixDatagram;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use fuser::{Config, Filesystem, InitFlags, KernelConfig, Request, Session, SessionACL, Version};
use serde::{Deserialize, Serialize};

use crate::sys;

/// The kernel then fails every reader of a server that is stuck, rather than let them hang.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

/// What the kernel offered in its `INIT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handshake {
    pub abi: (u32, u32),
    pub capabilities: u64,
}

/// A filesystem that only answers `INIT`, and keeps what it was offered.
#[derive(Clone, Default)]
pub struct Greeter(pub Arc<OnceLock<Handshake>>);

impl Filesystem for Greeter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        let (Version(major, minor), offered) = (config.kernel_abi(), config.capabilities());
        self.0.get_or_init(|| Handshake { abi: (major, minor), capabilities: offered.bits() });
        negotiate(config)
    }
}

/// Only the mounter's answer reaches the kernel. A later session may therefore rely on no more than
/// the first release of its state log's format asked for here.
pub fn negotiate(config: &mut KernelConfig) -> io::Result<()> {
    config
        .add_capabilities(InitFlags::FUSE_DO_READDIRPLUS)
        .map_err(|_| io::Error::other("the kernel lacks READDIRPLUS"))?;
    // Older kernels do without these.
    let _ = config.add_capabilities(InitFlags::FUSE_PARALLEL_DIROPS);
    let _ = config.add_capabilities(InitFlags::FUSE_AUTO_INVAL_DATA);
    let _ = config.set_request_timeout(REQUEST_TIMEOUT);
    Ok(())
}

impl Handshake {
    pub fn replay<F: Filesystem>(
        self,
        filesystem: F,
        device: BorrowedFd,
    ) -> io::Result<Session<F>> {
        let (kernel, ours) = UnixDatagram::pair()?;
        kernel.send(&self.init_request())?;
        // Without `allow_other` among the mount's options, the kernel keeps other users out.
        let session =
            Session::from_fd(filesystem, ours.into(), SessionACL::All, Config::default())?;
        sys::redirect(session.as_fd(), device)?;
        Ok(session)
    }

    /// A `fuse_in_header` of ten words, and a `fuse_init_in` of sixteen.
    fn init_request(self) -> Vec<u8> {
        const FUSE_INIT: u32 = 26;
        let flags = self.capabilities | InitFlags::FUSE_INIT_EXT.bits();
        let mut words = [0_u32; 26];
        words[..2].copy_from_slice(&[4 * 26, FUSE_INIT]);
        words[10..12].copy_from_slice(&[self.abi.0, self.abi.1]);
        words[13..15].copy_from_slice(&[flags as u32, (flags >> 32) as u32]);
        words.iter().flat_map(|word| word.to_ne_bytes()).collect()
    }
}
