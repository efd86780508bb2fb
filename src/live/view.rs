//! One requester's view as it is now. This is all that a front end holds.
//!
//! Paths are relative to `self/`. The `try_` calls never block: they say [`Unsettled`] and are
//! asked again. The others do that waiting themselves.

use std::io;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::tracker::Snapshot;
use super::{Live, Patience, Unsettled, patiently};
use crate::disclosure::access::Grants;
use crate::disclosure::catalog::Child;
use crate::disclosure::gate::{Disclosed, Gate, Offer, Verdict};
use crate::disclosure::requester::Requester;
use crate::disclosure::topic::Topic;
use crate::disclosure::view::{self, Manifest, State};
use crate::vault::{git, ledger};

/// Without an expiry, the manifest's lease ends between one and two of these ahead.
const LEASE_STEP: i64 = 15 * 60;

#[derive(Clone)]
pub struct View {
    live: Live,
    requester: Requester,
    /// The manifest, and the generation that it was worked out for.
    manifest: Arc<Mutex<Option<(u64, Manifest)>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    Folder,
    Fact(Offer),
}

/// The names in a folder.
pub type Listing = Vec<(Box<str>, Found)>;

impl View {
    pub(super) fn new(live: Live, requester: Requester) -> Self {
        Self { live, requester, manifest: Arc::default() }
    }

    /// Whether the view has expired or was ended. Nothing is served from then on.
    pub fn is_over(&self) -> bool {
        self.live.is_over()
    }

    /// Asks through this requester's gate. Nothing if the view is sealed or over.
    fn ask<T>(
        &self,
        patience: Patience,
        mut question: impl FnMut(&Gate, &mut Snapshot) -> Result<T, Unsettled>,
    ) -> Result<Option<T>, Unsettled> {
        let answer = self.live.with_state(|state| {
            state
                .tracker
                .ask(|mut now| question(&Gate::new(&now.rules.policy, &self.requester), &mut now))
        });
        patience.or(answer.map(|answer| answer.ok().filter(|_| !self.is_over())), None)
    }

    pub fn try_find(&self, path: &str, patience: Patience) -> Result<Option<Found>, Unsettled> {
        let found =
            self.ask(patience, |gate, now| match now.facts.judge(gate, path, now.log)?.offer() {
                Some(offer) => Ok(Some(Found::Fact(offer))),
                None => Ok(holds_a_fact(gate, now, path)?.then_some(Found::Folder)),
            });
        found.map(Option::flatten)
    }

    /// Empty for a folder that is not in the view.
    pub fn try_list(&self, folder: &str, patience: Patience) -> Result<Listing, Unsettled> {
        let listing = self.ask(patience, |gate, now| {
            let mut listing = Listing::new();
            if !gate.may_reach(folder) {
                return Ok(listing);
            }
            if now.facts.vanished_beneath(gate, folder).next().is_some() {
                patience.or(Err(Unsettled), ())?;
            }
            for child in now.facts.catalog.children(folder) {
                let (path, found) = match &child {
                    Child::File(path) => {
                        let verdict = now.facts.judge(gate, path, now.log);
                        (path, verdict.map(|verdict| verdict.offer().map(Found::Fact)))
                    }
                    Child::Folder(path) => {
                        (path, holds_a_fact(gate, now, path).map(|it| it.then_some(Found::Folder)))
                    }
                };
                let name = path.rsplit('/').next().unwrap_or(path);
                listing.extend(patience.or(found, None)?.map(|found| (name.into(), found)));
            }
            Ok(listing)
        });
        listing.map(Option::unwrap_or_default)
    }

    /// The fact's text, once its first read by this requester is in the journal.
    pub fn try_read(
        &self,
        path: &str,
        uid: u32,
        patience: Patience,
    ) -> Result<io::Result<Option<Disclosed>>, Unsettled> {
        self.fetch(path, Some(uid), patience)
    }

    pub fn read(&self, path: &str, uid: u32) -> io::Result<Option<Disclosed>> {
        patiently(|patience| self.try_read(path, uid, patience))
    }

    /// The fact's text with no record, for ranking it. It must not reach the requester.
    pub fn peek(&self, path: &str) -> Option<Disclosed> {
        patiently(|patience| self.fetch(path, None, patience)).ok()?
    }

    fn fetch(
        &self,
        path: &str,
        uid: Option<u32>,
        patience: Patience,
    ) -> Result<io::Result<Option<Disclosed>>, Unsettled> {
        let fetched = self.live.with_state(|state| {
            state.tracker.doubt_access();
            let answer = state.tracker.ask(|now| {
                let gate = Gate::new(&now.rules.policy, &self.requester);
                now.facts.doubt(path, now.log);
                let Some(offer) = now.facts.judge(&gate, path, now.log)?.offer() else {
                    return Ok(None);
                };
                let Some(text) = state.texts.get_or(offer, || now.facts.redeem(path, offer)) else {
                    now.facts.forget(path, now.log);
                    return Err(Unsettled);
                };
                Ok(Some((text, now.root.clone(), now.rules.policy.clone())))
            })?;
            let Some((text, root, policy)) = answer.ok().flatten().filter(|_| !self.is_over())
            else {
                return Ok(Ok(None));
            };
            let Some((audit, uid)) = state.audit.as_mut().zip(uid) else {
                return Ok(Ok(Some(text)));
            };
            let (to, policy_hash) = (std::slice::from_ref(&self.requester), &policy.hash);
            let read = ledger::Read { to, uid, path, disclosed: &text, policy_hash, token: None };
            let patience = std::time::Duration::from_secs(1);
            let recorded = audit.record(&root, Timestamp::now(), &read, patience);
            self.live.note_record(&recorded);
            Ok(recorded.map(|_| Some(text)))
        });
        patience.or(fetched, Ok(None))
    }

    /// Every served fact, in path order.
    pub fn facts(&self) -> Vec<(String, Offer)> {
        let mut facts = Vec::new();
        let found = patiently(|patience| {
            self.ask(patience, |gate, now| {
                facts.clear();
                each_verdict(gate, now, patience, |path, verdict| {
                    facts.extend(verdict.offer().map(|offer| (path.to_owned(), offer)));
                })
            })
        });
        found.map(|()| facts).unwrap_or_default()
    }

    /// Nothing while the view is sealed.
    pub fn grants(&self) -> Option<Grants> {
        patiently(|patience| self.try_grants(patience))
    }

    fn try_grants(&self, patience: Patience) -> Result<Option<Grants>, Unsettled> {
        self.live.with_state(|state| state.tracker.doubt_access());
        self.ask(patience, |_, now| Ok(now.rules.access.grants(&now.rules.policy, &self.requester)))
    }

    pub fn try_access_json(&self, patience: Patience) -> Result<String, Unsettled> {
        let grants = self.try_grants(patience)?.unwrap_or_default();
        Ok(view::access_json(&self.requester, &grants, std::env::home_dir().as_deref()))
    }

    pub fn access_json(&self) -> String {
        patiently(|patience| self.try_access_json(patience))
    }

    pub fn try_manifest(&self, patience: Patience) -> Result<Manifest, Unsettled> {
        let mut cached = self.manifest.lock();
        let open = self.ask(patience, |gate, now| match &*cached {
            Some((generation, manifest)) if *generation == now.log.generation => {
                Ok((*generation, manifest.clone()))
            }
            _ => Ok((now.log.generation, self.open_manifest(gate, now, patience)?)),
        })?;
        let mut manifest = match open {
            Some(open) if patience == Patience::Wait => cached.insert(open).1.clone(),
            Some((_, manifest)) => manifest,
            None => self.sealed_manifest(),
        };
        let shared = &self.live.shared;
        manifest.source_vault_commit = git::head(shared.vault.path());
        if shared.options.expires.is_none() {
            let step = Timestamp::now().as_second() / LEASE_STEP * LEASE_STEP;
            let step = Timestamp::from_second(step).unwrap_or(shared.started);
            manifest.generated_at = step.max(shared.started);
            manifest.expires_at = step + SignedDuration::from_secs(2 * LEASE_STEP);
        }
        Ok(manifest)
    }

    pub fn manifest(&self) -> Manifest {
        patiently(|patience| self.try_manifest(patience))
    }

    fn open_manifest(
        &self,
        gate: &Gate,
        now: &mut Snapshot,
        patience: Patience,
    ) -> Result<Manifest, Unsettled> {
        let (mut token, mut blocked) = (self.keyed_hash(), Vec::new());
        each_verdict(gate, now, patience, |path, verdict| match verdict {
            Verdict::Served(offer) => {
                token.update(path);
                token.update([0]);
                token.update(offer.fingerprint().hash().to_le_bytes());
            }
            Verdict::MissingRough => blocked.push(Topic::of_file(path)),
            _ => {}
        })?;
        Ok(Manifest {
            policy_hash: now.rules.policy.hash.clone(),
            local_access_hash: now.rules.access.hash.clone(),
            self_tree_hash: hex::encode(token.finalize()),
            blocked,
            state: State::Open,
            ..self.sealed_manifest()
        })
    }

    fn sealed_manifest(&self) -> Manifest {
        let shared = &self.live.shared;
        Manifest {
            doss_view: true,
            requester: self.requester.clone(),
            generated_at: shared.started,
            expires_at: shared.options.expires.unwrap_or(shared.started),
            source_vault_commit: String::new(),
            policy_hash: String::new(),
            local_access_hash: String::new(),
            self_tree_hash: hex::encode(self.keyed_hash().finalize()),
            blocked: Vec::new(),
            state: State::Sealed,
            live: true,
        }
    }

    /// Keyed, because a plain hash would let a reader guess short values without a record.
    fn keyed_hash(&self) -> Sha256 {
        Sha256::new_with_prefix(self.live.shared.key)
            .chain_update(self.requester.as_str())
            .chain_update([0])
    }
}

fn holds_a_fact(gate: &Gate, now: &mut Snapshot, folder: &str) -> Result<bool, Unsettled> {
    let mut holds = Ok(false);
    now.facts.judge_beneath(gate, folder, now.log, |_, verdict| {
        match verdict {
            Ok(Verdict::Served(_)) => holds = Ok(true),
            Ok(_) => {}
            Err(Unsettled) => holds = Err(Unsettled),
        }
        holds != Ok(true)
    });
    holds
}

fn each_verdict(
    gate: &Gate,
    now: &mut Snapshot,
    patience: Patience,
    mut each: impl FnMut(&str, Verdict),
) -> Result<(), Unsettled> {
    let mut outcome = Ok(());
    now.facts.judge_beneath(gate, "", now.log, |path, verdict| {
        outcome = patience.or(verdict.map(|verdict| each(path, verdict)), ());
        outcome.is_ok()
    });
    outcome
}
