//! The life of a mount's process: listed while it serves, and ended by a signal, its expiry or an
//! unmount.

use std::io::Read;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use rustix::thread::{ClockId, Timespec, clock_nanosleep_absolute};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::mount_point::MountFolder;
use super::registry::{self, Health, MountEntry, Record, State};
use super::{Mount, Served};
use crate::disclosure::view::rfc3339;
use crate::live::{Audience, Engine, Owner};
use crate::vault::Vault;

pub struct Options {
    pub audience: Audience,
    pub expires: Option<Timestamp>,
    /// Nothing is recorded.
    pub preview: bool,
    pub allow_other: bool,
}

pub struct Daemon {
    mount: Mount,
    known: MountEntry,
    /// Why to end.
    endings: Receiver<&'static str>,
}

impl Daemon {
    pub fn start(
        vault: &Vault,
        engine: &Engine,
        place: &MountFolder,
        options: &Options,
        log: Option<PathBuf>,
    ) -> Result<Self> {
        registry::make_folder("mounts")?;
        let (ending, endings) = mpsc::channel();
        let end_because = |why: &'static str| {
            let ending = ending.clone();
            move || ending.send(why).unwrap_or_default()
        };
        // Before the mount exists, so that no signal can leave it behind.
        let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP])?;
        let (signalled, expired) = (end_because("asked to stop"), end_because("expired"));
        std::thread::spawn(move || signals.forever().for_each(|_| signalled()));
        if let Some(expiry) = options.expires {
            std::thread::spawn(move || {
                sleep_until(expiry);
                expired();
            });
        }
        let claim = place.claim()?;
        let served = match &options.audience {
            Audience::One(room) => Served::One(engine.session(room.clone(), options.expires)),
            Audience::Everyone => Served::Everyone(engine.roster(options.expires)),
        };
        let mount =
            Mount::start(served, place.path(), options.allow_other, end_because("unmounted"))?;
        let record = Record {
            path: place.path().to_owned(),
            requester: if let Audience::One(one) = &options.audience {
                Some(one.requester().to_string())
            } else {
                None
            },
            pid: std::process::id(),
            vault: vault.path().to_owned(),
            preview: options.preview,
            expires_at: options.expires.map(rfc3339),
            log,
            device: mount.mounted.point().device.clone(),
        };
        let (known, listener) = match registry::enter(record) {
            Ok(entered) => entered,
            Err(error) => return mount.end().and(Err(error.context("cannot record the mount"))),
        };
        claim.keep();
        let (owner, audience) = (engine.owner(), options.audience.clone());
        std::thread::spawn(move || answer_queries(&owner, &audience, &listener));
        Ok(Self { mount, known, endings })
    }

    /// Tells a service manager that the mount is up, and serves until there is a reason to end.
    pub fn serve(self, engine: Engine) -> Result<()> {
        if let Err(error) = sd_notify::notify(&[sd_notify::NotifyState::Ready]) {
            log::warn!("the service manager cannot be told that the mount is up: {error}");
        }
        log::info!("ending: {}", self.endings.recv()?);
        self.end(engine)
    }

    pub fn end(self, engine: Engine) -> Result<()> {
        let ended = self.mount.end();
        let ended = engine.close().and(ended);
        self.known.forget();
        ended
    }
}

/// By the wall clock, so that time spent suspended counts.
fn sleep_until(moment: Timestamp) {
    let moment =
        Timespec { tv_sec: moment.as_second(), tv_nsec: moment.subsec_nanosecond().into() };
    while clock_nanosleep_absolute(ClockId::Realtime, &moment) == Err(rustix::io::Errno::INTR) {}
}

fn answer_queries(owner: &Owner, audience: &Audience, listener: &UnixListener) {
    for mut socket in listener.incoming().flatten() {
        // Most callers only want to know that someone listens, and ask nothing.
        let asked = socket
            .set_read_timeout(Some(Duration::from_millis(200)))
            .and_then(|()| socket.read_exact(&mut [0]));
        if asked.is_err() {
            continue;
        }
        let health = match owner.seal() {
            None => {
                Health { state: State::Open, cause: None, facts: owner.report(audience).served }
            }
            Some(problems) => Health {
                state: State::Sealed,
                cause: problems.first().map(ToString::to_string),
                facts: 0,
            },
        };
        // The caller may have stopped waiting.
        let _ = serde_json::to_writer(socket, &health);
    }
}
