//! The system calls that have no safe wrapper. All `unsafe` code lives here.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::AtomicU64;

use rustix::ioctl::{Opcode, Setter, ioctl, opcode};

/// A second descriptor for the connection behind `device`. When its last copy is closed, the kernel
/// fails the requests that were read from it and not answered.
pub fn clone_device(device: BorrowedFd) -> io::Result<OwnedFd> {
    const FUSE_DEV_IOC_CLONE: Opcode = opcode::read::<u32>(229, 0);
    let clone = File::options().read(true).write(true).open("/dev/fuse")?;
    // SAFETY: the kernel reads one `u32` through the pointer.
    unsafe { ioctl(&clone, Setter::<FUSE_DEV_IOC_CLONE, RawFd>::new(device.as_raw_fd())) }?;
    Ok(clone.into())
}

/// Makes the number of `target` stand for the file of `source`.
pub fn redirect(target: BorrowedFd, source: BorrowedFd) -> io::Result<()> {
    // SAFETY: both are open, and `target` stays open for its owner to close.
    match unsafe { libc::dup3(source.as_raw_fd(), target.as_raw_fd(), libc::O_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Maps the first `N` words of a file, which must never become shorter, for the life of the process.
pub fn map_words<const N: usize>(file: BorrowedFd) -> io::Result<&'static [AtomicU64; N]> {
    let (len, access) = (size_of::<[AtomicU64; N]>(), libc::PROT_READ | libc::PROT_WRITE);
    // SAFETY: the kernel chooses the address, so no other mapping is touched.
    let start = unsafe {
        libc::mmap(std::ptr::null_mut(), len, access, libc::MAP_SHARED, file.as_raw_fd(), 0)
    };
    if start == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is aligned to a page and never unmapped, and atomics may change under a reference.
    Ok(unsafe { &*start.cast() })
}

/// Gives the calling thread a descriptor table of its own that holds only `kept`. The thread must
/// never use or drop another descriptor. Before Linux 5.9 this does nothing.
pub fn keep_only(kept: RawFd) {
    let close = |first: RawFd, last: RawFd| {
        // SAFETY: it takes integers, and closes nothing in the table that other threads use.
        unsafe { libc::syscall(libc::SYS_close_range, first, last, libc::CLOSE_RANGE_UNSHARE) }
    };
    if close(kept + 1, RawFd::MAX) == 0 && kept > 0 {
        close(0, kept - 1);
    }
}
