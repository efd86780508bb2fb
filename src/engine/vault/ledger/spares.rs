//! Brings back the lines that `git reset --hard`, `stash` or `clean` takes before a sync has
//! committed them.
//!
//! Git never writes into a file: it unlinks it. So a hard link under `local/` keeps the lines at no
//! cost, and a file that is no longer that inode may have lost some.

use std::collections::HashMap;
use std::io;

use anyhow::{Context, Result};
use rustix::fs::{AtFlags, OFlags};

use super::lines::Lines;
use super::{APPEND, FOLDER as LEDGER, Lock, line};
use crate::vault::folder::Folder;

const FOLDER: &str = "local/journal/spares";

struct Spare {
    /// Of the link.
    link: String,
    /// Of the file in the work tree.
    path: String,
    /// Where its uncommitted lines start.
    start: u64,
}

/// Guards the lines from `start` on in the file at `path`, unless earlier ones are guarded already.
pub fn link(root: &Folder, path: &str, start: u64) {
    if all(root).iter().all(|spare| spare.path != path)
        && let Ok(folder) = root.make_folder(FOLDER, 0o700)
    {
        let name = format!("{start}-{}", path.replace('/', "%"));
        // Without hard links, as on exFAT, the lines are as safe as any uncommitted edit.
        let _ = rustix::fs::linkat(root, path, &folder, name, AtFlags::empty());
    }
}

/// Appends to each file the lines that it has lost. The caller must not hold the ledger's lock.
pub fn restore(root: &Folder) -> Result<()> {
    let inode = |path: &str| root.stat(path).ok().map(|stat| stat.st_ino);
    let is_displaced = |spare: &Spare| inode(&spare.link) != inode(&spare.path);
    if !all(root).iter().any(is_displaced) {
        return Ok(());
    }
    let _lock = Lock::take(root)?;
    all(root).iter().filter(|spare| is_displaced(spare)).try_for_each(|spare| {
        spare.restore(root).with_context(|| format!("cannot restore lines of {}", spare.path))
    })
}

/// Stops guarding the files that `is_safe` picks. The caller holds the ledger's lock.
pub fn release(root: &Folder, is_safe: impl Fn(&str) -> bool) -> io::Result<()> {
    all(root).iter().filter(|it| is_safe(&it.path)).try_for_each(|it| root.remove(&it.link))
}

fn all(root: &Folder) -> Vec<Spare> {
    let spare = |name: String| {
        let (start, path) = name.split_once('-')?;
        let (link, path) = (format!("{FOLDER}/{name}"), path.replace('%', "/"));
        Some(Spare { link, path, start: start.parse().ok()? })
    };
    root.names_in(FOLDER).into_iter().flatten().filter_map(spare).collect()
}

impl Spare {
    fn restore(&self, root: &Folder) -> io::Result<()> {
        let (folder, name) = self.path.rsplit_once('/').unwrap_or((".", &self.path));
        let (old, file) = (
            root.open(&self.link, OFlags::RDONLY)?,
            root.make_folder(folder, 0o755)?.open(name, APPEND)?,
        );
        // The owner may have replaced the file in order to be rid of a bad line.
        let is_sound = |text: &[u8]| match folder {
            LEDGER => line::parse(text).is_ok(),
            _ => {
                serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok()
                    && text.starts_with(b"{")
            }
        };
        let (mut guarded, mut lines) = (Vec::new(), Lines::between(&old, self.start, u64::MAX));
        while let Some(text) = lines.next()?.map(<[u8]>::trim_ascii) {
            guarded.extend(is_sound(text).then(|| text.to_owned()));
        }
        let mut present = HashMap::<_, usize>::from_iter(guarded.iter().map(|it| (&it[..], 0)));
        let mut lines = Lines::of(&file);
        while let Some(text) = lines.next()? {
            present.get_mut(text.trim_ascii()).into_iter().for_each(|count| *count += 1);
        }
        let (len, mut lost) = (lines.end, Vec::new());
        for text in &guarded {
            match present.get_mut(&text[..]).filter(|count| **count > 0) {
                Some(count) => *count -= 1,
                None => lost.extend(text.iter().chain(b"\n")),
            }
        }
        if !lost.is_empty() {
            super::lines::append(&file, len, &lost)?;
            file.sync_data()?;
        }
        root.remove(&self.link)?;
        match len + lost.len() as u64 {
            0 => root.remove(&self.path)?,
            _ => link(root, &self.path, self.start.min(len)),
        }
        Ok(())
    }
}
