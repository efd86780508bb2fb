//! Keeps the vaults of an owner's devices in step, over one git remote.
//!
//! A sync commits what is sound, fetches, merges in memory, and only then changes the work tree,
//! in one step that readers wait out. It never checks out an older state, and it can be killed at
//! any point. The network is touched under no lock that a reader needs.
//!
//! [`withhold`] keeps a sync from widening anything, and [`incoming::stage`] from losing a save.
//!
//! A [`SyncRun`] holds the lock, and [`incoming`], [`outgoing`] and [`forget`] are its steps.
//! [`device`] and [`follow`] begin one. The other modules know of none.

pub mod device;
pub mod follow;
pub mod forget;
pub mod formats;
pub mod incoming;
pub mod last_success;
mod merging;
pub mod narrowing;
pub mod outgoing;
mod policies;
pub mod remote;
mod selection;
pub mod status;
mod this_device;
pub mod tombstone;
mod withhold;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use doss_engine::vault::check::{self, Checked};
use doss_engine::vault::lint::exposure;
use doss_engine::vault::{Vault, drafts, sync_markers};
use doss_gate::diagnostic::{Code, Diagnostic};
use incoming::conflict_copy;
use incoming::pull::ForOwner;
use jiff::{Timestamp, ZonedDateTime};
use outgoing::commit::{Committed, Scope};
use outgoing::faults::keeps_back;
use remote::encrypted::{self, upkeep};
use remote::keys;

use crate::git::gc;
use crate::git::lock::SyncLock;
use crate::git::repo::{MOST_LISTED, Repo, Upstream};
use crate::git::timeout::{Prompts, Timeout};

pub use remote::address::{Address, GitHubToken};
pub use status::{RemoteStatus, lost_folder_grants, status};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    /// The owner is there, to answer git's questions and to mend a conflict.
    Command,
    /// The same, and the pre-commit hook is not run.
    Unverified,
    /// An agent's stop hook.
    SessionEnd,
    /// A command that took something away, and sends only that.
    Narrowing,
    /// A server's timer. It commits nothing but the ledger and new requests.
    Background,
    /// A single read, which only pulls.
    Read,
}

pub struct Outcome {
    pub committed: bool,
    pub has_remote: bool,
    /// How many files stay on this device alone. A fault or a warning names each.
    pub left_behind: usize,
    /// The vault after the sync. A sync in the background does not check it.
    pub checked: Option<Checked>,
    /// Those of its faults that keep a file from being synced.
    pub blocking: Vec<Diagnostic>,
    /// What went wrong between the commit and the push.
    pub exchange: Result<()>,
    pub warnings: Vec<String>,
    /// Whether the pull took away a fault that had kept a file back.
    has_mended: bool,
}

impl Trigger {
    fn is_attended(self) -> bool {
        matches!(self, Self::Command | Self::Unverified)
    }
}

impl Timeout {
    fn of(trigger: Trigger) -> Self {
        let seconds = Duration::from_secs;
        let each = |each, prompts| Self::new(seconds(each), prompts);
        match trigger {
            Trigger::Command | Trigger::Unverified => Self::attended(),
            Trigger::Narrowing => each(15, Prompts::Allowed).in_all(seconds(60)).going_first(),
            // Agents give a hook a minute.
            Trigger::SessionEnd => each(25, Prompts::Never).in_all(seconds(55)).going_first(),
            Trigger::Background => each(120, Prompts::Never),
            Trigger::Read => each(4, Prompts::Never).in_all(seconds(4)),
        }
    }
}

impl Outcome {
    pub fn faults(&self) -> Vec<&Diagnostic> {
        let problems = self.checked.iter().flat_map(|checked| &checked.problems);
        problems.filter(|problem| problem.is_error()).collect()
    }

    /// Its own, and those about the vault as it now stands.
    pub fn all_warnings(&self) -> Vec<String> {
        let mut all = self.warnings.clone();
        all.extend(self.checked.iter().flat_map(lost_folder_grants));
        all.extend(self.checked.iter().flat_map(|it| exposure::possible_leaks(&it.problems)));
        all
    }
}

pub fn run(vault: &Vault, trigger: Trigger) -> Result<Outcome> {
    let outdated = formats::outdated(vault)?;
    let first = run_within(vault, trigger, Timeout::of(trigger))?;
    if first.left_behind == 0 || first.exchange.is_err() {
        return Ok(first);
    }
    // What waited can go if the pull has mended it, or has shown that a device was upgraded.
    if !first.has_mended && formats::outdated(vault)? == outdated {
        return Ok(first);
    }
    let second = run_within(vault, trigger, Timeout::of(trigger))?;
    Ok(Outcome { committed: first.committed || second.committed, ..second })
}

fn run_within(vault: &Vault, trigger: Trigger, timeout: Timeout) -> Result<Outcome> {
    let mut session = SyncRun::begin_within(vault, trigger, timeout)?;
    this_device::refuse_if_deactivated(&session.repo)?;
    encrypted::refuse_half_joined(&session.repo)?;
    let (scope, subject) = match trigger {
        Trigger::Command | Trigger::Unverified => (Scope::Sound, dated_subject()),
        Trigger::SessionEnd => (Scope::Sound, "doss sync (session end)".to_owned()),
        // Other devices hold facts back until they hear of the upgrade.
        _ if this_device::was_upgraded(&session.repo)? => (Scope::Records, dated_subject()),
        _ => (Scope::Ledger, dated_subject()),
    };
    if scope != Scope::Ledger {
        this_device::register(&session.repo)?;
    }
    if scope == Scope::Sound {
        drafts::clear(&session.repo.root, usize::MAX);
        keys::ensure(&session.repo, None)?;
    }
    let has_remote = session.repo.upstream().is_some();
    session.large_ledgers = has_remote.then(Vec::new);
    // A commit that fails must not keep out a revocation.
    let mut committed = session.commit(scope, &subject);
    let before = session.repo.head()?;
    let exchange = session.exchange().and_then(|()| match &mut committed {
        Ok(committed) => session.send_large_ledgers(scope, committed),
        Err(_) => Ok(()),
    });
    let Committed { made, mut checked, faults, left } = committed.map_err(|error| {
        let rest = exchange.as_ref().err().map(|error| format!("{error:#}"));
        let rest = Vec::from_iter(rest.into_iter().chain(session.warnings.drain(..)));
        if rest.is_empty() { error } else { anyhow!("{error:#}\n{}", rest.join("\n")) }
    })?;
    let faulty = |checked: &Option<Checked>| {
        let found = checked.iter().flat_map(|checked| &checked.problems);
        BTreeSet::from_iter(found.filter(|it| keeps_back(it)).map(|it| it.path.clone()))
    };
    let was_faulty = faulty(&checked);
    if checked.is_some() && session.repo.head()? != before {
        checked = Some(check::everything(vault)?);
    }
    let has_mended = !was_faulty.is_subset(&faulty(&checked));
    let found = checked.iter().flat_map(|checked| &checked.problems);
    let blocking = found.filter(|it| keeps_back(it)).chain(&faults).cloned();
    let blocking = Vec::from_iter(BTreeSet::from_iter(blocking));
    if let Some(checked) = &mut checked {
        checked.problems.extend(faults);
        checked.problems.sort();
        checked.problems.dedup();
    }
    // These wait for the owner for as long as they exist, so every sync names them.
    let problems = checked.iter().flat_map(|checked| &checked.problems);
    let waiting =
        Vec::from_iter(problems.filter(|it| {
            matches!(it.code, Code::WarnConflict | Code::WarnHeld | Code::WarnLedger)
        }));
    let copies = waiting.iter().filter(|it| conflict_copy::is_ours(&it.path)).count();
    let mut warnings = session.warnings;
    if let Some(checked) = &checked {
        warnings.extend(formats::warnings(vault, checked)?);
    }
    warnings.extend(waiting.iter().take(MOST_LISTED).map(|it| it.to_string()));
    if waiting.len() > MOST_LISTED {
        warnings.push(format!("`doss check` lists {} more of these", waiting.len() - MOST_LISTED));
    }
    let left_behind = left.len() + copies;
    Ok(Outcome {
        committed: made,
        has_remote,
        left_behind,
        checked,
        blocking,
        exchange,
        warnings,
        has_mended,
    })
}

/// Runs a command of the owner's while no sync runs.
pub fn under_lock<T>(
    vault: &Vault,
    command: impl FnOnce(&Repo, &Timeout) -> Result<T>,
) -> Result<T> {
    let SyncRun { repo, timeout, .. } = &SyncRun::begin(vault, Trigger::Command)?;
    command(repo, timeout)
}

fn dated_subject() -> String {
    format!("doss sync: {}", ZonedDateTime::now().strftime("%Y-%m-%d %H:%M"))
}

/// One process's use of the repository, under the sync lock.
struct SyncRun {
    repo: Repo,
    lock: SyncLock,
    trigger: Trigger,
    timeout: Timeout,
    for_owner: ForOwner,
    erasure: forget::Erasure,
    /// The large ledger files that wait for the rest of this sync. `None` if none has to.
    large_ledgers: Option<Vec<Vec<u8>>>,
    warnings: Vec<String>,
}

impl SyncRun {
    fn begin(vault: &Vault, trigger: Trigger) -> Result<Self> {
        Self::begin_within(vault, trigger, Timeout::of(trigger))
    }

    /// Waits for other syncs, and finishes the work of one that was killed.
    fn begin_within(vault: &Vault, trigger: Trigger, timeout: Timeout) -> Result<Self> {
        let lock = SyncLock::take(vault, &timeout)?;
        let repo = Repo::open(vault)?;
        let mut session = Self {
            repo,
            lock,
            trigger,
            timeout,
            for_owner: ForOwner::default(),
            erasure: forget::Erasure::default(),
            large_ledgers: None,
            warnings: Vec::new(),
        };
        session.resume()?;
        session.resume_forgetting()?;
        Ok(session)
    }

    /// Pulls and pushes, if there is a remote. It also fails if a merge needs the owner.
    fn exchange(&mut self) -> Result<()> {
        let devices = upkeep::device_ids(&self.repo);
        let exchanged = match self.repo.upstream() {
            None => Ok(self.repo.root.remove(sync_markers::BLOCKED)?),
            Some(upstream) => self.pull_and_push(&upstream),
        };
        // Whoever finds an unused invitation can join, so the owner hears of each new device.
        for id in upkeep::device_ids(&self.repo).iter().filter(|id| !devices.contains(id)) {
            let warning =
                format!("{id} has joined — if it is not yours, run `doss deactivate {id}`");
            self.warnings.push(warning);
        }
        let exchanged = exchanged.and(self.clear_stage()).and(self.prune());
        self.warnings.extend(std::mem::take(&mut self.for_owner.warnings));
        let mut messages = std::mem::take(&mut self.for_owner).messages().into_iter();
        let Some(first) = messages.next() else { return exchanged };
        self.warnings.extend(messages.chain(exchanged.err().map(|error| format!("{error:#}"))));
        bail!(first)
    }

    fn pull_and_push(&mut self, upstream: &Upstream) -> Result<()> {
        let (started, before) = (Timestamp::now(), self.repo.head()?);
        let theirs = self.pull(upstream)?;
        let pushed = match self.trigger {
            Trigger::Read => Ok(()),
            _ => self.push(upstream, theirs),
        };
        let may_tidy = self.trigger.is_attended() || self.trigger == Trigger::Background;
        let pushed = pushed.and_then(|()| {
            upkeep::after_push(&self.repo, upstream, &self.timeout, may_tidy, &mut self.warnings)
        });
        if pushed.is_ok() {
            last_success::note(&self.repo.root, started)?;
        }
        let pushed = pushed.and_then(|()| self.clear_remote(upstream));
        let signalled = self.send_signals(upstream);
        let has_time = matches!(self.trigger, Trigger::Command | Trigger::Background);
        if has_time && (theirs != before || self.repo.head()? != before) {
            // Left to the fetch, it would delay a revocation, or go on after doss has ended.
            _ = gc::when_due(self.repo.vault.path(), &self.timeout);
        }
        pushed.and(signalled)
    }
}
