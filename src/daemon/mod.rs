//! A live view as a FUSE mount.
//!
//! `doss mount` is two processes: a [`keeper`] that holds the connection, and a [`worker`] that
//! serves on it and can be replaced. `doss run` is one, with a [`Mount`].

pub mod calls;
mod child;
pub mod detach;
pub mod ending;
pub mod keeper;
mod launcher;
mod messages;
pub mod mount_point;
pub mod registry;
pub mod service;
mod supervisor;
pub mod worker;

use std::io;
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use doss_engine::live::{self, Listening, Roster, Viewers};
use doss_gate::requester::Room;
use doss_mount::{MountPoint, Mounted, Settings};
use doss_serve::fuse::{Views, wake_on_progress};
use jiff::Timestamp;
pub use messages::Start;
use rustix::io::Errno;

/// How the mount table names our mounts.
const NAME: &str = "doss";
const APPARMOR: &str =
    "AppArmor may allow mounts only under your home, /mnt, /media, /tmp and /run/user";

pub struct Options {
    pub audience: Viewers,
    pub expires: Option<Timestamp>,
    /// Nothing is recorded.
    pub preview: bool,
    pub allow_other: bool,
}

/// A mount that this process both holds and serves.
pub struct Mount {
    roster: Roster,
    _listening: Listening,
    mounted: Mounted,
}

impl Mount {
    /// Serves the view of `room` at `path`, an existing folder with no symlinks in its path.
    pub fn start(roster: Roster, room: Room, path: &Path) -> Result<Self> {
        let mounted = doss_mount::mount(
            Views::new(roster.clone(), Some(room)),
            path,
            &settings(false),
            || {},
        )
        .map_err(|error| explain(&error, path))?;
        let _listening = wake_on_progress(&roster, mounted.waker());
        Ok(Self { roster, _listening, mounted })
    }

    /// Stops serving and unmounts. The process should then close its engine and exit: that is what
    /// closes the connection behind every bind.
    pub fn end(self) -> Result<()> {
        self.roster.end();
        self.mounted.end().map_err(|error| anyhow!("cannot unmount: {error}"))
    }
}

fn settings(allow_other: bool) -> Settings<'static> {
    Settings { name: NAME, allow_other, wait_for: live::TIMEOUT }
}

fn explain(error: &io::Error, path: &Path) -> anyhow::Error {
    let (cause, path) = (error.to_string(), path.display());
    let cause = cause.trim();
    if cause.contains("user_allow_other") {
        anyhow!(
            "--allow-other is not permitted — have root add the line `user_allow_other` to /etc/fuse.conf"
        )
    } else if cause.contains("Permission denied") {
        anyhow!(
            "cannot mount at {path}: {cause} — choose a folder that you may write to; {APPARMOR}"
        )
    } else {
        anyhow!("cannot mount at {path}: {cause}")
    }
}

/// Says how ready this user is to mount, by mounting an empty tree in a temporary folder.
pub fn probe() -> Result<String> {
    prerequisites()?;
    let folder = tempfile::tempdir()?;
    let path = folder.path().canonicalize()?;
    let settings = Settings { name: "doss-probe", ..settings(false) };
    let mounted = doss_mount::mount(doss_mount::Empty, &path, &settings, || {});
    mounted.map_err(|error| explain(&error, &path))?.end()?;
    let is_confined =
        !rustix::process::geteuid().is_root() && Path::new("/etc/apparmor.d/fusermount3").exists();
    Ok(if is_confined { format!("ready; {APPARMOR}") } else { "ready".into() })
}

/// Whether this is a view, anyone's, or a bind of one.
pub fn is_view(mount: &MountPoint) -> bool {
    mount.filesystem.starts_with("fuse") && mount.source == NAME
}

/// Whether the process behind a mount is gone. One that does not answer is not.
fn is_dead(mount: &MountPoint) -> bool {
    let (path, (answer, answered)) = (mount.path.clone(), mpsc::channel());
    std::thread::spawn(move || answer.send(rustix::fs::statfs(&path).map(drop)));
    matches!(
        answered.recv_timeout(Duration::from_secs(2)),
        Ok(Err(Errno::NOTCONN | Errno::CONNABORTED))
    )
}

/// Fails, naming the fix, if this user cannot mount here.
pub fn prerequisites() -> Result<()> {
    match std::fs::File::options()
        .read(true)
        .write(true)
        .open("/dev/fuse")
        .map_err(|error| error.kind())
    {
        Ok(_) => {}
        Err(io::ErrorKind::PermissionDenied) => {
            bail!("/dev/fuse may not be opened — have root make it mode 0666, or use `doss view`")
        }
        Err(_) => bail!(
            "there is no /dev/fuse — run `modprobe fuse`, give the container `--device /dev/fuse`, or use `doss view`"
        ),
    }
    let search = std::env::var_os("PATH").unwrap_or_default();
    let has_helper =
        || std::env::split_paths(&search).any(|folder| folder.join("fusermount3").is_file());
    if !rustix::process::geteuid().is_root() && !has_helper() {
        bail!("fusermount3 is not on PATH — install the `fuse3` package, or use `doss view`");
    }
    Ok(())
}
