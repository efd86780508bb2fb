use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use doss_engine::vault::{Sealed, Vault, rules};
use doss_gate::policy::only_for::Tag;
use doss_gate::text::{self, printable};
use serde_json::json;

use super::update::{self, DryRun, Force};
use crate::cli::table::{self, Cell, FAINT, HEADING};
use crate::owner::reports::tags::{self, TagUse};
use crate::{edit, terminal};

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
    let parse = |typed: &str| {
        typed.parse().map_err(|why| anyhow!("`{}` is not a tag: {why}", printable(typed)))
    };
    let tag: Option<Tag> = args.tag.as_deref().map(parse).transpose()?;
    let counts = terminal::with_progress("reading the vault", || tags::counts(&vault))?;
    match tag {
        Some(tag) if args.unset => {
            update::run(vault_path, args.dry_run, |file, _| edit::tag::unset(file, &tag))
        }
        Some(tag) if args.nobody || !args.only.is_empty() => {
            update::run(vault_path, args.dry_run, |file, _| {
                let mut edited = edit::tag::keep_to(file, &tag, &args.only)?;
                if !counts.contains_key(&tag) && !file.policy.reading.tags.contains(&tag) {
                    let near = text::near_miss(tag.as_str(), counts.keys().map(Tag::as_str));
                    let near =
                        near.map(|near| format!("no fact has {tag} — did you mean `{near}`?"));
                    let several = || {
                        format!("no fact has the one tag `{}` — name one at a time", tag.as_str())
                    };
                    args.force.allow(near.or(tag.as_str().contains(' ').then(several)))?;
                    edited.notes.push(format!("no fact has {tag} yet, so the rule waits for one"));
                }
                Ok(edited)
            })
        }
        _ => {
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
