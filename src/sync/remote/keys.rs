//! This device's own key to a vault on GitHub, so that one device can be shut out alone.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use doss_engine::vault::devices::Device;
use doss_engine::vault::drafts::Draft;

use super::address::{Address, GitHubToken, Slug};
use super::github::GitHub;
use super::{encrypted, ssh};
use crate::git::program;
use crate::git::repo::Repo;
use crate::git::timeout::Prompts;
use crate::sync::this_device;

const KEYS: &str = "local/keys";

/// This device's key pair, and the repository that it is for.
pub struct KeyPair {
    pub device: Device,
    pub slug: Slug,
    /// One that was typed into the remote's URL.
    pub token: Option<GitHubToken>,
    private: PathBuf,
}

/// If the remote is on GitHub, sees that this device has a deploy key there and that git uses it.
pub fn ensure(repo: &Repo, token: Option<GitHubToken>) -> Result<()> {
    let Some((key, upstream)) = KeyPair::of(repo).zip(repo.upstream()) else { return Ok(()) };
    let slug = &key.slug;
    if key.device.github_repo.eq_ignore_ascii_case(&slug.to_string()) {
        ensure!(
            key.private.exists(),
            "this device's deploy key {} is missing — restore it, or attach a fresh copy with `doss init --from`",
            key.private.display()
        );
    } else {
        GitHub::new(token.or(key.token.clone()))
            .and_then(|github| key.install(repo, &github))
            .with_context(|| format!("cannot add this device's deploy key to {slug}"))?;
    }
    repo.set("core.sshCommand", &ssh::command(&key.private)?)?;
    repo.set("doss.githubRepo", &slug.to_string())?;
    repo.set(&upstream.url_key(), &slug.ssh_url())
}

impl KeyPair {
    /// `None` if the remote is not on GitHub, or the device's record has a fault, which `check` names.
    pub fn of(repo: &Repo) -> Option<Self> {
        let url = repo.setting(&repo.upstream()?.url_key())?;
        let Address::GitHub { slug, token, .. } = Address::on_github(&url)? else { return None };
        let device = this_device::record(repo)?;
        let private = repo.vault.path().join(KEYS).join(format!("{}_ed25519", device.id));
        Some(Self { device, slug, token, private })
    }

    pub fn public(&self) -> Result<String> {
        let path = self.private.with_added_extension("pub");
        let text =
            fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(text.trim().to_owned())
    }

    /// Makes the pair if there is none, adds it on GitHub, and stores its id in the device's record.
    pub fn install(&self, repo: &Repo, github: &GitHub) -> Result<()> {
        let public = self.private.with_added_extension("pub");
        // An id has the machine's name in it, which is nothing for an untrusted host.
        let id = Some(&self.device.id).filter(|_| !encrypted::is_on(repo));
        if !self.private.exists() {
            let keys = repo.root.make_folder(KEYS, 0o700).map_err(std::io::Error::from)?;
            // The private key gets its name last, so a kill never leaves it without its public half.
            let scratch = Draft::folder(&keys)?;
            let draft = repo.vault.path().join(KEYS).join(&scratch.name).join("key");
            let comment = id.map_or("doss".into(), |id| format!("doss:{id}"));
            keygen(&["-q", "-t", "ed25519", "-N", "", "-C", &comment], &draft)?;
            fs::rename(draft.with_added_extension("pub"), &public)?;
            fs::rename(draft, &self.private)?;
        }
        let listed = keygen(&["-l", "-E", "sha256"], &public)?;
        let deploy_key_fingerprint: String =
            listed.split(' ').nth(1).context("ssh-keygen gave no fingerprint")?.into();
        let deploy_key_title = format!("doss {}", id.unwrap_or(&deploy_key_fingerprint));
        Device {
            github_repo: self.slug.to_string(),
            deploy_key_id: github.add_key(&self.slug, &deploy_key_title, &self.public()?)?,
            deploy_key_title,
            deploy_key_fingerprint,
            ..self.device.clone()
        }
        .write(&repo.root)
    }
}

fn keygen(args: &[&str], file: &Path) -> Result<String> {
    let mut keygen = Command::new("ssh-keygen");
    program::run(keygen.args(args).arg("-f").arg(file), Duration::from_secs(30), Prompts::Never)
}

/// Returns whether a key was deleted: none may be recorded, or it may be gone already.
pub fn revoke(device: &Device, token: Option<GitHubToken>) -> Result<bool> {
    if device.deploy_key_id == 0 {
        return Ok(false);
    }
    let slug = Slug::parse(&device.github_repo)
        .ok_or_else(|| anyhow!("`{}` is not a repository", device.github_repo));
    let (id, title) = (device.deploy_key_id, &device.deploy_key_title);
    slug.and_then(|slug| GitHub::new(token)?.revoke_key(&slug, id, title))
        .with_context(|| format!("cannot revoke the deploy key of {}", device.id))
}
