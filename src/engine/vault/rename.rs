//! Moves an entry within a folder of the vault.

use std::io;

use rustix::fs::{self, RenameFlags};
use rustix::io::Errno;

use super::folder::Folder;

impl Folder {
    /// Atomic and durable. Makes the folders on the way, follows no link, and replaces nothing.
    pub fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        if let Some((parent, _)) = to.rsplit_once('/') {
            self.make_folder(parent, 0o755)?;
        }
        Ok(self.at(from.as_bytes(), |old_parent, old| {
            self.at(to.as_bytes(), |new_parent, new| {
                match fs::renameat_with(old_parent, old, new_parent, new, RenameFlags::NOREPLACE) {
                    // NFS takes no flags.
                    Err(Errno::INVAL) if new_parent.stat(new).is_err() => {
                        fs::renameat(old_parent, old, new_parent, new)?;
                    }
                    renamed => renamed?,
                }
                fs::fsync(new_parent)?;
                Ok(fs::fsync(old_parent)?)
            })
        })?)
    }
}
