//! Each requester's share of the server, whichever token speaks for them.
//!
//! A requester's calls are answered one at a time, so the pool of workers takes requesters in turn.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use doss_session::Requester;
use hyper::StatusCode;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::response::Refusal;
use crate::mcp::MAX_STREAMS;

pub const DEFAULT_RATE: u32 = 100;
/// Whoever has been quiet may use this many seconds of their rate at once.
const BURST_SECONDS: u32 = 10;
/// Calls that are being received, waiting, or being sent.
const MAX_CALLS: usize = 32;

#[derive(Clone, Copy)]
pub struct Rate {
    /// What one call uses up of its maker's time.
    cost: Duration,
    burst: Duration,
}

pub struct Limits {
    rate: Rate,
    shares: Mutex<HashMap<Requester, Arc<Share>>>,
}

struct Share {
    /// When the calls so far would have been made, at the steady rate.
    spent_until: Mutex<Instant>,
    calls: Arc<Semaphore>,
    streams: Arc<Semaphore>,
    turn: tokio::sync::Mutex<()>,
}

/// A call or a stream, which counts against its requester until it is dropped.
pub struct Slot {
    share: Arc<Share>,
    _permit: OwnedSemaphorePermit,
}

impl Rate {
    pub fn new(interval: Duration, burst: u32) -> Self {
        Self { cost: interval, burst: interval * burst }
    }

    pub fn per_second(calls: u32) -> Self {
        Self::new(Duration::from_secs(1) / calls.max(1), calls.saturating_mul(BURST_SECONDS))
    }

    /// Whether there is room for a call. More that overdraw are paid off by waiting.
    pub fn charge(self, spent_until: &mut Instant, calls: u32) -> bool {
        let now = Instant::now();
        let has_room = now.max(*spent_until) + self.cost <= now + self.burst;
        if has_room {
            *spent_until = now.max(*spent_until) + self.cost * calls;
        }
        has_room
    }
}

impl Limits {
    pub fn new(rate: u32) -> Self {
        Self { rate: Rate::per_second(rate), shares: Mutex::default() }
    }

    pub fn admit(&self, requester: &Requester) -> Result<Slot, Refusal> {
        let share = self.share_of(requester);
        let call = Slot::take(&share, &share.calls)
            .ok_or_else(|| too_many(format!("over {MAX_CALLS} calls are in progress")))?;
        self.charge(&call, 1).map(|()| call)
    }

    /// Counts further calls that came in one request.
    pub fn charge(&self, slot: &Slot, calls: u32) -> Result<(), Refusal> {
        let has_room = self.rate.charge(&mut slot.share.spent_until.lock(), calls);
        has_room.then_some(()).ok_or_else(|| too_many("calls are coming too fast".into()))
    }

    fn share_of(&self, requester: &Requester) -> Arc<Share> {
        let mut shares = self.shares.lock();
        if let Some(share) = shares.get(requester) {
            return share.clone();
        }
        let now = Instant::now();
        // A host may name any number of people. Before the table grows, forget those who are idle.
        if shares.len() == shares.capacity() {
            shares.retain(|_, it| Arc::strong_count(it) > 1 || *it.spent_until.lock() > now);
            let kept = shares.len();
            shares.reserve(kept);
        }
        let share = Share {
            spent_until: now.into(),
            calls: Semaphore::new(MAX_CALLS).into(),
            streams: Semaphore::new(MAX_STREAMS).into(),
            turn: ().into(),
        };
        shares.entry(requester.clone()).or_insert(share.into()).clone()
    }
}

impl Slot {
    fn take(share: &Arc<Share>, from: &Arc<Semaphore>) -> Option<Self> {
        Some(Self { _permit: from.clone().try_acquire_owned().ok()?, share: share.clone() })
    }

    /// Waits until the requester's earlier calls are answered.
    pub async fn turn(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.share.turn.lock().await
    }

    /// A slot for a stream of the same requester.
    pub fn stream(&self) -> Result<Self, Refusal> {
        Self::take(&self.share, &self.share.streams)
            .ok_or_else(|| too_many(format!("over {MAX_STREAMS} streams are open")))
    }
}

fn too_many(what: String) -> Refusal {
    Refusal::new(StatusCode::TOO_MANY_REQUESTS, format!("{what} for this requester"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_requesters_are_forgotten_and_busy_ones_are_not() {
        let limits = Limits::new(u32::MAX);
        let busy = "k:busy".parse().unwrap();
        let calls = Vec::from_iter(std::iter::from_fn(|| limits.admit(&busy).ok()));
        assert_eq!(calls.len(), MAX_CALLS);
        for number in 0..10_000 {
            assert!(limits.admit(&format!("k:{number}").parse().unwrap()).is_ok());
        }
        assert!(limits.shares.lock().len() < 100);
        assert!(limits.admit(&busy).is_err());
    }
}
