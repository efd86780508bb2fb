//! What the engine, its threads and its sessions share, and how they ask the core and wait for it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use doss_gate::policy::Policy;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};

use super::alarm::Waker;
use super::core::{Answer, Core, Now, Pending, Snapshot, WaitFor};
use super::disk::Disk;
use super::signal::Signal;
use crate::vault::holds::Evidence;
use crate::vault::{Vault, save};

/// How long one call waits for saves. A little over one save's wait, so that runs out first.
pub const TIMEOUT: Duration = save::SETTLE.saturating_add(Duration::from_millis(10));
/// How long it waits for doss's own work, which a vault that never holds still can renew for ever.
const WORK_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Shared {
    pub vault: Vault,
    pub started: Timestamp,
    /// Raised when a pending question may have an answer.
    pub progress: Signal,
    /// Raised when the core has a job.
    pub jobs: Signal,
    /// Raised when a view may have changed.
    pub changes: Signal,
    core: Mutex<Core<Disk>>,
    watcher: Waker,
    listeners: Mutex<BTreeMap<u64, Listener>>,
    next_listener: AtomicU64,
    stopped: AtomicBool,
}

/// What a listener is called for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum News {
    Progress,
    /// Also counts as progress.
    Change,
    GitSettings,
}

type Listener = (News, Box<dyn Fn() + Send>);

/// Removes its listener when dropped.
#[must_use]
pub struct Listening(Weak<Shared>, u64);

pub fn now() -> Now {
    Now { monotonic: Instant::now(), wall: Timestamp::now() }
}

impl Shared {
    pub fn new(vault: &Vault, disk: Disk, watcher: Waker) -> Self {
        let (progress, jobs, changes, listeners, next_listener, stopped) = Default::default();
        let (vault, started, core) =
            (vault.clone(), Timestamp::now(), Core::new(disk, now()).into());
        Self {
            vault,
            started,
            progress,
            jobs,
            changes,
            core,
            watcher,
            listeners,
            next_listener,
            stopped,
        }
    }

    pub fn ask<T>(
        &self,
        question: impl FnMut(&mut Snapshot<Disk>) -> Result<T, Pending>,
    ) -> Answer<T> {
        self.with_core(|core| core.ask(now(), question))
    }

    /// What facts are traced by. `None` while the vault is sealed or unsettled.
    pub fn evidence(&self) -> Option<(Evidence, Arc<Policy>)> {
        self.ask(|state| Ok(state.facts.evidence())).ready()
    }

    pub fn try_generation(&self) -> Result<u64, Pending> {
        self.with_core(|core| match core.ask(now(), |_| Ok(())) {
            Answer::Pending(pending) => Err(pending),
            Answer::Ready(()) | Answer::Sealed(_) => Ok(core.generation()),
        })
    }

    /// Whoever drains an event takes it from under the watching thread, which is told here.
    pub fn with_core<T>(&self, work: impl FnOnce(&mut Core<Disk>) -> T) -> T {
        let mut core = self.core.lock();
        let before = (core.progress(), core.next_deadlines());
        let outcome = work(&mut core);
        let (moved, has_job) = ((core.progress(), core.next_deadlines()) != before, core.has_job());
        // Fairly, so that long work taken in steps lets readers in between.
        MutexGuard::unlock_fair(core);
        if moved {
            self.watcher.wake();
        }
        if has_job {
            self.jobs.raise();
        }
        outcome
    }

    /// Asks until there is an answer. `ask` must give one when it is told to wait for nothing.
    pub fn waiting<T>(&self, mut ask: impl FnMut(WaitFor) -> Result<T, Pending>) -> T {
        let started = Instant::now();
        loop {
            let seen = self.progress.count();
            let (wait_for, until) = match started.elapsed() {
                waited if waited >= WORK_TIMEOUT || self.is_stopped() => {
                    (WaitFor::Nothing, Duration::ZERO)
                }
                waited if waited >= TIMEOUT => (WaitFor::WorkOnly, WORK_TIMEOUT),
                _ => (WaitFor::Everything, TIMEOUT),
            };
            match ask(wait_for) {
                Ok(answer) => return answer,
                Err(_) => _ = self.progress.wait(seen, Some(started + until)),
            }
        }
    }

    /// Calls `listener` on the watching thread. It must return at once, and not call the engine.
    pub fn listen(self: &Arc<Self>, news: News, listener: impl Fn() + Send + 'static) -> Listening {
        let id = self.next_listener.fetch_add(1, Ordering::Relaxed);
        self.listeners.lock().insert(id, (news, Box::new(listener)));
        Listening(Arc::downgrade(self), id)
    }

    pub fn announce(&self, news: News) {
        self.progress.raise();
        if news == News::Change {
            self.changes.raise();
        }
        let listeners = self.listeners.lock();
        let is_wanted = |(wanted, _): &&Listener| [news, News::Progress].contains(wanted);
        listeners.values().filter(is_wanted).for_each(|(_, call)| call());
    }

    /// Stops serving, at once and for good, and lets every thread end.
    pub fn stop(&self) {
        self.stopped.store(true, Ordering::SeqCst);
        self.announce(News::Change);
        [&self.progress, &self.jobs, &self.changes].into_iter().for_each(Signal::close);
        self.watcher.wake();
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::SeqCst)
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.0.upgrade().inspect(|shared| drop(shared.listeners.lock().remove(&self.1)));
    }
}
