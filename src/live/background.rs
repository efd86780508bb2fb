//! The threads behind a live view. Each sleeps until there is something to do.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rustix::event::{PollFd, PollFlags, Timespec};

use super::report::{Report, Teller};
use super::{Live, Unsettled};
use crate::disclosure::diagnostic::Diagnostic;

/// Leaves half of the promised second for the disk.
const FLUSH_DELAY: Duration = Duration::from_millis(500);
/// Lets a burst of changes, and the readers behind it, go first.
const REPORT_DELAY: Duration = Duration::from_millis(200);
/// A writer is still counted for a moment after its close is announced, and nothing follows that.
const RETRY: Duration = Duration::from_millis(2);

/// Wakes the threads. A second wake before the first is heard counts as one.
pub struct Bells {
    watching: UnixStream,
    flushing: SyncSender<()>,
}

pub struct Sleepers(UnixStream, Receiver<()>);

impl Bells {
    pub fn new() -> std::io::Result<(Self, Sleepers)> {
        let (watching, watcher) = UnixStream::pair()?;
        watching.set_nonblocking(true)?;
        watcher.set_nonblocking(true)?;
        let (flushing, flusher) = mpsc::sync_channel(1);
        Ok((Self { watching, flushing }, Sleepers(watcher, flusher)))
    }

    pub fn wake_watcher(&self) {
        let _ = (&self.watching).write(b"!");
    }

    pub fn wake_flusher(&self) {
        let _ = self.flushing.try_send(());
    }
}

impl Sleepers {
    pub fn start(self, live: &Live) {
        let (Self(watcher, flusher), watched, flushed) = (self, live.clone(), live.clone());
        std::thread::spawn(move || watch(&watched, watcher));
        std::thread::spawn(move || after_each(flusher, FLUSH_DELAY, || flushed.flush()));
    }
}

impl Live {
    /// From now on logs what `report` would say differently.
    pub fn log_news_since(&self, report: &Report) {
        let (bell, rung) = mpsc::sync_channel(1);
        let (mut teller, live) = (Teller::new(report), self.clone());
        self.on_change(move || bell.try_send(()).unwrap_or_default());
        std::thread::spawn(move || after_each(rung, REPORT_DELAY, || teller.tell_news(&live)));
    }
}

fn after_each(bell: Receiver<()>, delay: Duration, mut work: impl FnMut()) {
    while bell.recv().is_ok() {
        std::thread::sleep(delay);
        let _ = bell.try_recv();
        work();
    }
}

/// Takes in changes as they come, so that front ends and the log hear of them without a reader.
fn watch(live: &Live, mut bell: UnixStream) {
    let doorbell = live.with_state(|state| state.tracker.doorbell());
    let mut announced = live.generation_seen();
    let mut sealed_by = Vec::new();
    loop {
        let _ = bell.read_to_end(&mut Vec::new());
        let (standing, generation, wait) = {
            let tracker = &mut live.shared.state.lock().tracker;
            let standing = tracker.ask(|_| Ok(()));
            let saves =
                tracker.next_deadline().map(|at| at.saturating_duration_since(Instant::now()));
            let sealing = tracker
                .seal_at
                .as_ref()
                .and_then(|(at, _)| Timestamp::now().duration_until(*at).try_into().ok());
            let wait = if standing == Err(Unsettled) {
                Some(RETRY)
            } else {
                saves.into_iter().chain(sealing).min()
            };
            (standing, tracker.log.generation, wait)
        };
        if std::mem::replace(&mut announced, generation) != generation {
            live.shared.listeners.lock().iter().for_each(|listener| listener());
        }
        if let Ok(standing) = standing {
            log_sealing(&mut sealed_by, standing.err().unwrap_or_default());
        }
        let timeout = wait.and_then(|wait| Timespec::try_from(wait).ok());
        let mut ready = [PollFd::new(&doorbell, PollFlags::IN), PollFd::new(&bell, PollFlags::IN)];
        // Being interrupted only means looking again.
        let _ = rustix::event::poll(&mut ready, timeout.as_ref());
    }
}

fn log_sealing(before: &mut Vec<Diagnostic>, now: Vec<Diagnostic>) {
    if now.is_empty() && !before.is_empty() {
        log::info!("reopened: the vault is served again");
    }
    for problem in now.iter().filter(|problem| !before.contains(problem)) {
        log::warn!("sealed: {problem}");
    }
    *before = now;
}
