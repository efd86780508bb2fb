use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::update::{self, DryRun, Force};
use crate::owner::typed;
use crate::owner::update::change::PolicyChange;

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
    let who = typed::member(&args.who)?;
    let topic = typed::scope(args.topic.as_deref().unwrap_or("*"))?;
    update::run(vault_path, &PolicyChange::Revoke { who, topic }, args.dry_run, args.force)
}
