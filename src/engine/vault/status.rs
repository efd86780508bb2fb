//! Whether a vault is sealed, and why. Everything that serves or reports on a vault asks
//! [`status`], whether the vault is on disk or in a commit.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::names;
use doss_gate::policy::access::{self, Access};
use doss_gate::policy::{self, Policy};

use super::devices::{self, Device, Registry};
use super::folder::{Failure, Folder};
use super::git::state as git;
use super::save::Read;
use super::{FACTS, LOCAL, Vault, ledger, rules, sync_markers};

pub struct Rules {
    pub policy: Arc<Policy>,
    pub access: Access,
}

/// The rules of an open vault, or the causes of its seal.
pub type Status = Result<Arc<Rules>, Vec<Diagnostic>>;
pub type ParsedPolicy = Result<Arc<Policy>, Vec<Diagnostic>>;

/// One state of a vault. Paths are relative to its root.
pub trait Files {
    fn read(&mut self, path: &str, limit: usize) -> Read;

    /// Every name in a folder; `"."` is the root.
    fn names(&mut self, folder: &str) -> Result<Vec<String>, Failure>;

    /// The git or sync operation that is in the middle of changing the files.
    fn operation(&mut self) -> Option<Diagnostic>;

    /// Whether git holds the index's lock and has changed a file since it took it.
    fn is_checking_out(&mut self) -> bool;

    /// Faults in `ledger/`, a `self` that is no folder, and a sync that could not be applied.
    fn other_causes(&mut self) -> Vec<Diagnostic>;

    fn device_id(&mut self) -> Option<String>;

    fn parse_policy(&mut self, read: &rules::Loaded) -> ParsedPolicy {
        rules::parse_policy(read).map(Arc::new)
    }

    fn parse_access(
        &mut self,
        read: &rules::Loaded,
        policy: &Policy,
    ) -> Result<Access, Vec<Diagnostic>>;
}

pub fn status(files: &mut impl Files) -> Status {
    // In the middle of a change, any other cause would be about a state that nobody chose.
    if let Some(change) = files.operation().or_else(|| files.is_checking_out().then(checkout)) {
        return Err(change.into());
    }
    let policy = finished_save(files, policy::PATH, policy::MAX_BYTES)?;
    let access = finished_save(files, access::PATH, policy::MAX_BYTES)?;
    let rules = files.parse_policy(&policy).and_then(|policy| {
        Ok(Arc::new(Rules { access: files.parse_access(&access, &policy)?, policy }))
    });
    let mut registry = registry(files);
    let mut causes = std::mem::take(&mut registry.problems);
    if registry.devices.iter().any(|device| !device.active) {
        causes.extend(files.device_id().and_then(|id| registry.deactivation(&id)));
    }
    causes.extend(copies_among(files));
    causes.extend(files.other_causes());
    match rules {
        Ok(rules) if causes.is_empty() => Ok(rules),
        rules => Err(rules.err().into_iter().flatten().chain(causes).collect()),
    }
}

fn checkout() -> Diagnostic {
    Diagnostic::new(".git/index.lock", Code::Unsettled, "git is changing the work tree")
        .hint("let it finish; if no git is running, delete this file")
}

pub fn being_written(path: &str) -> Diagnostic {
    Diagnostic::new(path, Code::Unsettled, "a program has this open for writing")
        .hint("it is served again once that program closes it")
}

fn finished_save(
    files: &mut impl Files,
    path: &str,
    limit: usize,
) -> Result<rules::Loaded, Diagnostic> {
    match files.read(path, limit) {
        Read::Whole(contents) | Read::Unproven { contents, .. } => Ok(Ok(contents)),
        Read::BeingWritten => Err(being_written(path)),
        Read::Missing => Ok(Err(Failure::Missing)),
        Read::Refused(failure) => Ok(Err(failure)),
    }
}

fn registry(files: &mut impl Files) -> Registry {
    let mut registry = Registry::default();
    let found = names_in(files, devices::FOLDER).map_err(|cause| registry.problems.push(cause));
    for name in found.iter().flatten().filter(|name| !names::is_ignored(name)) {
        let path = format!("{}/{name}", devices::FOLDER);
        let device = finished_save(files, &path, devices::MAX_BYTES).and_then(|read| {
            Device::parse(name, &read.map_err(|failure| failure.diagnostic(&path))?.bytes)
        });
        registry.devices.extend(device.map_err(|problem| registry.problems.push(problem)));
    }
    registry
}

/// `E_CONFLICT` for each sync tool's copy of either rule file: it may hold a revocation.
fn copies_among(files: &mut impl Files) -> Vec<Diagnostic> {
    let mut causes = Vec::new();
    for (folder, prefix, stem) in [(".", "", "policy"), (LOCAL, "local/", "access")] {
        let found = names_in(files, folder).unwrap_or_else(|cause| {
            causes.push(cause);
            Vec::new()
        });
        let original = format!("{stem}.yaml");
        let is_twin = |name: &String| {
            *name != original && name.eq_ignore_ascii_case(&original) && found.contains(&original)
        };
        for name in found.iter().filter(|it| names::is_copy_of_rule_file(it, stem) || is_twin(it)) {
            let message =
                format!("this may be a conflict copy of {stem}.yaml, and hold a revocation");
            let cause = Diagnostic::new(format!("{prefix}{name}"), Code::Conflict, message);
            causes.push(cause.hint("move what it holds into the original, then delete it"));
        }
    }
    causes
}

/// Sorted. A missing folder is empty.
fn names_in(files: &mut impl Files, folder: &str) -> Result<Vec<String>, Diagnostic> {
    let mut names = match files.names(folder) {
        Err(Failure::Missing) => Vec::new(),
        names => names.map_err(|failure| failure.diagnostic(folder))?,
    };
    names.sort();
    Ok(names)
}

/// The vault as it stands on disk.
pub struct WorkTree {
    path: PathBuf,
    pub root: Arc<Folder>,
    /// Kept, so that asking again checks only what was appended.
    pub ledgers: ledger::Validator,
}

impl WorkTree {
    pub fn open(path: &Path) -> Result<Self, Diagnostic> {
        let root = Folder::open_root(path).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => Diagnostic::new(".", Code::Read, "the vault is gone"),
            _ => Failure::Io(error).diagnostic("."),
        })?;
        let ledgers = ledger::Validator::default();
        Ok(Self { path: path.to_owned(), root: root.into(), ledgers })
    }

    /// The status, for a command that asks once. It has no events to wait for, so it gives a change
    /// in progress as long to finish as a reader would, and asks again meanwhile.
    fn settled_status(&mut self) -> Status {
        let started = Instant::now();
        loop {
            let status = status(self);
            let is_changing = |cause: &Diagnostic| cause.code == Code::Unsettled;
            if !status.as_ref().is_err_and(|causes| causes.iter().any(is_changing))
                || started.elapsed() >= super::save::SETTLE
            {
                return status;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

/// The part of the status that a check of some paths always includes.
pub fn conflict_copies(vault: &Vault) -> Vec<Diagnostic> {
    WorkTree::open(vault.path()).map_or_else(Vec::from, |mut tree| copies_among(&mut tree))
}

/// The status of `vault` as it stands.
pub fn current(vault: &Vault) -> Status {
    WorkTree::open(vault.path())?.settled_status()
}

/// Why `vault` is sealed. Empty if it is open.
pub fn seal(vault: &Vault) -> Vec<Diagnostic> {
    current(vault).err().unwrap_or_default()
}

impl Files for WorkTree {
    fn read(&mut self, path: &str, limit: usize) -> Read {
        self.root.read_save(path, limit)
    }

    fn names(&mut self, folder: &str) -> Result<Vec<String>, Failure> {
        let entries = self.root.folder(folder)?.list()?;
        Ok(entries.iter().map(|(name, _)| name.to_string_lossy().into_owned()).collect())
    }

    fn operation(&mut self) -> Option<Diagnostic> {
        sync_markers::applying(&self.root)
            .or_else(|| git::operation(&git::nearest_folder(&self.path)?))
    }

    fn is_checking_out(&mut self) -> bool {
        git::nearest_folder(&self.path).is_some_and(|it| git::changed_under_lock(&self.path, &it))
    }

    fn other_causes(&mut self) -> Vec<Diagnostic> {
        let facts = self.root.folder(FACTS).err().map(|failure| failure.diagnostic(FACTS));
        let blocked = sync_markers::blocked(&self.root);
        facts.into_iter().chain(blocked).chain(self.ledgers.all(&self.root)).collect()
    }

    fn device_id(&mut self) -> Option<String> {
        devices::known_id(&self.path, &self.root)
    }

    fn parse_access(
        &mut self,
        read: &rules::Loaded,
        policy: &Policy,
    ) -> Result<Access, Vec<Diagnostic>> {
        rules::parse_access(read, policy, &self.path)
    }
}
