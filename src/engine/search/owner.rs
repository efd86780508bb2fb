//! The owner's search, over whatever texts they give it: comments, private parts and all. It shares
//! no index with requesters' searches, and keeps only vectors between runs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use anyhow::Result;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::document::{self, Document, Unread};
use super::model::{self, DIMENSIONS, Encoder, Vector};
use super::retriever::{MODEL_FAILED, PASSAGES_WITHIN_A_SEARCH, SAVE_EVERY};
use super::{Query, cache, rank};
use crate::progress::Progress;
use crate::vault::{Vault, local};

/// Its name changes with the model. It holds each passage's key and vector.
const FILE: &str = "vectors-1";
const BATCH: usize = 64;

/// Of a name and a text, or of a passage.
type Key = [u8; 32];

pub struct OwnerSearch {
    vault: Vault,
    encoder: Option<Arc<Encoder>>,
    /// Those of the last search.
    documents: Arc<Mutex<HashMap<Key, Arc<Document>>>>,
    indexing: Mutex<Option<JoinHandle<()>>>,
}

impl OwnerSearch {
    pub fn new(vault: &Vault) -> Self {
        let (documents, indexing) = Default::default();
        Self { vault: vault.clone(), encoder: model::load().map(Arc::new), documents, indexing }
    }

    /// The best of those `notes` that are `wanted`. Notes are names and texts, and each result is a
    /// position and a score.
    /// With `progress` it indexes them first. Without, it goes by words until a thread has done so.
    pub fn search(
        &self,
        notes: &[(&str, &str)],
        wanted: impl Fn(usize) -> bool,
        Query { question, limit }: &Query,
        progress: Option<&Progress>,
    ) -> Vec<(usize, f32)> {
        let (documents, has_changed) = self.documents_of(notes);
        let encoder = self.encoder.as_ref().filter(|encoder| {
            let unread = documents.iter().zip(notes).filter(|(it, _)| it.unread_count() > 0);
            let unread = unread.flat_map(|(it, (name, text))| it.unread(name, text));
            self.index(encoder, unread.collect(), has_changed, progress)
        });
        let asked = encoder.filter(|_| !question.sentence.is_empty());
        let meaning = asked.and_then(|it| or_warn(it.query(&question.sentence)));
        let places = Vec::from_iter((0..notes.len()).filter(|at| wanted(*at)));
        let documents = Vec::from_iter(places.iter().map(|at| &*documents[*at]));
        let ranked = rank::rank(&documents, question, meaning.as_ref());
        ranked.iter().take(*limit).map(|it| (places[it.document], it.score)).collect()
    }

    /// And whether the stored vectors include those of a text that is gone.
    fn documents_of(&self, notes: &[(&str, &str)]) -> (Vec<Arc<Document>>, bool) {
        let mut known = self.documents.lock();
        let mut stored = if known.is_empty() { self.load() } else { HashMap::new() };
        let keyed = notes.par_iter().map(|(name, text)| {
            let key = document::digest(&format!("{name}\0{text}"));
            (key, known.get(&key).cloned().unwrap_or_else(|| Document::new(name, text).into()))
        });
        let keyed: Vec<(Key, Arc<Document>)> = keyed.collect();
        keyed.iter().for_each(|(key, _)| drop(known.remove(key)));
        stored.extend(
            known.values().flat_map(|gone| gone.vectors()).map(|(key, it)| (key, it.clone())),
        );
        let mut unused = HashSet::<_>::from_iter(stored.keys());
        for (_, document) in keyed.iter().filter(|_| !stored.is_empty()) {
            document.fill(|key| stored.get(key));
            document.passages.iter().for_each(|passage| _ = unused.remove(&passage.key));
        }
        let has_changed = !unused.is_empty();
        *known = keyed.iter().cloned().collect();
        (keyed.into_iter().map(|(_, document)| document).collect(), has_changed)
    }

    /// Whether every document has its vectors on return.
    fn index(
        &self,
        encoder: &Arc<Encoder>,
        unread: Vec<Unread>,
        has_changed: bool,
        progress: Option<&Progress>,
    ) -> bool {
        if unread.is_empty() && !has_changed {
            return true;
        }
        let passages = unread.len();
        let (encoder, vault, all) = (encoder.clone(), self.vault.clone(), self.documents.clone());
        let embed = move |progress: &Progress| {
            let mut saved = Instant::now();
            for (number, batch) in unread.chunks(BATCH).enumerate() {
                progress.set(format!("indexing: {} of {} passages", number * BATCH, unread.len()));
                or_warn(document::embed(&encoder, batch))?;
                if saved.elapsed() > SAVE_EVERY {
                    saved = Instant::now();
                    save(&vault, &all);
                }
            }
            save(&vault, &all);
            Some(())
        };
        if progress.is_some() || passages <= PASSAGES_WITHIN_A_SEARCH {
            return embed(progress.unwrap_or(&Progress::default())).is_some();
        }
        let mut indexing = self.indexing.lock();
        if indexing.as_ref().is_none_or(JoinHandle::is_finished) {
            *indexing = Some(std::thread::spawn(move || _ = embed(&Progress::default())));
        }
        false
    }

    fn load(&self) -> HashMap<Key, Vector> {
        let path = format!("{}/{FILE}", folder());
        let read = || self.vault.root().ok()?.read(path, 1 << 30).ok();
        let bytes = self.encoder.as_ref().and_then(|_| read()).map(|it| it.bytes);
        let mut stored = HashMap::new();
        for record in bytes.unwrap_or_default().as_chunks::<{ 32 + DIMENSIONS }>().0 {
            if let (Some(key), Some(vector)) = (record.first_chunk(), record.last_chunk()) {
                stored.insert(*key, Vector(*vector));
            }
        }
        stored
    }
}

fn folder() -> String {
    format!("{}/owner", cache::FOLDER)
}

fn save(vault: &Vault, documents: &Mutex<HashMap<Key, Arc<Document>>>) {
    let mut bytes = Vec::new();
    for (key, vector) in documents.lock().values().flat_map(|document| document.vectors()) {
        bytes.extend(key.iter().chain(&vector.0));
    }
    let write = || -> Result<()> {
        Ok(local::ignored_folder(&vault.root()?, &folder(), 0o700)?.replace(FILE, &bytes)?)
    };
    write().unwrap_or_else(|why| log::warn!("searches are slower, with no index: {why:#}"));
}

fn or_warn<T>(outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|why| log::warn!("{MODEL_FAILED}: {why:#}")).ok()
}
