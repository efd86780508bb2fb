//! Runs another program, which outlives neither its timeout nor doss.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::credentials;
use super::timeout::{Prompts, Timeout};

/// Set by git for its hooks. They would point our commands at another repository.
const INHERITED: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"];
/// How long git gets to remove its lock files before it is killed.
const CLEAN_UP: Duration = Duration::from_secs(1);

/// Ends a program when doss dies and so closes this shell's input. It leads a process group.
struct Watchdog(Child);

pub fn git() -> Command {
    let mut git = Command::new("git");
    INHERITED.iter().for_each(|name| _ = git.env_remove(name));
    git
}

pub fn run(command: &mut Command, timeout: Duration, prompts: Prompts) -> Result<String> {
    run_within(command, &Timeout::new(timeout, prompts))
}

/// Returns the first 64 KiB of the program's output. A failure carries its standard error, without
/// credentials.
pub fn run_within(command: &mut Command, timeout: &Timeout) -> Result<String> {
    let stdout = tempfile::tempfile()?;
    run_between(command, Stdio::null(), stdout.try_clone()?, timeout)?;
    Ok(text(stdout)?)
}

fn text(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.take(1 << 16).read_to_end(&mut bytes))?;
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}

/// The same with an input, and a file that takes all of the output.
pub fn run_between(
    command: &mut Command,
    stdin: Stdio,
    stdout: File,
    timeout: &Timeout,
) -> Result<()> {
    timeout.check()?;
    let name = command.get_program().to_string_lossy().into_owned();
    // Files, not pipes: a child that outlives it, such as an ssh master, would hold a pipe open.
    let stderr = tempfile::tempfile()?;
    command.stdin(stdin).stdout(stdout).stderr(stderr.try_clone()?);
    if timeout.prompts == Prompts::Never {
        command.env("GIT_TERMINAL_PROMPT", "0").env("SSH_ASKPASS_REQUIRE", "never");
    }
    // Only the terminal's own group can ask there, and Ctrl-C ends all of that.
    let may_ask = timeout.prompts == Prompts::Allowed && File::open("/dev/tty").is_ok();
    let mut guard = Watchdog::start()?;
    let group = (!may_ask).then(|| Pid::from_child(&guard.0));
    if let Some(group) = group {
        command.process_group(group.as_raw_pid());
    }
    let mut child = command.spawn().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => anyhow!("`{name}` is not on PATH — install it"),
        _ => anyhow!("cannot run {name}: {error}"),
    })?;
    if may_ask {
        guard.watch_only(&child);
    }
    let in_time = |elapsed| {
        ensure!(elapsed < timeout.each, "{name} got no answer within {} s", timeout.each.as_secs());
        timeout.check()
    };
    let status = wait(&mut child, in_time).inspect_err(|_| end(&mut child, group))?;
    match text(stderr)? {
        _ if status.success() => Ok(()),
        message if message.is_empty() => bail!("{name} ended with {status}"),
        message => bail!("{}", credentials::redact(&message)),
    }
}

/// Waits for as long as `in_time` accepts the time that has passed.
fn wait(child: &mut Child, in_time: impl Fn(Duration) -> Result<()>) -> Result<ExitStatus> {
    let started = Instant::now();
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        in_time(started.elapsed())?;
        let pause = started.elapsed() / 10;
        std::thread::sleep(pause.clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
}

/// A signal can fail only for a process that has ended by itself.
fn end(child: &mut Child, group: Option<Pid>) {
    let signal = |child: &Child, signal| match group {
        Some(group) => _ = kill_process_group(group, signal),
        None => _ = kill_process(Pid::from_child(child), signal),
    };
    signal(child, Signal::TERM);
    let in_time = |elapsed| if elapsed < CLEAN_UP { Ok(()) } else { bail!("it goes on") };
    if wait(child, in_time).is_err() || group.is_some() {
        signal(child, Signal::KILL);
        _ = child.wait();
    }
}

impl Watchdog {
    /// Its own group is process 0 to `kill`. What ignores the first signal gets the second.
    const SCRIPT: &str =
        "p=0; while read next; do p=$next; done; trap '' TERM; kill $p; sleep 1; kill -9 $p";

    fn start() -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", Self::SCRIPT]).process_group(0).current_dir("/");
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }

    /// For a program outside the group.
    fn watch_only(&mut self, child: &Child) {
        _ = self.0.stdin.as_mut().map(|input| writeln!(input, "{}", child.id()));
    }
}

impl Drop for Watchdog {
    /// Ends the shell alone. What a finished git leaves running, such as a cache of credentials,
    /// is meant to stay.
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
