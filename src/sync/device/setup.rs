//! Making a vault, and attaching this device to one that exists.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use doss_engine::vault::{self, AREAS, FACTS, LOCAL, Vault};
use doss_gate::policy::{self, access};
use git2::build::CheckoutBuilder;
use git2::{BranchType, Repository, RepositoryInitOptions, Signature};
use include_dir::{Dir, include_dir};

use super::{prior_files, rule_files};
use crate::keys::Key;
use crate::sync::outgoing::commit::Scope;
use crate::sync::remote::address::{self, Address, GitHubToken};
use crate::sync::remote::encrypted::{self, joining};
use crate::sync::remote::github::GitHub;
use crate::sync::remote::{clone, keys, visibility};
use crate::sync::{SyncRun, Trigger, this_device};

static SAMPLE: Dir = include_dir!("$CARGO_MANIFEST_DIR/sample");

const SCAFFOLD: [(&str, &str); 3] = [
    (policy::PATH, include_str!("scaffold/policy.yaml")),
    ("README.md", include_str!("scaffold/README.md")),
    (".gitignore", ".DS_Store\n.index/\nlocal/\n*.tmp\n"),
];

pub struct Author {
    pub name: String,
    pub email: String,
}

pub enum Backup {
    Nowhere,
    Remote(Address),
    /// A new private repository of this name.
    GitHub(String),
}

impl Author {
    pub fn new(name: String, email: String) -> Result<Self> {
        Signature::now(&name, &email).ok().context(
            "git does not take that name or email — neither may be blank or hold < or >",
        )?;
        Ok(Self { name, email })
    }

    /// `user.name` or `user.email` from the owner's global git configuration.
    pub fn configured(key: &str) -> Option<String> {
        git2::Config::open_default().and_then(|config| config.get_string(key)).ok()
    }
}

pub fn refuse_existing(folder: &Path) -> Result<()> {
    ensure!(
        !Vault::exists_at(folder),
        "a vault already exists at {} — `doss` shows how it stands; for a second one, add --dir",
        folder.display()
    );
    Ok(())
}

/// What to tell the owner about files that are in the folder already, which [`create`] commits.
/// Fails if it would push any that do not belong in a vault.
pub fn check_prior_files(folder: &Path, backup: &Backup) -> Result<Option<String>> {
    let own = Vec::from_iter(SCAFFOLD.iter().map(|(path, _)| *path).chain(rule_files::names()));
    prior_files::check(folder, &own, !matches!(backup, Backup::Nowhere))
}

/// Files that the folder already holds are kept. If the backup fails, the vault stays. With a
/// `recovery` code, the backup is encrypted.
pub fn create(
    folder: &Path,
    author: &Author,
    with_sample: bool,
    backup: Backup,
    token: Option<GitHubToken>,
    recovery: Option<&Key>,
) -> Result<Vault> {
    let github = match &backup {
        Backup::GitHub(name) if !address::is_name(name) => {
            bail!("--repo takes a name of letters, digits, `.`, `_` and `-`")
        }
        Backup::GitHub(_) => Some(GitHub::new(token)?),
        Backup::Remote(Address::GitHub { token: in_url, .. }) => {
            Some(GitHub::new(token.or(in_url.clone()))?)
        }
        _ => None,
    };
    if let Backup::Remote(address) = &backup {
        visibility::refuse_public_address(address, github.as_ref().map(GitHub::token))?;
    }
    let scaffold = || -> Result<()> {
        match vault::git::folder(folder) {
            Some(_) => vault::git::open(folder)?,
            None => Repository::init_opts(
                folder,
                RepositoryInitOptions::new().initial_head("main").mkpath(true),
            )?,
        };
        if with_sample {
            write_sample(&SAMPLE, folder)?;
        }
        AREAS
            .iter()
            .try_for_each(|area| write_missing(&folder.join(area).join(".gitkeep"), b""))?;
        SCAFFOLD
            .iter()
            .try_for_each(|(path, text)| write_missing(&folder.join(path), text.as_bytes()))?;
        Ok(())
    };
    scaffold().with_context(|| format!("cannot make a vault at {}", folder.display()))?;
    let (mut session, _) = join(folder, author)?;
    session.commit(Scope::Unchecked, "doss: init vault")?;
    recovery.map(|recovery| joining::found(&session.repo, recovery)).transpose()?;
    back_up(&mut session, backup, github).with_context(|| {
        format!("the vault at {} is made, but not backed up; once `git remote` names an origin there, `doss sync` tries again", folder.display())
    })?;
    Ok(session.repo.vault)
}

fn back_up(session: &mut SyncRun, backup: Backup, github: Option<GitHub>) -> Result<()> {
    let url = match (backup, &github) {
        (Backup::Remote(address), _) => address.url(),
        (Backup::GitHub(name), Some(github)) => github.create_repository(&name)?.ssh_url(),
        _ => return Ok(()),
    };
    session.repo.git.remote("origin", &url)?;
    keys::ensure(&session.repo, github.as_ref().map(GitHub::token))?;
    session.commit(Scope::Records, "doss: configure cloud sync")?;
    session.exchange()
}

/// If anything fails, the folder is left as it was found. An encrypted remote needs a `code`.
pub fn attach(
    folder: &Path,
    author: &Author,
    from: &Address,
    token: Option<GitHubToken>,
    code: Option<&Key>,
) -> Result<Vault> {
    let real = vault::real_path(folder)?;
    let existed = real.exists();
    ensure!(
        !existed || fs::read_dir(&real).is_ok_and(|mut entries| entries.next().is_none()),
        "{} is not an empty folder — name another with --dir",
        folder.display()
    );
    let token = match from {
        Address::GitHub { token: in_url, .. } => {
            Some(GitHub::new(token.or(in_url.clone()))?.token())
        }
        Address::Other(_) => None,
    };
    visibility::refuse_public_address(from, token.clone())?;
    let made = match code {
        Some(_) => empty_vault(from, &real),
        None => clone_vault(from, &real, token.as_ref()),
    };
    let attached = made.and_then(|()| {
        let (mut session, id) = join(folder, author)?;
        if let Some(upstream) = session.repo.upstream().filter(|_| code.is_some()) {
            encrypted::turn_on(&session.repo, &upstream)?;
        }
        let registered = keys::ensure(&session.repo, token.clone()).and_then(|()| match code {
            Some(code) => {
                joining::join(&session.repo, &session.timeout, code, &id)?;
                // The code is spent, so the vault must stay even if the remote is now out of reach.
                _ = session.exchange();
                Ok(())
            }
            None => {
                let subject = format!("doss: register device {id}");
                session.commit(Scope::Unchecked, &subject).and_then(|_| session.exchange())
            }
        });
        if registered.is_err()
            && let Some(device) = this_device::record(&session.repo)
        {
            // A failure is harmless: the private key is about to be deleted.
            let _ = keys::revoke(&device, token);
        }
        registered.map(|()| session.repo.vault)
    });
    if attached.is_err() && real.exists() {
        for entry in fs::read_dir(&real)? {
            remove(&entry?.path())?;
        }
        if !existed {
            fs::remove_dir(&real)?;
        }
    }
    attached
}

/// What [`joining::join`] fills.
fn empty_vault(from: &Address, folder: &Path) -> Result<()> {
    let mut options = RepositoryInitOptions::new();
    Repository::init_opts(folder, options.initial_head("main").mkpath(true))?
        .remote("origin", &from.url())?;
    fs::create_dir(folder.join(FACTS))?;
    Ok(write_missing(&folder.join(policy::PATH), b"")?)
}

fn clone_vault(from: &Address, folder: &Path, token: Option<&GitHubToken>) -> Result<()> {
    clone::work_tree(&from.url(), folder, token)?;
    let git = vault::git::open(folder)?;
    encrypted::refuse_if_seen(&git, "origin")?;
    // A bare repository's HEAD may name `master` while the vault is on `main`.
    if git.head().is_err()
        && let Ok(main) = git.find_branch("origin/main", BranchType::Remote)
    {
        git.branch("main", &main.get().peel_to_commit()?, false)?;
        git.set_head("refs/heads/main")?;
        git.checkout_head(Some(CheckoutBuilder::new().force()))?;
    }
    ensure!(
        folder.join(policy::PATH).symlink_metadata().is_ok(),
        "{} is not a vault: it has no policy.yaml — check the address, or make one with `doss init --remote`",
        from.url()
    );
    // Another device's keys and folder grants are not this one's.
    if folder.join(LOCAL).symlink_metadata().is_ok() {
        remove(&folder.join(LOCAL))?;
    }
    // git keeps no empty folder.
    Ok(fs::create_dir_all(folder.join(FACTS))?)
}

/// Sets up what is not shared between devices, and registers this one. Also returns its id.
fn join(folder: &Path, author: &Author) -> Result<(SyncRun, String)> {
    let session = SyncRun::begin(&Vault::open(folder)?, Trigger::Command)?;
    let mut config = session.repo.git.config()?;
    config.set_str("user.name", &author.name)?;
    config.set_str("user.email", &author.email)?;
    clone::readable_by_libgit2(&mut config)?;
    write_missing(&folder.join(access::PATH), include_bytes!("scaffold/access.yaml"))?;
    rule_files::write_missing(folder)?;
    let id = this_device::register(&session.repo)?;
    Ok((session, id))
}

fn write_sample(sample: &Dir, folder: &Path) -> io::Result<()> {
    sample
        .files()
        .try_for_each(|file| write_missing(&folder.join(file.path()), file.contents()))?;
    sample.dirs().try_for_each(|inner| write_sample(inner, folder))
}

fn write_missing(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    match fs::File::create_new(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        file => file?.write_all(bytes),
    }
}

fn remove(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}
