//! Runs another program, with a timeout.

use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use rustix::process::{Pid, Signal};

use crate::sync::remote::address;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prompts {
    /// It may ask on the terminal, as ssh does for a passphrase.
    Allowed,
    Never,
}

/// Returns the first 64 KiB of the program's output. A failure carries its standard error, without
/// credentials.
pub fn run(command: &mut Command, timeout: Duration, prompts: Prompts) -> Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    // Files, not pipes: a child that outlives it, such as an ssh master, would hold a pipe open.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    if prompts == Prompts::Never {
        command
            .process_group(0)
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("SSH_ASKPASS_REQUIRE", "never");
    }
    let mut child = command.spawn().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => anyhow!("`{name}` is not on PATH — install it"),
        _ => anyhow!("cannot run {name}: {error}"),
    })?;
    let started = Instant::now();
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if started.elapsed() < timeout => {
                std::thread::sleep(
                    (started.elapsed() / 10)
                        .clamp(Duration::from_millis(1), Duration::from_millis(50)),
                );
            }
            None => {
                if prompts == Prompts::Never {
                    rustix::process::kill_process_group(Pid::from_child(&child), Signal::KILL)?;
                }
                child.kill().and_then(|()| child.wait())?;
                bail!("{name} got no answer within {} s", timeout.as_secs());
            }
        }
    };
    let text = |mut file: std::fs::File| -> io::Result<String> {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.take(1 << 16).read_to_end(&mut bytes))?;
        Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
    };
    match text(stderr)? {
        _ if status.success() => Ok(text(stdout)?),
        message if message.is_empty() => bail!("{name} ended with {status}"),
        message => bail!("{}", address::redact(&message)),
    }
}
