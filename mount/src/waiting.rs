//! Requests that wait for the tree to settle, off the request thread.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use crate::tree::Patience;

const PAUSE: Duration = Duration::from_millis(1);

/// True once it has replied.
type Attempt = Box<dyn FnMut(Patience) -> bool + Send>;

pub struct WaitingRoom(Sender<(Instant, Attempt)>);

impl WaitingRoom {
    pub fn open(patience: Duration) -> Self {
        let (door, arrivals) = mpsc::channel();
        std::thread::spawn(move || attend(&arrivals, patience));
        Self(door)
    }

    pub fn admit(&self, attempt: impl FnMut(Patience) -> bool + Send + 'static) {
        // If nobody attends, dropping the attempt replies with an error.
        let _ = self.0.send((Instant::now(), Box::new(attempt)));
    }
}

fn attend(arrivals: &Receiver<(Instant, Attempt)>, patience: Duration) {
    while let Ok(first) = arrivals.recv() {
        let mut waiting = vec![first];
        while !waiting.is_empty() {
            std::thread::sleep(PAUSE);
            waiting.extend(arrivals.try_iter());
            waiting.retain_mut(|(since, attempt)| {
                !attempt(if since.elapsed() < patience { Patience::Wait } else { Patience::Spent })
            });
        }
    }
}
