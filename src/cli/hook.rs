use std::io::Read;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use serde_json::json;

use super::USAGE;
use crate::agents::post_edit;
use crate::disclosure::diagnostic::{Code, Diagnostic};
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
