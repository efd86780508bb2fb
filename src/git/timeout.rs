//! How long a sync waits for a lock or another program, and what ends the wait early.

use std::fmt;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use doss_engine::vault::{LOCAL, Vault};
use rustix::fs::FlockOperation;

/// Locked by a sync of the owner's while it waits, so that one in the background gives way.
pub const WANTED: &str = "sync.wanted";

/// A sync in the background that is quicker than this finishes before the owner's begins.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prompts {
    /// It may ask on the terminal, as ssh does for a passphrase.
    Allowed,
    Never,
}

#[derive(Clone)]
pub struct Timeout {
    /// For each program that is run.
    pub each: Duration,
    pub prompts: Prompts,
    /// Whether a sync in the background gives way to this one.
    pub goes_first: bool,
    /// For the sync as a whole.
    total: Duration,
    started: Instant,
    /// For a sync in the background: its vault, and whether its process wants it to end.
    background: Option<(Vault, Arc<AtomicBool>)>,
}

/// A sync in the background was ended early, which is no failure.
#[derive(Debug)]
pub struct Interrupted;

impl Timeout {
    pub fn new(each: Duration, prompts: Prompts) -> Self {
        let (total, started) = (Duration::MAX, Instant::now());
        Self { each, prompts, goes_first: false, total, started, background: None }
    }

    /// For a command whose owner waits, and can answer git's questions.
    pub fn attended() -> Self {
        Self::new(Duration::from_secs(600), Prompts::Allowed).going_first()
    }

    pub fn going_first(self) -> Self {
        Self { goes_first: true, ..self }
    }

    pub fn in_all(self, total: Duration) -> Self {
        Self { total, ..self }
    }

    /// Also ends once `stop` is set, or a sync of the owner's waits for this one.
    pub fn in_background(self, vault: &Vault, stop: &Arc<AtomicBool>) -> Self {
        Self { background: Some((vault.clone(), stop.clone())), ..self }
    }

    /// The same, for a program that should be quick and ask nothing.
    pub fn at_most(&self, seconds: u64) -> Self {
        let each = self.each.min(Duration::from_secs(seconds));
        Self { each, prompts: Prompts::Never, ..self.clone() }
    }

    /// The same, for work on this device, which the remote cannot hold up.
    pub fn for_local_work(&self) -> Self {
        Self { background: self.background.clone(), ..Self::attended() }
    }

    /// Fails if the sync must not wait any longer.
    pub fn check(&self) -> Result<()> {
        let elapsed = self.started.elapsed();
        if let Some((vault, stop)) = &self.background {
            let gives_way = elapsed > GRACE && is_wanted(vault);
            ensure!(!stop.load(Ordering::Relaxed) && !gives_way, Interrupted);
        }
        ensure!(elapsed < self.total, "no answer within {} s", self.total.as_secs());
        Ok(())
    }
}

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the sync was interrupted")
    }
}

impl std::error::Error for Interrupted {}

/// Whether a sync of the owner's waits for the lock.
fn is_wanted(vault: &Vault) -> bool {
    File::open(vault.path().join(LOCAL).join(WANTED)).is_ok_and(|wanted| {
        rustix::fs::flock(wanted, FlockOperation::NonBlockingLockShared).is_err()
    })
}
