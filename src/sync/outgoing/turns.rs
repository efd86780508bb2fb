//! Lets a slow device push between the pushes of a busy one.
//!
//! A push fails if the remote has moved since the fetch, so the device with less latency would
//! always win. One that has lost puts up a signal, and the others wait until it is gone. No clock
//! is trusted: whoever has waited too long for a signal takes it down.

use std::time::{Duration, Instant};

use anyhow::Result;
use doss_engine::vault::devices;
use git2::Oid;

use crate::git::repo::{Repo, Upstream};
use crate::sync::remote::mirrors::{self, Update, WAITING};
use crate::sync::remote::network;
use crate::sync::{SyncRun, Trigger};

const POLL: Duration = Duration::from_millis(300);

/// The updates that take down this device's signal, and those of the others.
pub fn signals(repo: &Repo, upstream: &Upstream) -> Result<(Vec<Update>, Vec<Update>)> {
    let this = devices::known_id(repo.vault.path(), &repo.root).map(|id| name(&id));
    let all = mirrors::below(repo, upstream, &name(""))?.into_iter();
    let removals = all.map(|(id, from)| Update { name: name(&id), from: Some(from), to: None });
    Ok(removals.partition(|update| Some(&update.name) == this.as_ref()))
}

fn name(device: &str) -> String {
    format!("{WAITING}{device}")
}

impl SyncRun {
    /// Asks the other devices to wait. False if it has already, or the remote takes no signal.
    pub(in crate::sync) fn ask_for_turn(&self, upstream: &Upstream) -> Result<bool> {
        let repo = &self.repo;
        if !signals(repo, upstream)?.0.is_empty() {
            return Ok(false);
        }
        let name = name(&devices::this_id(repo.vault.path(), &repo.root)?);
        let signal = Update { name, from: None, to: Some(repo.write_signal("waiting to push")?) };
        Ok(network::push(repo, upstream, &[signal], &self.timeout).is_ok())
    }

    /// Goes on pulling while another device asks for its turn. Returns the tip that it merged last.
    pub(in crate::sync) fn wait_for_turn(
        &mut self,
        upstream: &Upstream,
        mut theirs: Option<Oid>,
    ) -> Result<Option<Oid>> {
        let longest = match self.trigger {
            Trigger::Narrowing => return Ok(theirs),
            Trigger::SessionEnd => Duration::from_secs(10),
            _ => Duration::from_secs(30),
        };
        let started = Instant::now();
        loop {
            let (own, others) = signals(&self.repo, upstream)?;
            if others.is_empty() || !own.is_empty() {
                return Ok(theirs);
            }
            if started.elapsed() > longest {
                // If its device is still at work, it puts the signal up again.
                _ = network::push(&self.repo, upstream, &others, &self.timeout);
                return Ok(theirs);
            }
            std::thread::sleep(POLL);
            theirs = self.pull(upstream)?;
        }
    }
}
