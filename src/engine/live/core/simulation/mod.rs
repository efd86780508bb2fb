//! Runs the core on a fake source and clock, through seeded schedules of saves, git operations,
//! folder swaps, seals, overflows, missing leases, jobs and reads. Writers also run in the middle of
//! a question.
//!
//! The world keeps the history of its whole states: the last finished save of each file, outside
//! any git operation. Whatever is served must be granted in one of the states from the question's
//! start to its end. An older one would break G1, and a mix or half a file G2. Whatever stops
//! being served must be in the change log by then, or a mount would leave it in the kernel's cache.
//!
//! `scripts/mutants` plants faults in the core, to show that this sees them.

mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use doss_gate::requester::Requester;
use world::{CAUSES, END, FACTS, Fake, Machine, TIMED, Target, Way, Write};

use super::saves::Area;
use super::{Answer, Changes, Core, Done, Found, Job, Source, Summarized, WaitFor};
use crate::vault::save::QUIET;

const SCHEDULES: u64 = 100_000;
const GRANT_BOTH: Write =
    Write { target: Target::Policy, way: Way::RenameOver, policy: 0, operations: 1 };

#[derive(Clone, Debug)]
enum Step {
    Write(Write),
    /// The writes run once the core has made this many calls to its source.
    Ask(Question, u8, Vec<Write>),
    WaitMillis(u64),
    Overflow,
    /// A file's place, and the policy to write if it is that.
    SilentEdit(usize, usize),
    ReachTheEnd,
    /// Takes a job and does its reading, or hands in the one that was taken.
    Job,
}

#[derive(Clone, Copy, Debug)]
enum Question {
    Read(usize),
    List,
}

/// How far the core has got before the first step. Few short schedules would get there by chance.
#[derive(Clone, Copy, Debug)]
enum Start {
    Closed,
    /// It knows the names, and has left the second fact to a job.
    JobWaiting,
    /// That job has read the fact, and has not been handed in.
    JobOut,
    /// It knows the whole vault, and so has something to forget.
    Settled,
}

#[derive(Clone, Debug)]
struct Schedule {
    machine: Machine,
    start: Start,
    steps: Vec<Step>,
}

impl Schedule {
    fn draw(seed: u64) -> Self {
        let random = &mut fastrand::Rng::with_seed(seed);
        let write = |random: &mut fastrand::Rng| Write {
            target: [
                Target::Policy,
                Target::Policy,
                Target::Fact(0),
                Target::Fact(0),
                Target::Fact(1),
                Target::Fact(1),
                Target::Git,
                Target::Git,
                Target::Folder,
                Target::Twin,
                Target::Cause(random.usize(..CAUSES.len())),
            ][random.usize(..11)],
            way: [Way::InPlace, Way::RenameOver, Way::DeleteAndCreate, Way::Delete]
                [random.usize(..10) / 3],
            policy: random.usize(..=TIMED),
            operations: [1, 2, 3, 5, 30, 30][random.usize(..6)],
        };
        let step = |random: &mut fastrand::Rng| match random.u8(..20) {
            0..6 => Step::Write(write(random)),
            6..12 => {
                let question =
                    [Question::Read(0), Question::Read(0), Question::Read(1), Question::List];
                let racing = (0..random.u8(..4)).map(|_| write(random)).collect();
                Step::Ask(question[random.usize(..4)], random.u8(..18), racing)
            }
            12 | 13 => Step::WaitMillis([1, 70, 260, 2100][random.usize(..4)]),
            14 => Step::Overflow,
            15 => Step::SilentEdit(random.usize(..3), random.usize(..=TIMED)),
            16 => Step::ReachTheEnd,
            _ => Step::Job,
        };
        Self {
            machine: Machine {
                has_leases: random.bool(),
                lists_in_parts: random.u8(..4) == 0,
                lists_ahead: random.bool(),
                has_large_policy: random.u8(..8) == 0,
                seals_at_the_end: random.u8(..8) == 0,
            },
            start: [
                Start::Closed,
                Start::JobWaiting,
                Start::JobOut,
                Start::Settled,
                Start::Settled,
            ][random.usize(..5)],
            steps: (0..random.u8(3..9)).map(|_| step(random)).collect(),
        }
    }

    /// How many answers held a fact, or what went wrong.
    fn run(&self) -> Result<usize, String> {
        let mut run = Run::new(self.machine);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            run.advance_to(self.start)?;
            self.steps.iter().try_for_each(|step| run.step(step))?;
            let served = run.served;
            run.settle().map(|()| served)
        }));
        outcome.unwrap_or_else(|_| Err("the core panicked".into()))
    }

    /// Drops steps for as long as it still fails.
    fn shrink(mut self) -> Self {
        let without = |schedule: &Self, index| {
            let mut shorter = schedule.clone();
            shorter.steps.remove(index);
            shorter.run().is_err().then_some(shorter)
        };
        while let Some(shorter) = (0..self.steps.len()).find_map(|index| without(&self, index)) {
            self = shorter;
        }
        self
    }
}

struct Run {
    core: Core<Fake>,
    requester: Requester,
    done: Option<Done>,
    served: usize,
    lists_ahead: bool,
    changes: Changes,
    /// The last answer on each fact, unless the change log has named the fact since.
    cached: [Option<Option<usize>>; 2],
    /// Whether each fact had a silent edit, which only an open need notice.
    is_edited_silently: [bool; 2],
}

impl Run {
    fn new(machine: Machine) -> Self {
        let fake = Fake::new(machine);
        let (now, requester) = (fake.now(), "kordi:pedro".parse().unwrap());
        let mut core = Core::new(fake, now);
        core.seal_at = machine.seals_at_the_end.then(|| (END, world::cause_of_a_seal()));
        let (changes, cached, is_edited_silently) = (core.follow_changes(), [None; 2], [false; 2]);
        let lists_ahead = machine.lists_ahead;
        Self {
            core,
            requester,
            done: None,
            served: 0,
            lists_ahead,
            changes,
            cached,
            is_edited_silently,
        }
    }

    fn world(&mut self) -> &mut Fake {
        &mut self.core.context.source
    }

    fn advance_to(&mut self, start: Start) -> Result<(), String> {
        match start {
            Start::Closed => {}
            Start::JobWaiting => {
                self.world().write(GRANT_BOTH);
                self.world().wait(QUIET);
                while !self.core.has_job() {
                    assert_eq!(self.ask(Question::List)?, None);
                }
            }
            Start::JobOut => {
                self.advance_to(Start::JobWaiting)?;
                self.job();
            }
            Start::Settled => {
                self.settle()?;
                self.ask(Question::List)?;
            }
        }
        self.served = 0;
        Ok(())
    }

    fn step(&mut self, step: &Step) -> Result<(), String> {
        match step {
            Step::Write(write) => self.world().write(*write),
            Step::Ask(question, calls, racing) => {
                self.world().race = Some((*calls, racing.clone()));
                self.ask(*question)?;
                self.world().race = None;
            }
            Step::WaitMillis(millis) => self.world().wait(Duration::from_millis(*millis)),
            Step::Overflow => self.world().overflow(),
            Step::SilentEdit(file, policy) => {
                self.world().edit_silently(*file, *policy);
                self.is_edited_silently.get_mut(*file).into_iter().for_each(|it| *it = true);
            }
            Step::ReachTheEnd => self.world().reach_the_end(),
            Step::Job => self.job(),
        }
        Ok(())
    }

    fn job(&mut self) {
        if let Some(done) = self.done.take() {
            return self.core.finish(done);
        }
        let job = self.core.take_job().map(|(job, _)| job);
        if let Some(Job::ParsePolicy(bytes)) = job {
            self.done = Some(Done::Parsed(bytes.clone(), Ok(world::policy_of(&bytes))));
        } else if let Some(Job::Load { evidence, policy, now, paths }) = job {
            let mut load = |path: Box<str>| {
                let found = Summarized::if_at_rest(
                    &path,
                    self.world().read_fact(&path),
                    &evidence,
                    (&policy, now),
                );
                (path, found)
            };
            self.done = Some(Done::Loaded(paths.into_iter().map(&mut load).collect()));
        }
    }

    /// The version that is served of each fact; `None` while the answer is pending.
    fn ask(&mut self, question: Question) -> Result<Option<[Option<usize>; 2]>, String> {
        let (now, first) = (self.world().now(), self.world().history.len() - 1);
        self.lists_ahead.then(|| self.core.list_more());
        let answer = self.core.ask(now, |state| {
            let (gate, mut served) = (state.gate(&self.requester), [None; 2]);
            match question {
                Question::Read(fact) => {
                    served[fact] = state.text(&gate, FACTS[fact])?.map(|it| it.text().len())
                }
                Question::List => {
                    for (name, found) in state.list(&gate, "work", WaitFor::Everything)? {
                        let Found::Fact(offer) = found else { continue };
                        let Some(fact) = FACTS.iter().position(|it| it.ends_with(&*name)) else {
                            continue;
                        };
                        served[fact] = Some(offer.fingerprint().len as usize);
                    }
                }
            }
            Ok(served)
        });
        let served = match answer {
            Answer::Ready(served) => served,
            Answer::Sealed(_) => [None; 2],
            Answer::Pending(_) => return Ok(None),
        };
        self.served += usize::from(served != [None; 2]);
        self.check_change_log(question, served)?;
        let states = &self.core.context.source.history[first..];
        for fact in (0..2).filter(|fact| served[*fact].is_some()) {
            let may_be_old = self.is_edited_silently[fact] && matches!(question, Question::List);
            let allows = |state: &world::WholeState| match state.served(fact) {
                None => false,
                version => may_be_old || version == served[fact],
            };
            if !states.iter().any(allows) {
                return Err(format!(
                    "{question:?} served {served:?}, but the states were {states:?}"
                ));
            }
        }
        Ok(Some(served))
    }

    fn check_change_log(
        &mut self,
        question: Question,
        served: [Option<usize>; 2],
    ) -> Result<(), String> {
        let changes = self.changes.take();
        for fact in 0..2 {
            if changes.iter().any(|path| FACTS[fact].starts_with(&**path)) {
                // The change may be newer than this answer too.
                self.cached[fact] = None;
                continue;
            }
            let is_asked = !matches!(question, Question::Read(other) if other != fact);
            if is_asked
                && let Some(Some(old)) = self.cached[fact].replace(served[fact])
                && Some(old) != served[fact]
            {
                return Err(format!("version {old} of fact {fact} went, and no change was logged"));
            }
        }
        Ok(())
    }

    /// Once every writer has finished, exactly what is granted must be served, and a pending
    /// question must have something to wake it.
    fn settle(&mut self) -> Result<(), String> {
        self.world().finish_writes();
        self.world().wait(Duration::from_secs(3));
        for fact in 0..2 {
            if self.is_edited_silently[fact] {
                self.ask_until_answered(Question::Read(fact))?;
            }
        }
        let served = self.ask_until_answered(Question::List)?;
        let state = *self.world().history.last().unwrap();
        if served != [state.served(0), state.served(1)] {
            return Err(format!("at rest in {state:?}, it served {served:?}"));
        }
        let must_wake = served != [None; 2] && state.changes_at_the_end();
        if must_wake && self.core.next_deadlines().1 != Some(END) {
            return Err("nothing will wake it when its grants end".into());
        }
        Ok(())
    }

    fn ask_until_answered(&mut self, question: Question) -> Result<[Option<usize>; 2], String> {
        for _ in 0..20 {
            let progress = self.core.progress();
            match (self.ask(question)?, self.core.next_deadlines().0) {
                (Some(served), _) => return Ok(served),
                _ if self.core.has_job() || self.done.is_some() => self.job(),
                _ if self.core.is_listing() => self.core.list_more(),
                _ if self.core.progress() != progress => {}
                (None, Some(deadline)) => {
                    let wait = deadline - self.world().now().monotonic;
                    self.world().wait(wait);
                }
                (None, None) => {
                    return Err("a question is pending, and nothing will wake it".into());
                }
            }
        }
        Err("a question stays pending".into())
    }
}

#[test]
fn every_schedule_obeys_finished_saves_serves_whole_states_and_settles() {
    let number = |name| std::env::var(name).ok().map(|it| it.parse::<u64>().unwrap());
    let first = number("DOSS_TEST_SEED").unwrap_or(0);
    let long = if number("DOSS_TEST_LONG").is_some() { 20 } else { 1 };
    let count = number("DOSS_TEST_SCHEDULES").unwrap_or(SCHEDULES * long);
    let cores = std::thread::available_parallelism().unwrap().get();
    let run = |seed: u64| {
        Schedule::draw(seed).run().unwrap_or_else(|_| {
            let short = Schedule::draw(seed).shrink();
            let steps: String = short.steps.iter().map(|step| format!("  {step:?}\n")).collect();
            let (why, machine, start) = (short.run().unwrap_err(), short.machine, short.start);
            panic!(
                "DOSS_TEST_SEED={seed} DOSS_TEST_SCHEDULES=1 ({machine:?}, start: {start:?})\n\
                 {steps}{why}"
            )
        })
    };
    let served: usize = std::thread::scope(|scope| {
        let share = |core| (first..first + count).skip(core).step_by(cores).map(run).sum::<usize>();
        let threads = Vec::from_iter((0..cores).map(|core| scope.spawn(move || share(core))));
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    assert!(
        served as u64 >= count / 4,
        "only {served} answers held a fact before the vault settled"
    );
}

const WITHOUT_LEASES: Machine = Machine {
    has_leases: false,
    lists_in_parts: false,
    lists_ahead: true,
    has_large_policy: false,
    seals_at_the_end: false,
};

/// Too rare to be drawn.
#[test]
fn a_schedule_in_which_a_job_reads_half_a_file_serves_none_of_it() {
    let half = Write { target: Target::Fact(1), way: Way::InPlace, policy: 0, operations: 2 };
    let list = Step::Ask(Question::List, 0, Vec::new());
    let steps = vec![Step::Write(half), Step::Job, Step::Job, list];
    Schedule { machine: WITHOUT_LEASES, start: Start::JobWaiting, steps }.run().unwrap();
}

/// Few drawn schedules stop a checkout between its two files, in a folder that is not watched yet.
#[test]
fn no_schedule_serves_half_a_checkout_that_began_in_an_unwatched_folder() {
    let write = |target, policy, operations| {
        Step::Write(Write { target, way: Way::RenameOver, policy, operations })
    };
    let ask = |question| Step::Ask(question, 0, Vec::new());
    let swap = write(Target::Folder, 0, 2);
    // The second fact is denied, so a question about it lists nothing.
    let beginnings = [
        (Start::Closed, vec![]),
        (Start::Settled, vec![swap.clone()]),
        (Start::Settled, vec![swap, ask(Question::Read(1))]),
    ];
    for ((start, beginning), case) in beginnings.iter().flat_map(|it| (0..48).map(move |n| (it, n)))
    {
        let machine = Machine { has_leases: true, lists_ahead: case & 1 == 1, ..WITHOUT_LEASES };
        // One more save has the checkout take its files in the other order.
        let mut steps = vec![write(Target::Fact(1), 0, 1); case >> 1 & 1];
        steps.extend(beginning.iter().cloned());
        steps.push(write(Target::Git, 1, 1 + (case >> 2)));
        steps.extend(vec![ask(Question::Read(0)); 3]);
        let schedule = Schedule { machine, start: *start, steps };
        assert!(schedule.run().is_ok(), "{schedule:?}: {:?}", schedule.run());
    }
}

#[test]
fn without_leases_a_save_that_begins_at_any_moment_of_a_listing_is_not_offered() {
    let save =
        |operations| Write { target: Target::Fact(0), way: Way::InPlace, policy: 0, operations };
    for calls in 0..10 {
        let steps = vec![Step::Write(save(4)), Step::Ask(Question::List, calls, vec![save(2)])];
        Schedule { machine: WITHOUT_LEASES, start: Start::Settled, steps }.run().unwrap();
    }
}

#[test]
fn without_leases_a_save_whose_end_was_seen_is_served_at_once() {
    for target in [Target::Fact(0), Target::Policy] {
        for way in [Way::InPlace, Way::RenameOver, Way::DeleteAndCreate] {
            let mut run = Run::new(WITHOUT_LEASES);
            run.advance_to(Start::Settled).unwrap();
            run.world().write(Write { target, way, policy: 0, operations: 30 });
            let served = run.ask(Question::Read(0));
            assert!(matches!(served, Ok(Some([Some(_), None]))), "{target:?} {way:?}: {served:?}");
        }
    }
}

#[test]
fn a_write_to_a_name_that_a_listing_has_not_reached_is_remembered() {
    let mut run = Run::new(Machine { lists_in_parts: true, ..WITHOUT_LEASES });
    let now = run.world().now();
    while !run.world().is_half_listed {
        run.core.list_more();
        run.core.ask(now, |_| Ok(()));
    }
    run.world().write(Write {
        target: Target::Fact(1),
        way: Way::InPlace,
        policy: 0,
        operations: 2,
    });
    run.core.ask(now, |_| Ok(()));
    assert_eq!(FACTS.map(|it| run.core.context.saves.is_open(Area::Facts, it)), [false, true]);
}

#[test]
fn each_planted_fault_has_one_place_in_the_core() {
    let engine = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let faults = std::fs::read_to_string(engine.join("../../tests/planted-faults.tsv")).unwrap();
    for line in faults.lines() {
        let [fault, file, right, _] = Vec::from_iter(line.split('\t'))[..] else {
            panic!("{line}")
        };
        let source = std::fs::read_to_string(engine.join(file)).unwrap();
        assert_eq!(source.matches(right).count(), 1, "{fault}");
    }
    assert!(faults.lines().count() >= 20);
}
