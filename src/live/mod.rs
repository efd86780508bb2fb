//! The current view of each requester, and the audited read.
//!
//! One lock guards the tracker, the text cache and the journal, so a read is judged and recorded
//! against one state. Nothing waits for a save, a flush or a listener while it holds that lock.
//! Scans use rayon under it, so a view must not be asked from one of rayon's threads.

mod background;
mod changes;
mod control;
mod facts;
mod report;
mod saves;
mod texts;
mod tracker;
mod view;

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use parking_lot::Mutex;

pub use report::Report;
pub use saves::Unsettled;
pub use view::{Found, View};

use crate::disclosure::access::Grants;
use crate::disclosure::diagnostic::Diagnostic;
use crate::disclosure::requester::Requester;
use crate::vault::{Sealed, Vault, devices, ledger};
use background::Bells;
use texts::Texts;
use tracker::{Snapshot, Tracker};

/// How long one call waits in all. A little over one save's wait, so that runs out first.
pub const PATIENCE: Duration = saves::SETTLE.saturating_add(Duration::from_millis(10));

pub struct Options {
    /// Whose facts the owner's reports are about.
    pub audience: Audience,
    /// The way out that the ledger names. Nothing for a preview or a copy, which record nothing.
    pub via: Option<&'static str>,
    pub expires: Option<Timestamp>,
}

#[derive(Clone)]
pub enum Audience {
    One(Requester),
    /// Every member of every group.
    Everyone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    Wait,
    /// The caller has waited long enough: what is unsettled counts as absent.
    Spent,
}

impl Patience {
    fn or<T>(self, answer: Result<T, Unsettled>, absent: T) -> Result<T, Unsettled> {
        if self == Self::Spent { Ok(answer.unwrap_or(absent)) } else { answer }
    }
}

/// Asks until there is an answer, which there is at the latest when patience is spent.
fn patiently<T>(mut ask: impl FnMut(Patience) -> Result<T, Unsettled>) -> T {
    let started = Instant::now();
    loop {
        match ask(if started.elapsed() < PATIENCE { Patience::Wait } else { Patience::Spent }) {
            Ok(answer) => return answer,
            Err(Unsettled) => std::thread::sleep(Duration::from_millis(1)),
        }
    }
}

/// The owner's handle on a watched vault. It lasts as long as the process.
#[derive(Clone)]
pub struct Live {
    shared: Arc<Shared>,
}

struct Shared {
    vault: Vault,
    options: Options,
    started: Timestamp,
    /// Keys the manifest's token.
    key: [u8; 32],
    state: Mutex<State>,
    listeners: Mutex<Vec<Box<dyn Fn() + Send>>>,
    bells: Bells,
    ended: AtomicBool,
    journal_failing: AtomicBool,
}

struct State {
    tracker: Tracker,
    texts: Texts,
    audit: Option<Arc<ledger::Recorder>>,
}

impl Live {
    /// Fails with [`Sealed`] if the vault may not be served. Starts threads.
    pub fn start(vault: &Vault, options: Options) -> Result<Self> {
        let tracker = Tracker::new(vault).map_err(|problem| Sealed(problem.into()))?;
        let (bells, sleepers) = Bells::new()?;
        let mut key = [0; 32];
        getrandom::fill(&mut key)?;
        let live = Self {
            shared: Arc::new(Shared {
                vault: vault.clone(),
                options,
                started: Timestamp::now(),
                key,
                state: Mutex::new(State { tracker, texts: Texts::new(), audit: None }),
                listeners: Mutex::default(),
                bells,
                ended: AtomicBool::new(false),
                journal_failing: AtomicBool::new(false),
            }),
        };
        if let Some(problems) = live.seal() {
            return Err(Sealed(problems).into());
        }
        if let Some(via) = live.shared.options.via {
            let root = vault.root()?;
            let audit = ledger::Recorder::new(via, &root, Timestamp::now()).with_context(|| {
                format!(
                    "reads cannot be recorded in {} — make the vault writable, or look for \
                     yourself with `doss mount --preview`",
                    ledger::JOURNALS
                )
            })?;
            live.shared.state.lock().audit = Some(Arc::new(audit));
            // Only so that `doss log` can name the device at once. The move makes it if this fails.
            let _ = devices::this_id(vault.path(), &root);
        }
        live.shared.state.lock().tracker.log.for_owner.take();
        sleepers.start(&live);
        Ok(live)
    }

    pub fn view(&self, requester: &Requester) -> View {
        View::new(self.clone(), requester.clone())
    }

    pub fn options(&self) -> &Options {
        &self.shared.options
    }

    /// Why the vault is sealed, if it is. For the owner only.
    pub fn seal(&self) -> Option<Vec<Diagnostic>> {
        // Something that keeps changing is given the time of several saves to hold still.
        let mut answers = (0..8).map(|_| self.try_as_owner(|_| Ok(())));
        let restless = || Err(saves::still_open(crate::disclosure::policy::PATH).into());
        answers.find_map(Result::ok).unwrap_or_else(restless).err()
    }

    /// Seals the vault from `moment` on, in place of any earlier such plan.
    pub fn seal_at(&self, moment: Timestamp, cause: Diagnostic) {
        self.shared.state.lock().tracker.seal_at = Some((moment, cause));
        self.shared.bells.wake_watcher();
    }

    /// Calls `listener`, on another thread, after anything that a view shows may have changed.
    /// It must return at once.
    pub fn on_change(&self, listener: impl Fn() + Send + 'static) {
        self.shared.listeners.lock().push(Box::new(listener));
    }

    /// A number that stays the same only while every view does.
    pub fn try_generation(&self) -> Result<u64, Unsettled> {
        self.with_state(|state| state.tracker.ask(|_| Ok(())).map(|_| state.tracker.log.generation))
    }

    pub fn generation(&self) -> Option<u64> {
        patiently(|patience| patience.or(self.try_generation().map(Some), None))
    }

    fn generation_seen(&self) -> u64 {
        self.shared.state.lock().tracker.log.generation
    }

    /// The paths in `self/` that changed since the last call; `""` is all of it.
    pub fn take_changes(&self) -> BTreeSet<Box<str>> {
        self.shared.state.lock().tracker.log.for_front_end.take()
    }

    /// The policy, to tell who is a member. While the vault is sealed there is none.
    pub fn try_policy(&self) -> Result<Option<Arc<crate::disclosure::policy::Policy>>, Unsettled> {
        self.with_state(|state| state.tracker.ask(|now| Ok(now.rules.policy.clone())))
            .map(Result::ok)
    }

    /// The folder rules of all groups. For the owner only, and nothing while the vault is sealed.
    pub fn grants_of_everyone(&self) -> Option<Grants> {
        self.ask_as_owner(|now| Ok(now.rules.access.of_everyone()))
    }

    pub fn is_over(&self) -> bool {
        self.shared.ended.load(Ordering::SeqCst)
            || self.shared.options.expires.is_some_and(|expiry| expiry <= Timestamp::now())
    }

    /// Stops serving, at once and for good.
    pub fn end(&self) {
        self.shared.ended.store(true, Ordering::SeqCst);
    }

    /// Stops serving, and moves the journal into the ledger.
    pub fn finish(&self) -> Result<()> {
        self.end();
        self.flush();
        // A vault that is gone has taken its journal with it.
        match self.shared.options.via.is_some() && Vault::exists_at(self.shared.vault.path()) {
            true => ledger::settle(&self.shared.vault),
            false => Ok(()),
        }
    }

    fn flush(&self) {
        let audit = self.shared.state.lock().audit.clone();
        if let Some(Err(error)) = audit.map(|audit| audit.flush()) {
            log::error!("the journal cannot be flushed to disk: {error}");
        }
    }

    fn note_record(&self, recorded: &io::Result<bool>) {
        let failing = &self.shared.journal_failing;
        match recorded {
            Ok(false) => {}
            Ok(true) => {
                failing.store(false, Ordering::Relaxed);
                self.shared.bells.wake_flusher();
            }
            Err(error) if !failing.swap(true, Ordering::Relaxed) => {
                log::error!("reads are refused, because they cannot be recorded: {error}");
            }
            Err(_) => {}
        }
    }

    /// Whoever drains an event takes it from under the watching thread, which is told here.
    fn with_state<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.shared.state.lock();
        let progress =
            |state: &State| (state.tracker.log.generation, state.tracker.next_deadline());
        let before = progress(&state);
        let outcome = work(&mut state);
        let moved = progress(&state) != before;
        // Fairly, so that a long report taken in batches lets readers in between.
        parking_lot::MutexGuard::unlock_fair(state);
        if moved {
            self.shared.bells.wake_watcher();
        }
        outcome
    }

    fn try_as_owner<T>(
        &self,
        mut question: impl FnMut(Snapshot) -> Result<T, Unsettled>,
    ) -> Result<Result<T, Vec<Diagnostic>>, Unsettled> {
        patiently(|patience| {
            patience.or(
                self.with_state(|state| state.tracker.ask(&mut question)).map(Ok),
                Err(Unsettled),
            )
        })
    }

    /// Nothing if the vault is sealed or does not settle.
    fn ask_as_owner<T>(&self, question: impl FnMut(Snapshot) -> Result<T, Unsettled>) -> Option<T> {
        self.try_as_owner(question).ok()?.ok()
    }
}
