//! One sync at a time. The lock file says what its holder is doing, so that after a kill the next
//! holder knows which of git's lock files were left behind by doss.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use doss_engine::vault::{LOCAL, Vault, git, local};
use parking_lot::{Mutex, MutexGuard};
use rustix::fs::OFlags;

const LOCK: &str = "sync.lock";
const PATIENCE: Duration = Duration::from_secs(15 * 60);
/// No running git holds a lock on a reference for this long.
const ABANDONED: Duration = Duration::from_secs(1);

const IDLE: u8 = b'-';
const RUNNING: u8 = b'r';
const INDEXING: u8 = b'i';

static CHANGING: Mutex<()> = Mutex::new(());

pub struct SyncLock(File);

impl SyncLock {
    pub fn take(vault: &Vault) -> Result<Self> {
        // Root must leave no lock file of its own in a vault that it is refused.
        git::open_history(vault.path())?;
        let open = || -> io::Result<File> {
            let folder =
                local::ignored_folder(&vault.root().map_err(io::Error::other)?, LOCAL, 0o755)?;
            Ok(folder.open(LOCK, OFlags::RDWR | OFlags::CREATE)?)
        };
        let mut file = open().with_context(|| format!("cannot write {LOCAL}/{LOCK}"))?;
        local::lock_within(&file, PATIENCE).context("another sync does not finish")?;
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

    /// While this is held, [`stop_changing`] waits.
    pub fn changing(&self) -> MutexGuard<'static, ()> {
        CHANGING.lock()
    }
}

impl Drop for SyncLock {
    fn drop(&mut self) {
        // At worst the next sync looks for locks that are not there.
        let _ = self.0.write_all_at(&[IDLE], 0);
    }
}

/// Lets a change that has begun finish, and keeps this process from beginning another.
pub fn stop_changing() {
    std::mem::forget(CHANGING.lock());
}

/// The index is left alone unless it was ours: the owner's `git commit` holds it while they type.
fn clear_locks(git_folder: &Path, with_index: bool) {
    // A git that the killed sync started may still be at work.
    std::thread::sleep(ABANDONED);
    let names = ["HEAD.lock", "config.lock", "packed-refs.lock", "refs"];
    let index = with_index.then_some("index.lock");
    names.into_iter().chain(index).for_each(|name| clear_abandoned(&git_folder.join(name)));
}

fn clear_abandoned(path: &Path) {
    if let Ok(entries) = fs::read_dir(path) {
        entries.flatten().for_each(|entry| clear_abandoned(&entry.path()));
    } else if path.extension().is_some_and(|extension| extension == "lock")
        && let Ok(changed) = path.metadata().and_then(|lock| lock.modified())
        && changed.elapsed().is_ok_and(|age| age >= ABANDONED)
    {
        // If it stays, git names it.
        let _ = fs::remove_file(path);
    }
}
