//! Reads the whole record back: every device's ledger, and the journal.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use rustix::fs::OFlags;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{FOLDER, JOURNAL, JOURNALS, LEGACY, Lock, MOVING, line, validate};
use crate::disclosure::diagnostic::{Code, Diagnostic};
use crate::disclosure::policy::Level;
use crate::vault::folder::{Failure, Folder};
use crate::vault::{Vault, devices};

pub struct Entry {
    pub instant: Timestamp,
    pub ts: String,
    pub device: Arc<str>,
    /// As it was, not as it is folded for the Go tool.
    pub to: String,
    /// Likewise.
    pub topic: String,
    pub level: Level,
    pub note: String,
    /// Of the text that was served, if doss served it.
    pub sha256: Option<String>,
    line: Box<[u8]>,
}

/// Other tools may use these keys for other things, so they may be of any type.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Extras {
    to_exact: Value,
    shared_exact: Value,
    sha256: Value,
}

impl Entry {
    fn parse(device: &Arc<str>, line: &[u8]) -> Result<Self, String> {
        let (fields, instant) = line::parse(line)?;
        let extras: Extras = serde_json::from_slice(line).unwrap_or_default();
        Ok(Self {
            instant,
            ts: fields.ts.into_owned(),
            device: device.clone(),
            to: extras.to_exact.as_str().unwrap_or(&fields.to).to_owned(),
            topic: extras.shared_exact.as_str().unwrap_or(&fields.shared).to_owned(),
            level: if fields.level == "full" { Level::Full } else { Level::Rough },
            note: fields.note.unwrap_or_default(),
            sha256: extras.sha256.as_str().map(str::to_owned),
            line: line.into(),
        })
    }

    /// Every key of the line, as it stands in the ledger.
    pub fn keys(&self) -> Map<String, Value> {
        serde_json::from_slice(&self.line).unwrap_or_default()
    }
}

/// Every record, oldest first.
pub fn entries(vault: &Vault) -> Result<Vec<Entry>> {
    let root = vault.root()?;
    // Without the lock a record could slip from the journal into a ledger that was already read.
    // Where it cannot be had, as in a read-only vault, nothing is being moved either.
    let _lock = root.stat(JOURNALS).ok().and_then(|_| Lock::take(&root).ok());
    let mut entries = Vec::new();
    let crashed_move = root.stat(MOVING).is_ok();
    for path in
        super::files::paths(&root).map_err(|failure| anyhow!("{}", failure.diagnostic(FOLDER)))?
    {
        let Some(device) = super::files::device_and_part(&path) else { continue };
        let device = Arc::from(device.0);
        for (index, line) in lines(&root, &path)?.enumerate() {
            match line.with_context(|| format!("cannot read {path}"))? {
                line if line.trim_ascii().is_empty() => {}
                line => match Entry::parse(&device, line.trim_ascii()) {
                    Ok(entry) => entries.push(entry),
                    Err(_) if crashed_move && !line.ends_with(b"\n") => {}
                    Err(why) => {
                        return Err(anyhow!("{}", validate::bad_line(&path, index + 1, why)));
                    }
                },
            }
        }
    }
    let device = devices::known_id(vault.path(), &root).unwrap_or("local".into()).into();
    let mut pending = Vec::new();
    for line in lines(&root, MOVING)?.chain(lines(&root, JOURNAL)?) {
        pending.extend(Entry::parse(&device, line?.trim_ascii()));
    }
    if crashed_move {
        let arrived: HashSet<_> = entries.iter().map(|entry| &entry.line).collect();
        pending.retain(|entry| !arrived.contains(&entry.line));
    }
    entries.extend(pending);
    entries.sort_by_key(|entry| entry.instant);
    Ok(entries)
}

/// The lines of a file, with their ends. A missing file has none.
fn lines(root: &Folder, path: &str) -> Result<impl Iterator<Item = io::Result<Vec<u8>>> + use<>> {
    let mut reader = match root.open(path, OFlags::RDONLY) {
        Ok(file) => Some(BufReader::new(file)),
        Err(Failure::Missing) => None,
        Err(failure) => return Err(anyhow!("{}", failure.diagnostic(path))),
    };
    Ok(std::iter::from_fn(move || {
        let mut line = Vec::new();
        match reader.as_mut()?.read_until(b'\n', &mut line) {
            Ok(0) => None,
            read => Some(read.map(|_| line)),
        }
    }))
}

/// `W_LEDGER` for each committed ledger that `wanted` picks and that has lost or changed a line.
pub fn rewritten(vault: &Vault, root: &Folder, wanted: impl Fn(&str) -> bool) -> Vec<Diagnostic> {
    let Ok(repository) = crate::vault::git::open_history(vault.path()) else { return Vec::new() };
    let Ok(tree) = repository.head().and_then(|head| head.peel_to_tree()) else {
        return Vec::new();
    };
    let folder = tree.get_name(FOLDER).and_then(|entry| repository.find_tree(entry.id()).ok());
    let in_folder = folder.iter().flatten().map(|entry| {
        (format!("{FOLDER}/{}", String::from_utf8_lossy(entry.name_bytes())), entry.id())
    });
    let legacy = tree.get_name(LEGACY).map(|entry| (LEGACY.to_owned(), entry.id()));
    let compare = |(path, id): (String, git2::Oid)| {
        let committed = repository.find_blob(id).ok()?;
        let committed = committed.content().split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        let mut current = lines(root, &path).ok()?.map_while(Result::ok);
        // A merge may put other lines in between, but never reorders these.
        let (lost, _) = committed
            .enumerate()
            .filter(|(_, line)| !line.is_empty())
            .find(|(_, line)| !current.any(|kept| kept.trim_ascii() == *line))?;
        let message = format!("committed line {} was changed or removed", lost + 1);
        let hint = format!("a ledger only grows; see `git diff HEAD -- {path}`");
        Some(Diagnostic::new(path, Code::WarnLedger, message).hint(hint))
    };
    in_folder.chain(legacy).filter(|(path, _)| wanted(path)).filter_map(compare).collect()
}
