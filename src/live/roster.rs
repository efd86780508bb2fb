//! The sessions of one front end. They expire and end together.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;

use super::Session;
use super::core::{Answer, Changes, Pending};
use super::shared::{Listening, News, Shared};
use crate::disclosure::policy::Policy;
use crate::disclosure::requester::Room;

/// What a front end gets that serves many requesters: who they are, and a session for each.
#[derive(Clone)]
pub struct Roster {
    shared: Arc<Shared>,
    term: Term,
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

impl Roster {
    pub(super) fn new(shared: Arc<Shared>, expires: Option<Timestamp>) -> Self {
        Self { shared, term: Term { expires, ended: Arc::default() } }
    }

    pub fn session(&self, room: impl Into<Room>) -> Session {
        Session::new(self.shared.clone(), room.into(), self.term.clone())
    }

    /// The policy, to tell who is a member. `None` while the vault is sealed.
    pub fn try_policy(&self) -> Result<Option<Arc<Policy>>, Pending> {
        match self.shared.ask(|now| Ok(now.rules.policy.clone())) {
            Answer::Ready(policy) => Ok(Some(policy)),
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
