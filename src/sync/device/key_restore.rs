//! Adds this device's deploy key again after GitHub has deleted it, as it does with every key
//! that a deleted token made.

use anyhow::{Context, Result, anyhow, ensure};
use doss_engine::vault::Vault;
use doss_engine::vault::devices::{self, Device};

use crate::git::repo::{self, Repo};
use crate::git::timeout::Timeout;
use crate::sync::remote::address::Address;
use crate::sync::remote::github::GitHub;
use crate::sync::remote::keys::KeyPair;
use crate::sync::remote::{clone, encrypted};
use crate::sync::this_device::Deactivated;
use crate::sync::{Outcome, SyncRun, Trigger};

/// What ssh and GitHub say to a key that does not open the repository.
const REFUSALS: [&str; 2] = ["Permission denied", "Repository not found"];

/// A sync, and a second one if the first was refused for a key that could be added again.
pub fn sync_restoring_key(vault: &Vault, trigger: Trigger) -> Result<Outcome> {
    let mut first = crate::sync::run(vault, trigger)?;
    let failure = first.exchange.as_ref().err().map(|error| format!("{error:#}"));
    let Some(refusal) = failure.filter(|text| REFUSALS.iter().any(|it| text.contains(it))) else {
        return Ok(first);
    };
    match restore(vault, trigger) {
        Ok(false) => {}
        Ok(true) => {
            let mut second = crate::sync::run(vault, trigger)?;
            second.committed |= first.committed;
            second
                .warnings
                .push("this device's deploy key was gone from GitHub, and was added again".into());
            return Ok(second);
        }
        Err(why) => {
            first.exchange = Err(anyhow!("{refusal}\nits deploy key is not added again: {why:#}"))
        }
    }
    Ok(first)
}

/// Returns whether the key was gone and is back.
fn restore(vault: &Vault, trigger: Trigger) -> Result<bool> {
    let SyncRun { repo, .. } = &SyncRun::begin(vault, trigger)?;
    let Some(key) = KeyPair::of(repo) else { return Ok(false) };
    let github = GitHub::new(key.token.clone())?;
    if github.find_key(&key.slug, &key.public()?)?.is_some() {
        return Ok(false);
    }
    // Deactivation deletes the key too, and that must hold.
    let remote = record_on_remote(repo, &key, &github, trigger)
        .context("cannot tell whether this device is still active")?;
    if let Some(record) = remote {
        if !record.active {
            // This seals the views here.
            record.write(&repo.root)?;
        }
        ensure!(record.active, Deactivated);
    }
    key.install(repo, &github).map(|()| true)
}

/// Read over HTTPS with the token, and kept out of the vault's own repository.
fn record_on_remote(
    repo: &Repo,
    key: &KeyPair,
    github: &GitHub,
    trigger: Trigger,
) -> Result<Option<Device>> {
    let url = Address::GitHub { slug: key.slug.clone(), token: None, over_ssh: false }.url();
    clone::with_tips(&repo.vault, (&url, Some(&github.token())), &Timeout::of(trigger), |remote| {
        ensure!(!encrypted::is_removed_in(repo, remote)?, Deactivated);
        let branch = repo.upstream().context("the vault has no remote")?.branch;
        let Ok(tip) = remote.find_reference(&format!("refs/heads/{branch}")) else {
            return Ok(None);
        };
        let (tree, id) = (tip.peel_to_tree()?, &key.device.id);
        let Some(version) = repo::version_in(Some(&tree), devices::path_of(id).as_bytes()) else {
            return Ok(None);
        };
        let record = Device::parse(&format!("{id}.yaml"), remote.find_blob(version.id)?.content());
        record.map(Some).map_err(|fault| anyhow!("{fault}"))
    })
}
