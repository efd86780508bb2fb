//! Requests that wait for the tree to settle, off the request thread.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::{Duration, Instant};

use crate::tree::Patience;

/// How long a tree may keep a request once patience is spent, well inside the kernel's timeout.
const OVERTIME: Duration = Duration::from_secs(30);

/// Tries a request. The flag says that it must be replied to now. True once it has replied.
type Attempt = Box<dyn FnMut(Patience, bool) -> bool + Send>;

pub struct WaitingRoom {
    arrivals: Sender<(Instant, Attempt)>,
    pub wake: SyncSender<()>,
}

struct Attendant {
    arrivals: Receiver<(Instant, Attempt)>,
    woken: Receiver<()>,
    patience: Duration,
}

impl WaitingRoom {
    pub fn open(patience: Duration) -> Self {
        let ((sender, arrivals), (wake, woken)) = (mpsc::channel(), mpsc::sync_channel(1));
        std::thread::spawn(move || Attendant { arrivals, woken, patience }.run());
        Self { arrivals: sender, wake }
    }

    pub fn admit(&self, attempt: impl FnMut(Patience, bool) -> bool + Send + 'static) {
        // If nobody attends, dropping the attempt replies with an error.
        let _ = self.arrivals.send((Instant::now(), Box::new(attempt)));
        let _ = self.wake.try_send(());
    }
}

impl Attendant {
    fn run(&self) {
        let limit = self.patience + OVERTIME;
        while let Ok(first) = self.arrivals.recv() {
            let mut waiting = vec![first];
            loop {
                waiting.extend(self.arrivals.try_iter());
                let now = Instant::now();
                waiting.retain_mut(|(since, attempt)| {
                    let is_spent = now - *since >= self.patience;
                    let patience = if is_spent { Patience::Spent } else { Patience::Wait };
                    !attempt(patience, now - *since >= limit)
                });
                let turns =
                    waiting.iter().flat_map(|(since, _)| [*since + self.patience, *since + limit]);
                let Some(next) = turns.filter(|turn| *turn > now).min() else { break };
                let pause = next.saturating_duration_since(Instant::now());
                if self.woken.recv_timeout(pause) == Err(RecvTimeoutError::Disconnected) {
                    return;
                }
            }
        }
    }
}
