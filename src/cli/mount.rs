#[cfg(target_os = "linux")]
mod service;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;

/// Serve a requester's view as a live, read-only filesystem
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  doss mount --for kordi:pedro /mnt/pedro\n  doss mount --all --ttl 8h ~/views\n  doss mount --service pedro --for kordi:pedro ~/views/pedro/view"
)]
pub struct Args {
    #[command(flatten)]
    listeners: super::audience::Listeners,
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

    use super::{Args, ExitCode, Path, Result, service};
    use crate::cli::{owner_log, syncing, values};
    use crate::disclosure::view::rfc3339;
    use crate::live::{Audience, Report};
    use crate::serve::fuse::daemon::{Daemon, Options};
    use crate::serve::fuse::detach::{self, Detached};
    use crate::serve::fuse::{self, mount_point, mount_point::MountFolder};
    use crate::vault::Vault;
    use crate::{sys, terminal};

    pub fn run(args: Args, vault: &Path) -> Result<ExitCode> {
        if let Some(name) = &args.service {
            return service::install(name, &args, vault, options(&args)?.expires);
        }
        if service::has_expired(&args) {
            return service::report_expiry();
        }
        let detached = Detached::begin();
        if detached.is_none() && !args.foreground {
            return detach::relaunch();
        }
        sys::share_one_heap();
        let vault = Vault::open(vault)?;
        let (options, schedule) = (options(&args)?, args.syncing.schedule()?);
        let folder = args
            .folder
            .as_deref()
            .context("DIR is missing — name a new or empty folder to mount on")?;
        fuse::prerequisites()?;
        let place = MountFolder::check(&vault, folder)?;
        owner_log::enable();
        let start = || -> Result<_> {
            let via = (!options.preview).then_some("mount");
            let (engine, syncing) = syncing::start_engine(&vault, via, schedule)?;
            let first = engine.owner().first_report(options.audience.clone());
            Ok((engine, syncing, first))
        };
        let (engine, _syncing, first) = terminal::with_progress("reading the vault", start)?;
        let log = detached.as_ref().map(|detached| detached.open_log(place.path())).transpose()?;
        let log_path = log.as_ref().map(|(path, _)| path.clone());
        let daemon = Daemon::start(&vault, &engine, &place, &options, log_path)?;
        let headline = headline(&options, &first.report, place.path());
        say!("{headline}");
        owner_log::tell_report(&first.report);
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
        if let Some((detached, (_, log))) = detached.zip(log) {
            if let Err(error) = detached.ready(&log) {
                return daemon.end(engine).and(Err(error));
            }
            log::info!("{headline}");
            owner_log::tell_report(&first.report);
        }
        let counted = |report: &Report| {
            log::info!("counted: serving {}", count(report));
            owner_log::tell_problems(report);
        };
        if let Err(error) = engine.keep_reporting(first, counted) {
            return daemon.end(engine).and(Err(error));
        }
        daemon.serve(engine).map(|()| ExitCode::SUCCESS)
    }

    fn options(args: &Args) -> Result<Options> {
        let audience = match (args.all, args.listeners.is_empty()) {
            (true, false) => bail!("--all and --for exclude each other — give one"),
            (true, true) => Audience::Everyone,
            (false, _) => Audience::One(args.listeners.room()?),
        };
        ensure!(
            !(args.preview && args.allow_other),
            "--preview records nothing, so it is for your own user only — drop --allow-other"
        );
        let expires = values::end(args.ttl.as_deref(), args.until.as_deref())?;
        Ok(Options { audience, expires, preview: args.preview, allow_other: args.allow_other })
    }

    fn headline(options: &Options, report: &Report, path: &Path) -> String {
        let to = match &options.audience {
            Audience::One(room) => room.to_string(),
            Audience::Everyone => format!("{} requester(s)", report.requesters),
        };
        let until =
            options.expires.map_or(String::new(), |expiry| format!(" until {}", rfc3339(expiry)));
        let recording = match options.preview {
            false => "reads are recorded (to look for yourself, use --preview)",
            true => "this is a preview, so nothing is recorded",
        };
        let path = path.display();
        format!("serving {} to {to} at {path}{until}; {recording}", count(report))
    }

    fn count(report: &Report) -> String {
        match report {
            Report { is_partial: true, .. } => {
                "a large vault (the count follows in the log)".into()
            }
            Report { served, withheld: 0, .. } => format!("{served} fact(s)"),
            Report { served, withheld, .. } => format!("{served} fact(s) ({withheld} withheld)"),
        }
    }
}
