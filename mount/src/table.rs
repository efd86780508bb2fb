//! The kernel's table of mounts. Reading it never touches a filesystem, so it cannot hang.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::io::Errno;
use rustix::mount::UnmountFlags;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MountPoint {
    pub path: PathBuf,
    /// `major:minor`, which no other mounted filesystem has.
    pub device: String,
    /// The folder of that filesystem that is shown at `path`.
    pub root: PathBuf,
    pub filesystem: String,
    pub source: String,
    /// Who mounted it, if it is a FUSE filesystem.
    pub fuse_owner: Option<u32>,
}

impl MountPoint {
    /// Those that the calling thread sees, in the order of mounting.
    pub fn all() -> io::Result<Vec<Self>> {
        let table = std::fs::read("/proc/thread-self/mountinfo")?;
        Ok(table.split(|&byte| byte == b'\n').filter_map(Self::parse).collect())
    }

    /// The mount that is seen at `path`, which has no symlinks in it.
    pub fn at(path: &Path) -> io::Result<Option<Self>> {
        Ok(Self::all()?.into_iter().rfind(|mount| mount.path == path))
    }

    /// Reads one line of `mountinfo`.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let fields: Vec<_> = line.split(|&byte| byte == b' ').collect();
        let dash = fields.iter().position(|field| *field == b"-")?;
        let text = |index: usize| {
            fields.get(index).map(|field| String::from_utf8_lossy(field).into_owned())
        };
        Some(Self {
            path: OsString::from_vec(unescape(fields.get(4)?)).into(),
            device: text(2)?,
            root: OsString::from_vec(unescape(fields.get(3)?)).into(),
            filesystem: text(dash + 1)?,
            source: text(dash + 2)?,
            fuse_owner: text(dash + 3)?
                .split(',')
                .find_map(|it| it.strip_prefix("user_id=")?.parse().ok()),
        })
    }

    /// Takes this mount off its path, even while it is busy. Does nothing if something else is
    /// mounted there by now.
    pub fn detach(&self) -> io::Result<()> {
        let is_there = || {
            Ok::<_, io::Error>(Self::at(&self.path)?.is_some_and(|top| top.device == self.device))
        };
        if !is_there()? {
            return Ok(());
        }
        let detached =
            match rustix::mount::unmount(&self.path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)
            {
                Err(Errno::PERM) => detach_as_user(&self.path),
                unmounted => unmounted.map_err(Into::into),
            };
        // Somebody else may have got there first.
        if is_there()? { detached } else { Ok(()) }
    }

    /// Fails every request to this FUSE filesystem for good, in every bind of it. Needs the
    /// kernel's control filesystem, or root.
    pub fn abort(&self) -> io::Result<()> {
        let minor = self.device.strip_prefix("0:").ok_or(io::ErrorKind::InvalidInput)?;
        std::fs::write(format!("/sys/fs/fuse/connections/{minor}/abort"), "1").or_else(|_| {
            match rustix::mount::unmount(&self.path, UnmountFlags::FORCE | UnmountFlags::NOFOLLOW) {
                Ok(()) | Err(Errno::BUSY) => Ok(()),
                Err(errno) => Err(errno.into()),
            }
        })
    }
}

/// The table writes a space, tab, newline or backslash as a backslash and three octal digits.
fn unescape(field: &[u8]) -> Vec<u8> {
    let mut parts = field.split(|&byte| byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.extend(
            str::from_utf8(digits).ok().and_then(|digits| u8::from_str_radix(digits, 8).ok()),
        );
        bytes.extend(rest);
    }
    bytes
}

fn detach_as_user(path: &Path) -> io::Result<()> {
    let run = || Command::new("fusermount3").args(["-u", "-z", "--"]).arg(path).output();
    let mut done = run()?;
    // A service manager that stops a unit signals each process in it, even one begun in answer.
    if done.status.code().is_none() {
        done = run()?;
    }
    let failure = || io::Error::other(String::from_utf8_lossy(&done.stderr).trim().to_owned());
    done.status.success().then_some(()).ok_or_else(failure)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_with_a_space_and_a_backslash_is_read_as_it_is() {
        let line =
            br"9 1 0:44 / /mnt/a\040b\134c ro shared:5 - fuse.doss doss ro,user_id=7,group_id=8";
        let mount = MountPoint::parse(line).unwrap();
        assert_eq!((mount.path.to_str(), mount.fuse_owner), (Some(r"/mnt/a b\c"), Some(7)));
    }
}
