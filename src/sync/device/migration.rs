//! Moves a vault from a plain remote, or from none, to an encrypted one.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use doss_engine::vault::Vault;
use doss_engine::vault::devices::{self, Registry};
use git2::Oid;

use super::deactivation;
use crate::git::repo::Repo;
use crate::git::timeout::Timeout;
use crate::keys::Key;
use crate::sync::outgoing::commit::Scope;
use crate::sync::remote::address::{Address, GitHubToken};
use crate::sync::remote::encrypted::{self, joining};
use crate::sync::remote::github::GitHub;
use crate::sync::remote::{clone, keys, mirrors, visibility};
use crate::sync::{self, SyncRun, Trigger, this_device};

/// Under this, the device keeps the old remote's other branches and tags.
pub const OLD_REMOTE: &str = "refs/doss/old-remote/";

pub struct Migration {
    vault: Vault,
    url: String,
    token: Option<GitHubToken>,
    /// The old remote, without credentials.
    pub old_url: Option<String>,
    /// The other active devices. They would go on serving from the old remote, deaf to every
    /// revocation, so they are deactivated there.
    pub others: Vec<String>,
    /// The old remote's other branches and tags.
    pub left_behind: Vec<String>,
}

impl Migration {
    /// Syncs with the old remote, and sees that the new one is empty.
    pub fn plan(vault: &Vault, to: &Address) -> Result<Self> {
        ensure!(
            !encrypted::is_on(&Repo::open(vault)?),
            "the remote is encrypted already — to change hosts, run `git remote set-url origin URL` \
             in the vault, then `doss remote repair`"
        );
        let token = match to {
            Address::GitHub { token, .. } => Some(GitHub::new(token.clone())?.token()),
            Address::Other(_) => None,
        };
        visibility::refuse_public_address(to, token.clone())?;
        sync::run(vault, Trigger::Command)?.exchange.context("nothing was moved")?;
        let is_empty = |tips: &git2::Repository| Ok(tips.references()?.next().is_none());
        ensure!(
            clone::with_tips(vault, (&to.url(), token.as_ref()), &Timeout::attended(), is_empty)?,
            "{} is not empty — name a new repository, which has never held plain text",
            to.url()
        );
        let root = vault.root()?;
        let this = devices::known_id(vault.path(), &root);
        let others = Registry::read(&root).devices.into_iter().filter(|device| device.active);
        let others =
            others.map(|device| device.id).filter(|id| Some(id) != this.as_ref()).collect();
        Ok(Self {
            vault: vault.clone(),
            url: to.url(),
            token,
            old_url: sync::status(vault)?.remote,
            others,
            left_behind: other_references(&Repo::open(vault)?)?.into_keys().collect(),
        })
    }

    /// After this the vault has the new remote, and `recovery` is its code.
    pub fn switch(&self, recovery: &Key) -> Result<()> {
        for id in &self.others {
            deactivation::deactivate(&self.vault, id)?;
        }
        let SyncRun { repo, .. } = &SyncRun::begin(&self.vault, Trigger::Command)?;
        for (name, id) in other_references(repo)? {
            repo.git.reference(&format!("{OLD_REMOTE}{name}"), id, true, "doss remote encrypt")?;
        }
        // GitHub lets a deploy key open only one repository.
        if let Some(device) = this_device::record(repo).filter(|device| device.deploy_key_id != 0) {
            keys::revoke(&device, self.token.clone())?;
            _ = repo.git.config()?.remove("core.sshCommand");
        }
        // Before the address, so that no sync can send plain text there.
        joining::found(repo, recovery)?;
        match repo.upstream() {
            Some(upstream) => repo.set(&upstream.url_key(), &self.url),
            None => repo.set("remote.origin.url", &self.url),
        }
    }

    pub fn fill(&self) -> Result<()> {
        let mut session = SyncRun::begin(&self.vault, Trigger::Command)?;
        keys::ensure(&session.repo, self.token.clone())?;
        session.commit(Scope::Records, "doss: configure cloud sync")?;
        session.exchange()
    }
}

/// By their names below `refs/`.
fn other_references(repo: &Repo) -> Result<BTreeMap<String, Oid>> {
    let Some(upstream) = repo.upstream() else { return Ok(BTreeMap::new()) };
    let mut all = mirrors::branches_and_tags(repo, &upstream)?;
    all.remove(&upstream.branch_ref());
    Ok(all.into_iter().map(|(name, id)| (name.replacen("refs/", "", 1), id)).collect())
}
