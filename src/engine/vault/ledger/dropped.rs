//! `W_LEDGER`: finds lines that a commit once held and the ledger no longer does.
//!
//! Each committed version of a ledger file is compared with the file on disk. What was found is
//! cached, so a later run looks only at new commits and changed files.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};

use anyhow::Result;
use doss_gate::diagnostic::{Code, Diagnostic};
use git2::{Commit, ObjectType, Oid, Repository, Sort};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

use super::lines::{Lines, Section};
use super::{FOLDER, LEGACY, cache, line};
use crate::vault::folder::{Failure, Folder, Stamp};
use crate::vault::{Vault, git};

const CACHE: &str = "ledger-history.json";
/// The git setting that names a commit whose ancestors' lines the owner has given up.
const ACCEPTED: &str = "doss.ledgerFrom";
/// A long history holds the ledger thousands of times. Once one run has compared this many bytes
/// of it, an older version is compared only if the next one was not longer.
const BUDGET: u64 = 256 << 20;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Findings {
    /// HEAD, and the value of [`ACCEPTED`], when these were made.
    tip: String,
    accepted: String,
    /// For each file: the version in HEAD, if any, and then the earlier ones that are not yet known
    /// to be kept, newest first.
    files: BTreeMap<String, Vec<Version>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Version {
    blob: String,
    /// Absent for the version in HEAD.
    replaced: Option<Replaced>,
    compared: Option<Comparison>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Replaced {
    /// A commit that holds the version.
    after: String,
    /// The blob that took its place.
    by: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Comparison {
    /// Of the file on disk.
    stamp: Option<Stamp>,
    missing: usize,
    is_identical: bool,
}

/// A warning for each file that `wanted` picks and that lacks a line which was once committed.
pub fn dropped(vault: &Vault, root: &Folder, wanted: impl Fn(&str) -> bool) -> Vec<Diagnostic> {
    let Ok(repository) = git::open_history(vault.path()) else { return Vec::new() };
    let known: Findings = cache::load(root, CACHE);
    let Ok(mut findings) = known.brought_up_to_date(&repository) else { return Vec::new() };
    let mut comparer = Comparer { repository: &repository, root, spent: 0 };
    let mut warnings = Vec::new();
    for (path, versions) in findings.files.iter_mut().filter(|(path, _)| wanted(path)) {
        // A file that cannot be read has an error of its own.
        let lacking = comparer.first_lacking(path, versions).ok().flatten();
        warnings.extend(
            lacking.map(|(version, missing)| warning(path, &version, missing, &findings.tip)),
        );
    }
    findings.files.retain(|_, versions| !versions.is_empty());
    if findings != known && !(findings.files.is_empty() && known.files.is_empty()) {
        cache::save(root, CACHE, &findings);
    }
    warnings
}

fn warning(path: &str, version: &Version, missing: usize, head: &str) -> Diagnostic {
    let (message, hint) = match &version.replaced {
        None => (
            format!("{missing} committed line(s) were changed or removed"),
            format!("a ledger only grows; see `git diff HEAD -- {path}`"),
        ),
        Some(Replaced { after, .. }) => (
            format!("git's history dropped {missing} line(s) after commit {after:.12}"),
            format!(
                "add them back from `git show {after:.12}:{path}`, or give them up with `git \
                 config {ACCEPTED} {head:.12}`"
            ),
        ),
    };
    Diagnostic::new(path, Code::WarnLedger, message).hint(hint)
}

impl Findings {
    /// Adds the versions of the commits made since, and of a tip that is no longer in the history.
    fn brought_up_to_date(&self, repository: &Repository) -> Result<Self> {
        let head = repository.head()?.peel_to_commit()?;
        let accepted = repository.config()?.get_string(ACCEPTED).unwrap_or_default();
        let commit = |name: &str| repository.revparse_single(name).ok()?.peel_to_commit().ok();
        let known = if self.accepted == accepted { self } else { &Self::default() };
        if known.tip == head.id().to_string() {
            return Ok(known.clone());
        }
        let (earlier_tip, current) = (commit(&known.tip), ledger_of(repository, &head)?);
        let mut files = BTreeMap::<_, Vec<_>>::new();
        for (path, blob) in &current {
            let blob = blob.to_string();
            let same = known.files.get(path).into_iter().flatten().find(|it| it.blob == blob);
            let compared = same.and_then(|version| version.compared);
            files.insert(path.clone(), vec![Version { blob, replaced: None, compared }]);
        }
        let mut seen =
            BTreeSet::from_iter(current.values().map(Oid::to_string).zip(current.keys().cloned()));
        let mut add = |path: &str, version: Version| {
            if seen.insert((version.blob.clone(), path.to_owned())) {
                files.entry(path.to_owned()).or_default().push(version);
            }
        };

        let mut walk = repository.revwalk()?;
        walk.set_sorting(Sort::TOPOLOGICAL)?;
        walk.push(head.id())?;
        for hidden in earlier_tip.iter().chain(&commit(&accepted)) {
            walk.hide(hidden.id())?;
        }
        for id in walk {
            let child = repository.find_commit(id?)?;
            for parent in child.parents() {
                replaced(repository, &parent, &child, &mut add)?;
            }
        }
        if let Some(tip) = &earlier_tip {
            replaced(repository, tip, &head, &mut add)?;
        }
        for (path, versions) in &known.files {
            let older = versions.iter().filter(|version| version.replaced.is_some());
            older.for_each(|version| add(path, version.clone()));
        }
        Ok(Self { tip: head.id().to_string(), accepted, files })
    }
}

/// Calls `add` with each version of a ledger file that `old` has and `new` has not.
fn replaced(
    repository: &Repository,
    old: &Commit,
    new: &Commit,
    add: &mut impl FnMut(&str, Version),
) -> Result<()> {
    let ids = |commit: &Commit| {
        commit.tree().map(|tree| [FOLDER, LEGACY].map(|name| Some(tree.get_name(name)?.id())))
    };
    if ids(old)? == ids(new)? {
        return Ok(());
    }
    let next = ledger_of(repository, new)?;
    for (path, blob) in ledger_of(repository, old)? {
        if next.get(&path) != Some(&blob) {
            let (after, by) = (old.id().to_string(), next.get(&path).map(Oid::to_string));
            let replaced = Some(Replaced { after, by });
            add(&path, Version { blob: blob.to_string(), replaced, compared: None });
        }
    }
    Ok(())
}

/// The blob of each ledger file in a commit.
fn ledger_of(repository: &Repository, commit: &Commit) -> Result<BTreeMap<String, Oid>> {
    let tree = commit.tree()?;
    let folder = tree.get_name(FOLDER).and_then(|entry| repository.find_tree(entry.id()).ok());
    let in_folder = folder
        .iter()
        .flatten()
        .map(|entry| (format!("{FOLDER}/{}", String::from_utf8_lossy(entry.name_bytes())), entry));
    let entries = in_folder.chain(tree.get_name(LEGACY).map(|entry| (LEGACY.to_owned(), entry)));
    let blobs = entries.filter(|(_, entry)| entry.kind() == Some(ObjectType::Blob));
    Ok(blobs.map(|(path, entry)| (path, entry.id())).collect())
}

struct Comparer<'a> {
    repository: &'a Repository,
    root: &'a Folder,
    /// Of [`BUDGET`].
    spent: u64,
}

impl Comparer<'_> {
    /// The newest version that has lines which the file lacks, and how many. Earlier versions that
    /// are found to be kept are taken off the list.
    fn first_lacking(
        &mut self,
        path: &str,
        versions: &mut Vec<Version>,
    ) -> Result<Option<(Version, usize)>> {
        let (stamp, mut is_committed, mut index) = (self.root.stamp(path), false, 0);
        while let Some(version) = versions.get_mut(index) {
            let was_lacking = version.compared.is_some_and(|it| it.missing > 0);
            let comparison = match version.compared.filter(|it| it.stamp == stamp) {
                Some(comparison) => comparison,
                None => self.compare(path, version, stamp)?,
            };
            if comparison.missing > 0 {
                version.compared = Some(comparison);
                return Ok(Some((version.clone(), comparison.missing)));
            } else if version.replaced.is_none() {
                (version.compared, is_committed) = (Some(comparison), comparison.is_identical);
            } else if is_committed || !was_lacking {
                // Lines that were put back are watched until they are committed too.
                versions.remove(index);
                continue;
            }
            index += 1;
        }
        Ok(None)
    }

    fn compare(
        &mut self,
        path: &str,
        version: &Version,
        stamp: Option<Stamp>,
    ) -> Result<Comparison> {
        let kept = Comparison { stamp, missing: 0, is_identical: false };
        let size = |blob: &str| -> Option<u64> {
            Some(self.repository.odb().ok()?.read_header(blob.parse().ok()?).ok()?.0 as u64)
        };
        // The blob is gone if git has pruned a history that was rewritten.
        let Some(len) = size(&version.blob) else { return Ok(kept) };
        if let Some(Replaced { by, .. }) = &version.replaced {
            let was_lacking = version.compared.is_some();
            if self.spent > BUDGET && !was_lacking && by.as_deref().and_then(size) > Some(len) {
                return Ok(kept);
            }
            self.spent += len;
        }
        let blob = version.blob.parse()?;
        let file = match self.root.open(path, OFlags::RDONLY) {
            Err(Failure::Missing) => None,
            file => Some(file.map_err(io::Error::from)?),
        };
        if let Some(file) = &file
            && blob_id(file, len)? == blob
        {
            return Ok(Comparison { is_identical: file.metadata()?.len() == len, ..kept });
        }
        let missing = count_missing(self.repository.find_blob(blob)?.content(), file.as_ref())?;
        Ok(Comparison { missing, ..kept })
    }
}

/// The id that git would give the first `len` bytes of a file, so that no blob need be loaded.
pub fn blob_id(file: &File, len: u64) -> Result<Oid> {
    let mut hash = Sha1::new_with_prefix(format!("blob {len}\0"));
    let (mut start, mut buffer) = (Section::of(file, 0..len), vec![0; 64 << 10]);
    loop {
        match start.read(&mut buffer)? {
            0 => return Ok(Oid::from_bytes(&hash.finalize())?),
            got => hash.update(&buffer[..got]),
        }
    }
}

/// How many of the records in `committed` the file lacks. A merge may have changed their order.
fn count_missing(committed: &[u8], file: Option<&File>) -> io::Result<usize> {
    let (hasher, mut awaited) = (RandomState::new(), HashMap::<u64, usize>::new());
    for line in committed.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii) {
        // A line that is no record has to be mended or deleted.
        if line::parse(line).is_ok() {
            *awaited.entry(hasher.hash_one(line)).or_default() += 1;
        }
    }
    if let Some(mut lines) = file.map(Lines::of) {
        while let Some(line) = lines.next()? {
            let key = hasher.hash_one(line.trim_ascii());
            awaited.entry(key).and_modify(|count| *count = count.saturating_sub(1));
        }
    }
    Ok(awaited.values().sum())
}
