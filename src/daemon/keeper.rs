//! The process that holds a mount: listed while it lives, and ended by a signal, its expiry or an
//! unmount. It reads nothing of the vault, and answers no reader. Its workers do that.

use std::fs::File;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::mpsc::Sender;

use anyhow::{Context, Result};
use doss_engine::live::Viewers;
use doss_engine::vault::Vault;
use doss_engine::view::rfc3339;
use doss_gate::keys::Keys;
use doss_mount::Connection;
use doss_serve::signals;
use jiff::Timestamp;
use rustix::thread::{ClockId, Timespec, clock_nanosleep_absolute};

use super::Options;
use super::calls::Call;
use super::child::Program;
use super::detach::Detached;
use super::launcher::{Event, Launcher};
use super::messages::Assignment;
use super::mount_point::MountFolder;
use super::registry::{self, MountEntry, MountRecord};
use super::supervisor::Supervisor;

pub struct Keeper {
    supervisor: Supervisor,
    known: MountEntry,
    log: Option<File>,
}

impl Keeper {
    /// Returns once a worker serves, or the mount is to end. `None` if the first worker cannot
    /// start, and has said why.
    pub fn start(
        vault: &Vault,
        place: &MountFolder,
        options: &Options,
        detached: Option<&Detached>,
    ) -> Result<Option<Self>> {
        let launcher = Launcher::new(Assignment {
            may_idle: true,
            vault: vault.path().to_owned(),
            path: place.path().to_owned(),
            expires: options.expires.map(Timestamp::as_nanosecond),
            keys: *Keys::get(),
        })?;
        let Some(first) = launcher.start_first()? else { return Ok(None) };
        let (log_path, log) = detached.map(|it| it.open_log(place.path())).transpose()?.unzip();
        let log_for_workers = log.as_ref().map(File::try_clone).transpose()?;
        registry::make_folder("mounts")?;
        let events = launcher.events();
        // Before the mount exists, so that no signal can leave it behind.
        end_on_signal_or_expiry(&events, options.expires)?;
        let claim = place.claim()?;
        let connection = Connection::open(place.path(), &super::settings(options.allow_other))
            .map_err(|error| super::explain(&error, place.path()))?;
        let record = MountRecord {
            path: place.path().to_owned(),
            requester: match &options.audience {
                Viewers::One(room) => Some(room.requester().to_string()),
                Viewers::Everyone => None,
            },
            pid: std::process::id(),
            vault: vault.path().to_owned(),
            preview: options.preview,
            expires_at: options.expires.map(rfc3339),
            log: log_path,
            device: connection.point().device.clone(),
            version: Some(env!("CARGO_PKG_VERSION").into()),
        };
        let entered = registry::enter(record).and_then(|(known, listener)| {
            take_requests(listener.try_clone()?, events);
            Ok((known, listener))
        });
        let (known, listener) = match entered.context("cannot record the mount") {
            Ok(entered) => entered,
            Err(error) => return connection.end().map_err(Into::into).and(Err(error)),
        };
        claim.keep();
        let passed_on =
            [listener.into()].into_iter().chain(log_for_workers.map(Into::into)).collect();
        let mut keeper = Self {
            supervisor: Supervisor::new(launcher, first, connection, passed_on),
            known,
            log,
        };
        match keeper.supervisor.wait_until_served() {
            Ok(()) => Ok(Some(keeper)),
            Err(error) => keeper.end().and(Err(error)),
        }
    }

    /// Tells whoever started it that the mount is up, and keeps it until there is a reason to end.
    pub fn serve(mut self, detached: Option<Detached>) -> Result<()> {
        if let Some(Err(error)) = detached.zip(self.log.take()).map(|(it, log)| it.ready(&log)) {
            return self.end().and(Err(error));
        }
        if let Err(error) = sd_notify::notify(&[sd_notify::NotifyState::Ready]) {
            log::warn!("the service manager cannot be told that the mount is up: {error}");
        }
        let served = self.supervisor.run().map(|why| log::info!("ending: {why}"));
        served.and(self.end())
    }

    /// The process should then exit: that is what closes the connection behind every bind.
    fn end(self) -> Result<()> {
        let ended = self.supervisor.end();
        self.known.forget();
        ended
    }
}

fn end_on_signal_or_expiry(events: &Sender<Event>, expires: Option<Timestamp>) -> Result<()> {
    let end_because = |why| {
        let events = events.clone();
        move || _ = events.send(Event::End(why))
    };
    signals::on_stop(end_because("asked to stop"))?;
    if let Some(expiry) = expires {
        let expired = end_because("expired");
        std::thread::spawn(move || {
            sleep_until(expiry);
            expired();
        });
    }
    Ok(())
}

/// By the wall clock, so that time spent suspended counts.
fn sleep_until(moment: Timestamp) {
    let moment =
        Timespec { tv_sec: moment.as_second(), tv_nsec: moment.subsec_nanosecond().into() };
    while clock_nanosleep_absolute(ClockId::Realtime, &moment) == Err(rustix::io::Errno::INTR) {}
}

fn take_requests(listener: UnixListener, events: Sender<Event>) {
    let event = |caller: UnixStream| {
        Some(match Call::read(&caller)? {
            Call::Health => Event::Query(caller),
            Call::Restart(program) => Event::Restart(caller, Program(program.into())),
        })
    };
    std::thread::spawn(move || {
        listener
            .incoming()
            .flatten()
            .filter_map(event)
            .try_for_each(|event| events.send(event).ok())
    });
}
