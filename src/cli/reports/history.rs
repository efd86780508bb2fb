use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use doss_engine::vault::{AREAS, FACTS, Vault, time};
use doss_gate::policy::Level;
use doss_gate::text::printable;
use doss_gate::topic::Topic;

use crate::cli::args::values;
use crate::owner::reports::history::{self, Place, Version};
use crate::terminal;

/// Show each version of a fact, who could see it, and who read it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss history profile/address")]
pub struct Args {
    /// The fact, also one that was moved or deleted, or a note such as peers/mei/diet
    topic: String,
    /// Print one JSON array
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let (vault, mut topic) = (Vault::open(vault_path)?, values::topic(&args.topic)?);
    let read = |area, topic: &Topic| {
        terminal::with_progress("reading the history", || history::versions(&vault, area, topic))
    };
    let mut versions = read(FACTS, &topic)?;
    let inside = |area| Some((area, topic.as_str().strip_prefix(area)?.strip_prefix('/')?));
    if versions.is_empty()
        && let Some((area, note)) = AREAS.into_iter().find_map(inside)
    {
        topic = Topic::of_folder(note);
        versions = read(area, &topic)?;
    }
    ensure!(
        !versions.is_empty(),
        "`{topic}` is no fact in the vault, its history or the ledger — for a folder, see `doss \
         log --topic` or `doss explain`"
    );
    if args.json {
        terminal::say_json(&versions)?;
    } else {
        say!("{}", Vec::from_iter(versions.iter().map(|it| describe(it, &topic))).join("\n\n"));
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(version: &Version, asked: &Topic) -> String {
    let Version { says, since, commit, found_in, topic, deleted, reads, .. } = version;
    let mut heading = match found_in {
        Some(Place::Commit) => format!("commit {:.12}", commit.as_deref().unwrap_or_default()),
        Some(Place::File) => "the working file, in no commit yet".to_owned(),
        Some(Place::Ledger) => "kept by the ledger, in no commit".to_owned(),
        None => "the text that was read is in no commit".to_owned(),
    };
    heading.extend((topic != asked).then(|| format!(", as {topic}")));
    heading.extend(deleted.then_some(", since deleted"));
    let mut lines = vec![format!("{}  {heading}", time::local(*since))];
    let mut field = |label: &str, values: Vec<String>| {
        let labels = [format!("{label}:")].into_iter().chain(std::iter::repeat(String::new()));
        lines.extend(labels.zip(values).map(|(label, value)| format!("  {label:<11} {value}")));
    };
    let or_nobody = |list: Vec<_>| if list.is_empty() { vec!["nobody".to_owned()] } else { list };
    for (label, value) in [
        ("text", &says.text),
        ("rough", &says.rough),
        ("source", &says.source),
        ("evidence", &says.evidence),
        ("writer", &version.writer),
        ("supersedes", &version.supersedes.as_deref().map(opening)),
        ("retracted", &version.retracted),
    ] {
        field(label, value.iter().flat_map(|text| text.trim().lines()).map(Into::into).collect());
    }
    if matches!(found_in, Some(Place::Commit | Place::File)) {
        field("visible to", or_nobody(viewers(version)));
    }
    let mut parts = Vec::new();
    for text in reads.iter().filter(|it| it.level == Level::Full).flat_map(|it| &it.text) {
        if !parts.contains(&text) {
            parts.push(text);
            let lines = text.trim().lines().map(Into::into).collect();
            field(&format!("served {}", parts.len()), lines);
        }
    }
    let reads = reads.iter().map(|read| {
        let part = parts.iter().position(|part| Some(*part) == read.text.as_ref());
        let part = part.map_or(String::new(), |at| format!("  (served {})", at + 1));
        let by_hand = if read.exact { "" } else { "  (recorded by hand)" };
        format!("{}  {:<5} {}{part}{by_hand}", read.ts, read.level, read.requester)
    });
    field("read by", or_nobody(reads.collect()));
    Vec::from_iter(lines.iter().map(|line| printable(line.trim_end()))).join("\n")
}

/// Enough of a text to find it by, further down.
fn opening(text: &str) -> String {
    let text = text.trim();
    let line = text.lines().next().unwrap_or_default();
    let start = &line[..line.floor_char_boundary(72)];
    format!("{start}{}", if start.len() < text.len() { "…" } else { "" })
}

/// A line for each level and time of a grant.
fn viewers(version: &Version) -> Vec<String> {
    let mut grants = BTreeMap::<_, Vec<_>>::new();
    for viewer in &version.visible_to {
        let without = String::from_iter(viewer.without.iter().map(|it| format!("; {it}")));
        grants
            .entry((viewer.since, viewer.level, without))
            .or_default()
            .push(viewer.requester.to_string());
    }
    let lines = grants.into_iter().map(|((since, level, without), names)| {
        let later = (since != version.since).then(|| format!("  (from {})", time::local(since)));
        format!("{level:<5} {}{without}{}", names.join(", "), later.unwrap_or_default())
    });
    lines.collect()
}
