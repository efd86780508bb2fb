//! `--sync-every` and `--max-stale`, for every command that goes on serving.

use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::{Result, ensure};
use doss_engine::live::{Engine, Owner};
use doss_engine::vault::Vault;

use crate::cli::args::values;
use crate::sync::periodic;

/// How long a command waits for its first sync before it serves what it has.
const FIRST_SYNC: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Sync this often, as in 1m: fetch what other devices changed, and send out the ledger and
    /// requests
    #[arg(long, value_name = "DURATION")]
    sync_every: Option<String>,
    /// With --sync-every, seal the view when no sync has succeeded for this long [default: 1h]
    #[arg(long, value_name = "DURATION")]
    max_stale: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Schedule {
    every: Duration,
    max_stale: Duration,
}

impl Args {
    pub fn schedule(&self) -> Result<Option<Schedule>> {
        let Some(every) = &self.sync_every else {
            ensure!(
                self.max_stale.is_none(),
                "--max-stale needs --sync-every — add it, as in --sync-every 1m"
            );
            return Ok(None);
        };
        let every = values::duration("--sync-every", every)?;
        let max_stale = values::duration("--max-stale", self.max_stale.as_deref().unwrap_or("1h"))?;
        ensure!(
            every <= max_stale,
            "the view would seal between syncs — make --max-stale longer than --sync-every"
        );
        Ok(Some(Schedule { every, max_stale }))
    }

    /// The flags as they were typed, for another command line.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        [("sync-every", &self.sync_every), ("max-stale", &self.max_stale)]
            .into_iter()
            .filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?)))
    }

    /// For a command that takes requests, which the owner may expect on another device.
    pub fn note_unsent_requests(&self, vault: &Vault) {
        if self.sync_every.is_none() && periodic::has_remote(vault) {
            tell!(
                "note: requests stay on this device until the next `doss sync` — add \
                 --sync-every 1m to send them as they come"
            );
        }
    }
}

/// Starts an engine after the first sync, and seals it whenever the vault is stale. Keep the second
/// result until the process exits.
pub fn start_engine(
    vault: &Vault,
    via: Option<&'static str>,
    schedule: Option<Schedule>,
) -> Result<(Engine, Option<periodic::Running>)> {
    with_syncing(vault, schedule, FIRST_SYNC, || Engine::start(vault, via))
}

/// Like [`start_engine`], but waits up to `first_sync` before it calls `start`.
pub fn with_syncing(
    vault: &Vault,
    schedule: Option<Schedule>,
    first_sync: Duration,
    start: impl FnOnce() -> Result<Engine>,
) -> Result<(Engine, Option<periodic::Running>)> {
    let Some(Schedule { every, max_stale }) = schedule else { return Ok((start()?, None)) };
    let (running, rounds) = periodic::start(vault, every)?;
    let _ = rounds.recv_timeout(first_sync);
    let engine = start()?;
    seal_when_stale(vault, engine.owner(), rounds, max_stale);
    Ok((engine, Some(running)))
}

fn seal_when_stale(vault: &Vault, owner: Owner, rounds: Receiver<()>, max_stale: Duration) {
    let vault = vault.clone();
    let plan_seal = move || {
        let (moment, cause) = periodic::stale_from(&vault, max_stale);
        owner.seal_at(moment, cause);
    };
    plan_seal();
    std::thread::spawn(move || rounds.iter().for_each(|()| plan_seal()));
}
