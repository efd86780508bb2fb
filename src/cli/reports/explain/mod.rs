mod groups;
mod requester;
mod topic;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use doss_engine::vault::{FACTS, Vault};
use doss_gate::topic::Topic;
use jiff::Timestamp;

use crate::cli::args::audience::Listeners;
use crate::cli::args::values;
use crate::cli::table::{ALERT, Cell, FAINT};
use crate::owner::reports::explain::{Explanation, Reason};
use crate::owner::reports::{VaultState, reads};
use crate::terminal;

/// More facts than this that no rule gives are counted, not listed.
const MOST_UNSHARED_LISTED: usize = 10;

/// Show who sees which facts, and why
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  doss explain\n  doss explain work/salary\n  \
    doss explain --for kordi:pedro profile")]
#[command(mut_arg("requester", |arg| {
    arg.help("What this person or group gets of each fact, and by which rule")
}))]
pub struct Args {
    /// A fact or a folder of facts. Without --for: who can see it, and who has read it
    topic: Option<String>,
    #[command(flatten)]
    listeners: Listeners,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    let (who, others) = (args.listeners.typed(), args.listeners.others()?);
    let names_everything = |typed: &&str| typed.trim_end_matches('/') == FACTS || *typed == "*";
    let scope = args.topic.as_deref().filter(|typed| !names_everything(typed));
    let scope = scope.map(values::topic).transpose()?;
    let state = terminal::with_progress("reading the vault", || VaultState::served_now(&vault))?;
    let now = Timestamp::now();
    let shown = match (who, &scope) {
        (Some(who), _) => requester::show(&state, (who, &others), scope.as_ref(), now, args.json),
        (None, Some(scope)) => reads::reads(&vault, scope)
            .and_then(|reads| topic::show(&state, scope, &reads, now, args.json)),
        (None, None) => groups::show(&state, now, args.json),
    };
    state.require_open()?;
    shown.map(|()| ExitCode::SUCCESS)
}

/// `label`, the level that is served, and why.
fn explanation_row(label: String, explanation: &Explanation) -> Vec<Cell> {
    let mut why = explanation.ruling.map_or(explanation.reason.to_string(), |by| by.to_string());
    if explanation.is_held_back() {
        why = format!("{}, despite {why}", explanation.reason);
    } else if explanation.reason == Reason::Lapsed {
        why = format!("lapsed: {why}");
    }
    why.extend(explanation.until.map(|end| format!("; ends at {end}")));
    why.extend(explanation.overrides.iter().map(|beaten| format!("; overrides {beaten}")));
    why.extend(explanation.tags.iter().map(|ruling| format!("; {ruling}")));
    let style =
        if explanation.is_held_back() || !explanation.overrides.is_empty() { ALERT } else { FAINT };
    vec![Cell::plain(label), Cell::level(explanation.served_level()), Cell::new(why, style)]
}

fn unknown_topic(state: &VaultState, typed: &Topic) -> anyhow::Error {
    let mut ids = state.policy.requesters();
    let hint = match ids.find(|id| id.as_str().eq_ignore_ascii_case(typed.as_str())) {
        Some(id) => format!("for that person, write --for {id}"),
        None => state.nearest_topic(typed).map_or("the vault has no facts yet".into(), |near| {
            format!("the nearest topic is `{near}`")
        }),
    };
    anyhow!("no fact is at or under `{typed}` — {hint}")
}
