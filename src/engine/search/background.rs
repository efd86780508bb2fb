//! A server's indexing thread. It gives each waiting view a turn, so a small one is ready early,
//! and keeps the cache in step with the vault. It starts at the first search.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::retriever::{MODEL_FAILED, Retriever, SAVE_EVERY};
use crate::live::{Listening, Session};

const TURN: Duration = Duration::from_secs(1);
/// A burst of edits or searches shares one save.
const SAVE_DELAY: Duration = Duration::from_secs(1);

pub struct Background {
    retriever: Arc<Retriever>,
    queue: Arc<Queue>,
    running: Mutex<Option<(JoinHandle<()>, Listening)>>,
}

#[derive(Default)]
struct Queue {
    work: Mutex<Work>,
    arrived: Condvar,
}

#[derive(Default)]
struct Work {
    /// One for each requester.
    views: VecDeque<Session>,
    save_at: Option<Instant>,
    vault_changed: bool,
    is_ending: bool,
}

impl Work {
    fn add(&mut self, session: &Session) {
        match self.views.iter_mut().find(|it| it.requester() == session.requester()) {
            // The later one is the less likely to have expired.
            Some(waiting) => *waiting = session.clone(),
            None => self.views.push_back(session.clone()),
        }
    }

    fn save_within(&mut self, delay: Duration) {
        let at = Instant::now() + delay;
        self.save_at = Some(self.save_at.map_or(at, |planned| planned.min(at)));
    }

    /// While indexing goes on, its own saves are enough.
    fn save_soon(&mut self) {
        self.save_within(if self.views.is_empty() { SAVE_DELAY } else { SAVE_EVERY });
    }
}

impl Queue {
    fn post(&self, change: impl FnOnce(&mut Work)) {
        change(&mut self.work.lock());
        self.arrived.notify_one();
    }
}

impl Background {
    pub(super) fn new(retriever: Arc<Retriever>) -> Self {
        Self { retriever, queue: Arc::default(), running: Mutex::default() }
    }

    pub fn index(&self, session: &Session) {
        self.start(session);
        self.queue.post(|work| work.add(session));
    }

    pub fn save_soon(&self, session: &Session) {
        self.start(session);
        self.queue.post(Work::save_soon);
    }

    /// Saves the index, and ends the thread.
    pub fn stop(&self) {
        self.queue.post(|work| work.is_ending = true);
        if let Some((thread, _listening)) = self.running.lock().take() {
            _ = thread.join();
        }
    }

    fn start(&self, session: &Session) {
        let mut running = self.running.lock();
        if running.is_some() {
            return;
        }
        let (retriever, queue) = (self.retriever.clone(), self.queue.clone());
        let thread = std::thread::Builder::new().name("doss-index".into());
        let thread = thread.spawn(move || run(&retriever, &queue)).map_err(Into::into);
        let queue = self.queue.clone();
        let note_change = move || {
            queue.post(|work| {
                work.vault_changed = true;
                work.save_soon();
            });
        };
        let thread = self.retriever.or_warn("indexing cannot start", thread);
        *running = thread.map(|thread| (thread, session.on_change(note_change)));
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.stop();
    }
}

fn run(retriever: &Retriever, queue: &Queue) {
    loop {
        let mut work = queue.work.lock();
        if work.is_ending || work.save_at.is_some_and(|at| at <= Instant::now()) {
            let (is_ending, vault_changed) =
                (work.is_ending, std::mem::take(&mut work.vault_changed));
            work.save_at = None;
            drop(work);
            if vault_changed || is_ending {
                retriever.index.note_vault_changed();
            }
            retriever.save();
            if is_ending {
                return;
            }
        } else if let Some(session) = work.views.front().cloned() {
            drop(work);
            let has_more = take_turn(retriever, queue, &session);
            let mut work = queue.work.lock();
            let latest = work.views.pop_front();
            work.views.extend(latest.filter(|_| has_more));
            work.save_soon();
        } else if let Some(at) = work.save_at {
            queue.arrived.wait_until(&mut work, at);
        } else {
            queue.arrived.wait(&mut work);
        }
    }
}

/// Whether some of the view is left for another turn.
fn take_turn(retriever: &Retriever, queue: &Queue, session: &Session) -> bool {
    let Some(encoder) = retriever.encoder() else { return false };
    let view = retriever.index.view(session);
    let all = Vec::from_iter(view.iter().filter(|fact| fact.lacks_vectors()));
    let (mut rest, started) = (&all[..], Instant::now());
    while !rest.is_empty() && started.elapsed() < TURN {
        let embedded =
            retriever.index.embed_some((session, &encoder), rest, || queue.work.lock().is_ending);
        rest = retriever.or_warn(MODEL_FAILED, embedded).unwrap_or_default();
    }
    !rest.is_empty()
}
