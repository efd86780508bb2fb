use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use doss_engine::live::{Engine, Viewers};
use doss_engine::vault::Vault;

use super::owner_log;
use crate::cli::args::values;
use crate::export::{self, Copy};
use crate::terminal;

/// Copy a person's view into a folder; every fact counts as read, and it goes stale
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss view --for kordi:pedro --out /tmp/pedro --ttl 1h")]
pub struct Args {
    #[command(flatten)]
    listeners: crate::cli::args::audience::Listeners,
    /// A new or empty folder, or an earlier view to replace
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// How long until the manifest says that it has expired
    #[arg(long, value_name = "DURATION", default_value = "30m")]
    ttl: String,
    #[command(flatten)]
    syncing: super::syncing::Args,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Delete the expired views in a folder
    #[command(after_help = "Example:\n  doss view cleanup --dir /tmp")]
    Cleanup {
        /// The folder that holds them [default: the system's temporary folder]
        #[arg(long, value_name = "PARENT")]
        dir: Option<PathBuf>,
    },
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    if let Some(Command::Cleanup { dir }) = args.command {
        let (removed, failures) = export::clean_up(&dir.unwrap_or_else(std::env::temp_dir))?;
        failures.iter().for_each(|failure| tell!("warning: {failure}"));
        say!("removed {removed} expired view(s)");
        return Ok(ExitCode::SUCCESS);
    }
    let vault = Vault::open(vault_path)?;
    let room = args.listeners.room()?;
    let out = args.out.context("--out is missing — name a new or empty folder")?;
    let expires = Some(values::expiry(&args.ttl)?);
    let real = vault.keep_apart(&out)?;
    export::check_place(&real)?;
    let (report, copy) = terminal::with_progress("copying the view", || -> Result<_> {
        let engine = args.syncing.read(&vault, || Engine::start(&vault, "view"))?;
        let report = engine.owner().report(&Viewers::One(room.clone()));
        let copy = Copy::take(&engine.session(room.clone(), expires))?;
        engine.owner().require_open()?;
        let copy = copy.context(
            "the vault keeps changing — try again when it is still, or use `doss mount`",
        )?;
        copy.write(&real).with_context(|| format!("cannot write to {}", out.display()))?;
        Ok((report, copy))
    })?;
    owner_log::tell_report(&report);
    let shown: PathBuf = std::path::absolute(out)?.components().collect();
    say!(
        "view ready: {} ({} fact(s), {} local grant(s))",
        shown.display(),
        copy.facts.len(),
        copy.granted_folders
    );
    if !copy.manifest.blocked.is_empty() {
        say!("warning: {} fact(s) omitted for want of a rough value", copy.manifest.blocked.len());
    }
    Ok(ExitCode::SUCCESS)
}
