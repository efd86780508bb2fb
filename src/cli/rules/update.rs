//! What the commands that change the policy share: `--dry-run`, saving, and the report.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use doss_engine::vault::{Vault, rules};
use doss_gate::policy;
use doss_gate::policy::member::Member;

use crate::cli::reports::diff;
use crate::owner::update::change::PolicyChange;
use crate::owner::update::delivery::Delivery;
use crate::owner::update::outcome::{Effect, UpdateOutcome};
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
    fn allow(self, slips: &[String]) -> Result<()> {
        ensure!(
            self.force || slips.is_empty(),
            "{}\nNothing was saved. If you meant it as typed, add --force.",
            slips.join("\n")
        );
        slips.iter().for_each(|slip| tell!("warning: {slip}"));
        Ok(())
    }
}

/// Makes the change, and then says what it did.
pub fn run(
    vault_path: &Path,
    change: &PolicyChange,
    DryRun { dry_run }: DryRun,
    force: Force,
) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    let outcome = change.make(&vault, dry_run, |draft| force.allow(&draft.slips))?;
    let (is_changed, UpdateOutcome { old, new, notes, now, delivery }) =
        (outcome.is_changed(), outcome);
    // The send has pulled, so a comparison of the two policies would miss the fact.
    if let PolicyChange::Revoke { topic, .. } = change
        && !dry_run
        && new.policy.has_rule_on(topic.as_str())
        && rules::policy(&vault.root()?).is_ok_and(|merged| !merged.has_rule_on(topic.as_str()))
    {
        say!(
            "saved {}: another device had moved `{topic}`, and the rule has followed it",
            policy::PATH
        );
        tell_delivery(delivery);
        return Ok(ExitCode::SUCCESS);
    }
    let effect =
        terminal::with_progress("comparing", || Effect::of(&vault, old.policy, new.policy, now))?;
    let diff = effect.diff();
    if is_changed {
        diff::show(&diff);
    }
    if let PolicyChange::Revoke { who, topic } = change
        && is_changed
        && diff.requesters().next().is_none()
    {
        let who =
            if *who == Member::Anyone { "nobody could".into() } else { format!("{who} could not") };
        say!("{who} see `{topic}`; this keeps later grants from giving it to them");
    }
    notes.iter().chain(&effect.released(&diff)).for_each(|note| say!("note: {note}"));
    if is_changed {
        effect.new_problems().iter().for_each(|problem| tell!("{problem}"));
    }
    if let Some(cause) = effect.seal.first() {
        tell!("warning: the vault is sealed, so nothing is served for now: {cause}");
    }
    match (is_changed, dry_run) {
        (false, _) => say!("nothing changed: {} already says so", policy::PATH),
        (true, true) => say!("dry run: nothing was saved"),
        (true, false) => say!("saved {}", policy::PATH),
    }
    tell_delivery(delivery.filter(|it| is_changed || matches!(it, Delivery::Tried(_))));
    // Whoever reads a pipe may be an agent, and then the owner has yet to hear of it.
    if !dry_run && io::stdout().is_terminal() {
        effect.mark_gains_seen(&vault, &diff).unwrap_or_else(|why| tell!("warning: {why:#}"));
    }
    Ok(ExitCode::SUCCESS)
}

fn tell_delivery(delivery: Option<Delivery>) {
    let (news, warnings) = delivery.map(Delivery::messages).unwrap_or_default();
    warnings.iter().for_each(|warning| tell!("warning: {warning}"));
    news.iter().for_each(|line| say!("{line}"));
}
