use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use super::table::{self, ALERT, Cell, HEADING};
use crate::disclosure::text::printable;
use crate::review;
use crate::review::diff::{self, Change};
use crate::terminal;
use crate::vault::Vault;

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
struct Report<'s> {
    changes: &'s [Change<'s>],
}

pub fn run(args: Args, place: &Path) -> Result<ExitCode> {
    let vault = Vault::open(place)?;
    let draft = args.policy.as_deref().map(review::draft).transpose()?;
    let (before, after) = terminal::with_progress("comparing", || {
        diff::sides(&vault, args.revision.as_deref(), draft)
    })?;
    if let Some(cause) = before.seal.first() {
        let side = args.revision.as_deref().or(args.policy.is_none().then_some("HEAD"));
        let side = printable(side.unwrap_or("the vault as it stands"));
        tell!("note: {side} is sealed and serves nothing: {cause}");
    }
    let changes = diff::changes(&before, &after);
    let (gains, losses) = changes.split_at(changes.partition_point(Change::widens));
    if args.json {
        terminal::say_json(&Report { changes: &changes })?;
    } else {
        show(gains, losses);
    }
    let refused = args.exit_code && !gains.is_empty();
    // A seal hides what a change would widen, so a hook must not take it for a pass.
    after.require_open()?;
    Ok(if refused { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn show(gains: &[Change], losses: &[Change]) {
    if gains.is_empty() && losses.is_empty() {
        return say!("✓ nobody gains or loses a fact");
    }
    let mut rows = Vec::new();
    for (title, sign, style, changes) in
        [("widening", "+", ALERT, gains), ("narrowing", "-", HEADING, losses)]
    {
        if !changes.is_empty() {
            rows.push(vec![Cell::new(format!("{} {title}(s)", changes.len()), HEADING)]);
        }
        rows.extend(changes.iter().map(|change| {
            vec![
                Cell::new(sign, style),
                Cell::plain(change.requester),
                Cell::plain(change.topic),
                Cell::new(format!("{} → {}", change.from, change.to), style),
            ]
        }));
    }
    table::print(&rows);
}
