//! Where a path really leads, and every entry that it passes on the way there.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};

const MAX_LINKS: usize = 40;

#[derive(Clone, Debug, Default)]
pub struct Trail {
    /// The end, with no symlink in it. It need not exist.
    pub real: PathBuf,
    /// Whoever renames or replaces one of these makes the path lead elsewhere.
    pub entries: Vec<PathBuf>,
    /// The entries that are symlinks, each with its text.
    pub links: Vec<(PathBuf, PathBuf)>,
}

impl Trail {
    /// A loop of symlinks ends at one of them, which [`open`] refuses.
    pub fn of(absolute: &Path) -> Self {
        let mut trail = Self::default();
        trail.walk(absolute);
        trail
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

/// A handle on a real path. It fails if a symlink has been slipped in since the path was resolved.
pub fn open(real: &Path) -> io::Result<OwnedFd> {
    open_with(real, OFlags::empty())
}

/// The same, but the last entry may be a symlink, and then the handle is on the link.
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
