//! Brings the kernel's caches in line with the tree after a change.
//!
//! A notification can wait for a request to be answered, so none that touches a page or a name is
//! sent by the request thread or under the lock that it needs.
//! Names have a thread of their own: dropping one waits for whoever
//! is busy in its folder, which must not hold up a revocation.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::{Duration, Instant};

use fuser::{INodeNo, Notifier};
use parking_lot::{Mutex, MutexGuard, RwLock};

use crate::inodes::{Ino, Kind, ROOT, Stale};
use crate::open_files::Key;
use crate::operations::{Failure, Operations, permits};
use crate::tree::{Patience, Tree, Unsettled};
use crate::waiting::POLL;

/// Requests get a turn after this many.
const OPEN_FILES_AT_ONCE: usize = 64;
/// By then a busy reader has replaced the name itself. That matters because a process that is
/// killed while it waits to drop a name lingers until the kernel's request timeout.
const NAME_DELAY: Duration = Duration::from_millis(5);

/// Tells the mount that the tree has changed. Never blocks.
#[derive(Clone)]
pub struct Waker {
    upkeep: SyncSender<()>,
    waiting: SyncSender<()>,
}

impl Waker {
    pub fn wake(&self) {
        self.wake_upkeep();
        let _ = self.waiting.try_send(());
    }

    pub(crate) fn wake_upkeep(&self) {
        // If the channel is full, a wake is already on its way.
        let _ = self.upkeep.try_send(());
    }

    pub(crate) fn new(waiting: SyncSender<()>) -> (Self, Receiver<()>) {
        let (upkeep, woken) = mpsc::sync_channel(1);
        (Self { upkeep, waiting }, woken)
    }
}

/// The way to the kernel, until the mount ends. Closing it waits for notifications under way.
pub type Kernel = Arc<RwLock<Option<Notifier>>>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Job {
    /// Those whose path starts with this, after this one.
    OpenFiles(String, Key),
    Path(String),
    Subtree(Ino),
}

impl Job {
    fn open_files(prefix: &str) -> Self {
        Self::OpenFiles(prefix.into(), (prefix.into(), 0))
    }
}

#[derive(Default)]
struct Jobs {
    /// These go first: they revoke.
    open_files: VecDeque<Job>,
    names: VecDeque<Job>,
    unsettled: BTreeSet<Job>,
}

struct Upkeep {
    operations: Arc<Mutex<Operations>>,
    tree: Arc<dyn Tree>,
    kernel: Kernel,
    names: Sender<(Instant, Vec<Stale>)>,
}

pub fn start(operations: &Arc<Mutex<Operations>>, kernel: &Kernel, woken: Receiver<()>) {
    let (names, stale_names) = mpsc::channel();
    let tree = operations.lock().tree.clone();
    let upkeep = Upkeep { operations: operations.clone(), tree, kernel: kernel.clone(), names };
    let (operations, kernel) = (operations.clone(), kernel.clone());
    std::thread::spawn(move || upkeep.run(&woken));
    std::thread::spawn(move || drop_names(&operations, &kernel, &stale_names));
}

impl Upkeep {
    fn run(&self, woken: &Receiver<()>) {
        let mut jobs = Jobs::default();
        loop {
            match jobs.unsettled.is_empty() || self.tree.wakes_when_settled() {
                true if woken.recv().is_err() => return,
                false if woken.recv_timeout(POLL) == Err(RecvTimeoutError::Disconnected) => return,
                _ => {}
            }
            for job in std::mem::take(&mut jobs.unsettled) {
                match job {
                    Job::OpenFiles(..) => jobs.open_files.push_back(job),
                    _ => jobs.names.push_back(job),
                }
            }
            loop {
                // News goes first, so that a long job delays no revocation.
                for path in self.tree.take_changes() {
                    let check = Job::open_files(&path);
                    if jobs.open_files.back() != Some(&check) {
                        jobs.open_files.push_back(check);
                    }
                    jobs.names.push_front(Job::Path(path));
                }
                let Some(job) = jobs.open_files.pop_front().or_else(|| jobs.names.pop_front())
                else {
                    break;
                };
                let mut operations = self.operations.lock();
                work(&mut operations, job, &mut jobs);
                MutexGuard::unlock_fair(operations);
                self.notify();
            }
            self.notify();
        }
    }

    fn notify(&self) {
        let stale = std::mem::take(&mut self.operations.lock().inodes.stale);
        let (mut names, mut listings) = (Vec::new(), BTreeSet::new());
        for item in stale {
            match item {
                Stale::Pages(ino) => drop_inode(&self.kernel, ino),
                Stale::Listing(ino) => drop(listings.insert(ino)),
                Stale::Name { .. } => names.push(item),
            }
        }
        // Dropping a name may have to wait, and this has `stat` ask in the meantime.
        for item in &names {
            if let Stale::Name { ino, .. } = item {
                expire_attributes(&self.kernel, *ino);
            }
        }
        if !names.is_empty() {
            let _ = self.names.send((Instant::now() + NAME_DELAY, names));
        }
        listings.into_iter().for_each(|ino| self.drop_listing(ino));
    }

    /// The cache is trusted again only if nothing could have refilled it with the old listing.
    fn drop_listing(&self, ino: Ino) {
        let quiet = |operations: &Operations| {
            let folder = operations.inodes.folder(ino)?;
            (folder.caching_readers == 0).then_some(folder.changes)
        };
        let before = quiet(&self.operations.lock());
        drop_inode(&self.kernel, ino);
        let mut operations = self.operations.lock();
        if before.is_some()
            && before == quiet(&operations)
            && let Some(folder) = operations.inodes.folder_mut(ino)
        {
            folder.cache_is_stale = false;
        }
    }
}

fn work(operations: &mut Operations, job: Job, jobs: &mut Jobs) {
    let outcome = match &job {
        Job::OpenFiles(prefix, after) => {
            let mut unsettled = Vec::new();
            let rest = check_open_files(operations, (prefix, after), &mut unsettled);
            rest.into_iter().for_each(|rest| jobs.open_files.push_front(rest));
            return jobs.unsettled.extend(unsettled);
        }
        Job::Path(path) => {
            check_path(operations, path).map(|it| jobs.names.extend(it.map(Job::Subtree)))
        }
        Job::Subtree(ino) => {
            let outcome = check_folder(operations, *ino);
            let children =
                operations.inodes.folder(*ino).into_iter().flat_map(|it| it.children.values());
            let folders = children.filter(|child| operations.inodes.folder(**child).is_some());
            // Whether or not this folder has to be tried again, those below it need not wait.
            jobs.names.extend(folders.map(|child| Job::Subtree(*child)));
            outcome
        }
    };
    jobs.unsettled.extend(outcome.is_err().then_some(job));
}

/// Checks the next few open files whose path starts with `prefix`. Returns what is left to do.
fn check_open_files(
    operations: &mut Operations,
    (prefix, after): (&str, &Key),
    unsettled: &mut Vec<Job>,
) -> Option<Job> {
    let next = operations.open_files.starting_with(prefix, after.clone()).take(OPEN_FILES_AT_ONCE);
    let next: Vec<_> = next.map(|(key, ino)| (key.clone(), ino)).collect();
    for on_one_path in next.chunk_by(|(a, _), (b, _)| a.0 == b.0) {
        let ((path, _), _) = &on_one_path[0];
        let Ok(entry) = operations.tree.find(path, Patience::Wait) else {
            unsettled.push(Job::open_files(path));
            continue;
        };
        for (_, ino) in on_one_path {
            if let Some(Kind::File { version, .. }) = operations.inodes.get(*ino).map(|it| &it.kind)
                && !permits(entry, version.grade)
            {
                operations.revoke(*ino);
            }
        }
    }
    let (last, _) = next.get(OPEN_FILES_AT_ONCE - 1)?;
    Some(Job::OpenFiles(prefix.into(), last.clone()))
}

/// Checks each step of `path` that the kernel knows of, and returns the folder at its end.
fn check_path(operations: &mut Operations, path: &str) -> Result<Option<Ino>, Unsettled> {
    let mut ino = ROOT;
    for name in path.split('/').filter(|name| !name.is_empty()) {
        let is_listed = operations.inodes.folder(ino).is_some_and(|folder| folder.is_listed);
        if !is_listed && operations.inodes.child(ino, name).is_none() {
            return Ok(None);
        }
        let Some(child) = check_name(operations, ino, name)? else { return Ok(None) };
        ino = child;
    }
    Ok(operations.inodes.folder(ino).map(|_| ino))
}

fn check_name(
    operations: &mut Operations,
    parent: Ino,
    name: &str,
) -> Result<Option<Ino>, Unsettled> {
    let Some(path) = operations.inodes.path_in(parent, name) else { return Ok(None) };
    let entry = operations.tree.find(&path, Patience::Wait)?;
    Ok(operations.inodes.observe(parent, name, entry))
}

fn check_folder(operations: &mut Operations, ino: Ino) -> Result<(), Unsettled> {
    let Some(folder) = operations.inodes.folder(ino) else { return Ok(()) };
    let was_listed = folder.is_listed;
    if was_listed && operations.list(ino, Patience::Wait) != Err(Failure::Unsettled) {
        return Ok(());
    }
    // One name at a time, so that an unsettled one holds up no other.
    let children = operations.inodes.folder(ino).into_iter().flat_map(|it| it.children.values());
    let names: Vec<_> =
        children.filter_map(|child| Some(operations.inodes.get(*child)?.name.clone())).collect();
    let unsettled = names.iter().filter(|name| check_name(operations, ino, name).is_err()).count();
    if was_listed || unsettled > 0 { Err(Unsettled) } else { Ok(()) }
}

pub fn drop_inode(kernel: &Kernel, ino: Ino) {
    if let Some(Err(error)) = kernel.read().as_ref().map(|it| it.inval_inode(INodeNo(ino), 0, 0)) {
        log::debug!("inode {ino} was not invalidated: {error}");
    }
}

/// Touches no page and no name, so it never waits for a request, and any thread may send it.
pub fn expire_attributes(kernel: &Kernel, ino: Ino) {
    if let Some(kernel) = kernel.try_read().as_deref().and_then(Option::as_ref) {
        // The kernel may have forgotten the inode.
        let _ = kernel.inval_inode(INodeNo(ino), -1, 0);
    }
}

fn drop_names(
    operations: &Mutex<Operations>,
    kernel: &Kernel,
    stale: &Receiver<(Instant, Vec<Stale>)>,
) {
    for (due, names) in stale {
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        for item in names {
            let Stale::Name { parent, name, ino } = item else { continue };
            if operations.lock().inodes.get(ino).is_none_or(|node| node.attached) {
                continue;
            }
            let dropped =
                kernel.read().as_ref().map(|it| it.inval_entry(INodeNo(parent), (*name).as_ref()));
            if let Some(Err(error)) = dropped {
                log::debug!("a name in inode {parent} was not invalidated: {error}");
            }
        }
    }
}
