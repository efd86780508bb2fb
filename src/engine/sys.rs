//! File leases, which have no safe wrapper. This is the engine's only `unsafe` code.
#![allow(unsafe_code)]

use std::os::fd::BorrowedFd;

/// What the kernel says about writers of a file that is open for reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writers {
    /// No process has it open for writing, and one that tries waits until the file is closed.
    HeldOff,
    Present,
    /// No lease could be taken: that needs Linux, a local filesystem, and being the file's owner.
    Unknown,
}

/// Takes a read lease, which ends when `file` is closed.
#[cfg(target_os = "linux")]
pub fn take_read_lease(file: BorrowedFd) -> Writers {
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
        _ if std::io::Error::last_os_error().raw_os_error() != Some(libc::EAGAIN) => {
            Writers::Unknown
        }
        _ if needs_delegation(file) => Writers::Unknown,
        _ => Writers::Present,
    }
}

/// NFS and SMB also answer `EAGAIN` when the server has not delegated the file to this machine.
#[cfg(target_os = "linux")]
fn needs_delegation(file: BorrowedFd) -> bool {
    const NFS_CIFS_SMB2: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];
    rustix::fs::fstatfs(file).is_ok_and(|fs| NFS_CIFS_SMB2.contains(&(fs.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
pub fn take_read_lease(_file: BorrowedFd) -> Writers {
    Writers::Unknown
}
