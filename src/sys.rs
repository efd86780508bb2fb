//! The system calls that have no safe wrapper. All `unsafe` code lives here.
#![allow(unsafe_code)]

use std::os::fd::BorrowedFd;

/// What the kernel says about writers of a file that is open for reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub enum Writers {
    /// There is none, and the next has to wait until the file is closed.
    HeldOff,
    Present,
    /// Leases need Linux, a local filesystem and the file's owner.
    Unknown,
}

/// Takes a read lease, which ends when `file` is closed.
#[cfg(target_os = "linux")]
pub fn hold_off_writers(file: BorrowedFd) -> Writers {
    use std::os::fd::AsRawFd;
    use std::sync::LazyLock;
    use std::sync::atomic::AtomicBool;

    // A writer that meets the lease raises SIGIO, which kills by default. A handler, unlike
    // SIG_IGN, is not inherited by the programs that doss starts.
    static SEEN: AtomicBool = AtomicBool::new(false);
    static SURVIVES_SIGIO: LazyLock<bool> =
        LazyLock::new(|| signal_hook::flag::register(libc::SIGIO, &SEEN).is_ok());
    if !*SURVIVES_SIGIO {
        return Writers::Unknown;
    }
    // SAFETY: F_SETLEASE takes an integer, and the descriptor is open while it is borrowed.
    match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) } {
        0 => Writers::HeldOff,
        _ if std::io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN) => {
            Writers::Present
        }
        _ => Writers::Unknown,
    }
}

#[cfg(not(target_os = "linux"))]
pub fn hold_off_writers(_file: BorrowedFd) -> Writers {
    Writers::Unknown
}
