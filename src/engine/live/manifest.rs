//! The `manifest.json` of a live view.

use doss_gate::decision::{Gate, Verdict};
use doss_gate::keys::Keys;
use doss_gate::requester::Requester;
use doss_gate::topic::Topic;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::core::{Pending, Snapshot, WaitFor};
use super::disk::Disk;
use super::shared::Shared;
use crate::vault::git;
use crate::view::{Manifest, ViewState};

/// Without an expiry, `expires_at` lies between one and two of these ahead.
const STEP_SECONDS: i64 = 15 * 60;

/// Whose manifest it is.
pub struct Subject<'s> {
    pub shared: &'s Shared,
    pub requester: &'s Requester,
    pub expires: Option<Timestamp>,
}

/// The manifest of an open view, and the generation that it was worked out for.
#[derive(Default)]
pub struct ManifestCache(Mutex<Option<(u64, Manifest)>>);

impl ManifestCache {
    pub fn get_or_make(
        &self,
        subject: &Subject,
        gate: &Gate,
        state: &mut Snapshot<Disk>,
        wait_for: WaitFor,
    ) -> Result<Manifest, Pending> {
        let (mut cached, generation) = (self.0.lock(), state.generation());
        if let Some((_, manifest)) = cached.as_ref().filter(|(made, _)| *made == generation) {
            return Ok(manifest.clone());
        }
        let manifest = subject.open(gate, state, wait_for)?;
        // After a shorter wait it may lack a fact that is about to be back.
        *cached = (wait_for == WaitFor::Everything).then(|| (generation, manifest.clone()));
        Ok(manifest)
    }
}

impl Subject<'_> {
    fn open(
        &self,
        gate: &Gate,
        state: &mut Snapshot<Disk>,
        wait_for: WaitFor,
    ) -> Result<Manifest, Pending> {
        let (mut token, mut blocked) = (self.keyed_hash(), Vec::new());
        state.judge_all(gate, wait_for, |path, verdict| match verdict {
            Verdict::Served(offer) => {
                token.update(path);
                token.update([0]);
                token.update(offer.fingerprint().hash().to_le_bytes());
            }
            Verdict::MissingRough => blocked.push(Topic::of_file(path)),
            _ => {}
        })?;
        Ok(Manifest {
            policy_hash: state.rules.policy.hash.clone(),
            local_access_hash: state.rules.access.hash.clone(),
            self_tree_hash: hex::encode(token.finalize()),
            blocked,
            state: ViewState::Open,
            ..self.sealed()
        })
    }

    pub fn sealed(&self) -> Manifest {
        Manifest {
            doss_view: true,
            requester: self.requester.clone(),
            generated_at: self.shared.started,
            expires_at: self.expires.unwrap_or(self.shared.started),
            source_vault_commit: String::new(),
            policy_hash: String::new(),
            local_access_hash: String::new(),
            self_tree_hash: hex::encode(self.keyed_hash().finalize()),
            blocked: Vec::new(),
            state: ViewState::Sealed,
            live: true,
        }
    }

    /// Adds what changes without the view changing.
    pub fn dated(&self, mut manifest: Manifest) -> Manifest {
        manifest.source_vault_commit = git::head(self.shared.vault.path());
        if self.expires.is_none() {
            let step = Timestamp::now().as_second() / STEP_SECONDS * STEP_SECONDS;
            let step = Timestamp::from_second(step).unwrap_or(self.shared.started);
            manifest.generated_at = step.max(self.shared.started);
            manifest.expires_at = step + SignedDuration::from_secs(2 * STEP_SECONDS);
        }
        manifest
    }

    /// Keyed, because a plain hash would let a reader guess short values without a record.
    fn keyed_hash(&self) -> Sha256 {
        Sha256::new_with_prefix(Keys::get().tokens)
            .chain_update(self.requester.as_str())
            .chain_update([0])
    }
}
