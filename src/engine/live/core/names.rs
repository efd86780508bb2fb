//! The names in `self/`, kept up to date by events and by listing one folder at a time.
//!
//! A new folder is only noted as unlisted. Questions that depend on it wait for it, and the others
//! do not, so neither a start nor a large new tree holds up a read.

use doss_gate::catalog;
use doss_gate::diagnostic::Diagnostic;
use doss_gate::names::Refusal;
use doss_gate::topic::Topic;

use super::facts::Facts;
use super::saves::{Area, Close};
use super::slot::{Slot, SlotCell};
use super::source::Unlistable;
use super::{Context, Reads, Source};
use crate::vault::folder::{Failure, Kind};
use crate::vault::walk::{self, Classified};
use crate::vault::watch::Change;

/// What listing a folder costs besides its names, counted in names.
const FOLDER_COST: usize = 16;

impl Facts {
    /// Takes in an event in `folder`.
    pub(super) fn apply(
        &mut self,
        (folder, name): (&str, &[u8]),
        (change, is_folder): (Change, bool),
        context: &mut Context<impl Source>,
    ) {
        let path = catalog::prefix(folder) + &String::from_utf8_lossy(name);
        let now = context.now.monotonic;
        if !is_folder && matches!(change, Change::Written | Change::Closed | Change::Touched) {
            // A folder that is listed in parts may yet yield this name.
            if self.catalog.get(&path).is_some() || !self.reader.unlisted.is_empty() {
                context.saves.note(Area::Facts, &path, change, now);
            }
            return self.note_write(&path, change, &mut context.log);
        }
        let was_known = self.remove(&path, context);
        if is_folder {
            self.remove_tree(&path, context);
        }
        // What is there now may be newer than the event. Then more events follow.
        let (change, kind) = match (change.is_removal(), context.source.kind(&path)) {
            (true, None) if was_known => {
                return context.saves.note(Area::Facts, &path, change, now);
            }
            (true, None) if context.saves.has_vanished(Area::Facts, &path) => return,
            (true, None) => return context.saves.end(Area::Facts, &path),
            // When two names are exchanged, one is announced as moved in and then as moved out.
            (true, Some(kind)) => (Change::Created, kind),
            (false, _) if is_folder => (change, Kind::Folder),
            (false, Some(Kind::Special)) => (change, Kind::Special),
            (false, _) => (change, Kind::File),
        };
        match walk::classify(folder, name, kind) {
            Classified::Ignored => return,
            Classified::Folder => self.reader.unlisted.insert(&path),
            Classified::Entry(refusal) => {
                context.saves.note(Area::Facts, &path, change, now);
                let close = if change == Change::MovedIn { Close::Seen } else { Close::Unseen };
                self.insert(&path, Slot::new(refusal, close), context);
            }
        }
        context.log.add(&path);
    }

    /// Lists unlisted folders until about `budget` names are taken in. Fails if one cannot be
    /// watched.
    pub(super) fn list_some(
        &mut self,
        mut budget: usize,
        context: &mut Context<impl Source>,
    ) -> Result<(), Diagnostic> {
        while budget > 0
            && let Some(folder) = self.reader.unlisted.pop()
        {
            context.reads = context.reads.max(Reads::Facts);
            budget = budget.saturating_sub(FOLDER_COST + self.list(&folder, context)?);
        }
        if self.reader.unlisted.is_empty() {
            self.catalog.compact_if_doubled();
        }
        Ok(())
    }

    /// Returns how many names it took in.
    fn list(
        &mut self,
        folder: &str,
        context: &mut Context<impl Source>,
    ) -> Result<usize, Diagnostic> {
        let names = match context.source.list(folder) {
            Ok(names) => names,
            // The event that it is gone is on its way.
            Err(Unlistable::Unreadable(Failure::Missing)) => return Ok(0),
            Err(Unlistable::Unwatchable(problem)) => return Err(problem),
            Err(Unlistable::Unreadable(failure)) if folder.is_empty() => {
                return Err(failure.diagnostic(crate::vault::FACTS));
            }
            Err(Unlistable::Unreadable(failure)) => {
                self.remove_tree(folder, context);
                self.insert(folder, Slot::Refused(Refusal::Unlistable), context);
                if failure.may_pass() {
                    context.saves.retry(Area::Facts, folder, context.now.monotonic);
                }
                return Ok(0);
            }
        };
        if !names.is_complete {
            self.reader.unlisted.insert(folder);
        }
        let prefix = catalog::prefix(folder);
        for (name, kind) in &names.entries {
            let path = [&*prefix, &name.to_string_lossy()].concat();
            match walk::classify(folder, name.as_bytes(), *kind) {
                Classified::Folder => self.reader.unlisted.insert(&path),
                Classified::Entry(refusal) if self.catalog.get(&path).is_none() => {
                    if context.saves.has_vanished(Area::Facts, &path) {
                        context.saves.end(Area::Facts, &path);
                    }
                    let slot = Slot::new(refusal, Close::Unseen);
                    self.insert(&path, slot, context);
                }
                Classified::Entry(_) | Classified::Ignored => {}
            }
        }
        Ok(names.entries.len())
    }

    /// Called when the wait for `path` has run out.
    pub(super) fn expire(&mut self, path: &str, context: &mut Context<impl Source>) {
        if let Some(Slot::Refused(Refusal::Unlistable)) = self.catalog.get(path).map(SlotCell::get)
        {
            context.saves.end(Area::Facts, path);
            self.remove(path, context);
            self.reader.unlisted.insert(path);
        }
        self.forget(path, None, &mut context.log);
    }

    fn insert(&mut self, path: &str, slot: Slot, context: &mut Context<impl Source>) {
        self.catalog.insert(path, SlotCell::new(slot));
        self.log_twins(path, context);
    }

    fn remove(&mut self, path: &str, context: &mut Context<impl Source>) -> bool {
        if self.catalog.get(path).is_none() {
            return false;
        }
        self.log_twins(path, context);
        self.catalog.remove(path);
        self.reader.problems.remove(path);
        self.reader.tracing.found.remove(path);
        context.log.add(path);
        true
    }

    fn remove_tree(&mut self, folder: &str, context: &mut Context<impl Source>) {
        self.catalog.remove_beneath(folder, |twin| context.log.add(twin));
        let prefix = catalog::prefix(folder);
        self.reader.problems.retain(|path, _| !path.starts_with(&prefix));
        self.reader.tracing.found.retain(|path, _| !path.starts_with(&prefix));
        self.reader.unlisted.remove_tree(folder);
        context.saves.end_writes_beneath(folder);
        context.source.unwatch(folder);
        context.log.add(folder);
    }

    /// A name that comes or goes decides whether its twin in another case is served.
    fn log_twins(&self, path: &str, context: &mut Context<impl Source>) {
        let topic = Topic::of_file(path);
        if self.catalog.twin(path, &topic).is_some() {
            self.catalog.paths_of(&topic).for_each(|twin| context.log.add(twin));
        }
    }
}
