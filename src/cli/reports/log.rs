use std::cell::{self, RefCell};
use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use doss_engine::vault::Vault;
use doss_engine::vault::ledger::{self, Entry, Outdated, Record, Selection, Snapshot, Summary};
use doss_gate::policy::Level;
use doss_gate::text::printable;
use serde::ser::{Error, Serialize, SerializeSeq, Serializer};

use crate::cli::args::values;
use crate::cli::table::{self, Cell, HEADING};
use crate::owner::reports::VaultState;
use crate::owner::reports::filter::{Filter, Typed};
use crate::terminal;

/// The Go tool reads lines of up to 64 KiB, and escaping can make a note six times as long.
const MAX_NOTE_BYTES: usize = 8 << 10;
const READING: &str = "reading the ledger";

/// Show who was given what, or record a disclosure
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  doss log --who kordi:pedro --since 7d\n  doss log --summary --since 2026-01-01 --until 2026-01-31\n  \
    doss log --record --to kordi:pedro --shared profile/address --level rough"
)]
pub struct Args {
    /// Only this person, or those who are in this group now
    #[arg(long, value_name = "ID|GROUP")]
    who: Option<String>,
    /// Only this device
    #[arg(long, value_name = "DEVICE")]
    device: Option<String>,
    /// Only this topic and those under it
    #[arg(long)]
    topic: Option<String>,
    /// Only from then on: a date, a time, or how long ago (24h, 7d)
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// Only up to then; a date counts to its end
    #[arg(long, value_name = "WHEN")]
    until: Option<String>,
    /// For each person: how many facts, how many reads, and the last read
    #[arg(long, conflicts_with = "record")]
    summary: bool,
    /// Print one JSON array
    #[arg(long)]
    json: bool,
    /// Add an entry for something disclosed by hand
    #[arg(long, help_heading = "Recording")]
    record: bool,
    /// Who received it
    #[arg(long, value_name = "ID", help_heading = "Recording")]
    to: Option<String>,
    /// The fact's topic
    #[arg(long, value_name = "TOPIC", help_heading = "Recording")]
    shared: Option<String>,
    /// rough or full
    #[arg(long, help_heading = "Recording")]
    level: Option<String>,
    /// Why
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true,
        help_heading = "Recording"
    )]
    note: String,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    if args.record { record(&args, &vault) } else { show(&args, &vault) }?;
    Ok(ExitCode::SUCCESS)
}

fn record(args: &Args, vault: &Vault) -> Result<()> {
    let to = values::requester("--to", args.to.as_deref())?;
    let topic =
        values::topic(args.shared.as_deref().context("--shared is missing — name a topic")?)?;
    let level = match args.level.as_deref().map(str::to_lowercase).as_deref() {
        Some("rough") => Level::Rough,
        Some("full") => Level::Full,
        _ => bail!("--level must be rough or full"),
    };
    ensure!(args.note.len() <= MAX_NOTE_BYTES, "--note is over the limit of 8 KiB");
    ledger::append(
        vault,
        &Record {
            at: jiff::Timestamp::now(),
            to: &to,
            topic: &topic,
            level,
            note: &args.note,
            reading: None,
        },
    )?;
    say!("logged: {topic} ({level}) → {to}");
    Ok(())
}

fn show(args: &Args, vault: &Vault) -> Result<()> {
    let [who, device, topic, since, until] =
        [&args.who, &args.device, &args.topic, &args.since, &args.until].map(Option::as_deref);
    let filter = Filter::new(vault, Typed { who, device, topic, since, until })?;
    filter.warning.iter().for_each(|warning| tell!("warning: {warning}"));
    let devices = RefCell::new(BTreeSet::new());
    let wanted = |entry: &Entry| {
        if !devices.borrow().contains(entry.device) {
            devices.borrow_mut().insert(entry.device.to_owned());
        }
        filter.admits(entry)
    };
    let snapshot = Snapshot::take(vault)?;
    let count = match args.summary {
        true => summarize(&snapshot, wanted, args.json)?,
        false => list(&snapshot, wanted, &Outdated::new(vault)?, args.json)?,
    };
    let devices = Vec::from_iter(devices.into_inner());
    match count {
        _ if args.json => {}
        _ if devices.is_empty() => say!("ledger is empty — nothing has been disclosed yet"),
        0 => say!("no matching entries"),
        _ => {
            let names = devices.join(", ");
            say!(
                "\n{count} disclosure(s) · across {} device(s): {}",
                devices.len(),
                printable(&names)
            );
        }
    }
    if let Some(topic) = filter.topic.filter(|_| count == 0)
        && let Some(typo) = VaultState::working(vault).ok().and_then(|it| it.misspelt_topic(&topic))
    {
        tell!("warning: {typo}");
    }
    Ok(())
}

/// Prints each record as it is read, and returns how many there were.
fn list(
    snapshot: &Snapshot,
    wanted: impl FnMut(&Entry) -> bool,
    outdated: &Outdated,
    json: bool,
) -> Result<usize> {
    let selection = terminal::with_progress(READING, || snapshot.select(wanted))?;
    if json {
        let listing = Listing { selection: Some(selection).into(), outdated, count: 0.into() };
        terminal::say_json(&listing)?;
        return Ok(listing.count.get());
    }
    let (mut out, mut count) = (BufWriter::with_capacity(64 << 10, io::stdout().lock()), 0);
    // With no reader left there is no need to go on.
    selection.in_order(|entry| {
        count += 1;
        writeln!(out, "{}", printable(&row(entry, outdated))).err()
    })?;
    Ok(count)
}

/// Serialized an entry at a time, since a ledger may have millions.
struct Listing<'a, F> {
    selection: cell::Cell<Option<Selection<'a, F>>>,
    outdated: &'a Outdated,
    count: cell::Cell<usize>,
}

impl<F: FnMut(&Entry) -> bool> Serialize for Listing<'_, F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut array = serializer.serialize_seq(None)?;
        let add = |entry: &Entry| {
            let mut keys = entry.keys();
            keys.insert("device".into(), entry.device.into());
            keys.insert("changed".into(), self.outdated.is_outdated(entry).into());
            self.count.update(|count| count + 1);
            array.serialize_element(&keys).err()
        };
        let stopped = self.selection.take().map_or(Ok(None), |selection| selection.in_order(add));
        match stopped.map_err(|error| S::Error::custom(format!("{error:#}")))? {
            Some(error) => Err(error),
            None => array.end(),
        }
    }
}

fn row(entry: &Entry, outdated: &Outdated) -> String {
    let Entry { ts, device, to, level, topic, note, .. } = entry;
    let note = if note.is_empty() { String::new() } else { format!("  ({note})") };
    let part = entry.part().map(|part| format!("  [part: bytes {part}]")).unwrap_or_default();
    let others = Some(entry.others()).filter(|others| *others > 0);
    let room = others.map(|others| format!("  [in a room with {others} more]")).unwrap_or_default();
    let token = entry.token().map(|id| format!("  [token {id}]")).unwrap_or_default();
    let mark = if outdated.is_outdated(entry) == Some(true) { "  [changed since]" } else { "" };
    format!("{ts}  {device:<12} {to:<16} {level:<5} {topic}{note}{part}{room}{token}{mark}")
}

/// Prints a row for each person, and returns how many records there were.
fn summarize(snapshot: &Snapshot, wanted: impl Fn(&Entry) -> bool, json: bool) -> Result<usize> {
    let mut summary = Summary::default();
    let add = |entry: &Entry| {
        if wanted(entry) {
            summary.add(entry);
        }
    };
    terminal::with_progress(READING, || snapshot.each(add))?;
    let totals = summary.totals()?;
    if json {
        terminal::say_json(&totals)?;
    } else if !totals.is_empty() {
        let heading = ["requester", "facts", "reads", "last read"].map(|it| Cell::new(it, HEADING));
        let rows = totals.iter().map(|total| {
            let (facts, reads) = (Cell::plain(total.facts), Cell::plain(total.reads));
            vec![Cell::plain(&total.requester), facts, reads, Cell::plain(&total.last)]
        });
        table::print(&Vec::from_iter([heading.into()].into_iter().chain(rows)));
    }
    Ok(totals.iter().map(|total| total.reads).sum())
}
