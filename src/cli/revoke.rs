use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::amend::{self, DryRun};
use crate::disclosure::edit::revoke::revoke;

/// Take a topic, or everything, from a group or a requester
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
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let who = amend::member(&args.who)?;
    let topic = amend::scope(args.topic.as_deref().unwrap_or("*"))?;
    amend::run(vault_path, args.dry_run, |file, now| revoke(file, &who, &topic, now))
}
