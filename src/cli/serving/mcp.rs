use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use doss_engine::live::{Audience, Engine};
use doss_engine::search::Searcher;
use doss_engine::vault::Vault;
use doss_engine::vault::requests::Inbox;
use doss_serve::mcp;

use super::{owner_log, syncing};
use crate::cli::args::values;

/// Serve a requester's view over MCP, on standard input and output
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss mcp --for kordi:pedro --ttl 2h")]
pub struct Args {
    #[command(flatten)]
    listeners: crate::cli::args::audience::Listeners,
    /// End after this long: 90s, 30m, 1h30m
    #[arg(long, value_name = "DURATION")]
    ttl: Option<String>,
    /// Offer the tool request_access, whose requests `doss requests` lists
    #[arg(long)]
    requests: bool,
    #[command(flatten)]
    syncing: syncing::Args,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    let room = args.listeners.room()?;
    let expires = args.ttl.as_deref().map(values::expiry).transpose()?;
    let audience = Audience::One(room.clone());
    owner_log::enable();
    let (engine, _syncing) = args.syncing.serve(&vault, || Engine::start(&vault, Some("mcp")))?;
    owner_log::start(&engine, audience)?;
    let inbox = args.requests.then(|| Inbox::of(&vault));
    let (session, searcher) = (engine.session(room.clone(), expires), Searcher::new(&vault));
    searcher.prepare(&session);
    let served = mcp::stdio::serve(&session, searcher.clone(), inbox);
    let closed = engine.close();
    searcher.close();
    closed.and(served).map(|()| ExitCode::SUCCESS)
}
