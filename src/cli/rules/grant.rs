use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};
use doss_gate::policy::Level;
use doss_gate::policy::terms::Terms;
use doss_gate::text;
use doss_gate::topic::{self, Topic};
use jiff::{SignedDuration, Timestamp};

use super::update::{self, DryRun, Force};
use crate::cli::args::when::{self, When};
use crate::edit::grant::Grant;
use crate::edit::slips;

/// Let a group or a person see a topic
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
    /// When it ends: a span (7d), a time, or a date, which lasts to your midnight. A `rough`
    /// that they had then comes back
    #[arg(long, value_name = "WHEN")]
    pub until: Option<String>,
    /// Undo a revocation: turn their own `never` on or above TOPIC into `no`, if that gives back
    /// nothing outside TOPIC
    #[arg(long)]
    pub lift_never: bool,
    #[command(flatten)]
    pub dry_run: DryRun,
    #[command(flatten)]
    pub force: Force,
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
        who: update::member(&args.who)?,
        topic: update::scope(&args.topic)?,
        terms: end.map_or(Terms::Always(level), |end| Terms::Until(level, end)),
        lift_never: args.lift_never,
    };
    let facts = update::topics(vault_path)?;
    let exists = |topic: &Topic| topic::any_within(&facts, topic.as_str());
    update::run(vault_path, args.dry_run, |file, now| {
        let mut edited = grant.apply(file, exists, now)?;
        let slips = [
            slips::new_member(&file.policy, &grant.who),
            slips::topic(&grant.topic, &facts),
            grant.misleading_limit(file, now)?,
        ];
        args.force.allow(slips.into_iter().flatten())?;
        edited.notes.extend(update::unmatched(&grant.topic, &facts));
        Ok(edited)
    })
}

/// The first instant without the grant, in whole seconds.
fn end(typed: &str) -> Result<Timestamp> {
    let end = match when::deadline("--until", typed)? {
        (When::Day(_), last) => last.checked_add(SignedDuration::from_nanos(1))?,
        (_, end) => end,
    };
    Ok(Timestamp::from_second(end.as_second())?)
}
