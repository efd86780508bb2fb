//! The calling thread's mount table, as far as hiding things needs it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use doss_mount::MountPoint;

pub struct Mounts(Vec<MountPoint>);

impl Mounts {
    pub fn read() -> Result<Self> {
        MountPoint::all().map(Self).context("cannot list mounts")
    }

    pub fn iter(&self) -> impl Iterator<Item = &MountPoint> {
        self.0.iter()
    }

    /// The other paths at which bind mounts show `real`, or a part of it.
    pub fn aliases(&self, real: &Path) -> Vec<PathBuf> {
        let containing = self.iter().filter(|mount| real.starts_with(&mount.path));
        let source = containing.max_by_key(|mount| mount.path.as_os_str().len());
        let submounts = self.iter().filter(|mount| mount.path.starts_with(real));
        let parts = source.and_then(|at| Some((at, rebase(real, &at.path, &at.root)?)));
        let parts = parts.into_iter().chain(submounts.map(|mount| (mount, mount.root.clone())));
        let shown = |(source, inner): (&MountPoint, PathBuf)| -> Vec<_> {
            let alias_in = |other: &MountPoint| match other.root.starts_with(&inner) {
                true => Some(other.path.clone()),
                false => rebase(&inner, &other.root, &other.path),
            };
            self.iter().filter(|other| other.device == source.device).filter_map(alias_in).collect()
        };
        let is_elsewhere = |alias: &PathBuf| !alias.starts_with(real) && !real.starts_with(alias);
        parts.flat_map(shown).filter(is_elsewhere).collect()
    }
}

fn rebase(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    Some(to.components().chain(path.strip_prefix(from).ok()?.components()).collect())
}

/// Whether this mount exposes the host's processes or terminals.
pub fn exposes_processes(mount: &MountPoint) -> bool {
    matches!(&*mount.filesystem, "proc" | "cgroup" | "cgroup2" | "devpts" | "mqueue")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_found_in_binds_of_its_parent_and_of_its_parts() {
        let table = "1 0 8:1 / / rw - ext4 /dev/a rw\n\
              2 1 8:2 /@home /home rw shared:1 - btrfs /dev/b rw\n\
              3 1 8:2 / /mnt/whole\\040disk rw - btrfs /dev/b rw\n\
              4 1 8:2 /@home/o/.doss/self /srv/facts rw - btrfs /dev/b rw\n\
              5 1 8:2 /@home/o/src /srv/src rw - btrfs /dev/b rw\n";
        let mounts =
            Mounts(table.lines().map(|line| MountPoint::parse(line.as_bytes()).unwrap()).collect());
        assert_eq!(
            mounts.aliases(Path::new("/home/o/.doss")),
            ["/mnt/whole disk/@home/o/.doss", "/srv/facts"].map(PathBuf::from)
        );
    }
}
