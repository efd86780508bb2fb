//! Who may read and write: a hash chain of changes, each signed by a member who might make it.

use anyhow::{Context, Result, bail, ensure};
use doss_gate::names;
use doss_gate::text::sha256_hex;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::keys::{Key, PublicKey, Signed};

const CHANGE: &str = "doss-roster-1";
const PROOF: &str = "doss-code-1";
const MAX_MEMBERS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Full,
    ServeOnly,
}

/// A code's `proof` is its own signature of the roster that it was added to. By that, whoever has
/// only the code can tell this vault from a forged one.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Holder {
    Device { id: String, role: Role },
    Invitation { role: Role, until: i64, proof: String },
    Recovery { proof: String },
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Member {
    pub key: PublicKey,
    pub holder: Holder,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Change {
    pub parent: String,
    pub time: i64,
    pub remove: Vec<PublicKey>,
    pub add: Option<Member>,
    /// The owner has typed the recovery code.
    pub confirms: bool,
}

#[derive(Clone, Default)]
pub(super) struct Roster {
    /// The signed changes.
    pub log: Vec<String>,
    pub members: Vec<Member>,
    /// With their ids.
    pub removed_devices: Vec<(PublicKey, String)>,
    /// Devices and codes alike.
    removed: Vec<PublicKey>,
    /// Of each change.
    signers: Vec<PublicKey>,
    pub is_recovery_confirmed: bool,
    recovery_renewed_by: Option<PublicKey>,
    head: String,
}

pub(super) fn now() -> i64 {
    Timestamp::now().as_second()
}

impl Member {
    pub(super) fn device(key: &Key, id: &str, role: Role) -> Self {
        Self { key: key.public(), holder: Holder::Device { id: id.into(), role } }
    }

    fn has_lapsed(&self) -> bool {
        matches!(self.holder, Holder::Invitation { until, .. } if until < now())
    }
}

impl Roster {
    pub fn found(key: &Key, id: &str, recovery: &Key) -> Result<Self> {
        let mut roster = Self::default();
        let add = Some(Member::device(key, id, Role::Full));
        roster.change(key, Change { add, ..Change::default() })?;
        roster.set_recovery(key, recovery).map(|()| roster)
    }

    /// The roster that `log` leads to. What this one shares with it is not verified again.
    pub fn replay(&self, log: Vec<String>) -> Result<Self> {
        let mut roster = if log.starts_with(&self.log) { self.clone() } else { Self::default() };
        let known = roster.log.len();
        log.into_iter().skip(known).try_for_each(|change| roster.apply(change))?;
        Ok(roster)
    }

    pub fn holder(&self, key: &PublicKey) -> Option<&Holder> {
        self.members.iter().find(|member| member.key == *key).map(|member| &member.holder)
    }

    pub fn devices(&self) -> impl Iterator<Item = (&PublicKey, &str, Role)> {
        self.members.iter().filter_map(|member| match &member.holder {
            Holder::Device { id, role } => Some((&member.key, &**id, *role)),
            _ => None,
        })
    }

    pub fn device(&self, key: &PublicKey) -> Option<(&str, Role)> {
        self.devices().find(|(own, ..)| *own == key).map(|(_, id, role)| (id, role))
    }

    pub fn recovery(&self) -> Option<&PublicKey> {
        let is_recovery = |member: &&Member| matches!(member.holder, Holder::Recovery { .. });
        self.members.iter().find(is_recovery).map(|member| &member.key)
    }

    pub fn readers(&self) -> Vec<&PublicKey> {
        self.members.iter().filter(|it| !it.has_lapsed()).map(|member| &member.key).collect()
    }

    /// The ids of the devices that this roster has removed, and `other` has not.
    pub fn removals_beyond(&self, other: &Self) -> Vec<&str> {
        let beyond = self.removed_devices.iter().filter(|(key, _)| !other.removed.contains(key));
        beyond.map(|(_, id)| &**id).collect()
    }

    /// Where two rosters have gone separate ways, a deactivation wins. It must undo no removal of a
    /// device or a recovery code, and owe nothing to a key that `other` has removed.
    pub fn outranks(&self, other: &Self) -> bool {
        let shared = self.log.iter().zip(&other.log).take_while(|(a, b)| a == b).count();
        shared > 0
            && !self.removals_beyond(other).is_empty()
            && other.removals_beyond(self).is_empty()
            && self.recovery().is_none_or(|code| !other.removed.contains(code))
            && self.signers[shared..].iter().all(|signer| !other.removed.contains(signer))
    }

    /// The device that put the recovery code in place of the first.
    pub fn recovery_renewed_by(&self) -> Option<&PublicKey> {
        self.recovery().and(self.recovery_renewed_by.as_ref())
    }

    pub fn invite(&mut self, by: &Key, code: &Key, role: Role, until: i64) -> Result<()> {
        let holder = Holder::Invitation { role, until, proof: code.sign(PROOF, &self.head)? };
        self.change(
            by,
            Change { add: Some(Member { key: code.public(), holder }), ..Change::default() },
        )
    }

    pub fn set_recovery(&mut self, by: &Key, code: &Key) -> Result<()> {
        let holder = Holder::Recovery { proof: code.sign(PROOF, &self.head)? };
        let add = Some(Member { key: code.public(), holder });
        let remove = Vec::from_iter(self.recovery().cloned());
        self.change(by, Change { add, remove, ..Change::default() })
    }

    /// Adds the device `id` in exchange for a code.
    pub fn redeem(&mut self, code: &Key, key: &Key, id: &str) -> Result<()> {
        let (role, remove) = match self.holder(&code.public()) {
            Some(Holder::Invitation { role, .. }) => (*role, vec![code.public()]),
            Some(Holder::Recovery { .. }) => (Role::Full, Vec::new()),
            _ => bail!("the code is neither an invitation nor the recovery code of this vault"),
        };
        let add = Some(Member::device(key, id, role));
        self.change(code, Change { add, remove, ..Change::default() })
    }

    /// Removes `devices` and the invitations that have lapsed. A device that goes may know any
    /// invitation, and a recovery code that it put in place of the first, so those go with it.
    pub fn dismiss(&mut self, by: &Key, devices: &[PublicKey]) -> Result<()> {
        let goes = |member: &&Member| match member.holder {
            Holder::Device { .. } => devices.contains(&member.key),
            Holder::Invitation { .. } => member.has_lapsed() || !devices.is_empty(),
            Holder::Recovery { .. } => {
                self.recovery_renewed_by.as_ref().is_some_and(|by| devices.contains(by))
            }
        };
        let remove = Vec::from_iter(self.members.iter().filter(goes).map(|it| it.key.clone()));
        if remove.is_empty() {
            return Ok(());
        }
        self.change(by, Change { remove, ..Change::default() })
    }

    pub fn change(&mut self, by: &Key, change: Change) -> Result<()> {
        self.apply(by.sign(CHANGE, &Change { parent: self.head.clone(), time: now(), ..change })?)
    }

    pub fn apply(&mut self, text: String) -> Result<()> {
        let Signed { signer, body: change, hash } = Signed::<Change>::open(CHANGE, &text)?;
        ensure!(change.parent == self.head, "the changes to its roster are out of order");
        self.authorize(&signer, &change)?;
        self.is_recovery_confirmed |= change.confirms || self.recovery() == Some(&signer);
        for key in &change.remove {
            if let Some((id, _)) = self.device(key) {
                self.removed_devices.push((key.clone(), id.into()));
            }
            self.removed.push(key.clone());
            self.members.retain(|member| member.key != *key);
        }
        if let Some(member) = change.add {
            self.check_new(&member)?;
            if matches!(member.holder, Holder::Recovery { .. }) {
                self.is_recovery_confirmed = false;
                self.recovery_renewed_by = (self.log.len() > 1).then_some(signer.clone());
            }
            self.members.push(member);
        }
        self.log.push(text);
        self.signers.push(signer);
        self.head = hash;
        Ok(())
    }

    fn authorize(&self, signer: &PublicKey, change: &Change) -> Result<()> {
        // A dot would let one device's ledger pass for a part of another's.
        let adds_only = |wanted: Role| {
            let added = change.add.as_ref().map(|member| &member.holder);
            matches!(added, Some(Holder::Device { id, role }) if *role == wanted && !id.contains('.'))
                && !change.confirms
        };
        let is_allowed = match self.holder(signer) {
            None => self.log.is_empty() && change.add.as_ref().is_some_and(|it| it.key == *signer),
            Some(Holder::Device { role, .. }) => *role == Role::Full,
            Some(Holder::Invitation { role, until, .. }) => {
                ensure!(change.time <= *until, "the invitation has lapsed — make another");
                adds_only(*role) && change.remove == [signer.clone()]
            }
            Some(Holder::Recovery { .. }) => adds_only(Role::Full) && change.remove.is_empty(),
        };
        ensure!(is_allowed, "its roster was changed by someone who may not");
        Ok(())
    }

    fn check_new(&self, Member { key, holder }: &Member) -> Result<()> {
        ensure!(self.members.len() < MAX_MEMBERS, "a vault has at most {MAX_MEMBERS} devices");
        ensure!(self.holder(key).is_none(), "its roster has a key twice");
        match holder {
            Holder::Device { id, .. } => ensure!(
                names::is_plain(id) && self.devices().all(|(_, other, _)| other != id),
                "a device's id is taken, or is not plain"
            ),
            Holder::Invitation { proof, .. } | Holder::Recovery { proof } => {
                let proof = Signed::<String>::open(PROOF, proof).context("a code has no proof")?;
                ensure!(
                    proof.signer == *key && proof.body == self.head,
                    "a code is another vault's"
                );
            }
        }
        Ok(())
    }
}

/// By this a device that can read nothing any more learns why. The host knows no public key.
pub(super) fn mark_of(removed: &PublicKey) -> String {
    sha256_hex(format!("doss-removed {removed}"))
}
