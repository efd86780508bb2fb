//! The calling thread's mount table, as far as hiding things needs it.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub struct Mounts(Vec<Mount>);

pub struct Mount {
    device: String,
    /// The folder of the filesystem that is shown at `point`.
    root: PathBuf,
    pub point: PathBuf,
    pub kind: String,
    pub source: String,
}

impl Mounts {
    pub fn read() -> Result<Self> {
        let table = std::fs::read("/proc/thread-self/mountinfo").context("cannot list mounts")?;
        Ok(Self::parse(&table))
    }

    fn parse(table: &[u8]) -> Self {
        Self(table.split(|&byte| byte == b'\n').filter_map(Mount::parse).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Mount> {
        self.0.iter()
    }

    /// The other places where bind mounts show `real`, or a part of it.
    pub fn aliases(&self, real: &Path) -> Vec<PathBuf> {
        let holders = self.iter().filter(|mount| real.starts_with(&mount.point));
        let holder = holders.max_by_key(|mount| mount.point.as_os_str().len());
        let submounts = self.iter().filter(|mount| mount.point.starts_with(real));
        let parts = holder.and_then(|at| Some((at, moved(real, &at.point, &at.root)?)));
        let parts = parts.into_iter().chain(submounts.map(|mount| (mount, mount.root.clone())));
        let shown = |(holder, inner): (&Mount, PathBuf)| -> Vec<_> {
            let place = |other: &Mount| match other.root.starts_with(&inner) {
                true => Some(other.point.clone()),
                false => moved(&inner, &other.root, &other.point),
            };
            self.iter().filter(|other| other.device == holder.device).filter_map(place).collect()
        };
        let apart = |alias: &PathBuf| !alias.starts_with(real) && !real.starts_with(alias);
        parts.flat_map(shown).filter(apart).collect()
    }
}

fn moved(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    Some(to.components().chain(path.strip_prefix(from).ok()?.components()).collect())
}

impl Mount {
    fn parse(line: &[u8]) -> Option<Self> {
        let fields: Vec<_> = line.split(|&byte| byte == b' ').collect();
        let dash = fields.iter().position(|field| field == b"-")?;
        let text = |index| Some(String::from_utf8_lossy(fields.get::<usize>(index)?).into_owned());
        Some(Self {
            device: text(2)?,
            root: unescape(fields.get(3)?),
            point: unescape(fields.get(4)?),
            kind: text(dash + 1)?,
            source: text(dash + 2)?,
        })
    }

    /// Some requester's view, whoever serves it.
    pub fn is_view(&self) -> bool {
        self.kind == "fuse.doss" || (self.kind == "fuse" && self.source == "doss")
    }

    /// A way to the host's processes or terminals.
    pub fn shows_processes(&self) -> bool {
        matches!(&*self.kind, "proc" | "cgroup" | "cgroup2" | "devpts" | "mqueue")
    }
}

/// The kernel writes white space and backslashes as `\` and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut bytes = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at(piece.len().min(3));
        bytes.extend(u8::from_str_radix(&String::from_utf8_lossy(digits), 8));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_found_in_binds_of_its_parent_and_of_its_parts() {
        let mounts = Mounts::parse(
            b"1 0 8:1 / / rw - ext4 /dev/a rw\n\
              2 1 8:2 /@home /home rw shared:1 - btrfs /dev/b rw\n\
              3 1 8:2 / /mnt/whole\\040disk rw - btrfs /dev/b rw\n\
              4 1 8:2 /@home/o/.doss/self /srv/facts rw - btrfs /dev/b rw\n\
              5 1 8:2 /@home/o/src /srv/src rw - btrfs /dev/b rw\n",
        );
        assert_eq!(
            mounts.aliases(Path::new("/home/o/.doss")),
            ["/mnt/whole disk/@home/o/.doss", "/srv/facts"].map(PathBuf::from)
        );
    }
}
