use std::process::ExitCode;

use anyhow::Result;
use doss_gate::text::printable;
use serde_json::json;

use crate::daemon::calls::Health;
use crate::daemon::registry::{self, MountEntry};
use crate::terminal;

/// List your mounts and how each stands
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss mounts --json")]
pub struct Args {
    /// Print one JSON array
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mounts = registry::list()?;
    if args.json {
        terminal::say_json(&Vec::from_iter(mounts.iter().map(as_json)))?;
    } else if mounts.is_empty() {
        say!("nothing is mounted");
    } else {
        mounts.iter().for_each(describe);
    }
    Ok(ExitCode::SUCCESS)
}

fn as_json(entry: &MountEntry) -> serde_json::Value {
    let (record, Health { state, cause, facts, worker_pid, version }) =
        (&entry.record, entry.health());
    json!({
        "path": record.path,
        "requester": record.requester,
        "pid": record.pid,
        "state": state,
        "cause": cause,
        "facts": facts,
        "expires_at": record.expires_at,
        "log": record.log,
        "vault": record.vault,
        "preview": record.preview,
        "attached": entry.attachment().is_some(),
        "worker_pid": worker_pid,
        "version": version,
    })
}

fn describe(entry: &MountEntry) {
    let (record, health) = (&entry.record, entry.health());
    let Health { state, cause, facts, version, .. } = health;
    say!(
        "{}  {}{}  {}  {facts} fact(s)  pid {}  {}",
        printable(&record.path.to_string_lossy()),
        record.requester.as_deref().unwrap_or("everyone"),
        if record.preview { " (preview)" } else { "" },
        format!("{state:?}").to_lowercase(),
        record.pid,
        record.expires_at.as_ref().map_or("no expiry".into(), |expiry| format!("expires {expiry}")),
    );
    if let Some(cause) = cause {
        say!("  cause: {cause}");
    }
    if let Some(version) = version.filter(|version| version != env!("CARGO_PKG_VERSION")) {
        say!("  served by doss {version} — `doss restart` swaps in this one");
    }
    if entry.attachment().is_none() {
        say!("  unmounted here, but still serving a bind — `doss unmount` ends it");
    }
    say!(
        "  log: {}",
        record.log.as_ref().map_or("its standard error".into(), |log| log.to_string_lossy())
    );
}
