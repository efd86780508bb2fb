use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use doss_engine::vault::{FACTS, Vault};

use super::update::DryRun;
use crate::cli::reports::diff;
use crate::owner::policy_update::PolicyUpdate;
use crate::owner::update::relocation::{self, Moved};
use crate::terminal;

/// Move a fact or a folder with its rules, so that nobody gains or loses it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss mv work/salary money/salary")]
pub struct Args {
    /// A fact or a folder in self/
    old: String,
    /// Its new name, or a folder to move it into
    new: String,
    #[command(flatten)]
    dry_run: DryRun,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    let update = PolicyUpdate::open(&vault, args.dry_run.dry_run)?;
    let Moved { from, to, notes } = terminal::with_progress("moving", || {
        relocation::relocate(&vault, &update, &args.old, &args.new)
    })?;
    // A move that would change anything was refused.
    say!("{}", diff::NO_CHANGE);
    notes.iter().for_each(|note| say!("note: {note}"));
    let done = if update.is_dry_run() { "dry run: would move" } else { "moved" };
    say!("{done} {FACTS}/{from} to {FACTS}/{to}");
    Ok(ExitCode::SUCCESS)
}
