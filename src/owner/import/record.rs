//! What earlier imports into one folder copied, kept in `local/import/`. It tells an edit in the
//! app from one in the vault, and a new note from one that the owner moved or deleted.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use doss_engine::vault::folder::{Failure, Folder};
use doss_gate::text;
use doss_gate::topic::Topic;
use serde::{Deserialize, Serialize};

pub const FOLDER: &str = "local/import";
const MAX_BYTES: usize = 1 << 30;

#[derive(Default, PartialEq, Clone, Serialize, Deserialize)]
pub struct ImportRecord {
    /// By the note's path in its app's folder.
    pub notes: BTreeMap<String, Imported>,
    /// The doubtful properties that the owner has called harmless, as `key: value`.
    pub accepted: BTreeSet<String>,
}

#[derive(PartialEq, Clone, Serialize, Deserialize)]
pub struct Imported {
    /// The app's folder.
    pub from: String,
    /// Where in `self/` it was last seen.
    pub place: String,
    /// What was put there. `None` after an import has set it aside.
    pub version: Option<SourceVersion>,
    /// The last import did not find it in the app.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_gone: bool,
}

/// A rename keeps all three, and a file that merely has the same text has another time.
#[derive(PartialEq, Clone, Serialize, Deserialize)]
pub struct SourceVersion {
    pub sha256: String,
    pub size: u64,
    pub modified: (i64, i64),
}

fn path(topic_folder: &str) -> String {
    format!("{FOLDER}/{:.16}.json", text::sha256_hex(Topic::of_folder(topic_folder).as_str()))
}

impl ImportRecord {
    pub fn load(root: &Folder, topic_folder: &str) -> Result<Self> {
        Self::at(root, &path(topic_folder))
    }

    /// Of every folder, as far as they can be read.
    pub fn all(root: &Folder) -> impl Iterator<Item = Self> {
        let names = root.names_in(FOLDER).unwrap_or_default().into_iter();
        let names = names.filter(|name| name.ends_with(".json"));
        names.filter_map(|name| Self::at(root, &format!("{FOLDER}/{name}")).ok())
    }

    fn at(root: &Folder, path: &str) -> Result<Self> {
        let loaded = match root.read(path, MAX_BYTES) {
            Err(Failure::Missing) => return Ok(Self::default()),
            read => read
                .map_err(std::io::Error::from)
                .and_then(|it| Ok(serde_json::from_slice(&it.bytes)?)),
        };
        loaded.with_context(|| format!("cannot read the record of earlier imports — delete {path}"))
    }

    pub fn save(&self, root: &Folder, topic_folder: &str) -> Result<()> {
        let path = path(topic_folder);
        root.replace(&path, &serde_json::to_vec(self)?)
            .with_context(|| format!("cannot write {path}"))
    }

    pub fn has_accepted_key(&self, key: &str) -> bool {
        self.accepted
            .iter()
            .any(|it| it.strip_prefix(key).is_some_and(|rest| rest.starts_with(':')))
    }
}

impl SourceVersion {
    /// Of the file at `path` in `folder`.
    pub fn at(folder: &Folder, path: &str) -> Option<Self> {
        let bytes = folder.read(path, doss_gate::fact::max_bytes(path)).ok()?.bytes;
        Self::with_hash(folder, path, text::sha256_hex(bytes))
    }

    pub fn with_hash(folder: &Folder, path: &str, sha256: String) -> Option<Self> {
        let stat = folder.stat(path).ok()?;
        Some(Self {
            sha256,
            size: stat.st_size as u64,
            modified: (stat.st_mtime, stat.st_mtime_nsec as i64),
        })
    }
}
