//! Tries out an empty sandbox. That takes a process with no threads, so doss starts itself anew.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};

use super::bubblewrap::{self, Launch};
use super::folders::{Folders, Host};
use super::layout::Layout;
use super::mounts::Mounts;
use super::{init, namespace, pty, stage};

pub const NAME: &str = "doss-sandbox-probe";

/// Whether this machine lets this user make a sandbox. The error names the cause.
pub fn probe() -> Result<()> {
    let tried = Command::new("/proc/self/exe").arg0(NAME).stdin(Stdio::null()).output();
    let tried = tried.context("cannot make a sandbox: doss cannot start itself")?;
    let said = String::from_utf8_lossy(&tried.stderr);
    ensure!(tried.status.success(), "{}", said.trim().trim_start_matches("error: "));
    Ok(())
}

pub fn main() -> Result<ExitCode> {
    namespace::enter()?;
    namespace::freeze_for_this_thread()?;
    let layout = Layout::plan(&Folders::default(), &Host::default(), &[], &Mounts::read()?)?;
    let binds = stage::prepare(&layout, &[], &[(&std::env::current_exe()?, init::PATH)])?;
    let (streams, _) = pty::streams()?;
    let launch =
        Launch { command: &[], environment: &[], folder: Path::new("/"), network: false, streams };
    let status = bubblewrap::start(&layout, &binds, launch)?.0.wait()?;
    ensure!(status.success(), "cannot make a sandbox: bwrap ended with {status}");
    super::check_fuse_device()?;
    Ok(ExitCode::SUCCESS)
}
