//! Process 1 of the sandbox: doss again, started by bubblewrap under the name [`PATH`].
//!
//! It applies the seccomp filter, starts the command, and passes on signals, which bubblewrap does not.
//! When it ends, the kernel kills everything else inside. It has one socket to doss outside, on
//! which it writes [`READY`] and [`STOPPED`] and reads [`START`] and signal numbers, a byte each.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use rustix::process::{self, DumpableBehavior, Pid, Signal, WaitOptions};

use super::{seccomp, unix_sockets};
use crate::sys;

pub const PATH: &str = "/dev/doss-init";

/// The sandbox is set up, so the exit code from here on is the command's.
pub const READY: u8 = b'r';
/// doss has this process's pidfd and has bound its listeners, so the command may start.
pub const START: u8 = b'g';
pub const STOPPED: u8 = b's';

const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

/// `words` are the descriptors of the socket and of the command's standard error, whether
/// the sandbox shows folders of the host and whether it shares its network, and then the command.
/// With no command it only shows that the sandbox works.
pub fn main(mut words: impl Iterator<Item = OsString>) -> Result<ExitCode> {
    let mut descriptor = || -> Result<OwnedFd> {
        let number = words.next().and_then(|word| word.to_str()?.parse().ok());
        Ok(sys::take_inherited(number.context("this is doss run's own helper")?)?)
    };
    let (mut outside, stderr) = (UnixStream::from(descriptor()?), descriptor()?);
    let [shows_folders, shares_network] =
        [(); 2].map(|()| words.next().is_none_or(|word| word != "false"));
    // The command has the same user, and could otherwise trace this process or take its socket.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    process::setsid().context("cannot start a session")?;
    seccomp::apply(unix_sockets::confine(shows_folders, shares_network))?;
    let streams = [rustix::stdio::stdin(), rustix::stdio::stdout(), stderr.as_fd()];
    let terminal = streams.into_iter().find(IsTerminal::is_terminal);
    let terminal = terminal.map(|terminal| terminal.try_clone_to_owned()).transpose()?;
    if let Some(terminal) = &terminal {
        process::ioctl_tiocsctty(terminal).context("cannot take the sandbox's terminal")?;
    }
    outside.write_all(&[READY])?;
    outside.read_exact(&mut [0]).context("doss gave up on the sandbox")?;
    rustix::stdio::dup2_stderr(stderr)?;

    let Some(program) = words.next() else { return Ok(ExitCode::SUCCESS) };
    let mut command = Command::new(&program);
    command.args(words).process_group(0);
    if let Some(terminal) = terminal {
        sys::start_in_foreground(&mut command, terminal);
    }
    let command = match command.spawn() {
        Ok(child) => Pid::from_child(&child),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            tell!("error: {} or its interpreter is not in the sandbox", program.display());
            return Ok(NOT_FOUND.into());
        }
        Err(error) => {
            tell!("error: cannot run {}: {error}", program.display());
            return Ok(CANNOT_RUN.into());
        }
    };
    let signals = outside.try_clone()?;
    std::thread::spawn(move || forward_signals(signals, command));
    reap_until_exit(command, outside)
}

fn forward_signals(mut signals: UnixStream, command: Pid) {
    let mut number = [0];
    while signals.read_exact(&mut number).is_ok() {
        let Some(signal) = Signal::from_named_raw(number[0].into()) else { continue };
        let _ = match signal {
            // Group 1 is `kill -1`: every process in the sandbox but this one.
            Signal::STOP | Signal::CONT => process::kill_process_group(Pid::INIT, signal),
            // A terminal sends these to the whole job.
            Signal::INT | Signal::QUIT | Signal::HUP | Signal::TSTP => {
                process::kill_process_group(command, signal)
            }
            _ => process::kill_process(command, signal),
        };
    }
    // doss is gone.
    std::process::exit(1);
}

fn reap_until_exit(command: Pid, mut outside: UnixStream) -> Result<ExitCode> {
    loop {
        let waited = rustix::io::retry_on_intr(|| process::wait(WaitOptions::UNTRACED))?;
        let Some((_, status)) = waited.filter(|(pid, _)| *pid == command) else { continue };
        let by_signal = status.terminating_signal().map(|signal| 128 + signal);
        match status.exit_status().or(by_signal) {
            Some(code) => return Ok((code as u8).into()),
            None => outside.write_all(&[STOPPED])?,
        }
    }
}
