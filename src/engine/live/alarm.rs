//! The one sleep of the watching thread: until an event, a wake, or a deadline on either clock.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Instant;

use jiff::Timestamp;
use rustix::event::{PollFd, PollFlags, Timespec};

pub struct Alarm {
    events: OwnedFd,
    woken: UnixStream,
    #[cfg(target_os = "linux")]
    wall_clock: OwnedFd,
}

pub struct Waker(UnixStream);

impl Waker {
    pub fn wake(&self) {
        // If the socket is full, a wake is already on its way.
        let _ = (&self.0).write(b"!");
    }
}

impl Alarm {
    /// `events` is readable while the watcher has something to drain.
    pub fn new(events: OwnedFd) -> io::Result<(Self, Waker)> {
        let (waker, woken) = UnixStream::pair()?;
        waker.set_nonblocking(true)?;
        woken.set_nonblocking(true)?;
        let alarm = Self {
            events,
            woken,
            #[cfg(target_os = "linux")]
            wall_clock: rustix::time::timerfd_create(
                rustix::time::TimerfdClockId::Realtime,
                rustix::time::TimerfdFlags::CLOEXEC,
            )?,
        };
        Ok((alarm, Waker(waker)))
    }

    pub fn sleep(&self, (monotonic, wall): (Option<Instant>, Option<Timestamp>)) {
        let mut ready =
            vec![PollFd::new(&self.events, PollFlags::IN), PollFd::new(&self.woken, PollFlags::IN)];
        let wait = monotonic.map(|at| at.saturating_duration_since(Instant::now()));
        // A timeout would not count time spent suspended, or follow the clock when it is set.
        #[cfg(target_os = "linux")]
        if let Some(at) = wall {
            use rustix::time::{Itimerspec, TimerfdTimerFlags, timerfd_settime};
            let it_value =
                Timespec { tv_sec: at.as_second(), tv_nsec: at.subsec_nanosecond().into() };
            let once = Itimerspec { it_value, it_interval: Timespec::default() };
            timerfd_settime(&self.wall_clock, TimerfdTimerFlags::ABSTIME, &once)
                .expect("a future instant is a valid setting");
            ready.push(PollFd::new(&self.wall_clock, PollFlags::IN));
        }
        #[cfg(not(target_os = "linux"))]
        let wait =
            wait.into_iter().chain(wall.map(|_| std::time::Duration::from_millis(250))).min();
        // Being interrupted only means looking again.
        let _ = rustix::event::poll(&mut ready, wait.and_then(|it| it.try_into().ok()).as_ref());
        let _ = (&self.woken).read(&mut [0; 4096]);
    }
}
