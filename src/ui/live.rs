//! Tells an open page when to load itself again.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use doss_engine::dirs::BaseDir;
use doss_engine::vault::{devices, ledger, records, requests, tokens};
use jiff::Timestamp;

use super::Ui;
use super::pages::Page;

/// In which a page names the stamp that it has.
pub const HEADER: &str = "doss-stamp";

/// Changes when the page may have. It costs no more in a large vault.
pub fn stamp(ui: &Ui, &Page { follows_reads, refresh_seconds, .. }: &Page) -> String {
    let mut hasher = DefaultHasher::new();
    (ui.engine.owner().generation(), Timestamp::now().as_second() / refresh_seconds)
        .hash(&mut hasher);
    let mut folders = vec![records::FOLDER, requests::FOLDER, devices::FOLDER, tokens::FOLDER];
    if follows_reads {
        folders.extend([ledger::FOLDER, ledger::JOURNALS]);
    }
    let mounts = BaseDir::state().map(|state| state.current.join("mounts"));
    // A folder changes when a file comes, goes or is replaced. Only the journal grows in place.
    let places = folders.into_iter().map(|folder| ui.vault.path().join(folder)).chain(mounts);
    let journal = follows_reads.then(|| ui.vault.path().join(ledger::JOURNAL));
    places.chain(journal).for_each(|place| last_change(&place).hash(&mut hasher));
    format!("{:x}", hasher.finish())
}

fn last_change(path: &Path) -> Option<impl Hash> {
    let metadata = path.metadata().ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}
