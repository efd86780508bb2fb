//! A watched vault, and the threads that keep up with it.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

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
use super::{Owner, Preview, Report, Roster, Session};
use crate::vault::watch::{self, Watcher};
use crate::vault::{Sealed, Vault, devices, ledger};

/// Dropping it ends every session, joins its threads and moves the journal into the ledger.
pub struct Engine {
    shared: Arc<Shared>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Engine {
    /// Fails with [`Sealed`] if the vault may not be served. It reads no fact.
    ///
    /// `via` is the way out that the ledger names. With `None` the vault is not written to,
    /// and only a [`Self::preview`] can read.
    pub fn start(vault: &Vault, via: Option<&'static str>) -> Result<Self> {
        Self::start_with(vault, via, native_watcher(vault)?)
    }

    /// Goes on where a process that died left off. A sealed vault is served as sealed.
    pub fn resume(vault: &Vault, via: Option<&'static str>) -> Result<Self> {
        let engine = Self::watch(vault, native_watcher(vault)?, SealLog::Running(Vec::new()))?;
        engine.record_reads(via)?;
        // It may have died before it flushed its last records.
        engine.shared.audit.get().inspect(|audit| audit.unflushed.raise());
        Ok(engine)
    }

    pub(super) fn start_with(
        vault: &Vault,
        via: Option<&'static str>,
        watcher: Box<dyn Watcher>,
    ) -> Result<Self> {
        let engine = Self::watch(vault, watcher, SealLog::Starting)?;
        // A small vault that cannot be watched in full fails here, and a large one seals later.
        engine.owner().is_small();
        engine.owner().require_open()?;
        engine.record_reads(via)?;
        Ok(engine)
    }

    fn watch(vault: &Vault, watcher: Box<dyn Watcher>, log: SealLog) -> Result<Self> {
        let (alarm, waker) = Alarm::new(watcher.ready().try_clone_to_owned()?)?;
        let disk = Disk::new(vault, watcher).map_err(|cause| Sealed(cause.into()))?;
        let engine =
            Self { shared: Shared::new(vault, disk, waker).into(), threads: Mutex::default() };
        engine.spawn("doss-watch", move |shared| threads::watch(shared, &alarm, log))?;
        engine.spawn("doss-work", |shared| threads::work(shared))?;
        Ok(engine)
    }

    fn record_reads(&self, via: Option<&'static str>) -> Result<()> {
        let Some(via) = via else { return Ok(()) };
        let root = self.shared.vault.root()?;
        let audit = Audit::new(via, &root).with_context(|| {
            format!(
                "reads cannot be recorded in {} — make the vault writable, or look for \
                 yourself with `doss mount --preview`",
                ledger::JOURNALS
            )
        })?;
        self.shared.audit.get_or_init(|| audit);
        self.spawn("doss-flush", |shared| threads::flush(shared))?;
        // Only so that `doss log` can name the device at once. The move makes it if this fails.
        let _ = devices::this_id(self.shared.vault.path(), &root);
        Ok(())
    }

    /// For a requester, or for a room.
    pub fn session(&self, room: impl Into<Room>, expires: Option<Timestamp>) -> Session {
        self.roster(expires).session(room)
    }

    pub fn roster(&self, expires: Option<Timestamp>) -> Roster {
        Roster::new(self.shared.clone(), expires)
    }

    /// The same views with no records, for the owner's own eyes. They end when `roster` does.
    pub fn preview(&self, roster: &Roster) -> Roster<Preview> {
        roster.preview()
    }

    pub fn owner(&self) -> Owner {
        Owner::new(self.shared.clone())
    }

    /// From now on logs each new problem. If `first` is partial, `complete` gets the whole report.
    pub fn keep_reporting(
        &self,
        first: FirstReport,
        complete: impl FnOnce(&Report) + Send + 'static,
    ) -> Result<()> {
        self.spawn("doss-report", |shared| problem_log::run(shared, first, complete))
    }

    /// Drops the engine, and says whether the journal could be moved.
    pub fn close(self) -> Result<()> {
        self.shut_down()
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
        // A thread that panicked has already said so.
        self.threads.lock().drain(..).for_each(|thread| _ = thread.join());
        let Some(audit) = self.shared.audit.get() else { return Ok(()) };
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

impl Drop for Engine {
    fn drop(&mut self) {
        self.shut_down().unwrap_or_else(|error| log::warn!("{error:#}"));
    }
}
