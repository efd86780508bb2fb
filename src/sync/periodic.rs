//! A mount's own syncing, and the time of the last sync that succeeded.

use std::io;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Context, Result};
use doss_engine::vault::Vault;
use doss_engine::vault::folder::Folder;
use doss_gate::diagnostic::{Code, Diagnostic};
use jiff::{SignedDuration, Timestamp};

use super::Occasion;
use super::git::lock;
use super::git::repo::Repo;

/// On disk, so that starting a mount again does not start the clock again.
const LAST_SUCCESS: &str = "local/sync.last";

pub(super) fn note_success(root: &Folder, fetched: Timestamp) -> io::Result<()> {
    root.replace(LAST_SUCCESS, format!("{fetched}\n").as_bytes())
}

/// From when on the vault is too stale to serve, and what to tell the owner then.
pub fn stale_from(vault: &Vault, max_stale: Duration) -> (Timestamp, Diagnostic) {
    let noted = || {
        str::from_utf8(&vault.root().ok()?.read(LAST_SUCCESS, 64).ok()?.bytes)
            .ok()?
            .trim()
            .parse()
            .ok()
    };
    // A time in the future says nothing, except that the clock was wrong.
    let last = noted().filter(|last: &Timestamp| {
        last.duration_since(Timestamp::now()) < SignedDuration::from_mins(1)
    });
    let from = last.map_or(Timestamp::UNIX_EPOCH, |last| {
        last.checked_add(max_stale).unwrap_or(Timestamp::MAX)
    });
    let cause = Diagnostic::new(
        LAST_SUCCESS,
        Code::Sync,
        "no sync has succeeded within --max-stale, so a revocation may be waiting",
    );
    (from, cause.hint("`doss sync` says what is wrong"))
}

pub fn has_remote(vault: &Vault) -> bool {
    Repo::inspect(vault).is_ok_and(|repo| repo.upstream().is_some())
}

/// Dropping it lets a change that has begun finish, so that the process may exit.
pub struct Running(());

/// Syncs now, and again `every` after each one. The receiver hears when one has ended.
pub fn start(vault: &Vault, every: Duration) -> Result<(Running, Receiver<()>)> {
    Repo::inspect(vault)?.upstream().context(
        "the vault has no remote to sync with — add one with `git remote add origin URL`",
    )?;
    let (vault, (ended, rounds)) = (vault.clone(), mpsc::channel());
    std::thread::spawn(move || {
        let (mut failing, mut warned) = (None, Vec::new());
        loop {
            let synced = super::run(&vault, Occasion::Background).and_then(|outcome| {
                let new = outcome.warnings.iter().filter(|it| !warned.contains(*it));
                new.for_each(|warning| log::warn!("sync: {warning}"));
                warned = outcome.warnings;
                outcome.exchange
            });
            let failure = synced.err().map(|error| format!("{error:#}"));
            match &failure {
                _ if failure == failing => {}
                Some(why) => log::warn!("sync failed: {why}"),
                None => log::info!("sync succeeds again"),
            }
            failing = failure;
            if ended.send(()).is_err() {
                return;
            }
            std::thread::sleep(every);
        }
    });
    Ok((Running(()), rounds))
}

impl Drop for Running {
    fn drop(&mut self) {
        lock::stop_changing();
    }
}
