use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::disclosure::access;
use crate::terminal;
use crate::vault::{Vault, check, git};

/// Find what is wrong in the vault
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss check --changed")]
pub struct Args {
    /// Check only the files that differ from the last commit
    #[arg(long)]
    changed: bool,
    /// Print no line for success
    #[arg(long)]
    quiet: bool,
    /// Print the problems as one JSON array
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, place: &Path) -> Result<ExitCode> {
    let vault = Vault::open(place)?;
    let (problems, scope) = match args.changed.then(|| changed_paths(&vault)).flatten() {
        Some(paths) => (check::paths(&vault, &paths)?, format!("{} changed file(s)", paths.len())),
        None => {
            let checked = terminal::with_progress("checking", || check::everything(&vault))?;
            (checked.problems, "vault".to_owned())
        }
    };
    if args.json {
        terminal::say_json(&problems)?;
    } else {
        problems.iter().for_each(|problem| say!("{problem}"));
    }
    let errors = problems.iter().filter(|problem| problem.is_error()).count();
    if errors > 0 {
        bail!("{errors} problem(s) found");
    }
    if !args.quiet && !args.json {
        say!("✓ check passed ({scope})");
    }
    Ok(ExitCode::SUCCESS)
}

/// Nothing if git cannot tell, and then the whole vault is checked.
fn changed_paths(vault: &Vault) -> Option<Vec<Vec<u8>>> {
    let mut paths = git::changed_paths(&git2::Repository::open(vault.path()).ok()?).ok()?;
    paths.retain(|path| !path.starts_with(b"local/"));
    paths.extend(
        vault.path().join(access::PATH).symlink_metadata().ok().map(|_| access::PATH.into()),
    );
    Some(paths)
}
