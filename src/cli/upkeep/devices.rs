use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use doss_engine::vault::{Vault, devices};
use doss_engine::view::rfc3339;
use doss_gate::text::printable;
use serde_json::json;

use crate::sync::device::overview::{self, Row};
use crate::sync::remote::encrypted::joining;
use crate::sync::remote::encrypted::roster::Role;
use crate::sync::remote::receipts::Standing;
use crate::sync::{self, follow, formats};
use crate::{terminal, when};

/// List the devices that share this vault, and whether each has the latest revocation
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss devices")]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[arg(hide = true)]
    extra: Vec<String>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print a code that lets one device join an encrypted remote
    #[command(after_help = "Example:\n  doss devices invite --serve-only")]
    Invite {
        /// It may send only its ledger, its own record, requests and revocations
        #[arg(long)]
        serve_only: bool,
        /// How long until the code lapses
        #[arg(long, value_name = "DURATION", default_value = "1h")]
        within: String,
    },
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    if let Some(Command::Invite { serve_only, within }) = args.command {
        let (_, until) = when::deadline("--within", &within)?;
        let role = if serve_only { Role::ServeOnly } else { Role::Full };
        let code =
            sync::under_lock(&vault, |repo, timeout| joining::invite(repo, timeout, role, until))?;
        tell!("On the new device, run `doss init --from URL --invite -` and paste this code.");
        tell!("It works once, until {}. Keep it secret even after that.", rfc3339(until));
        say!("{}", code.expose());
        return Ok(ExitCode::SUCCESS);
    }
    ensure!(
        args.extra.is_empty(),
        "devices takes no arguments — to shut one out, run `doss deactivate ID`"
    );
    if let Err(error) = follow::catch_up(&vault, Duration::ZERO) {
        tell!("warning: this is as last fetched: {error:#}");
    }
    let problems = list(&vault, args.json)?;
    ensure!(problems == 0, "{problems} device record(s) cannot be read");
    Ok(ExitCode::SUCCESS)
}

/// Returns how many records have a fault.
pub fn list(vault: &Vault, json: bool) -> Result<usize> {
    let (rows, problems) = overview::rows(vault)?;
    if json {
        terminal::say_json(&Vec::from_iter(rows.iter().map(Row::to_json)))?;
    } else {
        match rows.iter().filter(|row| row.device.active).count() {
            _ if rows.is_empty() => say!("devices: none registered yet"),
            active => say!("devices: {active} active / {} total", rows.len()),
        }
        rows.iter().for_each(Row::show);
    }
    problems.iter().for_each(|problem| tell!("{problem}"));
    Ok(problems.len())
}

impl Row {
    fn show(&self) {
        let (device, mark) = (&self.device, if self.is_this { '*' } else { ' ' });
        say!("  {mark} {:<20} {:<12} {}", device.id, device.status(), printable(&device.label));
        if let Some((role, Some(time))) = self.member {
            let role = if role == Role::ServeOnly { "only serves; " } else { "" };
            say!("      {role}last pushed at {}", rfc3339(time));
        }
        match self.standing {
            Some(Standing::Current(Some(since))) => {
                say!("      has the latest revocation, since {}", rfc3339(since));
            }
            Some(Standing::Behind(_)) if device.format < devices::FORMAT => {
                say!("      is too old to say what it has — {}", formats::way_out(device));
            }
            Some(Standing::Behind(made)) => {
                say!("      lacks the revocation of {} — run `doss sync` there", rfc3339(made));
            }
            Some(Standing::Current(None)) | None => {}
        }
    }

    fn to_json(&self) -> serde_json::Value {
        let (is_current, since) = match self.standing {
            Some(Standing::Current(since)) => (Some(true), since),
            Some(Standing::Behind(made)) => (Some(false), Some(made)),
            None => (None, None),
        };
        json!({
            "id": self.device.id,
            "label": self.device.label,
            "status": self.device.status(),
            "this": self.is_this,
            "current": is_current,
            "since": since.map(rfc3339),
            "role": self.member.map(|(role, _)| role),
            "last_push": self.member.and_then(|(_, time)| time).map(rfc3339),
        })
    }
}
