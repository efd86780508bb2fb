use std::collections::BTreeSet;
use std::io::BufWriter;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};

use super::{values, when};
use crate::disclosure::policy::Level;
use crate::disclosure::text::printable;
use crate::disclosure::topic::Topic;
use crate::terminal;
use crate::vault::Vault;
use crate::vault::ledger::{self, Entry, Outdated, Record};

/// The Go tool reads lines of up to 64 KiB, and escaping can make a note six times as long.
const MAX_NOTE_BYTES: usize = 8 << 10;

/// Show who was given what, or record a disclosure
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  doss log --who kordi:pedro --since 7d\n  \
    doss log --record --to kordi:pedro --shared profile/address --level rough")]
pub struct Args {
    /// Only this requester
    #[arg(long, value_name = "ID")]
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

pub fn run(args: Args, place: &Path) -> Result<ExitCode> {
    let vault = Vault::open(place)?;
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
    let topic = args.topic.as_deref().map(values::topic).transpose()?;
    let since = args.since.as_deref().map(|typed| when::since("--since", typed)).transpose()?;
    let until = args.until.as_deref().map(|typed| when::until("--until", typed)).transpose()?;
    let all = terminal::with_progress("reading the ledger", || ledger::entries(vault))?;
    let wanted = |entry: &&Entry| {
        args.who.as_ref().is_none_or(|who| *who == entry.to)
            && args.device.as_deref().is_none_or(|device| *device == *entry.device)
            && topic.as_ref().is_none_or(|topic| Topic::of_folder(&entry.topic).is_within(topic))
            && since.is_none_or(|since| entry.instant >= since)
            && until.is_none_or(|until| entry.instant <= until)
    };
    let entries: Vec<_> = all.iter().filter(wanted).collect();
    let outdated = Outdated::among(vault, &entries)?;
    if args.json {
        return terminal::say_json(&Listing(&entries, &outdated));
    }
    if all.is_empty() {
        say!("ledger is empty — nothing has been disclosed yet");
    } else if entries.is_empty() {
        say!("no matching entries");
    } else {
        let mut out = BufWriter::new(std::io::stdout().lock());
        for entry in &entries {
            terminal::write_line(&mut out, format_args!("{}", printable(&row(entry, &outdated))));
        }
        let devices: BTreeSet<_> = all.iter().map(|entry| &*entry.device).collect();
        let names = Vec::from_iter(devices.iter().copied()).join(", ");
        let (count, names) = (entries.len(), printable(&names));
        let total =
            format_args!("\n{count} disclosure(s) · across {} device(s): {names}", devices.len());
        terminal::write_line(&mut out, total);
    }
    Ok(())
}

fn row(entry: &Entry, outdated: &Outdated) -> String {
    let Entry { ts, device, to, level, topic, note, .. } = entry;
    let note = if note.is_empty() { String::new() } else { format!("  ({note})") };
    let mark = if outdated.is_outdated(entry) == Some(true) { "  [changed since]" } else { "" };
    format!("{ts}  {device:<12} {to:<16} {level:<5} {topic}{note}{mark}")
}

/// Serialized an entry at a time, since a ledger may have millions.
struct Listing<'a>(&'a [&'a Entry], &'a Outdated);

impl serde::Serialize for Listing<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|entry| {
            let mut keys = entry.keys();
            keys.insert("device".into(), (*entry.device).into());
            keys.insert("changed".into(), self.1.is_outdated(entry).into());
            keys
        }))
    }
}
