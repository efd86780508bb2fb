use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use doss_engine::vault::Vault;
use doss_gate::diagnostic::{Code, Diagnostic};
use serde_json::json;

use crate::agents::hook_event::HookEvent;
use crate::agents::post_edit;
use crate::agents::stop_hook::{self, HookReply};
use crate::cli::USAGE;
use crate::cli::args::go_flags;
use crate::terminal;

/// What Claude Code runs after an edit and at the end of a turn
#[derive(clap::Args)]
#[command(after_help = "Example:\n  \
    echo '{\"tool_input\": {\"file_path\": \"policy.yaml\"}}' | doss hook post-edit")]
pub struct Args {
    /// post-edit or stop
    // Not checked by clap, whose exit code for a bad word would read as a rejection.
    name: Option<String>,
    #[arg(hide = true)]
    extra: Vec<OsString>,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let hook = match args.name.as_deref() {
        Some("post-edit") => after_edit,
        Some("stop") => at_stop,
        _ => bail!("the hook must be `post-edit` or `stop`"),
    };
    if !args.extra.is_empty() {
        go_flags::warn_ignored(&args.extra);
    }
    Vault::open(vault_path).map_or(Ok(ExitCode::SUCCESS), |vault| hook(&vault))
}

fn after_edit(vault: &Vault) -> Result<ExitCode> {
    let post_edit::Findings { problems, readers } = post_edit::findings(vault, &HookEvent::read())?;
    problems.iter().for_each(|problem| tell!("{problem}"));
    if problems.iter().any(Diagnostic::is_error) {
        tell!("doss: mend this in the vault at {} before you go on", vault.path().display());
        return Ok(ExitCode::from(USAGE));
    }
    let leaks =
        problems.iter().filter(|it| matches!(it.code, Code::WarnUnmatched | Code::WarnHeld));
    let leaks = Vec::from_iter(leaks.map(Diagnostic::to_string)).join("\n");
    let mut context = Vec::new();
    if !leaks.is_empty() {
        context.push(format!(
            "doss: tell the owner of this, and leave the decision to them:\n{leaks}"
        ));
    }
    if !readers.is_empty() {
        let advice = "If the owner may not have meant that, move it to notes/ now, and tell them";
        context.push(format!("doss: {}. {advice}.", readers.join("; ")));
    }
    if !context.is_empty() {
        // After exit code 0 the agent is shown this, and not standard error.
        let context = context.join("\n");
        terminal::say_json(&json!({
            "hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": context}
        }))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn at_stop(vault: &Vault) -> Result<ExitCode> {
    let reply = stop_hook::run(vault, HookEvent::read_if_given)?;
    match &reply {
        HookReply::TellOwner(lines) => {
            terminal::say_json(&json!({"systemMessage": lines.join("\n")}))?
        }
        HookReply::Reject(lines) | HookReply::Log(lines) => {
            lines.iter().for_each(|line| tell!("{line}"))
        }
    }
    Ok(ExitCode::from(if matches!(reply, HookReply::Reject(_)) { USAGE } else { 0 }))
}
