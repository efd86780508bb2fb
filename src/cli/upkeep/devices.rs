use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use doss_engine::vault::Vault;
use doss_engine::vault::devices::{self, Registry};
use doss_gate::text::printable;

/// List the devices that share this vault
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss devices")]
pub struct Args {
    #[arg(hide = true)]
    extra: Vec<String>,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    ensure!(
        args.extra.is_empty(),
        "devices takes no arguments — to shut one out, run `doss deactivate ID`"
    );
    let problems = list(&vault)?;
    ensure!(problems == 0, "{problems} device record(s) cannot be read");
    Ok(ExitCode::SUCCESS)
}

/// Returns how many records have a fault.
pub fn list(vault: &Vault) -> Result<usize> {
    let root = vault.root()?;
    let (Registry { devices, problems }, this) =
        (Registry::read(&root), devices::known_id(vault.path(), &root));
    match devices.iter().filter(|device| device.active).count() {
        _ if devices.is_empty() => say!("devices: none registered yet"),
        active => say!("devices: {active} active / {} total", devices.len()),
    }
    for device in devices {
        let mark = if this.as_ref() == Some(&device.id) { '*' } else { ' ' };
        say!("  {mark} {:<20} {:<12} {}", device.id, device.status(), printable(&device.label));
    }
    problems.iter().for_each(|problem| tell!("{problem}"));
    Ok(problems.len())
}
