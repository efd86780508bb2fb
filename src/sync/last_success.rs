//! When a sync last succeeded. It is on disk, so that starting a server again does not start the
//! clock again.

use std::io;

use doss_engine::vault::Vault;
use doss_engine::vault::folder::Folder;
use jiff::{SignedDuration, Timestamp};

use crate::git::repo::{self, Repo};

pub const LAST_SUCCESS: &str = "local/sync.last";

pub fn note(root: &Folder, fetched: Timestamp) -> io::Result<()> {
    root.replace(LAST_SUCCESS, format!("{fetched}\n").as_bytes())
}

/// When the last sync that succeeded began. If none was noted, as by the Go tool, the remote's tip
/// was fetched no earlier than it was made.
pub fn time(vault: &Vault) -> Option<Timestamp> {
    let noted = || {
        let contents = vault.root().ok()?.read(LAST_SUCCESS, 64).ok()?;
        str::from_utf8(&contents.bytes).ok()?.trim().parse().ok()
    };
    let of_tip = || {
        let repo = Repo::inspect_history(vault).ok()?;
        let tip =
            repo.merge_base(repo.head().ok()?, repo.tip(&repo.upstream()?.tracking_ref()).ok()?);
        repo.git.find_commit(tip.ok()??).ok().as_ref().map(repo::time_of)
    };
    // A time in the future says nothing, except that the clock was wrong.
    let is_past =
        |it: &Timestamp| it.duration_since(Timestamp::now()) < SignedDuration::from_mins(1);
    noted().or_else(of_tip).filter(is_past)
}

pub fn is_recent(vault: &Vault) -> bool {
    let age = time(vault).map(|last| Timestamp::now().duration_since(last));
    age.is_some_and(|age| age < SignedDuration::from_mins(5))
}
