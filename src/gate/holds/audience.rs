//! Who could read a text, said so that it stays true when the rules on that text are deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::policy::terms::Schedule;
use crate::policy::{Level, Policy};
use crate::rulings::{Gate, Ruling};
use crate::topic::Topic;

/// By default, nobody. It names groups, so a new member gets what their group does.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Audience {
    /// A reader is in one of these, before its grant ends (in milliseconds since 1970),
    pub groups: Arc<BTreeMap<String, i64>>,
    /// is in none of these,
    pub never: BTreeSet<String>,
    /// and may read each of these tags.
    pub tags: BTreeSet<String>,
}

/// How much a later policy says about a text that was under an earlier one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    /// The text is still there, so every change counts but the deletion of a narrowing rule, which
    /// may have come with a redaction.
    Present,
    /// It may have gone before or after any change. A deleted rule may have gone with it.
    JustGone,
    /// It went before the changes, so a later grant was not meant for it.
    LongGone,
}

/// One group's ruling.
#[derive(Clone, Copy)]
pub(super) struct Grant<'p> {
    pub scope: &'p Topic,
    schedule: Schedule,
    is_never: bool,
}

pub(super) type GroupGrants<'p> = BTreeMap<&'p str, Grant<'p>>;

impl<'p> Grant<'p> {
    pub(super) fn of(by: Ruling<'p>) -> Self {
        Self { scope: by.topic, schedule: by.schedule(), is_never: by.is_never() }
    }

    pub(super) fn lower(self, other: Self) -> Self {
        let schedule = self.schedule.lower(other.schedule);
        Self { schedule, is_never: self.is_never || other.is_never, ..self }
    }
}

pub(super) fn grants<'p>(policy: &'p Policy, topic: &Topic) -> GroupGrants<'p> {
    let rulings = policy.groups.iter().filter_map(|group| group.ruling(topic));
    rulings.map(|by| (&*by.group.name, Grant::of(by))).collect()
}

impl Audience {
    /// Those who get at least `level` of `topic`, from `now` on.
    pub fn of(policy: &Policy, topic: &Topic, level: Level, now: Timestamp) -> Self {
        Self::of_grants(&grants(policy, topic), level, now)
    }

    /// The same for a text that stood under the first of `policies`, which are in order of time.
    pub fn through(
        policies: &[&Policy],
        presence: Presence,
        (topic, level): (&Topic, Level),
        now: Timestamp,
    ) -> Self {
        let Some(first) = policies.first() else { return Self::default() };
        let mut known = grants(first, topic);
        for (earlier, later) in policies.iter().zip(&policies[1..]) {
            let rule = |policy: &Policy, group: &str, scope: &Topic| {
                Some(policy.group(group)?.rules.get(scope)?.terms)
            };
            let changed = grants(later, topic);
            if presence == Presence::Present {
                known.retain(|group, old| old.is_never || changed.contains_key(group));
            }
            for (group, new) in changed {
                let is_old_rule = rule(earlier, group, new.scope) == rule(later, group, new.scope);
                let grant = match (known.get(group).copied(), presence) {
                    (None, Presence::LongGone) if !new.is_never => continue,
                    (None, _) => new,
                    (Some(old), Presence::JustGone | Presence::LongGone) if is_old_rule => old,
                    (Some(old), Presence::LongGone) => old.lower(new),
                    (Some(old), _) if rule(later, group, old.scope).is_none() => old.lower(new),
                    (Some(_), _) => new,
                };
                known.insert(group, grant);
            }
        }
        Self::of_grants(&known, level, now)
    }

    pub(super) fn of_grants(grants: &GroupGrants, level: Level, now: Timestamp) -> Self {
        let mut audience = Self::default();
        for (&group, Grant { schedule, is_never, .. }) in grants {
            if *is_never {
                audience.never.insert(group.into());
            } else if schedule.level_at(now) >= level {
                let end = schedule.ends(now).find(|&end| schedule.level_at(end) < level);
                let end = end.unwrap_or(Timestamp::MAX);
                Arc::make_mut(&mut audience.groups).insert(group.into(), end.as_millisecond());
            }
        }
        audience
    }

    pub fn with_tags(self, tags: &BTreeSet<String>) -> Self {
        Self { tags: tags.clone(), ..self }
    }

    pub fn is_nobody(&self) -> bool {
        self.groups.is_empty()
    }

    /// True only if everyone in `other` is in this one, whoever joins which group.
    pub fn covers(&self, other: &Self) -> bool {
        let lasts = |(group, end)| self.groups.get(group).is_some_and(|own| own >= end);
        other.is_nobody()
            || ((self.groups == other.groups || other.groups.iter().all(lasts))
                && self.never.is_subset(&other.never)
                && self.tags.is_subset(&other.tags))
    }

    /// The instants at which someone leaves it.
    pub fn ends(&self) -> impl Iterator<Item = Timestamp> {
        let ends = self.groups.values().filter(|&&end| end < Timestamp::MAX.as_millisecond());
        ends.filter_map(|&end| Timestamp::from_millisecond(end).ok())
    }

    pub(super) fn admits(&self, listener: &Gate) -> bool {
        let (groups, now) = (listener.groups(), listener.now().as_millisecond());
        // A gate does not know who is in a group that is gone or has no rules.
        let may_be_in = |name: &String| match listener.policy().group(name) {
            Some(group) if !group.rules.is_empty() => groups.iter().any(|own| own.name == *name),
            _ => true,
        };
        groups.iter().any(|group| self.groups.get(&group.name).is_some_and(|&end| end > now))
            && !self.never.iter().any(may_be_in)
            && self.tags.iter().all(|name| listener.allowed_tags().any(|tag| tag.as_str() == name))
    }
}
