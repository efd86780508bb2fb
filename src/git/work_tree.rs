//! Reads files of the work tree as git would store them, never through a symlink.

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use doss_engine::vault::folder::{self, Failure, Folder};
use doss_engine::vault::ledger;
use doss_engine::vault::save::{self, Read};
use git2::{AttrCheckFlags, AttrValue, Oid, Tree};
use rustix::fs::{self, AtFlags, FileType};

use super::large;
use super::repo::{self, Repo, Version};

/// What libgit2 can merge.
const MAX_BYTES: usize = 1 << 30;

#[derive(Clone, Copy)]
pub struct OnDisk {
    /// `None` if there is no file. A folder counts as none.
    pub version: Option<Version>,
    pub is_being_written: bool,
}

/// A file or a symlink, not yet stored in git.
pub struct Raw {
    pub bytes: Vec<u8>,
    mode: u32,
    pub is_being_written: bool,
}

pub fn read(repo: &Repo, path: &[u8]) -> Result<OnDisk> {
    if large::is_file(&repo.root, path, path) {
        refuse_filter(repo, path)?;
        let version = Some(large::store(repo, &repo.root, path)?);
        return Ok(OnDisk { version, is_being_written: false });
    }
    // Whoever writes a ledger holds its lock, so there is no unseen writer to wait for.
    let raw = Raw::read(&repo.root, path, !ledger::is_ledger_path(path))?;
    Ok(OnDisk {
        version: raw.as_ref().map(|raw| raw.store(repo, path)).transpose()?,
        is_being_written: raw.is_some_and(|raw| raw.is_being_written),
    })
}

/// Writes the tree that `tree` becomes with these paths as they are on disk.
pub fn snapshot(
    repo: &Repo,
    tree: Option<&Tree>,
    paths: impl IntoIterator<Item = Vec<u8>>,
) -> Result<Oid> {
    let on_disk = |path: Vec<u8>| read(repo, &path).map(|it| (path, it.version));
    repo.edited(tree, &paths.into_iter().map(on_disk).collect::<Result<_>>()?)
}

impl Raw {
    /// With `wait`, a fresh file that gives no lease must first stay unchanged for a while.
    pub fn read(folder: &Folder, path: &[u8], wait: bool) -> Result<Option<Self>> {
        let shown = repo::as_path(path).display();
        let raw = match folder.at(path, |parent, name| Self::read_in(parent, name, wait)) {
            Err(failure) if is_absence(&failure) => return Ok(None),
            read => {
                read.map_err(io::Error::from).with_context(|| format!("cannot read {shown}"))?
            }
        };
        ensure!(
            raw.bytes.len() <= MAX_BYTES,
            "{shown} is over the limit of 1 GiB — move it out of the vault"
        );
        Ok(Some(raw))
    }

    fn read_in(parent: &Folder, name: &[u8], wait: bool) -> Result<Self, Failure> {
        let mode = parent.stat(name)?.st_mode;
        match FileType::from_raw_mode(mode) {
            FileType::RegularFile => {}
            FileType::Symlink => {
                let bytes = fs::readlinkat(parent, name, Vec::new())?.into_bytes();
                return Ok(Self { bytes, mode: repo::LINK, is_being_written: false });
            }
            _ => return Err(Failure::Missing),
        }
        let (is_being_written, contents) = match parent.read_listed_save(name, MAX_BYTES) {
            Read::Unproven { contents, age } if wait && age < save::QUIET => {
                std::thread::sleep(save::QUIET - age);
                (parent.stamp(name) != Some(contents.stamp), contents)
            }
            Read::Whole(contents) | Read::Unproven { contents, .. } => (false, contents),
            Read::BeingWritten => (true, parent.read_listed(name, MAX_BYTES)?),
            Read::Missing => return Err(Failure::Missing),
            Read::Refused(failure) => return Err(failure),
        };
        let mode = if mode & 0o100 == 0 { repo::FILE } else { repo::EXECUTABLE };
        Ok(Self { bytes: contents.bytes, mode, is_being_written })
    }

    /// Given the path, libgit2 converts line ends as .gitattributes and the configuration ask.
    pub fn store(&self, repo: &Repo, path: &[u8]) -> Result<Version> {
        refuse_filter(repo, path)?;
        let path = (self.mode != repo::LINK).then_some(repo::as_path(path));
        let mut blob = repo.git.blob_writer(path)?;
        blob.write_all(&self.bytes)?;
        Ok(Version { id: blob.commit()?, mode: self.mode })
    }
}

fn is_absence(failure: &Failure) -> bool {
    match failure {
        Failure::Missing | Failure::Special => true,
        Failure::Io(error) => error.kind() == io::ErrorKind::NotADirectory,
    }
}

/// libgit2 runs no filter program, so a vault under git-crypt would be pushed in the clear.
pub fn refuse_filter(repo: &Repo, path: &[u8]) -> Result<()> {
    let path = repo::as_path(path);
    let filter = repo.git.get_attr_bytes(path, "filter", AttrCheckFlags::FILE_THEN_INDEX)?;
    ensure!(
        !matches!(AttrValue::from_bytes(filter), AttrValue::String(_) | AttrValue::Bytes(_)),
        "{} has a git filter, which doss does not run — sync this vault with git itself",
        path.display()
    );
    Ok(())
}

/// Removes the empty folders above `path`, except those of the root, which make it a vault.
pub fn remove_emptied_folders(root: &Folder, mut path: &[u8]) {
    let remove = |above: &Folder, name: &[u8]| fs::unlinkat(above, name, AtFlags::REMOVEDIR);
    while let Some((parent, _)) = folder::split_last(path)
        && parent.contains(&b'/')
        && root.at(parent, |above, name| Ok(remove(above, name)?)).is_ok()
    {
        path = parent;
    }
}
