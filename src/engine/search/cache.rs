//! The index on disk, in `local/search/`. It is derived: whatever is wrong with it, it is made anew.
//!
//! The file is [`HEADER`], the SHA-256 of the rest, and the records in postcard's format.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use doss_gate::policy::Level;
use doss_gate::policy::only_for::Tag;
use rustix::fs::{Mode, OFlags, fchmod};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::document::{Document, Passage};
use super::model::{DIMENSIONS, Vector};
use super::records::{Record, Records, Variant, Version};
use crate::live::Clearance;
use crate::vault::folder::{Folder, Kind, Stamp};
use crate::vault::local;

pub const FOLDER: &str = "local/search";
const FILE: &str = "index";
const LOCK: &str = "lock";
/// Raise the number with any change to the format, the terms, the passages or the model.
pub const HEADER: &str = "doss search index 4\n";
const MAX_BYTES: usize = 1 << 30;

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    path: &'a str,
    is_rough: bool,
    tags: Box<[(Tag, bool)]>,
    version: Option<Version>,
    clearance: Clearance,
    digest: [u8; 32],
    #[serde(borrow)]
    postings: Vec<&'a [u8]>,
    /// One for each passage, or none.
    #[serde(borrow)]
    vectors: Vec<&'a [u8]>,
}

/// The cache, which no other process writes to while this is held.
pub struct Locked {
    folder: Folder,
    _lock: std::fs::File,
}

pub fn stamp(root: &Folder) -> Option<Stamp> {
    root.stamp(format!("{FOLDER}/{FILE}"))
}

/// `None` if it is missing, damaged or of another version.
pub fn load(root: &Folder) -> Option<(Records, Stamp)> {
    let contents = root.read(format!("{FOLDER}/{FILE}"), MAX_BYTES).ok()?;
    Some((decode(&contents.bytes)?, contents.stamp))
}

pub fn lock(root: &Folder) -> io::Result<Locked> {
    if root.kind(FOLDER).is_ok_and(|kind| kind != Kind::Folder) {
        root.remove(FOLDER)?;
    }
    let folder = local::ignored_folder(root, FOLDER, 0o700)?;
    fchmod(&folder, Mode::RWXU)?;
    let lock = folder.open(LOCK, OFlags::WRONLY | OFlags::CREATE)?;
    local::lock_within(&lock, Duration::from_secs(1))?;
    Ok(Locked { folder, _lock: lock })
}

impl Locked {
    pub fn save(&self, bytes: &[u8]) -> io::Result<()> {
        // The draft of a process that was killed may hold what has left the vault since.
        for (name, kind) in self.folder.list()? {
            let is_ours = [FILE, LOCK, ".gitignore"].map(str::as_bytes).contains(&name.as_bytes());
            if kind == Kind::Special || (kind == Kind::File && !is_ours) {
                self.folder.remove(name.as_bytes())?;
            }
        }
        // A replacement keeps this mode.
        fchmod(self.folder.open(FILE, OFlags::RDONLY | OFlags::CREATE)?, Mode::RUSR | Mode::WUSR)?;
        // On a full disk, no index is better than one with text that is gone.
        self.folder.replace(FILE, bytes).inspect_err(|_| _ = self.folder.remove(FILE))
    }
}

pub fn encode(records: &Records) -> io::Result<Vec<u8>> {
    let stored = records.iter().map(|(path, record)| {
        let Document { digest, passages, vectors } = &*record.document;
        Stored {
            path,
            is_rough: record.variant.level == Level::Rough,
            tags: record.variant.tags.clone(),
            version: record.version,
            clearance: record.clearance,
            digest: *digest,
            postings: passages.iter().map(|passage| passage.postings.as_flattened()).collect(),
            vectors: vectors.get().into_iter().flatten().map(|vector| &vector.0[..]).collect(),
        }
    });
    let body = postcard::to_allocvec(&Vec::from_iter(stored)).map_err(io::Error::other)?;
    Ok([HEADER.as_bytes(), &Sha256::digest(&body), &body].concat())
}

fn decode(bytes: &[u8]) -> Option<Records> {
    let (checksum, body) = bytes.strip_prefix(HEADER.as_bytes())?.split_at_checked(32)?;
    if Sha256::digest(body)[..] != *checksum {
        return None;
    }
    let all: Vec<Stored> = postcard::from_bytes(body).ok()?;
    let mut records = Records::with_capacity(all.len());
    for Stored { path, is_rough, tags, version, clearance, digest, postings, vectors } in all {
        let vector = |bytes: &&[u8]| <[u8; DIMENSIONS]>::try_from(*bytes).ok().map(Vector);
        let vectors = match vectors.len() == postings.len() {
            true => OnceLock::from(vectors.iter().map(vector).collect::<Option<Box<_>>>()?),
            false => OnceLock::new(),
        };
        let passages =
            postings.iter().map(|bytes| Passage { postings: bytes.as_chunks().0.into() });
        let document = Arc::new(Document { digest, passages: passages.collect(), vectors });
        let level = if is_rough { Level::Rough } else { Level::Full };
        let variant = Variant { level, tags };
        records.insert(path, Record { variant, document, version, clearance, is_checked: false });
    }
    Some(records)
}
