//! Replaces files of the work tree without ever destroying one. This is what keeps G8.
//!
//! A new version is written to the stage, and then exchanged with the file that it replaces. So
//! the stage holds whatever was really there at that instant. A displaced file is deleted only
//! once it is shown to be the version that was merged, with no writer. Any other becomes a
//! conflict copy, and a program that has it open goes on writing there.
//!
//! The list of what was expected is on disk before the first exchange, so this outlives a kill.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Write};

use anyhow::{Context, Result};
use doss_engine::vault::folder::{self, Failure, Folder, Kind};
use git2::{ObjectType, Oid};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::conflict_copy;
use crate::git::large;
use crate::git::repo::{self, Repo, Version};
use crate::git::work_tree::{self, Raw};
use crate::sync::withhold;

const FOLDER: &str = "local/sync.staged";
const LIST: &str = "list.json";
/// Ends the name of a displaced file where the filesystem cannot exchange two names.
const DISPLACED: &str = ".old";

pub struct Step {
    pub path: Vec<u8>,
    pub expected: Option<Version>,
    pub wanted: Option<Version>,
}

impl Step {
    pub fn adds_fact(&self) -> bool {
        self.expected.is_none() && repo::inside_facts(&self.path).is_some()
    }
}

/// A step that was begun. The file `name` on the stage is its draft, or what that displaced.
#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    name: String,
    path: Vec<u8>,
    expected: Option<String>,
    wanted: Option<String>,
}

pub struct Stage<'r> {
    repo: &'r Repo,
    folder: Folder,
    entries: Vec<Entry>,
    drafts: HashMap<(Vec<u8>, Version), String>,
    /// How many names were given out.
    names: usize,
    /// Without one in its configuration, git too writes each file as it is stored.
    has_filters: bool,
    /// A sentence for each conflict copy that was made.
    pub copies: Vec<String>,
}

impl<'r> Stage<'r> {
    /// An empty stage. What an earlier sync left on it is kept or deleted first.
    pub fn open(repo: &'r Repo) -> Result<Self> {
        let folder = repo.root.make_folder(FOLDER, 0o700).map_err(io::Error::from)?;
        let entries: Vec<Entry> = match folder.read(LIST, usize::MAX - 1) {
            Err(Failure::Missing) => Vec::new(),
            read => serde_json::from_slice(&read.map_err(io::Error::from)?.bytes)
                .with_context(|| format!("{FOLDER}/{LIST} is damaged — see if {FOLDER} holds work of yours, then delete it"))?,
        };
        let names = entries.iter().filter_map(|entry| entry.name.parse().ok()).max().unwrap_or(0);
        let has_filters = repo.git.config()?.entries(Some(r"^filter\."))?.next().is_some();
        let (drafts, copies) = Default::default();
        let mut stage = Self { repo, folder, entries, drafts, names, has_filters, copies };
        stage.keep_unexpected()?;
        let mut left = stage.folder.list()?;
        left.sort_by_key(|(name, _)| name.as_bytes() == LIST.as_bytes());
        left.iter().try_for_each(|(name, _)| stage.folder.remove(name.as_bytes()))?;
        stage.entries.clear();
        Ok(stage)
    }

    /// Empties the stage, if there is one. Returns a sentence for each conflict copy made.
    pub fn clear(repo: &'r Repo) -> Result<Vec<String>> {
        match repo.root.stat(FOLDER) {
            Ok(_) => Ok(Self::open(repo)?.copies),
            Err(_) => Ok(Vec::new()),
        }
    }

    /// Writes out the new versions, so that putting them in place takes no time.
    pub fn prepare(&mut self, steps: &[Step]) -> Result<()> {
        let is_due = |step: &&Step| {
            step.wanted.is_some_and(|it| !self.drafts.contains_key(&(step.path.clone(), it)))
        };
        let due = Vec::from_iter(steps.iter().filter(is_due));
        // A power cut can only leave a new fact empty, which a sync names and never sends.
        let to_flush = due.iter().filter(|step| !step.adds_fact()).count();
        // A revocation must not wait for thousands of flushes.
        let flushes_once = cfg!(target_os = "linux") && to_flush > repo::MANY;
        for (step, version) in due.into_iter().filter_map(|step| Some((step, step.wanted?))) {
            let name = self.new_name();
            let file = self.write_draft(&name, step, version)?;
            file.filter(|_| !flushes_once && !step.adds_fact())
                .map(|it| it.sync_all())
                .transpose()?;
            self.drafts.insert((step.path.clone(), version), name);
        }
        #[cfg(target_os = "linux")]
        if flushes_once {
            fs::syncfs(&self.folder)?;
        }
        Ok(())
    }

    pub fn carry_out(&mut self, steps: &[Step]) -> Result<()> {
        self.put_all(steps)?;
        self.keep_unexpected()
    }

    fn new_name(&mut self) -> String {
        self.names += 1;
        self.names.to_string()
    }

    /// Returns the file, unless it is a link.
    fn write_draft(&self, name: &str, step: &Step, version: Version) -> Result<Option<File>> {
        let path = &step.path;
        if self.has_filters {
            work_tree::refuse_filter(self.repo, path)?;
        }
        if version.mode == repo::LINK {
            return Ok(fs::symlinkat(self.repo.bytes(version)?, &self.folder, name).map(|()| None)?);
        }
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file =
            File::from(fs::openat(&self.folder, name, flags, Mode::from_raw_mode(0o644))?);
        match large::is_blob(self.repo, path, version) {
            true => large::write(self.repo, version, &file)?,
            false => file.write_all(&self.repo.bytes(version)?)?,
        }
        // A file that its owner made private stays private.
        let is_file = |old: &fs::Stat| FileType::from_raw_mode(old.st_mode).is_file();
        let old = self.repo.root.stat(path).ok().filter(is_file);
        let mode = old.map_or(fs::fstat(&file)?.st_mode, |old| old.st_mode) & 0o666;
        let executable = if version.mode == repo::EXECUTABLE { (mode & 0o444) >> 2 } else { 0 };
        fs::fchmod(&file, Mode::from_raw_mode(mode | executable))?;
        Ok(Some(file))
    }

    fn put_all(&mut self, steps: &[Step]) -> Result<()> {
        self.prepare(steps)?;
        let first = self.entries.len();
        for Step { path, expected, wanted } in steps {
            let draft = wanted.and_then(|version| self.drafts.remove(&(path.clone(), version)));
            let name = draft.unwrap_or_else(|| self.new_name());
            let [expected, wanted] = [expected, wanted].map(|it| it.map(|it| it.id.to_string()));
            self.entries.push(Entry { name, path: path.clone(), expected, wanted });
        }
        // Removals first: a file may be giving way to a folder, or the other way round.
        self.entries[first..].sort_by_key(|entry| entry.wanted.is_some());
        self.folder.replace(LIST, &serde_json::to_vec(&self.entries)?)?;
        let begun = self.entries[first..].to_vec();
        for entry in begun {
            match entry.wanted {
                Some(_) => self.put(&entry),
                None => self.take_away(&entry),
            }
            .with_context(|| format!("cannot change {}", repo::as_path(&entry.path).display()))?;
        }
        Ok(())
    }

    fn put(&mut self, Entry { name: draft, path, expected, .. }: &Entry) -> io::Result<()> {
        let (parents, name) = folder::split_last(path).unwrap_or((b".", path));
        // With nothing in the way, this is all that it takes.
        let add = |folder: &Folder, name: &[u8]| {
            Ok(fs::renameat_with(&self.folder, draft, folder, name, RenameFlags::NOREPLACE)?)
        };
        if expected.is_none() && self.repo.root.at(path, add).is_ok() {
            return Ok(());
        }
        let mut folder = self.repo.root.folder(".")?;
        let mut make_way = |folder: &Folder, name: &[u8]| {
            let copy = conflict_copy::keep((folder, name), folder, name)?;
            let [path, copy] = [path, &copy].map(|it| String::from_utf8_lossy(it));
            self.copies.push(format!("what stood in the way of {path} is kept as `{copy}`"));
            io::Result::Ok(())
        };
        for parent in parents.split(|&byte| byte == b'/') {
            if folder.kind(parent).is_ok_and(|kind| kind != Kind::Folder) {
                make_way(&folder, parent)?;
            }
            folder = enter(&folder, parent)?;
        }
        if folder.kind(name).is_ok_and(|kind| kind == Kind::Folder) {
            make_way(&folder, name)?;
        }
        Ok(exchange(&self.folder, draft, &folder, name)?)
    }

    fn take_away(&self, Entry { name: staged, path, .. }: &Entry) -> io::Result<()> {
        let root = &self.repo.root;
        match root.at(path, |parent, name| Ok(fs::renameat(parent, name, &self.folder, staged)?)) {
            Ok(()) | Err(Failure::Missing) => {}
            Err(failure) => return Err(failure.into()),
        }
        work_tree::remove_emptied_folders(root, path);
        Ok(())
    }

    /// Turns each displaced file that is not as expected into a conflict copy.
    fn keep_unexpected(&mut self) -> Result<()> {
        let staged =
            HashSet::<_>::from_iter(self.folder.list()?.into_iter().map(|it| it.0.into_bytes()));
        for entry in self.entries.clone() {
            for name in [entry.name.clone(), format!("{}{DISPLACED}", entry.name)] {
                if staged.contains(name.as_bytes()) {
                    self.keep_if_unexpected(&entry, name.as_bytes())?;
                }
            }
        }
        Ok(())
    }

    fn keep_if_unexpected(&mut self, entry: &Entry, name: &[u8]) -> Result<()> {
        let is_known = |id: Oid| [&entry.expected, &entry.wanted].contains(&&Some(id.to_string()));
        if large::is_file(&self.folder, name, &entry.path) {
            let id = large::store(self.repo, &self.folder, name)?.id;
            return if is_known(id) { Ok(()) } else { self.keep(&entry.path, name) };
        }
        let raw = Raw::read(&self.folder, name, false)?;
        if let Some(raw) = raw.as_ref().filter(|raw| !raw.is_being_written)
            && (is_known(Oid::hash_object(ObjectType::Blob, &raw.bytes)?)
                || is_known(raw.store(self.repo, &entry.path)?.id))
        {
            return Ok(());
        }
        // Any save but an append may be a redaction, which the files that came in lack.
        let id = |id: &Option<String>| id.as_ref()?.parse().ok();
        let old = id(&entry.expected).and_then(|id| self.repo.git.find_blob(id).ok());
        if !raw.zip(old.as_ref()).is_some_and(|(raw, old)| raw.bytes.starts_with(old.content())) {
            let written = self.entries.iter().filter_map(|it| Some((&*it.path, id(&it.wanted)?)));
            withhold::after_displacing(self.repo, &entry.path, old.map(|it| it.id()), written)?;
        }
        self.keep(&entry.path, name)
    }

    /// Puts the copy beside `path`, or as near to it as there can be a folder.
    fn keep(&mut self, path: &[u8], staged: &[u8]) -> Result<()> {
        let (parents, name) = folder::split_last(path).unwrap_or((b".", path));
        let mut folder = self.repo.root.folder(".").map_err(io::Error::from)?;
        for parent in parents.split(|&byte| byte == b'/') {
            let Ok(inner) = enter(&folder, parent) else { break };
            folder = inner;
        }
        let copy = conflict_copy::keep((&self.folder, staged), &folder, name)?;
        let [path, copy] = [path, &copy].map(String::from_utf8_lossy);
        self.copies.push(format!(
            "{path} was being written when the sync changed it, so that save is kept as `{copy}`"
        ));
        Ok(())
    }
}

/// Opens the folder `name`, making it if it is missing.
fn enter(folder: &Folder, name: &[u8]) -> io::Result<Folder> {
    match fs::mkdirat(folder, name, Mode::from_raw_mode(0o755)) {
        Ok(()) | Err(Errno::EXIST) => Ok(folder.folder(name)?),
        Err(errno) => Err(errno.into()),
    }
}

/// Gives the draft this name. Whatever had the name ends on the stage.
fn exchange(stage: &Folder, draft: &str, folder: &Folder, name: &[u8]) -> Result<(), Errno> {
    let renamed = loop {
        // In this order a watcher sees the old file leave, and then the new one arrive.
        match fs::renameat_with(folder, name, stage, draft, RenameFlags::EXCHANGE) {
            Err(Errno::NOENT) => {
                match fs::renameat_with(stage, draft, folder, name, RenameFlags::NOREPLACE) {
                    // An editor made the name between the two calls.
                    Err(Errno::EXIST) => {}
                    renamed => break renamed,
                }
            }
            exchanged => break exchanged,
        }
    };
    if !matches!(renamed, Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP)) {
        return renamed;
    }
    // NFS has neither flag. A link never replaces a name, but exFAT has no links either.
    match fs::renameat(folder, name, stage, format!("{draft}{DISPLACED}")) {
        Ok(()) | Err(Errno::NOENT) => {}
        Err(errno) => return Err(errno),
    }
    match fs::linkat(stage, draft, folder, name, AtFlags::empty()) {
        Err(Errno::PERM | Errno::NOTSUP) => fs::renameat(stage, draft, folder, name),
        linked => linked.and_then(|()| fs::unlinkat(stage, draft, AtFlags::empty())),
    }
}
