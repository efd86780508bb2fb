//! Takes the looks whose findings [`Seen`] remembers: over many facts at once, or after each save.
//! Paths are relative to `self/`.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;
use doss_gate::policy::Policy;
use doss_gate::topic::Topic;
use doss_gate::{catalog, fact, names};
use git2::Oid;
use parking_lot::MutexGuard;

use super::evidence::Evidence;
use super::lazy::{NotGathered, Pace};
use super::memory::UnseenSave;
use super::seen::{self, ReadVersion, Seen};
use crate::vault::folder::Kind;
use crate::vault::local;

/// A cache: the hash of every fact's name and stamp at the last look over all of them.
const LOOKED: &str = "looked";
/// More saves than this at once are a checkout or an import.
const MOST_WAITING: usize = 1024;
/// How many saves a caller who cannot wait looks at.
const QUICK_SAVES: usize = 4;

/// What one look finds. One that finds more than can be remembered is dropped whole, since half of
/// it would make a false order.
#[derive(Default)]
pub struct Look {
    found: Vec<ReadVersion>,
    bytes: usize,
}

impl Look {
    fn is_full(&self) -> bool {
        self.bytes > seen::MOST_BYTES
    }

    /// Takes a version that the accepted commit does not have.
    pub fn add(&mut self, path: &str, blob: Oid, bytes: &[u8]) {
        // A file is empty for a moment in each save.
        if bytes.is_empty() || bytes.len() > fact::MAX_BYTES {
            return;
        }
        self.bytes += bytes.len() + seen::OVERHEAD;
        match self.is_full() {
            true => self.found = Vec::new(),
            false => self.found.push(ReadVersion { path: path.into(), blob, bytes: bytes.into() }),
        }
    }
}

impl Evidence {
    /// Call this when a file is saved or a folder appears, with `at` the same as `path`, and when
    /// either is renamed from `path` to `at`.
    pub fn note_save(&mut self, path: &str, at: &str) {
        let mut saves = self.memory.saves.lock();
        if saves.len() == MOST_WAITING {
            return;
        }
        for save in saves.iter_mut().take_while(|_| path != at) {
            let rest = save.at.strip_prefix(path).filter(|it| it.is_empty() || it.starts_with('/'));
            if let Some(rest) = rest {
                save.at = [at, rest].concat();
            }
        }
        // It will be read as its last save left it.
        saves.retain(|save| save.path != path || save.at != at);
        self.saves += 1;
        saves.push_back(UnseenSave { number: self.saves, path: path.into(), at: at.into() });
    }

    /// What has been seen, once the saves that this evidence knows of have been looked at.
    pub(super) fn seen(&self, policy: &Policy, pace: Pace) -> Result<MutexGuard<'_, Seen>> {
        let mut seen = self.memory.lock(pace)?;
        let Some([root, facts]) = &self.folders else { return Ok(seen) };
        seen.refresh(root);
        self.memory.publish(&mut seen);
        loop {
            let mut saves = self.memory.saves.lock();
            let Some(next) = saves.front().filter(|it| it.number <= self.saves) else { break };
            let is_folder = facts.kind(&next.at).is_ok_and(|kind| kind == Kind::Folder);
            let is_quick = !is_folder && saves.len() <= QUICK_SAVES;
            anyhow::ensure!(is_quick || pace == Pace::Patient, NotGathered);
            let Some(UnseenSave { path, at, .. }) = saves.pop_front() else { break };
            drop(saves);
            self.memory.topics.lock().insert(super::hash(Topic::of_file(&path)));
            let look = self.look((&path, &at), is_folder, &|| false)?;
            seen.add(root, (policy, self.history.is_none()), look.found, pace);
            self.memory.publish(&mut seen);
        }
        Ok(seen)
    }

    pub(super) fn load_seen(&self) {
        if let Some([root, _]) = &self.folders {
            let mut seen = self.memory.seen.lock();
            seen.refresh(root);
            self.memory.publish(&mut seen);
        }
    }

    pub fn look_at_saves(&self, policy: &Policy) {
        if let (Ok(mut seen), Some([root, _])) = (self.seen(policy, Pace::Patient), &self.folders) {
            seen.compact(root);
        }
    }

    /// Reads every fact, hidden or not, unless none has changed since it last did.
    pub fn look_at_all(&self, policy: &Policy, is_stopped: &dyn Fn() -> bool) {
        let Some([root, facts]) = &self.folders else { return };
        let mut stamps = DefaultHasher::new();
        let is_cut_short = super::any_on_disk(facts, "", |path| {
            (path, facts.stamp(path)).hash(&mut stamps);
            Ok(is_stopped())
        });
        let stamps = format!("{:016x}\n", stamps.finish()).into_bytes();
        let last = root.read(format!("{}/{LOOKED}", local::CACHE), stamps.len());
        if is_cut_short.is_ok() && last.is_ok_and(|last| last.bytes == stamps) {
            return;
        }
        if let Ok(look) = self.look(("", ""), true, is_stopped) {
            self.remember(policy, look);
            if !is_stopped() {
                local::save_cache(root, LOOKED, &stamps);
            }
        }
    }

    pub fn remember(&self, policy: &Policy, look: Look) {
        if let Some([root, _]) = self.folders.as_ref().filter(|_| !look.found.is_empty()) {
            let mut seen = self.memory.seen.lock();
            seen.add(root, (policy, self.history.is_none()), look.found, Pace::Patient);
            seen.compact(root);
            self.memory.publish(&mut seen);
        }
    }

    /// For a sync that has recorded every hold, and whose commit will have what `is_committed`.
    pub fn settle(&self, is_committed: impl Fn(&str, Oid) -> bool) {
        if let Some([root, _]) = &self.folders {
            self.memory.seen.lock().settle(root, is_committed);
        }
    }

    fn look(
        &self,
        (path, at): (&str, &str),
        is_folder: bool,
        is_stopped: &dyn Fn() -> bool,
    ) -> Result<Look> {
        let mut look = Look::default();
        let Some([_, facts]) = &self.folders else { return Ok(look) };
        let mut read = |path: &str, at: &str| {
            if let Some(file) = super::read_on_disk(facts, at, fact::MAX_BYTES)? {
                let blob = super::blob_of(&file.bytes);
                if self.history.as_ref().map_or(Ok(None), |it| it.accepted_blob(path))?
                    != Some(blob)
                {
                    look.add(path, blob, &file.bytes);
                }
            }
            Ok(look.is_full() || is_stopped())
        };
        if is_folder {
            let inside = catalog::prefix(at).len();
            super::any_on_disk(facts, at, |it| read(&(catalog::prefix(path) + &it[inside..]), it))?;
        } else if !names::is_attachment(path) {
            read(path, at)?;
        }
        Ok(if is_stopped() { Look::default() } else { look })
    }
}
