//! Going to the background. The command runs itself again, since a fork is unsafe once there are
//! threads, and returns when that second process says that it is serving.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use doss_gate::text;

use super::registry;

/// Holds the first process's id, so that it means nothing to what the second one starts.
const STARTED_BY: &str = "DOSS_STARTED_BY";
const MAX_LOG_BYTES: u64 = 1 << 20;

/// The second process. Its standard input is a socket to the first.
pub struct Detached(());

/// Starts the second process, which prints to this one's terminal until it is ready or has failed.
pub fn relaunch() -> Result<ExitCode> {
    let (mut ready, its_end) = UnixStream::pair()?;
    let mut child = Command::new(std::env::current_exe()?)
        .args(std::env::args_os().skip(1))
        .env(STARTED_BY, std::process::id().to_string())
        .stdin(OwnedFd::from(its_end))
        .spawn()
        .context("cannot start the mount's process")?;
    if ready.read(&mut [0])? == 1 {
        return Ok(ExitCode::SUCCESS);
    }
    match child.wait()? {
        status if status.code().is_some() => Ok(ExitCode::FAILURE),
        status => bail!("the mount's process ended with {status}"),
    }
}

pub(super) fn print_to(log: &File) -> io::Result<()> {
    rustix::stdio::dup2_stdout(log)?;
    Ok(rustix::stdio::dup2_stderr(log)?)
}

impl Detached {
    /// Call before any file is opened.
    pub fn begin() -> Option<Self> {
        let parent = std::os::unix::process::parent_id().to_string();
        std::env::var(STARTED_BY).ok().filter(|starter| *starter == parent)?;
        crate::sys::close_inherited_files();
        rustix::process::setsid().ok().map(|_| Self(()))
    }

    /// The log of the mount at `path`. One earlier log is kept when it has grown large.
    pub fn open_log(&self, path: &Path) -> Result<(PathBuf, File)> {
        let hash = text::sha256_hex(path.as_os_str().as_encoded_bytes());
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let name: String = name.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
        let log = registry::make_folder("logs")?.join(format!("{name}-{}.log", &hash[..8]));
        if log.metadata().is_ok_and(|it| it.len() > MAX_LOG_BYTES) {
            std::fs::rename(&log, log.with_extension("log.1"))?;
        }
        let file = File::options().append(true).create(true).mode(0o600).open(&log);
        Ok((log.clone(), file.with_context(|| format!("cannot write {}", log.display()))?))
    }

    /// Lets go of the terminal and the working folder, and lets the first process return.
    pub fn ready(self, log: &File) -> Result<()> {
        print_to(log)?;
        std::env::set_current_dir("/")?;
        rustix::io::write(rustix::stdio::stdin(), b"!").context("`doss mount` was interrupted")?;
        Ok(rustix::stdio::dup2_stdin(File::open("/dev/null")?)?)
    }
}
