//! What the owner is told about a live view: what it serves, what it withholds, and why.

use std::collections::HashMap;

use doss_gate::decision::{self, Gate, Ruling, Verdict};
use doss_gate::diagnostic::{Code, Diagnostic};
use doss_gate::holds::Hold;
use doss_gate::policy::{Level, Policy};
use doss_gate::requester::Room;
use doss_gate::topic::Topic;

use super::Owner;
use super::core::{Answers, Paths, Pending, Snapshot, WaitFor};
use super::disk::Disk;
use crate::vault::{FACTS, holds, lint};

/// Whether someone is waiting for a report.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    Foreground,
    /// It takes steps so short that one core does the reading, and no reader notices them.
    Background,
}

impl Priority {
    /// How many facts are looked at before readers get a turn.
    fn batch(self) -> usize {
        match self {
            Self::Foreground => 2048,
            Self::Background => 256,
        }
    }
}

/// Whose facts a report is about.
#[derive(Clone)]
pub enum Viewers {
    One(Room),
    /// Every member of every group.
    Everyone,
}

#[derive(Default)]
pub struct Report {
    /// To anyone in the audience.
    pub served: usize,
    pub requesters: usize,
    /// Granted facts that are not served for an error, other than a missing rough value.
    pub withheld: usize,
    /// Those errors, missing rough values, and narrowing rules that match nothing.
    pub problems: Vec<Diagnostic>,
    /// What to say if the requester is in no group.
    pub stranger: Option<String>,
    /// No fact was looked at, so only `requesters` and `stranger` are known.
    pub is_partial: bool,
}

impl Viewers {
    /// For everyone, a gate for each group: one gate of all groups would obey all their `never`s.
    fn gates<'s>(&self, state: &Snapshot<'s, Disk>) -> Vec<Gate<'s>> {
        let policy = &*state.rules.policy;
        match self {
            Self::One(room) => vec![state.gate(room.requester()).with(room.others())],
            Self::Everyone => (policy.groups.iter())
                .filter(|group| !group.members.is_empty() && !group.rules.is_empty())
                .map(|group| Gate::of_group(policy, group, state.wall_clock()))
                .collect(),
        }
    }

    fn report(&self, policy: &Policy) -> Report {
        let Self::One(room) = self else {
            return Report { requesters: policy.requesters().count(), ..Report::default() };
        };
        let stranger = room.listeners().iter().find(|id| policy.groups_of(id).next().is_none());
        let stranger = stranger.map(|requester| {
            let names: Vec<_> = policy.groups.iter().map(|group| group.name.as_str()).collect();
            let groups = if names.is_empty() { "there are none yet".into() } else { names.join(", ") };
            let near = policy.near_requester(requester);
            let near = near.map_or(String::new(), |near| format!("; did you mean {near}?"));
            format!("{requester} is in no group, so the view is empty — add them to a group in policy.yaml ({groups}){near}")
        });
        Report { requesters: 1, stranger, ..Report::default() }
    }
}

/// Finds the gate that gives the most of a topic. Readers wait meanwhile, so it does not ask each of
/// a thousand gates about each fact.
struct WidestGate<'g, 'p> {
    /// For each topic that has a rule, the gates that it belongs to.
    ruled: HashMap<&'p str, Vec<&'g Gate<'p>>>,
    /// By the nearest such topic, since all beneath it fare alike.
    found: HashMap<&'p str, Option<&'g Gate<'p>>>,
}

impl<'g, 'p> WidestGate<'g, 'p> {
    fn among(gates: &'g [Gate<'p>]) -> Self {
        let mut ruled = HashMap::<_, Vec<_>>::new();
        for gate in gates {
            gate.ruled_topics().for_each(|it| ruled.entry(it.as_str()).or_default().push(gate));
        }
        Self { ruled, found: HashMap::new() }
    }

    fn on(&mut self, topic: &Topic) -> Option<&'g Gate<'p>> {
        let (nearest, _) = topic.scopes().find_map(|at| self.ruled.get_key_value(at))?;
        *self.found.entry(nearest).or_insert_with(|| {
            let gates = topic.scopes().filter_map(|at| self.ruled.get(at)).flatten();
            gates.copied().max_by_key(|gate| gate.level(topic))
        })
    }
}

pub fn partial(owner: &Owner, audience: &Viewers) -> Report {
    let report = owner.ask(|state, _| Ok(audience.report(&state.rules.policy)));
    Report { is_partial: true, ..report.ready().unwrap_or_default() }
}

/// Whether `path` is one of `paths`, or lies in one of them.
pub fn covers(paths: &Paths, path: &str) -> bool {
    let above = path.match_indices('/').map(|(slash, _)| &path[..slash]);
    above.chain(["", path]).any(|known| paths.contains(known))
}

/// Covers the policy, and the facts at and below `paths`.
pub fn on(owner: &Owner, audience: &Viewers, paths: &Paths, priority: Priority) -> Report {
    let report = owner.ask(|state, wait_for| {
        state.require_names(wait_for)?;
        let (policy, facts) = (&state.rules.policy, &state.facts.catalog);
        let mut unmatched = lint::unmatched(policy, |topic| facts.covers(topic));
        unmatched.retain(|rule| rule.narrows.is_some());
        Ok(Report {
            problems: lint::describe_unmatched(&unmatched, facts),
            ..audience.report(policy)
        })
    });
    let mut report = report.ready().unwrap_or_default();
    if let Ok(root) = owner.vault().root() {
        crate::vault::acknowledged::drop_warnings(&root, &mut report.problems);
    }
    let mut after: Option<Box<str>> = None;
    loop {
        let part = owner.ask(|state, wait_for| {
            state.require_names(wait_for)?;
            if priority == Priority::Background {
                state.read_little();
            }
            let batch = next_batch(state, (paths, after.as_deref()), priority.batch());
            Ok((on_facts(state, audience, &batch, wait_for)?, batch.last().cloned()))
        });
        let Some((part, Some(last))) = part.ready() else { return report };
        after = Some(last);
        report.served += part.served;
        report.withheld += part.withheld;
        report.problems.extend(part.problems);
    }
}

/// The next files that `paths` cover, in order.
fn next_batch(
    state: &Snapshot<Disk>,
    (paths, after): (&Paths, Option<&str>),
    most: usize,
) -> Vec<Box<str>> {
    let facts = &state.facts.catalog;
    if paths.contains("") {
        return facts.paths_after(after).take(most).map(Box::from).collect();
    }
    let mut batch = std::collections::BTreeSet::new();
    for path in paths {
        let own = facts.get(path).map(|_| &**path).filter(|path| Some(*path) > after);
        let prefix = format!("{path}/");
        let beneath = facts.paths_after(after.max(Some(&prefix)));
        batch.extend(
            own.into_iter().chain(beneath.take_while(|it| it.starts_with(&prefix)).take(most)),
        );
    }
    batch.into_iter().take(most).map(Box::from).collect()
}

fn on_facts(
    state: &mut Snapshot<Disk>,
    audience: &Viewers,
    paths: &[Box<str>],
    wait_for: WaitFor,
) -> Result<Report, Pending> {
    let gates = audience.gates(state);
    let (mut report, mut answers) = (Report::default(), Answers::new(wait_for));
    let mut widest = WidestGate::among(&gates);
    for path in paths {
        let topic = Topic::of_file(path);
        let Some(gate) = widest.on(&topic).filter(|it| it.level(&topic) > Level::No) else {
            continue;
        };
        match answers.take(state.judge(gate, path)).unwrap_or(Verdict::Denied) {
            Verdict::Served(_) => report.served += 1,
            Verdict::Suggested | Verdict::Empty | Verdict::Tagged => {}
            Verdict::MissingRough => {
                let listener = gate.listeners().find(|it| it.level(&topic) == Level::Rough);
                let ruling = listener.and_then(|listener| listener.ruling(&topic));
                report.problems.extend(ruling.map(|by| lint::needs_rough(by.group, path)));
            }
            Verdict::Withheld(Code::WarnHeld) => {
                report.withheld += 1;
                let waiting = state.facts.waiting_holds(path, gate.now());
                let held = waiting.stopping(gate, gate.level(&topic)).zip(gate.ruling(&topic));
                let warn =
                    |(hold, by): (&Hold, Ruling)| holds::warning(path, &by.group.name, &hold.why());
                report.problems.extend(held.map(warn));
            }
            Verdict::Denied | Verdict::Withheld(_) => {
                let clash = decision::clash(FACTS, &state.facts.catalog, path, &topic);
                let problems = clash.map_or_else(|| state.facts.problems(path), Into::into);
                report.withheld += usize::from(!problems.is_empty());
                report.problems.extend(problems);
            }
        }
    }
    answers.finish(report)
}
