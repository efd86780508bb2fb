//! This user's mounts: a record and a socket for each in `mounts/` of the state folder.
//!
//! The socket says whether the keeper lives, which process it is, and how its view stands.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use doss_engine::dirs::BaseDir;
use doss_engine::vault::folder::Folder;
use doss_mount::MountPoint;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{PidfdFlags, Signal};
use serde::{Deserialize, Serialize};

use super::calls::{self, Health};
use super::{is_dead, is_view};

const EXIT_TIME: Timespec = Timespec { tv_sec: 5, tv_nsec: 0 };

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MountRecord {
    pub path: PathBuf,
    /// `None` for `--all`.
    pub requester: Option<String>,
    pub pid: u32,
    pub vault: PathBuf,
    pub preview: bool,
    pub expires_at: Option<String>,
    /// `None` in the foreground, where the log is standard error.
    pub log: Option<PathBuf>,
    pub device: String,
    /// Of the keeper. A worker may be newer.
    pub version: Option<String>,
}

pub struct MountEntry {
    pub record: MountRecord,
    /// The `mounts/` that holds its files.
    folder: PathBuf,
    key: String,
}

/// A folder for mounts' records, sockets or logs. Only its owner may enter.
pub fn make_folder(name: &str) -> Result<PathBuf> {
    let folder = BaseDir::state()?.current.join(name);
    let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    made.with_context(|| {
        format!(
            "cannot create {} — set HOME or XDG_STATE_HOME to a writable folder",
            folder.display()
        )
    })?;
    Ok(folder)
}

/// Goes through an open folder, since a socket's own path may be at most 107 bytes.
fn with_socket_path<T>(
    folder: &Path,
    key: &str,
    action: impl FnOnce(String) -> io::Result<T>,
) -> io::Result<T> {
    let folder = File::open(folder)?;
    action(format!("/proc/self/fd/{}/{key}.sock", folder.as_raw_fd()))
}

/// Lists this process's mount, until [`MountEntry::forget`].
pub(super) fn enter(record: MountRecord) -> Result<(MountEntry, UnixListener)> {
    let (folder, key) = (make_folder("mounts")?, doss_engine::random::hex(8)?);
    let listener = with_socket_path(&folder, &key, UnixListener::bind)?;
    Folder::open_root(&folder)?.replace(format!("{key}.json"), &serde_json::to_vec(&record)?)?;
    Ok((MountEntry { record, folder, key }, listener))
}

/// Every mount that runs, attached or not, and every dead one that is still attached. By path.
pub fn list() -> Result<Vec<MountEntry>> {
    let mut all = Vec::new();
    let listings = BaseDir::state()?.all().filter_map(|state| state.join("mounts").read_dir().ok());
    for entry in listings.flatten() {
        let entry = entry?;
        let Some(key) = entry
            .file_name()
            .to_str()
            .and_then(|name| name.strip_suffix(".json"))
            .map(String::from)
        else {
            continue;
        };
        let Some(record) =
            fs::read(entry.path()).ok().and_then(|json| serde_json::from_slice(&json).ok())
        else {
            continue;
        };
        let listed = MountEntry { record, folder: entry.path().with_file_name(""), key };
        match listed.connect().is_ok() || listed.attachment().is_some_and(|mount| is_dead(&mount)) {
            true => all.push(listed),
            false => listed.forget(),
        }
    }
    all.sort_by(|a, b| (&a.record.path, a.record.pid).cmp(&(&b.record.path, b.record.pid)));
    Ok(all)
}

/// Ends every mount that is or was at `path`, which has no symlinks in it.
pub fn end_at(path: &Path) -> Result<()> {
    let listed: Vec<_> = list()?.into_iter().filter(|listed| listed.record.path == path).collect();
    listed.iter().try_for_each(MountEntry::end)?;
    let shown = path.display();
    match MountPoint::at(path)? {
        _ if !listed.is_empty() => Ok(()),
        // Mounted under another home, so its process is unknown. It exits when it is cut off.
        Some(mount) if is_view(&mount) => {
            let elsewhere = || {
                format!(
                    "cannot end the mount at {shown} — run `doss unmount` as the user, and with the HOME and XDG_STATE_HOME, that mounted it"
                )
            };
            if !is_dead(&mount) {
                mount.abort().with_context(elsewhere)?;
            }
            mount.detach().with_context(elsewhere)
        }
        Some(mount) => {
            bail!("{shown} is not a doss mount ({}) — `doss mounts` lists those", mount.filesystem)
        }
        None => bail!("{shown} is not mounted — `doss mounts` lists what is"),
    }
}

/// Waits out a worker that has just lost its keeper, so that its mount is seen to be dead.
pub(super) fn await_orphans(path: &Path) {
    let listed = list().into_iter().flatten().filter(|listed| listed.record.path == path);
    listed.for_each(|listed| _ = calls::hangs_up(listed.connect()));
}

impl MountEntry {
    fn connect(&self) -> io::Result<UnixStream> {
        with_socket_path(&self.folder, &self.key, UnixStream::connect)
    }

    /// Its entry in the mount table. After a plain `umount` there is none, though a bind may live.
    pub fn attachment(&self) -> Option<MountPoint> {
        let is_it = |mount: &MountPoint| {
            mount.path == self.record.path && mount.device == self.record.device && is_view(mount)
        };
        MountPoint::all().ok()?.into_iter().find(is_it)
    }

    pub fn health(&self) -> Health {
        calls::health(|| self.connect())
    }

    /// Has this process's executable serve the mount, and returns its version.
    pub fn restart(&self) -> Result<String> {
        calls::restart(|| self.connect())
    }

    /// Returns once the process has exited, and so once every bind is cut off.
    pub fn end(&self) -> Result<()> {
        if let Ok(socket) = self.connect() {
            self.stop(&socket).with_context(|| {
                format!("cannot end the process behind {}", self.record.path.display())
            })?;
            // A worker may have outlived its keeper.
            calls::hangs_up(self.connect());
        }
        if let Some(mount) = self.attachment().filter(is_dead) {
            mount.detach()?;
        }
        self.forget();
        Ok(())
    }

    fn stop(&self, socket: &UnixStream) -> Result<()> {
        // The kernel's word on who listens, not a recorded number that may have been reused.
        let pid = rustix::net::sockopt::socket_peercred(socket)?.pid;
        let process = match rustix::process::pidfd_open(pid, PidfdFlags::empty()) {
            Err(rustix::io::Errno::SRCH) => return Ok(()),
            process => process?,
        };
        let exits_on = |signals: &[Signal]| {
            for signal in signals {
                // It may have exited already, which the wait shows.
                let _ = rustix::process::pidfd_send_signal(&process, *signal);
            }
            rustix::event::poll(&mut [PollFd::new(&process, PollFlags::IN)], Some(&EXIT_TIME))
                == Ok(1)
        };
        if exits_on(&[Signal::TERM, Signal::CONT]) {
            return Ok(());
        }
        // A process that waits on its own mount dies only once that is aborted.
        let _ = self.attachment().map(|mount| mount.abort());
        anyhow::ensure!(exits_on(&[Signal::KILL]), "it does not exit");
        Ok(())
    }

    pub(super) fn forget(&self) {
        for extension in ["json", "sock"] {
            // Whoever else has noticed that it ended may have been quicker.
            let _ = fs::remove_file(self.folder.join(format!("{}.{extension}", self.key)));
        }
    }
}
