//! Saves that have begun and not ended, and how long readers wait for each.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::disclosure::catalog;
use crate::disclosure::diagnostic::{Code, Diagnostic};
use crate::vault::folder::{Contents, Failure};
use crate::vault::save::Read;
use crate::vault::watch::Change;

/// How long a reader waits for a save.
pub const SETTLE: Duration = Duration::from_millis(250);
/// A file that vanishes may be about to be written anew. The wait for that is shorter, so that a
/// real deletion reaches open descriptors within 100 ms.
const REAPPEAR: Duration = Duration::from_millis(60);

/// Something that the answer depends on is in the middle of a change. Ask again shortly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unsettled;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Vanished,
    /// No byte was written yet, and none may follow: it may be a new hard link.
    Created,
    Writing,
}

struct Save {
    stage: Stage,
    /// Nothing once it has passed.
    deadline: Option<Instant>,
}

#[derive(Default)]
pub struct Saves {
    open: BTreeMap<Box<str>, Save>,
    /// No deadline is earlier.
    soonest: Option<Instant>,
}

impl Saves {
    pub fn note(&mut self, path: &str, change: Change) {
        match (change, self.open.get_mut(path)) {
            (Change::Touched, _) => {}
            (Change::Closed | Change::MovedIn, _) => self.end(path),
            (Change::Written, Some(save)) => save.stage = Stage::Writing,
            (Change::Written, None) => self.begin(path, Stage::Writing, SETTLE),
            (Change::Created, _) => self.begin(path, Stage::Created, SETTLE),
            (Change::Removed, _) => self.begin(path, Stage::Vanished, REAPPEAR),
            (Change::Parked, _) => self.begin(path, Stage::Vanished, SETTLE),
        }
    }

    pub fn end(&mut self, path: &str) {
        self.open.remove(path);
    }

    /// Ends the saves of files that are no longer at these paths, their folder having gone.
    pub fn end_writes_beneath(&mut self, folder: &str) {
        let beneath = catalog::starting_with(&self.open, catalog::prefix(folder));
        let writes = beneath.filter(|(_, save)| save.stage != Stage::Vanished);
        for path in Vec::from_iter(writes.map(|(path, _)| path.to_owned())) {
            self.end(&path);
        }
    }

    fn begin(&mut self, path: &str, stage: Stage, wait: Duration) {
        let deadline = Instant::now() + wait;
        self.soonest = Some(self.soonest.map_or(deadline, |soonest| soonest.min(deadline)));
        self.open.insert(path.into(), Save { stage, deadline: Some(deadline) });
    }

    pub fn is_open(&self, path: &str) -> bool {
        self.open.contains_key(path)
    }

    pub fn has_vanished(&self, path: &str) -> bool {
        self.open.get(path).is_some_and(|save| save.stage == Stage::Vanished)
    }

    pub fn vanished_beneath(&self, folder: &str) -> impl Iterator<Item = &str> {
        let beneath = catalog::starting_with(&self.open, catalog::prefix(folder));
        beneath.filter(|(_, save)| save.stage == Stage::Vanished).map(|(path, _)| path)
    }

    pub fn is_awaited_beneath(&self, folder: &str) -> bool {
        catalog::starting_with(&self.open, catalog::prefix(folder))
            .any(|(_, save)| save.deadline.is_some())
    }

    /// The finished save in `read`, and whether it had no lease; `None` while it is being written.
    pub fn finished(&self, path: &str, read: Read) -> Option<(Result<Contents, Failure>, bool)> {
        match (read, self.open.get(path)) {
            (Read::BeingWritten, _) | (Read::Unproven { .. }, Some(_)) => None,
            // A new file has a name a moment before its writer has it open.
            (Read::Whole(it), Some(save))
                if save.stage == Stage::Created && it.bytes.is_empty() =>
            {
                None
            }
            (Read::Whole(contents), _) => Some((Ok(contents), false)),
            (Read::Unproven { contents, age: _age }, None) => Some((Ok(contents), true)),
            (Read::Missing, _) => Some((Err(Failure::Missing), false)),
            (Read::Refused(failure), _) => Some((Err(failure), false)),
        }
    }

    /// Has readers wait for `path`. Succeeds once they have waited long enough.
    pub fn wait_for(&mut self, path: &str) -> Result<(), Unsettled> {
        match self.open.get(path) {
            Some(Save { deadline: None, .. }) => return Ok(()),
            Some(_) => {}
            None => self.begin(path, Stage::Writing, SETTLE),
        }
        Err(Unsettled)
    }

    pub fn soonest(&self) -> Option<Instant> {
        self.soonest
    }

    /// The paths whose wait has just run out. A write stays open, but is no longer waited for.
    pub fn expire(&mut self) -> Vec<Box<str>> {
        let mut expired = Vec::new();
        let Some(soonest) = self.soonest else { return expired };
        let now = Instant::now();
        if soonest <= now {
            self.open.retain(|path, save| {
                let due = save.deadline.take_if(|deadline| *deadline <= now).is_some();
                expired.extend(due.then(|| path.clone()));
                !due || save.stage == Stage::Writing
            });
            self.soonest = self.open.values().filter_map(|save| save.deadline).min();
        }
        expired
    }
}

pub fn still_open(path: &str) -> Diagnostic {
    Diagnostic::new(path, Code::Unsettled, "a program has this open for writing")
        .hint("it is served again once that program closes it")
}
