//! Tests whether an empty sandbox starts. That needs a single-threaded process, so doss re-executes.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};

use super::bubblewrap::{self, Launch};
use super::environment::Variables;
use super::folders::{Folders, Host};
use super::layout::Layout;
use super::mounts::Mounts;
use super::{init, namespace, pty, stage};

pub const NAME: &str = "doss-sandbox-probe";

/// Whether this machine lets this user make a sandbox. The error names the cause.
pub fn probe() -> Result<()> {
    let output = Command::new("/proc/self/exe").arg0(NAME).stdin(Stdio::null()).output();
    let output = output.context("cannot make a sandbox: doss cannot start itself")?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{}", stderr.trim().trim_start_matches("error: "));
    Ok(())
}

pub fn main() -> Result<ExitCode> {
    namespace::enter()?;
    namespace::isolate_this_thread()?;
    let layout = Layout::plan(&Folders::default(), &Host::default(), &[], &Mounts::read()?)?;
    let binds = stage::prepare(&layout, &[], &[(&std::env::current_exe()?, init::PATH)])?;
    let (streams, _) = pty::streams()?;
    let launch = Launch {
        command: &[],
        environment: &Variables::new(),
        folder: Path::new("/"),
        shares_network: false,
        shows_folders: false,
        streams,
    };
    let (mut bwrap, sandbox) = bubblewrap::start(&layout, &binds, launch)?;
    sandbox.start_command()?;
    let status = bwrap.wait()?;
    ensure!(status.success(), "cannot make a sandbox: bwrap ended with {status}");
    super::check_fuse_device()?;
    Ok(ExitCode::SUCCESS)
}
