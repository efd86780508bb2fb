//! Requests that wait for the tree to settle, off the request thread.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::{Duration, Instant};

use crate::tree::Patience;

/// How often a tree is asked again that does not say when it has settled.
pub const POLL: Duration = Duration::from_millis(1);
/// How long a tree that does say so may keep a request, well inside the kernel's timeout.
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
    /// See [`crate::Tree::wakes_when_settled`].
    is_woken: bool,
}

impl WaitingRoom {
    pub fn open(patience: Duration, is_woken: bool) -> Self {
        let ((sender, arrivals), (wake, woken)) = (mpsc::channel(), mpsc::sync_channel(1));
        std::thread::spawn(move || Attendant { arrivals, woken, patience, is_woken }.run());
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
        let limit = self.patience + if self.is_woken { OVERTIME } else { Duration::ZERO };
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
                let pause = if self.is_woken {
                    next.saturating_duration_since(Instant::now())
                } else {
                    POLL
                };
                if self.woken.recv_timeout(pause) == Err(RecvTimeoutError::Disconnected) {
                    return;
                }
            }
        }
    }
}
