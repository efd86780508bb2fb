use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use doss_engine::vault::Vault;

use crate::owner::review::news;
use crate::sync::device::key_restore;
use crate::sync::{Outcome, Trigger, follow};
use crate::when;

const MOST_SHOWN: usize = 10;

/// Commit your changes, and exchange them with your other devices
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss sync")]
pub struct Args {
    /// Print nothing when there is nothing to do
    #[arg(long)]
    quiet: bool,
    /// Do not run the vault's pre-commit hook
    #[arg(long)]
    no_verify: bool,
    /// Sync this often as a server does, until standard input closes. For `doss run`
    #[arg(long, hide = true, value_name = "DURATION")]
    follow: Option<String>,
}

pub fn run(args: Args, place: &Path) -> Result<ExitCode> {
    if let Some(every) = &args.follow {
        return follow(&Vault::open(place)?, every);
    }
    let trigger = if args.no_verify { Trigger::Unverified } else { Trigger::Command };
    let vault = Vault::open(place)?;
    let outcome = key_restore::sync_restoring_key(&vault, trigger)?;
    let faults = outcome.blocking.iter().map(|fault| say!("{fault}")).count();
    let withheld = Vec::from_iter(
        outcome.faults().into_iter().filter(|it| outcome.blocking.binary_search(it).is_err()),
    );
    withheld.iter().take(MOST_SHOWN).for_each(|fault| say!("{fault}"));
    if !withheld.is_empty() {
        say!(
            "{} problem(s) in files that are backed up all the same — see `doss review`",
            withheld.len()
        );
    }
    let warnings = outcome.all_warnings();
    let Outcome { committed, has_remote, left_behind, exchange, checked, .. } = outcome;
    let news = checked.map(|checked| news::after_sync(&vault, checked)).unwrap_or_default();
    let synced = exchange.and_then(|()| {
        ensure!(faults == 0, "{faults} problem(s) found — changes to those files stay on this device until mended; the rest is synced");
        Ok(())
    });
    // After a failure the first words on standard error are its own.
    let warnings = warnings.iter().map(|warning| format!("warning: {warning}"));
    for line in warnings.chain(news.lines.into_iter().filter(|_| news.is_new || !args.quiet)) {
        if synced.is_ok() { tell!("{line}") } else { say!("{line}") }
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

fn follow(vault: &Vault, every: &str) -> Result<ExitCode> {
    let _syncing =
        follow::keep_syncing(vault, when::duration("--follow", every)?, follow::FIRST_SYNC);
    say!("following");
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    Ok(ExitCode::SUCCESS)
}
