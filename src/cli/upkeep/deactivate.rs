use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use doss_engine::vault::Vault;
use doss_engine::vault::devices::{self, Registry};
use doss_gate::text::printable;

use crate::cli::prompt;
use crate::sync::device::deactivation;
use crate::sync::remote::encrypted::upkeep;

/// Shut another device out of the vault, and revoke its key
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss deactivate old-laptop-3f9a")]
pub struct Args {
    /// The device, as `doss devices` lists it [default: choose from a menu]
    #[arg(value_name = "ID")]
    ids: Vec<String>,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    let id = match &args.ids[..] {
        [id] => id.clone(),
        [] if prompt::is_possible() => choose(&vault)?,
        _ => bail!("name one device — `doss devices` lists them"),
    };
    let had_deploy_key = deactivation::deactivate(&vault, &id)?;
    if upkeep::status(&vault)?.is_some() {
        say!("{id} can read nothing new, and each device refuses its pushes from its next sync");
    }
    if let Some(left) = deactivation::left_to_do(&vault, &id, had_deploy_key)? {
        say!("warning: {left}");
    }
    say!("✓ device deactivated: {id}");
    super::devices::list(&vault, false)?;
    Ok(ExitCode::SUCCESS)
}

fn choose(vault: &Vault) -> Result<String> {
    let root = vault.root()?;
    let (mut others, this) =
        (Registry::read(&root).devices, devices::known_id(vault.path(), &root));
    others.retain(|device| device.active && this.as_ref() != Some(&device.id));
    ensure!(!others.is_empty(), "there is no other active device");
    for (number, device) in (1..).zip(&others) {
        say!("  {number}. {} ({})", device.id, printable(&device.label));
    }
    let answer = prompt::ask("Deactivate which one", "")?;
    let chosen = (1..)
        .zip(others)
        .find(|(number, device)| answer == number.to_string() || answer == device.id);
    Ok(chosen.context("that is none of them, so nothing was changed")?.1.id)
}
