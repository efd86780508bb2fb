use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::update::{self, DryRun, Force};
use crate::edit::revoke::revoke;
use crate::edit::slips;

/// Take a topic, or everything, from a group or a person
#[derive(clap::Args)]
#[command(after_help = "They get none of it, whatever their other groups say, and nobody else \
    loses anything.\n\nExamples:\n  doss revoke bob plans/surprise-party\n  doss revoke kordi:pedro")]
pub struct Args {
    /// A group, an id, a pattern such as 'any slack:*', or anyone
    who: String,
    /// A fact or a folder [default: every fact, and their folder grants]
    topic: Option<String>,
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    force: Force,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let who = update::member(&args.who)?;
    let topic = update::scope(args.topic.as_deref().unwrap_or("*"))?;
    let facts = update::topics(vault_path)?;
    update::run(vault_path, args.dry_run, |file, now| {
        let mut edited = revoke(file, &who, &topic, now)?;
        let slips = [slips::revoked_member(&file.policy, &who), slips::topic(&topic, &facts)];
        args.force.allow(slips.into_iter().flatten())?;
        edited.notes.extend(update::unmatched(&topic, &facts));
        Ok(edited)
    })
}
