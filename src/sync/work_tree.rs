//! Reads and replaces files of the work tree, never through a symlink and never in place.

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use git2::{AttrCheckFlags, AttrValue};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::repo::{self, Repo, Version};
use crate::vault::folder::{self, Failure, Folder, Kind};
use crate::vault::save::Read;

const STAGE: &str = "local/sync.staged";
/// What libgit2 can merge.
const MAX_BYTES: usize = 1 << 30;

/// What is on disk at `path`, stored as git would store it. A folder counts as nothing.
pub fn read(repo: &Repo, path: &[u8]) -> Result<Option<Version>> {
    Ok(read_with(repo, path)?.0)
}

/// Also says whether a program is writing it.
pub fn read_with(repo: &Repo, path: &[u8]) -> Result<(Option<Version>, bool)> {
    let shown = repo::as_path(path);
    let read = repo.root.at(path, |parent, name| {
        let mode = parent.stat(name)?.st_mode;
        match FileType::from_raw_mode(mode) {
            FileType::Symlink => {
                let target = fs::readlinkat(parent, name, Vec::new())?.into_bytes();
                Ok((target, repo::LINK, false))
            }
            FileType::RegularFile => {
                let (contents, is_open) = match parent.read_listed_save(name, MAX_BYTES) {
                    Read::Whole(contents) | Read::Unproven { contents, .. } => (contents, false),
                    Read::BeingWritten => (parent.read_listed(name, MAX_BYTES)?, true),
                    Read::Missing => return Err(Failure::Missing),
                    Read::Refused(failure) => return Err(failure),
                };
                let mode = if mode & 0o100 == 0 { repo::FILE } else { repo::EXECUTABLE };
                Ok((contents.bytes, mode, is_open))
            }
            _ => Err(Failure::Missing),
        }
    });
    let (bytes, mode, writers) = match read {
        Err(failure) if is_absence(&failure) => return Ok((None, false)),
        read => read
            .map_err(io::Error::from)
            .with_context(|| format!("cannot read {}", shown.display()))?,
    };
    ensure!(
        bytes.len() <= MAX_BYTES,
        "{} is over the limit of 1 GiB — move it out of the vault",
        shown.display()
    );
    refuse_filter(repo, path)?;
    // Given the path, libgit2 converts line ends as .gitattributes and the configuration ask.
    let mut blob = repo.git.blob_writer((mode != repo::LINK).then_some(shown))?;
    blob.write_all(&bytes)?;
    Ok((Some(Version { id: blob.commit()?, mode }), writers))
}

fn is_absence(failure: &Failure) -> bool {
    match failure {
        Failure::Missing | Failure::Special => true,
        Failure::Io(error) => error.kind() == io::ErrorKind::NotADirectory,
    }
}

/// libgit2 runs no filter program, so a vault under git-crypt would be pushed in the clear.
fn refuse_filter(repo: &Repo, path: &[u8]) -> Result<()> {
    let path = repo::as_path(path);
    let filter = repo.git.get_attr_bytes(path, "filter", AttrCheckFlags::FILE_THEN_INDEX)?;
    ensure!(
        !matches!(AttrValue::from_bytes(filter), AttrValue::String(_) | AttrValue::Bytes(_)),
        "{} has a git filter, which doss does not run — sync this vault with git itself",
        path.display()
    );
    Ok(())
}

/// New versions of files, written out beforehand so that putting them in place takes no time.
pub struct Stage<'r> {
    repo: &'r Repo,
    folder: Folder,
    count: usize,
}

/// A file on the stage, or nothing for a removal.
pub struct Staged(Option<String>);

impl<'r> Stage<'r> {
    pub fn new(repo: &'r Repo) -> Result<Self> {
        let folder = repo.root.make_folder(STAGE, 0o700).map_err(io::Error::from)?;
        folder.list()?.iter().try_for_each(|(name, _)| folder.remove(name.as_bytes()))?;
        Ok(Self { repo, folder, count: 0 })
    }

    pub fn add(&mut self, path: &[u8], version: Option<Version>) -> Result<Staged> {
        let Some(version) = version else { return Ok(Staged(None)) };
        refuse_filter(self.repo, path)?;
        self.count += 1;
        let (name, bytes) = (self.count.to_string(), self.repo.bytes(version)?);
        if version.mode == repo::LINK {
            fs::symlinkat(bytes, &self.folder, &name)?;
            return Ok(Staged(Some(name)));
        }
        let mut file =
            self.folder.open(&name, OFlags::WRONLY | OFlags::CREATE).map_err(io::Error::from)?;
        file.write_all(&bytes)?;
        // A file that its owner made private stays private.
        let old = self
            .repo
            .root
            .stat(path)
            .ok()
            .filter(|old| Kind::from(FileType::from_raw_mode(old.st_mode)) == Kind::File);
        let mode = old.map_or(fs::fstat(&file)?.st_mode, |old| old.st_mode) & 0o666;
        let executable = if version.mode == repo::EXECUTABLE { (mode & 0o444) >> 2 } else { 0 };
        fs::fchmod(&file, Mode::from_raw_mode(mode | executable))?;
        file.sync_all()?;
        Ok(Staged(Some(name)))
    }

    pub fn put(&self, path: &[u8], staged: &Staged) -> io::Result<()> {
        let Some(draft) = &staged.0 else { return remove(&self.repo.root, path) };
        let mut folder = self.repo.root.folder(".")?;
        let (parents, name) = folder::split_last(path).unwrap_or((b".", path));
        for parent in parents.split(|&byte| byte == b'/') {
            if folder.kind(parent).is_ok_and(|kind| kind != Kind::Folder) {
                set_aside(&folder, parent)?;
            }
            match fs::mkdirat(&folder, parent, Mode::from_raw_mode(0o755)) {
                Ok(()) | Err(Errno::EXIST) => folder = folder.folder(parent)?,
                Err(errno) => return Err(errno.into()),
            }
        }
        if folder.kind(name).is_ok_and(|kind| kind == Kind::Folder) {
            set_aside(&folder, name)?;
        }
        Ok(fs::renameat(&self.folder, draft, &folder, name)?)
    }
}

/// Keeps what is in a new file's way as a conflict copy: it is not served, and `check` names it.
fn set_aside(folder: &Folder, name: &[u8]) -> io::Result<()> {
    let copy =
        (1..).map(|number| [name, format!(" (conflicted copy {number})").as_bytes()].concat());
    let free = copy.into_iter().find(|copy| folder.stat(copy).is_err()).unwrap_or_default();
    Ok(fs::renameat(folder, name, folder, free)?)
}

/// Also removes the folders that this empties, except those of the root, which make it a vault.
fn remove(root: &Folder, path: &[u8]) -> io::Result<()> {
    root.remove(path)?;
    let mut emptied = path;
    while let Some((parent, _)) =
        folder::split_last(emptied).filter(|(parent, _)| parent.contains(&b'/'))
        && root.at(parent, |above, name| Ok(fs::unlinkat(above, name, AtFlags::REMOVEDIR)?)).is_ok()
    {
        emptied = parent;
    }
    Ok(())
}
