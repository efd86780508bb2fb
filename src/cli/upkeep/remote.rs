use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use doss_engine::vault::Vault;
use doss_gate::text::printable;

use crate::cli::prompt;
use crate::keys::Key;
use crate::sync::device::migration::{Migration, OLD_REMOTE};
use crate::sync::remote::encrypted::{joining, upkeep};
use crate::sync::{self, Address};

/// Move to an encrypted remote, and look after it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss remote encrypt you/new-doss")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Move the vault to a new, encrypted remote; prints the recovery code
    #[command(after_help = "Example:\n  doss remote encrypt you/new-doss")]
    Encrypt {
        /// An empty repository: a URL, a folder, or owner/repo on GitHub
        #[arg(value_name = "REF")]
        to: String,
        /// Do not ask before deactivating the other devices, which must join again
        #[arg(long)]
        yes: bool,
    },
    /// Confirm that you have the recovery code, which is read from standard input
    #[command(after_help = "Example:\n  doss remote recovery")]
    Recovery {
        /// Print a new code instead, which takes the place of the old one
        #[arg(long)]
        new: bool,
    },
    /// Replace a remote that this device refuses with what it last accepted
    #[command(after_help = "Example:\n  doss remote repair")]
    Repair {
        /// Even if only another device refuses it, or it says that this one was deactivated
        #[arg(long)]
        force: bool,
    },
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    match args.command {
        Command::Encrypt { to, yes } => encrypt(&vault, &Address::parse(&to)?, yes)?,
        Command::Recovery { new: true } => {
            // First, since a push can arrive though this command is killed.
            let code = Key::generate()?;
            show_recovery_code(&code);
            sync::under_lock(&vault, |repo, timeout| joining::renew_recovery(repo, timeout, &code))
                .context("that code is not in force — try again")?;
            tell!("✓ the old code opens nothing new");
        }
        Command::Recovery { new: false } => {
            let code = prompt::code("The recovery code")?;
            sync::under_lock(&vault, |repo, timeout| {
                joining::confirm_recovery(repo, timeout, &code)
            })?;
            say!("✓ recovery code confirmed");
        }
        Command::Repair { force } => {
            match sync::under_lock(&vault, |repo, timeout| upkeep::repair(repo, timeout, force))? {
                true => say!("✓ remote repaired — run `doss sync` here, then on each other device"),
                false => say!(
                    "✓ this device accepts the remote, so nothing was changed — if another refuses it, add --force"
                ),
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn encrypt(vault: &Vault, to: &Address, yes: bool) -> Result<()> {
    let migration = Migration::plan(vault, to)?;
    let others = migration.others.join(", ");
    if !others.is_empty() && !yes {
        tell!("This deactivates {others}, which must then join again. Sync them first.");
        ensure!(
            prompt::is_possible() && prompt::choose("Go on", ["no", "yes"])? == "yes",
            "nothing was moved — to go on, add --yes"
        );
    }
    let recovery = Key::generate()?;
    migration.switch(&recovery)?;
    if let Some(old) = &migration.old_url {
        say!(
            "{old} still holds every fact, the policy, the ledger and all their history up to now,"
        );
        say!("in plain text. Delete it; its host may keep backups.");
    }
    if !migration.left_behind.is_empty() {
        let names = printable(&migration.left_behind.join(", ")).to_string();
        say!("Only the vault's branch moves. This device keeps {names} under {OLD_REMOTE}.");
    }
    if !others.is_empty() {
        say!("To bring back {others}, run `doss devices invite` for each.");
    }
    show_recovery_code(&recovery);
    migration.fill().context("the new remote is not filled yet — run `doss sync`")?;
    tell!("✓ the vault now syncs with {}, encrypted", to.url());
    Ok(())
}

/// Alone on the last line of standard output.
pub fn show_recovery_code(code: &Key) {
    tell!("This recovery code opens the vault when every device is lost. It is shown only once:");
    tell!("keep it away from your devices, then confirm it with `doss remote recovery`.");
    say!("{}", code.expose());
}
