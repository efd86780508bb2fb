//! Keeps the documents up to date with the vault. All requesters share them.
//!
//! The index never decides what is served. Each search asks the gate which facts the view has, and
//! takes a stored document only for a file that is unchanged since the gate passed its text.

use std::sync::Arc;

use anyhow::Result;
use doss_gate::policy::{Level, Policy};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::cache;
use super::corpus::{Corpus, read_as_owner};
use super::document::{self, Document};
use super::model::Encoder;
use super::records::{self, Record, Records, Version};
use crate::live::{Clearance, Granted};
use crate::vault::Vault;
use crate::vault::folder::{Folder, Stamp};

/// How many passages go to the model at once.
const BATCH: usize = 32;

pub struct Index {
    vault: Vault,
    /// Loaded at the first use. Never held while a view is asked or the model runs.
    state: Mutex<Option<Loaded>>,
}

#[derive(Default)]
struct Loaded {
    records: Records,
    is_saved: bool,
    /// The cache as this process last read or wrote it.
    cache: Option<Stamp>,
    /// The last that a search saw.
    policy: Option<Arc<Policy>>,
}

/// A fact of one view.
pub struct Indexed {
    pub path: String,
    pub level: Level,
    pub document: Arc<Document>,
}

impl Indexed {
    pub fn lacks_vectors(&self) -> bool {
        self.document.vectors.get().is_none()
    }
}

impl Index {
    pub fn new(vault: &Vault) -> Self {
        Self { vault: vault.clone(), state: Mutex::default() }
    }

    pub fn load(&self) {
        drop(self.state());
    }

    fn state(&self) -> MappedMutexGuard<'_, Loaded> {
        MutexGuard::map(self.state.lock(), |state| {
            state.get_or_insert_with(|| {
                match self.vault.root().ok().and_then(|it| cache::load(&it)) {
                    Some((records, stamp)) => {
                        Loaded { records, is_saved: true, cache: Some(stamp), policy: None }
                    }
                    None => Loaded::default(),
                }
            })
        })
    }

    /// Every served fact, in path order. Reads only those that are new or have changed.
    pub fn view<C: Corpus>(&self, corpus: &C) -> Vec<Indexed> {
        let (Some(Granted { policy, files: granted, tags }), Ok(root)) =
            (corpus.granted(), self.vault.root())
        else {
            return Vec::new();
        };
        // Before any text is read, so that a later write shows as another version.
        let versions = records::versions(&root, &policy, granted.iter().map(|(path, _)| &**path));
        let mut state = self.state();
        let cleared = [Clearance::Lasting, Clearance::under(&policy)];
        state.policy = Some(policy);
        let known = granted.iter().zip(&versions).map(|((path, level), version)| {
            let records = state.records.of(path);
            records
                .iter_mut()
                .for_each(|it| it.is_checked &= version.is_some() && it.version == *version);
            let record = records.iter_mut().find(|record| {
                version.is_some()
                    && record.version == *version
                    && record.variant.is_for(*level, &tags)
                    && (cleared.contains(&record.clearance) || !C::IS_GATED)
            })?;
            record.is_checked = true;
            Some(record.document.clone())
        });
        let known = Vec::from_iter(known);
        drop(state);
        let view = granted.into_iter().zip(versions).zip(known);
        let view = view.filter_map(|(((path, level), version), known)| {
            let document = known.or_else(|| self.read(corpus, &path, level, version))?;
            Some(Indexed { path, level, document })
        });
        view.collect()
    }

    fn read<C: Corpus>(
        &self,
        corpus: &C,
        path: &str,
        level: Level,
        version: Option<Version>,
    ) -> Option<Arc<Document>> {
        let known =
            Vec::from_iter(self.state().records.of(path).iter().map(|it| it.document.clone()));
        let (variant, clearance, document) = corpus.analyze(path, level, |text| {
            let digest = document::digest(text);
            let same = known.into_iter().find(|document| document.digest == digest);
            same.unwrap_or_else(|| Arc::new(Document::new(path, text)))
        })?;
        let record =
            Record { variant, document: document.clone(), version, clearance, is_checked: true };
        let mut state = self.state();
        let old = state.records.insert(path, record);
        state.is_saved &= old.is_some_and(|old| {
            Arc::ptr_eq(&old.document, &document)
                && old.version == version
                && old.clearance == clearance
        });
        Some(document)
    }

    /// Has the next search read this fact again.
    pub fn distrust(&self, fact: &Indexed) {
        let mut state = self.state();
        for record in state.records.of(&fact.path) {
            (record.version, record.is_checked) = (None, false);
        }
        state.is_saved = false;
    }

    /// Gives vectors to the first few of `facts`, and returns the rest. A fact that has changed is
    /// passed over, and so are all once `is_cancelled`.
    pub fn embed_some<'f>(
        &self,
        (corpus, encoder): (&impl Corpus, &Encoder),
        mut facts: &'f [&'f Indexed],
        is_cancelled: impl Fn() -> bool,
    ) -> Result<&'f [&'f Indexed]> {
        let (mut inputs, mut documents) = (Vec::new(), Vec::new());
        while inputs.len() < BATCH
            && let Some(Indexed { path, level, document }) = facts.split_off_first()
        {
            let read = corpus.analyze(path, *level, |text| {
                (document::digest(text) == document.digest)
                    .then(|| Document::model_inputs(path, text))
            });
            if let Some((.., Some(passages))) = read {
                inputs.extend(passages);
                documents.push(document);
            }
        }
        let mut vectors = Vec::new();
        for batch in inputs.chunks(2 * BATCH) {
            if is_cancelled() {
                return Ok(&[]);
            }
            vectors.extend(encoder.passages(batch)?);
        }
        let mut vectors = vectors.into_iter();
        for document in &documents {
            // Another thread may have set them, to the same values.
            _ = document.vectors.set(vectors.by_ref().take(document.passages.len()).collect());
        }
        self.state().is_saved &= documents.is_empty();
        Ok(facts)
    }

    pub fn note_vault_changed(&self) {
        self.state.lock().iter_mut().for_each(|state| state.records.uncheck_all());
    }

    /// Drops the texts that have left the vault, and writes the cache if it is out of date.
    pub fn save(&self) -> Result<()> {
        let policy = self.state.lock().as_ref().and_then(|state| state.policy.clone());
        let (Some(policy), Ok(root)) = (policy, self.vault.root()) else { return Ok(()) };
        self.adopt_others_work(&root);
        self.sweep(&root, &policy);
        if self.state().is_saved {
            return Ok(());
        }
        let locked = cache::lock(&root)?;
        if self.adopt_others_work(&root) {
            self.sweep(&root, &policy);
        }
        let bytes = {
            let mut state = self.state();
            state.is_saved = true;
            cache::encode(&state.records)?
        };
        locked.save(&bytes).inspect_err(|_| self.state().is_saved = false)?;
        self.state().cache = cache::stamp(&root);
        Ok(())
    }

    /// Whether another process has written the cache.
    fn adopt_others_work(&self, root: &Folder) -> bool {
        let stamp = cache::stamp(root);
        if stamp == self.state().cache {
            return false;
        }
        let loaded = cache::load(root);
        let mut state = self.state();
        let is_current = loaded.as_ref().is_some_and(|(theirs, _)| state.records.adopt(theirs));
        state.is_saved &= is_current;
        state.cache = stamp;
        loaded.is_some()
    }

    /// Looks at the facts that no search has checked, whoever may see them.
    fn sweep(&self, root: &Folder, policy: &Policy) {
        let state = self.state();
        let unchecked = state.records.iter().filter(|(_, record)| !record.is_checked);
        let unchecked = unchecked.map(|(path, it)| (path.to_owned(), it.clone()));
        let mut unchecked = Vec::from_iter(unchecked);
        drop(state);
        unchecked.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let versions = records::versions(root, policy, unchecked.iter().map(|it| &*it.0));
        for ((path, old), version) in unchecked.iter().zip(versions) {
            let is_unchanged = version.is_some() && version == old.version;
            let digest_now = || old.variant.digest_in(&read_as_owner(root, policy, path)?);
            let stays = is_unchanged || digest_now() == Some(old.document.digest);
            let state = &mut *self.state();
            // A search may have read it meanwhile, and knows better.
            let Some(record) = state.records.get(path, &old.variant).filter(|it| !it.is_checked)
            else {
                continue;
            };
            (record.version, record.is_checked) = (version, true);
            record.clearance = if is_unchanged { record.clearance } else { Clearance::None };
            state.is_saved &= stays && version == old.version;
            if !stays {
                state.records.remove(path, &old.variant);
            }
        }
    }
}
