//! The core's source: the vault on disk, and its watcher.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use doss_gate::diagnostic::Diagnostic;
use doss_gate::policy::access::Access;
use doss_gate::policy::{self, Policy};
use doss_gate::{catalog, fact};

use super::core::{Done, Job, Names, Source, Summarized, Unlistable};
use crate::vault::folder::{Failure, Folder, Kind, Stamp};
use crate::vault::git::state as git;
use crate::vault::holds::Evidence;
use crate::vault::save::Read;
use crate::vault::status::{Files, WorkTree};
use crate::vault::watch::{CONTROL_FOLDERS, Event, WatchTarget, Watcher};
use crate::vault::{FACTS, Vault, rules, walk};

pub struct Disk {
    path: PathBuf,
    policy_path: PathBuf,
    watcher: Box<dyn Watcher>,
    tree: WorkTree,
    facts: Arc<Folder>,
    git_folder: Option<PathBuf>,
    /// Folders of facts that are listed in part.
    listing: HashMap<Box<str>, Folder>,
}

impl Disk {
    pub fn new(vault: &Vault, watcher: Box<dyn Watcher>) -> Result<Self, Diagnostic> {
        let (path, tree) = (vault.path().to_owned(), WorkTree::open(vault.path())?);
        let (facts, policy_path) = (open_facts(&tree)?, path.join(policy::PATH));
        Ok(Self {
            path,
            policy_path,
            watcher,
            tree,
            facts,
            git_folder: None,
            listing: HashMap::new(),
        })
    }

    pub fn root(&self) -> Arc<Folder> {
        self.tree.root.clone()
    }

    /// Returns the work of `job`, to be done without the core's lock.
    pub fn prepare(&self, job: Job) -> impl FnOnce() -> Done + use<> {
        let facts = self.facts.clone();
        move || match job {
            Job::ParsePolicy(bytes) => {
                let policy = Policy::parse(&bytes).map(Arc::new);
                Done::Parsed(bytes, policy)
            }
            Job::Load { evidence, policy, now, paths } => {
                let mut found: Vec<_> = paths.iter().map(|path| (&**path, None)).collect();
                let read =
                    |folder: Result<&Folder, &Failure>, name: &str, path: &str, it: &mut _| {
                        let read = folder
                            .map(|folder| folder.read_listed_save(name, fact::max_bytes(path)));
                        *it = read.ok().and_then(|read| {
                            Summarized::if_at_rest(path, read, &evidence, (&policy, now))
                        });
                    };
                walk::on_all_cores(|| walk::for_each_file(&facts, &mut found, read));
                Done::Loaded(found.into_iter().map(|(path, it)| (path.into(), it)).collect())
            }
        }
    }
}

fn open_facts(tree: &WorkTree) -> Result<Arc<Folder>, Diagnostic> {
    tree.root.folder(FACTS).map(Arc::new).map_err(|failure| failure.diagnostic(FACTS))
}

impl Source for Disk {
    fn drain(&mut self) {
        self.watcher.drain();
    }

    fn next_event(&mut self) -> Option<Event> {
        self.watcher.next_event()
    }

    fn open(&mut self) -> Result<(), Diagnostic> {
        self.unwatch("");
        // All that is queued is about to be seen afresh, and ending many watches floods the queue.
        self.watcher.drain();
        while self.watcher.next_event().is_some() {}
        // Only so that a vault that comes back is noticed before anyone asks.
        if let Some(parent) = self.path.parent().and_then(|path| Folder::open_root(path).ok()) {
            self.watcher.watch(WatchTarget::Parent, &parent)?;
        }
        self.tree.root = WorkTree::open(&self.path)?.root;
        self.watcher.watch(WatchTarget::Control(""), &self.tree.root)?;
        (self.facts, self.git_folder) = (open_facts(&self.tree)?, None);
        Ok(())
    }

    fn is_replaced(&mut self) -> bool {
        !self.tree.root.is_at(&self.path)
    }

    fn watch_control(&mut self) -> Result<bool, Diagnostic> {
        let found = git::nearest_folder(&self.path);
        let git_folder = found.as_deref().map(|it| Folder::open_root(it).map_err(Failure::from));
        let git_folder = git_folder.map(|folder| (WatchTarget::Git, ".git", folder));
        // Each is opened only when its parent is watched, or one made in between would be missed.
        let control = CONTROL_FOLDERS.into_iter();
        let control = control.map(|it| (WatchTarget::Control(it), it, self.tree.root.folder(it)));
        for (target, name, folder) in control.chain(git_folder) {
            match folder {
                Ok(folder) => self.watcher.watch(target, &folder)?,
                Err(failure) if failure.may_pass() => return Err(failure.diagnostic(name)),
                // If that matters, the status says so.
                Err(_) => {}
            }
        }
        Ok(std::mem::replace(&mut self.git_folder, found) != self.git_folder)
    }

    fn is_index_locked(&mut self) -> bool {
        self.git_folder.as_ref().is_some_and(|folder| folder.join(git::INDEX_LOCK).exists())
    }

    fn rule_stamp(&mut self, path: &str) -> Option<Stamp> {
        match path {
            policy::PATH => rustix::fs::lstat(&self.policy_path).ok().as_ref().map(Stamp::from),
            _ => self.tree.root.stamp(path),
        }
    }

    fn list(&mut self, path: &str) -> Result<Names, Unlistable> {
        let folder = match self.listing.remove(path) {
            Some(folder) => folder,
            None => {
                let opened = self.facts.folder(if path.is_empty() { "." } else { path });
                let folder = opened.map_err(Unlistable::Unreadable)?;
                let watched = self.watcher.watch(WatchTarget::Facts(path.into()), &folder);
                watched.map(|()| folder).map_err(Unlistable::Unwatchable)?
            }
        };
        let (entries, is_complete) = folder.list_next().map_err(Unlistable::Unreadable)?;
        if !is_complete {
            self.listing.insert(path.into(), folder);
        }
        Ok(Names { entries, is_complete })
    }

    fn unwatch(&mut self, folder: &str) {
        let prefix = catalog::prefix(folder);
        self.listing.retain(|path, _| **path != *folder && !path.starts_with(&prefix));
        self.watcher.unwatch_facts(folder);
    }

    fn kind(&mut self, path: &str) -> Option<Kind> {
        self.facts.kind(path).ok()
    }

    fn fact_stamp(&mut self, path: &str) -> Option<Stamp> {
        self.facts.stamp(path)
    }

    fn reread_evidence(
        &mut self,
        known: &Evidence,
        with_records: bool,
    ) -> Result<Option<Evidence>, Diagnostic> {
        known.reread(&self.path, [self.root(), self.facts.clone()], with_records)
    }

    fn read_fact(&mut self, path: &str) -> Read {
        self.facts.read_listed_save(path, fact::max_bytes(path))
    }

    fn reread_fact(&mut self, path: &str) -> Option<Vec<u8>> {
        self.facts.read_listed(path, fact::max_bytes(path)).ok().map(|contents| contents.bytes)
    }
}

impl Files for Disk {
    fn read(&mut self, path: &str, limit: usize) -> Read {
        self.tree.read(path, limit)
    }

    fn names(&mut self, folder: &str) -> Result<Vec<String>, Failure> {
        self.tree.names(folder)
    }

    fn operation(&mut self) -> Option<Diagnostic> {
        self.tree.operation()
    }

    fn is_checking_out(&mut self) -> bool {
        self.tree.is_checking_out()
    }

    fn other_causes(&mut self) -> Vec<Diagnostic> {
        self.tree.other_causes()
    }

    fn device_id(&mut self) -> Option<String> {
        self.tree.device_id()
    }

    fn parse_access(
        &mut self,
        read: &rules::Loaded,
        policy: &Policy,
    ) -> Result<Access, Vec<Diagnostic>> {
        self.tree.parse_access(read, policy)
    }
}
