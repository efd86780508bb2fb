//! Who gains or loses which facts between two states of a vault.
//!
//! There may be a change for each requester and fact, so changes are held by cohort and class, and
//! spelt out one requester at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use anyhow::Result;
use doss_engine::compare::{Cohort, Comparison, Someone};
use doss_engine::vault::Vault;
use doss_engine::vault::records::Moves;
use doss_engine::view;
use doss_gate::decision::Gate;
use doss_gate::fact::Part;
use doss_gate::policy::terms::Difference;
use doss_gate::policy::{Level, Policy};
use doss_gate::topic::Topic;
use jiff::Timestamp;
use serde::Serialize;

use super::pieces::Pieces;
use super::{VaultState, classes};

/// The levels are what is really served: `no` for a fact that is absent, withheld or sealed in.
#[derive(Serialize)]
pub struct AccessChange<'s> {
    pub requester: &'s Someone,
    pub topic: &'s Topic,
    pub from: Level,
    pub to: Level,
    /// When the two sides begin to differ so, if that is later than now.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "view::instant")]
    pub starts: Option<Timestamp>,
    /// When the new level ends.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "view::instant")]
    pub until: Option<Timestamp>,
    /// What they gain or lose while the level stays. Its lines are those of the side that cuts it.
    #[serde(flatten)]
    pub pieces: Pieces<'s>,
    /// The parts that the new level does not bring them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub without: Vec<&'s Part>,
}

#[derive(Clone, Copy)]
pub enum Direction {
    Widening,
    Narrowing,
}

pub struct Diff<'s> {
    /// Facts that fare alike.
    classes: Vec<Vec<&'s Topic>>,
    /// Sorted, each with the position of their cohort.
    requesters: Vec<(Someone, usize)>,
    /// For each cohort and direction.
    shifts: Vec<[Vec<Shift<'s>>; 2]>,
}

/// People who gain or lose alike.
pub struct Batch<'d> {
    pub who: Vec<&'d Someone>,
    classes: &'d [Vec<&'d Topic>],
    shifts: &'d [Shift<'d>],
    /// Of its facts and of how each changes.
    digest: u64,
}

/// What changes for one cohort in one class.
struct Shift<'s> {
    class: usize,
    difference: Difference,
    until: Option<Timestamp>,
    pieces: Pieces<'s>,
    without: Vec<&'s Part>,
}

/// The states before and after. A draft alone is compared with the vault as it stands.
pub fn sides(
    vault: &Vault,
    revision: Option<&str>,
    draft: Option<Policy>,
) -> Result<(VaultState, VaultState)> {
    // Git is often at work when its hook asks. That passes, and is no part of the change.
    let settled = |mut state: VaultState| {
        state.passing =
            state.seal.extract_if(.., |cause| cause.path.starts_with(".git/")).collect();
        state
    };
    let mut before = match (revision, &draft) {
        (None, Some(_)) => settled(VaultState::working(vault)?),
        _ => VaultState::committed(vault, revision)?,
    };
    let after = draft
        .map_or_else(|| VaultState::working(vault), |draft| VaultState::drafted(vault, draft))?;
    let moves = Moves::read(&vault.root()?);
    let is_new =
        |topic: &Topic| after.facts.contains_key(topic) && !before.facts.contains_key(topic);
    let gone = before.facts.keys().filter(|topic| !after.facts.contains_key(*topic));
    before.renamed =
        gone.filter_map(|old| Some((moves.follow(old, is_new)?, old.clone()))).collect();
    Ok((before, settled(after)))
}

impl<'s> Diff<'s> {
    pub fn between(before: &'s VaultState, after: &'s VaultState, now: Timestamp) -> Self {
        let states = [before, after];
        let mut topics: BTreeSet<_> = states.iter().flat_map(|state| state.facts.keys()).collect();
        before.renamed.values().for_each(|former| _ = topics.remove(former));
        let classes = classes::group(states, topics);
        let shifts_of = |cohort: &Cohort| {
            let has_same_rules = rules(&cohort.before).eq(rules(&cohort.after))
                && cohort.before.allowed_tags().eq(cohort.after.allowed_tags());
            let [mut gains, mut losses] = [Vec::new(), Vec::new()];
            for (class, (topics, facts_differ)) in classes.iter().enumerate() {
                if *facts_differ || !has_same_rules {
                    let former = before.former(topics[0]);
                    let had = before.served(&cohort.before, former);
                    let has = after.served(&cohort.after, topics[0]);
                    let shift = |difference: Difference, pieces: Pieces<'s>| {
                        let until = has.ends(difference.starts.unwrap_or(now)).next();
                        let without = match difference.to == Level::Full && pieces.is_empty() {
                            true => after.parts_cut(&cohort.after, topics[0]),
                            false => Vec::new(),
                        };
                        Shift { class, difference, until, pieces, without }
                    };
                    gains.extend(has.gain_over(had, now).map(|it| shift(it, Pieces::default())));
                    losses.extend(has.loss_from(had, now).map(|it| shift(it, Pieces::default())));
                    let level = has.level_at(now);
                    if level > Level::No && level == had.level_at(now) {
                        let same = Difference { from: level, to: level, starts: None };
                        let gained = before.pieces_uncut_in(
                            (&cohort.before, former),
                            (after, &cohort.after, topics[0]),
                        );
                        let lost = after.pieces_uncut_in(
                            (&cohort.after, topics[0]),
                            (before, &cohort.before, former),
                        );
                        gains.extend((!gained.is_empty()).then(|| shift(same, gained)));
                        losses.extend((!lost.is_empty()).then(|| shift(same, lost)));
                    }
                }
            }
            [gains, losses]
        };
        let (mut requesters, mut shifts) = (Vec::new(), Vec::new());
        for cohort in Comparison::new(&before.policy, &after.policy, now).cohorts {
            shifts.push(shifts_of(&cohort));
            requesters.extend(cohort.who.into_iter().map(|who| (who, shifts.len() - 1)));
        }
        requesters.sort();
        Self {
            classes: classes.into_iter().map(|(topics, _)| topics).collect(),
            requesters,
            shifts,
        }
    }

    pub fn count(&self, direction: Direction) -> usize {
        let shifts =
            self.requesters.iter().flat_map(|&(_, it)| &self.shifts[it][direction as usize]);
        shifts.map(|shift| self.classes[shift.class].len()).sum()
    }

    /// By requester and topic.
    pub fn changes(&self, direction: Direction) -> impl Iterator<Item = AccessChange<'_>> {
        self.requesters.iter().flat_map(move |(requester, cohort)| {
            let mut changes = Vec::new();
            for shift in &self.shifts[*cohort][direction as usize] {
                let topics = self.classes[shift.class].iter();
                changes.extend(topics.map(|topic| shift.of(requester, topic)));
            }
            changes.sort_by_key(|change| change.topic);
            changes
        })
    }

    /// The same in short: it costs no more for many people and facts than for few.
    pub fn batches(&self, direction: Direction) -> Vec<Batch<'_>> {
        let classes = Vec::from_iter(self.classes.iter().map(hash));
        let digest = |Shift { class, difference, until, pieces, without }: &Shift| {
            let Difference { from, to, starts } = difference;
            let cut = Vec::from_iter(without.iter().map(|it| (it.first_line, it.last_line)));
            hash((classes[*class], from, to, starts, until, pieces.to_string(), cut))
        };
        let of_cohort = |shifts: &[Vec<Shift>; 2]| {
            hash(BTreeSet::from_iter(shifts[direction as usize].iter().map(digest)))
        };
        let digests = Vec::from_iter(self.shifts.iter().map(of_cohort));
        let mut batches = BTreeMap::new();
        for (who, cohort) in &self.requesters {
            let (shifts, digest) = (&self.shifts[*cohort][direction as usize], digests[*cohort]);
            let new = || Batch { who: Vec::new(), classes: &self.classes, shifts, digest };
            batches.entry(digest).or_insert_with(new).who.push(who);
        }
        let mut batches = Vec::from_iter(batches.into_values().filter(|it| !it.shifts.is_empty()));
        batches.sort_by_key(|batch| batch.who[0]);
        batches
    }

    /// Tells this list of changes from any other, within one program. 0 if it is empty.
    pub fn digest(&self, direction: Direction) -> u64 {
        let batches = self.batches(direction);
        let all =
            batches.iter().flat_map(|it| it.who.iter().map(|who| (who.id().as_str(), it.digest)));
        if batches.is_empty() { 0 } else { hash(Vec::from_iter(all)) }
    }

    /// Everyone who gains or loses something.
    pub fn requesters(&self) -> impl Iterator<Item = &Someone> {
        let is_affected = |cohort: usize| self.shifts[cohort].iter().any(|it| !it.is_empty());
        self.requesters.iter().filter(move |(_, it)| is_affected(*it)).map(|(who, _)| who)
    }

    /// Every fact that someone gains or loses.
    pub fn topics(&self) -> impl Iterator<Item = &Topic> {
        let classes: BTreeSet<_> =
            self.shifts.iter().flatten().flatten().map(|it| it.class).collect();
        classes.into_iter().flat_map(|class| self.classes[class].iter().copied())
    }
}

impl<'d> Batch<'d> {
    /// One change, and all the facts that change so.
    pub fn changes(&self) -> impl Iterator<Item = (AccessChange<'d>, &'d [&'d Topic])> {
        self.shifts.iter().map(|shift| {
            let topics = &self.classes[shift.class][..];
            (shift.of(self.who[0], topics[0]), topics)
        })
    }
}

impl<'s> Shift<'s> {
    fn of(&self, requester: &'s Someone, topic: &'s Topic) -> AccessChange<'s> {
        let (Difference { from, to, starts }, until) = (self.difference, self.until);
        let (pieces, without) = (self.pieces.clone(), self.without.clone());
        AccessChange { requester, topic, from, to, starts, until, pieces, without }
    }
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// Two gates with the same list decide alike.
fn rules<'g>(gate: &'g Gate) -> impl Iterator<Item = impl PartialEq + 'g> {
    let groups = gate.groups().iter().enumerate();
    groups.flat_map(|(at, group)| group.rules.iter().map(move |(topic, it)| (at, topic, it.terms)))
}
