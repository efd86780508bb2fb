//! The facts under a narrowing rule that no accepted commit has judged. Nothing may say whether one
//! is older than its copy, so the rule decides: it is taken for the original.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Result;
use doss_gate::fact::{self, fence};
use doss_gate::holds::names::Narrowings;
use doss_gate::holds::wording::Wording;
use doss_gate::topic::Topic;
use doss_gate::{catalog, text};

use super::history::{History, Trust};
use crate::vault::folder::{Folder, Stamp};

/// Its stamp, its phrases and its size in bytes.
type File = (Stamp, Arc<[u32]>, usize);

#[derive(Default)]
pub struct Drafts {
    /// Every fact under such a rule, with its phrases if it is a draft.
    files: BTreeMap<Arc<str>, File>,
    /// Sorted.
    phrases: Vec<(u32, u32)>,
    paths: Vec<Arc<str>>,
    /// The size of the largest, if there is any.
    largest: Option<usize>,
}

impl Drafts {
    /// Reads only the files that have changed since `known` was found, under the same history.
    pub fn find(
        facts: &Folder,
        narrowings: &Narrowings,
        history: Option<&History>,
        known: &Self,
    ) -> Result<Self> {
        let ordered = history.filter(|history| history.trust != Trust::Unordered);
        let (mut drafts, mut folders) = (Self::default(), vec![String::new()]);
        while let Some(folder) = folders.pop() {
            if !narrowings.reach(&Topic::of_folder(&folder)) {
                continue;
            }
            for (name, is_folder) in super::names_on_disk(facts, &folder)? {
                let path = catalog::prefix(&folder) + &name;
                if is_folder {
                    folders.push(path);
                } else if !narrowings.apply_to(&Topic::of_file(&path)) {
                } else if let Some(same) =
                    known.files.get(&*path).filter(|it| facts.stamp(&path) == Some(it.0))
                {
                    drafts.add(&path, same.clone());
                } else if let Some(file) = super::read_on_disk(facts, &path, fact::MAX_BYTES)? {
                    let accepted = ordered.map(|it| it.accepted_blob(&path)).transpose()?.flatten();
                    let is_draft = accepted != Some(super::blob_of(&file.bytes));
                    let sample = is_draft.then(|| Wording::of_file(&file.bytes).sample());
                    let phrases = sample.into_iter().flatten().map(|phrase| phrase as u32);
                    drafts.add(&path, (file.stamp, phrases.collect(), file.bytes.len()));
                }
            }
        }
        drafts.phrases.sort_unstable();
        Ok(drafts)
    }

    fn add(&mut self, path: &str, file: File) {
        let (path, number) = (Arc::<str>::from(path), self.paths.len() as u32);
        self.phrases.extend(file.1.iter().map(|&phrase| (phrase, number)));
        self.largest = self.largest.max(Some(file.2));
        self.paths.push(path.clone());
        self.files.insert(path, file);
    }

    /// False if `file` has a body that is too long to be nearly the same as any.
    pub fn may_have_duplicate(&self, file: &[u8]) -> bool {
        let Some(largest) = self.largest else { return false };
        let text = text::decode("", file).unwrap_or_default();
        fence::split("", &text).map_or(0, |parts| parts.body.trim().len()) <= 4 * largest
    }

    /// Those that have at least `percent` of their own phrases among `phrases`, the most first.
    pub fn find_in(&self, phrases: impl Iterator<Item = u64>, percent: usize) -> Vec<&str> {
        let mut shared = HashMap::<u32, usize>::new();
        for phrase in phrases.map(|phrase| phrase as u32) {
            let from = &self.phrases[self.phrases.partition_point(|pair| pair.0 < phrase)..];
            for (_, number) in from.iter().take_while(|pair| pair.0 == phrase) {
                *shared.entry(*number).or_default() += 1;
            }
        }
        let shares = shared.into_iter().map(|(number, count)| {
            let path = &*self.paths[number as usize];
            (100 * count / self.files[path].1.len(), path)
        });
        let mut shares = Vec::from_iter(shares.filter(|(share, _)| *share >= percent));
        shares.sort_unstable_by(|a, b| b.cmp(a));
        shares.into_iter().map(|(_, path)| path).collect()
    }
}
