use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use doss_gate::policy::member::Member;

use super::update::{self, DryRun, Force};
use crate::edit::{group, slips};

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
pub struct Membership {
    /// The group's name
    pub group: String,
    /// Each an id, another group, a pattern such as 'any slack:*', or anyone
    #[arg(required = true, value_name = "MEMBER")]
    pub members: Vec<String>,
    #[command(flatten)]
    pub dry_run: DryRun,
    #[command(flatten)]
    pub force: Force,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    match args.action {
        Action::Add(membership) => add(membership, vault_path),
        Action::Remove(membership) => remove(membership, vault_path),
    }
}

pub fn add(args: Membership, vault_path: &Path) -> Result<ExitCode> {
    let members = parse(&args.members)?;
    update::run(vault_path, args.dry_run, |file, _| {
        let edited = group::add(file, &args.group, &members)?;
        let ids = members.iter().filter_map(|member| slips::new_member(&file.policy, member));
        args.force.allow(ids.chain(slips::new_group(&file.policy, &args.group)))?;
        Ok(edited)
    })
}

fn remove(args: Membership, vault_path: &Path) -> Result<ExitCode> {
    let members = parse(&args.members)?;
    update::run(vault_path, args.dry_run, |file, now| {
        let edited = group::remove(file, &args.group, &members)?;
        let after = &edited.file.policy;
        let held = members.iter().filter_map(|it| group::still_held(after, &args.group, it));
        args.force.allow(held.chain(slips::gain_by_leaving(&file.policy, after, now)))?;
        Ok(edited)
    })
}

fn parse(members: &[String]) -> Result<Vec<Member>> {
    members.iter().map(|typed| update::member(typed)).collect()
}
