//! Texts that `doss history` must be able to show and git may never see: what was read, or written
//! by an assistant, between two commits.
//!
//! A served text enters the journal in the same write as its first record. When the journal is
//! moved, the texts that HEAD holds word for word are dropped. The rest are appended to one of this
//! device's files, chosen by the fact's name, so that a lookup reads little and no merge conflicts.

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use doss_gate::fact::owners_copy::OwnersCopy;
use doss_gate::topic::Topic;
use git2::{Repository, Tree};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::lines::Lines;
use super::{APPEND, JOURNAL, Lock, MOVING, spares};
use crate::vault::devices::Registry;
use crate::vault::folder::{Failure, Folder};
use crate::vault::{Vault, devices, git, local};

/// Apart from `ledger/`, which holds no fact's text. The dot keeps it out of note apps' searches, and
/// has older releases pass it over.
pub const SYNCED: &str = ".texts";
/// For a file that git ignores, whose text must not reach the remote either. Also while a device
/// may run the Go tool, which refuses a vault with anything new in its root.
const UNSYNCED: &str = "local/texts";
pub const FOLDERS: [&str; 2] = [SYNCED, UNSYNCED];
const FILES_PER_DEVICE: u8 = 64;

#[derive(Serialize, Deserialize)]
pub struct KeptText<'a> {
    /// Of its file, relative to the vault's root.
    pub path: Cow<'a, str>,
    /// As it was served or, with `saved`, the whole file.
    pub text: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saved: Option<Saved>,
}

/// How a version of a file came to be.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Saved {
    pub ts: String,
    /// Absent for a version that an assistant found and replaced.
    pub writer: Option<String>,
    /// The body that it replaced.
    pub supersedes: Option<String>,
    /// Why the fact was retracted, if that is what became of this version.
    pub retracted: Option<String>,
}

impl KeptText<'_> {
    pub(super) fn to_line(&self) -> String {
        serde_json::to_string(self).expect("a line holds only text") + "\n"
    }

    pub fn parse(line: &[u8]) -> Option<KeptText<'static>> {
        is_line(line).then(|| serde_json::from_slice(line).ok())?
    }

    /// With its area, as in `self/work/pay`.
    pub fn name(&self) -> Topic {
        Topic::of_file(&self.path)
    }
}

/// Tells a text from a record in the journal, without parsing either.
pub(super) fn is_line(line: &[u8]) -> bool {
    line.starts_with(b"{\"path\":")
}

/// Whether `path`, relative to the vault's root, is a file of texts that a sync carries.
pub fn is_path(path: &[u8]) -> bool {
    let name = path.strip_prefix(SYNCED.as_bytes());
    name.is_some_and(|name| name.starts_with(b"/") && name.ends_with(b".jsonl"))
}

/// A file of texts without those of the facts that `is_forgotten` picks. A line that a crash cut
/// short goes too, since it may be one of them.
pub fn without(file: &[u8], is_forgotten: &dyn Fn(&Topic) -> bool) -> Vec<u8> {
    let stays = |line: &&[u8]| {
        KeptText::parse(line).is_some_and(|kept| {
            !kept.path.strip_prefix("self/").is_some_and(|path| is_forgotten(&Topic::of_file(path)))
        })
    };
    file.split_inclusive(|&byte| byte == b'\n').filter(stays).flatten().copied().collect()
}

/// Every device's texts of the file whose area and topic are `name`, as in `self/work/pay`.
pub fn of(root: &Folder, name: &Topic) -> io::Result<Vec<KeptText<'static>>> {
    // A vault that cannot be written to is read as it is.
    let _ = spares::restore(root);
    // In the order in which a text travels, so that one on the move is not missed.
    let mut found = Vec::new();
    let mut read = |path: &str| -> io::Result<()> {
        let file = match root.open(path, OFlags::RDONLY) {
            Err(Failure::Missing) => return Ok(()),
            file => file?,
        };
        let mut lines = Lines::of(&file);
        while let Some(line) = lines.next()? {
            found.extend(KeptText::parse(line).filter(|kept| kept.name() == *name));
        }
        Ok(())
    };
    read(JOURNAL)?;
    read(MOVING)?;
    let ending = file_ending(name);
    for folder in FOLDERS {
        for file in root.names_in(folder)?.iter().filter(|file| file.ends_with(&ending)) {
            read(&format!("{folder}/{file}"))?;
        }
    }
    Ok(found)
}

/// Puts a version of a file on disk.
pub fn keep_version(vault: &Vault, version: &KeptText) -> Result<()> {
    let root = vault.root()?;
    let device = devices::this_id(vault.path(), &root)?;
    spares::restore(&root)?;
    let _lock = Lock::take(&root)?;
    let repository = git::open_history(vault.path()).ok();
    let mut store = Store::new(&root, &device, repository.as_ref());
    let kept = store.add(version);
    kept.and_then(|()| store.flush()).with_context(|| format!("cannot write to {SYNCED}/"))
}

/// Puts on disk the texts in `journal` that HEAD lacks. Doing so twice adds nothing.
pub(super) fn keep_served(
    vault: &Vault,
    root: &Folder,
    device: &str,
    journal: &File,
) -> io::Result<()> {
    let repository = git::open_history(vault.path()).ok();
    let mut head = Head { repository: repository.as_ref(), folders: HashMap::new() };
    let mut store = Store::new(root, device, repository.as_ref());
    let mut lines = Lines::of(journal);
    while let Some(line) = lines.next()? {
        if let Some(served) = KeptText::parse(line).filter(|served| !head.holds(served)) {
            store.add(&served)?;
        }
    }
    store.flush()
}

fn file_ending(name: &Topic) -> String {
    format!(".{:02x}.jsonl", Sha256::digest(name.as_str())[0] % FILES_PER_DEVICE)
}

/// The last commit.
struct Head<'r> {
    repository: Option<&'r Repository>,
    /// libgit2 would unpack a large folder again for each file in it.
    folders: HashMap<String, Option<Tree<'r>>>,
}

impl Head<'_> {
    fn holds(&mut self, served: &KeptText) -> bool {
        self.file(&served.path).is_some_and(|OwnersCopy { text, rough, .. }| {
            [text, rough.map(|rough| rough + "\n")].iter().flatten().any(|it| *it == served.text)
        })
    }

    fn file(&mut self, path: &str) -> Option<OwnersCopy> {
        let (repository, (folder, name)) = (self.repository?, path.rsplit_once('/')?);
        let tree = self.folders.entry(folder.into()).or_insert_with(|| {
            let root = repository.head().ok()?.peel_to_tree().ok()?;
            repository.find_tree(root.get_path(Path::new(folder)).ok()?.id()).ok()
        });
        let blob = repository.find_blob(tree.as_ref()?.get_name(name)?.id()).ok()?;
        Some(OwnersCopy::of(blob.content()))
    }
}

/// Appends to this device's files. The caller holds the ledger's lock.
struct Store<'a> {
    root: &'a Folder,
    device: &'a str,
    repository: Option<&'a Repository>,
    may_sync: bool,
    hasher: RandomState,
    /// By folder and name.
    files: HashMap<(&'static str, String), OpenFile>,
}

struct OpenFile {
    file: File,
    len: u64,
    /// When it was opened.
    old_len: u64,
    /// The hash of each line.
    lines: HashSet<u64>,
}

impl<'a> Store<'a> {
    fn new(root: &'a Folder, device: &'a str, repository: Option<&'a Repository>) -> Self {
        let devices = Registry::read(root).devices;
        let may_sync = devices.iter().all(|device| !device.active || device.format > 0);
        Self {
            root,
            device,
            repository,
            may_sync,
            hasher: RandomState::new(),
            files: HashMap::new(),
        }
    }

    fn add(&mut self, kept: &KeptText) -> io::Result<()> {
        let is_ignored = |git: &Repository| git.is_path_ignored(&*kept.path).unwrap_or(true);
        let is_synced = self.may_sync && !self.repository.is_some_and(is_ignored);
        let folder = if is_synced { SYNCED } else { UNSYNCED };
        let name = format!("{}{}", self.device, file_ending(&kept.name()));
        let open = match self.files.entry((folder, name.clone())) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(place) => {
                let folder = match folder {
                    UNSYNCED => local::ignored_folder(self.root, folder, 0o700)?,
                    _ => self.root.make_folder(folder, 0o755)?,
                };
                place.insert(OpenFile::read(folder.open(name, APPEND)?, &self.hasher)?)
            }
        };
        let line = kept.to_line();
        if open.lines.insert(self.hasher.hash_one(line.trim_ascii_end().as_bytes())) {
            open.len = super::lines::append(&open.file, open.len, line.as_bytes())?;
        }
        Ok(())
    }

    fn flush(self) -> io::Result<()> {
        for ((folder, name), open) in &self.files {
            open.file.sync_data()?;
            if *folder == SYNCED && open.len > open.old_len {
                spares::link(self.root, &format!("{folder}/{name}"), open.old_len);
            }
        }
        let folders = HashSet::<&str>::from_iter(self.files.keys().map(|(folder, _)| *folder));
        folders.into_iter().try_for_each(|folder| File::from(self.root.folder(folder)?).sync_all())
    }
}

impl OpenFile {
    fn read(file: File, hasher: &RandomState) -> io::Result<Self> {
        let (mut hashes, mut lines) = (HashSet::new(), Lines::of(&file));
        while let Some(line) = lines.next()? {
            hashes.insert(hasher.hash_one(line.trim_ascii_end()));
        }
        let len = lines.end;
        Ok(Self { file, len, old_len: len, lines: hashes })
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixture::Fixture;
    use super::super::settle;
    use super::*;

    fn line(path: &str, text: &str) -> String {
        KeptText { path: path.into(), text: text.into(), saved: None }.to_line()
    }

    #[test]
    fn a_text_is_found_before_and_after_the_move_and_is_stored_once() {
        let vault = Fixture::new();
        let texts = || {
            let kept = of(&vault.root, &Topic::of_folder("self/a")).expect("read");
            Vec::from_iter(kept.into_iter().map(|kept| kept.text))
        };
        let journal = line("self/A.md", "one\r\n") + &line("self/b.md", "other");
        vault.write(JOURNAL, &journal);
        assert_eq!(texts(), ["one\r\n"]);
        for _ in 0..2 {
            vault.write(JOURNAL, &format!("{journal}{{\"path\":\"self/a.md\",\"text\":\"cut sh"));
            settle(&vault.vault).expect("moved");
            assert_eq!(texts(), ["one\r\n"]);
        }
    }

    #[test]
    fn forgetting_leaves_only_whole_lines_of_other_files() {
        let others = line("self/b.md", "other") + &line("notes/a.md", "a note");
        let file = format!("{}{others}{{\"path\":\"self/a.md\",\"te", line("self/A.md", "one"));
        assert_eq!(without(file.as_bytes(), &|topic| topic.as_str() == "a"), others.as_bytes());
    }
}
