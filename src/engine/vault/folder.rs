//! The one way that vault files are read: relative to an open folder, never through a symlink.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::names::{self, Refusal};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
// NONBLOCK and NOCTTY are for a special file that is swapped in after its type was looked at.
const FILE: OFlags =
    OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

#[derive(Debug)]
pub struct Folder(OwnedFd);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    Special,
}

#[derive(Debug)]
pub enum Failure {
    Missing,
    Special,
    Io(io::Error),
}

/// Differs when a file was replaced or changed, as far as `stat` can tell.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct Stamp([u8; 8]);

#[cfg(test)]
impl From<u64> for Stamp {
    fn from(version: u64) -> Self {
        Self(version.to_le_bytes())
    }
}

pub struct Contents {
    /// Cut off one byte past the limit.
    pub bytes: Vec<u8>,
    pub stamp: Stamp,
}

impl Contents {
    pub(super) fn read(mut file: &File, stat: &Stat, limit: usize) -> io::Result<Self> {
        // Asking for one byte more than the size finds the end without a second call.
        let size = usize::try_from(stat.st_size).unwrap_or(limit).min(limit);
        let mut bytes = vec![0; size + 1];
        let got = file.read(&mut bytes)?;
        bytes.truncate(got);
        if got != size {
            file.take((limit + 1 - got) as u64).read_to_end(&mut bytes)?;
        }
        Ok(Self { bytes, stamp: Stamp::from(stat) })
    }
}

impl Folder {
    /// The vault's root, which alone may be a symlink.
    pub fn open_root(path: &Path) -> io::Result<Self> {
        Ok(Self(fs::open(path, FOLDER, Mode::empty())?))
    }

    /// Whether `path` still leads to this folder.
    pub fn is_at(&self, path: &Path) -> bool {
        let identity = |stat: Stat| (stat.st_dev, stat.st_ino);
        fs::stat(path).map(identity).is_ok_and(|there| fs::fstat(self).map(identity) == Ok(there))
    }

    pub fn folder(&self, path: impl AsRef<[u8]>) -> Result<Self, Failure> {
        self.at(path.as_ref(), |parent, name| {
            let opened = fs::openat(parent, name, FOLDER | OFlags::NOFOLLOW, Mode::empty());
            opened.map(Self).map_err(|errno| match (errno, parent.kind(name)) {
                (Errno::NOTDIR | Errno::LOOP, Ok(Kind::Special)) => Failure::Special,
                _ => errno.into(),
            })
        })
    }

    /// Opens the folder at `path`, making what is missing of it.
    pub fn make_folder(&self, path: &str, mode: fs::RawMode) -> Result<Self, Failure> {
        if let Some((parent, name)) = path.rsplit_once('/') {
            return self.make_folder(parent, 0o755)?.make_folder(name, mode);
        }
        match fs::mkdirat(self, path, Mode::from_bits_truncate(mode)) {
            Ok(()) | Err(Errno::EXIST) => self.folder(path),
            Err(errno) => Err(Failure::Io(errno.into())),
        }
    }

    /// Names and kinds, in no order.
    pub fn list(&self) -> io::Result<Vec<(CString, Kind)>> {
        let mut entries = Vec::new();
        for entry in fs::Dir::read_from(self)? {
            let entry = entry?;
            entries.extend(self.entry(entry.file_name(), entry.file_type())?);
        }
        Ok(entries)
    }

    /// The next few thousand names of [`Self::list`], and whether they are the last. None is kept
    /// back for the next call, where it could be stale.
    #[cfg(target_os = "linux")]
    pub fn list_next(&self) -> Result<(Vec<(CString, Kind)>, bool), Failure> {
        const ENOUGH: usize = 256;
        let mut buffer = [std::mem::MaybeUninit::uninit(); 8 << 10];
        let (mut reader, mut entries) = (fs::RawDir::new(self, &mut buffer), Vec::new());
        while entries.len() < ENOUGH || !reader.is_buffer_empty() {
            let Some(entry) = reader.next().transpose()? else { return Ok((entries, true)) };
            entries.extend(self.entry(entry.file_name(), entry.file_type())?);
        }
        Ok((entries, false))
    }

    #[cfg(not(target_os = "linux"))]
    pub fn list_next(&self) -> Result<(Vec<(CString, Kind)>, bool), Failure> {
        Ok((self.list()?, true))
    }

    fn entry(&self, name: &CStr, file_type: FileType) -> io::Result<Option<(CString, Kind)>> {
        let file_type = match file_type {
            _ if name == c"." || name == c".." => return Ok(None),
            FileType::Unknown => match fs::statat(self, name, AtFlags::SYMLINK_NOFOLLOW) {
                Err(Errno::NOENT) => return Ok(None),
                stat => FileType::from_raw_mode(stat?.st_mode),
            },
            known => known,
        };
        Ok(Some((name.to_owned(), file_type.into())))
    }

    /// The sorted names in the folder at `path` that are not ignored. A missing one is empty.
    pub fn names_in(&self, path: &str) -> Result<Vec<String>, Failure> {
        let entries = match self.folder(path) {
            Err(Failure::Missing) => Vec::new(),
            folder => folder?.list()?,
        };
        let names = entries.iter().map(|(name, _)| name.to_string_lossy().into_owned());
        let mut names: Vec<_> = names.filter(|name| !names::is_ignored(name)).collect();
        names.sort();
        Ok(names)
    }

    /// Of the last part of `path` itself. Links on the way are followed, so nothing is read by it.
    pub fn stat(&self, path: impl AsRef<[u8]>) -> Result<Stat, Failure> {
        Ok(fs::statat(self, path.as_ref(), AtFlags::SYMLINK_NOFOLLOW)?)
    }

    pub fn kind(&self, path: impl AsRef<[u8]>) -> Result<Kind, Failure> {
        Ok(FileType::from_raw_mode(self.stat(path)?.st_mode).into())
    }

    pub fn stamp(&self, path: impl AsRef<[u8]>) -> Option<Stamp> {
        self.stat(path).ok().as_ref().map(Stamp::from)
    }

    /// Removes a file, if it is there.
    pub fn remove(&self, path: impl AsRef<[u8]>) -> io::Result<()> {
        match self
            .at(path.as_ref(), |parent, name| Ok(fs::unlinkat(parent, name, AtFlags::empty())?))
        {
            Err(Failure::Missing) => Ok(()),
            removed => Ok(removed?),
        }
    }

    /// Opens a file of unknown kind, unless it is special.
    pub fn open(&self, path: impl AsRef<[u8]>, access: OFlags) -> Result<File, Failure> {
        self.at(path.as_ref(), |parent, name| match parent.kind(name) {
            Ok(Kind::Special) => Err(Failure::Special),
            _ => Ok(parent.open_listed(name, access)?.0),
        })
    }

    /// Reads a file of unknown kind, unless it is special. It may be half written: what is served
    /// or committed goes through [`Self::read_save`].
    pub fn read(&self, path: impl AsRef<[u8]>, limit: usize) -> Result<Contents, Failure> {
        self.at(path.as_ref(), |parent, name| {
            parent.refuse_special(name)?;
            parent.read_listed(name, limit)
        })
    }

    /// The same, for a file that a listing showed to be regular.
    pub fn read_listed(&self, path: impl AsRef<[u8]>, limit: usize) -> Result<Contents, Failure> {
        let (file, stat) = self.open_listed(path.as_ref(), OFlags::RDONLY)?;
        Ok(Contents::read(&file, &stat, limit)?)
    }

    /// Opening a device or a pipe can have effects, so the kind is checked first.
    pub(super) fn refuse_special(&self, name: &[u8]) -> Result<(), Failure> {
        if self.kind(name)? == Kind::Special { Err(Failure::Special) } else { Ok(()) }
    }

    pub(super) fn open_listed(&self, path: &[u8], access: OFlags) -> Result<(File, Stat), Failure> {
        let file = match self.open_in_one_call(path, FILE | access) {
            Some(file) => file,
            None => self.at(path, |parent, name| {
                Ok(fs::openat(parent, name, FILE | access, Mode::from_bits_truncate(0o644))?)
            })?,
        };
        let stat = fs::fstat(&file)?;
        match FileType::from_raw_mode(stat.st_mode).into() {
            Kind::File => Ok((file.into(), stat)),
            Kind::Folder => Err(Errno::ISDIR.into()),
            Kind::Special => Err(Failure::Special),
        }
    }

    /// Spares opening each folder on the way. After any failure, that slower way says why.
    #[cfg(target_os = "linux")]
    fn open_in_one_call(&self, path: &[u8], flags: OFlags) -> Option<OwnedFd> {
        split_last(path)?;
        let resolve = fs::ResolveFlags::NO_SYMLINKS | fs::ResolveFlags::BENEATH;
        fs::openat2(self, path, flags, Mode::empty(), resolve).ok()
    }

    #[cfg(not(target_os = "linux"))]
    fn open_in_one_call(&self, _: &[u8], _: OFlags) -> Option<OwnedFd> {
        None
    }

    /// Calls `action` on the folder that holds `path`, and the last part of it.
    pub fn at<T>(
        &self,
        path: &[u8],
        action: impl FnOnce(&Self, &[u8]) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        match split_last(path) {
            Some((parent, name)) => action(&self.folder(parent)?, name),
            None => action(self, path),
        }
    }
}

/// The folder that holds `path`, and its name in it. Nothing for a bare name.
pub fn split_last(path: &[u8]) -> Option<(&[u8], &[u8])> {
    memchr::memrchr(b'/', path).map(|slash| (&path[..slash], &path[slash + 1..]))
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl From<FileType> for Kind {
    fn from(file_type: FileType) -> Self {
        match file_type {
            FileType::RegularFile => Self::File,
            FileType::Directory => Self::Folder,
            _ => Self::Special,
        }
    }
}

impl From<&Stat> for Stamp {
    fn from(stat: &Stat) -> Self {
        let mut hasher = DefaultHasher::new();
        (stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime, stat.st_mtime_nsec)
            .hash(&mut hasher);
        (stat.st_ctime, stat.st_ctime_nsec).hash(&mut hasher);
        Self(hasher.finish().to_le_bytes())
    }
}

impl Failure {
    /// Whether trying again may succeed with nothing changed in the vault.
    pub fn may_pass(&self) -> bool {
        let passing = [Errno::MFILE, Errno::NFILE, Errno::NOMEM, Errno::AGAIN, Errno::INTR];
        matches!(self, Self::Io(error) if Errno::from_io_error(error).is_some_and(|it| passing.contains(&it)))
    }

    pub fn diagnostic(&self, path: &str) -> Diagnostic {
        match self {
            Self::Missing => {
                Diagnostic::new(path, Code::Read, "this is missing").hint("restore it")
            }
            Self::Special => Refusal::Special.diagnostic(path),
            Self::Io(error) => {
                Diagnostic::new(path, Code::Read, format!("cannot be read: {error}"))
            }
        }
    }
}

impl From<Errno> for Failure {
    fn from(errno: Errno) -> Self {
        match errno {
            Errno::NOENT => Self::Missing,
            Errno::LOOP => Self::Special,
            _ => Self::Io(errno.into()),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Missing => Errno::NOENT.into(),
            Failure::Special => Self::other("it is a symlink or a special file"),
            Failure::Io(error) => error,
        }
    }
}

impl From<Folder> for File {
    fn from(folder: Folder) -> Self {
        folder.0.into()
    }
}
