//! The questions that can be put to one whole state of an open vault. Paths are relative to
//! `self/`.

use doss_gate::catalog::Child;
use doss_gate::decision::{self, Disclosed, Gate, Offer, Verdict};
use doss_gate::diagnostic::Code;
use doss_gate::fact::Summary;
use doss_gate::names;
use doss_gate::policy::Level;
use doss_gate::requester::Requester;
use doss_gate::topic::Topic;

use super::facts::{Facts, is_granted};
use super::saves::Area;
use super::slot::Slot;
use super::texts::Texts;
use super::{Context, Paths, Pending, Source, WaitFor};
use crate::vault::FACTS;
use crate::vault::status::Rules;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    Folder,
    Fact(Offer),
}

/// The names in a folder.
pub type Listing = Vec<(Box<str>, Found)>;

pub struct Snapshot<'s, S> {
    pub rules: &'s Rules,
    pub facts: &'s mut Facts,
    pub(super) texts: &'s mut Texts,
    pub(super) context: &'s mut Context<S>,
}

impl<'s, S: Source> Snapshot<'s, S> {
    pub fn gate(&self, requester: &Requester) -> Gate<'s> {
        Gate::at(&self.rules.policy, requester, self.wall_clock())
    }

    pub fn wall_clock(&self) -> jiff::Timestamp {
        self.context.now.wall
    }

    pub fn generation(&self) -> u64 {
        self.context.log.generation
    }

    pub fn source(&self) -> &S {
        &self.context.source
    }

    /// Leaves nearly all reading to jobs, for a question that should not keep others waiting. A job
    /// leaves a file that is in doubt to the question, so that must still read a few.
    pub fn read_little(&mut self) {
        self.context.reads_left = self.context.reads_left.min(4);
    }

    pub fn judge(&mut self, gate: &Gate, path: &str) -> Result<Verdict, Pending> {
        self.facts.judge(gate, path, self.context)
    }

    pub fn find(&mut self, gate: &Gate, path: &str) -> Result<Option<Found>, Pending> {
        match self.judge(gate, path)?.offer() {
            Some(offer) => Ok(Some(Found::Fact(offer))),
            None => self.find_folder(gate, path),
        }
    }

    /// A folder is in the view only if it holds a served fact.
    fn find_folder(&mut self, gate: &Gate, folder: &str) -> Result<Option<Found>, Pending> {
        // Held facts that sort first would all be read in vain.
        if let Some(path) = self.facts.first_without_recorded_hold(gate, folder)
            && let Ok(Verdict::Served(_)) = self.judge(gate, &path)
        {
            return Ok(Some(Found::Folder));
        }
        let mut found = Ok(None);
        self.facts.judge_beneath(gate, folder, self.context, |verdict| {
            match verdict {
                Ok((_, Verdict::Served(_))) => found = Ok(Some(Found::Folder)),
                Ok(_) => {}
                Err(pending) => found = Err(found.err().unwrap_or(pending).max(pending)),
            }
            found != Ok(Some(Found::Folder))
        });
        found
    }

    /// Empty for a folder that is not in the view.
    pub fn list(
        &mut self,
        gate: &Gate,
        folder: &str,
        wait_for: WaitFor,
    ) -> Result<Listing, Pending> {
        if !gate.may_reach(folder) {
            return Ok(Listing::new());
        }
        let mut answers = Answers::new(wait_for);
        answers.take(self.facts.reader.unlisted.require_beneath(folder));
        if self.context.saves.vanished_beneath(Area::Facts, folder).any(|it| is_granted(gate, it)) {
            answers.take::<()>(Err(Pending::Save));
        }
        answers.finish(())?;
        let mut listing = Listing::new();
        for child in self.facts.catalog.children(folder) {
            let (path, found) = match &child {
                Child::File(path) => {
                    (path, self.judge(gate, path).map(|it| it.offer().map(Found::Fact)))
                }
                Child::Folder(path) => (path, self.find_folder(gate, path)),
            };
            let name = path.rsplit('/').next().unwrap_or(path);
            listing.extend(answers.take(found).flatten().map(|found| (name.into(), found)));
        }
        answers.finish(listing)
    }

    /// Judges everything that the gate may reach, in path order.
    pub fn judge_all(
        &mut self,
        gate: &Gate,
        wait_for: WaitFor,
        mut each: impl FnMut(&str, Verdict),
    ) -> Result<(), Pending> {
        self.require_names(wait_for)?;
        let mut answers = Answers::new(wait_for);
        self.facts.judge_beneath(gate, "", self.context, |verdict| {
            answers.take(verdict).inspect(|(path, verdict)| each(path, *verdict));
            true
        });
        answers.finish(())
    }

    /// The files that may be served, depending on nothing but what they hold. None is read,
    /// unless it has a hold: a held fact must not change how the others rank.
    pub fn granted(
        &mut self,
        gate: &Gate,
        wait_for: WaitFor,
    ) -> Result<Vec<(String, Level)>, Pending> {
        self.require_names(wait_for)?;
        if self.context.saves.vanished_beneath(Area::Facts, "").any(|it| is_granted(gate, it)) {
            wait_for.or(Err(Pending::Save), ())?;
        }
        let catalog = &self.facts.catalog;
        let granted =
            |path: &str| gate.judge_name(catalog, path).ok().map(|it| (path.to_owned(), it));
        let facts = catalog.iter().filter(|(path, _)| !names::is_attachment(path));
        let mut files = Vec::from_iter(facts.filter_map(|(path, _)| granted(path)));
        let mut answers = Answers::new(wait_for);
        files.retain(|(path, _)| {
            let held = Verdict::Withheld(Code::WarnHeld);
            self.facts.reader.tracing.on(path, self.facts.catalog.get(path), gate.now()).is_empty()
                || answers.take(self.judge(gate, path)).is_some_and(|it| it != held)
        });
        answers.finish(files)
    }

    /// The files that were read, or are withheld for their name or kind.
    pub fn known_paths(&self) -> Paths {
        let catalog = &self.facts.catalog;
        let known = catalog.iter().filter(|(path, slot)| {
            matches!(slot.get(), Slot::Read(..) | Slot::Refused(_))
                || self.facts.reader.problems.contains_key(*path)
                || decision::clash(FACTS, catalog, path, &Topic::of_file(path)).is_some()
        });
        known.map(|(path, _)| path.into()).collect()
    }

    /// Succeeds once the catalog holds every name.
    pub fn require_names(&mut self, wait_for: WaitFor) -> Result<(), Pending> {
        wait_for.or(self.facts.reader.unlisted.require_beneath(""), ())
    }

    /// The text that the gate offers of the fact as it is on disk now.
    pub fn text(&mut self, gate: &Gate, path: &str) -> Result<Option<Disclosed>, Pending> {
        self.facts.revalidate(path, self.context);
        // The second round reads the file itself, and so has the text at hand.
        for _ in 0..2 {
            let Some(offer) = self.judge(gate, path)?.offer() else { return Ok(None) };
            let source = &mut self.context.source;
            let redeem = || self.facts.redeem((path, offer), source);
            match self.texts.get_or(offer, redeem) {
                Some(text) => return Ok(Some(text)),
                None => self.facts.forget(path, None, &mut self.context.log),
            }
        }
        Err(Pending::Save)
    }

    /// Of a fact that was just judged to be served.
    pub fn summary(&self, path: &str) -> Option<Summary> {
        self.facts.summary(path)
    }

    /// Whether a reader may go on reading `old`, an earlier text of the fact at `path`, if that is
    /// known.
    pub fn may_keep(
        &mut self,
        gate: &Gate,
        path: &str,
        old: Option<&[u8]>,
    ) -> Result<bool, Pending> {
        let served = self.judge(gate, path)?.offer().and_then(|_| self.summary(path));
        let Some(summary) = served else { return Ok(false) };
        let is_cut = !summary.tags().all(|tag| gate.allows(tag));
        let old = old.filter(|_| !names::is_attachment(path));
        let Some(old) = old.and_then(|old| str::from_utf8(old).ok()) else { return Ok(!is_cut) };
        let current = is_cut.then(|| self.facts.reparse(path, &mut self.context.source));
        let current = current.map(|fact| fact.ok_or(Pending::Save)).transpose()?;
        Ok(gate.still_allows(old, current.as_ref()))
    }
}

/// Many answers that make up one. It goes on past those that are pending, so that all of them are
/// waited for at once.
pub struct Answers {
    wait_for: WaitFor,
    pending: Option<Pending>,
}

impl Answers {
    pub fn new(wait_for: WaitFor) -> Self {
        Self { wait_for, pending: None }
    }

    pub fn take<T>(&mut self, answer: Result<T, Pending>) -> Option<T> {
        let answer = self.wait_for.or(answer.map(Some), None);
        answer.map_err(|pending| self.pending = self.pending.max(Some(pending))).ok().flatten()
    }

    pub fn finish<T>(&self, whole: T) -> Result<T, Pending> {
        self.pending.map_or(Ok(whole), Err)
    }
}
