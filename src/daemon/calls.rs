//! What other commands ask a running mount on its socket, and its answers.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::child::Program;
use super::messages;

const ANSWER_TIME: Duration = Duration::from_secs(5);
/// More than a keeper gives a new worker to start, and the old one to leave.
const RESTART_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MountState {
    Open,
    Sealed,
    Unresponsive,
    /// The process is gone, and has left its mount behind.
    Dead,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Health {
    pub state: MountState,
    pub cause: Option<String>,
    pub facts: usize,
    /// `None` if no worker answers.
    pub worker_pid: Option<u32>,
    pub version: Option<String>,
}

impl Health {
    /// Names the release that answered, if it is older than this one.
    pub fn older_release(&self) -> Option<String> {
        let numbers = |it: &str| Vec::from_iter(it.split('.').map(|it| it.parse::<u32>().ok()));
        let has_answered = matches!(self.state, MountState::Open | MountState::Sealed);
        match &self.version {
            Some(it) => {
                (numbers(it) < numbers(env!("CARGO_PKG_VERSION"))).then(|| format!("doss {it}"))
            }
            None => has_answered.then(|| "an earlier doss".into()),
        }
    }
}

/// What a caller asks on the socket, in one byte.
pub(super) enum Call {
    /// Answered by a [`Health`].
    Health,
    /// With the executable to serve from. Answered by a [`Restarted`].
    Restart(OwnedFd),
}

/// The version that serves now, or why it could not start.
pub(super) type Restarted = Result<String, String>;

pub(super) fn answer(caller: UnixStream, answer: &impl Serialize) {
    // The caller may have stopped waiting.
    let _ = serde_json::to_vec(answer).map(|json| (&caller).write_all(&json));
}

impl Call {
    /// Most callers only want to know that someone listens, and ask nothing.
    pub fn read(caller: &UnixStream) -> Option<Self> {
        caller.set_read_timeout(Some(Duration::from_millis(200))).ok()?;
        let mut byte = [0];
        let (_, mut files) = messages::receive_bytes(caller, &mut byte).ok()?;
        let uid = rustix::net::sockopt::socket_peercred(caller).ok()?.uid;
        let is_owner = uid.is_root() || uid == rustix::process::geteuid();
        match &byte {
            b"?" => Some(Self::Health),
            b"R" if is_owner => files.pop().map(Self::Restart),
            _ => None,
        }
    }
}

/// The answer is empty if the process that was to give it has died.
fn ask(
    socket: &UnixStream,
    request: &[u8],
    files: &[BorrowedFd],
    time: Duration,
) -> io::Result<Vec<u8>> {
    let mut answer = Vec::new();
    socket.set_read_timeout(Some(time))?;
    // If it cannot be sent, nobody is there, and the read says so.
    let _ = messages::send_bytes(socket, request, files);
    let _ = socket.shutdown(Shutdown::Write);
    match { socket }.read_to_end(&mut answer) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(error),
        _ => Ok(answer),
    }
}

pub(super) fn health(connect: impl Fn() -> io::Result<UnixStream>) -> Health {
    let deadline = Instant::now() + ANSWER_TIME;
    let answer = loop {
        match connect().map(|socket| ask(&socket, b"?", &[], ANSWER_TIME)) {
            // A worker that dies takes the question with it, and the next is asked.
            Ok(Ok(answer)) if answer.is_empty() && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(5));
            }
            answer => break answer,
        }
    };
    let (state, cause) = match answer {
        Err(_) => {
            (MountState::Dead, "its process is gone; `doss mount` or `doss unmount` clears it")
        }
        _ => (MountState::Unresponsive, "its process does not answer; `doss unmount` ends it"),
    };
    let health = answer.flatten().ok().and_then(|json| serde_json::from_slice(&json).ok());
    let cause = Some(cause.into());
    health.unwrap_or(Health { state, cause, facts: 0, worker_pid: None, version: None })
}

/// Calls, asks nothing, and waits to be hung up on. A keeper does that at once. A worker that has
/// lost its keeper takes no call, and holds the socket until it exits.
pub(super) fn hangs_up(socket: io::Result<UnixStream>) -> bool {
    socket.ok().is_none_or(|socket| ask(&socket, &[], &[], ANSWER_TIME).is_ok())
}

pub(super) fn restart(connect: impl Fn() -> io::Result<UnixStream>) -> Result<String> {
    let gone = "its process is gone — `doss mount` starts it again";
    let silent = "its process does not answer — `doss unmount` ends it";
    ensure!(hangs_up(connect()), silent);
    let (socket, program) = (connect().ok().context(gone)?, Program::running()?);
    let answer = ask(&socket, b"R", &[program.0.as_fd()], RESTART_TIME).ok().context(silent)?;
    let restarted: Restarted = serde_json::from_slice(&answer).ok().context(gone)?;
    restarted.map_err(|cause| anyhow!(cause))
}
