use std::fmt::Display;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use doss_engine::lint;
use doss_engine::vault::{Vault, check};
use doss_gate::text::printable;
use jiff::Timestamp;

use crate::agents::stale;
use crate::agents::tidy::Chores;
use crate::terminal;

const TOPICS_SHOWN: usize = 10;

/// List what needs the owner's attention, changing nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss tidy")]
pub struct Args {}

pub fn run(Args {}: Args, vault_path: &Path) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    let checked = terminal::with_progress("checking", || check::everything(&vault))?;
    let stale = terminal::with_progress("reading the history", || stale::topics(&vault, &checked))?;
    let Chores { problems, missing_rough, suggested, requests, overdue, backlog } =
        Chores::of(&checked);
    let overdue = Vec::from_iter(overdue.iter().map(|(date, topic)| format!("{topic} ({date})")));
    let stale_advice = format!("unchanged for {} days; ask whether they still hold", stale::DAYS);
    let lapsed = checked.policy.iter().flat_map(|policy| lint::lapsed(policy, Timestamp::now()));
    let lapsed_advice = "they now mean `no`; renew them, or write `no`, since deleting one \
                         uncovers any grant above it";
    let sections = [
        section("check problems", "mend them", &problems, usize::MAX),
        section("missing rough", "ask the owner for the words", &missing_rough, TOPICS_SHOWN),
        (requests > 0)
            .then(|| format!("requests ({requests}) — have the owner answer them: doss requests")),
        section("suggested", "have the owner confirm or drop them", &suggested, TOPICS_SHOWN),
        section("past verify_by", "ask the owner, then move the date", &overdue, TOPICS_SHOWN),
        section("lapsed rules", lapsed_advice, &Vec::from_iter(lapsed), usize::MAX),
        section("stale", &stale_advice, &stale, TOPICS_SHOWN),
        backlog
            .map(|notes| format!("notes backlog ({notes}) — turn them into facts, or delete them")),
    ];
    match Vec::from_iter(sections.into_iter().flatten()).as_slice() {
        [] => say!("✓ nothing needs attention"),
        sections => say!("{}", sections.join("\n\n")),
    }
    Ok(ExitCode::SUCCESS)
}

fn section(title: &str, advice: &str, items: &[impl Display], shown: usize) -> Option<String> {
    let mut lines = vec![format!("{title} ({}) — {advice}", items.len())];
    lines.extend(items.iter().take(shown).map(|item| printable(&item.to_string()).into_owned()));
    if items.len() > shown {
        lines.push(format!("… and {} more", items.len() - shown));
    }
    (!items.is_empty()).then(|| lines.join("\n  "))
}
