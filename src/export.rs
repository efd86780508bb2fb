//! `doss view`: a copy of one requester's view in an ordinary folder.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use doss_engine::live::{Audited, Session};
use doss_engine::vault::folder::Folder;
use doss_engine::vault::{FACTS, Vault};
use doss_engine::view::{self, Manifest, ViewState};
use jiff::Timestamp;
use rayon::prelude::*;
use sha2::{Digest, Sha256};

const MARKER: &str = ".doss-view";
const MAX_MANIFEST_BYTES: usize = 64 << 20;
const ATTEMPTS: usize = 5;

/// One whole state of a view.
pub struct Copy {
    pub facts: Vec<(String, Audited)>,
    pub manifest: Manifest,
    pub granted_folders: usize,
    access_json: String,
}

impl Copy {
    /// `None` if the vault was sealed, or kept changing.
    pub fn take(view: &Session) -> Result<Option<Self>> {
        for _ in 0..ATTEMPTS {
            let before = view.generation();
            let copy = Self::read(view)?;
            if view.is_over() {
                bail!("the view expired before it was ready — give a longer --ttl");
            }
            if before.is_some()
                && view.generation() == before
                && copy.manifest.state == ViewState::Open
            {
                return Ok(Some(copy));
            }
        }
        Ok(None)
    }

    fn read(view: &Session) -> io::Result<Self> {
        let uid = rustix::process::getuid().as_raw();
        let (mut facts, mut tree_hash) = (Vec::new(), Sha256::new());
        let served = view.facts();
        for (path, _) in &served {
            let Some(disclosed) = view.read(path, uid)? else { continue };
            let path = format!("{FACTS}/{path}");
            for part in [path.as_bytes(), b"\0", disclosed.bytes(), b"\0"] {
                tree_hash.update(part);
            }
            facts.push((path, disclosed));
        }
        let self_tree_hash = hex::encode(tree_hash.finalize());
        let mut manifest = Manifest { self_tree_hash, live: false, ..view.manifest() };
        // Nothing can be revoked from a copy, so all of it expires with its first grant.
        if let Some(end) = view.first_end(served.iter().map(|(path, _)| &**path)) {
            manifest.expires_at = manifest.expires_at.min(end);
        }
        Ok(Self {
            facts,
            manifest,
            granted_folders: view.grants().map_or(0, |grants| grants.folders().len()),
            access_json: view.access_json(),
        })
    }

    /// Replaces what `place` holds. The marker comes first and the manifest last, so a copy that
    /// was cut short can be replaced, and is never taken for a whole one.
    pub fn write(&self, place: &Path) -> io::Result<()> {
        fs::create_dir_all(place)?;
        let put =
            |path: &str, bytes: &[u8]| fs::File::create_new(place.join(path))?.write_all(bytes);
        let write = |path: &str, text: &str| put(path, text.as_bytes());
        let mut old: Vec<_> = fs::read_dir(place)?.collect::<io::Result<_>>()?;
        old.sort_by_key(|entry| (entry.file_name() == MARKER, entry.file_name() != view::MANIFEST));
        for entry in old {
            if entry.file_type()?.is_dir() {
                fs::remove_dir_all(entry.path())
            } else {
                fs::remove_file(entry.path())
            }?;
        }
        write(MARKER, "doss view\n")?;
        write(view::README_NAME, view::README)?;
        fs::create_dir(place.join(FACTS))?;
        self.facts.par_chunk_by(|a, b| folder(&a.0) == folder(&b.0)).try_for_each(
            |neighbours| {
                fs::create_dir_all(place.join(folder(&neighbours[0].0)))?;
                neighbours.iter().try_for_each(|(path, disclosed)| put(path, disclosed.bytes()))
            },
        )?;
        write(view::ACCESS, &self.access_json)?;
        write(view::MANIFEST, &self.manifest.to_json())
    }
}

fn folder(path: &str) -> &str {
    path.rsplit_once('/').unwrap_or_default().0
}

/// Refuses a place that holds anything but an earlier copy.
pub fn check_place(place: &Path) -> Result<()> {
    let shown = place.display();
    let mut entries = match fs::read_dir(place) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => {
            bail!("{shown} is a file, or lies under one — choose a new or empty folder")
        }
        entries => entries.with_context(|| format!("cannot read {shown}"))?,
    };
    match manifest_in(place) {
        Some(manifest) if manifest["live"] == true && is_mount_point(place) => {
            bail!("{shown} is a live mount — choose another folder, or run `doss unmount` on it")
        }
        Some(_) => Ok(()),
        None if entries.next().is_none() || place.join(MARKER).is_file() => Ok(()),
        None => bail!("{shown} is not empty and is not a doss view — choose a new or empty folder"),
    }
}

/// Deletes the expired copies directly inside `parent`. Returns how many, and what went wrong.
pub fn clean_up(parent: &Path) -> Result<(usize, Vec<String>)> {
    let cannot_read = || format!("cannot read {}", parent.display());
    let real = parent.canonicalize().with_context(cannot_read)?;
    let mounts = mount_paths();
    let (mut removed, mut failures) = (0, Vec::new());
    for entry in fs::read_dir(&real).with_context(cannot_read)? {
        let entry = entry.with_context(cannot_read)?;
        let place = entry.path();
        // The table is asked first: looking into a mount could hang.
        if mounts.iter().any(|mount| mount.starts_with(&place)) || !entry.file_type()?.is_dir() {
            continue;
        }
        let expiry =
            manifest_in(&place).and_then(|it| it["expires_at"].as_str()?.parse::<Timestamp>().ok());
        if expiry.is_some_and(|expiry| expiry < Timestamp::now()) && !is_mount_point(&place) {
            match fs::remove_dir_all(&place) {
                Ok(()) => removed += 1,
                Err(error) => failures.push(format!("cannot remove {}: {error}", place.display())),
            }
        }
    }
    Ok((removed, failures))
}

fn manifest_in(place: &Path) -> Option<serde_json::Value> {
    let contents = Folder::open_root(place).ok()?.read(view::MANIFEST, MAX_MANIFEST_BYTES).ok()?;
    let manifest: serde_json::Value = serde_json::from_slice(&contents.bytes).ok()?;
    (manifest["doss_view"] == true && !Vault::exists_at(place)).then_some(manifest)
}

fn is_mount_point(place: &Path) -> bool {
    let device = |path: &Path| path.metadata().map(|it| it.dev()).ok();
    device(place) != place.parent().and_then(device)
}

fn mount_paths() -> Vec<std::path::PathBuf> {
    #[cfg(target_os = "linux")]
    return doss_mount::MountPoint::all().into_iter().flatten().map(|mount| mount.path).collect();
    #[cfg(not(target_os = "linux"))]
    Vec::new()
}
