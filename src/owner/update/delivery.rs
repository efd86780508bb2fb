//! Sends what a change took away to the other devices, and says whether that worked.

use anyhow::Result;
use doss_engine::vault::Vault;

use crate::sync::outgoing::ahead::{self, Sent};
use crate::sync::{narrowing, status};

pub enum Delivery {
    NoRemote,
    NothingTakenAway,
    Tried(Result<Sent>),
}

impl Delivery {
    /// Call it as soon as the policy is saved.
    pub fn send(vault: &Vault) -> Self {
        if !status::has_remote(vault) {
            return Self::NoRemote;
        }
        match narrowing::is_unsent(vault) {
            Ok(false) => Self::NothingTakenAway,
            unsent => Self::Tried(unsent.and_then(|_| ahead::send(vault))),
        }
    }

    /// What to tell the owner: news, and warnings. The change is in force here in any case, so a
    /// failure is only a warning.
    pub fn messages(self) -> (Vec<&'static str>, Vec<String>) {
        match self {
            Self::NoRemote => Default::default(),
            Self::NothingTakenAway => (vec!["other devices follow after `doss sync`"], Vec::new()),
            Self::Tried(Ok(Sent { is_partial, warnings })) => {
                let sent = "✓ sent to the remote — `doss devices` shows which devices have it";
                let rest = "what policy.yaml newly grants follows after `doss sync`";
                ([sent].into_iter().chain(is_partial.then_some(rest)).collect(), warnings)
            }
            Self::Tried(Err(error)) => {
                let warning = format!(
                    "NOT SENT, so other devices still serve what you took away: {error:#}\n\
                     run `doss sync` as soon as it can succeed"
                );
                (Vec::new(), vec![warning])
            }
        }
    }
}
