use std::cell::LazyCell;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use doss_engine::vault::Vault;
use doss_gate::policy::Level;
use doss_gate::policy::terms::{self, Terms};
use doss_gate::text;
use doss_gate::topic::Topic;
use jiff::Timestamp;

use super::amend::{self, DryRun};
use crate::cli::args::when::{self, When};
use crate::edit::grant::Grant;
use crate::owner::reports::State;

/// Let a group or a requester see a topic
#[derive(clap::Args)]
#[command(after_help = "Rules beneath TOPIC that give them less are carried into the grant.\n\n\
    Examples:\n  doss grant friends profile full\n  \
    doss grant whatsapp:+15550100 profile/phone full --until 7d\n  \
    doss grant anyone profile/bio full --dry-run")]
pub struct Args {
    /// A group, an id, a pattern such as 'any email:*@acme.example', or anyone
    pub who: String,
    /// A fact, a folder, or '*' for everything
    pub topic: String,
    /// rough or full
    pub level: String,
    /// When it ends: a span (7d), a time, or a date, which lasts through that day in UTC
    #[arg(long, value_name = "WHEN")]
    pub until: Option<String>,
    /// Undo a revocation: turn their own `never` on or above TOPIC into `no`, if that gives back
    /// nothing outside TOPIC
    #[arg(long)]
    pub lift_never: bool,
    #[command(flatten)]
    pub dry_run: DryRun,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let level = match &*args.level.trim().to_lowercase() {
        "rough" => Level::Rough,
        "full" => Level::Full,
        other => match text::near_miss(other, ["rough", "full"].into_iter()) {
            Some(near) => bail!("LEVEL must be rough or full — did you mean `{near}`?"),
            None => bail!("LEVEL must be rough or full — to take a topic away, run `doss revoke`"),
        },
    };
    let end = args.until.as_deref().map(end).transpose()?;
    let grant = Grant {
        who: amend::member(&args.who)?,
        topic: amend::scope(&args.topic)?,
        terms: end.map_or(Terms::Always(level), |end| Terms::Until(level, end)),
        lift_never: args.lift_never,
    };
    let vault = Vault::open(vault_path)?;
    let state = LazyCell::new(|| State::working(&vault));
    let exists = |topic: &Topic| state.as_ref().map_or(true, |state| state.covers(topic));
    let typos = |before: &State| Vec::from_iter(before.misspelt_topic(&grant.topic));
    amend::run(vault_path, args.dry_run, |file, now| grant.apply(file, exists, now), typos)
}

/// A date means what it means in the policy. Any other end is cut to whole seconds.
fn end(typed: &str) -> Result<Timestamp> {
    let end = match terms::parse_end(typed.trim()) {
        Some(end) => end,
        None => match when::deadline("--until", typed)? {
            (When::Day(day), _) => terms::parse_end(&day.to_string()).context("no such day")?,
            (_, end) => Timestamp::from_second(end.as_second())?,
        },
    };
    ensure!(end > Timestamp::now(), "--until `{typed}` has already passed");
    Ok(end)
}
