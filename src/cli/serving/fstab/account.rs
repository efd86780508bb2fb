//! The user as whom an fstab line is mounted. Root becomes the vault's owner, so that the ledger
//! stays theirs and the vault's git settings never run as root.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::process::{Gid, Uid, geteuid};

/// mount(8) passes on no `PATH`.
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub struct Account {
    pub name: String,
    pub home: PathBuf,
    uid: u32,
    gid: u32,
}

impl Account {
    /// For root, the `named` user or else the vault's owner. Anyone else stays who they are.
    pub fn choose(named: Option<&str>, vault: Option<&Path>) -> Result<Self> {
        let caller = geteuid();
        let owner = vault.filter(|vault| caller.is_root() && vault.is_absolute());
        let owner = owner.and_then(|vault| Some(vault.metadata().ok()?.uid()));
        let account = Self::find(named.unwrap_or(&owner.unwrap_or(caller.as_raw()).to_string()))?;
        ensure!(
            caller.is_root() || account.uid == caller.as_raw(),
            "only root can mount as {}",
            account.name
        );
        Ok(account)
    }

    /// By name or by number.
    fn find(user: &str) -> Result<Self> {
        let entry = output("getent", &["passwd", "--", user])?;
        let parse = || match Vec::from_iter(entry.trim_end().split(':'))[..] {
            [name, _, uid, gid, _, home, _] => {
                let (uid, gid) = (uid.parse().ok()?, gid.parse().ok()?);
                Some(Self { name: name.into(), home: home.into(), uid, gid })
            }
            _ => None,
        };
        let mut account = parse().with_context(|| {
            format!("there is no user `{user}` to mount as — the vault's owner needs an account")
        })?;
        // A user who mounts for themselves may have moved their home.
        if let Some(home) = std::env::var_os("HOME").filter(|_| account.has_own_environment()) {
            account.home = home.into();
        }
        Ok(account)
    }

    /// Whether this process's environment is this user's, and not root's or none at all.
    fn has_own_environment(&self) -> bool {
        let home = std::env::var_os("HOME").and_then(|home| Path::new(&home).metadata().ok());
        geteuid().as_raw() == self.uid && home.is_some_and(|home| home.uid() == self.uid)
    }

    /// For root, refuses another's vault, and a path that a third user could point at it: whoever
    /// owns a folder on the way could otherwise have anyone's vault served at their mount point.
    pub fn require_own(&self, vault: &Path) -> Result<()> {
        if !geteuid().is_root() {
            return Ok(());
        }
        let (shown, name) = (vault.display(), &self.name);
        ensure!(
            vault.metadata()?.uid() == self.uid,
            "{shown} does not belong to {name} — name it by its full path, and drop setuid="
        );
        self.require_trusted(vault).with_context(|| format!("cannot mount {shown} as {name}"))
    }

    fn require_trusted(&self, path: &Path) -> Result<()> {
        for step in path.ancestors() {
            ensure!(
                [0, self.uid].contains(&step.symlink_metadata()?.uid()),
                "{} belongs to another user, who could point it elsewhere",
                step.display()
            );
            if let Ok(target) = step.read_link() {
                self.require_trusted(&step.with_file_name(target))?;
            }
        }
        Ok(())
    }

    /// Gives `command` this user's environment, and makes the calling thread this user for good.
    pub fn prepare(&self, command: &mut Command) -> Result<()> {
        if !self.has_own_environment() {
            command.env_clear().env("HOME", &self.home).env("PATH", PATH);
            command.env("USER", &self.name).env("LOGNAME", &self.name);
        } else if std::env::var_os("PATH").is_none() {
            command.env("PATH", PATH);
        }
        if geteuid().as_raw() == self.uid {
            return Ok(());
        }
        let groups = output("id", &["-G", "--", &self.name])?;
        let groups = groups.split_whitespace().map(|gid| gid.parse().map(Gid::from_raw));
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        rustix::thread::set_thread_groups(&groups.collect::<Result<Vec<_>, _>>()?)
            .and_then(|()| rustix::thread::set_thread_res_gid(gid, gid, gid))
            .and_then(|()| rustix::thread::set_thread_res_uid(uid, uid, uid))
            .with_context(|| format!("cannot become {}", self.name))
    }
}

fn output(program: &str, words: &[&str]) -> Result<String> {
    let ran = Command::new(program).args(words).env("PATH", PATH).output();
    Ok(String::from_utf8(ran.with_context(|| format!("cannot run {program}"))?.stdout)?)
}
