//! What one push says: all of the remote as it then is.

use std::collections::BTreeMap;

use anyhow::Result;
use git2::{Oid, Signature, Time};
use serde::{Deserialize, Serialize};

use super::roster::{Role, Roster};
use crate::git::repo::Repo;
use crate::keys::Signed;

pub const KIND: &str = "doss-state-1";
pub const RECEIPTS: &str = "receipt/";

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct State {
    pub number: u64,
    /// The hash of the state before.
    pub parent: String,
    /// When the owner last replaced the remote, in milliseconds. A later repair wins.
    pub repaired: i64,
    /// The number of the last state that dropped all earlier files.
    pub began: u64,
    /// By device.
    pub last_pushes: BTreeMap<String, LastPush>,
    pub roster: Part,
    /// Of the vault's branch.
    pub tip: Id,
    /// Each leads on from the one before, and the last one to `tip`.
    pub bundles: Vec<Bundle>,
    pub signals: BTreeMap<String, Signal>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LastPush {
    pub number: u64,
    pub time: i64,
}

/// An age file with a key of its own, cut into blobs that any host takes.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Part {
    pub key: String,
    pub blobs: Vec<Id>,
    pub size: u64,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bundle {
    pub part: Part,
    pub tip: Id,
    /// Whether a full device made it.
    pub is_trusted: bool,
}

/// All that is read of a signal's commit.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signal {
    pub summary: String,
    pub time: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Id(pub Oid);

/// A state, and where it lies on the host.
#[derive(Clone)]
pub struct Push {
    pub commit: Oid,
    pub text: String,
    pub signed: Signed<State>,
}

impl Push {
    pub fn open(commit: Oid, text: String) -> Result<Self> {
        Ok(Self { commit, signed: Signed::open(KIND, &text)?, text })
    }

    pub fn state(&self) -> &State {
        &self.signed.body
    }
}

impl Signal {
    pub fn of_commit(repo: &Repo, id: Oid) -> Result<Self> {
        let commit = repo.git.find_commit(id)?;
        let summary = String::from_utf8_lossy(commit.summary_bytes().unwrap_or_default()).into();
        Ok(Self { summary, time: commit.time().seconds().try_into()? })
    }

    /// The same commit on every device.
    pub fn to_commit(&self, Repo { git, .. }: &Repo) -> Result<Oid> {
        let (by, tree) = (nobody(self.time)?, git.find_tree(git.treebuilder(None)?.write()?)?);
        Ok(git.commit(None, &by, &by, &self.summary, &tree, &[])?)
    }
}

pub fn nobody(time: u32) -> Result<Signature<'static>> {
    Ok(Signature::new("doss", "doss@doss.invalid", &Time::new(time.into(), 0))?)
}

impl TryFrom<String> for Id {
    type Error = git2::Error;

    fn try_from(text: String) -> Result<Self, git2::Error> {
        text.parse().map(Self)
    }
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        id.0.to_string()
    }
}

/// A push that is whole, and was signed by a device on its own roster.
pub(super) struct Opened {
    pub push: Push,
    pub roster: Roster,
    pub writer: String,
    pub role: Role,
}
