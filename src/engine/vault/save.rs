//! Whether a file is being written. The mount and sync both ask here.
//!
//! The kernel grants a read lease only while no program has the file open for writing, and holds
//! new writers off until the lease ends. So bytes read under a lease are a finished save.

use std::fs::File;
use std::os::fd::AsFd;
use std::time::{Duration, SystemTime};

use rustix::fs::{self, OFlags};

use super::folder::{Contents, Failure, Folder, Stamp};
use crate::sys::{self, Writers};

/// How long a reader waits for a save.
pub const SETTLE: Duration = Duration::from_millis(250);
/// How long an [`Read::Unproven`] file must stay unchanged to count as finished, when nothing else
/// shows that its writer has closed it.
pub const QUIET: Duration = Duration::from_secs(2);

pub enum Read {
    /// A finished save.
    Whole(Contents),
    /// A program has the file open for writing, or changed it during the read.
    BeingWritten,
    /// No lease could be had: that needs Linux, a local filesystem, and the file's owner or root.
    /// `age` is the time since the last write. Compare it with [`QUIET`].
    Unproven {
        contents: Contents,
        age: Duration,
    },
    Missing,
    /// A symlink, a special file, a folder, or an I/O error.
    Refused(Failure),
}

impl Folder {
    /// Reads up to one byte past `limit`, and says whether that is a finished save.
    pub fn read_save(&self, path: impl AsRef<[u8]>, limit: usize) -> Read {
        let opened = self.at(path.as_ref(), |parent, name| {
            parent.refuse_special(name)?;
            parent.open_listed(name, OFlags::RDONLY)
        });
        read(opened, limit)
    }

    /// The same, for a file that a listing showed to be regular.
    pub fn read_listed_save(&self, path: impl AsRef<[u8]>, limit: usize) -> Read {
        read(self.open_listed(path.as_ref(), OFlags::RDONLY), limit)
    }
}

fn read(opened: Result<(File, fs::Stat), Failure>, limit: usize) -> Read {
    let read = opened.and_then(|(file, stat)| {
        let writers = sys::take_read_lease(file.as_fd());
        if writers == Writers::Present {
            return Ok(Read::BeingWritten);
        }
        let contents = Contents::read(&file, &stat, limit)?;
        if writers == Writers::HeldOff {
            return Ok(Read::Whole(contents));
        }
        // A truncation shows before its event is raised. This seek waits for the lock that is held
        // until then, so whoever drains the events next learns that a save has begun.
        #[cfg(target_os = "linux")]
        if contents.bytes.is_empty() {
            let _ = fs::seek(&file, fs::SeekFrom::Data(0));
        }
        if Stamp::from(&fs::fstat(&file)?) != contents.stamp {
            return Ok(Read::BeingWritten);
        }
        // A file server's clock may be ahead of ours.
        let since = SystemTime::now().duration_since(file.metadata()?.modified()?);
        Ok(Read::Unproven { contents, age: since.unwrap_or_else(|ahead| ahead.duration()) })
    });
    match read {
        Ok(read) => read,
        Err(Failure::Missing) => Read::Missing,
        Err(failure) => Read::Refused(failure),
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_file_is_whole_only_once_its_writer_has_closed_it_wherever_it_was_moved() {
        let dir = tempfile::tempdir().unwrap();
        let folder = Folder::open_root(dir.path()).unwrap();
        assert!(matches!(folder.read_save("a", 9), Read::Missing));
        let mut writer = File::create(dir.path().join("a")).unwrap();
        writer.write_all(b"text").unwrap();
        assert!(matches!(folder.read_save("a", 9), Read::BeingWritten));
        std::fs::rename(dir.path().join("a"), dir.path().join("b")).unwrap();
        assert!(matches!(folder.read_save("b", 9), Read::BeingWritten));
        drop(writer);
        assert!(matches!(folder.read_save("b", 9), Read::Whole(it) if it.bytes == b"text"));
        std::os::unix::fs::symlink("b", dir.path().join("link")).unwrap();
        assert!(matches!(folder.read_save("link", 9), Read::Refused(Failure::Special)));
    }

    #[test]
    fn a_listed_file_is_not_read_once_a_link_stands_anywhere_on_its_path() {
        let dir = tempfile::tempdir().unwrap();
        let folder = Folder::open_root(dir.path()).unwrap();
        std::fs::create_dir_all(dir.path().join("a/b")).unwrap();
        std::fs::write(dir.path().join("a/b/c"), "text").unwrap();
        for (target, link) in [("a", "link"), ("b", "a/link"), ("c", "a/b/link")] {
            std::os::unix::fs::symlink(target, dir.path().join(link)).unwrap();
        }
        assert!(matches!(folder.read_listed_save("a/b/c", 9), Read::Whole(_)));
        for path in ["link/b/c", "a/link/c", "a/b/link"] {
            assert!(matches!(folder.read_listed_save(path, 9), Read::Refused(Failure::Special)));
        }
    }
}
