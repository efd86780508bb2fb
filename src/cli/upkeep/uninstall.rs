use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use doss_engine::vault::Vault;

use super::connect;
use crate::cli::prompt;
use crate::owner::uninstall::Uninstall;

/// Retire this device: end its mounts, unwire its agents and delete its copy of the vault
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss uninstall --yes")]
pub struct Args {
    /// Do not ask
    #[arg(long)]
    yes: bool,
    /// Delete the vault even if it holds work that is not shown to be on the remote
    #[arg(long)]
    force: bool,
    /// Leave the agents' configuration as it is
    #[arg(long)]
    keep_agents: bool,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let unwire = || if args.keep_agents { Ok(()) } else { connect::unwire() };
    let Ok(vault) = Vault::open(vault_path) else {
        say!("no vault at {}", vault_path.display());
        return unwire().map(|()| ExitCode::SUCCESS);
    };
    let mut uninstall = Uninstall::plan(vault, args.force)?;
    if !uninstall.unsynced.is_empty() {
        say!("warning: deleting the vault loses work:\n  {}", uninstall.unsynced.join("\n  "));
    }
    if !args.yes {
        confirm(vault_path)?;
    }
    uninstall.retire(|line| say!("{line}"))?;
    unwire()?;
    uninstall.delete(|line| say!("{line}"))?;
    say!("✓ vault deleted: {}", vault_path.display());
    Ok(ExitCode::SUCCESS)
}

fn confirm(vault_path: &Path) -> Result<()> {
    ensure!(prompt::is_possible(), "there is no terminal to ask on — give --yes");
    let name = vault_path.file_name().unwrap_or_default().to_string_lossy();
    let typed = prompt::ask(&format!("To delete {}, type {name}", vault_path.display()), "")?;
    ensure!(typed == name, "that is not its name, so nothing was changed");
    Ok(())
}
