//! Merges two versions of one file.

use anyhow::Result;
use doss_engine::vault::devices::Device;
use doss_engine::vault::ledger;
use doss_gate::text;
use git2::{MergeFileInput, MergeFileOptions};

use crate::git::repo::{self, Repo, Version};

const OURS: &str = "this device";
const THEIRS: &str = "another device";

pub enum Resolved {
    Clean(Option<Version>),
    /// Both sides' edits, in a file that has a fault and so is not served until it is mended.
    Conflict(Version),
}

impl Resolved {
    pub fn version(&self) -> Option<Version> {
        match *self {
            Self::Clean(version) => version,
            Self::Conflict(version) => Some(version),
        }
    }
}

pub fn resolve(
    repo: &Repo,
    path: &[u8],
    [base, ours, theirs]: [Option<Version>; 3],
) -> Result<Resolved> {
    if repo::same(ours, base) || repo::same(ours, theirs) {
        return Ok(Resolved::Clean(theirs));
    }
    if repo::same(theirs, base) {
        return Ok(Resolved::Clean(ours));
    }
    let sides = repo.texts([base, ours, theirs])?;
    if ledger::is_ledger_path(path) {
        return Ok(Resolved::Clean(Some(repo.store(&union(&sides[1], &sides[2]))?)));
    }
    let path = &*String::from_utf8_lossy(path);
    if let Some(name) = path.strip_prefix("devices/") {
        // No edit undoes a deactivation. Nothing else in a record is worth holding a sync up.
        let deactivated = |bytes| Device::parse(name, bytes).is_ok_and(|device| !device.active);
        let keep_ours = theirs.is_none() || (deactivated(&sides[1]) && !deactivated(&sides[2]));
        return Ok(Resolved::Clean(if keep_ours { ours } else { theirs }));
    }
    let texts = sides.each_ref().map(|bytes| text::decode(path, bytes).ok());
    let both_are_files = [ours, theirs].iter().all(|it| it.is_some_and(|it| it.mode != repo::LINK));
    let [Some(base), Some(our_text), Some(their_text)] =
        texts.each_ref().map(|text| text.as_deref().filter(|_| both_are_files))
    else {
        return Ok(Resolved::Conflict(repo.store(&side_by_side(&sides[1], &sides[2]))?));
    };
    let merged = git2::merge_file(
        MergeFileInput::new().content(base.as_bytes()),
        MergeFileInput::new().content(our_text.as_bytes()),
        MergeFileInput::new().content(their_text.as_bytes()),
        Some(MergeFileOptions::new().our_label(OURS).their_label(THEIRS)),
    )?;
    let version = repo.store(merged.content())?;
    Ok(match merged.is_automergeable() {
        true => Resolved::Clean(Some(version)),
        false => Resolved::Conflict(version),
    })
}

/// The lines that are not blank.
pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty())
}

/// Their lines, then those of ours that they lack. A line that stands twice stays twice.
fn union(ours: &[u8], theirs: &[u8]) -> Vec<u8> {
    let mut unmatched = std::collections::HashMap::<_, usize>::new();
    lines(theirs).for_each(|line| *unmatched.entry(line).or_default() += 1);
    let lacking = lines(ours).filter(|line| {
        unmatched.get_mut(line).filter(|count| **count > 0).map(|count| *count -= 1).is_none()
    });
    lines(theirs).chain(lacking).flat_map(|line| [line, b"\n"]).flatten().copied().collect()
}

/// Conflict markers around two whole files. A deleted one is empty.
pub fn side_by_side(ours: &[u8], theirs: &[u8]) -> Vec<u8> {
    let ended = |side: &[u8]| {
        [side, if side.is_empty() || side.ends_with(b"\n") { b"" } else { b"\n" }].concat()
    };
    let (open, close) = (format!("<<<<<<< {OURS}\n"), format!(">>>>>>> {THEIRS}\n"));
    [open.as_bytes(), &ended(ours), b"=======\n", &ended(theirs), close.as_bytes()].concat()
}
