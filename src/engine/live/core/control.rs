//! Keeps the vault's [`Status`] current: everything outside `self/` that decides whether it may be
//! served, and by which rules. An event only forgets the status; a question works it out again.

use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::policy::access::{self, Access};
use doss_gate::policy::{self, Policy};
use doss_gate::{catalog, names};

use super::abort::Abort;
use super::jobs::PolicyCache;
use super::saves::{Area, Close};
use super::{Context, Pending, Reads, Source};
use crate::vault::folder::{Failure, Stamp};
use crate::vault::git::state as git;
use crate::vault::save::Read;
use crate::vault::status::{self, Files, ParsedPolicy, Status};
use crate::vault::watch::{CONTROL_FOLDERS, Change};
use crate::vault::{devices, ledger, rules, sync_markers};

const RULE_FILES: [&str; 2] = [policy::PATH, access::PATH];
/// The name under which readers wait for git or `sync` to finish with the work tree.
const WORK_TREE: &str = ".git";

/// What git's `index.lock` means. `git status` takes it too, so it shows a checkout only together
/// with a change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum IndexLock {
    /// It may have been taken while some folder was not watched. The files' times must tell.
    #[default]
    Unknown,
    Free,
    Locked,
    CheckingOut,
}

/// Whether every folder of facts has been watched since the events in hand were raised.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Watching {
    Complete,
    Partial,
}

#[derive(Clone, Copy, Default)]
struct RuleFile {
    /// When it was last read. `None` if it was missing.
    stamp: Option<Stamp>,
    close: Close,
}

#[derive(Default)]
pub struct Control {
    /// `None` if it has to be worked out again.
    status: Option<Status>,
    /// In the order of [`RULE_FILES`].
    rule_files: [RuleFile; 2],
    index: IndexLock,
    abort: Abort,
}

impl Control {
    /// Takes in an event in the root or one of its folders. True if it bears on the status.
    pub fn apply(
        &mut self,
        (folder, name): (&str, &str),
        change: Change,
        context: &mut Context<impl Source>,
    ) -> bool {
        let (path, now) = (catalog::prefix(folder) + name, context.now.monotonic);
        // When two names are exchanged, one is announced as moved in and then as moved out.
        let is_back = change.is_removal() && context.source.rule_stamp(&path).is_some();
        let change = if is_back { Change::Created } else { change };
        if let Some(file) = self.rule_file(&path) {
            if matches!(change, Change::Closed | Change::MovedIn) {
                file.close = Close::Seen;
            }
            // A vault cannot do without its policy, so its return is worth the longer wait.
            let is_policy_gone = path == policy::PATH && change == Change::Removed;
            let change = if is_policy_gone { Change::RenamedToBackup } else { change };
            context.saves.note(Area::Control, &path, change, now);
            if path == policy::PATH {
                self.note_served_change();
            }
        } else if folder == devices::FOLDER && !names::is_ignored(name) {
            context.saves.note(Area::Control, &path, change, now);
        } else if folder == ledger::FOLDER || path == ledger::LEGACY {
            if change == Change::Written {
                return false;
            }
        } else if path == sync_markers::APPLYING {
            context.saves.end(Area::Control, WORK_TREE);
        } else if path == ".git" {
            self.index = IndexLock::Unknown;
        } else if !(CONTROL_FOLDERS.contains(&&*path)
            || [sync_markers::BLOCKED, devices::ID_FILE].contains(&&*path)
            || may_be_a_copy(name))
        {
            return false;
        }
        self.status = None;
        true
    }

    /// The same, for an event in the git folder.
    pub fn apply_in_git(
        &mut self,
        name: &str,
        change: Change,
        watching: Watching,
        context: &mut Context<impl Source>,
    ) -> bool {
        let ends_checkout = self.index == IndexLock::CheckingOut && change.is_removal();
        self.abort.note(name, change, ends_checkout, context.now.monotonic);
        if name == git::INDEX_LOCK && change != Change::Closed {
            let before = self.index;
            self.index = match (change, watching) {
                (Change::Created | Change::MovedIn, Watching::Complete) => IndexLock::Locked,
                (Change::Created | Change::MovedIn, Watching::Partial) => IndexLock::Unknown,
                _ => IndexLock::Free,
            };
            if matches!(before, IndexLock::Free | IndexLock::Locked)
                && self.index != IndexLock::Unknown
            {
                return false;
            }
            // One checkout straight after another is a new wait, unless both are part of a rebase.
            if before == IndexLock::CheckingOut && context.source.operation().is_none() {
                context.saves.end(Area::Control, WORK_TREE);
            }
        } else if name != "config" && !git::is_marker(name) {
            return false;
        }
        self.status = None;
        true
    }

    /// Notes that the policy or a fact changed. True if that may be part of a checkout.
    pub fn note_served_change(&mut self) -> bool {
        match self.index {
            IndexLock::Free => return false,
            IndexLock::Locked | IndexLock::CheckingOut => self.index = IndexLock::CheckingOut,
            IndexLock::Unknown => {}
        }
        self.status = None;
        true
    }

    /// Notes that a folder is not watched for a while, so that a checkout could pass unseen.
    pub fn note_unwatched_folder(&mut self) {
        if self.index == IndexLock::Locked {
            (self.index, self.status) = (IndexLock::Unknown, None);
        }
    }

    pub fn forget(&mut self) {
        self.status = None;
    }

    /// Catches a rule file that changed without an event. True if it differs from the one read.
    pub fn revalidate(&mut self, path: &str, source: &mut impl Source) -> bool {
        let was_current = self.status.is_some();
        let Some(file) = self.rule_file(path) else { return false };
        // An access file that appears can only grant more, and most vaults have none.
        if (path == access::PATH && file.stamp.is_none()) || source.rule_stamp(path) == file.stamp {
            return false;
        }
        if was_current {
            file.close = Close::Unseen;
        }
        self.status = None;
        true
    }

    pub fn status(
        &mut self,
        policies: &mut PolicyCache,
        is_listed: bool,
        context: &mut Context<impl Source>,
    ) -> Result<Status, Pending> {
        if let Some(status) = &self.status {
            return Ok(status.clone());
        }
        context.reads = Reads::Anything;
        match context.source.watch_control() {
            Ok(true) => self.index = IndexLock::Unknown,
            Ok(false) => {}
            Err(problem) => return Ok(Err(problem.into())),
        }
        if self.index == IndexLock::Unknown {
            self.index = match context.source.is_index_locked() {
                false => IndexLock::Free,
                true if !is_listed => return Err(Pending::Work),
                true if context.source.is_checking_out() => IndexLock::CheckingOut,
                true => IndexLock::Locked,
            };
        }
        if context.saves.vanished_beneath(Area::Control, "").next().is_some() {
            return Err(Pending::Save);
        }
        let mut files = Watched { control: self, policies, context, pending: None };
        let status = status::status(&mut files);
        if let Some(pending) = files.pending {
            return Err(pending);
        }
        // These causes can pass without an event, so they are looked at again every time.
        let may_pass = |cause: &Diagnostic| matches!(cause.code, Code::Unsettled | Code::Read);
        if !status.as_ref().is_err_and(|causes| causes.iter().any(may_pass)) {
            self.status = Some(status.clone());
        }
        Ok(status)
    }

    fn rule_file(&mut self, path: &str) -> Option<&mut RuleFile> {
        RULE_FILES.iter().position(|known| *known == path).map(|at| &mut self.rule_files[at])
    }
}

/// Wider than what seals, since it only decides when to look again.
fn may_be_a_copy(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    (lower.contains("policy") || lower.contains("access")) && !names::is_backup(name)
}

/// The source's files, with what the events have told about them.
struct Watched<'w, S> {
    control: &'w mut Control,
    policies: &'w mut PolicyCache,
    context: &'w mut Context<S>,
    /// Set if the status is not final, because something is still waited for.
    pending: Option<Pending>,
}

impl<S: Source> Watched<'_, S> {
    fn wait_for_work_tree(&mut self) {
        let now = self.context.now.monotonic;
        self.pending = self.context.saves.wait_for(Area::Control, WORK_TREE, now).err();
    }
}

impl<S: Source> Files for Watched<'_, S> {
    fn read(&mut self, path: &str, limit: usize) -> Read {
        let Context { source, saves, now, .. } = &mut *self.context;
        let (read, file) = (source.read(path, limit), self.control.rule_file(path));
        // Half of a device's record is an error, which seals anyway.
        let close = file.as_ref().map_or(Close::Seen, |file| file.close);
        let read = saves.require_finished((Area::Control, path), read, close, now.monotonic);
        let read = read.unwrap_or_else(|pending| {
            self.pending = Some(pending);
            Read::BeingWritten
        });
        match (file, &read) {
            (None, _) | (_, Read::BeingWritten) => {}
            (Some(file), Read::Whole(contents) | Read::Unproven { contents, .. }) => {
                file.stamp = Some(contents.stamp);
            }
            (Some(file), Read::Missing) => file.stamp = None,
            (Some(file), Read::Refused(_)) => file.stamp = source.rule_stamp(path),
        }
        read
    }

    fn names(&mut self, folder: &str) -> Result<Vec<String>, Failure> {
        self.context.source.names(folder)
    }

    fn operation(&mut self) -> Option<Diagnostic> {
        let Context { source, saves, now, .. } = &mut *self.context;
        let abort = self.control.abort.cause(now.monotonic).map(|(cause, until)| {
            saves.recheck_at(until);
            cause
        });
        source.operation().or(abort).inspect(|_| self.wait_for_work_tree())
    }

    fn is_checking_out(&mut self) -> bool {
        match self.control.index {
            IndexLock::CheckingOut => self.wait_for_work_tree(),
            _ => self.context.saves.end(Area::Control, WORK_TREE),
        }
        self.control.index == IndexLock::CheckingOut
    }

    fn other_causes(&mut self) -> Vec<Diagnostic> {
        self.context.source.other_causes()
    }

    fn device_id(&mut self) -> Option<String> {
        self.context.source.device_id()
    }

    fn parse_policy(&mut self, read: &rules::Loaded) -> ParsedPolicy {
        self.policies.parse(read, &mut self.context.source).unwrap_or_else(|pending| {
            self.pending = Some(pending);
            Err(Vec::new())
        })
    }

    fn parse_access(
        &mut self,
        read: &rules::Loaded,
        policy: &Policy,
    ) -> Result<Access, Vec<Diagnostic>> {
        self.context.source.parse_access(read, policy)
    }
}
