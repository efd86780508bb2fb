//! Who gains or loses which facts between two states of a vault.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use serde::Serialize;

use super::State;
use crate::disclosure::gate::Gate;
use crate::disclosure::policy::{Level, Policy};
use crate::disclosure::requester::Requester;
use crate::disclosure::topic::Topic;
use crate::vault::Vault;

/// The levels are what is really served: `no` for a fact that is absent, withheld or sealed in.
#[derive(Serialize)]
pub struct Change<'s> {
    pub requester: &'s Requester,
    pub topic: &'s Topic,
    pub from: Level,
    pub to: Level,
}

impl Change<'_> {
    pub fn widens(&self) -> bool {
        self.to > self.from
    }
}

/// The states before and after. A draft alone is compared with the vault as it stands.
pub fn sides(
    vault: &Vault,
    revision: Option<&str>,
    draft: Option<Policy>,
) -> Result<(State, State)> {
    // Git is often at work when its hook asks. That passes, and is no part of the change.
    let settled = |mut state: State| {
        state.seal.retain(|cause| !cause.path.starts_with(".git/"));
        state
    };
    let before = match (revision, &draft) {
        (None, Some(_)) => settled(State::working(vault)?),
        _ => State::committed(vault, revision)?,
    };
    let after =
        draft.map_or_else(|| State::working(vault), |draft| State::drafted(vault, draft))?;
    Ok((before, settled(after)))
}

/// Widenings first, then by requester and topic.
pub fn changes<'s>(before: &'s State, after: &'s State) -> Vec<Change<'s>> {
    let states = [before, after];
    let requesters: BTreeSet<_> = states.iter().flat_map(|at| at.policy.requesters()).collect();
    let topics: BTreeSet<_> = states.iter().flat_map(|at| at.facts.keys()).collect();
    // Requesters with the same groups fare the same, and most share theirs with others.
    let mut by_groups = HashMap::new();
    let mut changes = Vec::new();
    for requester in requesters {
        let gates = states.map(|state| Gate::new(&state.policy, requester));
        let groups = gates
            .each_ref()
            .map(|gate| Vec::from_iter(gate.groups().iter().map(|&group| &group.name)));
        let moved = by_groups.entry(groups).or_insert_with(|| {
            let levels = topics.iter().map(|&topic| {
                (topic, before.served(&gates[0], topic), after.served(&gates[1], topic))
            });
            Vec::from_iter(levels.filter(|(_, from, to)| from != to))
        });
        changes.extend(moved.iter().map(|&(topic, from, to)| Change {
            requester,
            topic,
            from,
            to,
        }));
    }
    changes.sort_by_key(|change| !change.widens());
    changes
}
