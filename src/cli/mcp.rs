use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::{owner_log, values};
use crate::live::{Audience, Engine};
use crate::serve::mcp;
use crate::vault::Vault;

/// Serve a requester's view over MCP, on standard input and output
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss mcp --for kordi:pedro --ttl 2h")]
pub struct Args {
    /// The requester, which no client can change
    #[arg(long = "for", value_name = "ID")]
    requester: Option<String>,
    /// End after this long: 90s, 30m, 1h30m
    #[arg(long, value_name = "DURATION")]
    ttl: Option<String>,
}

pub fn run(args: Args, place: &Path) -> Result<ExitCode> {
    let vault = Vault::open(place)?;
    let requester = values::requester("--for", args.requester.as_deref())?;
    let expires = args.ttl.as_deref().map(values::expiry).transpose()?;
    let audience = Audience::One(requester.clone());
    let engine = Engine::start(&vault, Some("mcp"))?;
    owner_log::start(&engine, audience)?;
    let served = mcp::serve(&engine.session(&requester, expires));
    engine.close().and(served).map(|()| ExitCode::SUCCESS)
}
