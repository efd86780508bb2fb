//! The threads that drive the core. Each sleeps until there is something to do.

use std::time::{Duration, Instant};

use doss_gate::diagnostic::Diagnostic;

use super::alarm::Alarm;
use super::audit::Audit;
use super::core::Answer;
use super::shared::{News, Shared, now};

/// Leaves half of the promised second for the disk.
const FLUSH_DELAY: Duration = Duration::from_millis(500);
/// Amid constant saves, this leaves the looking to the readers who need it.
const LOOK_PAUSE: Duration = Duration::from_millis(10);

/// Takes in changes and deadlines as they come, so that waiting readers, front ends and the log
/// hear of them.
pub fn watch(shared: &Shared, alarm: &Alarm, mut log: SealLog) {
    let (mut announced, mut git_settings) = ((0, 0), 0);
    while !shared.is_stopped() {
        let (answer, seen, settings, is_listing, deadlines) = shared.with_core(|core| {
            core.list_more();
            let answer = core.ask(now(), |_| Ok(()));
            (
                answer,
                (core.generation(), core.progress()),
                core.git_settings,
                core.is_listing(),
                core.next_deadlines(),
            )
        });
        match std::mem::replace(&mut announced, seen) {
            before if before == seen => {}
            (generation, _) if generation == seen.0 => shared.announce(News::Progress),
            _ => shared.announce(News::Change),
        }
        if std::mem::replace(&mut git_settings, settings) != settings {
            shared.announce(News::GitSettings);
        }
        log.note(answer);
        if !is_listing {
            alarm.sleep(deadlines);
        }
    }
}

pub fn work(shared: &Shared) {
    shared.jobs.after_each(Duration::ZERO, || {
        let job = shared.with_core(|core| core.take_job().map(|(job, disk)| disk.prepare(job)));
        if let Some(done) = job.map(|job| job()) {
            shared.with_core(|core| core.finish(done));
        }
    });
}

/// Looks at each save as it comes, so that a hidden text is known before it can be moved. At `all_at` it
/// looks at every fact.
pub fn look(shared: &Shared, mut all_at: Option<Instant>) {
    let mut seen = 0;
    while shared.changes.wait(seen, all_at) {
        seen = shared.changes.count();
        let is_due = all_at.take_if(|at| *at <= Instant::now()).is_some();
        let Some((evidence, policy)) = shared.evidence() else { continue };
        evidence.look_at_saves(&policy);
        if is_due {
            evidence.look_at_all(&policy, &|| shared.is_stopped());
            (!shared.is_stopped()).then(|| evidence.gather_past());
        }
        shared.changes.pause(LOOK_PAUSE);
    }
}

pub fn flush(audit: &Audit) {
    audit.unflushed.after_each(FLUSH_DELAY, || audit.flush());
}

pub enum SealLog {
    /// A vault that is sealed from the start fails the start, which says why.
    Starting,
    /// The causes that were logged last.
    Running(Vec<Diagnostic>),
}

impl SealLog {
    fn note(&mut self, answer: Answer<()>) {
        let causes = match (answer, &*self) {
            (Answer::Pending(_), _) | (Answer::Sealed(_), Self::Starting) => return,
            (Answer::Sealed(causes), _) => causes,
            (Answer::Ready(()), _) => Vec::new(),
        };
        if let Self::Running(before) = self {
            if causes.is_empty() && !before.is_empty() {
                log::info!("reopened: the vault is served again");
            }
            for cause in causes.iter().filter(|cause| !before.contains(cause)) {
                log::warn!("sealed: {cause}");
            }
        }
        *self = Self::Running(causes);
    }
}
