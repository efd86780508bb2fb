//! `local/`: this device's own state, which is never synced, and the locks taken on it.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, OFlags, RawMode};

use super::folder::Folder;

/// For findings that took long to work out. Losing one costs only time.
pub const CACHE: &str = "local/cache";

pub fn save_cache(root: &Folder, name: &str, bytes: &[u8]) {
    let _ = private_folder(root, CACHE).and_then(|folder| folder.replace(name, bytes));
}

/// For what a command keeps in passing. A folder that root made in someone's vault would lock them
/// out of it, so only the vault's owner gets one.
pub fn private_folder(root: &Folder, path: &str) -> io::Result<Folder> {
    match root.stat(".")?.st_uid == rustix::process::geteuid().as_raw() {
        true => ignored_folder(root, path, 0o700),
        false => Err(io::ErrorKind::PermissionDenied.into()),
    }
}

/// Makes a folder that git does not see, even where the vault's own .gitignore is gone.
pub fn ignored_folder(root: &Folder, path: &str, mode: RawMode) -> io::Result<Folder> {
    let folder = root.make_folder(path, mode)?;
    if !folder.stat(".gitignore").is_ok_and(|stat| stat.st_size > 0) {
        // On a full disk the failure that matters is the caller's own, later.
        let _ = folder.open(".gitignore", OFlags::WRONLY | OFlags::CREATE)?.write_all(b"*\n");
    }
    Ok(folder)
}

/// Locks `file`, which must be open for writing: NFS refuses an exclusive lock otherwise.
/// A stopped process may hold a lock for ever, so no wait is unbounded.
pub fn lock_within(file: &impl AsFd, wait_for: Duration) -> io::Result<()> {
    let mut started = None;
    loop {
        match rustix::fs::flock(file, FlockOperation::NonBlockingLockExclusive) {
            Err(rustix::io::Errno::WOULDBLOCK) => {
                let waited = started.get_or_insert_with(Instant::now).elapsed();
                if waited > wait_for {
                    let message = "another doss process holds the lock";
                    return Err(io::Error::new(io::ErrorKind::TimedOut, message));
                }
                std::thread::sleep((waited / 4).min(Duration::from_millis(2)));
            }
            locked => return Ok(locked?),
        }
    }
}
