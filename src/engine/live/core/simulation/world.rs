//! A vault of one policy and two facts, its writers, and the events that the kernel would raise.

use std::collections::VecDeque;
use std::ffi::CString;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::policy::access::Access;
use doss_gate::policy::{self, Policy};
use jiff::Timestamp;

use super::super::{Names, Now, Source, Unlistable};
use crate::vault::folder::{Contents, Failure, Kind, Stamp};
use crate::vault::rules;
use crate::vault::save::{QUIET, Read};
use crate::vault::status::{Files, ParsedPolicy};
use crate::vault::watch::{Change, Event, WatchTarget};

pub const FACTS: [&str; 2] = ["work/a.md", "work/b.md"];
/// The policy's place among the files, after the facts.
const POLICY: usize = 2;
/// Policy `n` denies fact `i` if bit `i` of `n` is set. So half of any policy reads as policy 0.
static POLICIES: LazyLock<[Arc<Policy>; 4]> = LazyLock::new(|| {
    ["", ", work/a: no", ", work/b: no", ", work/a: no, work/b: no"].map(|rules| {
        let text = format!("groups: {{g: [kordi:pedro]}}\ncan-see: {{g: {{work: full{rules}}}}}\n");
        Policy::parse(text.as_bytes()).unwrap().into()
    })
});

#[derive(Clone, Copy, Debug)]
pub enum Target {
    Policy,
    Fact(usize),
    /// The three ways stand for `git status`, a checkout and a rebase.
    Git,
}

#[derive(Clone, Copy, Debug)]
pub enum Way {
    InPlace,
    RenameOver,
    DeleteAndCreate,
}

/// Begins a save unless the target is in the middle of one, and carries out some of its operations.
#[derive(Clone, Copy, Debug)]
pub struct Write {
    pub target: Target,
    pub way: Way,
    pub policy: usize,
    pub operations: usize,
}

/// The content of each file: a policy's number, or the length of a fact, which no other version has.
#[derive(Clone, Copy, Debug)]
pub struct State([Option<usize>; 3]);

impl State {
    pub fn served(&self, fact: usize) -> Option<usize> {
        self.0[fact].filter(|_| self.0[POLICY].is_some_and(|policy| policy >> fact & 1 == 0))
    }
}

#[derive(Clone, Copy)]
enum Operation {
    /// A file, what happens to it, and its content afterwards; `None` is empty.
    File(usize, Change, Option<usize>),
    Git(&'static str, Change),
}

#[derive(Clone, Copy)]
struct File {
    content: Option<usize>,
    is_open: bool,
    modified: Duration,
    stamp: u64,
}

pub struct Fake {
    pub history: Vec<State>,
    /// Writes to carry out after this many more calls from the core.
    pub race: Option<(u8, Vec<Write>)>,
    has_leases: bool,
    epoch: Instant,
    clock: Duration,
    serial: usize,
    files: [Option<File>; 3],
    finished: State,
    /// What is left of the save of each file, and of git's operation.
    writers: [VecDeque<Operation>; 4],
    git_files: Vec<&'static str>,
    changed_under_lock: bool,
    watched: Vec<WatchTarget>,
    queued: VecDeque<Event>,
    drained: VecDeque<Event>,
}

impl Fake {
    pub fn new(has_leases: bool) -> Self {
        let finished = State([Some(1), Some(2), Some(2)]);
        let file =
            |content| Some(File { content, is_open: false, modified: Duration::ZERO, stamp: 0 });
        Self {
            history: vec![finished],
            race: None,
            has_leases,
            epoch: Instant::now(),
            clock: QUIET,
            serial: 2,
            files: finished.0.map(file),
            finished,
            writers: Default::default(),
            git_files: Vec::new(),
            changed_under_lock: false,
            watched: Vec::new(),
            queued: VecDeque::new(),
            drained: VecDeque::new(),
        }
    }

    pub fn now(&self) -> Now {
        Now { monotonic: self.epoch + self.clock, wall: Timestamp::UNIX_EPOCH }
    }

    /// Without leases, a writer that pauses for [`QUIET`] is a stated limit of G2, so none does.
    pub fn wait(&mut self, time: Duration) {
        let is_too_slow = |file: &File| file.is_open && self.clock + time - file.modified >= QUIET;
        if self.has_leases || !self.files.iter().flatten().any(is_too_slow) {
            self.clock += time;
        }
    }

    pub fn overflow(&mut self) {
        self.queued = [Event::Lost].into();
    }

    pub fn write(&mut self, Write { target, way, policy, operations }: Write) {
        let writer = match target {
            Target::Fact(fact) => fact,
            Target::Policy => POLICY,
            Target::Git => 3,
        };
        // The owner does not edit while git runs.
        let rivals = if writer == 3 { &self.writers[..3] } else { &self.writers[3..] };
        if self.writers[writer].is_empty() && rivals.iter().all(VecDeque::is_empty) {
            self.writers[writer] = match (target, way) {
                (Target::Git, Way::InPlace) => around("index.lock", Vec::new()),
                (Target::Git, Way::RenameOver) => self.checkout(policy),
                (Target::Git, Way::DeleteAndCreate) => {
                    around("rebase-merge", [self.checkout(0), self.checkout(policy)].concat())
                }
                _ => self.save(writer, way, policy),
            }
            .into();
        }
        (0..operations).for_each(|_| self.advance(writer));
    }

    pub fn finish_writes(&mut self) {
        for writer in 0..4 {
            (0..self.writers[writer].len()).for_each(|_| self.advance(writer));
        }
    }

    fn checkout(&mut self, policy: usize) -> Vec<Operation> {
        let mut saves = [POLICY, 0].map(|file| self.save(file, Way::DeleteAndCreate, policy));
        saves.rotate_left(self.serial / 2 % 2);
        around("index.lock", saves.concat())
    }

    fn save(&mut self, file: usize, way: Way, policy: usize) -> Vec<Operation> {
        self.serial += 2;
        let (half, whole) =
            if file == POLICY { (0, policy) } else { (self.serial - 1, self.serial) };
        let rest = [
            (Change::Written, Some(half)),
            (Change::Written, Some(whole)),
            (Change::Closed, Some(whole)),
        ];
        let changes = match way {
            Way::RenameOver => vec![(Change::MovedIn, Some(whole))],
            Way::InPlace => [&[(Change::Written, None)][..], &rest].concat(),
            Way::DeleteAndCreate => {
                [&[(Change::Removed, None), (Change::Created, None)][..], &rest].concat()
            }
        };
        changes
            .into_iter()
            .map(|(change, content)| Operation::File(file, change, content))
            .collect()
    }

    fn advance(&mut self, writer: usize) {
        let (place, name, change) = match self.writers[writer].pop_front() {
            None => return,
            Some(Operation::Git(name, change)) => {
                self.git_files.retain(|known| *known != name);
                self.git_files.extend((change == Change::Created).then_some(name));
                self.changed_under_lock = false;
                (WatchTarget::Git, name, change)
            }
            Some(Operation::File(file, change, content)) => {
                let is_open = matches!(change, Change::Created | Change::Written);
                let stamp = (self.history.len() * 1000 + self.serial) as u64 * 100
                    + self.writers[writer].len() as u64;
                let written = File { content, is_open, modified: self.clock, stamp };
                self.files[file] = match (change, self.files[file]) {
                    (Change::Removed, _) => None,
                    (Change::Closed, Some(old)) => Some(File { is_open, ..old }),
                    _ => Some(written),
                };
                if !is_open {
                    self.finished.0[file] = content;
                }
                self.changed_under_lock = self.git_files.contains(&"index.lock");
                match file {
                    POLICY => (WatchTarget::Control(""), policy::PATH, change),
                    _ => (WatchTarget::Facts("work".into()), &FACTS[file]["work/".len()..], change),
                }
            }
        };
        if self.git_files.is_empty() {
            self.history.push(self.finished);
        }
        if self.watched.contains(&place) {
            self.queued.push_back(Event::Entry {
                place,
                name: name.into(),
                change,
                is_folder: false,
            });
        }
    }

    /// Every call from the core is a moment at which writers may run.
    fn yield_to_writers(&mut self) {
        match self.race.take() {
            Some((0, writes)) => writes.into_iter().for_each(|write| self.write(write)),
            race => self.race = race.map(|(calls, writes)| (calls - 1, writes)),
        }
    }

    fn watch(&mut self, place: WatchTarget) -> bool {
        self.yield_to_writers();
        let is_new = !self.watched.contains(&place);
        self.watched.extend(is_new.then_some(place));
        is_new
    }

    fn file(&mut self, path: &str) -> Option<File> {
        self.yield_to_writers();
        self.files[[FACTS[0], FACTS[1], policy::PATH].iter().position(|known| *known == path)?]
    }
}

fn around(name: &'static str, inside: Vec<Operation>) -> Vec<Operation> {
    [
        vec![Operation::Git(name, Change::Created)],
        inside,
        vec![Operation::Git(name, Change::Removed)],
    ]
    .concat()
}

fn bytes(path: &str, file: File) -> Vec<u8> {
    match file.content {
        None => Vec::new(),
        Some(number) if path == policy::PATH => vec![number as u8],
        Some(length) => vec![b'x'; length],
    }
}

impl Source for Fake {
    const READS_PER_QUESTION: usize = 1;
    const NAMES_PER_QUESTION: usize = 1;

    fn drain(&mut self) {
        self.yield_to_writers();
        self.drained.append(&mut self.queued);
    }

    fn next_event(&mut self) -> Option<Event> {
        self.drained.pop_front()
    }

    fn open(&mut self) -> Result<(), Diagnostic> {
        self.queued.clear();
        self.watched = vec![WatchTarget::Control("")];
        Ok(())
    }

    fn is_replaced(&mut self) -> bool {
        false
    }

    fn watch_control(&mut self) -> Result<bool, Diagnostic> {
        Ok(self.watch(WatchTarget::Git))
    }

    fn is_index_locked(&mut self) -> bool {
        self.yield_to_writers();
        self.git_files.contains(&"index.lock")
    }

    fn rule_stamp(&mut self, path: &str) -> Option<Stamp> {
        self.fact_stamp(path)
    }

    fn list(&mut self, folder: &str) -> Result<Names, Unlistable> {
        self.watch(WatchTarget::Facts(folder.into()));
        self.yield_to_writers();
        let facts =
            [c"a.md", c"b.md"].into_iter().zip(self.files).filter(|(_, file)| file.is_some());
        let entries = match folder {
            "" => vec![(c"work".into(), Kind::Folder)],
            _ => facts.map(|(name, _)| (CString::from(name), Kind::File)).collect(),
        };
        Ok(Names { entries, is_complete: true })
    }

    fn unwatch(&mut self, _: &str) {
        self.watched.retain(|place| !matches!(place, WatchTarget::Facts(_)));
    }

    fn kind(&mut self, path: &str) -> Option<Kind> {
        self.file(path).map(|_| Kind::File)
    }

    fn fact_stamp(&mut self, path: &str) -> Option<Stamp> {
        self.file(path).map(|file| file.stamp.into())
    }

    fn read_fact(&mut self, path: &str) -> Read {
        let Some(file) = self.file(path) else { return Read::Missing };
        let contents = Contents { bytes: bytes(path, file), stamp: file.stamp.into() };
        match (self.has_leases, file.is_open) {
            (true, true) => Read::BeingWritten,
            (true, false) => Read::Whole(contents),
            (false, _) => Read::Unproven { contents, age: self.clock - file.modified },
        }
    }

    fn reread_fact(&mut self, path: &str) -> Option<Vec<u8>> {
        self.file(path).map(|file| bytes(path, file))
    }
}

impl Files for Fake {
    fn read(&mut self, path: &str, _: usize) -> Read {
        self.read_fact(path)
    }

    fn names(&mut self, _: &str) -> Result<Vec<String>, Failure> {
        Ok(Vec::new())
    }

    fn operation(&mut self) -> Option<Diagnostic> {
        self.yield_to_writers();
        self.git_files
            .contains(&"rebase-merge")
            .then(|| Diagnostic::new(".git", Code::Unsettled, ""))
    }

    fn is_checking_out(&mut self) -> bool {
        self.yield_to_writers();
        self.changed_under_lock
    }

    fn other_causes(&mut self) -> Vec<Diagnostic> {
        Vec::new()
    }

    fn device_id(&mut self) -> Option<String> {
        None
    }

    fn parse_policy(&mut self, read: &rules::Read) -> ParsedPolicy {
        let contents = read.as_ref().map_err(|failure| failure.diagnostic(policy::PATH))?;
        // An empty policy grants nothing.
        Ok(POLICIES[contents.bytes.first().map_or(3, |number| usize::from(*number))].clone())
    }

    fn parse_access(&mut self, _: &rules::Read, _: &Policy) -> Result<Access, Vec<Diagnostic>> {
        Ok(Access::default())
    }
}
