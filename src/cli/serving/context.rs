use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use doss_engine::live::{Audience, Engine};
use doss_engine::search::{self, NOTICE, Query, Served};
use doss_engine::vault::{Sealed, Vault};
use doss_gate::text::printable;
use serde_json::json;

use super::owner_log;
use crate::terminal;
use crate::terminal::with_changing_progress;

/// Print the facts of a requester's view that bear on a situation
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss context --for kordi:pedro \"booking a dinner\" --limit 3")]
pub struct Args {
    /// What the facts are needed for. A question will do
    #[arg(required_unless_present = "all")]
    situation: Vec<String>,
    /// Print the whole view instead, and record every fact of it
    #[arg(long, conflicts_with_all = ["situation", "limit"])]
    all: bool,
    #[command(flatten)]
    listeners: crate::cli::args::audience::Listeners,
    /// At most this many facts, from 1 to 50 [default: 5]
    #[arg(long, value_name = "N")]
    limit: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    syncing: super::syncing::Args,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    let room = args.listeners.room()?;
    // What is not a number is refused as 0 is, with the range.
    let limit = args.limit.map(|typed| typed.parse().unwrap_or(0));
    let query = (!args.all).then(|| Query::new(&args.situation.join(" "), limit));
    let query = query.transpose().map_err(|why| anyhow!(why))?;
    let engine = args.syncing.read(&vault, || Engine::start(&vault, Some("context")))?;
    owner_log::enable();
    let session = engine.session(room.clone(), None);
    let found = with_changing_progress("searching", |progress| match &query {
        Some(query) => search::search_once(&vault, &session, query, progress)
            .map(|hits| (json!(hits), hits.into_iter().map(|hit| hit.fact).collect())),
        None => search::read_all(&session).map(|facts| (json!(facts), facts)),
    });
    owner_log::tell_report(&engine.owner().report_so_far(&Audience::One(room.clone())));
    let seal = engine.owner().seal();
    // The records are safe in the journal, so the search has not failed.
    engine.close().unwrap_or_else(|error| tell!("warning: {error:#}"));
    let (results, facts) = found.context("reads cannot be recorded, so nothing is disclosed")?;
    if let Some(causes) = seal {
        return Err(Sealed(causes).into());
    }
    if args.json {
        terminal::say_json(
            &json!({"notice": NOTICE, "requester": room.requester(), "results": results}),
        )?;
    } else if facts.is_empty() {
        tell!("{}", if args.all { "the view is empty" } else { "no fact matches" });
    } else {
        show(&facts)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A program gets each text unaltered. A terminal gets its control characters escaped.
fn show(facts: &[Served]) -> io::Result<()> {
    let mut page = format!("{NOTICE}\n");
    for fact in facts {
        page += &format!("\n## {} ({})\n{}", printable(fact.topic.as_str()), fact.level, fact.text);
        page.extend((!page.ends_with('\n')).then_some('\n'));
    }
    if io::stdout().is_terminal() {
        page.lines().for_each(|line| say!("{}", line.replace('\t', "    ")));
        return Ok(());
    }
    terminal::write_raw(page.as_bytes())
}
