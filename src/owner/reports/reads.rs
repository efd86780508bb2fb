//! Who has read a fact.

use std::cell::RefCell;
use std::collections::HashMap;

use anyhow::{Result, anyhow};
use doss_engine::vault::ledger::{self, Count, Outdated, Rows, Spool, Tally};
use doss_engine::vault::{Vault, rules};
use doss_gate::policy::{Level, Policy};
use doss_gate::topic::Topic;
use serde::{Deserialize, Serialize};

/// Whose records are wanted.
pub enum Who {
    /// Compared as text, since a ledger of the Go tool may hold any.
    Id(String),
    Group {
        policy: Box<Policy>,
        name: String,
        known: RefCell<HashMap<String, bool>>,
    },
}

impl Who {
    /// The group of the policy that has this name.
    pub fn group(vault: &Vault, name: &str) -> Result<Self> {
        let policy = rules::policy(&vault.root()?)
            .map_err(|problems| anyhow!("the groups are unknown: {}", problems[0]))?;
        policy.require_group(name)?;
        Ok(Self::Group { policy: policy.into(), name: name.into(), known: RefCell::default() })
    }

    pub fn includes(&self, recorded: &str) -> bool {
        match self {
            Self::Id(id) => id == recorded,
            Self::Group { policy, name, known } => {
                let cached = known.borrow().get(recorded).copied();
                cached.unwrap_or_else(|| {
                    let group = recorded.parse().ok().zip(policy.group(name));
                    let is_in = group.is_some_and(|(id, group)| policy.is_in(&id, group));
                    known.borrow_mut().insert(recorded.into(), is_in);
                    is_in
                })
            }
        }
    }
}

/// All the records of one fact going to one requester at one level.
#[derive(Serialize, Deserialize)]
pub struct Reads {
    pub requester: String,
    pub topic: String,
    pub level: Level,
    pub count: usize,
    /// The time of the last.
    pub last: String,
    /// Whether the text changed after the last, if that is known.
    pub changed: Option<bool>,
    /// Whether each was of a passage alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub part: bool,
}

/// Who has had the facts at or under `scope`, deleted ones included. By topic and requester.
pub fn reads(vault: &Vault, scope: &Topic) -> Result<Rows<Reads>> {
    let outdated = Outdated::new(vault)?;
    let mut tally =
        Tally::new(|(sum, changed, all_parts): &mut (Count, _, bool), (count, later, part)| {
            *all_parts &= part;
            *changed = if sum.latest <= count.latest { later } else { *changed };
            sum.add(count);
        });
    ledger::Snapshot::take(vault)?.each(|entry| {
        let topic = Topic::of_folder(&entry.topic);
        if topic.is_within(scope) {
            let key = (topic.to_string(), entry.to.to_string(), entry.level);
            tally.add(key, (Count::of(entry), outdated.is_outdated(entry), entry.part().is_some()));
        }
    })?;
    Spool::default().store(tally.sorted()?.map(|row| {
        let ((topic, requester, level), (Count { reads: count, last, .. }, changed, part)) = row?;
        Ok(Reads { requester, topic, level, count, last, changed, part })
    }))
}
