//! The index on disk, in `local/search/`. It is derived: whatever is wrong with it, it is made anew.
//!
//! The file is [`HEADER`], the SHA-256 of the rest, and the records in postcard's format.

use std::io;
use std::sync::Arc;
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
const HEADER: &str = "doss search index 5\n";
const MAX_BYTES: usize = 1 << 30;

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    path: &'a str,
    is_rough: bool,
    tags: Box<[(Tag, bool)]>,
    version: Option<Version>,
    clearance: Clearance,
    digest: [u8; 32],
    /// Each one's key, postings and vector, which may be empty.
    #[serde(borrow)]
    passages: Vec<[&'a [u8]; 3]>,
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
        let Document { digest, passages } = &*record.document;
        Stored {
            path,
            is_rough: record.variant.level == Level::Rough,
            tags: record.variant.tags.clone(),
            version: record.version,
            clearance: record.clearance,
            digest: *digest,
            passages: passages.iter().map(parts).collect(),
        }
    });
    let body = postcard::to_allocvec(&Vec::from_iter(stored)).map_err(io::Error::other)?;
    Ok([HEADER.as_bytes(), &Sha256::digest(&body), &body].concat())
}

fn parts(Passage { key, postings, vector }: &Passage) -> [&[u8]; 3] {
    [key, postings.as_flattened(), vector.get().map_or(&[], |vector| &vector.0)]
}

fn of_parts([key, postings, vector]: [&[u8]; 3]) -> Option<Passage> {
    let vector = <[u8; DIMENSIONS]>::try_from(vector).map(|it| Box::new(Vector(it)).into());
    let (key, postings) = (key.try_into().ok()?, postings.as_chunks().0.into());
    Some(Passage { key, postings, vector: vector.unwrap_or_default() })
}

fn decode(bytes: &[u8]) -> Option<Records> {
    let (checksum, body) = bytes.strip_prefix(HEADER.as_bytes())?.split_at_checked(32)?;
    if Sha256::digest(body)[..] != *checksum {
        return None;
    }
    let all: Vec<Stored> = postcard::from_bytes(body).ok()?;
    let mut records = Records::with_capacity(all.len());
    for Stored { path, is_rough, tags, version, clearance, digest, passages } in all {
        let passages = passages.into_iter().map(of_parts).collect::<Option<_>>()?;
        let document = Arc::new(Document { digest, passages });
        let level = if is_rough { Level::Rough } else { Level::Full };
        let variant = Variant { level, tags };
        records.insert(path, Record { variant, document, version, clearance, is_checked: false });
    }
    Some(records)
}
