//! Keeps the documents up to date with the vault. All requesters share them.
//!
//! The index never decides what is served. A search asks the gate which facts the view has, unless
//! nothing has changed since it last did, and takes a stored document only for a file that is
//! unchanged since the gate passed its text. Every text comes from a session.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use doss_gate::policy::{Level, Policy};
use doss_gate::requester::Requester;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::cache;
use super::document::{self, Document};
use super::model::Encoder;
use super::records::{self, Record, Records, Variant, Version};
use crate::live::{Clearance, Granted, Mode, Session, TIMEOUT};
use crate::vault::Vault;
use crate::vault::folder::{Folder, Stamp};

/// How many passages go to the model at once.
const BATCH: usize = 32;
/// How many views are kept, at about 70 bytes a fact.
const VIEWS: usize = 8;

pub struct Index {
    vault: Vault,
    /// Loaded at the first use. Never held while a view is asked or the model runs.
    state: Mutex<Option<Loaded>>,
    /// The latest, oldest first.
    views: Mutex<VecDeque<KeptView>>,
}

struct KeptView {
    listeners: Vec<Requester>,
    /// It holds only while the engine's generation is this one.
    generation: u64,
    facts: Arc<[Indexed]>,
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
    pub fn is_of(&self, text: &str) -> bool {
        document::digest(text) == self.document.digest
    }

    pub fn lacks_vectors(&self) -> bool {
        self.document.unread_count() > 0
    }
}

impl Index {
    pub fn new(vault: &Vault) -> Self {
        Self { vault: vault.clone(), state: Mutex::default(), views: Mutex::default() }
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

    /// Every served fact, in path order. All sessions must be of one engine.
    pub fn view<M: Mode>(&self, session: &Session<M>) -> Arc<[Indexed]> {
        let Some(generation) = session.generation().filter(|_| !session.is_over()) else {
            return self.make_view(session).0.into();
        };
        let mut views = self.views.lock();
        views.retain(|view| view.generation >= generation);
        let is_ours = |view: &&KeptView| {
            view.generation == generation && view.listeners == session.listeners()
        };
        if let Some(view) = views.iter().find(is_ours) {
            return view.facts.clone();
        }
        drop(views);
        let (facts, is_whole) = self.make_view(session);
        let facts = Arc::<[Indexed]>::from(facts);
        if is_whole && !session.is_over() {
            let (listeners, mut views) = (session.listeners().into(), self.views.lock());
            views.push_back(KeptView { listeners, generation, facts: facts.clone() });
            if views.len() > VIEWS {
                views.pop_front();
            }
        }
        facts
    }

    /// Reads only the facts that are new or have changed. Also tells whether no wait ran out, after
    /// which the view may lack a fact that is about to be back.
    fn make_view<M: Mode>(&self, session: &Session<M>) -> (Vec<Indexed>, bool) {
        let started = Instant::now();
        let (Some(Granted { policy, files: granted, tags }), Ok(root)) =
            (session.granted(), self.vault.root())
        else {
            return (Vec::new(), false);
        };
        let mut is_whole = started.elapsed() < TIMEOUT;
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
                    && cleared.contains(&record.clearance)
            })?;
            record.is_checked = true;
            Some(record.document.clone())
        });
        let known = Vec::from_iter(known);
        drop(state);
        let view = granted.into_iter().zip(versions).zip(known);
        let view = view.filter_map(|(((path, level), version), known)| {
            let document = known.or_else(|| {
                let started = Instant::now();
                let read = self.read(session, &path, level, version);
                is_whole &= read.is_some() || started.elapsed() < TIMEOUT;
                read
            })?;
            Some(Indexed { path, level, document })
        });
        (Vec::from_iter(view), is_whole)
    }

    fn read<M: Mode>(
        &self,
        session: &Session<M>,
        path: &str,
        level: Level,
        version: Option<Version>,
    ) -> Option<Arc<Document>> {
        let (text, tags, clearance) =
            session.peek(path).filter(|(text, ..)| text.offer().level() == level)?;
        let (variant, digest) =
            (Variant { level, tags: tags.into() }, document::digest(text.text()));
        let known =
            Vec::from_iter(self.state().records.of(path).iter().map(|it| it.document.clone()));
        let same = known.iter().find(|known| known.digest == digest).cloned();
        let document = same.unwrap_or_else(|| Arc::new(Document::new(path, text.text())));
        known.iter().for_each(|known| document.inherit(known));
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
        self.views.lock().clear();
        let mut state = self.state();
        for record in state.records.of(&fact.path) {
            (record.version, record.is_checked) = (None, false);
        }
        state.is_saved = false;
    }

    /// Gives vectors to the first few of `facts`, and returns the rest. A fact that has changed is
    /// passed over, and so are all once `is_cancelled`.
    pub fn embed_some<'f, M: Mode>(
        &self,
        (session, encoder): (&Session<M>, &Encoder),
        mut facts: &'f [&'f Indexed],
        is_cancelled: impl Fn() -> bool,
    ) -> Result<&'f [&'f Indexed]> {
        let mut unread = Vec::new();
        while unread.len() < BATCH
            && let Some(fact) = facts.split_off_first()
        {
            match session.peek(&fact.path).filter(|(text, ..)| fact.is_of(text.text())) {
                Some((text, ..)) => unread.extend(fact.document.unread(&fact.path, text.text())),
                None => self.views.lock().clear(),
            }
        }
        for batch in unread.chunks(2 * BATCH) {
            if is_cancelled() {
                return Ok(&[]);
            }
            document::embed(encoder, batch)?;
            self.state().is_saved = false;
        }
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
            let digest_now = || old.variant.digest_now(root, policy, path);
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
