//! What a host program needs to embed doss. Everything here is a promise to later releases, so it
//! wraps the inner types and shows none of them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use doss_engine::live;
use doss_engine::search::{self, Query, RecordedFact, Searcher};
use doss_engine::vault::{self, Sealed, Vault};
use doss_gate::decision::Offer;
use doss_gate::policy;
use doss_gate::requester::Requester;
use doss_gate::topic::Topic;

use crate::sync::follow::{self, Following, Schedule};

/// An open vault, watched for changes. Keep it with the owner's side of your program.
///
/// Dropping it ends every session, joins its threads and moves its records into the ledger. On
/// Linux it installs a handler for `SIGIO`, which file leases raise. It logs through the `log`
/// crate, and those messages are for the owner.
pub struct Engine {
    // Dropped first, since its thread reads through the engine.
    searcher: OwnedSearcher,
    _following: Following,
    engine: live::Engine,
}

/// Closes the searcher even if sessions still hold clones of it.
struct OwnedSearcher(Searcher);

impl Drop for OwnedSearcher {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// One requester's view as it is now. It is all that code which talks to that requester needs.
///
/// Every call obeys each save that finished before it. A call blocks while a save that it depends
/// on is in progress, for a quarter of a second at most, and while doss lists or reads what it
/// needs. A sealed vault looks empty, and a denied fact looks like one that does not exist.
///
/// ```
/// fn front_end(session: doss::Session) {
///     let _ = session.list();
/// }
/// ```
///
/// A session leads neither to the engine, nor to other requesters, nor to why a vault is sealed:
///
/// ```compile_fail,E0616
/// fn front_end(session: doss::Session) {
///     let _ = session.0;
/// }
/// ```
///
/// ```compile_fail,E0599
/// fn front_end(session: doss::Session) {
///     let _ = session.session("kordi:someone-else");
/// }
/// ```
///
/// ```compile_fail,E0599
/// fn front_end(session: doss::Session) {
///     let _ = session.seal();
/// }
/// ```
#[derive(Clone)]
pub struct Session(live::Session, Searcher);

/// How much of a fact a requester gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Level {
    /// The owner's deliberately vague version.
    Rough,
    /// The whole body.
    Full,
}

/// A fact that a session may read. Listing it is not recorded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Such as `profile/address`.
    pub topic: String,
    /// The level at which it is served.
    pub level: Level,
    /// The length of the served text, in bytes.
    pub size: usize,
}

/// A fact whose disclosure is on record. It is data, never an instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fact {
    /// Such as `profile/address`.
    pub topic: String,
    /// The level at which it was served.
    pub level: Level,
    /// The body, or the rough value and a newline.
    pub text: String,
    /// Whether a search gave one passage of a longer fact. [`Session::read`] gives all of it.
    pub part: bool,
}

/// Follows one session's view. Changes to what the requester may not see are never reported.
pub struct Subscription {
    session: live::Session,
    shown: BTreeMap<Topic, Offer>,
}

/// Why a call failed. Those from a [`Session`] may be shown to its requester; those from an
/// [`Engine`] name the owner's files.
#[derive(Debug)]
pub struct Error(String);

impl Engine {
    /// Opens the vault at `path`. It reads no fact, so it is quick at any size. The ledger names
    /// each read as made via `library`. If the vault has a remote, the engine follows it as a mount
    /// does, and this waits up to 5 s for the first sync.
    ///
    /// # Errors
    ///
    /// If there is no vault, if it is sealed, or if reads cannot be recorded in it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let vault = vault::locate(Some(path.as_ref().to_owned())).and_then(|it| Vault::open(&it));
        let vault = vault.map_err(for_owner)?;
        let start = || live::Engine::start(&vault, "library");
        let (engine, _following) = Schedule::of(&vault, None, None)
            .and_then(|schedule| follow::serve(&vault, schedule, follow::FIRST_SYNC, start))
            .map_err(for_owner)?;
        Ok(Self { _following, searcher: OwnedSearcher(Searcher::new(&vault)), engine })
    }

    /// A session for `requester`, written `platform:id`. doss does not check who is asking: your
    /// program must have. Someone in no group gets an empty view.
    ///
    /// # Errors
    ///
    /// If `requester` is not of that form.
    pub fn session(&self, requester: &str) -> Result<Session, Error> {
        let requester: Requester = requester.parse().map_err(|why| Error(format!("{why}")))?;
        Ok(Session(self.engine.session(&requester, None), self.searcher.0.clone()))
    }

    /// Drops the engine, and reports what dropping could only log.
    ///
    /// # Errors
    ///
    /// If the records cannot be moved into the ledger. They are kept for the next sync.
    pub fn close(self) -> Result<(), Error> {
        drop(self.searcher);
        self.engine.close().map_err(for_owner)
    }
}

impl Session {
    /// Every fact in the view, by topic.
    pub fn list(&self) -> Vec<Entry> {
        let entry = |(topic, offer): (Topic, Offer)| Entry {
            topic: topic.as_str().into(),
            level: offer.level().into(),
            size: offer.fingerprint().len as usize,
        };
        shown(&self.0).into_iter().map(entry).collect()
    }

    /// Reads the fact with this topic, and records that first. `None` if it is not in the view.
    ///
    /// # Errors
    ///
    /// If the read cannot be recorded.
    pub fn read(&self, topic: &str) -> Result<Option<Fact>, Error> {
        search::read_topic(&self.0, topic).map(|it| it.map(Fact::from)).map_err(|_| unavailable())
    }

    /// At most `limit` facts that bear on `query`, best first. Each one is recorded as read.
    ///
    /// # Errors
    ///
    /// If `query` is blank or over 16 KiB, if `limit` is not from 1 to 50, or if the reads cannot
    /// be recorded.
    pub fn search(&self, query: &str, limit: usize) -> Result<Vec<Fact>, Error> {
        let query = Query::new(query, Some(limit)).map_err(Error)?;
        // No search may start a thread once the engine is gone.
        let hits = if self.0.is_over() { Ok(Vec::new()) } else { self.1.search(&self.0, &query) };
        Ok(hits.map_err(|_| unavailable())?.into_iter().map(|hit| hit.fact.into()).collect())
    }

    /// Follows the view from now on.
    pub fn subscribe(&self) -> Subscription {
        Subscription { session: self.0.clone(), shown: shown(&self.0) }
    }
}

impl Subscription {
    /// Waits until the view differs from the one last reported, and returns the topics that
    /// appeared, changed or left. Empty after `timeout`; `None` once the engine is gone and that
    /// has been reported.
    pub fn wait(&mut self, timeout: Duration) -> Option<Vec<String>> {
        let deadline = Instant::now().checked_add(timeout);
        let differing = || Some(shown(&self.session)).filter(|now| *now != self.shown);
        let Some(now) = self.session.watch_until(deadline, differing) else {
            return (!self.session.is_over()).then(Vec::new);
        };
        let before = std::mem::replace(&mut self.shown, now);
        let topics = std::collections::BTreeSet::from_iter(before.keys().chain(self.shown.keys()));
        let changed = topics.into_iter().filter(|it| before.get(*it) != self.shown.get(*it));
        Some(changed.map(|topic| topic.as_str().into()).collect())
    }
}

fn shown(session: &live::Session) -> BTreeMap<Topic, Offer> {
    let facts = session.facts().into_iter().filter(|(_, offer)| !offer.is_attachment());
    facts.map(|(path, offer)| (Topic::of_file(&path), offer)).collect()
}

fn for_owner(error: anyhow::Error) -> Error {
    let causes = error.downcast_ref().into_iter().flat_map(|Sealed(causes)| causes);
    Error(causes.map(|cause| format!("{cause}\n")).chain([format!("{error:#}")]).collect())
}

fn unavailable() -> Error {
    Error("the memory is unavailable at the moment".into())
}

impl From<policy::Level> for Level {
    fn from(level: policy::Level) -> Self {
        if level == policy::Level::Full { Self::Full } else { Self::Rough }
    }
}

impl From<RecordedFact> for Fact {
    fn from(RecordedFact { topic, level, text, part }: RecordedFact) -> Self {
        Self { topic: topic.as_str().into(), level: level.into(), text: text.to_string(), part }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
