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
use crate::vault::watch::{CONTROL_FOLDERS, Change, Event, WatchTarget};

pub const FACTS: [&str; 2] = ["work/a.md", "work/b.md"];
/// The policy's place among the files, after the facts.
const POLICY: usize = 2;
/// A name that has the first fact's topic, and so withholds it.
const TWIN: &str = "A.md";
/// The policy whose grants last until [`END`].
pub const TIMED: usize = 4;
pub const END: Timestamp = Timestamp::constant(86_400, 0);
/// Policy `n` denies fact `i` if bit `i` of `n` is set. So half of any policy reads as policy 0.
static POLICIES: LazyLock<[Arc<Policy>; 5]> = LazyLock::new(|| {
    let timed = " until 1970-01-01";
    ["", ", work/a: no", ", work/b: no", ", work/a: no, work/b: no", timed].map(|rules| {
        let text = format!("groups: {{g: [kordi:pedro]}}\ncan-see: {{g: {{work: full{rules}}}}}\n");
        Policy::parse(text.as_bytes()).unwrap().into()
    })
});

/// Files whose coming or going may seal the vault or open it.
pub const CAUSES: [(WatchTarget, &str); 9] = [
    (WatchTarget::Control(""), "policy 2.yaml"),
    (WatchTarget::Control(""), "ledger.log"),
    (WatchTarget::Control(""), "devices"),
    (WatchTarget::Control("local"), "access 2.yaml"),
    (WatchTarget::Control("local"), "sync.blocked"),
    (WatchTarget::Control("local"), "sync.applying"),
    (WatchTarget::Control("devices"), "laptop.yaml"),
    (WatchTarget::Control("ledger"), "laptop.log"),
    (WatchTarget::Git, "config"),
];

/// What stays the same through one schedule.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub has_leases: bool,
    pub lists_in_parts: bool,
    /// The watching thread gets a turn at listing before each question.
    pub lists_ahead: bool,
    /// So large that a job parses it.
    pub has_large_policy: bool,
    /// As when the last sync grows too old.
    pub seals_at_the_end: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Target {
    Policy,
    Fact(usize),
    /// The ways stand for `git status`, a checkout, a rebase, and edits in a stopped rebase.
    Git,
    /// `work/` is renamed away, and another folder takes its name.
    Folder,
    /// [`TWIN`] comes or goes.
    Twin,
    /// One of [`CAUSES`] comes, or the one that is there goes.
    Cause(usize),
}

#[derive(Clone, Copy, Debug)]
pub enum Way {
    InPlace,
    RenameOver,
    DeleteAndCreate,
    Delete,
}

/// Begins a save unless the target is in the middle of one, and carries out some of its operations.
#[derive(Clone, Copy, Debug)]
pub struct Write {
    pub target: Target,
    pub way: Way,
    pub policy: usize,
    pub operations: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct WholeState {
    /// The content of each: a policy's number, or the length of a fact, which no other version has.
    files: [Option<usize>; 3],
    has_twin: bool,
    cause: Option<usize>,
    /// Whether the wall clock has reached [`END`].
    has_ended: bool,
    seals_at_the_end: bool,
}

impl WholeState {
    pub fn served(&self, fact: usize) -> Option<usize> {
        let is_granted = self.policy().is_some_and(|policy| policy >> fact & 1 == 0);
        let is_over = self.has_ended && self.changes_at_the_end();
        self.files[fact].filter(|_| is_granted && !is_over && !(fact == 0 && self.has_twin))
    }

    pub fn changes_at_the_end(&self) -> bool {
        self.seals_at_the_end || self.policy() == Some(TIMED)
    }

    fn policy(&self) -> Option<usize> {
        self.files[POLICY].filter(|_| self.cause.is_none())
    }
}

#[derive(Clone, Copy)]
enum Operation {
    /// A file, what happens to it, and its content afterwards; `None` is empty.
    File(usize, Change, Option<usize>),
    Git(&'static str, Change),
    /// `work/` goes, or comes with these facts.
    Folder(Option<[usize; 2]>),
    Twin,
    Cause(usize),
}

#[derive(Clone, Copy)]
struct File {
    content: Option<usize>,
    is_open: bool,
    modified: Duration,
    stamp: u64,
}

pub struct Fake {
    pub history: Vec<WholeState>,
    /// Writes to carry out after this many more calls from the core.
    pub race: Option<(u8, Vec<Write>)>,
    machine: Machine,
    has_folder: bool,
    /// Whether the first part of `work/` was listed, and the rest was not.
    pub is_half_listed: bool,
    epoch: Instant,
    clock: Duration,
    serial: usize,
    files: [Option<File>; 3],
    finished: WholeState,
    /// What is left of the save of each file, and of git's operation.
    writers: [VecDeque<Operation>; 4],
    git_files: Vec<&'static str>,
    changed_under_lock: bool,
    watched: Vec<WatchTarget>,
    queued: VecDeque<Event>,
    drained: VecDeque<Event>,
}

impl Fake {
    pub fn new(machine: Machine) -> Self {
        let finished = WholeState {
            files: [Some(1), Some(2), Some(2)],
            has_twin: false,
            cause: None,
            has_ended: false,
            seals_at_the_end: machine.seals_at_the_end,
        };
        let file =
            |content| Some(File { content, is_open: false, modified: Duration::ZERO, stamp: 0 });
        Self {
            history: vec![finished],
            race: None,
            machine,
            has_folder: true,
            is_half_listed: false,
            epoch: Instant::now(),
            clock: QUIET,
            serial: 2,
            files: finished.files.map(file),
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
        let wall = if self.finished.has_ended { END } else { Timestamp::UNIX_EPOCH };
        Now { monotonic: self.epoch + self.clock, wall }
    }

    pub fn reach_the_end(&mut self) {
        self.finished.has_ended = true;
        self.history.push(WholeState { has_ended: true, ..*self.history.last().unwrap() });
    }

    /// A whole save that raises no event, as through a hard link outside the vault.
    pub fn edit_silently(&mut self, file: usize, policy: usize) {
        if self.writers.iter().all(VecDeque::is_empty) && self.files[file].is_some() {
            let watched = std::mem::take(&mut self.watched);
            self.writers[file] = self.save(file, Way::RenameOver, policy).into();
            self.advance(file);
            self.watched = watched;
        }
    }

    /// Without leases, a writer that pauses for [`QUIET`] is a stated limit of G2, so none does.
    pub fn wait(&mut self, time: Duration) {
        let is_too_slow = |file: &File| file.is_open && self.clock + time - file.modified >= QUIET;
        if self.machine.has_leases || !self.files.iter().flatten().any(is_too_slow) {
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
            Target::Git | Target::Folder | Target::Twin | Target::Cause(_) => 3,
        };
        // The owner does not edit while git runs.
        let rivals = if writer == 3 { &self.writers[..3] } else { &self.writers[3..] };
        if self.writers[writer].is_empty() && rivals.iter().all(VecDeque::is_empty) {
            self.writers[writer] = match (target, way) {
                (Target::Git, Way::InPlace) => around("index.lock", Vec::new()),
                (Target::Git, Way::RenameOver) => self.checkout(policy),
                (Target::Git, Way::Delete) => {
                    let saves = [(); 2].map(|()| self.save(0, Way::RenameOver, policy));
                    around("rebase-merge", saves.concat())
                }
                (Target::Git, Way::DeleteAndCreate) => {
                    around("rebase-merge", [self.checkout(0), self.checkout(policy)].concat())
                }
                (Target::Folder, _) => {
                    self.serial += 4;
                    let facts = [self.serial - 2, self.serial];
                    vec![Operation::Folder(None), Operation::Folder(Some(facts))]
                }
                (Target::Twin, _) => vec![Operation::Twin],
                (Target::Cause(cause), _) => vec![Operation::Cause(cause)],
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
            Way::Delete if self.files[file].is_none() => Vec::new(),
            Way::Delete => vec![(Change::Removed, None)],
            _ if self.files[file].is_none() => [&[(Change::Created, None)][..], &rest].concat(),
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
            Some(Operation::Folder(facts)) => {
                for fact in 0..2 {
                    let content = facts.map(|facts| facts[fact]);
                    let stamp = content.unwrap_or(0) as u64;
                    let file = File { content, is_open: false, modified: self.clock, stamp };
                    (self.files[fact], self.finished.files[fact]) =
                        (content.and(Some(file)), content);
                }
                (self.has_folder, self.finished.has_twin) = (facts.is_some(), false);
                // A watch follows its folder.
                self.watched.retain(|place| *place != WatchTarget::Facts("work".into()));
                (WatchTarget::Facts("".into()), "work", comes_or_goes(self.has_folder))
            }
            Some(Operation::Twin) => {
                self.finished.has_twin ^= true;
                (WatchTarget::Facts("work".into()), TWIN, comes_or_goes(self.finished.has_twin))
            }
            Some(Operation::Cause(new)) => {
                let old = self.finished.cause.take();
                self.finished.cause = old.is_none().then_some(new);
                let (place, name) = CAUSES[old.unwrap_or(new)].clone();
                (place, name, comes_or_goes(old.is_none()))
            }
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
                    self.finished.files[file] = content;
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
                moved_to: None,
                place,
                name: name.into(),
                change,
                is_folder: name == "work",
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
        if path.ends_with(TWIN) {
            let twin =
                File { content: Some(1), is_open: false, modified: Duration::ZERO, stamp: 0 };
            return self.finished.has_twin.then_some(twin);
        }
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

fn comes_or_goes(comes: bool) -> Change {
    if comes { Change::MovedIn } else { Change::Removed }
}

/// An empty policy grants nothing.
pub fn policy_of(bytes: &[u8]) -> Arc<Policy> {
    POLICIES[bytes.first().map_or(3, |number| usize::from(*number))].clone()
}

pub fn cause_of_a_seal() -> Diagnostic {
    Diagnostic::new("", Code::Sync, "")
}

fn bytes(path: &str, file: File, machine: Machine) -> Vec<u8> {
    match file.content {
        None => Vec::new(),
        Some(number) if path == policy::PATH => {
            vec![number as u8; if machine.has_large_policy { 17 << 10 } else { 1 }]
        }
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
        self.is_half_listed = false;
        self.watched = vec![WatchTarget::Control("")];
        Ok(())
    }

    fn is_replaced(&mut self) -> bool {
        false
    }

    fn watch_control(&mut self) -> Result<bool, Diagnostic> {
        let is_new = self.watch(WatchTarget::Git);
        if is_new {
            self.watched.extend(CONTROL_FOLDERS.map(WatchTarget::Control));
        }
        Ok(is_new)
    }

    fn is_index_locked(&mut self) -> bool {
        self.yield_to_writers();
        self.git_files.contains(&"index.lock")
    }

    fn rule_stamp(&mut self, path: &str) -> Option<Stamp> {
        self.fact_stamp(path)
    }

    fn list(&mut self, folder: &str) -> Result<Names, Unlistable> {
        self.yield_to_writers();
        if folder == "work" && !self.has_folder {
            return Err(Unlistable::Unreadable(Failure::Missing));
        }
        self.watched.push(WatchTarget::Facts(folder.into()));
        self.yield_to_writers();
        if folder.is_empty() {
            let entries = Vec::from_iter(self.has_folder.then(|| (c"work".into(), Kind::Folder)));
            return Ok(Names { entries, is_complete: true });
        }
        let [a, b, _] = self.files.map(|file| file.is_some());
        let names = [(c"a.md", a), (c"b.md", b), (c"A.md", self.finished.has_twin)];
        let part = match (self.machine.lists_in_parts, self.is_half_listed) {
            (false, _) => &names[..],
            (true, false) => &names[..1],
            (true, true) => &names[1..],
        };
        self.is_half_listed ^= self.machine.lists_in_parts;
        let present = part.iter().filter(|(_, is_there)| *is_there);
        let entries = present.map(|(name, _)| (CString::from(*name), Kind::File)).collect();
        Ok(Names { entries, is_complete: !self.is_half_listed })
    }

    fn unwatch(&mut self, folder: &str) {
        self.is_half_listed = false;
        let is_below = |path: &str| path.starts_with(folder);
        self.watched.retain(|place| !matches!(place, WatchTarget::Facts(path) if is_below(path)));
    }

    fn kind(&mut self, path: &str) -> Option<Kind> {
        let file = self.file(path).map(|_| Kind::File);
        file.or((path == "work" && self.has_folder).then_some(Kind::Folder))
    }

    fn fact_stamp(&mut self, path: &str) -> Option<Stamp> {
        self.file(path).map(|file| file.stamp.into())
    }

    fn read_fact(&mut self, path: &str) -> Read {
        let Some(file) = self.file(path) else { return Read::Missing };
        let contents =
            Contents { bytes: bytes(path, file, self.machine), stamp: file.stamp.into() };
        match (self.machine.has_leases, file.is_open) {
            (true, true) => Read::BeingWritten,
            (true, false) => Read::Whole(contents),
            (false, _) => Read::Unproven { contents, age: self.clock - file.modified },
        }
    }

    fn reread_fact(&mut self, path: &str) -> Option<Vec<u8>> {
        self.file(path).map(|file| bytes(path, file, self.machine))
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
        self.yield_to_writers();
        Vec::from_iter(self.finished.cause.map(|_| cause_of_a_seal()))
    }

    fn device_id(&mut self) -> Option<String> {
        None
    }

    fn parse_policy(&mut self, read: &rules::Loaded) -> ParsedPolicy {
        let contents = read.as_ref().map_err(|failure| failure.diagnostic(policy::PATH))?;
        Ok(policy_of(&contents.bytes))
    }

    fn parse_access(&mut self, _: &rules::Loaded, _: &Policy) -> Result<Access, Vec<Diagnostic>> {
        Ok(Access::default())
    }
}
