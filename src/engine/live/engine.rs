//! A watched vault, and the threads that keep up with it.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use doss_gate::requester::Room;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::alarm::Alarm;
use super::audit::Audit;
use super::disk::Disk;
use super::problem_log::{self, FirstReport};
use super::shared::Shared;
use super::threads::{self, SealLog};
use super::{Mode, Owner, Preview, Recorded, Report, Roster, Session};
use crate::vault::watch::{self, Watcher};
use crate::vault::{Sealed, Vault, devices, ledger};

/// How long the first readers of a large vault have it to themselves.
const HEAD_START: Duration = Duration::from_secs(10);

/// Dropping it ends every session, joins its threads and moves the journal into the ledger.
pub struct Engine<M = Recorded> {
    running: Running,
    mode: M,
}

struct Running {
    shared: Arc<Shared>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    audit: Option<Arc<Audit>>,
    is_resumed: bool,
}

impl Engine {
    /// Fails with [`Sealed`] if the vault may not be served. `via` is the way out that the ledger
    /// names.
    pub fn start(vault: &Vault, via: &'static str) -> Result<Self> {
        Engine::preview(vault)?.record(via)
    }
}

impl Engine<Preview> {
    /// The same views with no records, for the owner's own eyes.
    pub fn preview(vault: &Vault) -> Result<Self> {
        Self::preview_with(vault, native_watcher(vault)?)
    }

    pub(super) fn preview_with(vault: &Vault, watcher: Box<dyn Watcher>) -> Result<Self> {
        let engine = Self::watch(vault, watcher, SealLog::Starting)?;
        // A small vault that cannot be watched in full fails here, and a large one seals later.
        let is_small = engine.owner().is_small();
        engine.owner().require_open()?;
        engine.running.keep_looking(is_small)?;
        Ok(engine)
    }

    /// Goes on where a process that died left off. A sealed vault is served as sealed.
    pub fn resume(vault: &Vault) -> Result<Self> {
        let mut engine = Self::watch(vault, native_watcher(vault)?, SealLog::Running(Vec::new()))?;
        engine.running.is_resumed = true;
        engine.running.keep_looking(false)?;
        Ok(engine)
    }

    fn watch(vault: &Vault, watcher: Box<dyn Watcher>, log: SealLog) -> Result<Self> {
        let (alarm, waker) = Alarm::new(watcher.ready().try_clone_to_owned()?)?;
        let disk = Disk::new(vault, watcher).map_err(|cause| Sealed(cause.into()))?;
        let shared = Shared::new(vault, disk, waker).into();
        let running = Running { shared, threads: Mutex::default(), audit: None, is_resumed: false };
        running.spawn("doss-watch", move |shared| threads::watch(shared, &alarm, log))?;
        running.spawn("doss-work", |shared| threads::work(shared))?;
        Ok(Self { running, mode: Preview })
    }

    /// Opens the journal, without which no session can serve a requester.
    pub fn record(self, via: &'static str) -> Result<Engine> {
        let mut running = self.running;
        let root = running.shared.vault.root()?;
        let audit = Arc::new(Audit::new(via, &root).with_context(|| {
            format!(
                "reads cannot be recorded in {} — make the vault writable, or look for \
                 yourself with `doss mount --preview`",
                ledger::JOURNALS
            )
        })?);
        let mode = Recorded(running.audit.insert(audit.clone()).clone());
        if running.is_resumed {
            // The last process may have died before it flushed its last records.
            audit.unflushed.raise();
        }
        running.spawn("doss-flush", move |_| threads::flush(&audit))?;
        // Only so that `doss log` can name the device at once. The move makes it if this fails.
        let _ = devices::this_id(running.shared.vault.path(), &root);
        Ok(Engine { running, mode })
    }
}

impl<M: Mode> Engine<M> {
    /// For a requester, or for a room.
    pub fn session(&self, room: impl Into<Room>, expires: Option<Timestamp>) -> Session<M> {
        self.roster(expires).session(room)
    }

    pub fn roster(&self, expires: Option<Timestamp>) -> Roster<M> {
        Roster::new(self.running.shared.clone(), expires, self.mode.clone())
    }

    pub fn owner(&self) -> Owner {
        Owner::new(self.running.shared.clone())
    }

    /// From now on logs each new problem. If `first` is partial, `complete` gets the whole report.
    pub fn keep_reporting(
        &self,
        first: FirstReport,
        complete: impl FnOnce(&Report) + Send + 'static,
    ) -> Result<()> {
        self.running.spawn("doss-report", |shared| problem_log::run(shared, first, complete))
    }

    /// Drops the engine, and says whether the journal could be moved.
    pub fn close(self) -> Result<()> {
        self.running.shut_down()
    }
}

impl Running {
    /// Learns the uncommitted texts, which holds rest on: those that are there, `at_once` or after
    /// a while, and then each as it is saved.
    fn keep_looking(&self, at_once: bool) -> Result<()> {
        let evidence = at_once.then(|| self.shared.evidence()).flatten();
        let all_at = evidence.is_none().then(|| Instant::now() + HEAD_START);
        evidence.inspect(|(evidence, policy)| evidence.look_at_all(policy, &|| false));
        self.spawn("doss-look", move |shared| threads::look(shared, all_at))
    }

    fn spawn(&self, name: &str, run: impl FnOnce(&Arc<Shared>) + Send + 'static) -> Result<()> {
        let shared = self.shared.clone();
        let thread = thread::Builder::new().name(name.into()).spawn(move || run(&shared));
        self.threads.lock().push(thread.context("cannot start a thread")?);
        Ok(())
    }

    fn shut_down(&self) -> Result<()> {
        if self.shared.is_stopped() {
            return Ok(());
        }
        self.shared.stop();
        self.audit.as_ref().inspect(|audit| audit.unflushed.close());
        // A thread that panicked has already said so.
        self.threads.lock().drain(..).for_each(|thread| _ = thread.join());
        let Some(audit) = &self.audit else { return Ok(()) };
        audit.flush();
        // A vault that is gone has taken its journal with it.
        match Vault::exists_at(self.shared.vault.path()) {
            true => ledger::settle(&self.shared.vault),
            false => Ok(()),
        }
    }
}

fn native_watcher(vault: &Vault) -> Result<Box<dyn Watcher>, Sealed> {
    watch::native(vault.path()).map_err(|cause| Sealed(cause.into()))
}

impl Drop for Running {
    fn drop(&mut self) {
        self.shut_down().unwrap_or_else(|error| log::warn!("{error:#}"));
    }
}
