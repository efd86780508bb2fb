//! Resolves symlinks as `realpath` does, and records every directory entry that was traversed.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};

const MAX_LINKS: usize = 40;

#[derive(Clone, Debug, Default)]
pub struct RealPath {
    /// The resolved path, with no symlink in it. It need not exist.
    pub real: PathBuf,
    /// The entries traversed. Renaming or replacing one changes what the path resolves to.
    pub entries: Vec<PathBuf>,
    /// The entries that are symlinks, each with its target.
    pub links: Vec<(PathBuf, PathBuf)>,
}

impl RealPath {
    /// A symlink loop resolves to one of its links, which [`open`] then refuses.
    pub fn of(absolute: &Path) -> Self {
        let mut resolved = Self::default();
        resolved.walk(absolute);
        resolved
    }

    fn walk(&mut self, path: &Path) {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => drop(self.real.pop()),
                Component::RootDir | Component::Prefix(_) => self.real.push(part),
                Component::Normal(name) => {
                    let entry = self.real.join(name);
                    self.entries.push(entry.clone());
                    match entry.read_link() {
                        Ok(text) if self.links.len() < MAX_LINKS => {
                            self.links.push((entry, text.clone()));
                            self.walk(&text);
                        }
                        _ => self.real = entry,
                    }
                }
            }
        }
    }
}

/// An `O_PATH` descriptor. Fails if a component became a symlink after the path was resolved.
pub fn open(real: &Path) -> io::Result<OwnedFd> {
    open_with(real, OFlags::empty())
}

/// Like [`open`], but if the last component is a symlink, opens the link itself.
pub fn open_entry(entry: &Path) -> io::Result<OwnedFd> {
    open_with(entry, OFlags::NOFOLLOW)
}

fn open_with(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let flags = flags | OFlags::PATH | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
