//! The model's files on this machine. They are checked against their pinned hashes whenever they
//! are read, so nothing else is ever parsed or run.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use doss_gate::text::sha256_hex;

use super::{NAME, PinnedFile, SUPPORTED, TOKENIZER, UNSUPPORTED, WEIGHTS};
use crate::dirs::BaseDir;
use crate::vault::folder::Folder;

/// The weights are written last: the model is installed once they are there.
const FILES: [PinnedFile; 2] = [TOKENIZER, WEIGHTS];

pub enum Installation {
    Absent,
    Damaged(anyhow::Error),
    Ready(PathBuf),
}

impl PinnedFile {
    pub fn name(&self) -> &'static str {
        self.path.rsplit('/').next().unwrap_or(self.path)
    }

    pub fn read_from(&self, source: impl Read) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.bytes + 1);
        source.take(self.bytes as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(sha256_hex(&bytes) == self.sha256, "its SHA-256 is not the pinned {}", self.sha256);
        Ok(bytes)
    }

    /// `folder` is a copy of the repository, or just holds the file.
    pub fn read_in(&self, folder: &Path) -> Result<Vec<u8>> {
        let path =
            [self.name(), self.path].map(|it| folder.join(it)).into_iter().find(|it| it.is_file());
        let path =
            path.with_context(|| format!("there is no {} in {}", self.path, folder.display()))?;
        let read = File::open(&path).map_err(Into::into).and_then(|file| self.read_from(file));
        read.with_context(|| format!("{} cannot be used", path.display()))
    }
}

fn folder_in(data: PathBuf) -> PathBuf {
    data.join("models").join(NAME)
}

pub(super) fn installed() -> Option<(PathBuf, Folder)> {
    let mut paths = BaseDir::data().ok().filter(|_| SUPPORTED)?.all().map(folder_in);
    let path = paths.find(|path| path.join(WEIGHTS.name()).exists())?;
    Folder::open_root(&path).ok().map(|folder| (path, folder))
}

/// The tokenizer and the weights, if the model is installed.
pub(super) fn read() -> Result<Option<[Vec<u8>; 2]>> {
    let Some((path, _)) = installed() else { return Ok(None) };
    let both = TOKENIZER.read_in(&path).and_then(|first| Ok([first, WEIGHTS.read_in(&path)?]));
    both.map(Some).context("the model is damaged — run `doss model install`")
}

pub fn state() -> Installation {
    match (read(), installed()) {
        (Err(why), _) => Installation::Damaged(why),
        (Ok(_), Some((path, _))) => Installation::Ready(path),
        (Ok(_), None) => Installation::Absent,
    }
}

/// Takes the files from the folder `from`, or else from `download`. Returns where they are kept.
pub fn install(
    from: Option<&Path>,
    download: impl Fn(&PinnedFile) -> Result<Vec<u8>>,
) -> Result<PathBuf> {
    ensure!(SUPPORTED, "{UNSUPPORTED} — build it again with its default features");
    let path = folder_in(BaseDir::data()?.current);
    let mut fetched = Vec::new();
    for file in &FILES {
        match from {
            Some(from) => fetched.push((file, file.read_in(from)?)),
            None if file.read_in(&path).is_ok() => {}
            None => fetched.push((file, download(file)?)),
        }
    }
    let save = || -> io::Result<()> {
        fs::create_dir_all(&path)?;
        let folder = Folder::open_root(&path)?;
        fetched.iter().try_for_each(|(file, bytes)| folder.replace(file.name(), bytes))
    };
    save().with_context(|| format!("cannot write to {}", path.display()))?;
    Ok(path)
}

/// Returns the folders that were deleted.
pub fn remove() -> Result<Vec<PathBuf>> {
    let paths = Vec::from_iter(BaseDir::data()?.all().map(folder_in).filter(|path| path.exists()));
    for path in &paths {
        fs::remove_dir_all(path).with_context(|| format!("cannot delete {}", path.display()))?;
        // Each goes only if it is now empty.
        let _ = path.ancestors().skip(1).take(2).try_for_each(fs::remove_dir);
    }
    Ok(paths)
}
