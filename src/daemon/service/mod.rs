//! Mounts that systemd keeps: a user unit for each, which doss writes, enables and removes.

mod unit;

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use doss_engine::dirs::BaseDir;
use doss_engine::vault::folder::Folder;
use serde::{Deserialize, Serialize};

const PREFIX: &str = "doss-mount-";
const SUFFIX: &str = ".service";
const MAX_NAME: usize = 64;

/// What a unit records of itself. Later releases read it, so a new field needs a default.
#[derive(Debug, Serialize, Deserialize)]
pub struct Service {
    pub name: String,
    pub vault: PathBuf,
    /// The mount point, with no symlinks in it.
    pub folder: PathBuf,
    /// The binary that the unit starts, with no symlinks in its path.
    pub program: PathBuf,
    /// doss's state folder, as it was for whoever made the service.
    state: PathBuf,
    /// The unit's file.
    #[serde(skip)]
    path: PathBuf,
}

pub struct Readiness {
    /// The service runs already, on the same folder.
    pub is_serving_there: bool,
}

pub struct Installed {
    /// The earlier service of this name, if its mount was ended.
    pub replaced: Option<Service>,
}

/// The services that doss has written for this user.
pub fn list() -> Result<Vec<Service>> {
    let listings = BaseDir::config()?.all().filter_map(|it| units_beside(&it).read_dir().ok());
    let paths = listings.flatten().flatten().map(|entry| entry.path());
    // systemd links to a unit that lies outside its own folders.
    let mut all = Vec::from_iter(paths.filter_map(|path| Service::read(&path)));
    all.sort_by(|a, b| a.path.cmp(&b.path));
    all.dedup_by(|a, b| a.path == b.path);
    Ok(all)
}

pub fn find(name: &str) -> Result<Service> {
    let all = list()?;
    let names = Vec::from_iter(all.iter().map(|service| service.name.as_str())).join(", ");
    all.into_iter().find(|service| service.name == name).with_context(|| match &*names {
        "" => format!("doss has written no service `{name}`, nor any other"),
        _ => format!("doss has written no service `{name}` — it has written: {names}"),
    })
}

/// The enabled instances of packaging/doss-mount@.service. Only systemd knows which vault each serves.
pub fn template_instances() -> Result<BTreeSet<String>> {
    let config = BaseDir::config()?;
    let listings =
        config.all().filter_map(|it| units_beside(&it).join(unit::WANTS).read_dir().ok());
    let names = listings.flatten().flatten().filter_map(|it| it.file_name().into_string().ok());
    Ok(names.filter(|name| name.starts_with("doss-mount@")).collect())
}

pub fn this_program() -> Result<PathBuf> {
    std::env::current_exe().and_then(fs::canonicalize).context("cannot find the doss program")
}

/// Whether this user's services run while they are logged out, and so from boot.
pub fn is_lingering() -> bool {
    let user = rustix::process::getuid().as_raw().to_string();
    output("loginctl", &["show-user", "--property=Linger", "--value", &user])
        .is_ok_and(|answer| answer == "yes")
}

impl Service {
    /// Changes nothing. A service that is there under this name keeps its file.
    pub fn new(name: &str, vault: &Path, folder: &Path) -> Result<Self> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c);
        ensure!(
            (1..=MAX_NAME).contains(&name.len())
                && name.chars().all(is_allowed)
                && !name.starts_with('-'),
            "`{name}` cannot name a service — use up to {MAX_NAME} of a-z, A-Z, 0-9 and -_.:, as in \
             --service pedro"
        );
        let path = match find(name) {
            Ok(earlier) => earlier.path,
            Err(_) => units_beside(&BaseDir::config()?.current).join(unit_name(name)),
        };
        let state = BaseDir::state()?.current;
        let (name, vault, folder) = (name.into(), vault.into(), folder.into());
        Ok(Self { name, vault, folder, program: this_program()?, state, path })
    }

    /// `None` unless doss wrote this file, under this name.
    fn read(path: &Path) -> Option<Self> {
        let file = path.file_name()?.to_str().filter(|file| file.starts_with(PREFIX))?;
        let service = unit::parse(&fs::read_to_string(path).ok()?)?;
        let path = path.canonicalize().ok()?;
        (service.unit_name() == file).then_some(Self { path, ..service })
    }

    pub fn unit_name(&self) -> String {
        unit_name(&self.name)
    }

    /// Fails without systemd, or if the name or the folder belongs to another unit.
    pub fn check(&self) -> Result<Readiness> {
        let loaded = self.property("FragmentPath").context(
            "--service needs systemd, and none runs for this user — mount without it, or use an \
             fstab line of type fuse.doss",
        )?;
        for path in [Path::new(&loaded), &self.path] {
            let is_ours = || Self::read(path).is_some_and(|other| other.path == self.path);
            ensure!(
                path.symlink_metadata().is_err() || is_ours(),
                "doss did not write {}, and leaves it alone — choose another name",
                path.display()
            );
        }
        let there = Vec::from_iter(list()?.into_iter().filter(|it| it.folder == self.folder));
        if let Some(Self { name, .. }) = there.iter().find(|other| other.name != self.name) {
            bail!(
                "{} belongs to the service {name} — run `doss unmount --service {name}`, or choose \
                 another folder",
                self.folder.display()
            );
        }
        let is_serving_there = !there.is_empty() && self.property("ActiveState")? == "active";
        Ok(Readiness { is_serving_there })
    }

    /// Returns once the view is served with these flags of `doss mount`. If it does not start,
    /// nothing is left: an earlier service of this name may have served more than is now wanted.
    pub fn install(&self, flags: &[String]) -> Result<Installed> {
        let text = unit::render(self, flags)?;
        // A restart would cut off every bind, for nothing.
        let is_unchanged = fs::read_to_string(&self.path).is_ok_and(|old| old == text);
        let replaced = Self::read(&self.path).filter(|_| !is_unchanged);
        if !is_unchanged {
            write(&self.path, &text)?;
        }
        let since = jiff::Timestamp::now();
        let start = || -> Result<_> {
            self.forget_ending()?;
            // By its path, since the manager may not have this process's XDG_CONFIG_HOME.
            systemctl(&["enable", &self.path.to_string_lossy()])?;
            systemctl(&[if is_unchanged { "start" } else { "restart" }, &self.unit_name()])
        };
        let Err(error) = start() else { return Ok(Installed { replaced }) };
        let cause = self.error_since(since).unwrap_or_else(|| format!("{error:#}"));
        self.remove().with_context(|| format!("the service did not start: {cause}"))?;
        bail!("the service did not start, and is removed: {cause}")
    }

    /// Keeps systemd from starting it before the next boot, as it would at a new login or after a
    /// kill. It is not stopped.
    pub fn mark_ended(&self) -> Result<()> {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
        self.forget_ending()?;
        write(&self.endings().join(boot.trim().replace('-', "")), "")
    }

    /// Holds a file named for the boot in which the owner ended the mount.
    fn endings(&self) -> PathBuf {
        self.state.join("ended").join(self.unit_name())
    }

    fn forget_ending(&self) -> Result<()> {
        match fs::remove_dir_all(self.endings()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => {
                removed.with_context(|| format!("cannot clear {}", self.endings().display()))
            }
        }
    }

    pub fn stop(&self) -> Result<()> {
        systemctl(&["stop", &self.unit_name()]).map(drop)
    }

    /// Works where systemd cannot be reached too, as under `su`. The mount then goes on.
    pub fn remove(&self) -> Result<()> {
        let name = self.unit_name();
        let _ = self.stop();
        let _ = systemctl(&["disable", &name]);
        let units = BaseDir::config()?.all().map(|config| units_beside(&config));
        let links = units.flat_map(|it| [it.join(unit::WANTS).join(&name), it.join(&name)]);
        for link in links.filter(|it| it.canonicalize().is_ok_and(|to| to == self.path)) {
            fs::remove_file(&link).with_context(|| format!("cannot remove {}", link.display()))?;
        }
        if self.path.exists() {
            let removed = fs::remove_file(&self.path);
            removed.with_context(|| format!("cannot remove {}", self.path.display()))?;
        }
        let _ = systemctl(&["daemon-reload"]);
        let _ = systemctl(&["reset-failed", &name]);
        self.forget_ending()
    }

    fn property(&self, name: &str) -> Result<String> {
        systemctl(&["show", "--property", name, "--value", &self.unit_name()])
    }

    /// The mount's last error in the journal, which not every user may read.
    fn error_since(&self, since: jiff::Timestamp) -> Option<String> {
        let since = format!("--since=@{}", since.as_second());
        let log = output("journalctl", &["--user-unit", &self.unit_name(), "--output=cat", &since]);
        log.ok()?.lines().rev().find_map(|line| Some(line.strip_prefix("error: ")?.into()))
    }
}

fn unit_name(name: &str) -> String {
    format!("{PREFIX}{name}{SUFFIX}")
}

fn units_beside(doss_config: &Path) -> PathBuf {
    doss_config.with_file_name("systemd").join("user")
}

fn write(path: &Path, text: &str) -> Result<()> {
    let (folder, name) = path.parent().zip(path.file_name()).context("the path names no file")?;
    fs::create_dir_all(folder)
        .and_then(|()| Folder::open_root(folder)?.replace(name.as_encoded_bytes(), text.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}

fn systemctl(words: &[&str]) -> Result<String> {
    output("systemctl", &[&["--user"], words].concat())
}

fn output(program: &str, words: &[&str]) -> Result<String> {
    let ran = Command::new(program).args(words).stdin(Stdio::null()).output();
    let ran = ran.with_context(|| format!("cannot run {program}"))?;
    ensure!(ran.status.success(), "{program}: {}", String::from_utf8_lossy(&ran.stderr).trim());
    Ok(String::from_utf8_lossy(&ran.stdout).trim().into())
}
