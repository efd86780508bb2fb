use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use doss_engine::vault::held_facts::Held;
use doss_engine::vault::{FACTS, Vault};
use doss_gate::names;
use doss_gate::text::printable;

use crate::cli::prompt;
use crate::cli::reports::diff;
use crate::owner::import::{LeftOut, OpenPlan, Plan, SkipReason, SourceNote, Transfer};
use crate::owner::readers::name_some;
use crate::owner::update::outcome::Effect;
use crate::terminal::with_changing_progress;

/// On a terminal, a list that needs no action is cut off after this many lines.
const SHOWN: usize = 10;

/// Copy a folder of notes into the vault, or bring the copy up to date
///
/// Shows what it found, then asks. It never changes DIR, grants nothing, and overwrites nothing that
/// you edited in the vault.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss import ~/Obsidian --into obsidian")]
pub struct Args {
    /// The notes of Obsidian, Logseq, an agent or any other app
    dir: PathBuf,
    /// The folder in self/ to copy them to
    #[arg(long, value_name = "TOPIC")]
    into: String,
    /// Only show what would be done
    #[arg(long)]
    dry_run: bool,
    /// Do not ask. Notes that might be private then wait
    #[arg(long, short)]
    yes: bool,
    /// Take notes with this property as ordinary ones, as in 'visibility: team'
    #[arg(long, value_name = "PROPERTY")]
    accept: Vec<String>,
    /// Also copy the notes that you took out of the vault after an earlier import
    #[arg(long)]
    restore: bool,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    let mut draft = with_changing_progress("reading", |progress| {
        OpenPlan::new(&vault, &args.dir, &args.into, args.restore, progress)
    })?;
    args.accept.iter().for_each(|property| draft.accept(property.trim().to_lowercase()));
    if !args.yes && !args.dry_run && prompt::is_possible() {
        for (property, notes) in draft.doubts() {
            let (count, first) = (notes.len(), &notes[0]);
            let question =
                format!("{count} note(s), such as {first}, say `{property}`. Is that private?");
            if prompt::choose(&question, ["yes", "no"])? == "no" {
                draft.accept(property);
            }
        }
    }
    let plan = draft.finish()?;
    show(&plan, plan.is_empty() && plan.unchanged > 0 && !args.dry_run);
    if args.dry_run {
        say!("nothing was changed");
        return Ok(ExitCode::SUCCESS);
    }
    if !args.yes && !plan.is_empty() {
        ensure!(prompt::is_possible(), "nothing was changed — to import these notes, pass --yes");
        ensure!(prompt::choose("Import them?", ["no", "yes"])? == "yes", "nothing was changed");
    }
    let effect = with_changing_progress("copying", |progress| match plan.is_shared {
        true => Effect::of_doing(&vault, || plan.carry_out(&vault, progress)).map(Some),
        false => plan.carry_out(&vault, progress).map(|()| None),
    })?;
    if let Some(effect) = effect {
        diff::show(&effect.diff());
        for Held { topic, readers, why, .. } in effect.newly_held() {
            let readers = name_some(&Vec::from_iter(readers.iter().map(ToString::to_string)));
            let line = format!("{topic} is held from {readers}, since {why} — run `doss review`");
            say!("{}", printable(&line));
        }
    }
    say_done(&plan);
    Ok(ExitCode::SUCCESS)
}

fn say_done(plan: &Plan) {
    let new = Vec::from_iter(plan.transfers.iter().filter(|it| it.replaces.is_none()));
    let attachments = new.iter().filter(|it| names::is_attachment(&it.place)).count();
    let (notes, folder) = (new.len() - attachments, printable(&plan.folder));
    match (notes, attachments) {
        _ if plan.is_empty() => say!("✓ nothing to import"),
        (0, 0) => {}
        (_, 0) => say!("✓ imported {notes} note(s) into {FACTS}/{folder}"),
        _ => {
            say!("✓ imported {notes} note(s) and {attachments} attachment(s) into {FACTS}/{folder}")
        }
    }
    let others = [
        ("updated", plan.transfers.len() - new.len()),
        ("moved", plan.moves.len()),
        ("set aside", plan.set_aside.len()),
    ];
    for (done, count) in others.into_iter().filter(|(_, count)| *count > 0) {
        say!("✓ {done} {count} note(s)");
    }
}

/// `is_brief` leaves out what every import of this folder skips, and needs no action.
fn show(plan: &Plan, is_brief: bool) {
    let those = |is_one: fn(&Transfer) -> bool| {
        Vec::from_iter(plan.transfers.iter().filter(|it| is_one(it)).map(|it| &it.note.path))
            .into_iter()
    };
    let new = those(|it| it.replaces.is_none() && !names::is_attachment(&it.place)).len();
    let folder = printable(&plan.folder);
    match new {
        0 => say!("no new note for {FACTS}/{folder}, and {} already there", plan.unchanged),
        _ => say!(
            "{new} note(s) to copy into {FACTS}/{folder}, and {} already there",
            plan.unchanged
        ),
    }
    let moves = plan.moves.values().map(|it| format!("{} → {}", it.from, it.to));
    list("Moved in the app, and to be under the rules of their new place", moves, false);
    list("Changed in the app, and to be updated", those(|it| it.replaces.is_some()), true);
    let attachments = those(|it| it.replaces.is_none() && names::is_attachment(&it.place));
    list("Attachments to copy, each served only by a rule that names it", attachments, true);
    let keys = plan.keys.iter().map(|(key, notes)| format!("{key}, in {notes} note(s)"));
    list("Properties that are kept, listed in policy.yaml, and never shown to anyone", keys, false);
    let refused = plan.refused_keys.iter().map(|(key, why)| format!("{key}: {why}"));
    list("Properties that will not be listed", refused, false);
    list(
        "Notes that hide themselves, and are never served",
        those(|it| hides_itself(&it.note)),
        true,
    );
    list(
        "Notes with tags that keep text to some groups",
        those(|it| it.note.summary.as_ref().is_ok_and(|it| it.is_tagged())),
        true,
    );
    list("Notes with comments, which are cut", those(|it| it.note.has_comments), true);
    list(
        "Updated with a fault, and withheld until it is mended",
        those(|it| it.note.summary.is_err()),
        false,
    );
    list(
        "May now be private in the app, so the vault's copy moves to notes/",
        plan.set_aside.iter(),
        false,
    );
    let orphans = plan.orphans.iter().map(|orphan| match orphan.warning() {
        Some(warning) => format!("{}: {warning}", orphan.place),
        None => orphan.place.clone(),
    });
    list("Gone from the app, and kept in the vault until you delete them", orphans, false);
    let is_routine = |reason| {
        use SkipReason::*;
        matches!(reason, AppFolder | Ignored | HiddenByApp | Link | Template)
    };
    let lists = plan.left_out.chunk_by(|a, b| a.reason == b.reason);
    for same in lists.filter(|same| !(is_brief && is_routine(same[0].reason))) {
        let line = |LeftOut { path, detail, .. }: &LeftOut| match detail {
            Some(detail) => format!("{path}{detail}"),
            None => path.clone(),
        };
        let (why, is_note) = describe(same[0].reason);
        list(&format!("Left out: {why}"), same.iter().map(line), !is_note);
    }
    let gains = plan.gains.iter().map(|gain| {
        format!("{}: {} note(s) in full, {} roughly", gain.group, gain.full, gain.rough)
    });
    list("Groups that would gain, unless a note is held", gains, false);
    if plan.gains.is_empty() && !plan.is_empty() {
        say!("\nNobody would gain a note.");
    }
    say!("");
}

fn hides_itself(note: &SourceNote) -> bool {
    note.summary.as_ref().is_ok_and(|summary| summary.is_suggested())
}

/// Why files are left out, and whether they are notes, each of which must be named.
fn describe(reason: SkipReason) -> (&'static str, bool) {
    match reason {
        SkipReason::AppFolder => ("app folders", false),
        SkipReason::Ignored => ("hidden and temporary files", false),
        SkipReason::HiddenByApp => ("what the app itself hides", true),
        SkipReason::Link => ("links and special files, which are never followed", true),
        SkipReason::ConflictCopy => ("a sync tool's conflict copies", true),
        SkipReason::Template => ("templates whose frontmatter is not YAML", true),
        SkipReason::Removed => {
            ("notes that you moved or deleted, which --restore copies again", true)
        }
        SkipReason::Doubtful => (
            "notes that might be private, until you answer on a terminal or pass --accept 'KEY: VALUE'",
            true,
        ),
        SkipReason::Differs => {
            ("notes that differ from what the vault has there, which is kept", true)
        }
        SkipReason::Duplicate => ("notes that the vault has under another name", true),
        SkipReason::Faulty => ("notes that would fail `doss check`", true),
    }
}

fn list(title: &str, lines: impl ExactSizeIterator<Item = impl AsRef<str>>, may_cut: bool) {
    let count = lines.len();
    if count == 0 {
        return;
    }
    let shown = if may_cut && std::io::stdout().is_terminal() { SHOWN } else { count };
    let lines: String =
        lines.take(shown).map(|it| format!("\n  {}", printable(it.as_ref()))).collect();
    say!("\n{title} ({count}):{lines}");
    if count > shown {
        say!("  and {} more, which a pipe or a file gets too", count - shown);
    }
}
