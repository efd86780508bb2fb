//! Reads the whole record back, in bounded memory: every device's files, and the journal.

use std::fs::File;
use std::num::NonZero;
use std::ops::Range;

use anyhow::{Context, Result, anyhow, ensure};
use lru::LruCache;
use rustix::fs::OFlags;

use super::lines::{self, Lines};
use super::settle::Progress;
use super::{Entry, FOLDER, JOURNAL, JOURNALS, Lock, MOVING, files, validate};
use crate::vault::folder::{Failure, Folder};
use crate::vault::{Vault, devices};

/// How many lines are put in order at a time, at 16 bytes each. More take further passes.
const WINDOW: usize = 1 << 20;
const OPEN_FILES: NonZero<usize> = NonZero::new(64).expect("not zero");

/// The records that there were at one moment. It holds no lock, so a slow reader delays no sync.
pub struct Snapshot {
    root: Folder,
    sources: Vec<Source>,
}

struct Source {
    path: String,
    device: String,
    /// A journal is held open, since it may be moved at any time. The other files only grow.
    journal: Option<File>,
    bytes: Range<u64>,
    /// Where its offsets start, were all the sources one file.
    base: u64,
}

/// A line's time in microseconds, and its position among all the sources.
type Key = (i64, u64);

impl Snapshot {
    pub fn take(vault: &Vault) -> Result<Self> {
        let root = vault.root()?;
        // A vault that cannot be written to is read as it is.
        let _ = super::spares::restore(&root);
        // Without the lock a record could slip from the journal into a file already measured.
        // Where it cannot be had, as in a read-only vault, nothing is being moved either.
        let _lock = root.stat(JOURNALS).ok().and_then(|_| Lock::take(&root).ok());
        let this_device = devices::known_id(vault.path(), &root).unwrap_or("local".into());
        let (moving, journal) = (open(&root, MOVING)?, open(&root, JOURNAL)?);
        let progress = moving.as_ref().map(|moving| Progress::of(&root, &this_device, moving));
        let Progress { arrived, torn } = progress.unwrap_or(Ok(Progress::NONE))?;

        let (mut sources, mut next_base) = (Vec::new(), 0);
        let mut add = |path: &str, device: &str, journal, bytes: Range<u64>| {
            let base = next_base;
            next_base += bytes.end;
            sources.push(Source { path: path.into(), device: device.into(), journal, bytes, base });
        };
        for path in files::paths(&root).map_err(|failure| unreadable(FOLDER, &failure))? {
            let Some((device, _)) = files::device_and_part(&path) else { continue };
            let len = match &torn {
                Some((torn, len)) if *torn == path => *len,
                _ => root.stat(&path).map_or(0, |stat| stat.st_size as u64),
            };
            add(&path, device, None, 0..len);
        }
        for (path, file, start) in [(MOVING, moving, arrived), (JOURNAL, journal, 0)] {
            let Some(file) = file else { continue };
            let len = file.metadata()?.len();
            add(path, &this_device, Some(file), start..len);
        }
        Ok(Self { root, sources })
    }

    /// Visits every record, in no particular order, and a room's once for each listener. Fails at a
    /// bad line.
    pub fn each(&self, mut visit: impl FnMut(&Entry)) -> Result<()> {
        self.each_with_key(|entry, _| visit(entry))
    }

    /// Picks the records that are `wanted`, to be visited oldest first. It has asked about every
    /// record when it returns, and may ask again.
    pub fn select<F: FnMut(&Entry) -> bool>(&self, wanted: F) -> Result<Selection<'_, F>> {
        self.select_in_windows(WINDOW, wanted)
    }

    fn select_in_windows<F: FnMut(&Entry) -> bool>(
        &self,
        window: usize,
        wanted: F,
    ) -> Result<Selection<'_, F>> {
        let mut selection =
            Selection { snapshot: self, wanted, window, keys: Vec::new(), has_more: false };
        selection.advance()?;
        Ok(selection)
    }

    fn each_with_key(&self, mut visit: impl FnMut(&Entry, Key)) -> Result<()> {
        for source in &self.sources {
            let Some(file) = self.open(source)? else { continue };
            let mut lines = Lines::between(&file, source.bytes.start, source.bytes.end);
            for number in 1.. {
                let position = source.base + lines.end;
                let line = lines.next().with_context(|| format!("cannot read {}", source.path))?;
                let Some(line) = line.map(<[u8]>::trim_ascii) else { break };
                match Entry::parse(&source.device, line) {
                    Ok(entry) => {
                        entry.each_listener(|entry| {
                            visit(entry, (entry.instant.as_microsecond(), position));
                            None::<()>
                        });
                    }
                    // The reader of a journal line that was cut short never got the fact.
                    Err(_) if line.is_empty() || source.journal.is_some() => {}
                    Err(why) => {
                        return Err(anyhow!("{}", validate::bad_line(&source.path, number, why)));
                    }
                }
            }
        }
        Ok(())
    }

    fn open(&self, source: &Source) -> Result<Option<File>> {
        match &source.journal {
            Some(journal) => Ok(Some(journal.try_clone()?)),
            None => open(&self.root, &source.path),
        }
    }
}

pub struct Selection<'s, F> {
    snapshot: &'s Snapshot,
    wanted: F,
    window: usize,
    /// The oldest of those that are left, in order.
    keys: Vec<Key>,
    has_more: bool,
}

impl<F: FnMut(&Entry) -> bool> Selection<'_, F> {
    /// Ends early if `visit` returns `Some`, and returns that.
    pub fn in_order<T>(mut self, mut visit: impl FnMut(&Entry) -> Option<T>) -> Result<Option<T>> {
        let sources = &self.snapshot.sources;
        let (mut files, mut line) = (LruCache::new(OPEN_FILES), Vec::new());
        loop {
            for &(time, position) in &self.keys {
                let index = sources.partition_point(|source| source.base <= position) - 1;
                let source = &sources[index];
                let changed = || format!("{} changed while it was read — try again", source.path);
                let file = files.try_get_or_insert(index, || self.snapshot.open(source))?;
                let bytes = position - source.base..source.bytes.end;
                lines::read_first(file.as_ref().with_context(changed)?, bytes, &mut line)?;
                let entry = Entry::parse(&source.device, line.trim_ascii()).ok();
                let entry = entry.with_context(changed)?;
                ensure!(entry.instant.as_microsecond() == time, changed());
                let mut was_wanted = false;
                let reason = entry.each_listener(|entry| {
                    let is_wanted = (self.wanted)(entry);
                    was_wanted |= is_wanted;
                    is_wanted.then(|| visit(entry))?
                });
                ensure!(was_wanted, changed());
                if reason.is_some() {
                    return Ok(reason);
                }
            }
            if !self.has_more {
                return Ok(None);
            }
            self.advance()?;
        }
    }

    /// Replaces `keys` with the ones that follow them.
    fn advance(&mut self) -> Result<()> {
        let (after, mut last, mut previous) = (self.keys.last().copied(), None, None);
        self.keys.clear();
        self.snapshot.each_with_key(|entry, key| {
            if !(self.wanted)(entry) || Some(key) <= after || last.is_some_and(|last| key > last) {
                return;
            }
            // A room's listeners share their line's key.
            if previous.replace(key) == Some(key) {
                return;
            }
            self.keys.push(key);
            if self.keys.len() > self.window + self.window / 4 {
                last = Some(*self.keys.select_nth_unstable(self.window - 1).1);
                self.keys.truncate(self.window);
            }
        })?;
        self.keys.sort_unstable();
        self.has_more = last.is_some();
        Ok(())
    }
}

fn open(root: &Folder, path: &str) -> Result<Option<File>> {
    match root.open(path, OFlags::RDONLY) {
        Ok(file) => Ok(Some(file)),
        Err(Failure::Missing) => Ok(None),
        Err(failure) => Err(unreadable(path, &failure)),
    }
}

fn unreadable(path: &str, failure: &Failure) -> anyhow::Error {
    anyhow!("{}", failure.diagnostic(path))
}

#[cfg(test)]
mod tests {
    use super::super::fixture::{Fixture, line};
    use super::super::settle;
    use super::*;

    fn notes(selection: Selection<impl FnMut(&Entry) -> bool>) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        selection.in_order(|entry| {
            notes.push(entry.note.clone());
            None::<()>
        })?;
        Ok(notes)
    }

    #[test]
    fn lines_come_oldest_first_and_then_as_written_whatever_the_window() {
        let (vault, mut random) = (Fixture::new(), fastrand::Rng::with_seed(1));
        let mut expected = Vec::new();
        for path in ["ledger/a.log", "ledger/a.part-0002.log", "ledger/b.log", JOURNAL] {
            let mut text = String::new();
            for _ in 0..40 {
                let padding = "x".repeat(random.usize(..2000));
                let (second, note) = (random.i64(0..30), format!("{}{padding}", expected.len()));
                text += &(line(second, &note) + ["", "\r\n"][random.usize(..2)]);
                expected.push((second, note));
            }
            vault.write(path, text.trim_end());
            vault.write("ledger/a0.log", "");
        }
        expected.sort_by_key(|(second, _)| *second);
        expected.retain(|(second, _)| second % 5 != 0);
        let snapshot = Snapshot::take(&vault.vault).expect("a snapshot");
        for window in [1, 7, 100, WINDOW] {
            let selection =
                snapshot.select_in_windows(window, |it| it.instant.as_second() % 5 != 0);
            let notes = notes(selection.expect("selected")).expect("read");
            assert!(notes.iter().eq(expected.iter().map(|(_, note)| note)), "{window}");
        }
    }

    #[test]
    fn a_snapshot_outlasts_a_move_of_the_journal_and_notices_a_rewrite() {
        let vault = Fixture::new();
        vault.write("ledger/here.log", &line(1, "one"));
        vault.write(JOURNAL, &line(2, "two"));
        let snapshot = Snapshot::take(&vault.vault).expect("a snapshot");
        let select = || snapshot.select(|_| true).expect("selected");
        settle(&vault.vault).expect("moved");
        assert_eq!(notes(select()).expect("read"), ["one", "two"]);
        let selection = select();
        vault.write("ledger/here.log", &line(3, "new"));
        assert!(notes(selection).is_err_and(|error| error.to_string().contains("try again")));
    }
}
