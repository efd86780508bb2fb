//! The sessions of one front end. They expire and end together.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use doss_gate::policy::Policy;
use doss_gate::requester::{Requester, Room};
use jiff::Timestamp;

use super::core::{Answer, Changes, Pending};
use super::shared::{Listening, News, Shared};
use super::{Mode, Recorded, Session};

/// What a front end gets that serves many requesters: who they are, and a session for each.
#[derive(Clone)]
pub struct Roster<M = Recorded> {
    shared: Arc<Shared>,
    term: Term,
    mode: M,
}

/// Who is in any of the policy's groups. It tells nothing of their rules.
#[derive(Clone, Default)]
pub struct Members(Arc<Policy>);

impl Members {
    /// The ids that groups list, sorted. Patterns and `anyone` cover others too.
    pub fn listed(&self) -> impl Iterator<Item = &Requester> {
        self.0.requesters()
    }

    pub fn covers(&self, requester: &Requester) -> bool {
        self.0.groups_of(requester).next().is_some()
    }

    pub fn covers_platform(&self, platform: &str) -> bool {
        self.0.covers_platform(platform)
    }
}

/// How long sessions last.
#[derive(Clone)]
pub(super) struct Term {
    pub expires: Option<Timestamp>,
    pub ended: Arc<AtomicBool>,
}

impl Term {
    pub fn is_over(&self, shared: &Shared) -> bool {
        shared.is_stopped()
            || self.ended.load(Ordering::SeqCst)
            || self.expires.is_some_and(|expiry| expiry <= Timestamp::now())
    }
}

impl<M: Mode> Roster<M> {
    pub(super) fn new(shared: Arc<Shared>, expires: Option<Timestamp>, mode: M) -> Self {
        Self { shared, term: Term { expires, ended: Arc::default() }, mode }
    }

    pub fn session(&self, room: impl Into<Room>) -> Session<M> {
        Session::new(self.shared.clone(), room.into(), self.term.clone(), self.mode.clone())
    }

    /// `None` while the vault is sealed.
    pub fn try_members(&self) -> Result<Option<Members>, Pending> {
        match self.shared.ask(|state| Ok(state.rules.policy.clone())) {
            Answer::Ready(policy) => Ok(Some(Members(policy))),
            Answer::Sealed(_) => Ok(None),
            Answer::Pending(pending) => Err(pending),
        }
    }

    pub fn try_generation(&self) -> Result<u64, Pending> {
        self.shared.try_generation()
    }

    pub fn follow_changes(&self) -> Changes {
        self.shared.with_core(|core| core.follow_changes())
    }

    /// See [`Session::on_progress`].
    pub fn on_progress(&self, listener: impl Fn() + Send + 'static) -> Listening {
        self.shared.listen(News::Progress, listener)
    }

    pub fn is_over(&self) -> bool {
        self.term.is_over(&self.shared)
    }

    /// Ends every session of this roster, at once and for good.
    pub fn end(&self) {
        self.term.ended.store(true, Ordering::SeqCst);
    }
}
