use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use doss_engine::vault::Vault;
use doss_gate::text::printable;

use crate::agents::locations::{AgentFile, FileKind};
use crate::agents::wiring::{self, FileOutcome, Wiring, WiringReport, WiringState};

/// Tell the agents on this machine about the vault
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  doss connect\n  doss connect --file ~/project/AGENTS.md")]
pub struct Args {
    /// Take out everything that connect put in
    #[arg(long)]
    remove: bool,
    /// Also wire the known agents that are not installed
    #[arg(long)]
    all: bool,
    /// Also wire this instruction file, now and on every later run
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    if args.remove {
        ensure!(args.file.is_none(), "--remove unwires every file, so it takes no --file");
        unwire()?;
    } else {
        let vault = Vault::open(vault_path)?;
        if let Some(file) = &args.file {
            wiring::add_custom(&vault, file)?;
        }
        wire_agents(&vault, args.all)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Does and prints what `doss connect` does.
pub fn wire(vault: &Vault) -> Result<()> {
    wire_agents(vault, false)
}

fn wire_agents(vault: &Vault, all: bool) -> Result<()> {
    let wiring = Wiring::find()?;
    let profiles = wiring.other_profiles.clone();
    let changes = wiring.connect(vault, all)?;
    print(&changes);
    say!("\nFor any other agent, run `doss connect --file PATH` with its instruction file.");
    say!("Cursor keeps its rules in its settings: paste the section from such a file there.");
    for profile in profiles {
        let profile = printable(&profile);
        say!("OpenClaw's profile `{profile}` was left alone: to wire it, set OPENCLAW_PROFILE.");
    }
    changes.into_result()
}

/// Does and prints what `doss connect --remove` does.
pub fn unwire() -> Result<()> {
    let changes = Wiring::find()?.disconnect();
    print(&changes);
    changes.into_result()
}

fn print(changes: &WiringReport) {
    for (AgentFile { name, file, kind, .. }, change) in &changes.files {
        let what = match kind {
            FileKind::Instructions => "section",
            FileKind::Hooks => "hooks",
            FileKind::Tools => "memory tools",
        };
        let (mark, state) = match change {
            FileOutcome::Wired(WiringState::Missing) => ('✓', format!("{what} added")),
            FileOutcome::Wired(WiringState::Outdated) => ('✓', format!("{what} updated")),
            FileOutcome::Wired(WiringState::Wired) => ('✓', "already up to date".into()),
            FileOutcome::Removed => ('✓', format!("{what} removed")),
            FileOutcome::NothingToRemove => ('–', "nothing to remove".into()),
            FileOutcome::NotInstalled => ('–', "not installed".into()),
            FileOutcome::Skipped(why) => ('–', format!("{what} skipped: {why:#}")),
            FileOutcome::KeptCommand(own) => {
                ('–', format!("kept `{own}`, which is your own command"))
            }
            FileOutcome::Failed(why) => ('!', format!("left as it was: {why:#}")),
        };
        say!("{}", printable(&format!("  {mark} {name:<12} {state} ({})", file.display())));
    }
}
