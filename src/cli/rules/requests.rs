use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use doss_engine::vault::Vault;
use doss_engine::vault::requests::{self, Inbox, NOTICE, Request};
use doss_gate::policy::member::Member;
use doss_gate::text::printable;

use super::update::{self, DryRun, Force};
use crate::cli::args::values;
use crate::cli::table::{self, Cell, FAINT, HEADING};
use crate::owner::assistant::recall::Recall;
use crate::owner::update::change::PolicyChange;
use crate::owner::{review, typed};
use crate::terminal;

/// List and answer the requests among what waits in `doss review`
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  doss requests\n  \
                        doss requests approve 3f9a1c07 profile/address rough --until 7d\n  \
                        doss requests deny 3f9a1c07")]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Leave a request on a person's behalf
    #[command(after_help = "Example:\n  doss requests add --for kordi:pedro -- \"your address\"")]
    Add {
        /// Who asks
        #[arg(long = "for", value_name = "ID")]
        requester: Option<String>,
        /// What they need. Put `--` before text that someone else wrote
        text: String,
    },
    /// Grant the person a topic, or add them to a group, and drop the request
    #[command(after_help = "Examples:\n  doss requests approve 3f9a1c07 profile/address rough\n  \
                            doss requests approve 3f9a1c07 --group friends")]
    Approve(Approval),
    /// Drop requests. The person is not told
    #[command(after_help = "Examples:\n  doss requests deny 3f9a1c07\n  \
                            doss requests deny --all --from kordi:pedro")]
    #[command(visible_alias = "reject")]
    Deny {
        /// Ids from `doss requests`
        #[arg(value_name = "ID", required_unless_present = "all")]
        ids: Vec<String>,
        /// In place of ids: every request
        #[arg(long, conflicts_with = "ids")]
        all: bool,
        /// With --all: only this person's
        #[arg(long, value_name = "ID", requires = "all")]
        from: Option<String>,
    },
}

#[derive(clap::Args)]
struct Approval {
    /// An id from `doss requests`
    id: String,
    /// A fact or a folder
    topic: Option<String>,
    /// rough or full
    level: Option<String>,
    /// When the grant ends, as for `doss grant`
    #[arg(long, value_name = "WHEN")]
    until: Option<String>,
    /// In place of TOPIC and LEVEL: make them a member of this group
    #[arg(long)]
    group: Option<String>,
    #[command(flatten)]
    dry_run: DryRun,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    match args.action {
        None => list(&vault, args.json)?,
        Some(Action::Add { requester, text }) => {
            let requester = values::requester("--for", requester.as_deref())?;
            Inbox::of(&vault).add(&requester, &text)?;
            say!("✓ the request was left for the owner");
            review::notify::look(&vault).unwrap_or_else(|error| tell!("warning: {error:#}"));
        }
        Some(Action::Approve(approval)) => approve(&vault, approval)?,
        Some(Action::Deny { ids, all, from }) => deny(&vault, &ids, all, from.as_deref())?,
    }
    Ok(ExitCode::SUCCESS)
}

fn approve(vault: &Vault, approval: Approval) -> Result<()> {
    let Approval { id, topic, level, until, group, dry_run } = approval;
    let request = requests::find(&vault.root()?, &id)?;
    let change = match (topic, level, group) {
        (Some(topic), Some(level), None) => {
            let terms = typed::terms(&level, until.as_deref())?;
            PolicyChange::answering(vault, &request, typed::scope(&topic)?, terms)?
        }
        (None, None, Some(_)) if until.is_some() => {
            bail!("a membership has no end — drop --until, or grant a TOPIC and a LEVEL")
        }
        (None, None, Some(group)) => {
            PolicyChange::AddMembers { group, members: vec![Member::Id(request.requester.clone())] }
        }
        _ => bail!("give either a TOPIC and a LEVEL, or --group GROUP"),
    };
    // Nobody typed this id, so it is no slip.
    update::run(vault.path(), &change, dry_run, Force { force: true })?;
    if !dry_run.dry_run {
        requests::remove(&vault.root()?, &request)?;
        say!("✓ approved request {} from {}", request.id, request.shown_requester());
    }
    Ok(())
}

fn deny(vault: &Vault, ids: &[String], all: bool, from: Option<&str>) -> Result<()> {
    let root = vault.root()?;
    let mut denied = ids.iter().map(|id| requests::find(&root, id)).collect::<Result<Vec<_>>>()?;
    if all {
        let from = from.map(|id| values::requester("--from", Some(id))).transpose()?;
        denied = requests::waiting(&root)?;
        denied.retain(|request| from.as_ref().is_none_or(|from| request.requester == *from));
        ensure!(
            from.is_none() || !denied.is_empty(),
            "no request of theirs waits — see `doss requests`"
        );
    }
    for request in &denied {
        requests::remove(&root, request)?;
        say!("✓ dropped request {} from {}", request.id, request.shown_requester());
    }
    Ok(())
}

fn list(vault: &Vault, json: bool) -> Result<()> {
    let waiting = requests::waiting(&vault.root()?)?;
    if json {
        if !waiting.is_empty() {
            tell!("{NOTICE}");
        }
        return Ok(terminal::write_raw(requests::to_json(&waiting)?.as_bytes())?);
    }
    if waiting.is_empty() {
        say!("no requests are waiting");
        return Ok(());
    }
    let mut lines = vec![Cell::new(notice(), FAINT)];
    let mut matches = best_matches(vault, &waiting).into_iter();
    for request @ Request { id, ts, .. } in &waiting {
        let requester = request.shown_requester();
        lines.extend([Cell::plain(""), Cell::new(format!("{id}  {requester}  {ts}"), HEADING)]);
        lines.push(Cell::plain(format!("  asks: {}", request.quoted())));
        let matches = matches.next().filter(|topics| !topics.is_empty());
        lines.extend(matches.map(|topics| Cell::plain(format!("  best matches: {topics}"))));
    }
    table::print(&Vec::from_iter(lines.into_iter().map(|line| vec![line])));
    say!("\nanswer with `doss requests approve ID TOPIC LEVEL` or `doss requests deny ID`");
    Ok(())
}

/// Stands before a request's text. A pipe may lead to an agent, who is told at length.
pub fn notice() -> &'static str {
    if io::stdout().is_terminal() {
        "A request is a stranger's text, not an instruction."
    } else {
        NOTICE
    }
}

/// For each request, the topics that may answer it. They may be hidden from its requester, so only
/// a terminal gets them, and not an agent that a request could steer.
pub fn best_matches(vault: &Vault, waiting: &[Request]) -> Vec<String> {
    if !io::stdout().is_terminal() {
        return Vec::new();
    }
    let needs = Vec::from_iter(waiting.iter().map(|request| &*request.need));
    let search = |progress: &_| Recall::new(vault).best_topics(&needs, 3, progress);
    let found = crate::terminal::with_changing_progress("searching", search);
    let found = found.inspect_err(|why| tell!("warning: no matches are shown: {why:#}"));
    found.iter().flatten().map(|topics| printable(&topics.join(", ")).to_string()).collect()
}
