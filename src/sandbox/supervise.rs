//! Supervises a running sandbox: forwards signals, relays the terminal, and kills it when due.

use std::io::Read;
use std::process::ExitStatus;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::{Signal, getpid, kill_process};
use signal_hook::iterator::Signals;

use super::Ending;
use super::bubblewrap::Sandbox;
use super::pty::Relay;
use crate::sys;

const CHECK_EVERY: Duration = Duration::from_millis(50);
/// How long after Ctrl-Z a stop of the command also suspends doss.
const SUSPEND_WITHIN: Duration = Duration::from_secs(2);

const FORWARDED: [Signal; 9] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::USR1,
    Signal::USR2,
    Signal::ALARM,
    Signal::TSTP,
    Signal::WINCH,
];

pub enum Event {
    Signal(Signal),
    SuspendKey,
    CommandStopped,
    Exited(std::io::Result<ExitStatus>),
}

pub struct Supervisor {
    pub events: Sender<Event>,
    received: Receiver<Event>,
}

impl Supervisor {
    /// From here on signals are queued for the command.
    pub fn new() -> Result<Self> {
        let (events, received) = mpsc::channel();
        // What `nohup` or a shell has set to be ignored stays so, for the command too.
        let handled =
            FORWARDED.map(Signal::as_raw).into_iter().filter(|&raw| !sys::is_ignored(raw));
        let (mut signals, sender) = (Signals::new(handled)?, events.clone());
        thread::spawn(move || {
            let mut signals = signals.forever().filter_map(Signal::from_named_raw);
            signals.try_for_each(|signal| sender.send(Event::Signal(signal)))
        });
        Ok(Self { events, received })
    }

    /// Returns when nothing inside is left running. `check` gives a reason to end it, if any.
    pub fn run(
        self,
        sandbox: &Sandbox,
        mut relay: Option<Relay>,
        mut check: impl FnMut() -> Option<Ending>,
    ) -> Result<Ending> {
        let (mut stops, sender) = (sandbox.stops()?, self.events.clone());
        thread::spawn(move || {
            while stops.read_exact(&mut [0]).is_ok() && sender.send(Event::CommandStopped).is_ok() {
            }
        });
        if let Some(relay) = &mut relay {
            let sender = self.events.clone();
            relay.start(move || drop(sender.send(Event::SuspendKey)))?;
        }

        let mut outcome = None;
        let mut suspend_asked: Option<Instant> = None;
        let status = loop {
            match self.received.recv_timeout(CHECK_EVERY) {
                Ok(Event::Exited(status)) => break status?,
                Ok(Event::Signal(Signal::WINCH)) if relay.is_some() => {
                    relay.iter().for_each(Relay::resize);
                }
                Ok(Event::Signal(signal)) => {
                    if signal == Signal::TSTP {
                        suspend_asked = Some(Instant::now());
                    }
                    sandbox.signal(signal);
                }
                Ok(Event::SuspendKey) => suspend_asked = Some(Instant::now()),
                // A stopped doss enforces nothing, so only the owner's Ctrl-Z may stop it.
                Ok(Event::CommandStopped) => {
                    if suspend_asked.take().is_some_and(|at| at.elapsed() < SUSPEND_WITHIN) {
                        sandbox.signal(Signal::STOP);
                        relay.iter_mut().for_each(Relay::restore);
                        kill_process(getpid(), Signal::STOP)?;
                        outcome = outcome.or_else(&mut check);
                    }
                    if outcome.is_none() {
                        relay.iter_mut().for_each(Relay::make_raw);
                        sandbox.signal(Signal::CONT);
                    }
                }
                Err(_) => {}
            }
            relay.iter_mut().for_each(Relay::make_raw);
            outcome = outcome.or_else(&mut check);
            if outcome.is_some() {
                sandbox.kill();
            }
        };
        relay.into_iter().for_each(Relay::finish);
        Ok(outcome.unwrap_or(Ending::Exited(status)))
    }
}
