//! Holds keep G9: hidden text gains a reader only by the owner's decision.
//!
//! A hold says that a fact may show text from elsewhere, and who could read that text there. The
//! gate withholds the fact from everyone else. A hold is plain data, so one that was found just now
//! and one that another device recorded act alike.

pub mod audience;
pub mod names;
pub mod tags;
pub mod wording;

use std::collections::BTreeSet;
use std::sync::Arc;

use audience::Audience;
use serde::{Deserialize, Serialize};

use crate::policy::{Level, Policy};
use crate::rulings::{Gate, Ruling};
use crate::text;
use crate::topic::Topic;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    /// It carries much of the text of a hidden fact.
    Text,
    /// It is new, and a hidden fact went away with no sign of where.
    Deletion,
    /// It is new, and named like a copy of something hidden.
    Name,
    /// A narrowing rule that matches nothing is a near miss of its topic, or a tag is misspelt.
    Typo,
    /// A sync would have shown text that no device showed.
    Sync,
    /// The history that would clear it cannot be read.
    Unchecked,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    /// What a decision names. More hidden text in the same fact makes another hold.
    pub id: String,
    pub topic: String,
    pub cause: Cause,
    /// The topic that the text may have come from, if there is one.
    pub from: String,
    /// Whether the body or the rough value is held.
    pub level: Level,
    /// Those of the part that has the text. Whoever does not get that part gains nothing.
    #[serde(default)]
    pub tags: BTreeSet<String>,
    /// Whoever is in one of these gains nothing, and is still served.
    pub allowed: Vec<Audience>,
    /// The rules on this very topic that are older than the hold. Any other releases it.
    pub rules: BTreeSet<String>,
}

/// All the holds on one fact.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holds(pub Vec<Arc<Hold>>);

impl Hold {
    /// A hold from everyone. `evidence` tells it from others with the same cause and origin.
    pub fn new(topic: &Topic, level: Level, cause: Cause, from: &str, evidence: &str) -> Self {
        let mut id = text::sha256_hex(format!("{topic}\n{level}\n{cause:?}\n{from}\n{evidence}"));
        id.truncate(32);
        let (tags, allowed, rules) = Default::default();
        Self {
            id,
            topic: topic.as_str().into(),
            cause,
            from: from.into(),
            level,
            tags,
            allowed,
            rules,
        }
    }

    /// The same hold on the fact at `topic`, where this one's text has gone.
    pub fn carried_to(&self, topic: &Topic, level: Level, rules: BTreeSet<String>) -> Self {
        let allowed = self.allowed.clone();
        Self { allowed, rules, ..Self::new(topic, level, self.cause, &self.from, &self.id) }
    }

    /// The same hold, named so that a decision on it covers no other `version` of the file.
    pub fn on_version(self, version: u32) -> Self {
        let (topic, evidence) = (Topic::of_folder(&self.topic), version.to_string());
        Self { id: Self::new(&topic, self.level, self.cause, &self.from, &evidence).id, ..self }
    }

    /// Whether `gate` must not serve the fact at `level`. In a room, any listener can be the reason.
    pub fn stops(&self, gate: &Gate, level: Level) -> bool {
        let is_cut = |tag: &String| {
            gate.policy().reading.tags.get(&**tag).is_some_and(|tag| !gate.allows(tag))
        };
        level == self.level
            && !self.tags.iter().any(is_cut)
            && !gate.listeners().all(|listener| self.lets_through(&listener))
    }

    fn lets_through(&self, listener: &Gate) -> bool {
        let topic = Topic::of_folder(&self.topic);
        let releases = |by: Ruling| {
            *by.topic == topic
                && by.schedule().level_at(listener.now()) >= self.level
                && !self.rules.contains(&spelt(by))
        };
        self.allowed.iter().any(|audience| audience.admits(listener))
            || listener.rulings(&topic).any(releases)
    }

    /// For the owner.
    pub fn why(&self) -> String {
        let from = match &*self.from {
            "" => "a forgotten fact".to_owned(),
            from => format!("`{from}`"),
        };
        match self.cause {
            Cause::Text if self.from == self.topic => "it shows text that was hidden in it".into(),
            Cause::Text if self.from.is_empty() => {
                format!(
                    "it carries text of {from}, which stays in it unless you `doss forget` it too"
                )
            }
            Cause::Text => format!("it carries text of {from}"),
            Cause::Deletion => format!("it came when {from} went, and may be that fact reworded"),
            Cause::Name => format!("it is named like a copy of {from}"),
            Cause::Typo if self.from.starts_with('#') => {
                format!("a tag in it is nearly {from}, so one of the two may be misspelt")
            }
            Cause::Typo => format!("the rule on {from} matches nothing, and may be meant for it"),
            Cause::Sync => "a sync would have shown text of it that no device showed".into(),
            Cause::Unchecked => "the vault's history cannot be read (`git fsck` says why)".into(),
        }
    }
}

impl Holds {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Of those that stop `gate` at `level`, the one with the plainest cause.
    pub fn stopping(&self, gate: &Gate, level: Level) -> Option<&Hold> {
        let holds = self.0.iter().filter(|hold| hold.stops(gate, level));
        holds.min_by_key(|hold| hold.cause).map(|hold| &**hold)
    }
}

/// The rules on `topic` itself, as [`Hold::rules`] lists them.
pub fn rules_on(policy: &Policy, topic: &Topic) -> BTreeSet<String> {
    let groups = policy.groups.iter().take_while(|_| policy.has_rule_on(topic.as_str()));
    let rules = groups.filter_map(|group| Some((group, group.rules.get(topic)?)));
    rules.map(|(group, rule)| spelt(Ruling { group, topic, rule })).collect()
}

fn spelt(by: Ruling) -> String {
    format!("{}: {}", by.group.name, by.rule.terms)
}

#[cfg(test)]
mod tests;
#[cfg(test)]
mod wording_tests;
