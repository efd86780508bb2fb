use std::fs;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};

use super::{connect, prompt};
use crate::sync::membership::{self, Deactivated};
use crate::sync::unsaved_work;
use crate::vault::Vault;

/// Retire this device: end its mounts, unwire its agents and delete its copy of the vault
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss uninstall --yes")]
pub struct Args {
    /// Do not ask
    #[arg(long)]
    yes: bool,
    /// Delete the vault even if it holds work that is nowhere else
    #[arg(long)]
    force: bool,
    /// Leave the agents' configuration as it is
    #[arg(long)]
    keep_agents: bool,
}

pub fn run(args: Args, place: &Path) -> Result<ExitCode> {
    let unwire = || if args.keep_agents { Ok(()) } else { connect::unwire() };
    let Ok(vault) = Vault::open(place) else {
        say!("no vault at {}", place.display());
        return unwire().map(|()| ExitCode::SUCCESS);
    };
    let real = place.canonicalize()?;
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    ensure!(
        !home.is_some_and(|home| home.starts_with(&real)),
        "the vault's folder holds your home — delete its files yourself"
    );
    let unsaved = unsaved_work(&vault)?;
    confirm(&args, place, unsaved.as_deref())?;

    #[cfg(target_os = "linux")]
    for mount in crate::serve::fuse::registry::list()? {
        if mount.record.vault.canonicalize().is_ok_and(|its_vault| its_vault == real) {
            mount.end()?;
            say!("unmounted {}", mount.record.path.display());
        }
    }
    match unsaved.is_none().then(|| membership::retire(&vault)) {
        Some(Ok(())) => {}
        Some(Err(error)) if error.is::<Deactivated>() => {
            say!("this device was already deactivated, so it sends nothing more")
        }
        Some(Err(error)) => {
            return Err(error.context("the vault is kept; to delete it without the remote, run `git remote remove origin` in it and give --force"));
        }
        None => say!(
            "warning: other devices still list this one — run `doss deactivate` on one of them"
        ),
    }
    // Syncing took time, in which an agent may have written.
    if let Some(unsaved) = unsaved_work(&vault)?.filter(|_| unsaved.is_none() && !args.force) {
        bail!("the vault is kept, because {unsaved} — save that elsewhere, then give --force");
    }
    unwire()?;
    fs::remove_dir_all(&real).with_context(|| format!("cannot delete {}", real.display()))?;
    if place.is_symlink() {
        fs::remove_file(place)?;
    }
    say!("✓ vault deleted: {}", place.display());
    Ok(ExitCode::SUCCESS)
}

fn confirm(args: &Args, place: &Path, unsaved: Option<&str>) -> Result<()> {
    let asks = !args.yes && prompt::is_possible();
    match unsaved {
        Some(why) if !asks && !args.force => bail!(
            "deleting the vault would lose work: {why} — run `doss sync` first, or give --force"
        ),
        Some(why) => say!("warning: deleting the vault loses work: {why}"),
        None => {}
    }
    if !args.yes {
        ensure!(asks, "there is no terminal to ask on — give --yes");
        let name = place.file_name().unwrap_or_default().to_string_lossy();
        let typed = prompt::ask(&format!("To delete {}, type {name}", place.display()), "")?;
        ensure!(typed == name, "that is not its name, so nothing was changed");
    }
    Ok(())
}
