//! Whether a folder may be mounted on.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use doss_engine::vault::Vault;
use doss_mount::MountPoint;

use super::{is_dead, is_view, registry};

/// NFS, SMB, CIFS, SMB2, 9P, Ceph, AFS, kAFS and FUSE, by the numbers that `statfs` gives them.
const REMOTE_FILESYSTEMS: [u32; 9] = [
    0x6969,
    0x517b,
    0xff53_4d42,
    0xfe53_4d42,
    0x0102_1997,
    0x00c3_6400,
    0x5346_414f,
    0x6b41_4653,
    0x6573_5546,
];

/// An empty or missing folder, apart from the vault, by its real path.
pub struct MountFolder(PathBuf);

/// Keeps another `doss mount` off the folder. Unless kept, removes the folders that were made.
pub struct Claim {
    _lock: File,
    made: Vec<PathBuf>,
}

impl MountFolder {
    /// Changes nothing.
    pub fn check(vault: &Vault, typed: &Path) -> Result<Self> {
        let place = Self(vault.keep_apart(typed)?);
        let mounted = MountPoint::at(&place.0)?;
        if mounted.as_ref().is_some_and(is_ours) {
            registry::await_orphans(&place.0);
        }
        if !mounted.as_ref().is_some_and(is_our_dead_view) {
            place.require_vacant()?;
        }
        Ok(place)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Clears our own dead mount, and makes the folder.
    pub fn claim(&self) -> Result<Claim> {
        let shown = self.0.display();
        if let Some(dead) = MountPoint::at(&self.0)?.filter(is_our_dead_view) {
            dead.detach().with_context(|| format!("cannot clear the dead mount at {shown}"))?;
        }
        let missing = self.0.ancestors().take_while(|folder| !folder.exists());
        let made = missing.map(Path::to_owned).collect();
        fs::create_dir_all(&self.0).with_context(|| format!("cannot create {shown}"))?;
        let claim = Claim { _lock: File::open(&self.0)?, made };
        if claim._lock.try_lock().is_err_and(|error| matches!(error, fs::TryLockError::WouldBlock))
        {
            bail!("{shown} is being mounted by another doss — choose another folder");
        }
        self.require_vacant()?;
        Ok(claim)
    }

    fn require_vacant(&self) -> Result<()> {
        let shown = self.0.display();
        match MountPoint::at(&self.0)? {
            Some(mount) if is_view(&mount) => {
                bail!(
                    "{shown} is already mounted — run `doss unmount` on it, or choose another folder"
                )
            }
            Some(mount) => bail!(
                "{shown} is already mounted ({}) — choose another folder, such as one inside it",
                mount.filesystem
            ),
            None => {}
        }
        match fs::read_dir(&self.0).map(|mut entries| entries.next().is_none()) {
            Ok(true) => Ok(()),
            Ok(false) => bail!("{shown} is not empty — choose a new or empty folder"),
            Err(error) => match error.kind() {
                io::ErrorKind::NotFound => Ok(()),
                io::ErrorKind::NotADirectory => {
                    bail!("{shown} is a file, or lies under one — choose a new or empty folder")
                }
                _ => Err(error).with_context(|| format!("cannot read {shown}")),
            },
        }
    }

    /// Whether every folder above lets any user through.
    pub fn is_open_to_all(&self) -> bool {
        self.0
            .ancestors()
            .skip(1)
            .all(|folder| folder.metadata().is_ok_and(|it| it.mode() & 0o001 != 0))
    }
}

impl Claim {
    pub fn keep(mut self) {
        self.made.clear();
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        for folder in &self.made {
            // If it is no longer empty, it is no longer ours to remove.
            let _ = fs::remove_dir(folder);
        }
    }
}

pub(super) fn is_ours(mount: &MountPoint) -> bool {
    is_view(mount) && mount.fuse_owner == Some(rustix::process::getuid().as_raw())
}

fn is_our_dead_view(mount: &MountPoint) -> bool {
    is_ours(mount) && is_dead(mount)
}

/// Whether another machine could change the vault without this kernel hearing of it.
pub fn is_remote(vault: &Vault) -> bool {
    rustix::fs::statfs(vault.path())
        .is_ok_and(|it| REMOTE_FILESYSTEMS.contains(&(it.f_type as u32)))
}
