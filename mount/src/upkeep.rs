//! Brings the kernel's caches in line with the tree after a change.
//!
//! A notification can wait for a request to be answered, so none that touches a page or a name is
//! sent by the request thread or under the lock that it needs. Names have a thread of their own:
//! dropping one waits for whoever is busy in its folder, which must not hold up a revocation.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use crate::activity::Activity;
use crate::inodes::{Ino, ROOT, Stale};
use crate::kernel::{Invalidation, Invalidator, Kernel};
use crate::open_files::Key;
use crate::operations::{Failure, Operations};
use crate::tree::{Tree, Unsettled, WaitFor};

/// Requests get a turn after this many open files, nodes or names.
const AT_ONCE: usize = 64;
/// By then a busy reader has replaced the name itself, and need not be held up.
const NAME_DELAY: Duration = Duration::from_millis(5);

/// Tells the mount that the tree has changed. Never blocks.
#[derive(Clone)]
pub struct Waker {
    upkeep: SyncSender<()>,
    waiting: SyncSender<()>,
    pub(crate) activity: Activity,
}

impl Waker {
    pub fn wake(&self) {
        self.activity.note();
        self.wake_upkeep();
        let _ = self.waiting.try_send(());
    }

    pub(crate) fn wake_upkeep(&self) {
        // If the channel is full, a wake is already on its way.
        let _ = self.upkeep.try_send(());
    }

    pub(crate) fn new(waiting: SyncSender<()>) -> (Self, Receiver<()>) {
        let (upkeep, woken) = mpsc::sync_channel(1);
        (Self { upkeep, waiting, activity: Activity::default() }, woken)
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Job {
    /// Those whose path starts with this, after this one.
    OpenFiles(String, Key),
    Path(String),
    Subtree(Ino),
    /// The unjudged nodes from this one on.
    Inherited(Ino),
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
    content: Invalidator,
    names: Sender<(Instant, Vec<Stale>)>,
}

pub fn start(
    operations: &Arc<Mutex<Operations>>,
    kernel: &Kernel,
    content: Invalidator,
    woken: Receiver<()>,
) {
    let (names, stale_names) = mpsc::channel();
    let (tree, of_names) = (operations.lock().tree.clone(), kernel.start_invalidator());
    let (operations, kernel) = (operations.clone(), kernel.clone());
    let upkeep = Upkeep { operations: operations.clone(), tree, kernel, content, names };
    std::thread::spawn(move || upkeep.run(&woken));
    std::thread::spawn(move || drop_names(&operations, &of_names, &stale_names));
}

impl Upkeep {
    fn run(&self, woken: &Receiver<()>) {
        let mut jobs = Jobs { names: [Job::Inherited(ROOT)].into(), ..Jobs::default() };
        while woken.recv().is_ok() {
            for job in std::mem::take(&mut jobs.unsettled) {
                match job {
                    Job::OpenFiles(..) => jobs.open_files.push_back(job),
                    _ => jobs.names.push_back(job),
                }
            }
            loop {
                // News goes first, so that a long job delays no revocation.
                let changes = self.tree.take_changes();
                self.doubt(&changes);
                for path in changes {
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
            if jobs.unsettled.is_empty() {
                self.operations.lock().doubted.clear();
            }
            self.notify();
        }
    }

    /// Has `stat` ask about these files at once, since the tree may take a while to judge them.
    fn doubt(&self, paths: &[String]) {
        for path in paths.iter().take(AT_ONCE) {
            let doubted = self.operations.lock().doubt(path);
            doubted.inspect(|ino| self.kernel.expire_attributes(*ino));
        }
    }

    fn notify(&self) {
        let stale = std::mem::take(&mut self.operations.lock().inodes.stale);
        let (mut pages, mut names, mut listings) = (Vec::new(), Vec::new(), BTreeSet::new());
        for item in stale {
            match item {
                Stale::Pages(ino) => pages.push(Invalidation::Content(ino)),
                Stale::Listing(ino) => drop(listings.insert(ino)),
                Stale::Name { .. } => names.push(item),
            }
        }
        // Dropping a name may have to wait, and this has `stat` ask in the meantime.
        for item in &names {
            if let Stale::Name { ino, .. } = item {
                self.kernel.expire_attributes(*ino);
            }
        }
        self.content.send(pages);
        if !names.is_empty() {
            let _ = self.names.send((Instant::now() + NAME_DELAY, names));
        }
        Vec::from_iter(listings).chunks(AT_ONCE).for_each(|folders| self.drop_listings(folders));
    }

    /// A cache is trusted again only if nothing could have refilled it with the old listing.
    fn drop_listings(&self, folders: &[Ino]) {
        let quiet = |operations: &Operations, ino: Ino| {
            let folder = operations.inodes.folder(ino)?;
            (folder.caching_readers == 0).then_some(folder.changes)
        };
        let operations = self.operations.lock();
        let before = Vec::from_iter(folders.iter().map(|ino| (*ino, quiet(&operations, *ino))));
        drop(operations);
        self.content.send(folders.iter().copied().map(Invalidation::Content));
        let mut operations = self.operations.lock();
        for (ino, before) in before {
            if before.is_some()
                && before == quiet(&operations, ino)
                && let Some(folder) = operations.inodes.folder_mut(ino)
            {
                folder.cache_is_stale = false;
            }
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
        Job::Inherited(first) => return judge_inherited(operations, *first, jobs),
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

/// Judges the next few inherited nodes. Those that are unsettled get another pass.
fn judge_inherited(operations: &mut Operations, first: Ino, jobs: &mut Jobs) {
    let next = Vec::from_iter(operations.unjudged.range(first..).take(AT_ONCE).copied());
    next.iter().for_each(|ino| _ = operations.judge(*ino, WaitFor::Everything));
    match next.last() {
        Some(last) => jobs.names.push_back(Job::Inherited(last + 1)),
        None if operations.unjudged.is_empty() => {}
        None => drop(jobs.unsettled.insert(Job::Inherited(ROOT))),
    }
}

/// Checks the next few open files whose path starts with `prefix`. Returns what is left to do.
fn check_open_files(
    operations: &mut Operations,
    (prefix, after): (&str, &Key),
    unsettled: &mut Vec<Job>,
) -> Option<Job> {
    let next = operations.open_files.starting_with(prefix, after.clone()).take(AT_ONCE);
    let next: Vec<_> = next.map(|(key, ino)| (key.clone(), ino)).collect();
    for on_one_path in next.chunk_by(|(a, _), (b, _)| a.0 == b.0) {
        let ((path, _), _) = &on_one_path[0];
        let Ok(entry) = operations.tree.find(path, WaitFor::Everything) else {
            unsettled.push(Job::open_files(path));
            continue;
        };
        let mut judged = BTreeSet::new();
        for ((_, handle), ino) in on_one_path.iter().filter(|(_, ino)| judged.insert(*ino)) {
            let content = operations.open_files.get(*handle).and_then(|it| it.content.as_deref());
            match operations.permits((path, entry), *ino, content) {
                Ok(true) => {}
                Ok(false) => operations.revoke(*ino),
                Err(Unsettled) => unsettled.push(Job::open_files(path)),
            }
        }
    }
    let (last, _) = next.get(AT_ONCE - 1)?;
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
    let entry = operations.tree.find(&path, WaitFor::Everything)?;
    Ok(operations.inodes.observe(parent, name, entry))
}

fn check_folder(operations: &mut Operations, ino: Ino) -> Result<(), Unsettled> {
    let Some(folder) = operations.inodes.folder(ino) else { return Ok(()) };
    let was_listed = folder.is_listed;
    if was_listed && operations.list(ino, WaitFor::Everything) != Err(Failure::Unsettled) {
        return Ok(());
    }
    // One name at a time, so that an unsettled one holds up no other.
    let children = operations.inodes.folder(ino).into_iter().flat_map(|it| it.children.values());
    let names: Vec<_> =
        children.filter_map(|child| Some(operations.inodes.get(*child)?.name.clone())).collect();
    let unsettled = names.iter().filter(|name| check_name(operations, ino, name).is_err()).count();
    if was_listed || unsettled > 0 { Err(Unsettled) } else { Ok(()) }
}

fn drop_names(
    operations: &Mutex<Operations>,
    invalidator: &Invalidator,
    stale: &Receiver<(Instant, Vec<Stale>)>,
) {
    for (due, names) in stale {
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        for names in names.chunks(AT_ONCE) {
            let operations = operations.lock();
            let still_stale = Vec::from_iter(names.iter().filter_map(|item| {
                let Stale::Name { parent, name, ino } = item else { return None };
                let is_stale = !operations.inodes.get(*ino)?.attached;
                is_stale.then(|| Invalidation::Name(*parent, name.clone()))
            }));
            drop(operations);
            invalidator.send(still_stale);
        }
    }
}
