//! Text on its way out. [`Audited`] is the only kind that a front end can send, and it is made only
//! here, after its read is in the journal (G3).

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::core::Pending;
use super::shared::Shared;
use super::signal::Signal;
use crate::disclosure::gate::{Disclosed, Offer};
use crate::vault::folder::Folder;
use crate::vault::ledger::{Read, Recorder};

/// How long a read waits for the journal's lock. Others hold it for one write or one rename.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

/// A fact's text that the gate has granted and the journal has recorded.
#[derive(Clone, Debug)]
pub struct Audited(Disclosed);

impl Audited {
    pub fn offer(&self) -> Offer {
        self.0.offer()
    }

    pub fn text(&self) -> &Arc<str> {
        self.0.text()
    }
}

/// A fact's text that the gate has granted and nothing has recorded. Search ranks by it. It cannot
/// be printed, serialized, borrowed as text or turned into a fact.
pub struct Unaudited(pub(super) Disclosed);

impl Unaudited {
    pub(crate) fn offer(&self) -> Offer {
        self.0.offer()
    }

    /// For ranking only. `clippy.toml` forbids every call that does not say why it is allowed.
    pub(crate) fn analyze<T>(&self, analysis: impl FnOnce(&str) -> T) -> T {
        analysis(self.0.text())
    }
}

pub struct Audit {
    recorder: Recorder,
    pub unflushed: Signal,
    is_failing: AtomicBool,
    /// When the journal was first and last found locked, in the current run of attempts.
    locked: Mutex<Option<(Instant, Instant)>>,
}

impl Audit {
    pub fn new(via: &'static str, root: &Folder) -> io::Result<Self> {
        let (unflushed, is_failing, locked) = Default::default();
        Ok(Self {
            recorder: Recorder::new(via, root, Timestamp::now())?,
            unflushed,
            is_failing,
            locked,
        })
    }

    pub fn flush(&self) {
        if let Err(error) = self.recorder.flush() {
            log::error!("the journal cannot be flushed to disk: {error}");
        }
    }

    /// When to try the journal's lock again, whose release raises no event. `None` once it has been
    /// held too long.
    fn next_attempt(&self) -> Option<Instant> {
        let (now, mut locked) = (Instant::now(), self.locked.lock());
        let since = locked.filter(|(_, last)| now - *last < LOCK_PATIENCE).map_or(now, |it| it.0);
        *locked = Some((since, now));
        (now - since < LOCK_PATIENCE).then(|| now + (now - since) / 4 + Duration::from_micros(100))
    }
}

/// Never waits: while another process holds the journal's lock, the read is pending.
pub fn record(shared: &Shared, root: &Folder, read: &Read) -> Result<io::Result<Audited>, Pending> {
    let Some(audit) = shared.audit.get() else { return Ok(Ok(Audited(read.disclosed.clone()))) };
    match audit.recorder.record(root, Timestamp::now(), read, Duration::ZERO) {
        Ok(false) => {}
        Ok(true) => {
            *audit.locked.lock() = None;
            audit.is_failing.store(false, Ordering::Relaxed);
            audit.unflushed.raise();
        }
        Err(error) => {
            let is_locked = error.kind() == io::ErrorKind::WouldBlock;
            if let Some(moment) = is_locked.then(|| audit.next_attempt()).flatten() {
                shared.with_core(|core| core.recheck_at(moment));
                return Err(Pending::Work);
            }
            if !audit.is_failing.swap(true, Ordering::Relaxed) {
                log::error!("reads are refused, because they cannot be recorded: {error}");
            }
            return Ok(Err(error));
        }
    }
    Ok(Ok(Audited(read.disclosed.clone())))
}
