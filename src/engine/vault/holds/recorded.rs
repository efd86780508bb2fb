//! The holds that were recorded, on any device, and what the owner decided about holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::holds::{Cause, Hold, Holds};
use doss_gate::topic::Topic;
use serde::de::DeserializeOwned;

use super::history::History;
use crate::vault::decisions::{self, Choice, Decisions};
use crate::vault::folder::Folder;
use crate::vault::records::{self, Move};

pub const KIND: &str = "holds";
const KINDS: [&str; 3] = [KIND, decisions::KIND, Move::KIND];

/// Contents by path.
type RecordFiles = BTreeMap<String, Vec<u8>>;

#[derive(Default, PartialEq, Eq)]
pub struct HoldRecords {
    /// By topic, without those that were approved.
    holds: BTreeMap<String, Holds>,
    pub decisions: Decisions,
    /// What `doss mv` did, in order. Of the work tree, only since the accepted commit.
    pub moves: Vec<Move>,
}

/// Whether a change to the file at `path`, from the vault's root, can change a hold.
pub fn bears_on_holds(path: &str) -> bool {
    kind(path).is_some_and(|kind| KINDS.contains(&kind))
}

impl HoldRecords {
    /// A file of the accepted commit is read from there, so deleting or editing it releases nothing.
    pub fn read(root: &Folder, history: Option<&History>) -> Result<Self, Diagnostic> {
        let mut files = history.map(accepted_files).transpose()?.unwrap_or_default();
        let mut old_moves = Vec::new();
        old_moves
            .extend(files.extract_if(.., |path, _| kind(path) == Some(Move::KIND)).map(|it| it.0));
        for path in paths(root)? {
            if !files.contains_key(&path) && old_moves.binary_search(&path).is_err() {
                files.insert(path.clone(), records::bytes(root, &path)?);
            }
        }
        Self::in_files(&files)
    }

    /// What the commit with this `tree` has on record.
    pub fn in_tree(
        repository: &git2::Repository,
        tree: Option<&git2::Tree>,
    ) -> anyhow::Result<Self> {
        let mut files = BTreeMap::new();
        let folder = tree.and_then(|tree| tree.get_path(records::FOLDER.as_ref()).ok());
        let folder = folder.and_then(|entry| repository.find_tree(entry.id()).ok());
        for entry in folder.iter().flatten() {
            let path =
                format!("{}/{}", records::FOLDER, String::from_utf8_lossy(entry.name_bytes()));
            if bears_on_holds(&path) {
                files.insert(path, repository.find_blob(entry.id())?.content().to_owned());
            }
        }
        Self::in_files(&files).map_err(|problem| anyhow::anyhow!("{problem}"))
    }

    fn in_files(files: &RecordFiles) -> Result<Self, Diagnostic> {
        let decisions = Decisions::from_iter(parse(files, decisions::KIND)?);
        let mut recorded = Self { decisions, moves: parse(files, Move::KIND)?, ..Self::default() };
        recorded.moves.sort();
        for hold in parse::<Hold>(files, KIND)? {
            if !recorded.is_approved(&hold) {
                recorded.holds.entry(hold.topic.clone()).or_default().0.push(hold.into());
            }
        }
        Ok(recorded)
    }

    pub fn is_empty(&self) -> bool {
        self.holds.is_empty()
    }

    pub fn on(&self, topic: &Topic) -> &[Arc<Hold>] {
        self.holds.get(topic.as_str()).map_or(&[], |holds| &holds.0)
    }

    pub fn topics(&self) -> impl Iterator<Item = &str> {
        self.holds.keys().map(String::as_str)
    }

    pub fn is_approved(&self, hold: &Hold) -> bool {
        self.decisions.get(&hold.id) == Some(Choice::Approved)
    }

    pub fn is_rejected(&self, hold: &Hold) -> bool {
        self.decisions.get(&hold.id) == Some(Choice::Rejected)
    }

    /// Those of `holds` that the owner has not rejected. A rejected name stays so through edits.
    pub fn waiting(&self, holds: &Holds) -> Holds {
        let is_settled = |hold: &Hold| {
            let is_alike = |old: &Hold| (old.cause, &old.from) == (hold.cause, &hold.from);
            let mut recorded = self.on(&Topic::of_folder(&hold.topic)).iter();
            self.is_rejected(hold)
                || (matches!(hold.cause, Cause::Name | Cause::Typo | Cause::Deletion)
                    && recorded.any(|old| is_alike(old) && self.is_rejected(old)))
        };
        Holds(holds.0.iter().filter(|hold| !is_settled(hold)).cloned().collect())
    }

    /// The rules that `doss mv` may have put on the fact at `path` since the accepted commit.
    pub(super) fn moved_rules(&self, path: &str) -> impl Iterator<Item = String> {
        let reach =
            move |moved: &&Move| Topic::of_file(path).is_within(&Topic::of_file(&moved.topic));
        self.moves.iter().filter(reach).flat_map(|moved| moved.rules.iter().cloned())
    }
}

/// The accepted commit's files that bear on holds.
pub fn accepted_files(history: &History) -> Result<RecordFiles, Diagnostic> {
    let repository = &history.repository;
    let read = || {
        let names = repository.names(repository.entry(history.accepted, records::FOLDER)?)?;
        let files =
            names.into_iter().map(|(key, id)| (format!("{}/{}", records::FOLDER, key.0), id));
        let files = files.filter(|(path, _)| bears_on_holds(path));
        files.map(|(path, id)| Ok((path, repository.blob(id)?))).collect::<Result<_, git2::Error>>()
    };
    read().map_err(unreadable)
}

pub fn unreadable(error: git2::Error) -> Diagnostic {
    let message = format!("the vault's history cannot be read: {}", error.message());
    Diagnostic::new(".git", Code::Read, message).hint("`git fsck` in the vault says more")
}

/// The files on disk that bear on holds.
pub fn paths(root: &Folder) -> Result<Vec<String>, Diagnostic> {
    let each = KINDS.iter().map(|kind| records::paths(root, kind));
    Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
}

fn kind(path: &str) -> Option<&str> {
    records::kind_of(path.as_bytes())
}

fn parse<T: DeserializeOwned>(files: &RecordFiles, wanted: &str) -> Result<Vec<T>, Diagnostic> {
    let mut found = Vec::new();
    for (path, bytes) in files.iter().filter(|(path, _)| kind(path) == Some(wanted)) {
        found.extend(records::parse(path, bytes)?);
    }
    Ok(found)
}
