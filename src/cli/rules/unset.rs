use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::update::{self, DryRun, Force};
use crate::owner::typed;
use crate::owner::update::change::PolicyChange;

/// Remove a rule, whether it grants or revokes
#[derive(clap::Args)]
#[command(after_help = "They then get what their other rules give, which may be more or less. To \
    make sure that they get nothing, use `doss revoke`.\n\n\
    Example:\n  doss unset bob plans/surprise-party")]
pub struct Args {
    /// The group, id or pattern that has the rule, or anyone
    who: String,
    /// The fact or folder that the rule names, or '*'
    topic: String,
    #[command(flatten)]
    dry_run: DryRun,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let (who, topic) = (typed::member(&args.who)?, typed::scope(&args.topic)?);
    update::run(
        vault_path,
        &PolicyChange::Unset { who, topic },
        args.dry_run,
        Force { force: false },
    )
}
