//! Saves that have begun and not ended, and the one queue of deadlines for all waiting.
//!
//! A file with no entry here is at rest. A close, a rename into place or a finished read ends its
//! entry; [`Stage`] says what else moves it on.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use doss_gate::catalog;

use super::Pending;
use crate::vault::save::{QUIET, Read, SETTLE};
use crate::vault::watch::Change;

/// A file that vanishes may be about to be written anew. The wait for that is shorter than
/// [`SETTLE`], so that a real deletion reaches open descriptors within 100 ms.
const REAPPEAR: Duration = Duration::from_millis(60);
/// How long after a passing failure, such as a lack of descriptors, a path is tried again.
const RETRY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Area {
    /// Paths are relative to the root.
    Control,
    /// Paths are relative to `self/`.
    Facts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// Removed or renamed away. Readers wait; at the deadline it is deleted.
    Vanished,
    /// It has a name and no bytes. Readers wait; at the deadline it is at rest, as a new hard link
    /// is.
    Created,
    /// Written to and not closed. Readers wait; at the deadline it is `Stalled`.
    Writing,
    /// Found busy, though no event said so. Readers wait; at the deadline it is `Unavailable`.
    Busy,
    /// No lease, no close seen, and changed within [`QUIET`]. Readers wait; at the deadline it is
    /// `Unavailable`.
    Recent,
    /// Nobody waits. It is withheld until it is closed, or read under a lease.
    Stalled,
    /// Nobody waits. It is withheld until a read finds it finished.
    Unavailable,
}

/// Whether the events showed the last writer of a file finishing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Close {
    Seen,
    #[default]
    Unseen,
}

struct Save {
    stage: Stage,
    deadline: Option<Instant>,
}

#[derive(Default)]
pub struct Saves {
    /// By [`Area`].
    open: [BTreeMap<Box<str>, Save>; 2],
    deadlines: BTreeSet<(Instant, Area, Box<str>)>,
    /// When to ask again about something that ends without an event.
    recheck: Option<Instant>,
}

impl Saves {
    pub fn note(&mut self, area: Area, path: &str, change: Change, now: Instant) {
        let (stage, wait) = match (change, self.stage(area, path)) {
            (Change::Closed | Change::MovedIn, _) => return self.end(area, path),
            (Change::Touched, _) | (Change::Written, Some(Stage::Writing | Stage::Stalled)) => {
                return;
            }
            (Change::Written, _) => (Stage::Writing, SETTLE),
            (Change::Created, _) => (Stage::Created, SETTLE),
            (Change::Removed, _) => (Stage::Vanished, REAPPEAR),
            (Change::RenamedToBackup, _) => (Stage::Vanished, SETTLE),
        };
        self.set(area, path, stage, Some(now + wait));
    }

    /// Decides whether `read` is a finished save, and has readers wait if it is not. Once they have
    /// waited long enough, the answer is [`Read::BeingWritten`].
    pub fn require_finished(
        &mut self,
        (area, path): (Area, &str),
        read: Read,
        close: Close,
        now: Instant,
    ) -> Result<Read, Pending> {
        let stage = self.stage(area, path);
        let is_open = matches!(stage, Some(Stage::Created | Stage::Writing | Stage::Stalled));
        match &read {
            Read::BeingWritten => self.wait_for_writer(area, path, now)?,
            // A new file has a name a moment before its writer has it open.
            Read::Whole(it) if stage == Some(Stage::Created) && it.bytes.is_empty() => {
                self.wait_for(area, path, now)?;
            }
            Read::Unproven { .. } if is_open => self.wait_for(area, path, now)?,
            Read::Unproven { age, .. } if close == Close::Unseen && *age < QUIET => {
                self.wait_for_quiet(area, path, now, QUIET - *age)?;
            }
            // A failed read says nothing about the save.
            Read::Refused(_) => return Ok(read),
            Read::Whole(_) | Read::Unproven { .. } | Read::Missing => {
                self.end(area, path);
                return Ok(read);
            }
        }
        Ok(Read::BeingWritten)
    }

    /// Has readers wait for `path`. Succeeds once they have waited long enough.
    pub fn wait_for(&mut self, area: Area, path: &str, now: Instant) -> Result<(), Pending> {
        match self.stage(area, path) {
            Some(Stage::Stalled | Stage::Unavailable) => return Ok(()),
            Some(_) => {}
            None => self.set(area, path, Stage::Busy, Some(now + SETTLE)),
        }
        Err(Pending::Save)
    }

    /// The kernel still counts a writer for a moment after it has announced the close, and no event
    /// follows. So a busy file is asked about again, after pauses that double.
    fn wait_for_writer(&mut self, area: Area, path: &str, now: Instant) -> Result<(), Pending> {
        let waited = self.wait_for(area, path, now);
        if let Some(Save { stage: Stage::Busy, deadline: Some(deadline) }) =
            self.open[area as usize].get(path)
        {
            let so_far = SETTLE.saturating_sub(deadline.saturating_duration_since(now));
            self.recheck_at(now + so_far.max(Duration::from_micros(500)));
        }
        waited
    }

    fn wait_for_quiet(
        &mut self,
        area: Area,
        path: &str,
        now: Instant,
        left: Duration,
    ) -> Result<(), Pending> {
        let quiet = now + left;
        match self.stage(area, path) {
            // `now` is older than the read, so a wait can end just before the file is quiet.
            Some(Stage::Unavailable) if left > SETTLE => {
                self.set(area, path, Stage::Unavailable, Some(quiet));
                return Ok(());
            }
            Some(Stage::Recent) => {}
            _ => self.set(area, path, Stage::Recent, Some(quiet)),
        }
        Err(Pending::Work)
    }

    /// Has [`Self::expire`] yield `path` shortly.
    pub fn retry(&mut self, area: Area, path: &str, now: Instant) {
        let save = self.open[area as usize].get(path);
        if save.is_none_or(|save| save.stage == Stage::Unavailable && save.deadline.is_none()) {
            self.set(area, path, Stage::Unavailable, Some(now + RETRY));
        }
    }

    /// Has those who wait ask again at `moment`, or sooner.
    pub fn recheck_at(&mut self, moment: Instant) {
        self.recheck = Some(self.recheck.map_or(moment, |earlier| earlier.min(moment)));
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|(at, ..)| *at).into_iter().chain(self.recheck).min()
    }

    /// Moves on the saves whose deadline has passed, and returns their paths.
    pub fn expire(&mut self, now: Instant) -> Vec<(Area, Box<str>)> {
        self.recheck.take_if(|at| *at <= now);
        let mut expired = Vec::new();
        while let Some((_, area, path)) = self.deadlines.first().filter(|it| it.0 <= now).cloned() {
            match self.stage(area, &path) {
                Some(Stage::Vanished | Stage::Created) | None => self.end(area, &path),
                Some(Stage::Writing | Stage::Stalled) => {
                    self.set(area, &path, Stage::Stalled, None)
                }
                Some(Stage::Busy | Stage::Recent | Stage::Unavailable) => {
                    self.set(area, &path, Stage::Unavailable, None);
                }
            }
            expired.push((area, path));
        }
        expired
    }

    pub fn end(&mut self, area: Area, path: &str) {
        if let Some((path, Save { deadline: Some(at), .. })) =
            self.open[area as usize].remove_entry(path)
        {
            self.deadlines.remove(&(at, area, path));
        }
    }

    /// Ends the saves of facts that are no longer at these paths, their folder having gone.
    pub fn end_writes_beneath(&mut self, folder: &str) {
        let writes = self.beneath(Area::Facts, folder).filter(|(_, it)| *it != Stage::Vanished);
        for path in Vec::from_iter(writes.map(|(path, _)| path.to_owned())) {
            self.end(Area::Facts, &path);
        }
    }

    pub fn is_open(&self, area: Area, path: &str) -> bool {
        self.stage(area, path).is_some()
    }

    pub fn has_vanished(&self, area: Area, path: &str) -> bool {
        self.stage(area, path) == Some(Stage::Vanished)
    }

    pub fn vanished_beneath(&self, area: Area, folder: &str) -> impl Iterator<Item = &str> {
        self.beneath(area, folder).filter(|(_, it)| *it == Stage::Vanished).map(|(path, _)| path)
    }

    fn beneath(&self, area: Area, folder: &str) -> impl Iterator<Item = (&str, Stage)> + use<'_> {
        let beneath = catalog::starting_with(&self.open[area as usize], catalog::prefix(folder));
        beneath.map(|(path, save)| (path, save.stage))
    }

    fn stage(&self, area: Area, path: &str) -> Option<Stage> {
        self.open[area as usize].get(path).map(|save| save.stage)
    }

    fn set(&mut self, area: Area, path: &str, stage: Stage, deadline: Option<Instant>) {
        self.end(area, path);
        self.deadlines.extend(deadline.map(|at| (at, area, path.into())));
        self.open[area as usize].insert(path.into(), Save { stage, deadline });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vault::folder::Contents;

    /// Whether readers go on waiting for a file that has this age when their first wait ends.
    fn waits_on(age: Duration) -> bool {
        let (mut saves, start) = (Saves::default(), Instant::now());
        let ask = |saves: &mut Saves, age, now| {
            let read =
                Read::Unproven { contents: Contents { bytes: vec![b'a'], stamp: 0.into() }, age };
            saves.require_finished((Area::Facts, "a.md"), read, Close::Unseen, now).is_err()
        };
        assert!(ask(&mut saves, Duration::ZERO, start));
        saves.expire(start + QUIET);
        ask(&mut saves, age, start + QUIET)
    }

    #[test]
    fn a_file_that_is_nearly_quiet_is_waited_for_and_one_that_keeps_changing_is_not() {
        assert!(waits_on(QUIET - Duration::from_millis(1)));
        assert!(!waits_on(Duration::from_millis(1)));
    }

    #[test]
    fn an_empty_file_is_waited_for_only_while_it_is_new() {
        let waits = |(change, bytes): (Change, &[u8])| {
            let (mut saves, now) = (Saves::default(), Instant::now());
            saves.note(Area::Facts, "a.md", change, now);
            let read = Read::Whole(Contents { bytes: bytes.into(), stamp: 0.into() });
            saves.require_finished((Area::Facts, "a.md"), read, Close::Unseen, now).is_err()
        };
        let cases = [(Change::Created, &b""[..]), (Change::Created, b"a"), (Change::Written, b"")];
        assert_eq!(cases.map(waits), [true, false, false]);
    }

    #[test]
    fn a_retry_is_due_shortly_and_does_not_end_a_stalled_write() {
        let (mut saves, start) = (Saves::default(), Instant::now());
        saves.note(Area::Facts, "a.md", Change::Written, start);
        saves.expire(start + SETTLE);
        ["a.md", "b.md"].into_iter().for_each(|it| saves.retry(Area::Facts, it, start + SETTLE));
        assert_eq!(saves.next_deadline(), Some(start + SETTLE + RETRY));
        let contents = Contents { bytes: vec![b'a'], stamp: 0.into() };
        let quiet = Read::Unproven { contents, age: QUIET };
        let read = saves.require_finished((Area::Facts, "a.md"), quiet, Close::Seen, start + QUIET);
        assert!(matches!(read, Ok(Read::BeingWritten)));
    }

    #[test]
    fn when_a_folder_goes_its_writes_end_and_what_had_vanished_is_still_waited_for() {
        let (mut saves, now) = (Saves::default(), Instant::now());
        let begun = [("a/b", Change::Written), ("a/c", Change::Removed), ("d", Change::Written)];
        begun.into_iter().for_each(|(path, change)| saves.note(Area::Facts, path, change, now));
        saves.end_writes_beneath("a");
        assert_eq!(begun.map(|(path, _)| saves.is_open(Area::Facts, path)), [false, true, true]);
    }
}
