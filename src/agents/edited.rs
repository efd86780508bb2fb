//! Which files of the vault each agent session has edited. A session may be answering a requester,
//! so these are the only files that the stop hook may name to it.

use std::io::{Read, Write};
use std::time::Duration;

use anyhow::Result;
use doss_engine::vault::{Vault, local};
use doss_gate::text;
use rustix::fs::OFlags;

/// A file for each session, with a NUL after each path.
const FOLDER: &str = "local/sessions";
/// A session's file is deleted this long after its last edit.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// `paths` are relative to the vault's root.
pub fn note(vault: &Vault, session: &str, paths: &[Vec<u8>]) -> Result<()> {
    let folder = local::ignored_folder(&vault.root()?, FOLDER, 0o700)?;
    if folder.stat(file_name(session)).is_err() {
        delete_old(vault);
    }
    let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE;
    let mut file = folder.open(file_name(session), flags).map_err(std::io::Error::from)?;
    // One write, since a session's tools may run in parallel.
    Ok(file.write_all(&[paths.join(&0), vec![0]].concat())?)
}

/// Spelled as a diagnostic spells its path. Empty if nothing was noted.
pub fn by(vault: &Vault, session: &str) -> Vec<String> {
    let read = || {
        let path = format!("{FOLDER}/{}", file_name(session));
        let mut bytes = Vec::new();
        vault.root().ok()?.open(path, OFlags::RDONLY).ok()?.read_to_end(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).split_terminator('\0').map(String::from).collect())
    };
    read().unwrap_or_default()
}

/// A session id is any text, so it is hashed.
fn file_name(session: &str) -> String {
    text::sha256_hex(session.as_bytes())
}

fn delete_old(vault: &Vault) {
    for entry in vault.path().join(FOLDER).read_dir().into_iter().flatten().flatten() {
        let age = entry.metadata().and_then(|file| file.modified()).ok();
        if age.and_then(|time| time.elapsed().ok()).is_some_and(|age| age > KEPT_FOR)
            && entry.file_name() != ".gitignore"
        {
            // One that stays is tried again by the next session.
            let _ = std::fs::remove_file(entry.path());
        }
    }
}
