#[cfg(target_os = "linux")]
mod service;
#[cfg(target_os = "linux")]
mod worker;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

/// Serve a person's view as a live, read-only filesystem
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  doss mount --for kordi:pedro ~/pedro\n  doss mount --all --ttl 8h ~/views\n  doss mount --service pedro --for kordi:pedro ~/views/pedro/view"
)]
pub struct Args {
    #[command(flatten)]
    listeners: crate::cli::args::audience::Listeners,
    /// Serve every member of every group, each at DIR/<platform>/<id>
    #[arg(long)]
    all: bool,
    /// Look for yourself: record nothing, and let in only your own user
    #[arg(long)]
    preview: bool,
    /// End the mount after this long, as in 30m or 8h
    #[arg(long, value_name = "DURATION")]
    ttl: Option<String>,
    /// End the mount at this time, as in 2027-01-31 or "2027-01-31 09:00"
    #[arg(long, value_name = "WHEN")]
    until: Option<String>,
    #[command(flatten)]
    syncing: super::syncing::Args,
    /// Let in other users, such as a container's
    #[arg(long)]
    allow_other: bool,
    /// Stay in the foreground, log to standard error, and unmount on SIGINT or SIGTERM
    #[arg(long)]
    foreground: bool,
    /// Have systemd keep the mount under this name, and bring it back after a reboot
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// A new or empty folder
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

#[cfg(not(target_os = "linux"))]
pub fn run(_: Args, _: &Path) -> Result<ExitCode> {
    anyhow::bail!("mounting needs Linux — use `doss view` or `doss mcp` here")
}

#[cfg(target_os = "linux")]
pub use linux::run;

#[cfg(target_os = "linux")]
mod linux {
    use anyhow::{Context, bail, ensure};
    use doss_engine::live::Viewers;
    use doss_engine::vault::Vault;
    use jiff::Timestamp;

    use super::{Args, ExitCode, Path, Result, service, worker};
    use crate::cli::args::values;
    use crate::cli::serving::owner_log;
    use crate::daemon::detach::{self, Detached};
    use crate::daemon::keeper::Keeper;
    use crate::daemon::mount_point::{self, MountFolder};
    use crate::daemon::worker::Worker;
    use crate::daemon::{self, Options};
    use crate::owner::review::news;
    use crate::sys;

    pub fn run(args: Args, vault: &Path) -> Result<ExitCode> {
        sys::share_one_heap();
        if let Some(started) = Worker::begin()? {
            return worker::run(started, &args);
        }
        let options = || options(&args, values::end(args.ttl.as_deref(), args.until.as_deref())?);
        if let Some(name) = &args.service {
            return service::install(name, &args, vault, &options()?);
        }
        if service::has_expired(&args) {
            return service::report_expiry();
        }
        let detached = Detached::begin();
        if detached.is_none() && !args.foreground {
            let code = detach::relaunch()?;
            if code == ExitCode::SUCCESS {
                tell_what_waits(vault);
            }
            return Ok(code);
        }
        let (vault, options) = (Vault::open(vault)?, options()?);
        args.syncing.schedule(&vault)?;
        let folder = args
            .folder
            .as_deref()
            .context("DIR is missing — name a new or empty folder to mount on")?;
        daemon::prerequisites()?;
        let place = MountFolder::check(&vault, folder)?;
        owner_log::enable();
        let Some(keeper) = Keeper::start(&vault, &place, &options, detached.as_ref())? else {
            return Ok(ExitCode::FAILURE);
        };
        if args.allow_other && place.is_open_to_all() {
            tell!(
                "warning: any local user can read this view — mount it beneath a folder of mode 0700"
            );
        }
        if mount_point::is_remote(&vault) {
            tell!(
                "warning: the vault is on a network filesystem — a change made elsewhere is noticed only when a file is opened"
            );
        }
        if args.foreground {
            tell_what_waits(vault.path());
        }
        keeper.serve(detached).map(|()| ExitCode::SUCCESS)
    }

    fn tell_what_waits(vault: &Path) {
        let line = Vault::open(vault).ok().and_then(|vault| news::at_a_glance(&vault));
        line.inspect(|line| tell!("{line}"));
    }

    pub fn options(args: &Args, expires: Option<Timestamp>) -> Result<Options> {
        let audience = match (args.all, args.listeners.is_empty()) {
            (true, false) => bail!("--all and --for exclude each other — give one"),
            (true, true) => Viewers::Everyone,
            (false, _) => Viewers::One(args.listeners.room()?),
        };
        ensure!(
            !(args.preview && args.allow_other),
            "--preview records nothing, so it is for your own user only — drop --allow-other"
        );
        Ok(Options { audience, expires, preview: args.preview, allow_other: args.allow_other })
    }
}
