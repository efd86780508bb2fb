//! `doss review`.

mod display;
mod keys;
mod walk;

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use doss_engine::vault::{Vault, check};

use crate::doctor::Diagnosis;
use crate::owner::review::{Answer, Effort, Item, ItemKind, Review, notify, proposal};
use crate::terminal;

/// Go through what waits for you: held facts, proposals, requests, newly visible facts and upkeep
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  doss review\n  doss review approve 3f9a1c07d2e4\n  \
                        doss review reject --all request\n  doss review seen")]
pub struct Args {
    /// Print one JSON array
    #[arg(long)]
    json: bool,
    /// On a terminal too, only list the items
    #[arg(long)]
    list: bool,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print these items with their texts
    #[command(after_help = "Example:\n  doss review show 3f9a1c07d2e4")]
    Show(Selection),
    /// Serve a held fact, save a proposal, or acknowledge a visible fact or upkeep
    #[command(after_help = "Example:\n  doss review approve 3f9a1c07d2e4")]
    Approve {
        #[command(flatten)]
        selection: Selection,
        /// Save a proposal over what its fact has come to say since it was made
        #[arg(long)]
        replace: bool,
    },
    /// Keep a held fact from its new readers until you grant it by name, or drop a proposal or a request
    #[command(after_help = "Example:\n  doss review reject --all request --from kordi:pedro")]
    Reject(Selection),
    /// Take all that others can read now as seen
    #[command(after_help = "Example:\n  doss review seen")]
    Seen,
    /// Have a command of yours run on this machine when something new waits
    #[command(after_help = "Example:\n  doss review notify 'notify-send doss \"$1\"'")]
    Notify {
        /// For sh, with the counts as $1. It is tried at once. '' turns notifications off
        command: Option<String>,
        /// Look for news now, as from a timer
        #[arg(long, conflicts_with = "command")]
        now: bool,
    },
}

#[derive(clap::Args)]
struct Selection {
    /// Ids from `doss review`
    #[arg(value_name = "ID", required_unless_present = "all")]
    ids: Vec<String>,
    /// In place of ids: every item of this kind
    #[arg(long, value_name = "KIND", conflicts_with = "ids")]
    all: Option<ItemKind>,
    /// With --all: only the items that have this person
    #[arg(long, value_name = "ID", requires = "all")]
    from: Option<String>,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    let vault = Vault::open(vault_path)?;
    let read = || terminal::with_progress("reviewing", || Review::of(&vault));
    match args.action {
        None => {
            let (others, review) = terminal::with_progress("reviewing", || {
                let mut checked = check::everything(&vault)?;
                let others = Diagnosis::beyond_files(&vault, &mut checked)?;
                anyhow::Ok((others, Review::of_checked(&vault, checked, Effort::Full)?))
            })?;
            review.note_summary(&[]);
            others.troubles().for_each(|trouble| tell!("{trouble}"));
            let is_attended = io::stdin().is_terminal() && io::stdout().is_terminal();
            if args.json {
                display::json(&review.items)?;
            } else if review.items.is_empty() {
                match others.troubles().next() {
                    None => say!("✓ nothing waits for you"),
                    Some(_) => say!("nothing else needs you"),
                }
            } else if is_attended && !args.list {
                walk::through(&vault, &review)?;
            } else {
                display::list(&review);
            }
        }
        Some(Action::Show(selection)) => {
            let review = read()?;
            selection.of(&review)?.iter().try_for_each(|item| display::item(&review, item))?;
        }
        Some(Action::Approve { selection, replace }) => {
            let review = read()?;
            if !replace {
                proposal::refuse_outdated(&selection.to_decide(&review)?)?;
            }
            decide(&review, &selection, Answer::Approve)?;
        }
        Some(Action::Reject(selection)) => decide(&read()?, &selection, Answer::Reject)?,
        Some(Action::Seen) => {
            let review = read()?;
            review.mark_all_seen()?;
            let seen =
                Vec::from_iter(review.items.iter().filter(|it| it.kind == ItemKind::Visible));
            review.note_summary(&seen);
            match seen.len() {
                0 => say!("✓ nothing new is visible"),
                count => say!("✓ {count} visible fact(s) marked as seen"),
            }
        }
        Some(Action::Notify { now: true, .. }) => notify::look(&vault)?,
        Some(Action::Notify { command, .. }) => set_notification(command.as_deref())?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Selection {
    fn of<'r>(&self, review: &'r Review) -> Result<Vec<&'r Item>> {
        let Some(kind) = self.all else { return review.find(&self.ids) };
        select(&review.items, kind, self.from.as_deref())
    }

    fn to_decide<'r>(&self, review: &'r Review) -> Result<Vec<&'r Item>> {
        self.of(review).context("nothing was decided")
    }
}

/// Every item of a kind, or those of them that have this reader.
fn select<'i>(items: &'i [Item], kind: ItemKind, reader: Option<&str>) -> Result<Vec<&'i Item>> {
    let has_reader = |item: &Item| reader.is_none_or(|id| item.readers.iter().any(|it| it == id));
    let selected = Vec::from_iter(items.iter().filter(|it| it.kind == kind && has_reader(it)));
    ensure!(
        reader.is_none() || !selected.is_empty(),
        "no {kind} item names {} — see `doss review --list`",
        reader.unwrap_or_default()
    );
    Ok(selected)
}

fn decide(review: &Review, selection: &Selection, decision: Answer) -> Result<()> {
    let items = selection.to_decide(review)?;
    if let (Some(kind), []) = (selection.all, &items[..]) {
        say!("nothing changed: no {kind} item waits");
        return Ok(());
    }
    review.decide(&items, decision)?;
    review.note_summary(&items);
    display::decided(review, &items, decision)?;
    let approved = items.iter().filter(|_| decision == Answer::Approve);
    for rival in approved.filter_map(|item| item.proposed()).flat_map(|it| &it.contested_by) {
        say!(
            "what becomes of {rival}, which contested it? It waits in `doss review`, under a new id"
        );
    }
    Ok(())
}

fn set_notification(command: Option<&str>) -> Result<()> {
    match command.map(str::trim) {
        None => say!("{}", notify::command().unwrap_or("no command is set".into())),
        Some("") => {
            notify::set_command("")?;
            say!("✓ notifications are off");
        }
        Some(command) => {
            notify::run(command, "notifications are on").map_err(|_| {
                anyhow::anyhow!("the command failed, so it was not saved — try it in `sh -c`")
            })?;
            notify::set_command(command)?;
            say!("✓ notifications are on — a running mount or server follows once it is restarted");
        }
    }
    Ok(())
}
