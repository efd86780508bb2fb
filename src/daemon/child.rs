//! A worker's process, as its keeper sees it.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, PidfdFlags, Signal};

use super::messages::{self, Assignment, Order, Start, WorkerStatus};

/// An executable, held open so that an upgrade on disk changes nothing until `doss restart`.
#[derive(Clone)]
pub struct Program(pub Arc<OwnedFd>);

pub enum News {
    Said(WorkerStatus),
    /// It has let go of the connection. A thread of it may still wait in the kernel.
    Gone,
    Exited(ExitStatus),
}

/// Dropping it kills the process.
pub struct ChildProcess {
    pub pid: u32,
    pub program: Program,
    socket: Arc<OwnedFd>,
    process: OwnedFd,
}

impl Program {
    pub fn running() -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        Ok(Self(rustix::fs::open("/proc/self/exe", flags, Mode::empty())?.into()))
    }
}

impl ChildProcess {
    /// Runs `program` with this process's command line. Call it on the main thread, since the
    /// worker is signalled when the calling thread ends.
    pub fn start(
        program: &Program,
        (assignment, occasion): (&Assignment, Start),
        tell: impl Fn(u32, News) + Send + 'static,
    ) -> io::Result<Self> {
        let (socket, its_end) = messages::pair()?;
        messages::send(&socket, &Order::Start(assignment.clone(), occasion), &[])?;
        let mut words = std::env::args_os();
        let mut child = Command::new(format!("/proc/self/fd/{}", program.0.as_raw_fd()))
            .arg0(words.next().unwrap_or_default())
            .args(words)
            .env(messages::KEEPER, std::process::id().to_string())
            .env_remove("NOTIFY_SOCKET")
            .current_dir("/")
            .stdin(its_end)
            .spawn()?;
        let process = rustix::process::pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?;
        let this =
            Self { pid: child.id(), program: program.clone(), socket: socket.into(), process };
        let socket = this.socket.clone();
        std::thread::Builder::new().spawn(move || {
            while let Some((status, _)) = messages::receive(&socket) {
                tell(child.id(), News::Said(status));
            }
            tell(child.id(), News::Gone);
            if let Ok(status) = child.wait() {
                tell(child.id(), News::Exited(status));
            }
        })?;
        Ok(this)
    }

    /// A worker that cannot take an order is dead or hung, which its keeper learns anyway.
    pub fn order(&self, order: Order, files: &[BorrowedFd]) {
        let _ = messages::send(&self.socket, &order, files);
    }

    pub fn signal(&self, signal: Signal) {
        // It may have exited already.
        let _ = rustix::process::pidfd_send_signal(&self.process, signal);
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}
