//! The owner's search, over whatever texts they give it: comments, private parts and all. It shares
//! no index with requesters' searches, and keeps only vectors between runs.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use anyhow::Result;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::document::{self, Document};
use super::model::{self, DIMENSIONS, Encoder, Vector};
use super::searcher::{MODEL_FAILED, PASSAGES_WITHIN_A_SEARCH, SAVE_EVERY};
use super::{Query, cache, rank};
use crate::progress::Progress;
use crate::vault::{Vault, local};

/// It holds each key with one of its vectors.
const FILE: &str = "vectors-1";
const BATCH: usize = 32;

/// Of the index's format, a name and a text.
type Key = [u8; 32];

/// A document that the model has yet to read, and what it reads.
type Unread = (Arc<Document>, Vec<String>);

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
            let unread = documents.iter().zip(notes).filter(|(it, _)| it.vectors.get().is_none());
            let inputs = |(it, (name, text)): (&Arc<Document>, &(&str, &str))| {
                (it.clone(), Document::model_inputs(name, text))
            };
            self.index(encoder, unread.map(inputs).collect(), has_changed, progress)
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
            let key = document::digest(&format!("{}{name}\0{text}", cache::HEADER));
            (key, known.get(&key).cloned().unwrap_or_else(|| Document::new(name, text).into()))
        });
        let keyed: Vec<(Key, Arc<Document>)> = keyed.collect();
        for (key, document) in &keyed {
            known.remove(key);
            let vectors = stored.remove(key).filter(|it| it.len() == document.passages.len());
            vectors.map(|vectors| document.vectors.set(vectors.into()));
        }
        let has_changed = !known.is_empty() || !stored.is_empty();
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
        let passages: usize = unread.iter().map(|(_, inputs)| inputs.len()).sum();
        let (encoder, vault, all) = (encoder.clone(), self.vault.clone(), self.documents.clone());
        let embed = move |progress: &Progress| {
            let mut saved = Instant::now();
            for (number, batch) in unread.chunks(BATCH).enumerate() {
                progress.set(format!("indexing: {} of {} notes", number * BATCH, unread.len()));
                or_warn(embed(&encoder, batch))?;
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

    fn load(&self) -> HashMap<Key, Vec<Vector>> {
        let path = format!("{}/{FILE}", folder());
        let read = || self.vault.root().ok()?.read(path, 1 << 30).ok();
        let bytes = self.encoder.as_ref().and_then(|_| read()).map(|it| it.bytes);
        let mut stored = HashMap::<_, Vec<_>>::new();
        for record in bytes.unwrap_or_default().as_chunks::<{ 32 + DIMENSIONS }>().0 {
            if let (Some(key), Some(vector)) = (record.first_chunk(), record.last_chunk()) {
                stored.entry(*key).or_default().push(Vector(*vector));
            }
        }
        stored
    }
}

fn folder() -> String {
    format!("{}/owner", cache::FOLDER)
}

fn embed(encoder: &Encoder, unread: &[Unread]) -> Result<()> {
    let inputs = Vec::from_iter(unread.iter().flat_map(|(_, inputs)| inputs.iter().cloned()));
    let mut vectors = Vec::new();
    for batch in inputs.chunks(2 * BATCH) {
        vectors.extend(encoder.passages(batch)?);
    }
    let mut vectors = vectors.into_iter();
    for (document, inputs) in unread {
        // Another thread may have set them, to the same values.
        _ = document.vectors.set(vectors.by_ref().take(inputs.len()).collect());
    }
    Ok(())
}

fn save(vault: &Vault, documents: &Mutex<HashMap<Key, Arc<Document>>>) {
    let mut bytes = Vec::new();
    for (key, document) in &*documents.lock() {
        for vector in document.vectors.get().into_iter().flatten() {
            bytes.extend(key.iter().chain(&vector.0));
        }
    }
    let write = || -> Result<()> {
        Ok(local::ignored_folder(&vault.root()?, &folder(), 0o700)?.replace(FILE, &bytes)?)
    };
    write().unwrap_or_else(|why| log::warn!("searches are slower, with no index: {why:#}"));
}

fn or_warn<T>(outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|why| log::warn!("{MODEL_FAILED}: {why:#}")).ok()
}
