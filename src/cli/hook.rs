use std::io::Read;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use serde_json::json;

use super::USAGE;
use crate::agents::{post_edit, tidy};
use crate::disclosure::diagnostic::{Code, Diagnostic};
use crate::sync::{self, Occasion, Unsettled};
use crate::terminal;
use crate::vault::Vault;

/// What Claude Code runs after an edit and at the end of a turn
#[derive(clap::Args)]
#[command(after_help = "Example:\n  \
    echo '{\"tool_input\": {\"file_path\": \"policy.yaml\"}}' | doss hook post-edit")]
pub struct Args {
    /// post-edit or stop
    // Not left to clap, whose exit code for a bad word would read as a rejection.
    name: Option<String>,
    #[arg(hide = true)]
    ignored: Vec<String>,
}

pub fn run(args: Args, place: &Path) -> Result<ExitCode> {
    let hook = match args.name.as_deref() {
        Some("post-edit") => after_edit,
        Some("stop") => at_stop,
        _ => bail!("the hook must be `post-edit` or `stop`"),
    };
    Vault::open(place).map_or(Ok(ExitCode::SUCCESS), |vault| hook(&vault))
}

fn after_edit(vault: &Vault) -> Result<ExitCode> {
    let mut event = Vec::new();
    std::io::stdin().read_to_end(&mut event)?;
    let problems = post_edit::problems(vault, &event)?;
    problems.iter().for_each(|problem| tell!("{problem}"));
    if problems.iter().any(Diagnostic::is_error) {
        tell!("doss: mend this in the vault at {} before you go on", vault.path().display());
        return Ok(ExitCode::from(USAGE));
    }
    let leaks =
        problems.iter().filter(|it| matches!(it.code, Code::WarnUnmatched | Code::WarnCopy));
    let leaks = Vec::from_iter(leaks.map(Diagnostic::to_string)).join("\n");
    if !leaks.is_empty() {
        // After exit code 0 the agent is shown this, and not standard error.
        let context = format!("doss: tell the owner that a fact may be leaking:\n{leaks}");
        terminal::say_json(&json!({
            "hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": context}
        }))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn at_stop(vault: &Vault) -> Result<ExitCode> {
    let nudge = match sync::is_idle(vault)? {
        true => crate::vault::git::open(vault.path())
            .ok()
            .and_then(|it| tidy::nudge_if_cheap(vault, &it)),
        false => match sync::run(vault, Occasion::SessionEnd) {
            // A rejection would set the agent to work on the owner's rebase.
            Err(error) if error.is::<Unsettled>() => Some(format!("doss: not synced; {error}")),
            Err(error) => {
                tell!("doss: not synced; {error:#}");
                return Ok(ExitCode::from(USAGE));
            }
            Ok(outcome) => {
                if let Err(error) = &outcome.exchange {
                    tell!("doss: committed locally; {error:#}");
                }
                outcome.warnings.iter().for_each(|warning| tell!("warning: {warning}"));
                if outcome.faults().into_iter().map(|fault| tell!("{fault}")).count() > 0 {
                    tell!(
                        "doss: mend this in the vault at {}; the rest is committed",
                        vault.path().display()
                    );
                    return Ok(ExitCode::from(USAGE));
                }
                outcome.checked.as_ref().and_then(tidy::nudge)
            }
        },
    };
    nudge.inspect(|nudge| tell!("{nudge}"));
    Ok(ExitCode::SUCCESS)
}
