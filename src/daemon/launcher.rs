//! Starts a mount's workers, and gathers their news with all else that a keeper waits for.

use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::child::{ChildProcess, News, Program};
use super::messages::{Assignment, Start, WorkerStatus};

pub enum Event {
    End(&'static str),
    /// A request waits for a worker that is idle.
    Asked,
    Query(UnixStream),
    Restart(UnixStream, Program),
    Worker(u32, News),
}

pub struct Launcher {
    /// That of the last worker that served.
    pub program: Program,
    assignment: Assignment,
    sender: Sender<Event>,
    events: Receiver<Event>,
}

impl Launcher {
    pub fn new(assignment: Assignment) -> Result<Self> {
        let (sender, events) = mpsc::channel();
        let program = Program::running().context("cannot open /proc/self/exe")?;
        Ok(Self { program, assignment, sender, events })
    }

    pub fn events(&self) -> Sender<Event> {
        self.sender.clone()
    }

    pub fn start(&self, program: &Program, occasion: Start) -> Result<ChildProcess> {
        let events = self.events();
        let tell = move |pid, news| _ = events.send(Event::Worker(pid, news));
        ChildProcess::start(program, (&self.assignment, occasion), tell)
            .context("cannot run the worker")
    }

    /// Returns it when it is ready. `None` if it has failed, and said why.
    pub fn start_first(&self) -> Result<Option<ChildProcess>> {
        let child = self.start(&self.program, Start::First)?;
        loop {
            match self.events.recv()? {
                Event::Worker(_, News::Said(WorkerStatus::Ready)) => return Ok(Some(child)),
                Event::Worker(_, News::Exited(it)) if it.code() == Some(1) => return Ok(None),
                Event::Worker(_, News::Exited(it)) => bail!("the mount's worker ended with {it}"),
                _ => {}
            }
        }
    }

    pub fn next_event(&self, deadline: Option<Instant>) -> Option<Event> {
        let Some(deadline) = deadline else { return self.events.recv().ok() };
        self.events.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok()
    }

    /// The first news of `pid` that `pick` takes. Other events are dropped.
    pub fn wait_for<T>(
        &self,
        pid: u32,
        time: Duration,
        pick: impl Fn(News) -> Option<T>,
    ) -> Option<T> {
        let deadline = Instant::now() + time;
        std::iter::from_fn(|| self.next_event(Some(deadline))).find_map(|event| match event {
            Event::Worker(from, news) if from == pid => pick(news),
            _ => None,
        })
    }
}
