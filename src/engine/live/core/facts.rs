//! What is known of each fact: a summary of its last finished save, and no text.
//!
//! An event only forgets a summary. The file is read when a question needs it, and only if the gate
//! grants it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use doss_gate::catalog::Catalog;
use doss_gate::decision::{self, Disclosed, Gate, Offer, Verdict};
use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::fact::{Fact, Summary};
use doss_gate::holds::{Cause, Holds};
use doss_gate::names;
use doss_gate::policy::reading::ReadOptions;
use doss_gate::policy::{Level, Policy};
use doss_gate::topic::Topic;
use jiff::Timestamp;

use super::changes::ChangeLog;
use super::saves::{Area, Close};
use super::slot::{Slot, SlotCell};
use super::tracing::{Clearance, Retrace, Tracing};
use super::unlisted::UnlistedFolders;
use super::{Context, Pending, Reads, Source};
use crate::vault::FACTS;
use crate::vault::folder::{Contents, Stamp};
use crate::vault::holds::{Age, Evidence, Pace, Traced};
use crate::vault::save::{QUIET, Read};
use crate::vault::status::being_written;
use crate::vault::watch::Change;

/// How many facts one job reads.
const BATCH: usize = 2048;
/// What tracing a changed fact through history costs, counted in reads.
const TRACE_COST: usize = 32;

#[derive(Default)]
pub struct Facts {
    pub catalog: Catalog<SlotCell>,
    pub(super) reader: Reader,
}

/// What reading a file needs and changes, apart from the catalog that the gate is looking at.
#[derive(Default)]
pub(super) struct Reader {
    pub unlisted: UnlistedFolders,
    /// Those that every summary was made under.
    pub options: ReadOptions,
    pub tracing: Tracing,
    /// Of all the facts that were read.
    pub newest_age: Option<Age>,
    /// Why each fact that was read and withheld is.
    pub problems: HashMap<Box<str>, Vec<Diagnostic>>,
    /// Facts that a question needed and had no time to read.
    pub backlog: BTreeSet<Box<str>>,
    /// Facts read without a lease since the last drain. A write may have begun before that read.
    pub unconfirmed: Vec<Box<str>>,
    /// The fact that was read last, so that an open need not read it twice.
    latest: Option<Fact>,
}

/// What a job found in one file.
pub struct Summarized(Stamp, Result<Summary, Vec<Diagnostic>>, Traced);

impl Summarized {
    /// `None` for anything in doubt, which is left for a question to wait for or explain.
    pub fn if_at_rest(
        path: &str,
        read: Read,
        evidence: &Evidence,
        (policy, now): (&Policy, Timestamp),
    ) -> Option<Self> {
        let (Contents { bytes, stamp }, is_at_rest) = match read {
            Read::Whole(contents) => (contents, true),
            Read::Unproven { contents, age } => (contents, age >= QUIET),
            _ => return None,
        };
        // Even if it is in doubt, since the question will need the same evidence.
        let traced = evidence.trace((policy, now), (path, &bytes), Pace::Patient)?;
        let summary = || summarize(path, &bytes, &policy.reading, &mut None);
        (is_at_rest && !bytes.is_empty()).then(|| Self(stamp, summary(), traced))
    }
}

fn parse(path: &str, bytes: &[u8], options: &ReadOptions) -> Result<Fact, Vec<Diagnostic>> {
    Fact::parse(&from_root(path), bytes, options)
}

/// Leaves the fact in `parsed`, if the file is one.
fn summarize(
    path: &str,
    bytes: &[u8],
    options: &ReadOptions,
    parsed: &mut Option<Fact>,
) -> Result<Summary, Vec<Diagnostic>> {
    match names::is_attachment(path) {
        true => Ok(Summary::of_attachment(&from_root(path), bytes.len(), bytes)?),
        false => parse(path, bytes, options).map(|fact| parsed.insert(fact).summary.clone()),
    }
}

fn from_root(path: &str) -> String {
    [FACTS, "/", path].concat()
}

pub fn is_granted(gate: &Gate, path: &str) -> bool {
    gate.level(&Topic::of_file(path)) > Level::No
}

impl Facts {
    /// Nothing is known yet: `self/` itself is unlisted.
    pub fn unlisted() -> Self {
        let mut facts = Self::default();
        facts.reader.unlisted.insert("");
        facts
    }

    /// Forgets every summary if the policy now reads facts another way.
    pub(super) fn read_under(&mut self, options: &ReadOptions) {
        if self.reader.options != *options {
            (self.reader.options, self.reader.latest) = (options.clone(), None);
            self.catalog.iter().for_each(|(_, slot)| slot.make_unread(None));
        }
    }

    /// Forgets each fact that was traced against evidence which has since changed.
    pub(super) fn follow_evidence(
        &mut self,
        policy: &Arc<Policy>,
        context: &mut Context<impl Source>,
    ) -> Result<(), Diagnostic> {
        let names = (&self.catalog, self.reader.unlisted.is_empty());
        let Retrace { held, from } = self.reader.tracing.follow(policy, names, context)?;
        held.iter().for_each(|path| self.forget(path, None, &mut context.log));
        if let Some(from) = from.filter(|from| self.reader.newest_age >= Some(*from)) {
            let is_outdated = |slot: Slot| matches!(slot, Slot::Read(.., age) if age >= from);
            for (path, slot) in self.catalog.iter().filter(|(_, slot)| is_outdated(slot.get())) {
                slot.make_unread(Some(Close::Seen));
                context.log.add(path);
            }
        }
        Ok(())
    }

    pub fn evidence(&self) -> (Evidence, Arc<Policy>) {
        (self.reader.tracing.evidence.clone(), self.reader.tracing.policy.clone())
    }

    /// Of a fact that was just judged.
    pub fn clearance(&self, path: &str) -> Clearance {
        self.reader.tracing.clearance(path, self.catalog.get(path))
    }

    /// Judges by the last finished save. While a new one is being written, that is the old one.
    pub(super) fn judge(
        &mut self,
        gate: &Gate,
        path: &str,
        context: &mut Context<impl Source>,
    ) -> Result<Verdict, Pending> {
        match self.catalog.get(path) {
            Some(slot) => self.reader.judge(&self.catalog, gate, (path, slot), context),
            None if !is_granted(gate, path) => Ok(Verdict::Denied),
            None if context.saves.has_vanished(Area::Facts, path) => Err(Pending::Save),
            None => self.reader.unlisted.require_above(path).map(|()| Verdict::Denied),
        }
    }

    /// Judges each entry beneath `folder`, in order, until `each` returns false.
    pub(super) fn judge_beneath(
        &mut self,
        gate: &Gate,
        folder: &str,
        context: &mut Context<impl Source>,
        mut each: impl FnMut(Result<(&str, Verdict), Pending>) -> bool,
    ) {
        if !gate.may_reach(folder) {
            return;
        }
        for (path, slot) in self.catalog.beneath(folder) {
            let verdict = self.reader.judge(&self.catalog, gate, (path, slot), context);
            if !each(verdict.map(|verdict| (path, verdict))) {
                return;
            }
        }
        if let Err(pending) = self.reader.unlisted.require_beneath(folder) {
            each(Err(pending));
        }
        if context.saves.vanished_beneath(Area::Facts, folder).any(|it| is_granted(gate, it)) {
            each(Err(Pending::Save));
        }
    }

    /// The first granted file beneath `folder` with no hold on record. `None` if no fact has one.
    pub(super) fn first_without_recorded_hold(&self, gate: &Gate, folder: &str) -> Option<String> {
        let recorded = &self.reader.tracing.evidence.recorded;
        let has_any = !recorded.is_empty() && gate.may_reach(folder);
        let mut paths = self.catalog.beneath(folder).take_while(|_| has_any).map(|(path, _)| path);
        let is_free = |path: &&str| recorded.on(&Topic::of_file(path)).is_empty();
        paths.find(|path| is_free(path) && is_granted(gate, path)).map(Into::into)
    }

    /// Takes in a write to, a close of or a change of mode of the file at `path`.
    pub(super) fn note_write(&mut self, path: &str, change: Change, log: &mut ChangeLog) {
        match (change, self.catalog.get(path).map(SlotCell::get)) {
            (_, None) => {}
            (Change::Closed, _) | (Change::Touched, Some(Slot::Read(..))) => {
                self.forget(path, Some(Close::Seen), log);
            }
            (Change::Written, _) if !self.reader.unconfirmed.iter().any(|it| **it == *path) => {}
            _ => self.forget(path, None, log),
        }
    }

    /// Has the file at `path` read again when it is next needed. `close` is news of its writer.
    pub(super) fn forget(&mut self, path: &str, close: Option<Close>, log: &mut ChangeLog) {
        self.catalog.get(path).inspect(|slot| slot.make_unread(close));
        log.add(path);
    }

    /// Before an open: forgets the summary if a save is under way, or one raised no event.
    pub(super) fn revalidate(&mut self, path: &str, context: &mut Context<impl Source>) {
        let Some(Slot::Read(stamp, ..)) = self.catalog.get(path).map(SlotCell::get) else { return };
        if context.saves.is_open(Area::Facts, path)
            || context.source.fact_stamp(path) != Some(stamp)
        {
            self.forget(path, None, &mut context.log);
        }
    }

    /// The offered text, unless the file at `path` no longer holds it.
    pub(super) fn redeem(
        &mut self,
        (path, offer): (&str, Offer),
        source: &mut impl Source,
    ) -> Option<Disclosed> {
        self.reader.latest.take().and_then(|fact| offer.redeem(&fact)).or_else(|| {
            // No lease is needed: only the version that was seen whole will match the offer.
            let bytes = source.reread_fact(path)?;
            decision::redeem_from_end(offer, &bytes)
                .or_else(|| offer.redeem(&parse(path, &bytes, &self.reader.options).ok()?))
        })
    }

    /// Of the file at `path`, if it was read and is sound.
    pub(super) fn summary(&self, path: &str) -> Option<Summary> {
        if let Slot::Read(_, summary, ..) = self.catalog.get(path)?.get() {
            summary.ok()
        } else {
            None
        }
    }

    /// The fact at `path`, unless it has changed since it was summarized.
    pub(super) fn reparse(&self, path: &str, source: &mut impl Source) -> Option<Fact> {
        let fact = parse(path, &source.reread_fact(path)?, &self.reader.options).ok()?;
        (fact.summary == self.summary(path)?).then_some(fact)
    }

    /// Why the file at `path` was withheld for what it is or holds.
    pub fn problems(&self, path: &str) -> Vec<Diagnostic> {
        match self.catalog.get(path).map(SlotCell::get) {
            Some(Slot::Refused(refusal)) => refusal.diagnostic(&from_root(path)).into(),
            _ => self.reader.problems.get(path).cloned().unwrap_or_default(),
        }
    }

    /// The holds on the fact at `path` that wait for the owner, if it was read.
    pub fn waiting_holds(&self, path: &str, now: Timestamp) -> Holds {
        let tracing = &self.reader.tracing;
        tracing.evidence.recorded.waiting(&tracing.on(path, self.catalog.get(path), now))
    }

    pub(super) fn can_load(&self) -> bool {
        !self.reader.backlog.is_empty()
    }

    /// Takes facts off the backlog for a job. One job is out at a time.
    pub(super) fn begin_loading(&mut self) -> Vec<Box<str>> {
        self.reader.tracing.begin_job();
        let backlog = std::iter::from_fn(|| self.reader.backlog.pop_first()).take(BATCH);
        let begin = |slot: &SlotCell| match slot.get() {
            Slot::Unread(close) => {
                slot.set(Slot::Loading(close));
                true
            }
            _ => false,
        };
        backlog.filter(|path| self.catalog.get(path).is_some_and(begin)).collect()
    }

    pub(super) fn finish_loading(
        &mut self,
        loaded: Vec<(Box<str>, Option<Summarized>)>,
        context: &mut Context<impl Source>,
    ) {
        let outdated = self.reader.tracing.end_job();
        let is_current = |it: &Summarized| outdated.is_none_or(|from| it.2.age < from);
        for (path, found) in loaded {
            let Some(slot) = self.catalog.get(&path) else { continue };
            let Slot::Loading(close) = slot.get() else { continue };
            match found.filter(|it| is_current(it) && !context.saves.is_open(Area::Facts, &path)) {
                Some(found) => _ = self.reader.store((&path, slot), found, context),
                None => slot.set(Slot::Unread(close)),
            }
        }
    }
}

impl Reader {
    fn judge(
        &mut self,
        catalog: &Catalog<SlotCell>,
        gate: &Gate,
        (path, slot): (&str, &SlotCell),
        context: &mut Context<impl Source>,
    ) -> Result<Verdict, Pending> {
        gate.judge(catalog, path, || {
            self.unlisted.require_above(path)?;
            self.tracing.require_rules_matched(path, &mut self.unlisted)?;
            let summary = match slot.get() {
                Slot::Read(_, summary, ..) => summary,
                Slot::Refused(refusal) => Err(refusal.diagnostic(path).code),
                Slot::Unread(_) | Slot::Loading(_) if context.reads_left == 0 => {
                    return Err(self.leave_to_a_job(path));
                }
                Slot::Unread(close) | Slot::Loading(close) => {
                    self.read((path, slot), close, context)?
                }
            };
            Ok(summary
                .map(|summary| (summary, self.tracing.on(path, Some(slot), context.now.wall))))
        })
    }

    fn leave_to_a_job(&mut self, path: &str) -> Pending {
        self.backlog.insert(path.into());
        Pending::Work
    }

    /// A failure is not remembered in the slot, since its cause may pass without an event.
    fn read(
        &mut self,
        (path, slot): (&str, &SlotCell),
        close: Close,
        context: &mut Context<impl Source>,
    ) -> Result<Result<Summary, Code>, Pending> {
        let (read, now) = (context.source.read_fact(path), context.now.monotonic);
        // If it is gone, the event that says so is on its way.
        let read = if matches!(read, Read::Missing) { Read::BeingWritten } else { read };
        context.reads = context.reads.max(Reads::Facts);
        let Contents { bytes, stamp } =
            match context.saves.require_finished((Area::Facts, path), read, close, now)? {
                Read::Whole(contents) => contents,
                Read::Unproven { contents, .. } => {
                    context.reads = Reads::Anything;
                    self.unconfirmed.push(path.into());
                    contents
                }
                Read::BeingWritten | Read::Missing => {
                    return Ok(Err(self.withhold(path, being_written(&from_root(path)).into())));
                }
                Read::Refused(failure) => {
                    if failure.may_pass() {
                        context.saves.retry(Area::Facts, path, now);
                    }
                    return Ok(Err(
                        self.withhold(path, failure.diagnostic(&from_root(path)).into())
                    ));
                }
            };
        context.reads_left -= 1;
        let Tracing { evidence, policy, .. } = &self.tracing;
        let traced = evidence.trace((policy, context.now.wall), (path, &bytes), Pace::Quick);
        let Some(traced) = traced else { return Err(self.leave_to_a_job(path)) };
        self.tracing.traced.extend((traced.age > Age::Judged).then(|| path.into()));
        if traced.age >= Age::Changed {
            context.reads_left = context.reads_left.saturating_sub(TRACE_COST);
        }
        let summary = summarize(path, &bytes, &self.options, &mut self.latest);
        Ok(self.store((path, slot), Summarized(stamp, summary, traced), context))
    }

    fn store(
        &mut self,
        (path, slot): (&str, &SlotCell),
        Summarized(stamp, summary, Traced { age, holds, version, .. }): Summarized,
        context: &mut Context<impl Source>,
    ) -> Result<Summary, Code> {
        if self.problems.remove(path).is_some() {
            context.log.add(path);
        }
        if holds.0.iter().any(|hold| hold.cause == Cause::Unchecked) {
            context.saves.retry(Area::Facts, path, context.now.monotonic);
        }
        match holds.is_empty() {
            true => _ = self.tracing.found.remove(path),
            false => _ = self.tracing.found.insert(path.into(), holds),
        }
        self.newest_age = self.newest_age.max(Some(age));
        let summary = summary.map_err(|problems| self.withhold(path, problems));
        slot.set(Slot::Read(stamp, summary.clone(), version, age));
        summary
    }

    fn withhold(&mut self, path: &str, problems: Vec<Diagnostic>) -> Code {
        let code = problems.first().map_or(Code::Read, |problem| problem.code);
        self.problems.insert(path.into(), problems);
        code
    }
}
