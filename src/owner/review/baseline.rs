//! What each reader was served of each fact when the owner last looked, on whichever device.

use std::collections::HashMap;

use anyhow::Result;
use doss_engine::vault::acknowledged::item_id;
use doss_engine::vault::folder::Folder;
use doss_engine::vault::records;
use doss_gate::topic::Topic;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::owner::readers::ReaderNames;

const LOOKS: &str = "seen";
const LISTS: &str = "readers";
/// Keeps a record well within the size of a note.
const NAMES_PER_RECORD: usize = 200;

/// One look at one fact. The latest counts.
#[derive(Serialize, Deserialize)]
pub struct Seen {
    pub topic: String,
    /// In milliseconds, and past every earlier look that was known, whatever the clocks say.
    pub at: i64,
    /// The file's digest. While it lasts, the file need not be read.
    pub file: u64,
    pub texts: Vec<SeenText>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct SeenText {
    pub len: u32,
    pub digest: String,
    /// The id of a [`ReaderList`].
    pub readers: String,
}

/// Stored apart, since thousands of facts may have the same thousand readers.
#[derive(Serialize, Deserialize)]
struct ReaderList {
    id: String,
    /// Some of them, in a long list.
    names: Vec<String>,
}

pub struct Baseline {
    /// By topic.
    pub facts: HashMap<String, Seen>,
    lists: HashMap<String, Vec<String>>,
}

pub fn list_id(names: &[String]) -> String {
    item_id(&Vec::from_iter(names.iter().map(String::as_str)))
}

/// Git may give another device's copy other line ends.
pub fn digest(text: &str) -> String {
    item_id(&[&text.replace('\r', "")])
}

impl Baseline {
    pub fn read(root: &Folder) -> Self {
        let mut looks = readable::<Seen>(root, LOOKS);
        looks.sort_by_key(|seen| seen.at);
        let mut lists = HashMap::<_, Vec<_>>::new();
        for ReaderList { id, names } in readable(root, LISTS) {
            lists.entry(id).or_default().extend(names);
        }
        lists.values_mut().for_each(|names| names.sort());
        Self { facts: looks.into_iter().map(|seen| (seen.topic.clone(), seen)).collect(), lists }
    }

    /// Sorted. A list that is lost names nobody, so its facts are listed again.
    pub fn readers(&self, list: &str) -> &[String] {
        self.lists.get(list).map_or(&[], |names| names)
    }

    pub fn is_in_any(&self, name: &String, lists: &[impl AsRef<str>]) -> bool {
        lists.iter().any(|list| self.readers(list.as_ref()).binary_search(name).is_ok())
    }

    /// The time for a new look.
    pub fn next_moment(&self) -> i64 {
        let past_all = self.facts.values().map(|seen| seen.at.saturating_add(1));
        past_all.fold(Timestamp::now().as_millisecond(), i64::max)
    }

    /// `lists` are those that the looks name, by id.
    pub fn add(
        &self,
        root: &Folder,
        looks: Vec<Seen>,
        lists: HashMap<String, ReaderNames>,
    ) -> Result<()> {
        let new = lists.iter().filter(|(id, names)| self.readers(id).len() < names.len());
        let pieces = new.flat_map(|(id, names)| {
            let piece = |names: &[String]| ReaderList { id: id.clone(), names: names.into() };
            names.chunks(NAMES_PER_RECORD).map(piece)
        });
        records::add(root, LISTS, &Vec::from_iter(pieces))?;
        records::add(root, LOOKS, &looks)
    }
}

/// Carries what was seen of each fact from its old topic to its new one.
pub fn carry(root: &Folder, moves: impl Iterator<Item = [Topic; 2]>) -> Result<()> {
    let mut baseline = Baseline::read(root);
    let (at, mut looks) = (baseline.next_moment(), Vec::new());
    for [old, new] in moves.filter(|[old, new]| old != new) {
        if let Some(seen) = baseline.facts.remove(old.as_str()).filter(|it| !it.texts.is_empty()) {
            looks.push(Seen { topic: old.to_string(), at, file: 0, texts: Vec::new() });
            looks.push(Seen { topic: new.to_string(), at, ..seen });
        }
    }
    records::add(root, LOOKS, &looks)
}

/// What a damaged file held is listed again.
fn readable<T: DeserializeOwned>(root: &Folder, kind: &str) -> Vec<T> {
    let paths = records::paths(root, kind).unwrap_or_default();
    paths.iter().flat_map(|path| records::read_file(root, path).unwrap_or_default()).collect()
}
