//! Makes whatever one side took from a reader stay taken, though the other side gave it by another
//! way: a rule further down, another group, or a new name for the fact.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, bail};
use doss_engine::compare::{self, Someone};
use doss_gate::decision::{Gate, Ruling};
use doss_gate::policy::member::Member;
use doss_gate::policy::only_for::Tag;
use doss_gate::policy::terms::{Schedule, Terms};
use doss_gate::policy::{Group, Level, Policy};
use doss_gate::requester::Requester;
use doss_gate::topic::Topic;
use jiff::Timestamp;

use super::Merger;
use super::moves::{BASE, MERGED, OURS, THEIRS};
use crate::edit::group;
use crate::edit::settings::Settings;
use crate::edit::undecided::Undecided;

/// Taking a member out of a group can lift a `never`, which the next round puts back.
const ROUNDS: usize = 16;

pub fn restore(merger: &Merger, settings: &mut Settings) -> Result<()> {
    for _ in 0..ROUNDS {
        let merged = settings.to_file()?.policy;
        let mut repair = Repair { merger, merged: &merged, settings, is_needed: false };
        repair.side(OURS)?;
        repair.side(THEIRS)?;
        if !repair.is_needed {
            return Ok(());
        }
    }
    bail!("the narrowings of the two policies cannot be combined")
}

struct Repair<'a> {
    merger: &'a Merger<'a>,
    /// What `settings` said when this round began.
    merged: &'a Policy,
    settings: &'a mut Settings,
    is_needed: bool,
}

/// One reader's gates.
struct Gates<'p> {
    base: Gate<'p>,
    side: Gate<'p>,
    merged: Gate<'p>,
}

impl Repair<'_> {
    fn side(&mut self, side: usize) -> Result<()> {
        let Merger { policies, moves, now } = self.merger;
        let policies = [policies[BASE], policies[side], self.merged];
        let mut cohorts = BTreeMap::<_, Vec<Someone>>::new();
        for someone in compare::everyone(&policies, |rule| rule.terms != Terms::Always(Level::Full))
        {
            let groups = |policy: &Policy| {
                Vec::from_iter(policy.groups_of(someone.id()).map(|it| it.name.clone()))
            };
            cohorts.entry(policies.map(groups)).or_default().push(someone);
        }
        for cohort in cohorts.values() {
            let [base, on_side, merged] = policies.map(|it| Gate::at(it, cohort[0].id(), *now));
            let mut topics = BTreeSet::from_iter(moves.all.iter().map(|it| it.topics.clone()));
            for (at, gate) in [(BASE, &base), (side, &on_side), (MERGED, &merged)] {
                topics.extend(gate.ruled_topics().map(|topic| moves.topics(at, topic)));
            }
            let gates = Gates { base, side: on_side, merged };
            for topics in &topics {
                let topics = [BASE, side, MERGED].map(|at| &topics[at]);
                if let Some(at) = gates.undone_at(topics) {
                    cohort.iter().try_for_each(|who| self.topic(who, &gates, topics, at))?;
                }
            }
            for tag in policies.iter().flat_map(|policy| &policy.reading.tags) {
                if gates.base.allows(tag) && !gates.side.allows(tag) && gates.merged.allows(tag) {
                    cohort.iter().for_each(|who| self.tag(who.id(), policies[1], tag));
                }
            }
        }
        Ok(())
    }

    /// Undoes what gives `who` more of a topic at the instant `at` than the side left them.
    fn topic(
        &mut self,
        who: &Someone,
        gates: &Gates,
        topics: [&Topic; 3],
        at: Timestamp,
    ) -> Result<()> {
        let ([_, on_side, topic], id, side) = (topics, who.id(), gates.side.policy());
        // Following a move overrides nobody's wish.
        let is_a_choice = on_side == topic;
        if let Some(by) = gates.side.ruling(on_side).filter(Ruling::is_never) {
            let scope = if topic.is_within(by.topic) { by.topic } else { topic };
            let same = self.merged.group(&by.group.name).filter(|it| self.merged.is_in(id, it));
            let group = same.map_or_else(|| self.own_group(who), |it| Ok(it.name.clone()))?;
            self.lower(&group, scope, Terms::Never, is_a_choice);
            return Ok(());
        }
        let left = gates.side.schedule(on_side);
        for by in
            gates.merged.rulings(topic).filter(|by| by.schedule().level_at(at) > left.level_at(at))
        {
            let limit = match side.group(&by.group.name).filter(|it| side.is_in(id, it)) {
                Some(same) => same.ruling(on_side).map_or(Schedule::NOTHING, |by| by.schedule()),
                None if by.group.members.iter().map(Member::id).eq([Some(id)]) => left,
                None => {
                    self.keep_out(id, side, by.group);
                    continue;
                }
            };
            let terms = by.schedule().lower(limit).as_terms(self.merger.now);
            self.lower(&by.group.name, topic, terms, is_a_choice);
        }
        Ok(())
    }

    /// Undoes what gives `id` a tag that `side` took from them.
    fn tag(&mut self, id: &Requester, side: &Policy, tag: &Tag) {
        let listed = self.settings.tags.get(tag).cloned();
        let mut kept = listed.clone().unwrap_or_else(|| {
            let groups = side.groups.iter().filter(|group| group.tags.contains(tag));
            groups.map(|group| group.name.clone()).collect()
        });
        for group in self.merged.groups_of(id).filter(|group| group.tags.contains(tag)) {
            match side.group(&group.name).is_some_and(|same| same.tags.contains(tag)) {
                true => self.keep_out(id, side, group),
                false => _ = kept.remove(&group.name),
            }
        }
        if listed.as_ref() != Some(&kept) {
            self.settings.tags.insert(tag.clone(), kept);
            self.settings.undecided.insert(Undecided::Tag(tag.clone(), listed).to_string());
        }
        self.is_needed = true;
    }

    fn lower(&mut self, group: &str, topic: &Topic, terms: Terms, is_a_choice: bool) {
        let rule = self.settings.rules.entry((group.into(), topic.clone())).or_insert(terms);
        *rule = self.merger.lower(*rule, terms);
        let before = self.merged.group(group).and_then(|group| group.rules.get(topic));
        let change = Undecided::Rule(group.into(), topic.clone(), before.map(|rule| rule.terms));
        self.settings.undecided.extend(is_a_choice.then(|| change.to_string()));
        self.is_needed = true;
    }

    /// Sets aside the new members by which `id` is in `group`, since they are not in it on `side`.
    fn keep_out(&mut self, id: &Requester, side: &Policy, group: &Group) {
        let merged = self.merged;
        for inner in merged.groups_of(id) {
            let same = side.group(&inner.name);
            let leads_there = merged.groups_around(inner).any(|outer| outer.name == group.name);
            if !leads_there || same.is_some_and(|same| side.is_in(id, same)) {
                continue;
            }
            let is_new = |member: &&Member| same.is_none_or(|same| !same.members.contains(member));
            let who = Member::Id(id.clone());
            for member in
                inner.members.iter().filter(is_new).filter(|it| group::covers(merged, it, &who))
            {
                self.settings.members.remove(&(inner.name.clone(), member.clone()));
                let change = Undecided::Member(inner.name.clone(), member.clone());
                self.settings.undecided.insert(change.to_string());
            }
        }
        self.is_needed = true;
    }

    /// A group that holds only `who`, which is made if there is none.
    fn own_group(&mut self, who: &Someone) -> Result<String> {
        let member: Member = who.to_string().parse().map_err(|why| anyhow!("{why}"))?;
        let settings = &mut *self.settings;
        let name = group::free_name(&group::own_name(&member), |name| {
            settings.groups.contains(name) && !settings.members_of(name).eq([&member])
        });
        settings.groups.insert(name.clone());
        settings.members.insert((name.clone(), member));
        Ok(name)
    }
}

impl Gates<'_> {
    /// An instant at which the side narrowed this, and the merge gives more. A new `never` is a
    /// narrowing even where there was nothing to take yet.
    fn undone_at(&self, [old, on_side, new]: [&Topic; 3]) -> Option<Timestamp> {
        let is_barred = |gate: &Gate, topic| gate.rulings(topic).any(|by| by.is_never());
        let is_revoked = is_barred(&self.side, on_side) && !is_barred(&self.base, old);
        let all = [self.base.schedule(old), self.side.schedule(on_side), self.merged.schedule(new)];
        let now = self.merged.now();
        let mut instants = [now].into_iter().chain(all.into_iter().flat_map(|it| it.ends(now)));
        instants.find(|&at| {
            let [had, left, has] = all.map(|schedule| schedule.level_at(at));
            has > left && (left < had || is_revoked)
        })
    }
}
