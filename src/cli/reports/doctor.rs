use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use doss_engine::vault::Vault;
use doss_gate::text::printable;

use crate::cli::upkeep::connect;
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
    let Diagnosis { lines, problems, possible_leaks, unavailable } =
        terminal::with_progress("checking", || Diagnosis::of_everything(vault_path))?;
    lines.iter().for_each(|(label, text)| say!("{label:<9}{}", printable(text)));
    say!("");
    problems.iter().chain(&possible_leaks).for_each(|problem| say!("  ! {}", printable(problem)));
    if !unavailable.is_empty() {
        say!(
            "  ! {} cannot work on this machine, for the reason above — `doss mcp`, `doss serve` \
             and `doss view` do",
            unavailable.join(" and ")
        );
    }
    ensure!(problems.is_empty(), "{} problem(s) found", problems.len());
    if possible_leaks.is_empty() && unavailable.is_empty() {
        say!("✓ everything looks good");
    }
    Ok(ExitCode::SUCCESS)
}
