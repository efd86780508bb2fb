//! Sends what a command took away to the other devices, and says whether that worked.

use anyhow::Result;
use doss_engine::vault::Vault;

use crate::sync::follow;
use crate::sync::outgoing::narrowing::{self, Sent};

pub enum Delivery {
    NoRemote,
    NothingTakenAway,
    Tried(Result<Sent>),
}

impl Delivery {
    /// Call it as soon as the policy is saved.
    pub fn send(vault: &Vault) -> Self {
        if !follow::has_remote(vault) {
            return Self::NoRemote;
        }
        match narrowing::is_unsent(vault) {
            Ok(false) => Self::NothingTakenAway,
            unsent => Self::Tried(unsent.and_then(|_| narrowing::send(vault))),
        }
    }

    /// The change is in force here in any case, so a failure is only a warning.
    pub fn tell(self) {
        match self {
            Self::NoRemote => {}
            Self::NothingTakenAway => say!("other devices follow after `doss sync`"),
            Self::Tried(Ok(Sent { is_partial, warnings })) => {
                warnings.iter().for_each(|warning| tell!("warning: {warning}"));
                say!("✓ sent to the remote — `doss devices` shows which devices have it");
                if is_partial {
                    say!("what policy.yaml newly grants follows after `doss sync`");
                }
            }
            Self::Tried(Err(error)) => {
                tell!(
                    "warning: NOT SENT, so other devices still serve what you took away: {error:#}"
                );
                tell!("run `doss sync` as soon as it can succeed");
            }
        }
    }
}
