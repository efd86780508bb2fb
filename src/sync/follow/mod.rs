//! Whatever serves a vault follows its remote, so that a revocation arrives by itself.
//!
//! No read waits for any of this: a server syncs on a thread of its own, and a single read gives
//! the remote a few seconds before it begins.

mod schedule;
pub mod stale;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

use anyhow::Result;
use doss_engine::live::{Engine, Listening, Mode};
use doss_engine::vault::Vault;

use super::{SyncRun, Trigger, last_success, status};
use crate::git::timeout::{Interrupted, Timeout};

pub use schedule::{MaxStale, Schedule};

/// How long a server waits for its first sync before it serves what it has.
pub const FIRST_SYNC: Duration = Duration::from_secs(5);
/// When a server or a read last tried the remote, so that the others need not.
const LAST_ATTEMPT: &str = "local/sync.tried";

/// Keep it for as long as the engine serves.
pub struct Following {
    _threads: [Option<Repeating>; 2],
    _listening: Listening,
}

/// A thread that repeats a job. Dropping it ends a wait for the remote, and lets a change to the
/// vault finish.
pub struct Repeating {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

/// Starts a server's engine once the first sync has ended, or after `first_sync`.
pub fn serve<M: Mode>(
    vault: &Vault,
    schedule: Schedule,
    first_sync: Duration,
    start: impl FnOnce() -> Result<Engine<M>>,
) -> Result<(Engine<M>, Following)> {
    let syncing = schedule.every.and_then(|every| keep_syncing(vault, every, first_sync));
    let engine = start()?;
    let sealing = stale::keep_sealing(vault, engine.owner(), schedule.max_stale);
    // Without a remote both sleep, until one is added.
    let threads = [&syncing, &sealing].into_iter().flatten().filter_map(|it| it.thread.as_ref());
    let threads = Vec::from_iter(threads.map(|it| it.thread().clone()));
    let wake = move || threads.iter().for_each(Thread::unpark);
    let _listening = engine.owner().on_git_settings(wake.clone());
    // For one that was added before there was a listener.
    wake();
    Ok((engine, Following { _threads: [syncing, sealing], _listening }))
}

/// Syncs now, and again `every` after each one, whenever the vault has a remote.
pub fn keep_syncing(vault: &Vault, every: Duration, first_sync: Duration) -> Option<Repeating> {
    let (ended, first) = mpsc::channel();
    let (mut ended, mut report, own) = (Some(ended), LastLogged::default(), vault.clone());
    let repeating = Repeating::start(vault, "doss-sync", move |stop| {
        let lately = (every / 3).min(FIRST_SYNC);
        let has_remote = status::has_remote(&own);
        if has_remote && (ended.is_some() || !was_tried_within(&own, lately)) {
            report.tell(super::run_within(
                &own,
                Trigger::Background,
                Timeout::of(Trigger::Background).in_background(&own, stop),
            ));
            note_attempt(&own);
        }
        ended.take().map(|ended| ended.send(()));
        if has_remote { every } else { Duration::MAX }
    });
    _ = first.recv_timeout(first_sync);
    repeating
}

/// Brings in what the remote has, unless it was tried within `lately`. It sends nothing of the
/// vault's.
pub fn catch_up(vault: &Vault, lately: Duration) -> Result<()> {
    if !status::has_remote(vault) || was_tried_within(vault, lately) {
        return Ok(());
    }
    let pulled = SyncRun::begin(vault, Trigger::Read).and_then(|mut session| session.exchange());
    note_attempt(vault);
    pulled
}

fn was_tried_within(vault: &Vault, lately: Duration) -> bool {
    [LAST_ATTEMPT, last_success::LAST_SUCCESS].iter().any(|path| {
        let tried = vault.path().join(path).metadata().and_then(|file| file.modified());
        tried.is_ok_and(|tried| tried.elapsed().is_ok_and(|elapsed| elapsed < lately))
    })
}

/// If it cannot be noted, the next one tries sooner.
fn note_attempt(vault: &Vault) {
    _ = vault.root().map(|root| root.replace(LAST_ATTEMPT, b""));
}

/// What the log was last told, so that it hears only of changes.
#[derive(Default)]
struct LastLogged {
    failure: Option<String>,
    warnings: Vec<String>,
}

impl LastLogged {
    fn tell(&mut self, outcome: Result<super::Outcome>) {
        let synced = outcome.and_then(|outcome| {
            let new = outcome.warnings.iter().filter(|it| !self.warnings.contains(*it));
            new.for_each(|warning| log::warn!("sync: {warning}"));
            self.warnings = outcome.warnings;
            outcome.exchange
        });
        let failure = match synced {
            Err(error) if error.is::<Interrupted>() => return,
            synced => synced.err().map(|error| format!("{error:#}")),
        };
        match &failure {
            _ if failure == self.failure => {}
            Some(why) => log::warn!("sync failed: {why}"),
            None => log::info!("sync succeeds again"),
        }
        self.failure = failure;
    }
}

impl Repeating {
    /// `job` returns how long to pause before its next run. A vault outside git needs no thread.
    fn start(
        vault: &Vault,
        name: &str,
        mut job: impl FnMut(&Arc<AtomicBool>) -> Duration + Send + 'static,
    ) -> Option<Self> {
        doss_engine::vault::git::folder(vault.path())?;
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        let repeat = move || {
            while !stopped.load(Ordering::Relaxed) {
                let pause = job(&stopped);
                // The job may have used up the wake-up.
                if !stopped.load(Ordering::Relaxed) {
                    thread::park_timeout(pause);
                }
            }
        };
        let thread = thread::Builder::new().name(name.into()).spawn(repeat);
        Some(Self { stop, thread: Some(thread.expect("a thread can be started")) })
    }
}

impl Drop for Repeating {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            _ = thread.join();
        }
    }
}
