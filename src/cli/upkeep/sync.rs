use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use doss_engine::lint::exposure;
use doss_engine::vault::Vault;

use crate::sync::{self, Occasion, Outcome};

/// Commit what is sound, and exchange it with your other devices
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss sync")]
pub struct Args {
    /// Print nothing when there is nothing to do
    #[arg(long)]
    quiet: bool,
    /// Do not run the vault's pre-commit hook
    #[arg(long)]
    no_verify: bool,
}

pub fn run(args: Args, place: &Path) -> Result<ExitCode> {
    let occasion = if args.no_verify { Occasion::Unverified } else { Occasion::Command };
    let outcome = sync::sync_restoring_key(&Vault::open(place)?, occasion)?;
    let faults = outcome.faults().into_iter().map(|fault| say!("{fault}")).count();
    let Outcome { committed, has_remote, left_behind, exchange, mut warnings, checked } = outcome;
    warnings.extend(checked.iter().flat_map(sync::lost_folder_grants));
    warnings.extend(checked.and_then(|checked| exposure::possible_leaks(&checked.problems)));
    let synced = exchange.and_then(|()| {
        ensure!(faults == 0, "{faults} problem(s) found — changes to those files stay on this device until mended; the rest is synced");
        Ok(())
    });
    // After a failure the first words on standard error are its own.
    for warning in warnings {
        if synced.is_ok() { tell!("warning: {warning}") } else { say!("warning: {warning}") }
    }
    synced?;
    match (committed, has_remote) {
        (true, true) => say!("✓ synced (committed + pushed)"),
        (true, false) => say!("✓ committed (local only: the vault has no remote)"),
        (false, _) if left_behind > 0 => {
            say!("✓ synced, but for {left_behind} file(s) named above")
        }
        (false, true) => say!("✓ up to date with remote"),
        (false, false) if args.quiet => {}
        (false, false) => say!("✓ nothing to sync"),
    }
    Ok(ExitCode::SUCCESS)
}
