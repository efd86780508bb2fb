//! `doss mount --service`, and what the unit that it writes needs of `doss mount`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use doss_engine::live::Engine;
use doss_engine::vault::Vault;
use doss_engine::view::rfc3339;
use jiff::Timestamp;

use super::Args;
use crate::cli::args::when;
use crate::cli::serving::owner_log;
use crate::daemon;
use crate::daemon::Options;
use crate::daemon::mount_point::MountFolder;
use crate::daemon::service::{self, Service};

/// Checks all that the mount would, so that a mistake shows here and not in the journal.
pub fn install(name: &str, args: &Args, vault: &Path, options: &Options) -> Result<ExitCode> {
    ensure!(!args.foreground, "--service and --foreground exclude each other — give one");
    let vault = Vault::open(vault)?;
    args.syncing.schedule(&vault)?;
    let folder = args
        .folder
        .as_deref()
        .context("DIR is missing — name a new or empty folder to mount on")?;
    let service = Service::new(name, vault.path(), &vault.keep_apart(folder)?)?;
    if !service.check()?.is_serving_there {
        MountFolder::check(&vault, folder)?;
    }
    daemon::prerequisites()?;
    let report = Engine::preview(&vault)?.owner().first_report(options.audience.clone()).report;

    if let Some(earlier) = service.install(&flags(args, options.expires))?.replaced {
        say!("replaced the service {name}, which served at {}", earlier.folder.display());
    }
    say!("{}", super::worker::headline(options, &report, &service.folder));
    owner_log::tell_report(&report);
    say!("  log: journalctl --user -u {}", service.unit_name());
    say!("  to remove it: doss unmount --service {name}");
    if !service::is_lingering() {
        tell!(
            "note: it runs only while you are logged in — to have it start at boot, run \
             `loginctl enable-linger`"
        );
    }
    Ok(ExitCode::SUCCESS)
}

/// A `--ttl` becomes an `--until`, so that no later start extends it.
fn flags(args: &Args, expires: Option<Timestamp>) -> Vec<String> {
    let switches =
        [("--all", args.all), ("--preview", args.preview), ("--allow-other", args.allow_other)];
    let switches = switches.into_iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag.into());
    let until = expires.map(|expiry| format!("--until={}", rfc3339(expiry)));
    args.listeners.flags().chain(switches).chain(until).chain(args.syncing.flags()).collect()
}

/// Whether a service manager has started a mount whose time is over, as after a reboot.
pub fn has_expired(args: &Args) -> bool {
    let end = args.until.as_deref().and_then(when::fixed);
    args.foreground && end.is_some_and(|end| end <= Timestamp::now())
}

/// systemd takes an exit before readiness for a failure, and would start the unit again and again.
pub fn report_expiry() -> Result<ExitCode> {
    tell!("--until has passed, so nothing is mounted");
    sd_notify::notify(&[sd_notify::NotifyState::Ready])?;
    Ok(ExitCode::SUCCESS)
}
