//! A real mount that is gone when its test ends, however that ends.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, io};

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::{DEADLINE, PEDRO, Ran, Scratch, eventually, has_program, rounds};

pub fn has_fuse() -> bool {
    fs::File::options().read(true).write(true).open("/dev/fuse").is_ok()
        && (rustix::process::geteuid().is_root() || has_program("fusermount3"))
}

/// Whether the kernel sends a request again that a dead worker had read. Linux 6.9 began to.
pub fn has_resend() -> bool {
    let system = rustix::system::uname();
    let numbers = system.release().to_str().unwrap().split(|it: char| !it.is_ascii_digit());
    numbers.take(2).map(|number| number.parse::<u32>().unwrap()).ge([6, 9])
}

/// Whether all its threads have exited. Nobody need have waited for it.
pub fn is_gone(process: Pid) -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    pidfd_open(process, PidfdFlags::empty()).ok().is_none_or(|process| {
        poll(&mut [PollFd::new(&process, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
    })
}

#[track_caller]
fn as_pid(number: &serde_json::Value) -> Pid {
    Pid::from_raw(number.as_i64().expect("a process id") as i32).unwrap()
}

/// The calling thread's mount table.
pub fn mount_table() -> String {
    fs::read_to_string("/proc/thread-self/mountinfo").unwrap()
}

pub fn is_mounted(path: &Path) -> bool {
    let path = path.to_str().unwrap().replace(' ', r"\040");
    mount_table().lines().any(|line| line.split(' ').nth(4) == Some(&path))
}

pub struct Mount<'s> {
    scratch: &'s Scratch,
    pub path: PathBuf,
    /// What `doss mount` printed.
    pub started: Ran,
    /// The keeper's.
    pub pid: Pid,
    pub first_worker: Pid,
    _watchdog: mpsc::Sender<()>,
}

impl Scratch {
    /// Pedro's view at `mnt`, with these further flags.
    #[track_caller]
    pub fn mount(&self, flags: &[&str]) -> Mount<'_> {
        self.mount_at("mnt", &[&["--for", PEDRO], flags].concat())
    }

    #[track_caller]
    pub fn mount_at(&self, name: &str, flags: &[&str]) -> Mount<'_> {
        let path = self.path(name);
        let started =
            self.doss(&[&["mount"], flags, &[path.to_str().unwrap()]].concat()).succeeds();
        let listed = self.status_of(&path);
        let [pid, first_worker] = ["pid", "worker_pid"].map(|key| as_pid(&listed[key]));
        let keeper = pidfd_open(pid, PidfdFlags::empty()).unwrap();
        let (_watchdog, test_ended) = mpsc::channel();
        let deadline = DEADLINE * 10 * rounds(1) as u32;
        // Killing the keeper fails every call that is stuck in the mount, and so the test.
        std::thread::spawn(move || {
            if test_ended.recv_timeout(deadline) == Err(RecvTimeoutError::Timeout) {
                let _ = pidfd_send_signal(keeper, Signal::KILL);
            }
        });
        Mount { scratch: self, path, started, pid, first_worker, _watchdog }
    }

    /// The entry of `doss mounts --json` for `path`.
    #[track_caller]
    pub fn status_of(&self, path: &Path) -> serde_json::Value {
        let mounts = self.doss(&["mounts", "--json"]).succeeds().json();
        let mut mounts = mounts.as_array().unwrap().iter();
        mounts
            .find(|mount| mount["path"] == path.to_str().unwrap())
            .expect("a listed mount")
            .clone()
    }
}

impl Mount<'_> {
    /// The text at `path` in the mount, or `None` if it is absent. Any other error is a failure.
    #[track_caller]
    pub fn read(&self, path: &str) -> Option<String> {
        match fs::read_to_string(self.path.join(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => Some(read.unwrap()),
        }
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path.join(path)).unwrap();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    #[track_caller]
    pub fn manifest(&self) -> serde_json::Value {
        super::json_file(self.path.join("manifest.json"))
    }

    /// The owner's log so far.
    pub fn log(&self) -> String {
        fs::read_to_string(self.scratch.status_of(&self.path)["log"].as_str().unwrap()).unwrap()
    }

    /// To the keeper.
    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(self.pid, signal).unwrap();
    }

    /// Runs `work` while both processes are stopped, as in a suspend.
    pub fn while_stopped<T>(&self, work: impl FnOnce() -> T) -> T {
        let both = [self.pid, self.worker()];
        let signal = |it| both.iter().for_each(|pid| _ = rustix::process::kill_process(*pid, it));
        signal(Signal::STOP);
        let outcome = work();
        signal(Signal::CONT);
        outcome
    }

    /// Waits until one serves.
    #[track_caller]
    pub fn worker(&self) -> Pid {
        as_pid(&self.scratch.status_of(&self.path)["worker_pid"])
    }

    /// Returns when the next worker serves.
    pub fn kill_worker(&self) {
        self.in_gap(|| {});
    }

    /// Kills the worker, runs `work` before another can start, and returns when one serves.
    pub fn in_gap(&self, work: impl FnOnce()) {
        let worker = self.worker();
        self.signal(Signal::STOP);
        rustix::process::kill_process(worker, Signal::KILL).unwrap();
        work();
        self.signal(Signal::CONT);
        eventually("another worker serves", || self.worker() != worker);
    }

    pub fn restart(&self) {
        self.scratch.doss(&["restart", self.path.to_str().unwrap()]).succeeds();
    }

    #[track_caller]
    pub fn unmount(&self) -> Ran {
        self.scratch.doss(&["unmount", self.path.to_str().unwrap()]).succeeds()
    }
}

impl Drop for Mount<'_> {
    fn drop(&mut self) {
        let _ = self.scratch.command(&["unmount"]).arg(&self.path).output();
        for _ in 0..50 {
            if !is_mounted(&self.path) {
                return;
            }
            let _ = Command::new("fusermount3").arg("-uz").arg(&self.path).output();
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}
