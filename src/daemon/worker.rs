//! The process that serves a mount, on the connection that its keeper lends it.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use doss_engine::live::{self, Engine, Listening, Mode, Owner, Roster, Viewers};
use doss_engine::vault::Sealed;
use doss_mount::Server;
use doss_serve::fuse::{Views, wake_on_progress};
use doss_serve::signals;
use jiff::Timestamp;
use rustix::process::Signal;

use super::calls::{self, Health, MountState};
use super::messages::{self, Assignment, HEARTBEAT, KEEPER, Order, STEADY, Start, WorkerStatus};
use super::{Options, detach};

/// How long a worker may outlive its keeper, even if it hangs.
const ORPHAN_TIME: Duration = Duration::from_secs(3);
/// A service manager signals both processes, and the keeper's order should come first.
const SIGNAL_DELAY: Duration = Duration::from_millis(200);
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub struct Worker {
    pub occasion: Start,
    pub expires: Option<Timestamp>,
    assignment: Assignment,
    keeper: Arc<OwnedFd>,
    sender: Sender<Event>,
    events: Receiver<Event>,
}

/// A worker that has the connection.
pub struct Serving<M> {
    worker: Worker,
    roster: Roster<M>,
    server: Server,
    queries: Sender<UnixStream>,
    log: Option<File>,
    _listening: Listening,
    /// The registry's socket, so that the mount is not taken for dead while this process lives.
    listener: OwnedFd,
}

/// An order, and the descriptors that came with it.
type Event = (Order, Vec<OwnedFd>);

impl Worker {
    /// `None` unless a keeper has started this process. The keeper may have died since.
    pub fn begin() -> Result<Option<Self>> {
        let peer = rustix::net::sockopt::socket_peercred(io::stdin()).ok();
        let peer = peer.map(|peer| peer.pid.as_raw_pid().to_string());
        if peer.is_none() || peer != std::env::var(KEEPER).ok() {
            return Ok(None);
        }
        // The programs that a sync runs must not keep the socket open.
        let keeper = Arc::new(io::stdin().as_fd().try_clone_to_owned()?);
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
        // The terminal's signals are for the keeper.
        rustix::process::setsid()?;
        rustix::thread::set_name(c"doss")?;
        // Stopped, it would go on holding a mount that has ended.
        rustix::process::set_parent_process_death_signal(Some(Signal::CONT))?;
        let Some((Order::Start(assignment, occasion), _)) = messages::receive(&keeper) else {
            return Err(anyhow!("the mount's keeper is of a release too far from this"));
        };
        assignment.keys.adopt();
        let expires = assignment.expires.map(Timestamp::from_nanosecond).transpose()?;
        let (sender, events) = mpsc::channel();
        let (socket, orders) = (keeper.clone(), sender.clone());
        std::thread::spawn(move || take_orders(&socket, &orders));
        Ok(Some(Self { occasion, expires, assignment, keeper, sender, events }))
    }

    pub fn vault(&self) -> &Path {
        &self.assignment.vault
    }

    pub fn path(&self) -> &Path {
        &self.assignment.path
    }

    /// Passes the cause of a failure to start on to the keeper.
    pub fn report<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| {
            let cause = match error.downcast_ref().and_then(|Sealed(causes)| causes.first()) {
                Some(cause) => format!("the vault is sealed: {cause}"),
                None => format!("{error:#}"),
            };
            say(&self.keeper, WorkerStatus::Failed { cause });
        })
    }

    /// Waits for the connection, and starts to serve on it.
    pub fn take_over<M: Mode>(self, engine: &Engine<M>, options: &Options) -> Result<Serving<M>> {
        let Options { audience, .. } = options;
        say(&self.keeper, WorkerStatus::Ready);
        let (Order::Serve, mut files) = self.events.recv()? else {
            return Err(anyhow!("the mount ended before it was served"));
        };
        let log = files.drain(files.len().min(4)..).next().map(File::from);
        let [device, requests, state, listener] =
            files.try_into().ok().context("the mount's connection did not arrive")?;
        let roster = engine.roster(self.expires);
        let room = match audience {
            Viewers::One(room) => Some(room.clone()),
            Viewers::Everyone => None,
        };
        let (files, keeper) = ([device, requests, state], self.keeper.clone());
        let disconnected = move || say(&keeper, WorkerStatus::Disconnected);
        let resumed =
            Server::resume(Views::new(roster.clone(), room), files, live::TIMEOUT, disconnected);
        let server = self.report(resumed.context("cannot take over the mount"))?;
        let _listening = wake_on_progress(&roster, server.waker());
        let events = self.sender.clone();
        signals::on_stop(move || {
            std::thread::sleep(SIGNAL_DELAY);
            log::info!("worker {} was asked to stop", std::process::id());
            let _ = events.send((Order::Yield, Vec::new()));
        })?;
        let (owner, audience, (queries, asked)) =
            (engine.owner(), audience.clone(), mpsc::channel());
        std::thread::spawn(move || {
            asked.iter().for_each(|caller| calls::answer(caller, &health(&owner, &audience)));
        });
        Ok(Serving { worker: self, roster, server, queries, log, _listening, listener })
    }
}

impl<M: Mode> Serving<M> {
    /// Lets go of the terminal, if the mount is in the background. Says whether it is.
    pub fn switch_to_log(&mut self) -> io::Result<bool> {
        Ok(self.log.take().as_ref().map(detach::print_to).transpose()?.is_some())
    }

    /// Serves until it is told to stop. `syncing` is dropped before the process exits.
    pub fn run(self, engine: Engine<M>, mut syncing: Option<impl Sized>) -> Result<()> {
        let Self {
            worker: Worker { keeper, events, sender, assignment, .. }, roster, server, ..
        } = self;
        // The exit closes it, with the connection.
        std::mem::forget(self.listener);
        say(&keeper, WorkerStatus::Serving { version: VERSION.into() });
        let (mut heartbeat, mut heartbeats) = (Some(Instant::now() + HEARTBEAT), 0);
        loop {
            let left = heartbeat.map(|at| at.saturating_duration_since(Instant::now()));
            match events.recv_timeout(left.unwrap_or(Duration::MAX)) {
                Ok((Order::Query, callers)) => {
                    callers.into_iter().try_for_each(|caller| self.queries.send(caller.into()))?;
                }
                Ok((Order::Yield, _)) => {
                    // These can take a while, in which the mount may end.
                    drop(syncing.take());
                    let _paused = server.pause();
                    if events.try_iter().any(|(order, _)| matches!(order, Order::End)) {
                        break;
                    }
                    // With its engine running: a closed one would answer that nothing is there.
                    std::process::exit(0);
                }
                Ok((Order::End, _)) => break,
                Ok((Order::Wake, _)) if heartbeat.is_none() => {
                    say(&keeper, WorkerStatus::Alive);
                    heartbeat = Some(Instant::now() + HEARTBEAT);
                }
                Ok((Order::Start(..) | Order::Serve | Order::Wake, _)) => {}
                Err(_) => {
                    server.ping();
                    // A keeper that is stopped, as by Ctrl-Z, does not end it at its expiry.
                    if roster.is_over() {
                        server.stop();
                    }
                    heartbeats += 1_u64;
                    let sender = sender.clone();
                    let is_idle = assignment.may_idle
                        && server.is_idle(move || _ = sender.send((Order::Wake, Vec::new())))
                        && heartbeats > STEADY.into();
                    say(&keeper, if is_idle { WorkerStatus::Idle } else { WorkerStatus::Alive });
                    heartbeat = (!is_idle).then(|| Instant::now() + HEARTBEAT);
                }
            }
        }
        roster.end();
        server.stop();
        say(&keeper, WorkerStatus::Ended);
        engine.close()
    }
}

/// If the keeper does not hear it, it is gone or stopped.
fn say(keeper: &OwnedFd, status: WorkerStatus) {
    let _ = messages::send(keeper, &status, &[]);
}

fn take_orders(keeper: &OwnedFd, events: &Sender<Event>) {
    while let Some(order) = messages::receive(keeper) {
        let _ = events.send(order);
    }
    let _ = events.send((Order::End, Vec::new()));
    log::warn!("ending: the mount's keeper is gone");
    std::thread::sleep(ORPHAN_TIME);
    std::process::exit(1);
}

fn health(owner: &Owner, audience: &Viewers) -> Health {
    let (state, cause, facts) = match owner.seal() {
        None => (MountState::Open, None, owner.report(audience).served),
        Some(problems) => (MountState::Sealed, problems.first().map(ToString::to_string), 0),
    };
    let (worker_pid, version) = (Some(std::process::id()), Some(VERSION.into()));
    Health { state, cause, facts, worker_pid, version }
}
