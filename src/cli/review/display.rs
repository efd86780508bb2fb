//! Prints review items: as a list, as JSON, or one by one with their texts.

use anyhow::Result;
use clap::builder::styling::{AnsiColor, Style};
use doss_engine::vault::requests::escape;

use crate::cli::rules::requests;
use crate::cli::table::{self, Cell, FAINT, HEADING};
use crate::owner::readers::{ShownText, name_some};
use crate::owner::reports::lines::{self, Line};
use crate::owner::review::{Answer, Item, Review, Subject};
use crate::terminal;

/// More than these are only counted, after a decision.
const MOST_NAMED: usize = 20;

pub fn json(items: &[Item]) -> Result<()> {
    // An item may hold a stranger's text, with characters that only a model would see.
    let json = serde_json::to_string_pretty(items)?;
    let lines = json.lines().map(|line| escape::in_json(line, "") + "\n");
    Ok(terminal::write_raw(String::from_iter(lines).as_bytes())?)
}

/// No fact's text, and no request's: whoever reads a pipe may be an agent.
pub fn list(review: &Review) {
    let row = |item: &Item| {
        let readers = (!item.readers.is_empty()).then(|| format!("  ({})", readers(&item.readers)));
        vec![
            Cell::new(&item.id, FAINT),
            Cell::plain(item.kind),
            Cell::new(item.topic.as_deref().unwrap_or_default(), HEADING),
            Cell::plain(format!("{}{}", item.why, readers.unwrap_or_default())),
        ]
    };
    table::print(&Vec::from_iter(review.items.iter().map(row)));
    say!("\nnext: `doss review show ID`, `approve ID…`, `reject ID…` or `seen`");
}

/// With the proposals that contest it, each against the same present text.
pub fn item(review: &Review, item: &Item) -> Result<()> {
    one_item(review, item)?;
    for rival in review.find(item.proposed().map_or(&[], |proposed| &proposed.contested_by))? {
        say!("against:");
        one_item(review, rival)?;
    }
    Ok(())
}

fn one_item(review: &Review, item: &Item) -> Result<()> {
    let topic = item.topic.as_deref().unwrap_or_default();
    let mut lines = vec![
        Cell::new(format!("{}  {}  {topic}", item.id, item.kind), HEADING),
        Cell::plain(format!("  {}", item.why)),
    ];
    if !item.readers.is_empty() {
        let all = escape::for_terminal(&item.readers.join(", "));
        lines.push(Cell::plain(format!("  who: {all}")));
    }
    if let Subject::Request { request, .. } = &item.subject {
        lines.push(Cell::new(format!("  {}", requests::notice()), FAINT));
        lines.push(Cell::plain(format!("  asks: {}", request.quoted())));
    }
    if let Some(proposed) = item.proposed() {
        let source = proposed.source.map_or("reason".into(), |source| format!("source {source}"));
        let evidence = escape::for_terminal(proposed.evidence.as_deref().unwrap_or("no evidence"));
        lines.push(Cell::plain(format!("  {source}: {evidence}")));
    }
    for passage in review.passages(item)? {
        let ShownText { level, readers: names, .. } = &passage;
        let whose =
            if names.is_empty() { String::new() } else { format!(", for {}", readers(names)) };
        lines.push(Cell::new(format!("  {level}{whose}:"), FAINT));
        lines.extend(text_or_diff(&passage)?);
    }
    table::print(&Vec::from_iter(lines.into_iter().map(|line| vec![line])));
    Ok(())
}

pub fn decided(review: &Review, items: &[&Item], decision: Answer) -> Result<()> {
    for item in items.iter().take(MOST_NAMED) {
        let done = item.kind.outcome(decision);
        let about = item.topic.clone().unwrap_or_else(|| item.readers.join(", "));
        say!("✓ {done}: {} {} {}", item.kind, item.id, escape::for_terminal(&about));
    }
    if items.len() > MOST_NAMED {
        say!("✓ {} item(s) decided in all", items.len());
    }
    let approved = if decision == Answer::Approve { items } else { &[] };
    for Item { id, topic, readers: names, why, .. } in review.holds_on_saved(approved)? {
        let (topic, names) = (topic.unwrap_or_default(), readers(&names));
        say!("{topic} is held from {names}, since {why} — `doss review approve {id}` serves it");
    }
    Ok(())
}

fn readers(names: &[String]) -> String {
    escape::for_terminal(&name_some(names))
}

/// Every line has a margin, so that no text can pass for doss's own words.
fn text_or_diff(ShownText { before, after, .. }: &ShownText) -> Result<Vec<Cell>> {
    let cell = |line: Line| {
        let (sign, text, style) = match line {
            Line::Same(text) => (' ', text, Style::new()),
            Line::Added(text) => ('+', text, AnsiColor::Green.on_default()),
            Line::Removed(text) => ('-', text, AnsiColor::Red.on_default()),
            Line::Gap => return Cell::new("  ┆", FAINT),
        };
        Cell::new(format!("  │{sign} {}", escape::invisible(&text.replace('\t', "    "))), style)
    };
    Ok(lines::compare(before.as_deref(), after)?.into_iter().map(cell).collect())
}
