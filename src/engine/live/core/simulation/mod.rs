//! Runs the core on a fake source and clock, through seeded schedules of saves, git operations,
//! overflows, missing leases, jobs and reads. Writers also run in the middle of a question.
//!
//! The world keeps the history of its whole states: the last finished save of each file, outside
//! any git operation. Whatever is served must be granted in one of the states from the question's
//! start to its end. An older one would break G1, and a mix or half a file G2.

mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use doss_gate::requester::Requester;
use world::{FACTS, Fake, Target, Way, Write};

use super::{Answer, Core, Done, Found, Job, Patience, Source, Summarized};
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
    has_leases: bool,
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
            ][random.usize(..8)],
            way: [Way::InPlace, Way::RenameOver, Way::DeleteAndCreate][random.usize(..3)],
            policy: random.usize(..4),
            operations: [1, 2, 3, 5, 30, 30][random.usize(..6)],
        };
        let step = |random: &mut fastrand::Rng| match random.u8(..18) {
            0..6 => Step::Write(write(random)),
            6..12 => {
                let question =
                    [Question::Read(0), Question::Read(0), Question::Read(1), Question::List];
                let racing = (0..random.u8(..4)).map(|_| write(random)).collect();
                Step::Ask(question[random.usize(..4)], random.u8(..14), racing)
            }
            12 | 13 => Step::WaitMillis([1, 70, 260, 2100][random.usize(..4)]),
            14 => Step::Overflow,
            _ => Step::Job,
        };
        Self {
            has_leases: random.bool(),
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
        let mut run = Run::new(self.has_leases);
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
}

impl Run {
    fn new(has_leases: bool) -> Self {
        let fake = Fake::new(has_leases);
        let (now, requester) = (fake.now(), "kordi:pedro".parse().unwrap());
        Self { core: Core::new(fake, now), requester, done: None, served: 0 }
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
                self.ask(Question::List)?;
                assert!(self.core.has_job());
            }
            Start::JobOut => {
                self.advance_to(Start::JobWaiting)?;
                self.job();
            }
            Start::Settled => self.settle()?,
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
            Step::Job => self.job(),
        }
        Ok(())
    }

    fn job(&mut self) {
        if let Some(done) = self.done.take() {
            return self.core.finish(done);
        }
        if let Some((Job::Load { options, moves, paths }, _)) = self.core.take_job() {
            let mut load = |path: Box<str>| {
                let found =
                    Summarized::if_at_rest(&path, self.world().read_fact(&path), &options, &moves);
                (path, found)
            };
            self.done = Some(Done::Loaded(paths.into_iter().map(&mut load).collect()));
        }
    }

    /// The version that is served of each fact; `None` while the answer is pending.
    fn ask(&mut self, question: Question) -> Result<Option<[Option<usize>; 2]>, String> {
        let (now, first) = (self.world().now(), self.world().history.len() - 1);
        let answer = self.core.ask(now, |now| {
            let (gate, mut served) = (now.gate(&self.requester), [None; 2]);
            match question {
                Question::Read(fact) => {
                    served[fact] = now.text(&gate, FACTS[fact])?.map(|it| it.text().len())
                }
                Question::List => {
                    for (name, found) in now.list(&gate, "work", Patience::Everything)? {
                        let Found::Fact(offer) = found else { continue };
                        served[usize::from(&*name == "b.md")] =
                            Some(offer.fingerprint().len as usize);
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
        let states = &self.world().history[first..];
        for fact in (0..2).filter(|fact| served[*fact].is_some()) {
            if !states.iter().any(|state| state.served(fact) == served[fact]) {
                return Err(format!(
                    "{question:?} served {served:?}, but the states were {states:?}"
                ));
            }
        }
        Ok(Some(served))
    }

    /// Once every writer has finished, exactly what is granted must be served, and a pending
    /// question must have something to wake it.
    fn settle(&mut self) -> Result<(), String> {
        self.world().finish_writes();
        self.world().wait(Duration::from_secs(3));
        for _ in 0..20 {
            let (progress, state) = (self.core.progress(), *self.world().history.last().unwrap());
            match (self.ask(Question::List)?, self.core.next_deadlines().0) {
                (Some(served), _) if served == [state.served(0), state.served(1)] => return Ok(()),
                (Some(served), _) => {
                    return Err(format!("at rest in {state:?}, it served {served:?}"));
                }
                _ if self.core.has_job() || self.done.is_some() => self.job(),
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
            let (why, leases, start) = (short.run().unwrap_err(), short.has_leases, short.start);
            panic!(
                "DOSS_TEST_SEED={seed} DOSS_TEST_SCHEDULES=1 (leases: {leases}, start: {start:?})\n\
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
