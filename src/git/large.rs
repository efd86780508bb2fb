//! Ledger files that are too large to hold in memory, and so are streamed.

use std::io;
use std::process::Stdio;

use anyhow::Result;
use doss_engine::vault::folder::Folder;
use doss_engine::vault::ledger;
use git2::ObjectType;
use rustix::fs::{FileType, OFlags};

use super::program;
use super::repo::{self, Repo, Version};
use super::timeout::Timeout;

const LARGE: u64 = 16 << 20;

/// Whether the file `name` in `folder`, which is or was at `path`, is too large to hold in memory.
pub fn is_file(folder: &Folder, name: &[u8], path: &[u8]) -> bool {
    ledger::is_ledger_path(path)
        && folder.stat(name).is_ok_and(|stat| {
            FileType::from_raw_mode(stat.st_mode).is_file() && stat.st_size as u64 > LARGE
        })
}

pub fn is_blob(repo: &Repo, path: &[u8], version: Version) -> bool {
    let size = || repo.git.odb()?.read_header(version.id).map(|(size, _)| size as u64);
    ledger::is_ledger_path(path) && size().is_ok_and(|size| size > LARGE)
}

/// Stores a large file as it is, a piece at a time.
pub fn store(repo: &Repo, folder: &Folder, name: &[u8]) -> Result<Version> {
    let mut file = folder.open(name, OFlags::RDONLY).map_err(io::Error::from)?;
    let (len, objects) = (file.metadata()?.len(), repo.git.odb()?);
    // Hashing is far quicker than compressing, and git mostly has these contents already.
    let mut id = ledger::blob_id(&file, len)?;
    if !objects.exists(id) {
        let mut blob = objects.writer(usize::try_from(len)?, ObjectType::Blob)?;
        let mut pieces = io::BufReader::with_capacity(1 << 20, io::Read::take(&mut file, len));
        io::copy(&mut pieces, &mut blob)?;
        id = blob.finalize()?;
    }
    Ok(Version { id, mode: repo::FILE })
}

/// Writes a large blob to `file`. The `git` program streams it, where libgit2 would load it whole.
pub fn write(repo: &Repo, version: Version, file: &std::fs::File) -> Result<()> {
    let mut git = program::git();
    git.current_dir(repo.vault.path()).args(["cat-file", "blob", &version.id.to_string()]);
    program::run_between(&mut git, Stdio::null(), file.try_clone()?, &Timeout::attended())
}
