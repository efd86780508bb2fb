//! `connect.json`: the wired files that a later run could not find by itself.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use doss_engine::dirs::BaseDir;
use serde::{Deserialize, Serialize};

use super::user_file::UserFile;

const NAME: &str = "connect.json";

#[derive(Clone, Default, PartialEq, Eq)]
pub struct ConnectList {
    /// Named with `connect --file`, and wired on every run.
    pub custom: Vec<PathBuf>,
    /// Known agents' files outside their default places, kept for `connect --remove`.
    pub moved: Vec<PathBuf>,
}

/// The Go tool writes `null` for no files.
#[derive(Default, Deserialize, Serialize)]
struct Stored {
    files: Option<Vec<PathBuf>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    moved: Vec<PathBuf>,
}

impl ConnectList {
    /// The lists of all configuration folders, as one.
    pub fn read() -> Result<Self> {
        let mut all = Self::default();
        for folder in BaseDir::config()?.all() {
            all.extend(read_in(folder)?.1);
        }
        Ok(all)
    }

    /// Adds these files to the stored list.
    pub fn store(mut self) -> Result<()> {
        let known = Self::read()?;
        self.custom.retain(|file| !known.custom.contains(file));
        self.moved.retain(|file| !known.moved.contains(file));
        edit_in(BaseDir::config()?.current, |list| list.extend(self))
    }

    /// Takes every file but those in `kept` off the stored lists.
    pub fn clear_except(kept: &[PathBuf]) -> Result<()> {
        BaseDir::config()?.all().try_for_each(|folder| {
            edit_in(folder, |list| {
                list.custom.retain(|file| kept.contains(file));
                list.moved.retain(|file| kept.contains(file));
            })
        })
    }

    fn extend(&mut self, other: Self) {
        for (files, more) in [(&mut self.custom, other.custom), (&mut self.moved, other.moved)] {
            for file in more {
                if !files.contains(&file) {
                    files.push(file);
                }
            }
        }
    }
}

fn read_in(folder: PathBuf) -> Result<(UserFile, ConnectList)> {
    let path = folder.join(NAME);
    let read = || -> Result<_> {
        let file = UserFile::read(&path)?;
        let Stored { files, moved } = match file.text.trim_ascii() {
            [] => Stored::default(),
            text => serde_json::from_slice(text)?,
        };
        let custom = files.unwrap_or_default();
        let are_absolute = custom.iter().chain(&moved).all(|file| file.is_absolute());
        ensure!(are_absolute, "its paths must be absolute");
        Ok((file, ConnectList { custom, moved }))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn edit_in(folder: PathBuf, edit: impl FnOnce(&mut ConnectList)) -> Result<()> {
    let (file, before) = read_in(folder.clone())?;
    let mut list = before.clone();
    edit(&mut list);
    if list != before {
        let files = Some(list.custom).filter(|files| !files.is_empty());
        let text = serde_json::to_string_pretty(&Stored { files, moved: list.moved })? + "\n";
        let cannot = || format!("cannot write {}", folder.join(NAME).display());
        file.save(text.as_bytes()).with_context(cannot)?;
    }
    Ok(())
}
