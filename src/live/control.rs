//! Everything outside `self/` that decides whether the vault may be served, and by which rules.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use super::changes::Parts;
use super::saves::{self, Saves, Unsettled};
use crate::disclosure::access::{self, Access};
use crate::disclosure::diagnostic::{Code, Diagnostic};
use crate::disclosure::policy::{self, Policy};
use crate::disclosure::{catalog, names, text};
use crate::vault::devices::{self, Registry};
use crate::vault::folder::{Folder, Stamp};
use crate::vault::watch::{Change, WatchTarget, Watcher};
use crate::vault::{LOCAL, git, ledger, rules, sync_markers};

const FOLDERS: [&str; 3] = [LOCAL, devices::FOLDER, ledger::FOLDER];
/// The name under which readers wait for git or `sync` to finish with the work tree.
const WORK_TREE: &str = ".git";

pub struct Rules {
    pub policy: Arc<Policy>,
    pub access: Access,
}

/// The rules, or why the vault is sealed.
pub type Standing = Result<Arc<Rules>, Vec<Diagnostic>>;

#[derive(Default)]
pub struct Control {
    /// Nothing if it has to be worked out again.
    standing: Option<Standing>,
    /// Kept so that an unchanged policy is not parsed again.
    policy: Option<Arc<Policy>>,
    stamps: [Option<Stamp>; 2],
    saves: Saves,
    ledgers: ledger::Validator,
    git_folder: Option<PathBuf>,
    index_locked: bool,
    /// `git status` takes the lock too, so it means a checkout only together with a change.
    changed_under_lock: bool,
    looked_at: Parts,
}

impl Control {
    /// Takes in an event in the root or one of its folders, and says what it bears on.
    pub fn apply(&mut self, folder: &str, name: &str, change: Change) -> Parts {
        let path = catalog::prefix(folder) + name;
        let is_rules = [policy::PATH, access::PATH].contains(&&*path);
        if is_rules || (folder == devices::FOLDER && !names::is_ignored(name)) {
            // A vault cannot do without its policy, so its return is worth the longer wait.
            let is_policy_gone = path == policy::PATH && change == Change::Removed;
            self.saves.note(&path, if is_policy_gone { Change::Parked } else { change });
            self.changed_under_lock |= self.index_locked && path == policy::PATH;
        } else if folder == ledger::FOLDER || path == ledger::LEGACY {
            if change == Change::Written {
                return Parts::default();
            }
        } else if path == sync_markers::APPLYING {
            self.saves.end(WORK_TREE);
        } else if path == ".git" {
            (self.git_folder, self.index_locked, self.changed_under_lock) = (None, false, false);
        } else if !(FOLDERS.contains(&&*path)
            || [sync_markers::BLOCKED, devices::ID_FILE].contains(&&*path)
            || names::is_conflict_copy(name))
        {
            return Parts::default();
        }
        self.standing = None;
        Parts { facts: false, rules: is_rules, rest: !is_rules }
    }

    pub fn apply_in_git(&mut self, name: &str, change: Change) -> Parts {
        if name == "index.lock" && change != Change::Closed {
            self.index_locked = matches!(change, Change::Created | Change::MovedIn);
            if !std::mem::take(&mut self.changed_under_lock) {
                return Parts::default();
            }
            // One checkout straight after another is a new wait, unless both are part of a rebase.
            if self.git_folder.as_deref().and_then(git::operation_under_way).is_none() {
                self.saves.end(WORK_TREE);
            }
        } else if name != "config" && !git::OPERATIONS.iter().any(|(marker, _)| *marker == name) {
            return Parts::default();
        }
        self.standing = None;
        Parts { rest: true, ..Parts::default() }
    }

    /// Says whether this change to a fact may be part of a checkout.
    pub fn note_fact_change(&mut self) -> bool {
        if self.index_locked {
            (self.changed_under_lock, self.standing) = (true, None);
        }
        self.index_locked
    }

    /// Catches a policy that changed without an event. Its stamp is taken through the vault's
    /// path, so this also notices a path that now leads to another vault.
    pub fn doubt_policy(&mut self, policy_path: &Path) -> bool {
        let stamp = rustix::fs::lstat(policy_path).ok().as_ref().map(Stamp::from);
        let differs = stamp != self.stamps[0];
        self.standing.take_if(|_| differs);
        differs
    }

    pub fn doubt_access(&mut self, root: &Folder) {
        let stamp = self.stamps[1];
        self.standing.take_if(|_| stamp.is_some() && root.stamp(access::PATH) != stamp);
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.saves.soonest()
    }

    pub fn take_looked_at(&mut self) -> Parts {
        std::mem::take(&mut self.looked_at)
    }

    pub fn standing(
        &mut self,
        vault: &Path,
        root: &Folder,
        watcher: &mut Watcher,
    ) -> Result<Standing, Unsettled> {
        if !self.saves.expire().is_empty() {
            self.standing = None;
        }
        if let Some(standing) = &self.standing {
            return Ok(standing.clone());
        }
        self.looked_at.rules = true;
        let standing = match self.watch(vault, root, watcher) {
            Ok(()) => self.load(vault, root)?,
            Err(problem) => Err(problem.into()),
        };
        // These causes can pass without an event, so they are looked at again every time.
        let passing = |problem: &Diagnostic| {
            matches!(problem.code, Code::Unsettled | Code::Watch | Code::Read)
        };
        if !standing.as_ref().is_err_and(|problems| problems.iter().any(passing)) {
            self.standing = Some(standing.clone());
        }
        Ok(standing)
    }

    /// Watches each folder before it is read, so that no change falls in between.
    fn watch(
        &mut self,
        vault: &Path,
        root: &Folder,
        watcher: &mut Watcher,
    ) -> Result<(), Diagnostic> {
        for name in FOLDERS {
            if let Ok(folder) = root.folder(name) {
                watcher.watch(WatchTarget::Control(name), &folder)?;
            }
        }
        let earlier = std::mem::replace(&mut self.git_folder, git::folder(vault));
        if let Some(path) = &self.git_folder
            && let Ok(folder) = Folder::open_root(path)
        {
            watcher.watch(WatchTarget::Git, &folder)?;
            if earlier.as_ref() != Some(path) {
                self.index_locked = folder.stat("index.lock").is_ok();
                self.changed_under_lock = self.index_locked && git::changed_since_lock(vault, path);
            }
        }
        Ok(())
    }

    fn load(&mut self, vault: &Path, root: &Folder) -> Result<Standing, Unsettled> {
        if let Some(upheaval) = self.upheaval(root) {
            self.saves.wait_for(WORK_TREE)?;
            return Ok(Err(upheaval.into()));
        }
        self.saves.end(WORK_TREE);
        if self.saves.is_awaited_beneath(devices::FOLDER) {
            return Err(Unsettled);
        }
        let (policy, access) = (self.read(root, policy::PATH)?, self.read(root, access::PATH)?);
        let stamp = |read: &rules::Read, path| {
            read.as_ref().map_or_else(|_| root.stamp(path), |read| Some(read.stamp))
        };
        let (policy, access) = match (policy, access) {
            (Some(policy), Some(access)) => (policy, access),
            (None, _) => return Ok(Err(saves::still_open(policy::PATH).into())),
            (_, None) => return Ok(Err(saves::still_open(access::PATH).into())),
        };
        self.stamps = [stamp(&policy, policy::PATH), stamp(&access, access::PATH)];
        let rules = self.parse_policy(&policy).and_then(|policy| {
            Ok(Arc::new(Rules { access: rules::parse_access(&access, &policy, vault)?, policy }))
        });
        let mut registry = Registry::read(root);
        let mut problems = std::mem::take(&mut registry.problems);
        if registry.devices.iter().any(|device| !device.active) {
            problems
                .extend(devices::known_id(vault, root).and_then(|id| registry.deactivation(&id)));
        }
        problems.extend(rules::conflict_copies(root));
        problems.extend(sync_markers::blocked(root));
        problems.extend(self.ledgers.all(root));
        Ok(match rules {
            Ok(rules) if problems.is_empty() => Ok(rules),
            rules => Err(rules.err().into_iter().flatten().chain(problems).collect()),
        })
    }

    /// What is in the middle of changing the work tree.
    fn upheaval(&self, root: &Folder) -> Option<Diagnostic> {
        let git_folder = self.git_folder.as_deref();
        let checkout = git_folder.filter(|_| self.changed_under_lock).map(|_| {
            Diagnostic::new(".git/index.lock", Code::Unsettled, "git is changing the work tree")
                .hint("let it finish; if no git is running, delete this file")
        });
        sync_markers::applying(root).or_else(|| git::operation_under_way(git_folder?)).or(checkout)
    }

    /// A finished save of the file at `path`; nothing if its writer is taking too long.
    fn read(&mut self, root: &Folder, path: &str) -> Result<Option<rules::Read>, Unsettled> {
        if self.saves.has_vanished(path) {
            return Err(Unsettled);
        }
        let Some((read, unproven)) =
            self.saves.finished(path, root.read_save(path, policy::MAX_BYTES))
        else {
            return self.saves.wait_for(path).map(|()| None);
        };
        match &read {
            Ok(_) => self.looked_at.rest |= unproven,
            // The event that it is gone may be on its way.
            Err(_) => self.looked_at.rest |= path == policy::PATH || self.stamps[1].is_some(),
        }
        self.saves.end(path);
        Ok(Some(read))
    }

    fn parse_policy(&mut self, read: &rules::Read) -> Result<Arc<Policy>, Vec<Diagnostic>> {
        let hash = read.as_ref().ok().map(|contents| text::sha256_hex(&contents.bytes));
        match self.policy.take().filter(|policy| Some(&policy.hash) == hash.as_ref()) {
            Some(policy) => Ok(policy),
            None => rules::parse_policy(read).map(Arc::new),
        }
        .inspect(|policy| self.policy = Some(policy.clone()))
    }
}
