use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use doss_engine::vault::{Sealed, Vault, rules};
use doss_gate::policy::only_for::Tag;
use serde_json::json;

use super::update::{self, DryRun, Force};
use crate::cli::table::{self, Cell, FAINT, HEADING};
use crate::owner::reports::tags::{self, TagUse};
use crate::owner::typed;
use crate::owner::update::change::PolicyChange;
use crate::terminal;

/// Keep tagged text to some groups, or list the tags
#[derive(clap::Args)]
#[command(
    after_help = "A tag in a heading covers that section, a callout's type the callout, and \
    any other the whole fact. #private, #secret and #confidential reach nobody without a rule.\n\n\
    Examples:\n  doss tag\n  doss tag pay --only partner\n  doss tag health --only partner,doctor"
)]
#[command(group = clap::ArgGroup::new("rule").requires("tag").conflicts_with("json"))]
pub struct Args {
    /// The tag, without its #
    tag: Option<String>,
    /// The only groups that get text with this tag, in place of any earlier ones
    #[arg(long, value_name = "GROUP", value_delimiter = ',', num_args = 1.., group = "rule")]
    only: Vec<String>,
    /// Keep it from everyone
    #[arg(long, group = "rule")]
    nobody: bool,
    /// Remove its rule
    #[arg(long, group = "rule")]
    unset: bool,
    #[command(flatten)]
    dry_run: DryRun,
    #[command(flatten)]
    force: Force,
    /// Print the list as one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    match args.tag.as_deref().map(typed::tag).transpose()? {
        Some(tag) if args.unset => {
            update::run(vault_path, &PolicyChange::UnsetTag(tag), args.dry_run, args.force)
        }
        Some(tag) if args.nobody || !args.only.is_empty() => {
            let change = PolicyChange::KeepTag { tag, groups: args.only };
            update::run(vault_path, &change, args.dry_run, args.force)
        }
        tag => {
            let counts = terminal::with_progress("reading the vault", || tags::counts(&vault))?;
            let mut uses = tags::uses(&rules::policy(&vault.root()?).map_err(Sealed)?, counts);
            if let Some(tag) = tag {
                uses.retain(|it| Tag::all_in(it.tag.as_str()).any(|above| above == tag));
                ensure!(!uses.is_empty(), "no fact or rule has {tag} — `doss tag` lists the tags");
            }
            if args.json {
                terminal::say_json(&json!({"tags": uses}))?
            } else {
                show(&uses)
            }
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn show(uses: &[TagUse]) {
    if uses.is_empty() {
        return say!("no fact has a tag — #private in a heading hides that section");
    }
    let mut rows = vec![["tag", "facts", "who gets it"].map(|it| Cell::new(it, HEADING)).into()];
    rows.extend(uses.iter().map(|TagUse { tag, facts, only_for }| {
        let who = match only_for.as_deref() {
            None => Cell::new("whoever gets the fact", FAINT),
            Some([]) => Cell::plain("nobody"),
            Some(groups) => Cell::plain(format!("only {}", groups.join(", "))),
        };
        vec![Cell::plain(tag), Cell::plain(facts), who]
    }));
    table::print(&rows);
}
