//! Requests that wait for the tree to settle, off the request thread.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::{Duration, Instant};

use crate::tree::WaitFor;

/// How long a tree may keep a request once its wait has run out, well inside the kernel's timeout.
const OVERTIME: Duration = Duration::from_secs(30);

/// Tries a request. The flag says that it must be replied to now. True once it has replied.
type Attempt = Box<dyn FnMut(WaitFor, bool) -> bool + Send>;

pub struct WaitingRoom {
    arrivals: Sender<(Instant, Attempt)>,
    pub wake: SyncSender<()>,
}

struct Attendant {
    arrivals: Receiver<(Instant, Attempt)>,
    woken: Receiver<()>,
    wait_for: Duration,
}

impl WaitingRoom {
    pub fn open(wait_for: Duration) -> Self {
        let ((sender, arrivals), (wake, woken)) = (mpsc::channel(), mpsc::sync_channel(1));
        std::thread::spawn(move || Attendant { arrivals, woken, wait_for }.run());
        Self { arrivals: sender, wake }
    }

    pub fn admit(&self, attempt: impl FnMut(WaitFor, bool) -> bool + Send + 'static) {
        // If nobody attends, dropping the attempt replies with an error.
        let _ = self.arrivals.send((Instant::now(), Box::new(attempt)));
        let _ = self.wake.try_send(());
    }
}

impl Attendant {
    fn run(&self) {
        let limit = self.wait_for + OVERTIME;
        while let Ok(first) = self.arrivals.recv() {
            let mut waiting = vec![first];
            loop {
                waiting.extend(self.arrivals.try_iter());
                let now = Instant::now();
                waiting.retain_mut(|(since, attempt)| {
                    let is_spent = now - *since >= self.wait_for;
                    let wait_for = if is_spent { WaitFor::WorkOnly } else { WaitFor::Everything };
                    !attempt(wait_for, now - *since >= limit)
                });
                let turns =
                    waiting.iter().flat_map(|(since, _)| [*since + self.wait_for, *since + limit]);
                let Some(next) = turns.filter(|turn| *turn > now).min() else { break };
                let pause = next.saturating_duration_since(Instant::now());
                if self.woken.recv_timeout(pause) == Err(RecvTimeoutError::Disconnected) {
                    return;
                }
            }
        }
    }
}
