use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::update::{self, DryRun, Force};
use crate::owner::update::change::Change;
use crate::owner::update::typed;

/// Change who is in a group
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss group add friends kordi:pedro kordi:mei")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add members, and make the group if it is new
    #[command(after_help = "Example:\n  doss group add acme 'any email:*@acme.example'")]
    Add(Membership),
    /// Remove members
    #[command(after_help = "Example:\n  doss group remove friends kordi:pedro")]
    Remove(Membership),
}

#[derive(clap::Args)]
struct Membership {
    /// The group's name
    group: String,
    /// Each an id, another group, a pattern such as 'any slack:*', or anyone
    #[arg(required = true, value_name = "MEMBER")]
    members: Vec<String>,
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    force: Force,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let is_added = matches!(args.action, Action::Add(_));
    let (Action::Add(membership) | Action::Remove(membership)) = args.action;
    let Membership { group, members, dry_run, force } = membership;
    let members = members.iter().map(|member| typed::member(member)).collect::<Result<_>>()?;
    let change = match is_added {
        true => Change::AddMembers { group, members },
        false => Change::RemoveMembers { group, members },
    };
    update::run(vault_path, &change, dry_run, force)
}
