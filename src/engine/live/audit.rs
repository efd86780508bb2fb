//! Text on its way out. [`Audited`] is the only kind that a front end can send, and it is made only
//! here, after its read is in the journal (G3).

use std::io;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use doss_gate::decision::Disclosed;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::core::Pending;
use super::shared::Shared;
use super::signal::Signal;
use crate::vault::folder::Folder;
use crate::vault::ledger::{Disclosure, Recorder};

/// How long a read waits for the journal's lock. Others hold it for one write or one rename.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// A fact's text that the gate has granted and the journal has recorded.
#[derive(Clone, Debug)]
pub struct Audited(Disclosed);

/// A fact's text in the owner's own preview. Nothing has recorded it, so it is for no requester.
#[derive(Clone, Debug)]
pub struct Previewed(Disclosed);

/// Whether a session's reads are recorded. Each mode yields text of its own type.
pub trait Mode: private::Sealed + Clone + Send + Sync + 'static {
    type Text: Deref<Target = Disclosed>;
}

/// The mode of every session that serves a requester. There is none without a journal.
#[derive(Clone)]
pub struct Recorded(pub(super) Arc<Audit>);

/// The mode in which the owner looks at what a requester would get.
#[derive(Clone, Copy)]
pub struct Preview;

impl Mode for Recorded {
    type Text = Audited;
}

impl Mode for Preview {
    type Text = Previewed;
}

mod private {
    use super::*;

    pub trait Sealed {
        fn release(&self, shared: &Shared, root: &Folder, read: &Disclosure) -> Released<Self>
        where
            Self: Mode;
    }

    impl Sealed for Recorded {
        fn release(&self, shared: &Shared, root: &Folder, read: &Disclosure) -> Released<Self> {
            record(&self.0, shared, root, read)
        }
    }

    impl Sealed for Preview {
        fn release(&self, _: &Shared, _: &Folder, read: &Disclosure) -> Released<Self> {
            Ok(Ok(Previewed(read.disclosed.clone())))
        }
    }
}

type Released<M> = Result<io::Result<<M as Mode>::Text>, Pending>;

impl Deref for Audited {
    type Target = Disclosed;

    fn deref(&self) -> &Disclosed {
        &self.0
    }
}

impl Deref for Previewed {
    type Target = Disclosed;

    fn deref(&self) -> &Disclosed {
        &self.0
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
        let since = locked.filter(|(_, last)| now - *last < LOCK_TIMEOUT).map_or(now, |it| it.0);
        *locked = Some((since, now));
        (now - since < LOCK_TIMEOUT).then(|| now + (now - since) / 4 + Duration::from_micros(100))
    }
}

/// Never waits: while another process holds the journal's lock, the read is pending.
fn record(
    audit: &Audit,
    shared: &Shared,
    root: &Folder,
    read: &Disclosure,
) -> Result<io::Result<Audited>, Pending> {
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
