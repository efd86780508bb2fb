use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use doss_engine::live::{Engine, Viewers};
use doss_engine::search::{self, NOTICE, Query, RecordedFact};
use doss_engine::vault::{Sealed, Vault};
use doss_gate::text::{self, printable};
use serde_json::json;

use super::owner_log;
use crate::owner::assistant::recall::{self, Memory, Recall};
use crate::terminal;
use crate::terminal::with_changing_progress;

/// Print the facts of a person's view that bear on a situation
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
    /// Search the whole vault, for an assistant that answers only you
    #[arg(long)]
    owner: bool,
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
    // What is not a number is refused as 0 is, with the range.
    let limit = args.limit.map(|typed| typed.parse().unwrap_or(0));
    let query = (!args.all).then(|| Query::new(&args.situation.join(" "), limit));
    let query = query.transpose().map_err(|why| anyhow!(why))?;
    if args.owner {
        args.listeners.refuse_beside_owner()?;
        return for_owner(&vault, query.as_ref(), args.json).map(|()| ExitCode::SUCCESS);
    }
    let room = args.listeners.room()?;
    let engine = args.syncing.read(&vault, || Engine::start(&vault, "context"))?;
    owner_log::enable();
    let session = engine.session(room.clone(), None);
    let found = with_changing_progress("searching", |progress| match &query {
        Some(query) => search::search_once(&vault, &session, query, progress)
            .map(|hits| (json!(hits), hits.into_iter().map(|hit| hit.fact).collect())),
        None => search::read_all(&session).map(|facts| (json!(facts), facts)),
    });
    owner_log::tell_report(&engine.owner().report_so_far(&Viewers::One(room.clone())));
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
        let heading = |RecordedFact { topic, level, part, .. }: &RecordedFact| {
            format!("{topic} ({level}{})", if *part { ", a part of a longer note" } else { "" })
        };
        show(NOTICE, facts.iter().map(|fact| (heading(fact), fact.text.to_string())))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn for_owner(vault: &Vault, query: Option<&Query>, json: bool) -> Result<()> {
    owner_log::enable();
    let found = with_changing_progress("searching", |progress| {
        let recall = Recall::new(vault);
        query.map_or_else(|| recall.all(), |query| recall.search(query, Some(progress)))
    })?;
    if json {
        return terminal::say_json(&json!({"notice": recall::NOTICE, "results": found}));
    }
    if found.is_empty() {
        tell!("no fact matches");
        return Ok(());
    }
    // Another person's words are quoted, so that a heading among them cannot pass for the owner's.
    let section = |Memory { area, topic, notice, text, .. }| match notice {
        None => (format!("{topic} ({area})"), text),
        Some(notice) => {
            let quoted =
                text::lines(&text).map(|line| format!("> {}\n", printable(line.trim_end())));
            (format!("{topic} ({area})"), format!("{notice}\n{}", String::from_iter(quoted)))
        }
    };
    Ok(show(recall::NOTICE, found.into_iter().map(section))?)
}

/// A program gets each text unaltered. A terminal gets its control characters escaped.
fn show(notice: &str, sections: impl Iterator<Item = (String, String)>) -> io::Result<()> {
    let mut page = format!("{notice}\n");
    for (heading, text) in sections {
        page += &format!("\n## {}\n{text}", printable(&heading));
        page.extend((!page.ends_with('\n')).then_some('\n'));
    }
    if io::stdout().is_terminal() {
        page.lines().for_each(|line| say!("{}", line.replace('\t', "    ")));
        return Ok(());
    }
    terminal::write_raw(page.as_bytes())
}
