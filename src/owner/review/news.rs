//! What other commands say of the review: how much waits, and what has newly come to.

use std::collections::HashSet;
use std::time::Duration;
use std::{fs, io};

use anyhow::Result;
use doss_engine::vault::check::{self, Checked};
use doss_engine::vault::folder::Folder;
use doss_engine::vault::{AREAS, Vault, ledger, local, walk};
use doss_gate::text::printable;
use rustix::fs::OFlags;

use super::{Item, ItemKind, Review};
use crate::owner::readers::name_some;

const FOLDER: &str = "local/review";
const SUMMARY: &str = "summary";
/// The news that syncs have brought since the last stop hook.
const UNTOLD: &str = "untold";
const MOST_NAMED: usize = 5;
/// Up to here a full review adds little to the cost of starting the program.
const SMALL_VAULT_FILES: usize = 250;
const SMALL_VAULT_BYTES: u64 = 512 << 10;

/// For the end of a sync.
#[derive(Default)]
pub struct News {
    /// Who can newly read what, and how much waits.
    pub lines: Vec<String>,
    /// Whether anything waits that did not at the last sync.
    pub is_new: bool,
}

pub fn after_sync(vault: &Vault, checked: Checked) -> News {
    let news = || -> Result<_> {
        let review = Review::in_passing(vault, checked)?;
        review.note_summary(&[]);
        let new = review.take_unheard("synced")?;
        let visible = new.iter().filter(|item| item.kind == ItemKind::Visible).take(MOST_NAMED);
        let mut lines = Vec::from_iter(visible.map(|Item { topic, why, readers, .. }| {
            let topic = topic.as_deref().unwrap_or_default();
            line(&format!("{topic} {why}, and can be read by {}", name_some(readers)))
        }));
        // An agent may have run this sync, so the owner has yet to hear it.
        if !new.is_empty() {
            let folder = review.folder()?;
            let earlier = noted(&folder, UNTOLD).unwrap_or_default();
            let untold = lines.iter().map(String::as_str).chain(earlier.lines());
            folder
                .replace(UNTOLD, Vec::from_iter(untold.take(MOST_NAMED)).join("\n").as_bytes())?;
        }
        let more = new.iter().filter(|item| item.kind == ItemKind::Visible).count() - lines.len();
        lines.extend((more > 0).then(|| line(&format!("and {more} more"))));
        lines.extend(review.summary().map(|summary| line(&summary)));
        lines.extend(super::notify::if_news(&review).err().map(|why| line(&format!("{why:#}"))));
        Ok(News { lines, is_new: !new.is_empty() })
    };
    news().unwrap_or_else(|why| News { lines: vec![line(&format!("{why:#}"))], is_new: true })
}

pub fn is_untold(vault: &Vault) -> bool {
    vault.path().join(FOLDER).join(UNTOLD).exists()
}

/// As of the last sync or review.
pub fn is_waiting(vault: &Vault) -> bool {
    vault.path().join(FOLDER).join(SUMMARY).metadata().is_ok_and(|summary| summary.len() > 0)
}

/// For the stop hook: the news of every sync since it last asked, and how much waits.
pub fn take_untold(vault: &Vault) -> Vec<String> {
    let Some(folder) = vault.root().ok().and_then(|root| root.folder(FOLDER).ok()) else {
        return Vec::new();
    };
    let mut lines =
        Vec::from_iter(noted(&folder, UNTOLD).unwrap_or_default().lines().map(Into::into));
    // At worst it is told twice.
    let _ = folder.remove(UNTOLD);
    lines.extend(noted(&folder, SUMMARY).map(|summary| line(&summary)));
    lines
}

fn line(text: &str) -> String {
    format!("review: {}", printable(text))
}

/// `None` if it is missing or empty.
fn noted(folder: &Folder, name: &str) -> Option<String> {
    let bytes = folder.read(name, 64 << 10).ok()?.bytes;
    String::from_utf8(bytes).ok().filter(|text| !text.is_empty())
}

/// How much waits, for a command that has no time to check a large vault. That gets the count of
/// its last sync or review.
pub fn at_a_glance(vault: &Vault) -> Option<String> {
    if is_small(vault) {
        return Some(line(&walk::on_all_cores(|| Review::of(vault).ok()?.summary())?));
    }
    let summary = noted(&vault.root().ok()?.folder(FOLDER).ok()?, SUMMARY)?;
    Some(line(&format!("at the last count, {summary}")))
}

/// The line that asks for `doss tidy`, if one is due.
pub fn nudge(vault: &Vault, checked: &Checked) -> Option<String> {
    super::upkeep::due(vault, checked).map(|parts| format!("tidy: {parts}  (doss tidy)"))
}

/// The nudge for a caller that has not run the full check. A large vault gets none.
pub fn nudge_if_cheap(vault: &Vault) -> Option<String> {
    is_small(vault).then(|| nudge(vault, &check::everything(vault).ok()?))?
}

/// Stops looking as soon as the answer is no.
pub(super) fn is_small(vault: &Vault) -> bool {
    let tops = AREAS.into_iter().chain([ledger::FOLDER]);
    let mut folders = Vec::from_iter(tops.map(|top| vault.path().join(top)));
    let mut files = Vec::new();
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                true => folders.push(entry.path()),
                false => files.push(entry.path()),
            }
            if files.len() + folders.len() > SMALL_VAULT_FILES {
                return false;
            }
        }
    }
    let sizes = files.iter().filter_map(|file| file.symlink_metadata().ok()).map(|it| it.len());
    sizes.sum::<u64>() <= SMALL_VAULT_BYTES
}

impl Review {
    /// Keeps the count of all but the `decided` items for [`at_a_glance`].
    pub fn note_summary(&self, decided: &[&Item]) {
        let decided = HashSet::<_>::from_iter(decided.iter().map(|item| &item.id));
        let left = self.items.iter().filter(|item| !decided.contains(&item.id));
        let summary = super::summary(left, self.effort).unwrap_or_default();
        // Without this, only a hint is out of date.
        if let Ok(folder) = self.folder() {
            let _ = replace_if_other(&folder, SUMMARY, &summary);
            let _ = if decided.is_empty() { Ok(()) } else { folder.remove(UNTOLD) };
        }
    }

    /// The items that `listener` has not been given yet. Of several processes, one gets each.
    pub(super) fn take_unheard(&self, listener: &str) -> Result<Vec<&Item>> {
        let folder = self.folder()?;
        let lock = folder.open("lock", OFlags::RDWR | OFlags::CREATE).map_err(io::Error::from)?;
        local::lock_within(&lock, Duration::from_secs(5))?;
        let heard = folder.read(listener, usize::MAX - 1).map(|it| it.bytes).unwrap_or_default();
        let heard = HashSet::<_>::from_iter(heard.split(|&byte| byte == b'\n'));
        let ids = Vec::from_iter(self.items.iter().map(|item| &*item.id));
        replace_if_other(&folder, listener, &ids.join("\n"))?;
        Ok(self.items.iter().filter(|item| !heard.contains(item.id.as_bytes())).collect())
    }

    fn folder(&self) -> Result<Folder> {
        Ok(local::ignored_folder(&self.vault.root()?, FOLDER, 0o700)?)
    }
}

fn replace_if_other(folder: &Folder, name: &str, text: &str) -> io::Result<()> {
    let old = folder.read(name, text.len()).map(|it| it.bytes).unwrap_or_default();
    if old == text.as_bytes() { Ok(()) } else { folder.replace(name, text.as_bytes()) }
}
