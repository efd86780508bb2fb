//! `doss` alone: how the vault stands, who sees how much, what waits, and the next step.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use doss_engine::vault::{Vault, check, status};
use doss_gate::text::printable;
use jiff::Timestamp;

use crate::cli::table::{self, ALERT, Cell, FAINT, HEADING};
use crate::doctor::Diagnosis;
use crate::owner::readers::name_first;
use crate::owner::reports::shares::Share;
use crate::owner::review::Review;
use crate::sync::{self, RemoteStatus};
use crate::terminal;

const MOST_ROWS: usize = 8;
const MOST_NAMED: usize = 3;

const WELCOME: &str = "\
doss keeps facts about you, and lets other people's agents read only what your rules allow.

  doss init             make a vault
  doss init --sample    make one with facts and people to try things on
  doss init --from URL  join the vault that you have on another device";

pub fn run(vault_path: &Path) -> Result<ExitCode> {
    if !Vault::exists_at(vault_path) {
        let path = vault_path.to_string_lossy();
        say!("{WELCOME}\n\nThere is no vault at {} yet. Next: doss init", printable(&path));
        return Ok(ExitCode::SUCCESS);
    }
    let vault = Vault::open(vault_path)?;
    let (troubles, is_sealed, review) = terminal::with_progress("reading the vault", || {
        let mut checked = check::everything(&vault)?;
        let troubles = Vec::from_iter(Diagnosis::of_vault(&vault, &mut checked)?.troubles());
        let is_sealed = !status::seal(&vault).is_empty();
        anyhow::Ok((troubles, is_sealed, Review::in_passing(&vault, checked)?))
    })?;
    let facts = review.state().files().count();
    let shares = if is_sealed { Vec::new() } else { review.state().shares(Timestamp::now()) };
    let (remote, waiting) = (sync::status(&vault).ok(), review.summary());

    let next = match &remote {
        _ if !troubles.is_empty() => command_in(&troubles[0]).unwrap_or("mend what is named above"),
        _ if waiting.is_some() => "doss review",
        _ if facts == 0 => "doss import FOLDER --into TOPIC, to bring in your notes",
        _ if review.state().policy.groups.is_empty() => {
            "doss grant PERSON TOPIC full, to share something"
        }
        Some(it) if needs_sync(it) => "doss sync",
        _ => "nothing needs you; `doss --help` shows what you can do",
    };
    let row = |label, text: String| vec![Cell::new(label, HEADING), Cell::plain(text)];
    let mut rows = vec![row("Vault", format!("{}, with {facts} fact(s)", vault_path.display()))];
    rows.extend(remote.map(|status| row("Sync", describe(status))));
    rows.extend(mounts(&vault).into_iter().map(|mount| row("Mount", mount)));
    rows.push(row("Review", waiting.unwrap_or("nothing waits".into())));
    table::print(&rows);
    say!("");
    table::print(&who_sees(&shares, is_sealed));
    if !troubles.is_empty() {
        say!("");
        table::print(&Vec::from_iter(troubles.iter().map(|it| vec![Cell::new(it, ALERT)])));
    }
    say!("\nNext: {next}");
    Ok(ExitCode::SUCCESS)
}

/// The last command that a message names, which is its remedy.
fn command_in(message: &str) -> Option<&str> {
    let start = message.rfind("`doss ")? + 1;
    message[start..].split('`').next()
}

fn needs_sync(RemoteStatus { remote, uncommitted, ahead, behind }: &RemoteStatus) -> bool {
    *uncommitted > 0 || (remote.is_some() && ahead + behind > 0)
}

fn describe(status: RemoteStatus) -> String {
    match (&status.remote, needs_sync(&status)) {
        (None, false) => "on this device only".into(),
        (None, true) => "on this device only, with changes not yet committed".into(),
        (Some(remote), false) => format!("in step with {remote}, as last seen"),
        (Some(remote), true) => format!("some changes are not yet synced with {remote}"),
    }
}

fn who_sees(shares: &[Share], is_sealed: bool) -> Vec<Vec<Cell>> {
    let mut rows = vec![vec![Cell::new("Who sees how much", HEADING)]];
    for Share { who, full, in_part, rough } in shares.iter().take(MOST_ROWS) {
        let names = name_first(&Vec::from_iter(who.iter().map(ToString::to_string)), MOST_NAMED);
        let counts = [(full, "in full"), (in_part, "in part"), (rough, "roughly")];
        let counts = counts.iter().filter(|(count, _)| **count > 0);
        let counts = Vec::from_iter(counts.map(|(count, how)| format!("{count} {how}")));
        rows.push(vec![Cell::plain(format!("  {names}")), Cell::plain(counts.join(", "))]);
    }
    let others: usize = shares.iter().skip(MOST_ROWS).map(|share| share.who.len()).sum();
    let last = match shares {
        _ if is_sealed => Some("nobody sees anything, since the vault is sealed".to_owned()),
        [] => Some("nobody sees anything".to_owned()),
        _ => (others > 0)
            .then(|| format!("{others} more see as much or less; `doss explain` has all")),
    };
    rows.extend(last.map(|last| vec![Cell::new(format!("  {last}"), FAINT)]));
    rows
}

#[cfg(target_os = "linux")]
fn mounts(vault: &Vault) -> Vec<String> {
    let records = crate::daemon::registry::list().into_iter().flatten().map(|mount| mount.record);
    let own = records.filter(|record| record.vault == vault.path());
    own.map(|it| {
        format!("{}, for {}", it.path.display(), it.requester.as_deref().unwrap_or("everyone"))
    })
    .collect()
}

#[cfg(not(target_os = "linux"))]
fn mounts(_: &Vault) -> Vec<String> {
    Vec::new()
}
