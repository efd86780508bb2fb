//! How often a server syncs, and how long it serves without success.

use std::time::Duration;

use anyhow::{Result, ensure};
use doss_engine::vault::{Vault, git};

use crate::sync::status;
use crate::when;

const EVERY: Duration = Duration::from_secs(15);
pub(super) const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// For whoever gives `--sync-every` alone.
const HOUR: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Copy)]
pub struct Schedule {
    /// `None` if following is off.
    pub every: Option<Duration>,
    pub max_stale: MaxStale,
}

#[derive(Clone, Copy)]
pub enum MaxStale {
    Off,
    /// A day, while another device is active.
    Default,
    After(Duration),
}

impl Schedule {
    /// By `--sync-every` and `--max-stale`, or else by the vault's git configuration.
    pub fn of(vault: &Vault, every: Option<&str>, max_stale: Option<&str>) -> Result<Self> {
        let (every, max_stale) = (parse("--sync-every", every)?, parse("--max-stale", max_stale)?);
        ensure!(
            every.flatten().or(max_stale.flatten()).is_none() || status::has_remote(vault),
            "the vault has no remote to sync with, so --sync-every and --max-stale cannot work — \
             add one with `git remote add origin URL`"
        );
        let config = git::config(vault.path());
        let or_configured = |given: Option<Option<Duration>>, key| match given {
            None => parse(key, config.as_ref().and_then(|it| it.get_string(key).ok()).as_deref()),
            given => Ok(given),
        };
        let max_stale = match or_configured(max_stale, "doss.maxStale")? {
            Some(Some(limit)) => MaxStale::After(limit),
            Some(None) => MaxStale::Off,
            None if every.flatten().is_some() => MaxStale::After(HOUR),
            None => MaxStale::Default,
        };
        let limit = match max_stale {
            MaxStale::After(limit) => limit,
            MaxStale::Default => DAY,
            MaxStale::Off => Duration::MAX,
        };
        let every = or_configured(every, "doss.syncEvery")?.unwrap_or(Some(EVERY.min(limit / 4)));
        ensure!(
            every.is_none_or(|every| every <= limit),
            "the view would seal between syncs — make --max-stale longer than --sync-every"
        );
        Ok(Self { every, max_stale })
    }
}

/// The outer `None` is no setting, and the inner one is `off`.
fn parse(name: &str, typed: Option<&str>) -> Result<Option<Option<Duration>>> {
    let read = |typed: &str| match typed.trim().eq_ignore_ascii_case("off") {
        true => Ok(None),
        false => when::duration(name, typed).map(Some),
    };
    typed.map(read).transpose()
}
