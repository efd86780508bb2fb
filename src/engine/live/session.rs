//! One requester's view as it is now. This is all that a front end holds.
//!
//! Paths are relative to `self/`. The `try_` calls never block: they say [`Pending`] and are asked
//! again after [`Session::on_progress`]. The others do that waiting themselves.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use doss_gate::decision::{Disclosed, Gate, Offer};
use doss_gate::fact::Summary;
use doss_gate::policy::access::Grants;
use doss_gate::policy::only_for::Tag;
use doss_gate::policy::{Level, Policy};
use doss_gate::requester::{Requester, Room};
use jiff::Timestamp;

use super::audit::{Mode, Recorded};
use super::core::{Answer, Changes, Core, Found, Listing, Pending, Snapshot, WaitFor};
use super::disk::Disk;
use super::manifest::{self, ManifestCache};
use super::roster::Term;
use super::shared::{Listening, News, Shared, now};
use crate::vault::ledger::{self, Excerpt};
use crate::view::{self, Manifest};

#[derive(Clone)]
pub struct Session<M = Recorded> {
    shared: Arc<Shared>,
    room: Room,
    term: Term,
    token: Option<Arc<str>>,
    manifest: Arc<ManifestCache>,
    mode: M,
}

/// The files that pass the gate by their names, in path order. Some may hold nothing that is served,
/// so the list must not reach a requester.
pub(crate) struct Granted {
    pub files: Vec<(String, Level)>,
    pub policy: Arc<Policy>,
    /// The restricted tags that the view has.
    pub tags: BTreeSet<Tag>,
}

type Peeked = (Disclosed, Vec<(Tag, bool)>, super::Clearance);

/// Whether a question also checks the access file for a change that raised no event. That costs a
/// `stat`, so lookups and listings do not.
#[derive(Clone, Copy, PartialEq, Eq)]
enum AccessCheck {
    Cached,
    Revalidated,
}

impl<M: Mode> Session<M> {
    pub(super) fn new(shared: Arc<Shared>, room: Room, term: Term, mode: M) -> Self {
        Self { shared, room, term, token: None, manifest: Arc::default(), mode }
    }

    /// Has each record name the bearer token that asked.
    pub fn with_token(self, id: &str) -> Self {
        Self { token: Some(id.into()), ..self }
    }

    pub fn requester(&self) -> &Requester {
        self.room.requester()
    }

    pub(crate) fn listeners(&self) -> &[Requester] {
        self.room.listeners()
    }

    pub fn expires(&self) -> Option<Timestamp> {
        self.term.expires
    }

    /// Whether the session has expired or was ended. Nothing is served from then on.
    pub fn is_over(&self) -> bool {
        self.term.is_over(&self.shared)
    }

    /// Ends this session, its clones and the rest of its roster, at once and for good.
    pub fn end(&self) {
        self.term.ended.store(true, Ordering::SeqCst);
    }

    /// Every question goes through here, and so through this requester's gate. `None` if the view
    /// is sealed or over; the causes of a seal stop here.
    fn ask<T>(
        &self,
        (access, wait_for): (AccessCheck, WaitFor),
        mut question: impl FnMut(&Gate, &mut Snapshot<Disk>) -> Result<T, Pending>,
    ) -> Result<Option<T>, Pending> {
        let ask = |core: &mut Core<Disk>| {
            if access == AccessCheck::Revalidated {
                core.revalidate_access();
            }
            core.ask(now(), |state| {
                question(&state.gate(self.requester()).with(self.room.others()), state)
            })
        };
        match self.shared.with_core(ask) {
            _ if self.is_over() => Ok(None),
            Answer::Ready(answer) => Ok(Some(answer)),
            Answer::Sealed(_) => Ok(None),
            Answer::Pending(pending) => wait_for.or(Err(pending), None),
        }
    }

    pub fn try_find(&self, path: &str, wait_for: WaitFor) -> Result<Option<Found>, Pending> {
        self.ask((AccessCheck::Cached, wait_for), |gate, state| state.find(gate, path))
            .map(Option::flatten)
    }

    /// Empty for a folder that is not in the view.
    pub fn try_list(&self, folder: &str, wait_for: WaitFor) -> Result<Listing, Pending> {
        let listing = self
            .ask((AccessCheck::Cached, wait_for), |gate, state| state.list(gate, folder, wait_for));
        listing.map(Option::unwrap_or_default)
    }

    /// Every served fact, in path order.
    pub fn facts(&self) -> Vec<(String, Offer)> {
        let facts = self.shared.waiting(|wait_for| {
            self.ask((AccessCheck::Cached, wait_for), |gate, state| {
                let mut facts = Vec::new();
                state.judge_all(gate, wait_for, |path, verdict| {
                    facts.extend(verdict.offer().map(|offer| (path.to_owned(), offer)));
                })?;
                Ok(facts)
            })
        });
        facts.unwrap_or_default()
    }

    /// For a search, which has most texts in its index already. `None` while the view is sealed.
    pub(crate) fn granted(&self) -> Option<Granted> {
        self.shared.waiting(|wait_for| {
            self.ask((AccessCheck::Cached, wait_for), |gate, state| {
                Ok(Granted {
                    files: state.granted(gate, wait_for)?,
                    policy: state.rules.policy.clone(),
                    tags: gate.allowed_tags().cloned().collect(),
                })
            })
        })
    }

    /// The fact's text, once its first read by this requester is in the journal.
    pub fn try_read(
        &self,
        path: &str,
        uid: u32,
        wait_for: WaitFor,
    ) -> Result<io::Result<Option<M::Text>>, Pending> {
        self.try_read_part(path, uid, wait_for, |_| Some(None))
    }

    /// `choose` gives the part to record, or `None` if the text is not wanted after all.
    fn try_read_part(
        &self,
        path: &str,
        uid: u32,
        wait_for: WaitFor,
        choose: impl FnOnce(&Disclosed) -> Option<Option<Excerpt>>,
    ) -> Result<io::Result<Option<M::Text>>, Pending> {
        let granted = self.ask((AccessCheck::Revalidated, wait_for), |gate, state| {
            let text = state.text(gate, path)?;
            Ok(text.map(|text| (text, state.source().root(), state.rules.policy.clone())))
        })?;
        let Some((disclosed, root, policy)) = &granted.flatten() else { return Ok(Ok(None)) };
        let Some(part) = choose(disclosed) else { return Ok(Ok(None)) };
        let (to, policy_hash, token) = (self.room.listeners(), &policy.hash, self.token.as_deref());
        let read = ledger::Disclosure {
            to,
            uid,
            path,
            disclosed,
            part: part.as_ref(),
            policy_hash,
            token,
        };
        let recorded = self.mode.release(&self.shared, root, &read);
        wait_for.or(recorded.map(|audited| audited.map(Some)), Err(io::ErrorKind::TimedOut.into()))
    }

    pub fn read(&self, path: &str, uid: u32) -> io::Result<Option<M::Text>> {
        self.shared.waiting(|wait_for| self.try_read(path, uid, wait_for))
    }

    /// What `choose` picks of the fact's text, once that is in the journal, and whether it is only a
    /// part. It picks a part, or all with `Some(None)`, or nothing.
    pub(crate) fn read_part(
        &self,
        path: &str,
        uid: u32,
        choose: impl Fn(&Disclosed) -> Option<Option<Excerpt>>,
    ) -> io::Result<Option<(Arc<str>, bool)>> {
        let mut part = None;
        let whole = self.shared.waiting(|wait_for| {
            self.try_read_part(path, uid, wait_for, |text| {
                part = choose(text)?;
                Some(part.clone())
            })
        })?;
        Ok(whole.and_then(|whole| match part {
            Some(part) => Some((part.of(whole.text())?.into(), true)),
            None => Some((whole.text().clone(), false)),
        }))
    }

    /// Whether an open file may go on giving `old`, now that the fact at `path` has another text.
    pub fn try_may_keep(&self, path: &str, old: Option<&[u8]>) -> Result<bool, Pending> {
        let asking = (AccessCheck::Cached, WaitFor::Everything);
        Ok(self.ask(asking, |gate, state| state.may_keep(gate, path, old))? == Some(true))
    }

    /// The fact's text with no record, for ranking it, and what the gate says of each of its tags.
    pub(crate) fn peek(&self, path: &str) -> Option<Peeked> {
        let text = self.shared.waiting(|wait_for| {
            self.ask((AccessCheck::Revalidated, wait_for), |gate, state| {
                let answers =
                    |it: Summary| it.tags().map(|tag| (tag.clone(), gate.allows(tag))).collect();
                let found = state.text(gate, path)?.zip(state.summary(path).map(answers));
                Ok(found.map(|(text, tags)| (text, tags, state.facts.clearance(path))))
            })
        });
        text.flatten()
    }

    /// When the first of these facts will be lowered by the end of its grant.
    pub fn first_end<'p>(&self, paths: impl Iterator<Item = &'p str> + Clone) -> Option<Timestamp> {
        let end = self.shared.waiting(|wait_for| {
            self.ask((AccessCheck::Cached, wait_for), |gate, state| {
                let schedules =
                    paths.clone().map(|path| gate.schedule_of(&state.facts.catalog, path));
                Ok(schedules.flat_map(|schedule| schedule.ends(gate.now())).min())
            })
        });
        end.flatten()
    }

    /// `None` while the view is sealed. A room has no folders.
    pub fn grants(&self) -> Option<Grants> {
        self.shared.waiting(|wait_for| self.try_grants(wait_for))
    }

    fn try_grants(&self, wait_for: WaitFor) -> Result<Option<Grants>, Pending> {
        self.ask((AccessCheck::Revalidated, wait_for), |_, state| {
            Ok(match self.room.others() {
                [] => state.rules.access.grants(&state.rules.policy, self.requester()),
                _ => Grants::default(),
            })
        })
    }

    pub fn try_access_json(&self, wait_for: WaitFor) -> Result<String, Pending> {
        let grants = self.try_grants(wait_for)?.unwrap_or_default();
        Ok(view::access_json(self.requester(), &grants, std::env::home_dir().as_deref()))
    }

    pub fn access_json(&self) -> String {
        self.shared.waiting(|wait_for| self.try_access_json(wait_for))
    }

    pub fn try_manifest(&self, wait_for: WaitFor) -> Result<Manifest, Pending> {
        let subject = manifest::Subject {
            shared: &self.shared,
            requester: self.requester(),
            expires: self.term.expires,
        };
        let open = self.ask((AccessCheck::Cached, wait_for), |gate, state| {
            self.manifest.get_or_make(&subject, gate, state, wait_for)
        })?;
        Ok(subject.dated(open.unwrap_or_else(|| subject.sealed())))
    }

    pub fn manifest(&self) -> Manifest {
        self.shared.waiting(|wait_for| self.try_manifest(wait_for))
    }

    /// A number that stays the same only while the view does. Hidden changes move it too, so it is
    /// never shown to a requester.
    pub fn try_generation(&self) -> Result<u64, Pending> {
        self.shared.try_generation()
    }

    /// `None` if the vault does not hold still.
    pub fn generation(&self) -> Option<u64> {
        self.shared.waiting(|wait_for| wait_for.or(self.try_generation().map(Some), None))
    }

    pub fn follow_changes(&self) -> Changes {
        self.shared.with_core(|core| core.follow_changes())
    }

    /// Calls `listener` after the view may have changed, which includes changes that are hidden. It
    /// runs on the engine's thread: it must return at once, and must not call a session.
    pub fn on_change(&self, listener: impl Fn() + Send + 'static) -> Listening {
        self.shared.listen(News::Change, listener)
    }

    /// The same, and also whenever a pending question may have an answer.
    pub fn on_progress(&self, listener: impl Fn() + Send + 'static) -> Listening {
        self.shared.listen(News::Progress, listener)
    }

    /// Calls `look` now and after each possible change, until it finds something. `None` at
    /// `deadline`, or once the engine has stopped.
    pub fn watch_until<T>(
        &self,
        deadline: Option<Instant>,
        mut look: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        loop {
            let seen = self.shared.changes.count();
            let found = look();
            let is_late = deadline.is_some_and(|deadline| deadline <= Instant::now());
            if found.is_some() || is_late || self.shared.is_stopped() {
                return found;
            }
            self.shared.changes.wait(seen, deadline);
        }
    }
}
