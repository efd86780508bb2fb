use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use doss_engine::vault::{Sealed, Vault, rules};

use super::update::{self, DryRun, Force};
use crate::cli::table::{self, Cell, FAINT, HEADING};
use crate::owner::typed;
use crate::owner::update::change::PolicyChange;

/// Change who is in a group, or list the groups
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  doss group\n  doss group add friends kordi:pedro kordi:mei")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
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
    let Some(action) = args.action else { return list(vault_path).map(|()| ExitCode::SUCCESS) };
    let is_added = matches!(action, Action::Add(_));
    let (Action::Add(membership) | Action::Remove(membership)) = action;
    let Membership { group, members, dry_run, force } = membership;
    let members = members.iter().map(|member| typed::member(member)).collect::<Result<_>>()?;
    let change = match is_added {
        true => PolicyChange::AddMembers { group, members },
        false => PolicyChange::RemoveMembers { group, members },
    };
    update::run(vault_path, &change, dry_run, force)
}

fn list(vault_path: &Path) -> Result<()> {
    let policy = rules::policy(&Vault::open(vault_path)?.root()?).map_err(Sealed)?;
    if policy.groups.is_empty() {
        say!("there are no groups — make one with `doss group add friends kordi:pedro`");
    }
    let rows = policy.groups.iter().map(|group| {
        let members = match Vec::from_iter(group.members.iter().map(ToString::to_string)) {
            members if members.is_empty() => Cell::new("nobody", FAINT),
            members => Cell::plain(members.join(", ")),
        };
        vec![Cell::new(&group.name, HEADING), members]
    });
    table::print(&Vec::from_iter(rows));
    Ok(())
}
