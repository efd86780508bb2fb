use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use doss_gate::policy::member::Member;
use doss_gate::policy::{Level, Policy};

use super::amend::{self, DryRun};
use crate::edit::revoke::revoke;
use crate::owner::reports::State;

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
    let typos = |before: &State| {
        misspelt_id(&before.policy, &who).into_iter().chain(before.misspelt_topic(&topic)).collect()
    };
    amend::run(vault_path, args.dry_run, |file, now| revoke(file, &who, &topic, now), typos)
}

/// A mistyped revocation leaves a group that lists the id, so only groups that grant count.
fn misspelt_id(policy: &Policy, who: &Member) -> Option<String> {
    let listing = policy.groups.iter().filter(|group| group.members.contains(who));
    let mut rules =
        listing.flat_map(|it| policy.groups_around(it)).flat_map(|it| it.rules.values());
    if rules.any(|rule| rule.terms.level() > Level::No) {
        return None;
    }
    let near = policy.near_requester(who.id()?)?;
    Some(format!("no group with a grant lists {who} — did you mean {near}?"))
}
