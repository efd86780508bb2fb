use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use doss_engine::vault::Vault;
use doss_gate::text::printable;

use super::connect;
use crate::doctor::Diagnosis;
use crate::terminal;

/// Show how the vault, the agents and this machine stand
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss doctor --fix")]
pub struct Args {
    /// First run `doss connect`, if the wiring is broken
    #[arg(long)]
    fix: bool,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    if let Ok(vault) = Vault::open(vault_path)
        && args.fix
        && !Diagnosis::of_wiring(vault_path)?.problems.is_empty()
    {
        // Whatever it could not mend shows up again below.
        connect::wire(&vault).unwrap_or_else(|error| tell!("warning: {error:#}"));
        say!("");
    }
    let found = terminal::with_progress("checking", || Diagnosis::of_everything(vault_path))?;
    let Diagnosis { lines, problems, possible_leaks, unavailable, is_waiting } = &found;
    lines.iter().for_each(|(label, text)| say!("{label:<9}{}", printable(text)));
    say!("");
    found.troubles().for_each(|trouble| say!("  {trouble}"));
    if !unavailable.is_empty() {
        say!(
            "  ? {} cannot work on this machine, for the reason above — `doss mcp`, `doss serve` \
             and `doss view` do",
            unavailable.join(" and ")
        );
    }
    ensure!(
        problems.is_empty(),
        "{} problem(s) found — each `!` above says what to do",
        problems.len()
    );
    if possible_leaks.is_empty() && unavailable.is_empty() {
        match is_waiting {
            true => say!("✓ nothing is broken, but something waits for you — run `doss review`"),
            false => say!("✓ everything looks good"),
        }
    }
    Ok(ExitCode::SUCCESS)
}
