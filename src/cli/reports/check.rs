use std::collections::HashMap;
use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use doss_engine::vault::{Vault, acknowledged, check, git};
use doss_gate::diagnostic::Diagnostic;

use crate::doctor::Diagnosis;
use crate::owner::review::news;
use crate::terminal;

/// Find faults in the vault's files
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss check --changed")]
pub struct Args {
    /// Check only the policy, the access file and what differs from the last commit. A changed
    /// policy is held against every fact. Without git, check everything
    #[arg(long)]
    changed: bool,
    /// Print no line for success
    #[arg(long)]
    quiet: bool,
    /// Print the problems as one JSON array
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    let repository = args.changed.then(|| git::open(vault.path()).ok()).flatten();
    let changed =
        repository.as_ref().and_then(|repository| check::changed_paths(&vault, repository));
    let mut others = 0;
    let (problems, nudge) = match &changed {
        Some(paths) => {
            let mut problems = check::paths(&vault, paths)?;
            acknowledged::drop_warnings(&vault.root()?, &mut problems);
            (problems, None)
        }
        None => {
            let mut checked = terminal::with_progress("checking", || check::everything(&vault))?;
            let nudge = news::nudge(&vault, &checked);
            // Only the line for success tells of these, and they take a look at every mount.
            if !args.quiet && !args.json {
                others = Diagnosis::beyond_files(&vault, &mut checked)
                    .map_or(1, |it| it.troubles().count());
            }
            (checked.problems, nudge)
        }
    };
    let problems = check::with_seal_warnings(&vault, problems);
    if args.json {
        terminal::say_json(&problems)?;
    } else if std::io::stdout().is_terminal() {
        say_grouped(&problems);
    } else {
        problems.iter().for_each(|problem| say!("{problem}"));
    }
    let errors = problems.iter().filter(|problem| problem.is_error()).count();
    if errors > 0 {
        bail!("{errors} problem(s) found — mend them, or go through them with `doss review`");
    }
    if args.json {
        return Ok(ExitCode::SUCCESS);
    }
    let (scope, nudge) = match changed {
        Some(paths) => (format!("{} changed file(s)", paths.len()), news::nudge_if_cheap(&vault)),
        None => ("vault".to_owned(), nudge),
    };
    if !args.quiet {
        say!("✓ check passed ({scope})");
        if others > 0 {
            tell!("note: {others} problem(s) lie outside the files — run `doss doctor`");
        }
    }
    nudge.inspect(|nudge| say!("{nudge}"));
    Ok(ExitCode::SUCCESS)
}

/// Every error, but of a warning that repeats only the first, with a count.
fn say_grouped(problems: &[Diagnostic]) {
    const FEWEST_GROUPED: usize = 3;
    let kind = |problem: &Diagnostic| (problem.code, problem.may_leak, problem.hint.clone());
    let mut counts = HashMap::<_, usize>::new();
    for warning in problems.iter().filter(|problem| !problem.is_error()) {
        *counts.entry(kind(warning)).or_default() += 1;
    }
    counts.retain(|_, count| *count >= FEWEST_GROUPED);
    for problem in problems {
        match counts.get_mut(&kind(problem)).map(std::mem::take) {
            None => say!("{problem}"),
            Some(0) => {}
            Some(count) => {
                say!(
                    "{problem}\n  {count} warnings like this in all; `doss check | less` lists each"
                );
            }
        }
    }
}
