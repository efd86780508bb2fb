//! How doss saves a file: as a draft, which is then renamed. A draft is locked while its process lives,
//! so what a killed command left behind can be told from work in progress, and cleared.

use std::fs::File;
use std::io::{self, Write};

use doss_gate::names;
use rustix::fs::{self, AtFlags, FileType, FlockOperation, Mode, OFlags, RawMode, RenameFlags};
use rustix::io::Errno;

use super::folder::{Folder, Kind};

const PREFIX: &str = ".doss-";
const SUFFIX: &str = ".tmp";

/// Dropping it deletes it.
pub struct Draft<'p> {
    parent: &'p Folder,
    /// Empty once it is finished.
    pub name: String,
    pub file: File,
}

impl Folder {
    /// Replaces the file at `path` atomically and durably. It keeps its mode and owner.
    pub fn replace(&self, path: impl AsRef<[u8]>, bytes: &[u8]) -> io::Result<()> {
        self.replace_with(path, |file| file.write_all(bytes))
    }

    /// The same, with what `write` writes.
    pub fn replace_with(
        &self,
        path: impl AsRef<[u8]>,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        Ok(self.at(path.as_ref(), |parent, name| {
            let old = parent.stat(name).ok();
            let old = old.filter(|old| FileType::from_raw_mode(old.st_mode).is_file());
            let mut draft = Draft::file(parent, if old.is_some() { 0o600 } else { 0o644 })?;
            if let Some(old) = old {
                // Refused only where the user could not have made such a file either.
                let _ = std::os::unix::fs::fchown(&draft.file, Some(old.st_uid), Some(old.st_gid));
                fs::fchmod(&draft.file, Mode::from_raw_mode(old.st_mode))?;
            }
            write(&mut draft.file)?;
            draft.file.sync_all()?;
            draft.finish(name)?;
            Ok(fs::fsync(parent)?)
        })?)
    }
}

impl<'p> Draft<'p> {
    pub fn file(parent: &'p Folder, mode: RawMode) -> io::Result<Self> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Self::make(parent, |name| {
            Ok(fs::openat(parent, name, flags, Mode::from_bits_truncate(mode))?.into())
        })
    }

    pub fn folder(parent: &'p Folder) -> io::Result<Self> {
        Self::make(parent, |name| Ok(parent.make_folder(name, 0o700)?.into()))
    }

    fn make(parent: &'p Folder, create: impl Fn(&str) -> io::Result<File>) -> io::Result<Self> {
        loop {
            let name = format!("{PREFIX}{}{SUFFIX}", crate::random::hex(8)?);
            let draft = Self { parent, file: create(&name)?, name };
            // Until it is locked, another process may take it for a leftover.
            let lock = fs::flock(&draft.file, FlockOperation::NonBlockingLockExclusive);
            if lock != Err(Errno::WOULDBLOCK) && parent.stat(&draft.name).is_ok() {
                return Ok(draft);
            }
        }
    }

    /// Gives it this name in its folder, in place of any file that has it.
    pub fn finish(mut self, name: &[u8]) -> io::Result<()> {
        fs::renameat(self.parent, &self.name, self.parent, name)?;
        self.name.clear();
        Ok(())
    }

    /// The same, unless the name is taken.
    pub fn finish_if_free(self, name: &[u8]) -> io::Result<()> {
        let (parent, draft) = (self.parent, &self.name);
        let placed = fs::renameat_with(parent, draft, parent, name, RenameFlags::NOREPLACE);
        // NFS lacks that flag.
        match placed.or_else(|_| fs::linkat(parent, draft, parent, name, AtFlags::empty())) {
            Err(_) if parent.stat(name).is_ok() => Ok(()),
            placed => Ok(placed?),
        }
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if !self.name.is_empty() {
            delete(self.parent, self.name.as_bytes());
        }
    }
}

/// Deletes the drafts in `folder` whose process has ended, also in the folders down to `depth`
/// below it. What cannot be deleted now is tried again by the next command.
pub fn clear(folder: &Folder, depth: usize) {
    for (name, kind) in folder.list().unwrap_or_default() {
        let (text, name) = (name.to_string_lossy(), name.as_bytes());
        if is_draft(&text) {
            let draft = match kind {
                Kind::Folder => folder.folder(name).map(File::from),
                _ => folder.open(name, OFlags::RDONLY),
            };
            if let Ok(draft) = draft
                && fs::flock(&draft, FlockOperation::NonBlockingLockShared).is_ok()
            {
                delete(folder, name);
            }
        } else if kind == Kind::Folder && depth > 0 && !names::is_ignored(&text) {
            folder.folder(name).iter().for_each(|inner| clear(inner, depth - 1));
        }
    }
}

fn is_draft(name: &str) -> bool {
    let random = name.strip_prefix(PREFIX).and_then(|rest| rest.strip_suffix(SUFFIX));
    random.is_some_and(|it| it.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// Follows no link.
fn delete(parent: &Folder, name: &[u8]) {
    let Ok(folder) = parent.folder(name) else { return parent.remove(name).unwrap_or_default() };
    folder.list().unwrap_or_default().iter().for_each(|(it, _)| delete(&folder, it.as_bytes()));
    _ = fs::unlinkat(parent, name, AtFlags::REMOVEDIR);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_draft_that_nobody_works_on_is_cleared() {
        let dir = tempfile::tempdir().unwrap();
        let root = Folder::open_root(dir.path()).unwrap();
        let owners = [".doss-notes.tmp", "kept.tmp"];
        root.make_folder("a/.doss-01.tmp/inner", 0o700).unwrap();
        for path in owners.into_iter().chain([".doss-02.tmp", "a/.doss-01.tmp/inner/key"]) {
            root.replace(path, b"text").unwrap();
        }
        std::os::unix::fs::symlink(dir.path(), dir.path().join("a/.doss-01.tmp/link")).unwrap();
        let in_use = [Draft::file(&root, 0o600).unwrap(), Draft::folder(&root).unwrap()];
        clear(&root, 1);
        assert!(in_use.iter().all(|draft| root.stat(&draft.name).is_ok()));
        drop(in_use);
        assert!(owners.iter().all(|path| root.stat(path).is_ok()));
        assert_eq!(root.list().unwrap().len(), owners.len() + 1);
        assert!(root.folder("a").unwrap().list().unwrap().is_empty());
    }
}
