//! Brings a folder of notes into `self/`, byte for byte, as often as the owner likes. All is judged
//! before anything is written.

mod app_rules;
mod copy;
mod departures;
pub mod doubts;
pub mod orphans;
mod places;
mod plan;
mod record;
mod settings;
mod source;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use copy::Workspace;
use doss_engine::progress::Progress;
use doss_engine::vault::folder::{Failure, Folder};
use doss_engine::vault::{FACTS, Vault};
use doss_gate::diagnostic::Diagnostic;
use orphans::Orphan;
use record::{ImportRecord, Imported, SourceVersion};

use super::policy_update::PolicyUpdate;
use crate::edit::PolicyFile;

pub use plan::OpenPlan;
pub use source::SourceNote;

/// What an import would do. The paths of notes are relative to their folder, and sorted.
pub struct Plan {
    /// In `self/`.
    pub folder: String,
    pub transfers: Vec<Transfer>,
    /// The number of files that need no copying.
    pub unchanged: usize,
    /// The keys to list, each with the number of notes that need it.
    pub keys: BTreeMap<String, usize>,
    /// The keys that are not to be listed, each with the reason.
    pub refused_keys: BTreeMap<String, String>,
    /// Notes that are now hidden in their app, or may be, while the vault still serves a copy.
    pub set_aside: Vec<String>,
    /// By the note's new path.
    pub moves: BTreeMap<String, CopyMove>,
    pub orphans: Vec<Orphan>,
    /// Sorted by reason.
    pub left_out: Vec<LeftOut>,
    pub gains: Vec<Gain>,
    /// Whether a rule gives anyone a fact that it changes.
    pub is_shared: bool,
    source: Folder,
    /// The path of the source.
    from: String,
    /// As it was found, and as it is to be, but for the transfers.
    records: [ImportRecord; 2],
    /// Of the policy that all this was judged by.
    policy_hash: String,
    /// That policy with the new keys, if there are any.
    edited: Option<PolicyFile>,
}

pub struct Transfer {
    pub note: SourceNote,
    /// In `self/`.
    pub place: String,
    /// The copy that an earlier import put there.
    pub replaces: Option<SourceVersion>,
}

/// Of a copy, in `self/`, after its note. The rules of its new place apply, and whoever would gain
/// by that is stopped by a hold, as after any rename.
pub struct CopyMove {
    pub from: String,
    pub to: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SkipReason {
    AppFolder,
    Ignored,
    HiddenByApp,
    Link,
    ConflictCopy,
    Template,
    Removed,
    Differs,
    Duplicate,
    Faulty,
    Doubtful,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct LeftOut {
    pub reason: SkipReason,
    pub path: String,
    /// Follows the path on its line.
    pub detail: Option<String>,
}

/// The numbers of notes that a group would get, and does not have.
pub struct Gain {
    pub group: String,
    pub full: usize,
    pub rough: usize,
}

impl LeftOut {
    fn new(reason: SkipReason, path: &str, detail: Option<String>) -> Self {
        Self { reason, path: path.to_owned(), detail }
    }

    fn faulty(path: &str, problem: &Diagnostic) -> Self {
        let detail = Diagnostic { path: String::new(), ..problem.clone() }.to_string();
        Self::new(SkipReason::Faulty, path, Some(detail))
    }

    fn unreadable(path: &str, failure: &Failure) -> Self {
        Self::faulty(path, &failure.diagnostic(path))
    }
}

impl Plan {
    /// Whether it would change no fact. It may still have something to record.
    pub fn is_empty(&self) -> bool {
        self.transfers.is_empty() && self.set_aside.is_empty() && self.moves.is_empty()
    }

    /// Hides first, and saves the policy before any note that needs it.
    pub fn carry_out(&self, vault: &Vault, progress: &Progress) -> Result<()> {
        let [found, record] = &self.records;
        if self.is_empty() && found == record {
            return Ok(());
        }
        let (root, mut record) = (vault.root()?, record.clone());
        let workspace = Workspace::take(&root)?;
        let update = PolicyUpdate::open(vault, false)?;
        ensure!(
            update.file.policy.hash == self.policy_hash
                && ImportRecord::load(&root, &self.folder)? == *found,
            "the vault has changed, so nothing was imported — run this again"
        );
        for CopyMove { from, to } in self.moves.values() {
            let [from, to] = [from, to].map(|place| format!("{FACTS}/{place}"));
            root.rename(&from, &to).with_context(|| format!("cannot move {from} to {to}"))?;
        }
        for path in &self.set_aside {
            if let Some(imported) = record.notes.get_mut(path) {
                copy::set_aside(&root, &imported.place)?;
                imported.version = None;
            }
        }
        self.edited.as_ref().map_or(Ok(()), |edited| update.save(edited))?;
        update.finish();
        let count = counter(progress, "copying", self.transfers.len());
        let mut outcome = Ok(());
        let copied = workspace.copy((&self.source, &root), &self.transfers, count);
        for (Transfer { note, place, .. }, copied) in self.transfers.iter().zip(copied) {
            match copied {
                Ok(version) => {
                    let (from, place) = (self.from.clone(), place.clone());
                    record.notes.insert(
                        note.path.clone(),
                        Imported { from, place, version: Some(version), is_gone: false },
                    );
                }
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        record.save(&root, &self.folder).and(outcome)
    }
}

/// Shows one more of `total` steps each time that it is called.
fn counter(progress: &Progress, doing: &str, total: usize) -> impl Fn() + Sync {
    let done = AtomicUsize::new(0);
    move || progress.set(format!("{doing} {} of {total}", done.fetch_add(1, Ordering::Relaxed) + 1))
}
