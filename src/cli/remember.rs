use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use doss_engine::vault::Vault;
use doss_gate::text;

use crate::owner::assistant::compose::{Source, Statement};
use crate::owner::assistant::note::{self, NoteChange};
use crate::owner::assistant::write::{self, WriteStatus};
use crate::owner::readers::name_some;
use crate::owner::review::notify;
use crate::terminal;

/// Save the text on standard input as a fact, or propose it if others could read it
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    echo 'Allergic to walnuts.' | doss remember health/allergies --evidence 'said on 3 May'\n  \
    doss remember plans/lisbon --retract 'the trip is off'")]
pub struct Args {
    /// Such as profile/diet, peers/mei/diet or notes/trip. Its whole text is replaced
    topic: String,
    /// Whose word it is
    #[arg(long, default_value = "owner")]
    source: Source,
    /// Where it came from
    #[arg(long, value_name = "TEXT")]
    evidence: Option<String>,
    /// What a `rough` grant serves
    #[arg(long, value_name = "TEXT")]
    rough: Option<String>,
    /// Remove the fact instead, for this reason
    #[arg(long, value_name = "REASON", conflicts_with_all = ["source", "evidence", "rough"])]
    retract: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let Args { topic, source, evidence, rough, retract, json } = args;
    let (vault, done) =
        (Vault::open(vault_path)?, if retract.is_some() { "removed" } else { "saved" });
    let change = match retract {
        Some(reason) => NoteChange::Retract { reason },
        None => NoteChange::Remember(Statement { text: input()?, rough, source, evidence }),
    };
    let outcome = write::submit(&vault, &topic, change, "doss remember")?;
    if outcome.status == WriteStatus::Proposed {
        notify::look(&vault).unwrap_or_else(|error| tell!("warning: {error:#}"));
    }
    let (topic, readers) = (text::printable(&topic), name_some(&outcome.readers));
    match outcome.status {
        _ if json => terminal::say_json(&outcome)?,
        WriteStatus::Saved => say!("✓ {done} {topic}"),
        WriteStatus::Proposed => {
            say!(
                "proposed: {topic} stays as it is until the owner runs `doss review` (readers: {readers})"
            );
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn input() -> Result<String> {
    if io::stdin().is_terminal() {
        tell!("type the text, and end it with Ctrl-D");
    }
    let (mut bytes, limit) = (Vec::new(), note::MAX_TEXT_BYTES);
    io::stdin().take(limit as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= limit, "the text is over the limit of {} KiB — shorten it", limit >> 10);
    Ok(text::decode("standard input", &bytes).map_err(|fault| anyhow!("{fault}"))?.into())
}
