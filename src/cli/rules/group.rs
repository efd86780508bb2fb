use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::amend::{self, DryRun};
use crate::edit::group;

/// Change who is in a group
#[derive(clap::Args)]
#[command(after_help = "Example:\n  doss group add friends kordi:pedro")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add a member, and make the group if it is new
    #[command(after_help = "Example:\n  doss group add acme 'any email:*@acme.example'")]
    Add(Membership),
    /// Remove a member
    #[command(after_help = "Example:\n  doss group remove friends kordi:pedro")]
    Remove(Membership),
}

#[derive(clap::Args)]
pub struct Membership {
    /// The group's name
    pub group: String,
    /// An id, another group, a pattern such as 'any slack:*', or anyone
    pub member: String,
    #[command(flatten)]
    pub dry_run: DryRun,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    match args.action {
        Action::Add(membership) => add(membership, vault_path),
        Action::Remove(Membership { group, member, dry_run }) => {
            let member = amend::member(&member)?;
            amend::run(
                vault_path,
                dry_run,
                |file, _| group::remove(file, &group, &member),
                |_| vec![],
            )
        }
    }
}

pub fn add(
    Membership { group, member, dry_run }: Membership,
    vault_path: &Path,
) -> Result<ExitCode> {
    let member = amend::member(&member)?;
    amend::run(vault_path, dry_run, |file, _| group::add(file, &group, &member), |_| vec![])
}
