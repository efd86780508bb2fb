use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use doss_engine::vault::{AREAS, FACTS, Vault, time};
use doss_gate::text::printable;
use doss_gate::topic::Topic;

use crate::cli::args::values;
use crate::cli::table;
use crate::owner::reports::history::{self, FactVersion, FoundIn};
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
        for (at, version) in versions.iter().enumerate() {
            table::print_lines((at > 0).then_some(""));
            show(version, &topic)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn show(version: &FactVersion, asked: &Topic) -> Result<()> {
    let FactVersion { says, since, commit, found_in, topic, deleted, reads, .. } = version;
    let mut heading = match found_in {
        Some(FoundIn::Commit) => format!("commit {:.12}", commit.as_deref().unwrap_or_default()),
        Some(FoundIn::File) => "the working file, in no commit yet".to_owned(),
        Some(FoundIn::Ledger) => "kept by the ledger, in no commit".to_owned(),
        None => "the text that was read is in no commit".to_owned(),
    };
    heading.extend((topic != asked).then(|| format!(", as {topic}")));
    heading.extend(deleted.then_some(", since deleted"));
    let mut lines = vec![format!("{}  {heading}", time::local(*since))];
    let mut field = |label: &str, values: Vec<String>| {
        lines.extend(labels(label).zip(values).map(|(label, value)| label + &value));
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
    if matches!(found_in, Some(FoundIn::Commit | FoundIn::File)) {
        field("visible to", or_nobody(viewers(version)));
    }
    let rough = says.rough.as_deref();
    let parts = Vec::from_iter(reads.texts().iter().filter(|it| Some(it.trim_end()) != rough));
    for (number, text) in (1..).zip(&parts) {
        field(&format!("served {number}"), text.trim().lines().map(Into::into).collect());
    }
    field("read by", Vec::from_iter(reads.is_empty().then(|| "nobody".to_owned())));
    let reads = labels("read by").zip(reads.iter()).map(|(label, read)| {
        let read = read?;
        let served = parts.iter().position(|part| Some(*part) == read.text.as_ref());
        let served = served.map_or(String::new(), |at| format!("  (served {})", at + 1));
        let part = if read.part { "  (a part)" } else { "" };
        let by_hand = match read.exact {
            true => "",
            false if read.forgotten => "  (its text is forgotten)",
            false => "  (recorded by hand)",
        };
        Ok(format!(
            "{label}{}  {:<5} {}{served}{part}{by_hand}",
            read.ts, read.level, read.requester
        ))
    });
    let lines = lines.into_iter().map(Ok).chain(reads);
    table::try_print_lines(lines.map(|line| line.map(|it| printable(it.trim_end()).into_owned())))
}

/// What leads each line of a field.
fn labels(label: &str) -> impl Iterator<Item = String> + use<> {
    let labels = [format!("{label}:")].into_iter().chain(std::iter::repeat(String::new()));
    labels.map(|label| format!("  {label:<11} "))
}

/// Enough of a text to find it by, further down.
fn opening(text: &str) -> String {
    let text = text.trim();
    let line = text.lines().next().unwrap_or_default();
    let start = &line[..line.floor_char_boundary(72)];
    format!("{start}{}", if start.len() < text.len() { "…" } else { "" })
}

/// A line for each level and time of a grant.
fn viewers(version: &FactVersion) -> Vec<String> {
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
