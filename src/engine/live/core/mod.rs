//! Keeps up with the vault, and answers each question from one whole state of it.
//!
//! The core has no threads or clock: the time is an argument, and the vault comes from a [`Source`].
//! Its only other I/O is the tracing of a fact's holds, which leaves anything slow to a job.
//! [`Core::ask`] is the only way to an answer, and keeps two guarantees.
//!
//! - **G1.** It first drains the events, so it obeys every save that finished before the question.
//! - **G2.** What it then reads from disk may be newer than those events: a secret saved after the
//!   policy was narrowed, say. So it drains again after reading, and starts over if that brings a
//!   change that the answer could have mixed with older knowledge.

mod abort;
mod changes;
mod control;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod disk_tests;
mod facts;
mod jobs;
mod names;
mod saves;
#[cfg(test)]
mod simulation;
mod slot;
mod snapshot;
mod source;
mod texts;
mod tracing;
mod unlisted;

use std::sync::Arc;
use std::time::{Duration, Instant};

use changes::ChangeLog;
pub use changes::{Changes, Paths};
use control::{Control, Watching};
use doss_gate::catalog;
use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::policy::{self, access};
use doss_gate::topic::Topic;
use facts::Facts;
pub use facts::Summarized;
use jiff::Timestamp;
use jobs::PolicyCache;
pub use jobs::{Done, Job};
use saves::{Area, Saves};
pub use snapshot::{Answers, Found, Listing, Snapshot};
pub use source::{Names, Now, Source, Unlistable};
use texts::Texts;
pub use tracing::Clearance;
use tracing::Tracing;

use crate::vault::FACTS;
use crate::vault::status::Status;
use crate::vault::watch::{Change, Event, WatchTarget};

/// How often one question starts over before it waits for the vault to hold still.
const ATTEMPTS: usize = 12;
/// A scan that ran out of watches is costly to repeat, and no event tells when to.
const RESCAN_PAUSE: Duration = Duration::from_millis(500);

/// Why there is no answer yet. Ask again when [`Core::progress`] has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pending {
    /// Another program is in the middle of a change, and may never finish.
    Save,
    /// doss has work to do first, which will end: a listing, a job, a short pause.
    Work,
}

/// What the asker is still willing to wait for. The rest counts as absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitFor {
    Everything,
    WorkOnly,
    Nothing,
}

impl WaitFor {
    pub fn or<T>(self, answer: Result<T, Pending>, absent: T) -> Result<T, Pending> {
        match (self, answer) {
            (Self::Nothing, Err(_)) | (Self::WorkOnly, Err(Pending::Save)) => Ok(absent),
            (_, answer) => answer,
        }
    }
}

pub enum Answer<T> {
    Ready(T),
    Sealed(Vec<Diagnostic>),
    Pending(Pending),
}

impl<T> Answer<T> {
    pub fn ready(self) -> Option<T> {
        if let Self::Ready(answer) = self { Some(answer) } else { None }
    }
}

/// What was read from disk since the last drain.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reads {
    Nothing,
    /// Names, or facts under a lease. Those are whole, so only newer rules can make a mix.
    Facts,
    /// The rules, or a fact without a lease. Any change can make a mix.
    Anything,
}

/// What the events of one drain bore on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Changed {
    Nothing,
    Facts,
    Status,
}

/// What every part of the core works with.
struct Context<S> {
    source: S,
    now: Now,
    saves: Saves,
    log: ChangeLog,
    reads: Reads,
    /// How many more facts this question may read before it leaves the rest to a job.
    reads_left: usize,
}

enum Phase {
    /// At the start, and after events were lost.
    Closed,
    /// It cannot be opened or watched. The next question after `retry_at` tries again.
    Failed {
        cause: Diagnostic,
        retry_at: Instant,
    },
    Open(Box<Open>),
}

struct Open {
    control: Control,
    facts: Facts,
    watching: Watching,
    /// After watches ran out, nothing is served until every folder has one again.
    is_recovering: bool,
}

pub struct Core<S> {
    context: Context<S>,
    state: Phase,
    policies: PolicyCache,
    texts: Texts,
    /// The status that the change log is up to date with, and when its next grant ends.
    logged: Option<(Status, Option<Timestamp>)>,
    /// The moment from which the vault is sealed, and why.
    pub seal_at: Option<(Timestamp, Diagnostic)>,
    /// How often git's configuration or branch may have changed.
    pub git_settings: u64,
    steps: u64,
}

impl<S: Source> Core<S> {
    pub fn new(source: S, now: Now) -> Self {
        let (saves, log, policies) = Default::default();
        Self {
            context: Context { source, now, saves, log, reads: Reads::Nothing, reads_left: 0 },
            state: Phase::Closed,
            policies,
            texts: Texts::new(),
            logged: None,
            seal_at: None,
            git_settings: 0,
            steps: 0,
        }
    }

    /// Puts `question` to the vault as it is now. It may be called several times.
    pub fn ask<T>(
        &mut self,
        now: Now,
        mut question: impl FnMut(&mut Snapshot<S>) -> Result<T, Pending>,
    ) -> Answer<T> {
        (self.context.now, self.context.reads_left) = (now, S::READS_PER_QUESTION);
        self.drain();
        self.expire();
        let mut pending = Pending::Save;
        for _ in 0..ATTEMPTS {
            let answer = match (self.status(), &mut self.state) {
                (Ok(Ok(rules)), Phase::Open(open)) => {
                    open.facts.read_under(&rules.policy.reading);
                    let (facts, texts, context) =
                        (&mut open.facts, &mut self.texts, &mut self.context);
                    match facts.follow_evidence(&rules.policy, context) {
                        Ok(()) => question(&mut Snapshot { rules: &rules, facts, texts, context })
                            .map_or_else(Answer::Pending, Answer::Ready),
                        Err(cause) => Answer::Sealed(cause.into()),
                    }
                }
                (Ok(status), _) => Answer::Sealed(status.err().unwrap_or_default()),
                (Err(pending), _) => Answer::Pending(pending),
            };
            let is_mixed = match self.context.reads {
                Reads::Nothing => false,
                Reads::Facts => self.drain() == Changed::Status,
                Reads::Anything => self.drain() != Changed::Nothing,
            };
            let wants_names = self.open().is_some_and(|it| it.facts.reader.unlisted.is_wanted());
            match answer {
                Answer::Pending(Pending::Work) if wants_names => pending = Pending::Work,
                _ if is_mixed => {}
                answer => return answer,
            }
        }
        Answer::Pending(pending)
    }

    /// Has the next question check the access file too for a change that raised no event.
    pub fn revalidate_access(&mut self) {
        if let Phase::Open(open) = &mut self.state {
            open.control.revalidate(access::PATH, &mut self.context.source);
        }
    }

    /// Changes whenever a pending question may have an answer, or a view may have changed.
    pub fn progress(&self) -> u64 {
        self.steps + self.generation() + self.git_settings
    }

    pub fn generation(&self) -> u64 {
        self.context.log.generation
    }

    pub fn follow_changes(&mut self) -> Changes {
        self.context.log.follow()
    }

    /// When to ask again if nothing happens before: by the monotonic clock, and by the wall clock.
    pub fn next_deadlines(&self) -> (Option<Instant>, Option<Timestamp>) {
        let now = self.context.now;
        let seal = self.seal_at.as_ref().map(|(at, _)| *at).filter(|at| *at > now.wall);
        let grant = self.logged.as_ref().and_then(|(_, end)| *end);
        (self.context.saves.next_deadline(), seal.into_iter().chain(grant).min())
    }

    /// Counts `moment` as progress, for a caller that waits for something outside the core.
    pub fn recheck_at(&mut self, moment: Instant) {
        self.context.saves.recheck_at(moment);
    }

    /// Has the next question list more names. Otherwise it lists only those that it needs.
    pub fn list_more(&mut self) {
        if let Phase::Open(open) = &mut self.state {
            open.facts.reader.unlisted.want_any();
        }
    }

    /// While this holds, someone should call [`Self::list_more`] and ask again at once.
    pub fn is_listing(&self) -> bool {
        self.open().is_some_and(|open| !open.facts.reader.unlisted.is_empty())
    }

    /// How many files are known so far.
    pub fn known_files(&self) -> usize {
        self.open().map_or(0, |open| open.facts.catalog.len())
    }

    pub fn has_job(&self) -> bool {
        self.policies.has_job() || self.open().is_some_and(|it| it.facts.can_load())
    }

    /// The next job. [`Self::finish`] it before taking another.
    pub fn take_job(&mut self) -> Option<(Job, &S)> {
        let job = self.policies.take_job().or_else(|| match &mut self.state {
            Phase::Open(open) if open.facts.can_load() => {
                let Tracing { evidence, policy, .. } = &open.facts.reader.tracing;
                let (evidence, policy, now) =
                    (evidence.clone(), policy.clone(), self.context.now.wall);
                Some(Job::Load { evidence, policy, now, paths: open.facts.begin_loading() })
            }
            _ => None,
        });
        job.map(|job| (job, &self.context.source))
    }

    pub fn finish(&mut self, done: Done) {
        match (done, &mut self.state) {
            (Done::Parsed(bytes, policy), _) => self.policies.finish(bytes, policy),
            (Done::Loaded(found), Phase::Open(open)) => {
                open.facts.finish_loading(found, &mut self.context);
                // Those who wait need all of it.
                if !open.facts.reader.backlog.is_empty() {
                    return;
                }
            }
            (Done::Loaded(_), _) => {}
        }
        self.steps += 1;
    }

    fn open(&self) -> Option<&Open> {
        if let Phase::Open(open) = &self.state { Some(open) } else { None }
    }

    fn status(&mut self) -> Result<Status, Pending> {
        let source = &mut self.context.source;
        // The policy's stamp is taken through the vault's path, so this also notices a path that
        // now leads to another vault.
        if let Phase::Open(open) = &mut self.state
            && open.control.revalidate(policy::PATH, source)
            && source.is_replaced()
        {
            self.state = Phase::Closed;
        }
        self.reopen();
        self.list_some();
        let (context, is_listed) = (
            &mut self.context,
            matches!(&self.state, Phase::Open(it) if it.facts.reader.unlisted.is_empty()),
        );
        let mut status = match &mut self.state {
            Phase::Closed => return Err(Pending::Work),
            Phase::Open(open) if open.is_recovering => return Err(Pending::Work),
            Phase::Open(open) => open.control.status(&mut self.policies, is_listed, context)?,
            Phase::Failed { cause, .. } => {
                // It may be in the middle of being swapped for another.
                if cause.code == Code::Read {
                    context.saves.wait_for(Area::Control, FACTS, context.now.monotonic)?;
                }
                Err(cause.clone().into())
            }
        };
        if let Some((_, cause)) = self.seal_at.as_ref().filter(|(at, _)| *at <= context.now.wall) {
            status = status.and(Err(cause.clone().into()));
        }
        self.log_status(&status);
        Ok(status)
    }

    /// The one place where a change of rules, a seal or the end of a grant changes every view.
    fn log_status(&mut self, status: &Status) {
        let unchanged = match (&self.logged, status) {
            (Some((Ok(old), _)), Ok(new)) => {
                Arc::ptr_eq(&old.policy, &new.policy) && old.access.hash == new.access.hash
            }
            (Some((Err(old), _)), Err(new)) => old == new,
            _ => false,
        };
        if !unchanged {
            let next_end =
                status.as_ref().ok().and_then(|it| it.policy.next_end(self.context.now.wall));
            self.logged = Some((status.clone(), next_end));
            self.context.log.add("");
        }
    }

    fn reopen(&mut self) {
        let is_recovering = match &self.state {
            Phase::Open(_) => return,
            Phase::Failed { retry_at, .. } if self.context.now.monotonic < *retry_at => return,
            Phase::Failed { cause, .. } => cause.code == Code::Watch,
            Phase::Closed => false,
        };
        if let Err(cause) = self.context.source.open() {
            let pause = if cause.code == Code::Watch { RESCAN_PAUSE } else { Duration::ZERO };
            return self.fail(cause, pause);
        }
        let (control, facts) = (Control::default(), Facts::unlisted());
        let open = Open { control, facts, watching: Watching::Partial, is_recovering };
        self.state = Phase::Open(open.into());
        self.context.saves = Saves::default();
        self.git_settings += 1;
        self.context.log.add("");
    }

    fn list_some(&mut self) {
        let Phase::Open(open) = &mut self.state else { return };
        if open.facts.reader.unlisted.is_empty() {
            return;
        }
        open.watching = Watching::Partial;
        open.control.note_unwatched_folder();
        if !open.facts.reader.unlisted.is_wanted() {
            return;
        }
        self.steps += 1;
        open.facts.reader.tracing.note_listing();
        match open.facts.list_some(S::NAMES_PER_QUESTION, &mut self.context) {
            Ok(()) => open.is_recovering &= !open.facts.reader.unlisted.is_empty(),
            Err(cause) => self.fail(cause, RESCAN_PAUSE),
        }
    }

    fn fail(&mut self, cause: Diagnostic, pause: Duration) {
        // Other programs need watches too, and those of a failed scan are no use.
        self.context.source.unwatch("");
        self.state = Phase::Failed { cause, retry_at: self.context.now.monotonic + pause };
    }

    fn expire(&mut self) {
        let now = self.context.now;
        if let Some((_, end)) = &self.logged
            && end.is_some_and(|end| end <= now.wall)
        {
            self.logged = None;
        }
        if self.context.saves.next_deadline().is_none_or(|at| at > now.monotonic) {
            return;
        }
        self.steps += 1;
        for (area, path) in self.context.saves.expire(now.monotonic) {
            match (area, &mut self.state) {
                (Area::Control, Phase::Open(open)) => open.control.forget(),
                (Area::Facts, Phase::Open(open)) => open.facts.expire(&path, &mut self.context),
                _ => {}
            }
        }
    }

    fn drain(&mut self) -> Changed {
        let mut changed = Changed::Nothing;
        self.context.source.drain();
        while let Some(event) = self.context.source.next_event() {
            changed = changed.max(self.apply(event));
        }
        if let Phase::Open(open) = &mut self.state {
            open.facts.reader.unconfirmed.clear();
            open.facts.reader.tracing.end_drain();
            if open.facts.reader.unlisted.is_empty() {
                open.watching = Watching::Complete;
            }
        }
        self.context.reads = Reads::Nothing;
        self.steps += u64::from(changed != Changed::Nothing);
        changed
    }

    fn apply(&mut self, event: Event) -> Changed {
        let (open, place, name, change, is_folder, moved_to) = match (&mut self.state, event) {
            (Phase::Open(open), Event::Entry { place, name, change, is_folder, moved_to }) => {
                (open, place, name, change, is_folder, moved_to)
            }
            (Phase::Open(_), Event::Lost) => {
                self.state = Phase::Closed;
                return Changed::Status;
            }
            (Phase::Closed | Phase::Failed { .. }, _) => return Changed::Status,
        };
        let (text, context) = (String::from_utf8_lossy(&name), &mut self.context);
        let bears_on_status = match place {
            WatchTarget::Parent => return self.apply(Event::Lost),
            WatchTarget::Control("") if text == FACTS && change != Change::Written => {
                return self.apply(Event::Lost);
            }
            WatchTarget::Control(folder) => {
                let bears_on_holds = open.facts.reader.tracing.note_control_event(folder, &text);
                open.control.apply((folder, &text), change, context) || bears_on_holds
            }
            WatchTarget::Git => {
                self.git_settings += u64::from(matches!(&*text, "config" | "HEAD"));
                open.facts.reader.tracing.note_git_change();
                open.control.apply_in_git(&text, change, open.watching, context)
            }
            WatchTarget::Facts(_) if doss_gate::names::is_ignored(&text) => false,
            WatchTarget::Facts(folder) => {
                let path = catalog::prefix(&folder) + &text;
                let tracing = &mut open.facts.reader.tracing;
                let outdates_holds = tracing.note_event(&path, change, is_folder)
                    | tracing.note_save((&path, moved_to), change, is_folder);
                open.facts.apply((&folder, &name), (change, is_folder), context);
                // A name of the same topic withholds a fact, just as a rule does.
                let may_clash =
                    is_folder || open.facts.catalog.twin(&path, &Topic::of_file(&path)).is_some();
                if !open.control.note_served_change() && !outdates_holds && !may_clash {
                    return Changed::Facts;
                }
                true
            }
        };
        if bears_on_status { Changed::Status } else { Changed::Nothing }
    }
}
