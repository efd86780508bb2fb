//! How long a sync waits for a lock or another program, and what ends the wait early.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use doss_engine::vault::Vault;

use super::lock;
use super::program::Prompts;
use crate::sync::Trigger;

/// A sync in the background that is quicker than this finishes before the owner's begins.
const GRACE: Duration = Duration::from_secs(1);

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

    pub fn of(trigger: Trigger) -> Self {
        let (each, total, prompts) = match trigger {
            Trigger::Command | Trigger::Unverified => (600, u64::MAX, Prompts::Allowed),
            Trigger::Narrowing => (15, 60, Prompts::Allowed),
            // Agents give a hook a minute.
            Trigger::SessionEnd => (25, 55, Prompts::Never),
            Trigger::Background => (120, u64::MAX, Prompts::Never),
            Trigger::Read => (4, 4, Prompts::Never),
        };
        Self {
            goes_first: !matches!(trigger, Trigger::Background | Trigger::Read),
            total: Duration::from_secs(total),
            ..Self::new(Duration::from_secs(each), prompts)
        }
    }

    /// Also ends once `stop` is set, or a sync of the owner's waits for this one.
    pub fn in_background(vault: &Vault, stop: &Arc<AtomicBool>) -> Self {
        Self { background: Some((vault.clone(), stop.clone())), ..Self::of(Trigger::Background) }
    }

    /// The same, for a program that should be quick and ask nothing.
    pub fn at_most(&self, seconds: u64) -> Self {
        let each = self.each.min(Duration::from_secs(seconds));
        Self { each, prompts: Prompts::Never, ..self.clone() }
    }

    /// The same, for work on this device, which the remote cannot hold up.
    pub fn for_local_work(&self) -> Self {
        Self { background: self.background.clone(), ..Self::of(Trigger::Command) }
    }

    /// Fails if the sync must not wait any longer.
    pub fn check(&self) -> Result<()> {
        let elapsed = self.started.elapsed();
        if let Some((vault, stop)) = &self.background {
            let gives_way = elapsed > GRACE && lock::is_wanted(vault);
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
