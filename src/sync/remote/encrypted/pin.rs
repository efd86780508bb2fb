//! The newest roster and state that this device has accepted.

use anyhow::{Context, Result};
use doss_engine::vault::folder::Folder;
use git2::Oid;
use serde::{Deserialize, Serialize};

use super::roster::Roster;
use super::state::{Id, Push, State};
use crate::keys;

const NAME: &str = "remote.json";
const MAX_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Pin {
    pub roster: Roster,
    /// `None` until a new vault's first push.
    pub push: Option<Push>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    roster: Vec<String>,
    push: Option<(Id, String)>,
}

impl Pin {
    /// With no pin a device would believe any remote, so a missing one is an error.
    pub fn read(root: &Folder) -> Result<Self> {
        let path = format!("{}/{NAME}", keys::FOLDER);
        let read = || -> Result<Self> {
            let bytes = root.read(&path, MAX_BYTES).map_err(std::io::Error::from)?.bytes;
            let Stored { roster, push } = serde_json::from_slice(&bytes)?;
            let push = push.map(|(commit, text)| Push::open(commit.0, text)).transpose()?;
            Ok(Self { roster: Roster::default().replay(roster)?, push })
        };
        read().with_context(|| {
            format!(
                "cannot read {path} — restore it, or attach a fresh copy with `doss init --from`"
            )
        })
    }

    pub fn save(&self, root: &Folder) -> Result<()> {
        let push = self.push.as_ref().map(|push| (Id(push.commit), push.text.clone()));
        let stored = Stored { roster: self.roster.log.clone(), push };
        keys::save_private(root, NAME, &serde_json::to_vec(&stored)?)
    }

    pub fn state(&self) -> Option<&State> {
        self.push.as_ref().map(Push::state)
    }

    pub fn commit(&self) -> Option<Oid> {
        self.push.as_ref().map(|push| push.commit)
    }
}
