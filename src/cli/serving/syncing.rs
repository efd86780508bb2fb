//! `--sync-every` and `--max-stale`, for every command that serves.

use anyhow::Result;
use doss_engine::live::Engine;
use doss_engine::vault::Vault;

use crate::sync::follow::{self, FIRST_SYNC, Following, Schedule, stale};
use crate::sync::status;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Follow the remote this often, or `off` [default: git's doss.syncEvery, else 15s]
    #[arg(long, value_name = "DURATION")]
    sync_every: Option<String>,
    /// Seal the view when no sync has succeeded for this long, or `off` [default: git's
    /// doss.maxStale, else 1h with --sync-every, else 1d if another device is active]
    #[arg(long, value_name = "DURATION")]
    max_stale: Option<String>,
}

impl Args {
    pub fn schedule(&self, vault: &Vault) -> Result<Schedule> {
        Schedule::of(vault, self.sync_every.as_deref(), self.max_stale.as_deref())
    }

    /// The flags as they were typed, for another command line.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        [("sync-every", &self.sync_every), ("max-stale", &self.max_stale)]
            .into_iter()
            .filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?)))
    }

    /// Starts the engine of a command that goes on serving.
    pub fn serve(
        &self,
        vault: &Vault,
        start: impl FnOnce() -> Result<Engine>,
    ) -> Result<(Engine, Following)> {
        follow::serve(vault, self.schedule(vault)?, FIRST_SYNC, start)
    }

    /// Starts the engine of a command that reads once, after a pull if the last one is old.
    pub fn read(&self, vault: &Vault, start: impl FnOnce() -> Result<Engine>) -> Result<Engine> {
        let Schedule { every, max_stale } = self.schedule(vault)?;
        if every.is_some_and(|every| follow::catch_up(vault, every).is_err()) {
            // A requester's agent may be reading this, so it gets no details.
            tell!("warning: the vault may be behind its remote — `doss sync` says why");
        }
        let engine = start()?;
        stale::plan_seal(vault, &engine.owner(), max_stale);
        Ok(engine)
    }
}

/// The process that follows the remote for a sandbox, whose own namespace would break ssh. It ends
/// when its input closes.
#[cfg(target_os = "linux")]
pub struct Follower(std::process::Child);

#[cfg(target_os = "linux")]
impl Follower {
    /// Returns after the first sync, or as soon as a server would give up waiting for it.
    pub fn start(vault: &Vault, Schedule { every, .. }: Schedule) -> Result<Option<Self>> {
        use std::io::Read;
        use std::os::unix::process::CommandExt;
        use std::process::{Command, Stdio};

        let Some(every) = every.filter(|_| status::has_remote(vault)) else { return Ok(None) };
        let mut sync = Command::new("/proc/self/exe");
        sync.arg0("doss").args(["sync", &format!("--follow={}ms", every.as_millis().max(1))]);
        sync.env("DOSS_HOME", vault.path()).process_group(0);
        let mut child =
            sync.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        child.stdout.as_mut().map(|ready| ready.read_exact(&mut [0])).transpose()?;
        Ok(Some(Self(child)))
    }
}

#[cfg(target_os = "linux")]
impl Drop for Follower {
    fn drop(&mut self) {
        // Waiting closes its input.
        _ = self.0.wait();
    }
}
