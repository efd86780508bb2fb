use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::sync::{self, Occasion, Outcome};
use crate::vault::Vault;

/// Commit what is sound, and exchange it with your other devices
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss sync")]
pub struct Args {
    /// Print nothing when there is nothing to do
    #[arg(long)]
    quiet: bool,
}

pub fn run(args: Args, place: &Path) -> Result<ExitCode> {
    let outcome = sync::sync_restoring_key(&Vault::open(place)?, Occasion::Command)?;
    let faults = outcome.faults().into_iter().map(|fault| say!("{fault}")).count();
    let Outcome { committed, has_remote, exchange, mut warnings, checked } = outcome;
    warnings.extend(checked.iter().flat_map(sync::lost_folder_grants));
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
        (false, true) => say!("✓ up to date with remote"),
        (false, false) if args.quiet => {}
        (false, false) => say!("✓ nothing to sync"),
    }
    Ok(ExitCode::SUCCESS)
}
