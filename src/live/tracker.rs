//! Keeps up with the vault, and answers each question from one whole state of it.
//!
//! Every question first drains the event queue, so it obeys each save that finished before it was
//! asked. If answering read the disk, the queue is drained again to learn whether that read ran
//! ahead of the rest, and the question is then asked anew.

use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::changes::{ChangeLog, Parts};
use super::control::{Control, Rules, Standing};
use super::facts::Facts;
use super::saves::{Saves, Unsettled};
use crate::disclosure::diagnostic::{Code, Diagnostic};
use crate::disclosure::policy;
use crate::vault::folder::{Failure, Folder};
use crate::vault::watch::{Change, Event, WatchTarget, Watcher};
use crate::vault::{FACTS, Vault};

const ATTEMPTS: usize = 8;
/// A scan that ran out of watches is costly to repeat, and no event tells when to.
const RESCAN_PAUSE: Duration = Duration::from_millis(500);

pub struct Tracker {
    vault: PathBuf,
    policy_path: PathBuf,
    watcher: Watcher,
    /// Nothing until the vault has been scanned, and again whenever that has to be repeated.
    scanned: Option<Scanned>,
    /// Why the last scan failed, and when.
    failure: Option<(Diagnostic, Instant)>,
    /// The wait for a vault that is being swapped for another.
    absence: Saves,
    /// The standing that the change log is up to date with.
    logged: Option<Standing>,
    /// The moment from which the vault is sealed, and why.
    pub seal_at: Option<(Timestamp, Diagnostic)>,
    pub log: ChangeLog,
}

struct Scanned {
    root: Arc<Folder>,
    control: Control,
    facts: Facts,
}

/// One whole state of an open vault.
pub struct Snapshot<'t> {
    pub rules: &'t Rules,
    pub root: &'t Arc<Folder>,
    pub facts: &'t mut Facts,
    pub log: &'t mut ChangeLog,
}

impl Tracker {
    pub fn new(vault: &Vault) -> Result<Self, Diagnostic> {
        Ok(Self {
            vault: vault.path().to_owned(),
            policy_path: vault.path().join(policy::PATH),
            watcher: Watcher::new(vault.path())?,
            scanned: None,
            failure: None,
            absence: Saves::default(),
            logged: None,
            seal_at: None,
            log: ChangeLog::default(),
        })
    }

    pub fn doorbell(&self) -> Arc<OwnedFd> {
        self.watcher.doorbell()
    }

    /// When a wait for a save runs out.
    pub fn next_deadline(&self) -> Option<Instant> {
        let scanned = self.scanned.as_ref();
        let waits = scanned.map(|it| [it.control.next_deadline(), it.facts.next_deadline()]);
        waits.into_iter().flatten().chain([self.absence.soonest()]).flatten().min()
    }

    /// Has the next question check the access file too for a change that raised no event.
    pub fn doubt_access(&mut self) {
        if let Some(Scanned { root, control, .. }) = &mut self.scanned {
            control.doubt_access(root);
        }
    }

    /// Asks `question` of the vault as it is now, or says why the vault is sealed.
    pub fn ask<T>(
        &mut self,
        mut question: impl FnMut(Snapshot) -> Result<T, Unsettled>,
    ) -> Result<Result<T, Vec<Diagnostic>>, Unsettled> {
        self.take_in_events();
        for _ in 0..ATTEMPTS {
            let standing = self.standing()?;
            let Some(Scanned { root, control, facts }) = &mut self.scanned else {
                return Ok(Err(standing.err().unwrap_or_default()));
            };
            let answer = match standing {
                Ok(rules) => {
                    question(Snapshot { rules: &rules, root, facts, log: &mut self.log }).map(Ok)
                }
                Err(problems) => Ok(Err(problems)),
            };
            let looked_at = control.take_looked_at() | facts.take_looked_at();
            if looked_at == Parts::default() || !looked_at.is_overtaken_by(self.take_in_events()) {
                return answer;
            }
        }
        Err(Unsettled)
    }

    fn standing(&mut self) -> Result<Standing, Unsettled> {
        if let Some(Scanned { root, control, .. }) = &mut self.scanned
            && control.doubt_policy(&self.policy_path)
            && !root.is_at(&self.vault)
        {
            self.scanned = None;
        }
        if self.scanned.is_none() {
            self.scan()?;
        }
        let mut standing = match (&mut self.scanned, &self.failure) {
            (Some(Scanned { root, control, facts }), _) => {
                facts.expire_saves(&mut self.log);
                control.standing(&self.vault, root, &mut self.watcher)?
            }
            (None, failure) => Err(failure.iter().map(|(problem, _)| problem.clone()).collect()),
        };
        if let Some((_, cause)) = self.seal_at.as_ref().filter(|(at, _)| *at <= Timestamp::now()) {
            standing = standing.and(Err(cause.clone().into()));
        }
        let unchanged = match (&self.logged, &standing) {
            (Some(Ok(old)), Ok(new)) => {
                Arc::ptr_eq(&old.policy, &new.policy) && old.access.hash == new.access.hash
            }
            (Some(Err(old)), Err(new)) => old == new,
            _ => false,
        };
        if !unchanged {
            self.logged = Some(standing.clone());
            self.log.add("");
        }
        Ok(standing)
    }

    fn scan(&mut self) -> Result<(), Unsettled> {
        self.absence.expire();
        let is_paused = |(problem, at): &(Diagnostic, Instant)| {
            problem.code == Code::Watch && at.elapsed() < RESCAN_PAUSE
        };
        if self.failure.as_ref().is_some_and(is_paused) {
            return Ok(());
        }
        match self.try_scan() {
            Ok(scanned) => {
                (self.scanned, self.failure) = (Some(scanned), None);
                self.absence.end(FACTS);
                self.log.add("");
                Ok(())
            }
            Err(problem) => {
                let is_absent = problem.code == Code::Read;
                self.fail(problem);
                if is_absent { self.absence.wait_for(FACTS) } else { Ok(()) }
            }
        }
    }

    fn try_scan(&mut self) -> Result<Scanned, Diagnostic> {
        self.watcher.forget_facts("");
        // All that is queued is about to be seen afresh, and ending many watches floods the queue.
        self.watcher.drain();
        // Only so that a vault that comes back is noticed before anyone asks.
        if let Some(parent) = self.vault.parent().and_then(|path| Folder::open_root(path).ok()) {
            self.watcher.watch(WatchTarget::Parent, &parent)?;
        }
        let root = Folder::open_root(&self.vault).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => Diagnostic::new(".", Code::Read, "the vault is gone"),
            _ => Failure::Io(error).diagnostic("."),
        })?;
        self.watcher.watch(WatchTarget::Control(""), &root)?;
        let folder = root.folder(FACTS).map_err(|failure| failure.diagnostic(FACTS))?;
        let facts = Facts::scan(folder, &mut self.watcher)?;
        Ok(Scanned { root: Arc::new(root), control: Control::default(), facts })
    }

    fn fail(&mut self, problem: Diagnostic) {
        // Other programs need watches too, and those of a failed scan are no use.
        self.watcher.forget_facts("");
        (self.scanned, self.failure) = (None, Some((problem, Instant::now())));
    }

    fn take_in_events(&mut self) -> Parts {
        let mut changed = Parts::default();
        for queued in self.watcher.drain() {
            if let Some(event) = self.watcher.resolve(queued) {
                changed = changed | self.apply(event);
            }
        }
        changed
    }

    fn apply(&mut self, event: Event) -> Parts {
        let (Some(Scanned { control, facts, .. }), Event::Entry { place, name, change, is_folder }) =
            (&mut self.scanned, event)
        else {
            self.scanned = None;
            return Parts::ALL;
        };
        let text = String::from_utf8_lossy(&name);
        let is_replaced = match &place {
            WatchTarget::Parent => {
                self.vault.file_name().is_some_and(|vault| vault.as_bytes() == name)
            }
            WatchTarget::Control("") => text == FACTS && change != Change::Written,
            _ => false,
        };
        match place {
            _ if is_replaced => self.apply(Event::Lost),
            WatchTarget::Parent => Parts::default(),
            WatchTarget::Git => control.apply_in_git(&text, change),
            WatchTarget::Control(folder) => control.apply(folder, &text, change),
            WatchTarget::Facts(folder) => {
                let rest =
                    !crate::disclosure::names::is_ignored(&text) && control.note_fact_change();
                let (watcher, log) = (&mut self.watcher, &mut self.log);
                match facts.apply((&folder, &name), (change, is_folder), watcher, log) {
                    Ok(()) => Parts { facts: true, rules: false, rest },
                    Err(problem) => {
                        self.fail(problem);
                        Parts::ALL
                    }
                }
            }
        }
    }
}
