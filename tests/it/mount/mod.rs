//! Real mounts, read through the kernel.
#![cfg(target_os = "linux")]

mod audit;
mod edges;
mod ending;
mod flicker;
mod many;
mod model;
mod noninterference;
mod reading;
mod restart;
mod revocation;
mod sealing;
mod starting;
mod whole_states;

use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::support::{Scratch, fact};

const ADDRESS: &str = "self/profile/address.md";
const ROLE: &str = "self/work/role.md";
const SALARY: &str = "self/work/salary.md";

/// Pedro gets a rough address and the role. The salary is carved out of a wider grant.
const RULES: [&str; 3] = ["profile: rough", "work: full", "work/salary: no"];

fn vault() -> Scratch {
    let scratch = Scratch::with_rules(&RULES);
    scratch.write(ADDRESS, fact("Toronto", "SECRET street"));
    scratch.write(ROLE, fact("engineer", "Staff engineer"));
    scratch.write(SALARY, fact("comfortable", "SECRET 182,000"));
    scratch
}

/// The ways in which programs save a file.
#[derive(Clone, Copy, Debug)]
enum Save {
    InPlace,
    RenameOver,
    RenameAwayAndCreate,
    DeleteAndCreate,
}

impl Save {
    const ALL: [Self; 4] =
        [Self::InPlace, Self::RenameOver, Self::RenameAwayAndCreate, Self::DeleteAndCreate];

    fn write(self, scratch: &Scratch, path: &str, text: &str) {
        self.write_pausing(scratch, path, text, Duration::ZERO);
    }

    /// Pauses while the file is gone, and while it is empty. Without that, a reader that shares
    /// the writer's core seldom meets either.
    fn write_pausing(self, scratch: &Scratch, path: &str, text: &str, pause: Duration) {
        let (file, backup) = (scratch.vault.join(path), scratch.vault.join(format!("{path}~")));
        let write = |path: &Path| {
            std::thread::sleep(pause);
            let mut file = fs::File::create(path)?;
            std::thread::sleep(pause);
            file.write_all(text.as_bytes())
        };
        match self {
            Self::InPlace => write(&file),
            Self::RenameOver => write(&backup).and_then(|()| fs::rename(backup, file)),
            Self::RenameAwayAndCreate => fs::rename(&file, &backup)
                .and_then(|()| write(&file))
                .and_then(|()| fs::remove_file(backup)),
            Self::DeleteAndCreate => fs::remove_file(&file).and_then(|()| write(&file)),
        }
        .unwrap();
    }
}

/// Runs `work` while `threads` others each call `again` over and over.
fn while_busy(threads: usize, again: impl Fn() + Sync, work: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let stopped = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _also_on_panic = Stop(&stopped);
        for _ in 0..threads {
            scope.spawn(|| {
                while !stopped.load(Ordering::Relaxed) {
                    again();
                }
            });
        }
        work();
    });
}

/// Runs a shell script as root of a user and mount namespace of its own, with `doss` as `$0`.
/// Whatever it mounts or starts ends with it.
pub fn in_namespace(scratch: &Scratch, script: &str) -> crate::support::Ran {
    let flags = ["-Urm", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec", script];
    crate::support::run(scratch.program("unshare").args(flags).arg(env!("CARGO_BIN_EXE_doss")))
}

pub fn has_namespaces() -> bool {
    crate::support::has_program("unshare") && in_namespace(&Scratch::new(), "true").code == Some(0)
}
