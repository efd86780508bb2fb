//! What the rules give one reader, before any fact is looked at.

use std::cmp::Reverse;
use std::fmt;

use jiff::Timestamp;

use crate::catalog::{self, Catalog};
use crate::names;
use crate::policy::only_for::Tag;
use crate::policy::terms::{Schedule, Terms};
use crate::policy::{self, Group, Level, Policy, Rule};
use crate::requester::Requester;
use crate::topic::Topic;

/// The policy, as it applies to one set of groups at one instant.
#[derive(Clone)]
pub struct Gate<'p> {
    policy: &'p Policy,
    groups: Vec<&'p Group>,
    now: Timestamp,
    /// The gates of the other listeners, in a room.
    others: Vec<Gate<'p>>,
}

/// The rule of one group that decides a topic.
#[derive(Clone, Copy, Debug)]
pub struct Ruling<'p> {
    pub group: &'p Group,
    pub topic: &'p Topic,
    pub rule: &'p Rule,
}

impl Rule {
    pub fn is_never(&self) -> bool {
        self.terms == Terms::Never
    }
}

impl Ruling<'_> {
    pub fn is_never(&self) -> bool {
        self.rule.is_never()
    }

    pub fn schedule(&self) -> Schedule {
        self.rule.terms.schedule()
    }

    pub fn has_lapsed(&self, now: Timestamp) -> bool {
        self.schedule().level_at(now) < self.rule.terms.level()
    }

    /// Names the rule by its line in `saved`, when this ruling comes from an edited copy of that.
    pub fn as_in(&self, saved: &Policy) -> String {
        let rule = saved.group(&self.group.name).and_then(|group| group.rules.get(self.topic));
        Ruling { rule: rule.unwrap_or(self.rule), ..*self }.to_string()
    }
}

/// As in: friends `work: rough` (policy.yaml:6)
impl fmt::Display for Ruling<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Rule { typed, terms, line, .. } = self.rule;
        write!(f, "{} `{typed}: {terms}`", self.group.name)?;
        line.map_or(Ok(()), |line| write!(f, " ({}:{line})", policy::PATH))
    }
}

impl Group {
    /// This group's `never` on or above `topic`, or else its most specific rule.
    pub fn ruling(&self, topic: &Topic) -> Option<Ruling<'_>> {
        let found = topic.scopes().filter_map(|at| self.rules.get_key_value(at));
        let (topic, rule) = found.reduce(|near, far| if far.1.is_never() { far } else { near })?;
        Some(Ruling { group: self, topic, rule })
    }

    /// Whether it has `"*": never`, which also voids its members' folder grants.
    pub fn is_cut_off(&self) -> bool {
        self.ruling(&Topic::everything()).is_some_and(|ruling| ruling.is_never())
    }

    /// The level that this group's rule names, before any end.
    pub fn level(&self, topic: &Topic) -> Level {
        self.ruling(topic).map_or(Level::No, |ruling| ruling.rule.terms.level())
    }
}

impl<'p> Gate<'p> {
    pub fn at(policy: &'p Policy, requester: &Requester, now: Timestamp) -> Self {
        Self::of_groups(policy, policy.groups_of(requester), now)
    }

    /// The gate of someone who is in `group`, and in no group that this does not imply.
    pub fn of_group(policy: &'p Policy, group: &Group, now: Timestamp) -> Self {
        Self::of_groups(policy, policy.groups_implied_by(group), now)
    }

    /// The gate of someone who is in exactly these groups.
    pub fn of_groups(
        policy: &'p Policy,
        groups: impl IntoIterator<Item = &'p Group>,
        now: Timestamp,
    ) -> Self {
        let counts = |group: &&Group| !group.rules.is_empty() || !group.tags.is_empty();
        let groups = groups.into_iter().filter(counts).collect();
        Self { policy, groups, now, others: Vec::new() }
    }

    /// The gate of a room: it gives the lowest level that any listener has.
    pub fn with(self, others: &[Requester]) -> Self {
        let others = others.iter().map(|other| Self::at(self.policy, other, self.now));
        Self { others: others.collect(), ..self }
    }

    /// The gate of each listener alone.
    pub fn listeners(&self) -> impl Iterator<Item = Self> {
        let first = Self { groups: self.groups.clone(), others: Vec::new(), ..*self };
        [first].into_iter().chain(self.others.iter().cloned())
    }

    pub fn later(&self, now: Timestamp) -> Self {
        let others = self.others.iter().map(|other| other.later(now)).collect();
        Self { groups: self.groups.clone(), others, now, ..*self }
    }

    pub fn policy(&self) -> &'p Policy {
        self.policy
    }

    /// Those of the requester's groups that have rules or tags.
    pub fn groups(&self) -> &[&'p Group] {
        &self.groups
    }

    /// Two gates of one policy with the same identity decide alike.
    pub fn identity(&self) -> Vec<&'p str> {
        self.groups.iter().map(|group| &*group.name).collect()
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn ruled_topics(&self) -> impl Iterator<Item = &'p Topic> {
        self.groups.iter().flat_map(|group| group.rules.keys())
    }

    /// Each group's ruling on `topic`.
    pub fn rulings(&self, topic: &Topic) -> impl Iterator<Item = Ruling<'p>> {
        self.groups.iter().filter_map(|group| group.ruling(topic))
    }

    /// The policy's whole meaning: nothing under any group's `never`, and otherwise the highest
    /// that any group gives at each instant. In a room, the lowest of the listeners' results.
    pub fn schedule(&self, topic: &Topic) -> Schedule {
        let highest = self.rulings(topic).try_fold(Schedule::NOTHING, |highest, ruling| {
            (!ruling.is_never()).then(|| highest.higher(ruling.schedule()))
        });
        let others = self.others.iter().map(|other| other.schedule(topic));
        others.fold(highest.unwrap_or(Schedule::NOTHING), Schedule::lower)
    }

    /// The same for the file at `path`. An attachment has no rough value, and no tag or comment in
    /// it can be cut. So it goes only by a `full` rule that names it, and no fact besides.
    pub fn schedule_of<T>(&self, facts: &Catalog<T>, path: &str) -> Schedule {
        let topic = Topic::of_file(path);
        if !names::is_attachment(path) {
            return self.schedule(&topic);
        }
        let names_it = |by: &Ruling| {
            *by.topic == topic
                && by.rule.terms.level() == Level::Full
                && names::is_attachment(&by.rule.typed)
        };
        let own = |gate: Self| {
            gate.rulings(&topic)
                .filter(names_it)
                .map(|by| by.schedule())
                .fold(Schedule::NOTHING, Schedule::higher)
        };
        let has_extension = path.rsplit('/').next().is_some_and(|name| name.contains('.'));
        let is_shared = !has_extension || facts.paths_of(&topic).next().is_some();
        // Such a rule may have been meant for a fact.
        let granted = if is_shared { Schedule::NOTHING } else { self.schedule(&topic) };
        self.listeners().map(own).fold(granted, Schedule::lower).only_full()
    }

    pub fn level(&self, topic: &Topic) -> Level {
        self.schedule(topic).level_at(self.now)
    }

    /// Whether text under this restricted tag may reach the requester, or everyone in the room.
    pub fn allows(&self, tag: &Tag) -> bool {
        self.groups.iter().any(|group| group.tags.contains(tag))
            && self.others.iter().all(|other| other.allows(tag))
    }

    pub fn allowed_tags(&self) -> impl Iterator<Item = &'p Tag> {
        self.groups.iter().flat_map(|group| &group.tags).filter(|tag| self.allows(tag))
    }

    /// The rule to name as the reason for [`Self::level`]. Of equals, the one that lasts longest,
    /// and then the first group's.
    pub fn ruling(&self, topic: &Topic) -> Option<Ruling<'p>> {
        self.rulings(topic).min_by_key(|ruling| {
            let end = ruling.rule.terms.end().unwrap_or(Timestamp::MAX);
            Reverse((ruling.is_never(), ruling.schedule().level_at(self.now), end))
        })
    }

    /// False only if nothing inside `folder` can be served, so that it need not be searched.
    pub fn may_reach(&self, folder: &str) -> bool {
        let topic = Topic::of_folder(folder);
        let grants_inside = |group: &&Group| {
            catalog::starting_with(&group.rules, catalog::prefix(topic.as_str()))
                .any(|(_, rule)| rule.terms.level() > Level::No)
        };
        self.level(&topic) > Level::No || self.groups.iter().any(grants_inside)
    }
}
