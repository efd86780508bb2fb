use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use doss_engine::live::{Engine, Viewers};
use doss_engine::search::Searcher;
use doss_engine::vault::Vault;
use doss_engine::vault::requests::Inbox;
use doss_serve::mcp;

use super::{owner_log, syncing};
use crate::cli::args::values;
use crate::owner::assistant::recall::Recall;
use crate::owner::mcp::Assistant;

/// Serve a person's view, or your own assistant, over MCP on standard input and output
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  doss mcp --for kordi:pedro --ttl 2h\n  doss mcp --owner --write"
)]
pub struct Args {
    #[command(flatten)]
    listeners: crate::cli::args::audience::Listeners,
    /// Serve the whole vault, to an assistant that answers only you
    #[arg(long)]
    owner: bool,
    /// With --owner: offer the tools remember, retract and checkpoint
    #[arg(long)]
    write: bool,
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
    let expires = args.ttl.as_deref().map(values::expiry).transpose()?;
    if args.owner {
        args.listeners.refuse_beside_owner()?;
        ensure!(
            !args.requests && args.syncing.flags().next().is_none(),
            "--owner takes no flag that is for a view — keep only --write and --ttl"
        );
        owner_log::enable();
        let assistant = Assistant { recall: Recall::new(&vault), vault, may_write: args.write };
        let has_expired = expires.map(|end| move || jiff::Timestamp::now() >= end);
        return mcp::stdio::serve_handler(assistant, has_expired).map(|()| ExitCode::SUCCESS);
    }
    ensure!(!args.write, "other people can never write — --write goes only with --owner");
    let room = args.listeners.room()?;
    let audience = Viewers::One(room.clone());
    owner_log::enable();
    let (engine, _syncing) = args.syncing.serve(&vault, || Engine::start(&vault, "mcp"))?;
    owner_log::start(&engine, audience)?;
    let inbox = args.requests.then(|| Inbox::of(&vault));
    let (session, searcher) = (engine.session(room.clone(), expires), Searcher::new(&vault));
    searcher.prepare(&session);
    let served = mcp::stdio::serve(&session, searcher.clone(), inbox);
    let closed = engine.close();
    searcher.close();
    closed.and(served).map(|()| ExitCode::SUCCESS)
}
