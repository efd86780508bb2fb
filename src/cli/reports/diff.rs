use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use doss_engine::vault::Vault;
use doss_gate::text::printable;
use jiff::Timestamp;
use serde::Serialize;

use crate::cli::table::{ALERT, Cell, Columns, HEADING};
use crate::owner::reports;
use crate::owner::reports::diff::Direction::{Narrowing, Widening};
use crate::owner::reports::diff::{self, Diff};
use crate::owner::reports::pieces::Pieces;
use crate::terminal::{self, Streamed};

/// Show who gains or loses which facts by a change
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  doss diff HEAD~3\n  doss diff --policy draft.yaml")]
pub struct Args {
    /// The commit to compare with [default: HEAD; with --policy, the vault as it stands]
    #[arg(value_name = "REV")]
    revision: Option<String>,
    /// Try this draft in place of policy.yaml
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Exit 1 if anyone gains anything
    #[arg(long)]
    exit_code: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct DiffJson<C> {
    changes: C,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    let draft = args.policy.as_deref().map(reports::draft).transpose()?;
    let (before, after) = terminal::with_progress("comparing", || {
        diff::sides(&vault, args.revision.as_deref(), draft)
    })?;
    if let Some(cause) = before.seal.first() {
        let side = args.revision.as_deref().or(args.policy.is_none().then_some("HEAD"));
        let side = printable(side.unwrap_or("the vault as it stands"));
        tell!("note: {side} is sealed and serves nothing: {cause}");
    }
    after.passing.iter().for_each(|cause| tell!("note: every view is sealed for now: {cause}"));
    let diff = Diff::between(&before, &after, Timestamp::now());
    if args.json {
        let changes = Streamed(|| diff.changes(Widening).chain(diff.changes(Narrowing)));
        terminal::say_json(&DiffJson { changes })?;
    } else {
        show(&diff);
    }
    let refused = args.exit_code && diff.count(Widening) > 0;
    // A seal hides what a change would widen, so a hook must not take it for a pass.
    after.require_open()?;
    Ok(if refused { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

pub const NO_CHANGE: &str = "✓ nobody gains or loses a fact";

pub fn show(diff: &Diff) {
    if diff.requesters().next().is_none() {
        return say!("{NO_CHANGE}");
    }
    let sample = |who: &dyn Display, topic: &dyn Display| {
        [Cell::plain("+"), Cell::plain(who), Cell::plain(topic), Cell::plain("")]
    };
    let requesters = diff.requesters().map(|who| sample(who, &""));
    let columns = Columns::fit(requesters.chain(diff.topics().map(|topic| sample(&"", topic))));
    for (direction, title, sign, with, style) in [
        (Widening, "gain(s)", "+", "with", ALERT),
        (Narrowing, "loss(es)", "-", "without", HEADING),
    ] {
        let count = Some(diff.count(direction)).filter(|&count| count > 0);
        columns.print(count.map(|count| [Cell::new(format!("{count} {title}"), HEADING)]));
        columns.print(diff.changes(direction).map(|change| {
            let mut levels = format!("{} → {}", change.from, change.to);
            levels.extend(change.starts.map(|starts| format!(" from {starts}")));
            match change.pieces.is_empty() {
                true => levels.extend(change.until.map(|until| format!(" until {until}"))),
                false => levels += &format!(", {with} {}", change.pieces),
            }
            let without = Pieces { parts: change.without, comments: false };
            levels.extend((!without.is_empty()).then(|| format!(", without {without}")));
            let (who, topic) = (Cell::plain(change.requester), Cell::plain(change.topic));
            [Cell::new(sign, style), who, topic, Cell::new(levels, style)]
        }));
    }
}
