//! This device's own key to a vault on GitHub, so that one device can be shut out alone.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use super::address::{Address, Slug, Token};
use super::github::GitHub;
use super::membership;
use super::program::{self, Prompts};
use super::repo::Repo;
use crate::vault::devices::Device;

const KEYS: &str = "local/keys";

/// If the remote is on GitHub, sees that this device has a deploy key there and that git uses it.
pub fn ensure(repo: &Repo, token: Option<Token>) -> Result<()> {
    let Some(url_key) = repo.upstream().map(|upstream| upstream.url_key()) else { return Ok(()) };
    let Some(Address::GitHub { slug, token: in_url, .. }) =
        repo.setting(&url_key).and_then(|url| Address::on_github(&url))
    else {
        return Ok(());
    };
    // A record with a fault is named by the check.
    let Some(device) = membership::this_device(repo) else { return Ok(()) };
    let key = repo.vault.path().join(KEYS).join(format!("{}_ed25519", device.id));
    if device.github_repo.eq_ignore_ascii_case(&slug.to_string()) {
        ensure!(
            key.exists(),
            "this device's deploy key {} is missing — restore it, or attach a fresh copy with `doss init --from`",
            key.display()
        );
    } else {
        install(repo, device, &slug, &key, token.or(in_url))
            .with_context(|| format!("cannot add this device's deploy key to {slug}"))?;
    }
    let quoted = key.to_str().context("the vault's path is not UTF-8")?.replace('\'', r"'\''");
    repo.set(
        "core.sshCommand",
        &format!("ssh -i '{quoted}' -o IdentitiesOnly=yes -o StrictHostKeyChecking=accept-new"),
    )?;
    repo.set("doss.githubRepo", &slug.to_string())?;
    repo.set(&url_key, &slug.ssh_url())
}

fn install(
    repo: &Repo,
    device: Device,
    slug: &Slug,
    key: &Path,
    token: Option<Token>,
) -> Result<()> {
    let github = GitHub::new(token)?;
    let public = key.with_added_extension("pub");
    if !key.exists() {
        repo.root.make_folder(KEYS, 0o700).map_err(std::io::Error::from)?;
        // Made aside, so that a key under its own name is whole and has its public half.
        let aside = tempfile::tempdir_in(repo.vault.path().join(KEYS))?;
        let draft = aside.path().join("key");
        keygen(&["-q", "-t", "ed25519", "-N", "", "-C", &format!("doss:{}", device.id)], &draft)?;
        fs::rename(draft.with_added_extension("pub"), &public)?;
        fs::rename(draft, key)?;
    }
    let listed = keygen(&["-l", "-E", "sha256"], &public)?;
    let deploy_key_fingerprint =
        listed.split(' ').nth(1).context("ssh-keygen gave no fingerprint")?.into();
    let deploy_key_title = format!("doss {}", device.id);
    let deploy_key_id =
        github.add_key(slug, &deploy_key_title, fs::read_to_string(public)?.trim())?;
    Device {
        github_repo: slug.to_string(),
        deploy_key_id,
        deploy_key_title,
        deploy_key_fingerprint,
        ..device
    }
    .write(&repo.root)
}

fn keygen(args: &[&str], file: &Path) -> Result<String> {
    let mut keygen = Command::new("ssh-keygen");
    program::run(keygen.args(args).arg("-f").arg(file), Duration::from_secs(30), Prompts::Never)
}

/// False if no key is recorded for the device.
pub fn revoke(device: &Device, token: Option<Token>) -> Result<bool> {
    if device.deploy_key_id == 0 {
        return Ok(false);
    }
    let slug = Slug::parse(&device.github_repo)
        .ok_or_else(|| anyhow!("`{}` is not a repository", device.github_repo));
    slug.and_then(|slug| GitHub::new(token)?.revoke_key(&slug, device.deploy_key_id))
        .with_context(|| format!("cannot revoke the deploy key of {}", device.id))?;
    Ok(true)
}
