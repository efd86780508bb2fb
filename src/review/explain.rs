//! Why a requester gets a fact or not, and who has read it.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use serde::{Serialize, Serializer};

use super::State;
use crate::disclosure::diagnostic::Code;
use crate::disclosure::gate::{Gate, Ruling, Verdict};
use crate::disclosure::policy::Level;
use crate::disclosure::topic::Topic;
use crate::vault::Vault;
use crate::vault::ledger::{self, Outdated};

/// What one gate makes of one fact.
#[derive(Serialize)]
pub struct Outcome<'s> {
    /// What the policy grants, which may be more than is served.
    pub level: Level,
    pub served: bool,
    /// The rule that decides, if there is one.
    #[serde(flatten, serialize_with = "group_and_rule")]
    pub ruling: Option<Ruling<'s>>,
    pub reason: Reason,
    /// The `no` rules of other groups that this grant beats.
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "groups_and_rules")]
    pub overrides: Vec<Ruling<'s>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Granted,
    Denied,
    NoRule,
    Suggested,
    MissingRough,
    Withheld(Code),
    Sealed,
}

/// All the records of one fact going to one requester at one level.
#[derive(Serialize)]
pub struct Reads {
    pub requester: String,
    pub topic: String,
    pub level: Level,
    pub count: usize,
    /// The time of the last.
    pub last: String,
    /// Whether the text changed after the last, if that is known.
    pub changed: Option<bool>,
}

impl State {
    pub fn outcome<'s>(&self, gate: &Gate<'s>, topic: &Topic) -> Outcome<'s> {
        let (ruling, level) = (gate.ruling(topic), gate.level(topic));
        let verdict = self.facts.get(topic).map(|path| self.survey.verdict(gate, path));
        let reason = match verdict {
            _ if !self.seal.is_empty() => Reason::Sealed,
            Some(Verdict::Served(_)) => Reason::Granted,
            Some(Verdict::Suggested) => Reason::Suggested,
            Some(Verdict::MissingRough) => Reason::MissingRough,
            Some(Verdict::Withheld(code)) => Reason::Withheld(code),
            Some(Verdict::Denied) | None => ruling.map_or(Reason::NoRule, |_| Reason::Denied),
        };
        let rulings = gate.groups().iter().filter_map(|&group| group.ruling(topic));
        let beaten =
            rulings.filter(|other| other.rule.terms.level() == Level::No && level > Level::No);
        let served = reason == Reason::Granted;
        Outcome { level, served, ruling, reason, overrides: beaten.collect() }
    }
}

impl Outcome<'_> {
    pub fn served_level(&self) -> Level {
        if self.served { self.level } else { Level::No }
    }

    /// The policy grants the fact, and something else keeps it back.
    pub fn is_held_back(&self) -> bool {
        self.level > Level::No && !self.served
    }
}

/// Who has had the facts at or under `scope`, deleted ones included. By topic and requester.
pub fn reads(vault: &Vault, scope: &Topic) -> Result<Vec<Reads>> {
    let (outdated, mut latest) = (Outdated::new(vault)?, BTreeMap::new());
    ledger::Snapshot::take(vault)?.each(|entry| {
        let topic = Topic::of_folder(&entry.topic);
        if topic.is_within(scope) {
            let key = (topic, entry.to.to_string(), entry.level);
            let (count, at, last) = latest.entry(key).or_insert((0, entry.instant, None));
            *count += 1;
            if *at <= entry.instant {
                *at = entry.instant;
                *last = Some((entry.ts.to_string(), outdated.is_outdated(entry)));
            }
        }
    })?;
    let reads = latest.into_iter().filter_map(|((topic, requester, level), (count, _, last))| {
        let (last, changed) = last?;
        Some(Reads { requester, topic: topic.to_string(), level, count, last, changed })
    });
    Ok(reads.collect())
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Granted => "granted",
            Self::Denied => "denied",
            Self::NoRule => "no rule",
            Self::Suggested => "suggested",
            Self::MissingRough => "missing rough",
            Self::Withheld(code) => return write!(f, "withheld: {code}"),
            Self::Sealed => "sealed",
        })
    }
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Serialize)]
struct RuleName<'s> {
    group: Option<&'s str>,
    rule: Option<&'s Topic>,
}

impl<'s> From<Option<Ruling<'s>>> for RuleName<'s> {
    fn from(ruling: Option<Ruling<'s>>) -> Self {
        Self { group: ruling.map(|by| &*by.group.name), rule: ruling.map(|by| by.topic) }
    }
}

fn group_and_rule<S: Serializer>(ruling: &Option<Ruling>, out: S) -> Result<S::Ok, S::Error> {
    RuleName::from(*ruling).serialize(out)
}

fn groups_and_rules<S: Serializer>(rulings: &[Ruling], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(rulings.iter().map(|&ruling| RuleName::from(Some(ruling))))
}
