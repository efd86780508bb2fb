//! The index of `self/`: every name, and a summary of each fact that somebody has asked about.
//!
//! It holds no text. An event only forgets a summary; the file is read when it is next needed.

use std::cell::Cell;
use std::collections::HashMap;
use std::time::Instant;

use parking_lot::Mutex;

use super::changes::{ChangeLog, Parts};
use super::saves::{self, Saves, Unsettled};
use crate::disclosure::catalog::{self, Catalog};
use crate::disclosure::diagnostic::{Code, Diagnostic};
use crate::disclosure::fact::{self, Fact, Summary};
use crate::disclosure::gate::{Disclosed, Gate, Offer, Verdict};
use crate::disclosure::names::Refusal;
use crate::disclosure::policy::Level;
use crate::disclosure::reading::ReadOptions;
use crate::disclosure::topic::Topic;
use crate::vault::FACTS;
use crate::vault::folder::{Failure, Folder, Kind, Stamp};
use crate::vault::save::Read;
use crate::vault::walk::{self, Classified, Listing};
use crate::vault::watch::{Change, WatchTarget, Watcher};

#[derive(Clone, Copy)]
pub enum Slot {
    Unread,
    Refused(Refusal),
    Read(Stamp, Result<Summary, Code>),
}

pub struct Facts {
    pub catalog: Catalog<Cell<Slot>>,
    files: Files,
}

/// What reading a file needs and changes, apart from the catalog that the gate is looking at.
struct Files {
    folder: Folder,
    /// Those that every summary was made under.
    options: ReadOptions,
    saves: Saves,
    /// Why each fact that was read and withheld is.
    problems: HashMap<Box<str>, Vec<Diagnostic>>,
    looked_at: Parts,
    /// The fact that was read last, so that an open need not read it twice.
    latest: Option<Fact>,
}

impl Facts {
    pub fn scan(folder: Folder, watcher: &mut Watcher) -> Result<Self, Diagnostic> {
        let entries = watched_walk(&folder, "", watcher)?.entries;
        let catalog = entries.into_iter().map(|(path, refusal)| (path, slot(refusal))).collect();
        let (options, saves, problems, looked_at) = Default::default();
        Ok(Self {
            catalog,
            files: Files { folder, options, saves, problems, looked_at, latest: None },
        })
    }

    pub fn apply(
        &mut self,
        (folder, name): (&str, &[u8]),
        (change, is_folder): (Change, bool),
        watcher: &mut Watcher,
        log: &mut ChangeLog,
    ) -> Result<(), Diagnostic> {
        let path = catalog::prefix(folder) + &String::from_utf8_lossy(name);
        if !is_folder && matches!(change, Change::Written | Change::Closed | Change::Touched) {
            if self.catalog.get(&path).is_some() {
                self.files.saves.note(&path, change);
                if change != Change::Written {
                    self.forget(&path, log);
                }
            }
            return Ok(());
        }
        let was_known = self.remove(&path, log);
        if is_folder {
            let beneath = self.catalog.beneath(&path).map(|(path, _)| path.to_owned());
            for path in Vec::from_iter(beneath) {
                self.remove(&path, log);
            }
            self.files.saves.end_writes_beneath(&path);
            watcher.forget_facts(&path);
        }
        if matches!(change, Change::Removed | Change::Parked) {
            if was_known {
                self.files.saves.note(&path, change);
            }
            return Ok(());
        }
        // What is there now may be newer than the event. Then more events follow.
        let kind = match self.files.folder.kind(&path) {
            _ if is_folder => Kind::Folder,
            Ok(Kind::Special) => Kind::Special,
            _ => Kind::File,
        };
        let entries = match walk::classify(folder, name, kind) {
            Classified::Ignored => return Ok(()),
            Classified::Entry(refusal) => {
                self.files.saves.note(&path, change);
                vec![(path.into(), refusal)]
            }
            Classified::Folder => match self.files.folder.folder(&path) {
                Ok(opened) => watched_walk(&opened, &path, watcher)?.entries,
                Err(Failure::Missing) => Vec::new(),
                Err(_) => vec![(path.into(), Some(Refusal::Unlistable))],
            },
        };
        for (path, refusal) in entries {
            if self.files.saves.has_vanished(&path) {
                self.files.saves.end(&path);
            }
            self.catalog.insert(&path, slot(refusal));
            self.note_topic(&path, log);
        }
        Ok(())
    }

    fn remove(&mut self, path: &str, log: &mut ChangeLog) -> bool {
        let was_known = self.catalog.remove(path).is_some();
        if was_known {
            self.files.problems.remove(path);
            self.note_topic(path, log);
        }
        was_known
    }

    /// A name that comes or goes also decides whether its twin in another case is served.
    fn note_topic(&self, path: &str, log: &mut ChangeLog) {
        log.add(path);
        self.catalog.paths_of(&Topic::of_file(path)).for_each(|twin| log.add(twin));
    }

    /// Has the file at `path` read again when it is next needed.
    pub fn forget(&mut self, path: &str, log: &mut ChangeLog) {
        if let Some(slot) =
            self.catalog.get(path).filter(|slot| matches!(slot.get(), Slot::Read(..)))
        {
            slot.set(Slot::Unread);
        }
        log.add(path);
    }

    pub fn expire_saves(&mut self, log: &mut ChangeLog) {
        for path in self.files.saves.expire() {
            self.forget(&path, log);
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.files.saves.soonest()
    }

    pub fn take_looked_at(&mut self) -> Parts {
        std::mem::take(&mut self.files.looked_at)
    }

    /// Forgets every summary if the gate's policy reads facts another way.
    fn follow(&mut self, gate: &Gate) {
        if self.files.options != gate.policy().reading {
            (self.files.options, self.files.latest) = (gate.policy().reading.clone(), None);
            let read = self.catalog.iter().filter(|(_, slot)| matches!(slot.get(), Slot::Read(..)));
            read.for_each(|(_, slot)| slot.set(Slot::Unread));
        }
    }

    /// Judges by the last finished save. While a new one is being written, that is the old one.
    pub fn judge(
        &mut self,
        gate: &Gate,
        path: &str,
        log: &mut ChangeLog,
    ) -> Result<Verdict, Unsettled> {
        self.follow(gate);
        match self.catalog.get(path) {
            Some(slot) => gate.judge(&self.catalog, path, || self.files.summary(path, slot, log)),
            None if self.files.saves.has_vanished(path) && is_granted(gate, path) => Err(Unsettled),
            None => Ok(Verdict::Denied),
        }
    }

    /// Judges each entry beneath `folder`, in order, until `each` returns false.
    pub fn judge_beneath(
        &mut self,
        gate: &Gate,
        folder: &str,
        log: &mut ChangeLog,
        mut each: impl FnMut(&str, Result<Verdict, Unsettled>) -> bool,
    ) {
        self.follow(gate);
        if !gate.may_reach(folder) {
            return;
        }
        for (path, slot) in self.catalog.beneath(folder) {
            if !each(path, gate.judge(&self.catalog, path, || self.files.summary(path, slot, log)))
            {
                return;
            }
        }
        if let Some(path) = self.vanished_beneath(gate, folder).next() {
            each(path, Err(Unsettled));
        }
    }

    /// Granted files that are gone but may be back in a moment.
    pub fn vanished_beneath(&self, gate: &Gate, folder: &str) -> impl Iterator<Item = &str> {
        self.files.saves.vanished_beneath(folder).filter(|path| is_granted(gate, path))
    }

    /// Before an open: forgets the summary if a save is under way, or one raised no event.
    pub fn doubt(&mut self, path: &str, log: &mut ChangeLog) {
        let Some(Slot::Read(stamp, _)) = self.catalog.get(path).map(Cell::get) else { return };
        if self.files.saves.is_open(path) || self.files.folder.stamp(path) != Some(stamp) {
            self.forget(path, log);
        }
    }

    /// The offered text, unless the file at `path` no longer holds it.
    pub fn redeem(&mut self, path: &str, offer: Offer) -> Option<Disclosed> {
        self.files.latest.take().and_then(|fact| offer.redeem(&fact)).or_else(|| {
            // No lease is needed: only the version that was seen whole will match the offer.
            let contents = self.files.folder.read_listed(path, fact::MAX_BYTES).ok()?;
            offer.redeem_from_end(&contents.bytes).or_else(|| {
                offer.redeem(&Fact::parse(path, &contents.bytes, &self.files.options).ok()?)
            })
        })
    }

    /// Why the file at `path` was withheld for what it is or holds.
    pub fn problems(&self, path: &str) -> Vec<Diagnostic> {
        let from_root = format!("{FACTS}/{path}");
        match self.catalog.get(path).map(Cell::get) {
            Some(Slot::Refused(refusal)) => refusal.diagnostic(&from_root).into(),
            _ => self.files.problems.get(path).cloned().unwrap_or_default(),
        }
    }

    /// Reads on all cores those of `paths` that are granted and unread.
    pub fn preload(&mut self, gate: &Gate, paths: &[Box<str>]) {
        self.follow(gate);
        let options = &gate.policy().reading;
        let is_unread = |path: &&str| {
            self.catalog.get(path).is_some_and(|slot| matches!(slot.get(), Slot::Unread))
                && !self.files.saves.is_open(path)
        };
        let unread = paths.iter().map(|path| &**path).filter(is_unread);
        let mut read: Vec<_> = unread.map(|path| (path, None)).collect();
        walk::for_each_file(&self.files.folder, &mut read, |folder, name, path, read| {
            let folder = folder.ok().filter(|_| is_granted(gate, path));
            // Anything in doubt is left unread, for `summary` to wait for or explain.
            let (contents, unproven) =
                match folder.map(|it| it.read_listed_save(name, fact::MAX_BYTES)) {
                    Some(Read::Whole(contents)) => (contents, false),
                    Some(Read::Unproven { contents, .. }) => (contents, true),
                    _ => return,
                };
            let fact = Fact::parse(path, &contents.bytes, options).ok();
            *read = fact.map(|fact| (Slot::Read(contents.stamp, Ok(fact.summary)), unproven));
        });
        for (path, read) in read {
            if let Some((slot, (read, writers))) = self.catalog.get(path).zip(read) {
                slot.set(read);
                self.files.note_read(writers);
            }
        }
    }
}

impl Files {
    fn summary(
        &mut self,
        path: &str,
        slot: &Cell<Slot>,
        log: &mut ChangeLog,
    ) -> Result<Result<Summary, Code>, Unsettled> {
        match slot.get() {
            Slot::Read(_, summary) => return Ok(summary),
            Slot::Refused(refusal) => return Ok(Err(refusal.diagnostic(path).code)),
            Slot::Unread => {}
        }
        let from_root = format!("{FACTS}/{path}");
        let read = self.folder.read_listed_save(path, fact::MAX_BYTES);
        let (contents, unproven) = match self.saves.finished(path, read) {
            Some((Ok(contents), unproven)) => (contents, unproven),
            // The event that it is gone is on its way.
            None | Some((Err(Failure::Missing), _)) => {
                self.saves.wait_for(path)?;
                return Ok(Err(self.withhold(path, saves::still_open(&from_root).into())));
            }
            // Not remembered: the cause may pass without an event, as a lack of descriptors does.
            Some((Err(failure), _)) => {
                return Ok(Err(self.withhold(path, failure.diagnostic(&from_root).into())));
            }
        };
        self.note_read(unproven);
        self.saves.end(path);
        if self.problems.remove(path).is_some() {
            log.add(path);
        }
        let summary = match Fact::parse(&from_root, &contents.bytes, &self.options) {
            Ok(fact) => Ok(self.latest.insert(fact).summary),
            Err(problems) => Err(self.withhold(path, problems)),
        };
        slot.set(Slot::Read(contents.stamp, summary));
        Ok(summary)
    }

    fn withhold(&mut self, path: &str, problems: Vec<Diagnostic>) -> Code {
        let code = problems.first().map_or(Code::Read, |problem| problem.code);
        self.problems.insert(path.into(), problems);
        code
    }

    fn note_read(&mut self, unproven: bool) {
        self.looked_at.facts = true;
        // Without a lease, only the events that follow can tell that a write had begun.
        self.looked_at.rest |= unproven;
    }
}

fn slot(refusal: Option<Refusal>) -> Cell<Slot> {
    Cell::new(refusal.map_or(Slot::Unread, Slot::Refused))
}

fn is_granted(gate: &Gate, path: &str) -> bool {
    gate.level(&Topic::of_file(path)) > Level::No
}

fn watched_walk(folder: &Folder, path: &str, watcher: &mut Watcher) -> Result<Listing, Diagnostic> {
    let shared = Mutex::new((watcher, None));
    let listing = walk::walk(folder, path, &|path, folder| {
        let (watcher, failure) = &mut *shared.lock();
        if let Err(problem) = watcher.watch(WatchTarget::Facts(path.into()), folder) {
            *failure = Some(problem);
        }
    });
    shared.into_inner().1.map_or(Ok(listing), Err)
}
