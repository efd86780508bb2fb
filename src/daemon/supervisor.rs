//! Keeps one worker on a mount's connection.
//!
//! A worker is `next` while it starts, and `current` once it has the connection. The connection
//! goes to the next only when the current one is gone and the kernel has been told to trust nothing
//! that it cached. For a restart the next starts first, so that its failure changes nothing.
//!
//! A worker that hangs stops its heartbeat. So does one with no open file and nothing to do, after
//! saying so. It is then watched for a request that it leaves waiting.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use doss_mount::{Connection, Unanswered};
use rustix::process::Signal;

use super::calls::{self, Restarted};
use super::child::{ChildProcess, News, Program};
use super::launcher::{Event, Launcher};
use super::messages::{HEARTBEAT, Order, STEADY, Start, WorkerStatus};

/// The heartbeats that a worker may miss. They are counted, not timed, so that a suspend or a
/// stopped keeper does not make a hang of it.
const MAX_SILENCE: u32 = 10;
/// The heartbeats' time that workers get to start, well inside the kernel's request timeout.
const MAX_STARTING: u32 = 30;
const MAX_FAILED_STARTS: u32 = 5;
/// After this many crashes in a row, a request is taken to be their cause, and is not sent again.
const MAX_CRASHES: u32 = 3;
/// How long a worker gets to fail the open files at the end, and then to move the journal.
const STOP_TIME: Duration = Duration::from_secs(2);
const MOVE_TIME: Duration = Duration::from_secs(60);

pub struct Supervisor {
    launcher: Launcher,
    connection: Connection,
    /// What [`Order::Serve`] carries after the connection.
    passed_on: Vec<OwnedFd>,
    current: Option<Worker>,
    next: Option<Worker>,
    /// `None` while a worker serves.
    gap: Option<Gap>,
    crashes: u32,
    /// The last worker that died while it served. Only its exit can be a crash.
    last_lost: Option<u32>,
    next_tick: Instant,
    ending: Option<Result<&'static str>>,
}

struct Worker {
    child: ChildProcess,
    stage: Stage,
    /// Ticks since it was last heard from.
    silence: u32,
    /// The `doss restart` that waits for it to serve.
    caller: Option<UnixStream>,
    failure: Option<String>,
    /// While it is idle, the watch for a waiting request.
    idle: Option<OwnedFd>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Starting,
    Ready,
    TakingOver,
    Serving { heartbeats: u32 },
    Yielding,
}

#[derive(Default)]
struct Gap {
    ticks: u32,
    failed_starts: u32,
    retry_at: Option<Instant>,
    queries: Vec<UnixStream>,
}

impl Worker {
    fn new(child: ChildProcess, caller: Option<UnixStream>) -> Self {
        Self { child, stage: Stage::Starting, silence: 0, caller, failure: None, idle: None }
    }

    fn kill(&mut self, failure: String) {
        self.failure.get_or_insert(failure);
        self.child.signal(Signal::KILL);
    }
}

impl Supervisor {
    /// `first` is ready.
    pub fn new(
        launcher: Launcher,
        first: ChildProcess,
        connection: Connection,
        passed_on: Vec<OwnedFd>,
    ) -> Self {
        Self {
            launcher,
            connection,
            passed_on,
            current: None,
            next: Some(Worker { stage: Stage::Ready, ..Worker::new(first, None) }),
            gap: Some(Gap::default()),
            crashes: 0,
            last_lost: None,
            next_tick: Instant::now() + HEARTBEAT,
            ending: None,
        }
    }

    /// An ending that comes first is kept for [`Self::run`].
    pub fn wait_until_served(&mut self) -> Result<()> {
        while self.gap.is_some() && self.ending.is_none() {
            self.step();
        }
        self.ending.take_if(|ending| ending.is_err()).transpose().map(drop)
    }

    /// Returns why the mount is to end.
    pub fn run(&mut self) -> Result<&'static str> {
        loop {
            match self.ending.take() {
                Some(ending) => return ending,
                None => self.step(),
            }
        }
    }

    fn step(&mut self) {
        let now = Instant::now();
        if now >= self.next_tick {
            self.next_tick = now + HEARTBEAT;
            self.tick();
        }
        self.advance(now);
        if self.ending.is_some() {
            return;
        }
        let retry_at = self.gap.as_ref().and_then(|gap| gap.retry_at);
        let wake = retry_at.map_or(self.next_tick, |retry_at| retry_at.min(self.next_tick));
        let is_idle =
            self.next.is_none() && self.current.as_ref().is_some_and(|it| it.idle.is_some());
        match self.launcher.next_event((!is_idle).then_some(wake)) {
            Some(Event::Asked) => self.wake(),
            Some(Event::End(why)) => self.ending = Some(Ok(why)),
            Some(Event::Query(caller)) => self.pass_on(caller),
            Some(Event::Restart(caller, program)) => self.restart(caller, &program),
            Some(Event::Worker(pid, News::Said(status))) => self.hear(pid, status),
            Some(Event::Worker(pid, News::Gone)) => self.lose(pid),
            Some(Event::Worker(pid, News::Exited(status))) => self.note_exit(pid, status),
            None => {}
        }
    }

    /// Takes the next step toward a serving worker, if one is due.
    fn advance(&mut self, now: Instant) {
        let is_due = self.gap.as_mut().is_some_and(|gap| {
            gap.retry_at.take_if(|retry_at| *retry_at <= now);
            gap.retry_at.is_none()
        });
        match (&mut self.current, self.next.as_ref().map(|next| next.stage)) {
            (Some(current @ Worker { stage: Stage::Serving { .. }, .. }), Some(Stage::Ready)) => {
                (current.stage, current.idle) = (Stage::Yielding, None);
                current.child.order(Order::Yield, &[]);
            }
            (None, Some(Stage::Ready)) => self.hand_over(),
            (None, None) if is_due => {
                match self.launcher.start(&self.launcher.program, Start::Gap) {
                    Ok(child) => self.next = Some(Worker::new(child, None)),
                    Err(error) => self.note_failed_start(&format!("{error:#}")),
                }
            }
            _ => {}
        }
    }

    fn hand_over(&mut self) {
        let Some(mut worker) = self.next.take() else { return };
        (worker.stage, worker.silence) = (Stage::TakingOver, 0);
        match self.connection.lend() {
            Ok(lent) => {
                let files = lent.into_iter().chain(self.passed_on.iter().map(AsFd::as_fd));
                worker.child.order(Order::Serve, &Vec::from_iter(files));
            }
            Err(error) => worker.kill(format!("cannot pass on the connection: {error}")),
        }
        self.current = Some(worker);
    }

    /// From now on the worker's silence counts.
    fn wake(&mut self) {
        if let Some(worker) = &mut self.current
            && worker.idle.take().is_some()
        {
            worker.child.order(Order::Wake, &[]);
        }
    }

    fn restart(&mut self, caller: UnixStream, program: &Program) {
        self.wake();
        let started = match self.next.is_some() || self.gap.is_some() {
            true => Err(anyhow!("another worker is starting — try again in a moment")),
            false => self.launcher.start(program, Start::Restart),
        };
        match started {
            Ok(child) => self.next = Some(Worker::new(child, Some(caller))),
            Err(error) => calls::answer(caller, &Restarted::Err(format!("{error:#}"))),
        }
    }

    fn pass_on(&mut self, query: UnixStream) {
        self.wake();
        match (&mut self.gap, &self.current) {
            (Some(gap), _) => gap.queries.push(query),
            (None, Some(worker)) => worker.child.order(Order::Query, &[query.as_fd()]),
            (None, None) => {}
        }
    }

    fn hear(&mut self, pid: u32, status: WorkerStatus) {
        let mut workers = self.current.iter_mut().chain(&mut self.next);
        let Some(worker) = workers.find(|worker| worker.child.pid == pid) else { return };
        match (status, &mut worker.stage) {
            (WorkerStatus::Ready, stage @ Stage::Starting) => *stage = Stage::Ready,
            (WorkerStatus::Failed { cause }, _) => worker.failure = Some(cause),
            (WorkerStatus::Serving { version }, stage @ Stage::TakingOver) => {
                (*stage, worker.silence) = (Stage::Serving { heartbeats: 0 }, 0);
                self.launcher.program = worker.child.program.clone();
                if let Some(caller) = worker.caller.take() {
                    calls::answer(caller, &Restarted::Ok(version));
                }
                let queries = self.gap.take().into_iter().flat_map(|gap| gap.queries);
                queries.for_each(|query| self.pass_on(query));
            }
            (WorkerStatus::Idle, Stage::Serving { .. }) => {
                let events = self.launcher.events();
                let watch =
                    self.connection.on_waiting_request(move || _ = events.send(Event::Asked));
                worker.idle = watch.inspect_err(|_| worker.child.order(Order::Wake, &[])).ok();
                worker.silence = 0;
            }
            (WorkerStatus::Alive, Stage::Serving { heartbeats }) => {
                worker.idle = None;
                (*heartbeats, worker.silence) = (heartbeats.saturating_add(1), 0);
                if *heartbeats >= STEADY {
                    self.crashes = 0;
                }
            }
            (WorkerStatus::Disconnected, _) => self.ending = Some(Ok("unmounted")),
            _ => {}
        }
    }

    fn lose(&mut self, pid: u32) {
        let is_it = |worker: &mut Worker| worker.child.pid == pid;
        let (current, next) = (self.current.take_if(is_it), self.next.take_if(is_it));
        if current.is_some() {
            self.open_gap();
        }
        let Some(lost) = current.or(next) else { return };
        if matches!(lost.stage, Stage::Serving { .. } | Stage::Yielding) {
            self.last_lost = Some(pid);
            return;
        }
        let cause = lost.failure.unwrap_or_else(|| "it died before it was ready".into());
        match lost.caller {
            Some(caller) => calls::answer(caller, &Restarted::Err(cause)),
            None => self.note_failed_start(&cause),
        }
    }

    fn open_gap(&mut self) {
        let gap = self.gap.get_or_insert_default();
        let excess = self.crashes.checked_sub(MAX_CRASHES);
        gap.retry_at = excess.map(retry_time);
        let unanswered = if excess.is_some() { Unanswered::Fail } else { Unanswered::Resend };
        if unanswered == Unanswered::Fail {
            log::warn!("after {} crashes in a row, the requests under way fail", self.crashes);
        }
        if let Err(error) = self.connection.recover(unanswered) {
            self.ending = Some(Err(anyhow!("the mount ends, as it cannot be resumed: {error}")));
        }
    }

    fn note_failed_start(&mut self, cause: &str) {
        let gap = self.gap.get_or_insert_default();
        gap.retry_at = Some(retry_time(gap.failed_starts));
        gap.failed_starts += 1;
        if gap.failed_starts >= MAX_FAILED_STARTS {
            self.ending = Some(Err(anyhow!("the mount ends, as no worker can start: {cause}")));
        }
    }

    fn note_exit(&mut self, pid: u32, status: ExitStatus) {
        if !status.success() {
            log::warn!("worker {pid} ended with {status}");
            // A kill comes from outside, or from the keeper, which has counted the hang.
            let was_killed = status.signal() == Some(Signal::KILL.as_raw());
            self.crashes += u32::from(self.last_lost == Some(pid) && !was_killed);
        }
    }

    fn tick(&mut self) {
        if let Some(gap) = &mut self.gap {
            gap.ticks += 1;
            if gap.ticks > MAX_STARTING {
                let late = anyhow!("the mount ends, as no worker was ready in {MAX_STARTING} s");
                self.ending = Some(Err(late));
            }
        }
        if let Some(next) = &mut self.next {
            next.silence += 1;
            if next.silence > MAX_STARTING {
                next.kill(format!("it was not ready in {MAX_STARTING} s"));
            }
        }
        let Some(current) = self.current.as_mut().filter(|it| it.idle.is_none()) else { return };
        current.silence += 1;
        let pid = current.child.pid;
        if current.silence == MAX_SILENCE {
            log::warn!("worker {pid} has not answered for {MAX_SILENCE} s, so it is replaced");
            current.kill("it did not answer".into());
            self.crashes += 1;
        } else if current.silence > MAX_SILENCE {
            // Killed, it answers nothing more, even if the kernel holds a thread of it back.
            self.lose(pid);
        }
    }

    /// Fails the open files, detaches the mount, and lets the worker move the journal.
    pub fn end(mut self) -> Result<()> {
        self.next = None;
        self.connection.prepare_to_end();
        let stopped = self.current.take().and_then(|worker| self.stop(worker.child));
        let recovered = match stopped {
            Some(_) => Ok(()),
            None => self.connection.recover(Unanswered::Resend),
        };
        recovered.and(self.connection.end()).context("cannot unmount")?;
        let Some(worker) = stopped else { return Ok(()) };
        let status = self.launcher.wait_for(worker.pid, MOVE_TIME, |news| match news {
            News::Exited(status) => Some(status),
            _ => None,
        });
        ensure!(
            status.is_some_and(|status| status.success()),
            "the journal was not moved into the ledger — the next `doss sync` does that"
        );
        Ok(())
    }

    /// Returns the worker if it has stopped serving in good order. Otherwise it has been killed.
    fn stop(&self, worker: ChildProcess) -> Option<ChildProcess> {
        worker.order(Order::End, &[]);
        worker.signal(Signal::CONT);
        let has_ended = || {
            self.launcher.wait_for(worker.pid, STOP_TIME, |news| match news {
                News::Said(WorkerStatus::Ended) => Some(true),
                News::Said(_) => None,
                News::Gone | News::Exited(_) => Some(false),
            })
        };
        let ended = has_ended().or_else(|| {
            worker.signal(Signal::KILL);
            has_ended().map(|_| false)
        });
        (ended == Some(true)).then_some(worker)
    }
}

/// From 0.1 s to 3.2 s, so that a worker that always fails fills neither a core nor the log.
fn retry_time(earlier_failures: u32) -> Instant {
    Instant::now() + Duration::from_millis(100 << earlier_failures.min(5))
}
