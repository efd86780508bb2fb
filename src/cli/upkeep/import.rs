use std::fmt::{self, Display};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use doss_engine::vault::{FACTS, Vault};
use doss_gate::text::printable;

use crate::cli::prompt;
use crate::owner::import::{LeftOut, Plan, Reason};
use crate::terminal;

/// On a terminal, a list that needs no action is cut off after this many lines.
const SHOWN: usize = 10;

/// Copy a folder of Markdown notes into the vault
///
/// Shows what it found, then asks. It never changes DIR, grants nothing and overwrites nothing.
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
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    let plan = terminal::with_progress("reading", || Plan::new(&vault, &args.dir, &args.into))?;
    show(&plan);
    if args.dry_run {
        say!("nothing was changed");
        return Ok(ExitCode::SUCCESS);
    }
    if plan.notes.is_empty() {
        say!("✓ nothing to import");
        return Ok(ExitCode::SUCCESS);
    }
    if !args.yes {
        ensure!(prompt::is_possible(), "nothing was changed — to import these notes, pass --yes");
        ensure!(prompt::choose("Import them?", ["no", "yes"])? == "yes", "nothing was changed");
    }
    let progress = Progress { copied: AtomicUsize::new(0), total: plan.notes.len() };
    terminal::with_progress(&progress, || plan.carry_out(&vault, &progress.copied))?;
    say!("✓ imported {} note(s) into {FACTS}/{}", progress.total, printable(&plan.folder));
    Ok(ExitCode::SUCCESS)
}

struct Progress {
    copied: AtomicUsize,
    total: usize,
}

impl Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "copying {} of {}", self.copied.load(Ordering::Relaxed), self.total)
    }
}

fn show(plan: &Plan) {
    let (new, folder) = (plan.notes.len(), printable(&plan.folder));
    say!("{new} note(s) to copy into {FACTS}/{folder}, and {} already there", plan.unchanged);
    let keys = plan.keys.iter().map(|(key, notes)| format!("{key}, in {notes} note(s)"));
    list(
        "Keys that import adds to `reading:` in policy.yaml, and that are never served",
        keys,
        false,
    );
    let refused = plan.refused_keys.iter().map(|(key, why)| format!("{key}: {why}"));
    list("Keys that will not be listed", refused, false);
    list("Notes that hide themselves, and are never served", plan.hidden.iter(), true);
    list("Notes with comments, which are cut", plan.commented.iter(), true);
    for same in plan.left_out.chunk_by(|a, b| a.reason == b.reason) {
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
    list("Groups that would gain under today's policy", gains, false);
    if plan.gains.is_empty() {
        say!("\nNobody would gain under today's policy.");
    }
    say!("");
}

/// Why files are left out, and whether they are notes, each of which must be named.
fn describe(reason: Reason) -> (&'static str, bool) {
    match reason {
        Reason::AppFolder => ("app folders", false),
        Reason::Ignored => ("hidden and temporary files", false),
        Reason::Attachment => ("attachments, and other files that do not end in .md", false),
        Reason::Link => ("links and special files, which are never followed", true),
        Reason::ConflictCopy => ("a sync tool's conflict copies", true),
        Reason::Template => ("templates whose frontmatter is not YAML", true),
        Reason::NoBody => ("notes with no body", true),
        Reason::Differs => ("notes that differ from what the vault has there, which is kept", true),
        Reason::Duplicate => ("notes that the vault has under another name", true),
        Reason::Faulty => ("notes that would fail `doss check`", true),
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
