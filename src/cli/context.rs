use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use serde_json::json;

use super::{owner_log, values};
use crate::disclosure::text::printable;
use crate::live::{Audience, Engine};
use crate::serve::search::{Hit, NOTICE, Query};
use crate::terminal;
use crate::vault::{Sealed, Vault};

/// Print the facts of a requester's view that bear on a situation
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss context --for kordi:pedro \"booking a dinner\" --limit 3")]
pub struct Args {
    /// What the facts are needed for. Any word may match
    #[arg(required = true)]
    situation: Vec<String>,
    /// The requester
    #[arg(long = "for", value_name = "ID")]
    requester: Option<String>,
    /// At most this many facts, from 1 to 50 [default: 5]
    #[arg(long, value_name = "N")]
    limit: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, place: &Path) -> Result<ExitCode> {
    let vault = Vault::open(place)?;
    let requester = values::requester("--for", args.requester.as_deref())?;
    // What is not a number is refused as 0 is, with the range.
    let limit = args.limit.map(|typed| typed.parse().unwrap_or(0));
    let query = Query::new(&args.situation.join(" "), limit).map_err(|why| anyhow!(why))?;
    let audience = Audience::One(requester.clone());
    let engine = Engine::start(&vault, Some("context"))?;
    owner_log::start(&engine, audience)?;
    let session = engine.session(&requester, None);
    let found = terminal::with_progress("searching", || query.search(&session));
    let seal = engine.owner().seal();
    // The records are safe in the journal, so the search has not failed.
    engine.close().unwrap_or_else(|error| tell!("warning: {error:#}"));
    let hits = found.context("reads cannot be recorded, so nothing is disclosed")?;
    if let Some(causes) = seal {
        return Err(Sealed(causes).into());
    }
    if args.json {
        terminal::say_json(&json!({"notice": NOTICE, "requester": requester, "results": hits}))?;
    } else if hits.is_empty() {
        tell!("no fact matches");
    } else {
        show(&hits)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A program gets each text unaltered. A terminal gets its control characters escaped.
fn show(hits: &[Hit]) -> io::Result<()> {
    let mut page = format!("{NOTICE}\n");
    for Hit { fact, .. } in hits {
        page += &format!("\n## {} ({})\n{}", printable(fact.topic.as_str()), fact.level, fact.text);
        page.extend((!page.ends_with('\n')).then_some('\n'));
    }
    if io::stdout().is_terminal() {
        page.lines().for_each(|line| say!("{}", line.replace('\t', "    ")));
        return Ok(());
    }
    terminal::write_raw(page.as_bytes())
}
