//! What the commands that change the policy share: `--dry-run`, saving, and the report.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use doss_engine::vault::{FACTS, Sealed, Vault, walk};
use doss_gate::diagnostic::Diagnostic;
use doss_gate::policy;
use doss_gate::policy::member::Member;
use doss_gate::topic::{self, Topic};
use jiff::Timestamp;

use crate::cli::reports::diff;
use crate::edit::{Edited, PolicyFile};
use crate::owner::reports::VaultState;
use crate::owner::reports::diff::Diff;
use crate::owner::update::PolicyUpdate;
use crate::terminal;

#[derive(clap::Args, Clone, Copy)]
pub struct DryRun {
    /// Show who would gain and lose, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(clap::Args, Clone, Copy)]
pub struct Force {
    /// Save it even if it looks like a slip
    #[arg(long)]
    pub force: bool,
}

impl Force {
    /// Fails if there are signs of a slip, unless the owner insists.
    pub fn allow(self, slips: impl IntoIterator<Item = String>) -> Result<()> {
        let slips = Vec::from_iter(slips);
        ensure!(
            self.force || slips.is_empty(),
            "{}\nNothing was saved. If you meant it as typed, add --force.",
            slips.join("\n")
        );
        slips.iter().for_each(|slip| tell!("warning: {slip}"));
        Ok(())
    }
}

pub fn member(typed: &str) -> Result<Member> {
    typed.trim().parse().map_err(|why| anyhow!("{why}"))
}

/// The topic of each fact. No file is opened, so a revocation does not wait on a large vault.
pub fn topics(vault_path: &Path) -> Result<BTreeSet<Topic>> {
    let Ok(facts) = Vault::open(vault_path)?.root()?.folder(FACTS) else {
        return Ok(BTreeSet::new());
    };
    let listing = walk::on_all_cores(|| walk::walk(&facts, "", &|_, _| {}));
    Ok(listing.entries.iter().map(|(path, _)| Topic::of_file(path)).collect())
}

/// A note for a rule that comes before its fact.
pub fn unmatched(topic: &Topic, facts: &BTreeSet<Topic>) -> Option<String> {
    let is_matched = topic.is_everything() || topic::any_within(facts, topic.as_str());
    (!is_matched)
        .then(|| format!("no fact is at or under `{topic}` yet, so the rule waits for one"))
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
/// revocation does not wait for a report on a large vault.
pub fn run(
    vault_path: &Path,
    DryRun { dry_run }: DryRun,
    edit: impl FnOnce(&PolicyFile, Timestamp) -> Result<Edited>,
) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    let (update, now) = (PolicyUpdate::open(&vault, dry_run)?, Timestamp::now());
    let Edited { file, notes } = edit(&update.file, now)?;
    update.save(&file)?;
    let old = update.finish();
    let is_changed = old.bytes != file.bytes;
    let delivery = (!dry_run).then(|| super::delivery::Delivery::send(&vault));

    let current = terminal::with_progress("comparing", || VaultState::working(&vault))?;
    let before = current.unsealed_under(&vault, old.policy)?;
    let after = current.unsealed_under(&vault, file.policy)?;
    diff::show(&Diff::between(&before, &after, now));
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
        (true, false) => say!("saved {}", policy::PATH),
    }
    delivery.into_iter().for_each(|delivery| delivery.tell());
    Ok(ExitCode::SUCCESS)
}

fn new_problems(before: &VaultState, after: &VaultState, now: Timestamp) -> Vec<Diagnostic> {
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
