//! The system calls that have no safe wrapper. All of this crate's `unsafe` code lives here.
#![allow(unsafe_code)]

/// Makes all threads allocate from one heap. With glibc's heap per thread, what one thread frees
/// is of no use to the next, and a long-running mount grows by the sum of their peaks.
pub fn share_one_heap() {
    // SAFETY: mallopt takes two integers and locks the allocator itself.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        // Once a large block is freed, glibc would take the next from the heap and zero it. fuser
        // makes a 16 MiB buffer for each handshake, and uses a page of it.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

pub use sandbox::*;

/// What `doss run` needs.
mod sandbox {
    use std::io;
    use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    use rustix::io::{FdFlags, fcntl_setfd};
    use rustix::mount::MountAttrFlags;
    use rustix::thread::UnshareFlags;

    fn checked(result: impl Into<i64>) -> io::Result<()> {
        if result.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    /// Moves the calling thread into new namespaces.
    pub fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
        // SAFETY: the one hazard is a descriptor table that other threads do not share.
        Ok(unsafe { rustix::thread::unshare_unsafe(namespaces - UnshareFlags::FILES) }?)
    }

    /// Adds `limits` to every mount of a tree.
    pub fn limit_mounts(tree: BorrowedFd, limits: MountAttrFlags) -> io::Result<()> {
        let attr_set = limits.bits().into();
        let change = libc::mount_attr { attr_set, attr_clr: 0, propagation: 0, userns_fd: 0 };
        let (call, flags) = (libc::SYS_mount_setattr, libc::AT_EMPTY_PATH | libc::AT_RECURSIVE);
        let (tree, size) = (tree.as_raw_fd(), size_of_val(&change));
        // SAFETY: the kernel only reads the path and `change`, and both outlive the call.
        checked(unsafe { libc::syscall(call, tree, c"".as_ptr(), flags, &raw const change, size) })
    }

    /// Has `command` start a session, with no descriptors but its standard streams and `passed`.
    pub fn start_in_new_session(command: &mut Command, passed: Vec<OwnedFd>) {
        let prepare = move || {
            rustix::process::setsid()?;
            let on_exec = libc::CLOSE_RANGE_CLOEXEC;
            // SAFETY: it takes integers, and closes nothing before the exec.
            checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, on_exec) })?;
            Ok(passed.iter().try_for_each(|kept| fcntl_setfd(kept, FdFlags::empty()))?)
        };
        // SAFETY: `prepare` makes system calls only: it neither allocates nor locks.
        unsafe { command.pre_exec(prepare) };
    }

    /// Has `command`, which leads a process group, start as the foreground job of `terminal`.
    pub fn start_in_foreground(command: &mut Command, terminal: OwnedFd) {
        let prepare = move || {
            // SAFETY: ignoring a signal runs no code. Without it, the next call stops the process.
            let before = unsafe { libc::signal(libc::SIGTTOU, libc::SIG_IGN) };
            rustix::termios::tcsetpgrp(&terminal, rustix::process::getpid())?;
            // SAFETY: this puts back what was there.
            unsafe { libc::signal(libc::SIGTTOU, before) };
            Ok(())
        };
        // SAFETY: `prepare` makes system calls only: it neither allocates nor locks.
        unsafe { command.pre_exec(prepare) };
    }

    /// Takes a descriptor that the parent passed on. Call it once for each, before opening a file.
    pub fn take_inherited(number: RawFd) -> io::Result<OwnedFd> {
        // SAFETY: F_SETFD takes an integer, and fails if the descriptor is not open.
        checked(unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) })?;
        // SAFETY: it is open, and nothing in this process has opened it.
        Ok(unsafe { OwnedFd::from_raw_fd(number) })
    }

    pub fn is_ignored(signal: libc::c_int) -> bool {
        // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only fills it.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action) == 0
                && action.sa_sigaction == libc::SIG_IGN
        }
    }
}

/// Closes every descriptor above standard error, so that a daemon keeps none of its starter's
/// pipes or locks. Call before this process has opened anything.
pub fn close_inherited_files() {
    // SAFETY: nothing in this process owns a descriptor above 2 yet. Before Linux 5.9 the call
    // fails, and they stay open.
    unsafe { libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, 0) };
}
