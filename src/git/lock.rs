//! One sync at a time. The lock file says what its holder is doing, so that after a kill the next
//! holder knows which of git's lock files were left behind by doss.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use doss_engine::vault::{LOCAL, Vault, git, local};
use rustix::fs::OFlags;

use super::timeout::{Timeout, WANTED};

const LOCK: &str = "sync.lock";
const TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// No running git holds a lock on a reference for this long.
const ABANDONED: Duration = Duration::from_secs(1);

const IDLE: u8 = b'-';
const RUNNING: u8 = b'r';
const INDEXING: u8 = b'i';

pub struct SyncLock(File);

impl SyncLock {
    pub fn take(vault: &Vault, timeout: &Timeout) -> Result<Self> {
        // Root must leave no lock file of its own in a vault that it is refused.
        git::open_history(vault.path())?;
        let open = |name| -> io::Result<File> {
            let folder =
                local::ignored_folder(&vault.root().map_err(io::Error::other)?, LOCAL, 0o755)?;
            Ok(folder.open(name, OFlags::RDWR | OFlags::CREATE)?)
        };
        let lock = |name| -> Result<File> {
            let file = open(name).with_context(|| format!("cannot write {LOCAL}/{name}"))?;
            wait_for(&file, timeout).context("another sync does not finish")?;
            Ok(file)
        };
        let wanted = timeout.goes_first.then(|| lock(WANTED)).transpose()?;
        let mut file = lock(LOCK)?;
        drop(wanted);
        let mut last = [IDLE];
        if file.read(&mut last)? == 1
            && last != [IDLE]
            && let Some(git_folder) = git::folder(vault.path())
        {
            clear_locks(&git_folder, last == [INDEXING]);
        }
        file.write_all_at(&[RUNNING], 0)?;
        Ok(Self(file))
    }

    /// Runs `work`, which takes the index's lock.
    pub fn indexing<T>(&self, work: impl FnOnce() -> T) -> io::Result<T> {
        self.0.write_all_at(&[INDEXING], 0)?;
        let outcome = work();
        self.0.write_all_at(&[RUNNING], 0).map(|()| outcome)
    }
}

impl Drop for SyncLock {
    fn drop(&mut self) {
        // At worst the next sync looks for locks that are not there.
        let _ = self.0.write_all_at(&[IDLE], 0);
    }
}

fn wait_for(file: &File, timeout: &Timeout) -> Result<()> {
    let started = Instant::now();
    loop {
        match local::lock_within(file, Duration::from_millis(50)) {
            Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                ensure!(started.elapsed() < TIMEOUT, error);
                timeout.check()?;
            }
            locked => return Ok(locked?),
        }
    }
}

/// The index is left alone unless it was ours: the owner's `git commit` holds it while they type.
fn clear_locks(git_folder: &Path, with_index: bool) {
    let names = ["HEAD.lock", "config.lock", "gc.pid.lock", "packed-refs.lock", "refs", "logs"];
    let index = with_index.then_some("index.lock");
    names
        .into_iter()
        .chain(["doss-encrypted"])
        .chain(index)
        .for_each(|name| clear_abandoned(&git_folder.join(name)));
}

fn clear_abandoned(path: &Path) {
    let modified = || path.metadata().and_then(|lock| lock.modified());
    if let Ok(entries) = fs::read_dir(path) {
        entries.flatten().for_each(|entry| clear_abandoned(&entry.path()));
    } else if path.extension().is_some_and(|extension| extension == "lock")
        && let Ok(changed) = modified()
    {
        // A git that the killed sync started may still be at work, or one of the owner's.
        std::thread::sleep(ABANDONED.saturating_sub(changed.elapsed().unwrap_or_default()));
        if modified().ok() != Some(changed) {
            return;
        }
        // If it stays, git names it.
        let _ = fs::remove_file(path);
    }
}
