//! The sync at the end of an agent's turn, and who is told what about it.
//!
//! The agent may be answering a requester. So a session hears only of faults in files that it
//! edited itself, and only once a turn. All else is for the owner.

use anyhow::Result;
use doss_engine::vault::{Vault, git};
use doss_gate::diagnostic::Diagnostic;

use super::hook_event::HookEvent;
use super::{edited, owner_messages};
use crate::git::repo::{Repo, Unsettled};
use crate::owner::review::news;
use crate::sync::device::key_restore;
use crate::sync::outgoing::idle;
use crate::sync::{Trigger, status};

pub enum HookReply {
    /// Sends the agent back to work, with these lines.
    Reject(Vec<String>),
    /// For Claude Code to show to the owner, and not to the model.
    TellOwner(Vec<String>),
    /// For whoever reads standard error.
    Log(Vec<String>),
}

/// What a sync has to say.
#[derive(Default)]
struct Findings {
    messages: Vec<String>,
    faults: Vec<Diagnostic>,
    /// The sync did not start, for a cause other than the owner's own work with git.
    was_refused: bool,
}

/// `event` is called only if there is something to say, since it may have to wait.
pub fn run(vault: &Vault, event: impl FnOnce() -> HookEvent) -> Result<HookReply> {
    if git::folder(vault.path()).is_none() {
        return Ok(HookReply::Log(Vec::new()));
    }
    let repo = Repo::inspect_history(vault)?;
    let has_edits = idle::has_uncommitted(&repo)?;
    // A commit that an earlier sync could not push may hold a revocation.
    let has_work = has_edits || status::ahead_behind(&repo)?.0 > 0;
    let has_deferred = owner_messages::are_waiting(vault);
    if !has_work && !has_deferred && !news::is_untold(vault) {
        return Ok(HookReply::Log(Vec::from_iter(news::nudge_if_cheap(vault))));
    }
    let Findings { mut messages, faults, was_refused } =
        if has_work { sync(vault) } else { Findings::default() };
    if messages.is_empty() && faults.is_empty() && !has_deferred && !news::is_waiting(vault) {
        return Ok(HookReply::Log(news::take_untold(vault)));
    }
    let event = event();
    let Some(session) = event.session() else {
        messages.extend(describe(vault, &faults));
        let rejects = has_edits && (was_refused || !faults.is_empty());
        if rejects {
            return Ok(HookReply::Reject(messages));
        }
        return Ok(HookReply::Log([messages, news::take_untold(vault)].concat()));
    };
    for deferred in owner_messages::take(vault)? {
        if !messages.contains(&deferred) {
            messages.push(deferred);
        }
    }
    let edited = edited::by(vault, session);
    let own = Vec::from_iter(faults.iter().filter(|it| edited.contains(&it.path)).cloned());
    if !own.is_empty() && !event.follows_a_rejection() {
        // The hook runs again when the agent is done, and the owner hears the rest then.
        owner_messages::defer(vault, &messages)?;
        return Ok(HookReply::Reject(describe(vault, &own)));
    }
    messages.extend(describe(vault, &faults));
    messages.extend(news::take_untold(vault));
    Ok(HookReply::TellOwner(messages))
}

fn sync(vault: &Vault) -> Findings {
    let outcome = match key_restore::sync_restoring_key(vault, Trigger::SessionEnd) {
        Ok(outcome) => outcome,
        Err(error) => {
            let messages = vec![format!("doss: not synced; {error:#}")];
            return Findings {
                messages,
                was_refused: !error.is::<Unsettled>(),
                ..Findings::default()
            };
        }
    };
    let faults = Vec::from_iter(outcome.faults().into_iter().cloned());
    let failure = outcome.exchange.as_ref().err();
    let mut messages = Vec::from_iter(failure.map(|it| format!("doss: committed locally; {it:#}")));
    let lost_grants = outcome.checked.iter().flat_map(status::lost_folder_grants);
    let warnings = outcome.warnings.iter().cloned().chain(lost_grants);
    messages.extend(warnings.map(|warning| format!("warning: {warning}")));
    if let Some(checked) = outcome.checked {
        messages.extend(news::nudge(vault, &checked).filter(|_| faults.is_empty()));
        // The hook tells it with that of the agent's own syncs.
        news::after_sync(vault, checked);
    }
    Findings { messages, faults, was_refused: false }
}

fn describe(vault: &Vault, faults: &[Diagnostic]) -> Vec<String> {
    let path = vault.path().display();
    let advice = format!("doss: mend this in the vault at {path}; the rest is committed");
    faults.iter().map(Diagnostic::to_string).chain(faults.first().map(|_| advice)).collect()
}
