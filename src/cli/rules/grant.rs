use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::update::{self, DryRun, Force};
use crate::edit::grant::Grant;
use crate::owner::typed;
use crate::owner::update::change::PolicyChange;

/// Let a group or a person see a topic
#[derive(clap::Args)]
#[command(after_help = "Rules beneath TOPIC that give them less are carried into the grant.\n\n\
    Examples:\n  doss grant friends profile full\n  \
    doss grant whatsapp:+15550100 profile/phone full --until 7d\n  \
    doss grant anyone profile/bio full --dry-run")]
pub struct Args {
    /// A group, an id, a pattern such as 'any email:*@acme.example', or anyone
    who: String,
    /// A fact, a folder, or '*' for everything
    topic: String,
    /// rough or full
    level: String,
    /// When it ends: a span (7d), a time, or a date, which lasts to your midnight. A `rough`
    /// that they had then comes back
    #[arg(long, value_name = "WHEN")]
    until: Option<String>,
    /// Undo a revocation: turn their own `never` on or above TOPIC into `no`, if that gives back
    /// nothing outside TOPIC
    #[arg(long)]
    lift_never: bool,
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    force: Force,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let grant = Grant {
        terms: typed::terms(&args.level, args.until.as_deref())?,
        who: typed::member(&args.who)?,
        topic: typed::scope(&args.topic)?,
        lift_never: args.lift_never,
    };
    update::run(vault_path, &PolicyChange::Grant(grant), args.dry_run, args.force)
}
