//! What the commands that change the policy share: `--dry-run`, saving, and the report.

use std::collections::HashSet;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use doss_engine::vault::{Sealed, Vault};
use doss_gate::diagnostic::Diagnostic;
use doss_gate::policy::member::Member;
use doss_gate::policy::{self};
use doss_gate::topic::Topic;
use jiff::Timestamp;

use crate::cli::reports::diff;
use crate::edit::{Edited, PolicyFile};
use crate::owner::amend::Amendment;
use crate::owner::reports::State;
use crate::owner::reports::diff::Diff;
use crate::terminal;

#[derive(clap::Args, Clone, Copy)]
pub struct DryRun {
    /// Show who would gain and lose, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

pub fn member(typed: &str) -> Result<Member> {
    let member: Member = typed.trim().parse().map_err(|why| anyhow!("{why}"))?;
    if let Some(Ok(pattern)) = member.id().map(|id| format!("any {id}").parse::<Member>()) {
        tell!("warning: `{member}` is one literal id — for all that match it, write '{pattern}'");
    }
    Ok(member)
}

/// A topic, or `*` for everything.
pub fn scope(typed: &str) -> Result<Topic> {
    if typed.trim() == "*" {
        Ok(Topic::everything())
    } else {
        crate::cli::args::values::topic(typed)
    }
}

/// Saves what `edit` makes of the policy, and then says what that changed. In that order a
/// revocation does not wait for a report on a large vault. `typos` names the likely slips in the
/// command, given the vault as it was. It is saved even so: a rule may come before its fact.
pub fn run(
    vault_path: &Path,
    DryRun { dry_run }: DryRun,
    edit: impl FnOnce(&PolicyFile, Timestamp) -> Result<Edited>,
    typos: impl FnOnce(&State) -> Vec<String>,
) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    let (amendment, now) = (Amendment::open(&vault, dry_run)?, Timestamp::now());
    let Edited { file, notes } = edit(&amendment.file, now)?;
    amendment.save(&file)?;
    let old = amendment.finish();
    let is_changed = old.bytes != file.bytes;

    let current = terminal::with_progress("comparing", || State::working(&vault))?;
    let (before, after) = (current.unsealed_under(old.policy), current.unsealed_under(file.policy));
    let (changes, typos) = (Diff::between(&before, &after, now), typos(&before));
    if typos.is_empty() || changes.requesters().next().is_some() {
        diff::show(&changes);
    } else {
        tell!("warning: nobody's access has changed");
    }
    typos.iter().for_each(|typo| tell!("warning: {typo}"));
    notes.iter().for_each(|note| say!("note: {note}"));
    if is_changed {
        new_problems(&before, &after, now).iter().for_each(|problem| tell!("{problem}"));
    }
    if let Err(Sealed(causes)) = current.require_open() {
        tell!("warning: the vault is sealed, so nothing is served for now: {}", causes[0]);
    }
    match (is_changed, dry_run) {
        (false, _) => say!("{} already says so", policy::PATH),
        (true, true) => say!("dry run: nothing was saved"),
        (true, false) => say!("saved {} — other devices follow after `doss sync`", policy::PATH),
    }
    Ok(ExitCode::SUCCESS)
}

fn new_problems(before: &State, after: &State, now: Timestamp) -> Vec<Diagnostic> {
    // Lines move in an edit, and some messages name one.
    let gist = |problem: &Diagnostic| {
        let message = problem.message.split(policy::PATH).next().map(str::to_owned);
        (problem.code, problem.path.clone(), message)
    };
    let known: HashSet<_> = before.problems(now).iter().map(gist).collect();
    let mut problems = after.problems(now);
    problems.retain(|problem| !known.contains(&gist(problem)));
    problems.sort();
    problems
}
