//! Which groups a requester is in, through ids, patterns, `anyone` and nested groups.
//!
//! Groups are known by their position in the policy.

use std::collections::{BTreeMap, BTreeSet};

use super::Group;
use super::member::{Member, Pattern};
use crate::requester::Requester;

/// The longest chain of groups, each a member of the next.
pub const MAX_NESTING: usize = 64;

#[derive(Debug, Default)]
pub struct Membership {
    pub positions: BTreeMap<String, usize>,
    pub ids: BTreeMap<Requester, Vec<usize>>,
    pub patterns: BTreeMap<Pattern, Vec<usize>>,
    anyone: Vec<usize>,
    /// For each group, the groups that list it.
    parents: Vec<Vec<usize>>,
}

pub enum BadNesting {
    /// Each of these groups is a member of the next, and the last of the first.
    Cycle(Vec<usize>),
    TooDeep(usize),
}

impl Membership {
    /// Skips a member that names no group: the parser reports those.
    pub fn new(groups: &[Group]) -> Self {
        let mut index = Self {
            positions: groups.iter().map(|group| group.name.clone()).zip(0..).collect(),
            parents: vec![Vec::new(); groups.len()],
            ..Self::default()
        };
        for (position, group) in groups.iter().enumerate() {
            for member in &group.members {
                let listed_by = match member {
                    Member::Id(id) => index.ids.entry(id.clone()).or_default(),
                    Member::Matching(pattern) => index.patterns.entry(pattern.clone()).or_default(),
                    Member::Anyone => &mut index.anyone,
                    Member::Group(name) => match index.positions.get(name) {
                        Some(&inner) => &mut index.parents[inner],
                        None => continue,
                    },
                };
                listed_by.push(position);
            }
        }
        index
    }

    pub fn of(&self, requester: &Requester) -> BTreeSet<usize> {
        let matching = self.patterns.iter().filter(|(pattern, _)| pattern.matches(requester));
        let lists = self.ids.get(requester).into_iter().chain(matching.map(|(_, groups)| groups));
        self.implied_by(lists.flatten().copied())
    }

    /// Every group that someone in all of `groups` must be in.
    pub fn implied_by(&self, groups: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
        self.around(groups.into_iter().chain(self.anyone.iter().copied()))
    }

    /// `groups`, and those that hold any of them at any depth.
    pub fn around(&self, groups: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
        let mut pending = Vec::from_iter(groups);
        let mut found = BTreeSet::new();
        while let Some(group) = pending.pop() {
            if found.insert(group) {
                pending.extend(&self.parents[group]);
            }
        }
        found
    }

    /// Peels off groups from the innermost outward. What cannot be peeled is in or around a cycle.
    pub fn check_nesting(&self) -> Result<(), BadNesting> {
        let count = self.parents.len();
        let mut inner_left = vec![0_usize; count];
        self.parents.iter().flatten().for_each(|&parent| inner_left[parent] += 1);
        let mut layer: Vec<_> = (0..count).filter(|&group| inner_left[group] == 0).collect();
        for _ in 0..MAX_NESTING {
            let parents = layer.iter().flat_map(|&group| &self.parents[group]).copied();
            let is_free = |&parent: &usize| {
                inner_left[parent] -= 1;
                inner_left[parent] == 0
            };
            layer = parents.filter(is_free).collect();
        }
        if let Some(&group) = layer.first() {
            return Err(BadNesting::TooDeep(group));
        }
        let mut left = (0..count).filter(|&group| inner_left[group] > 0).peekable();
        let Some(&(mut group)) = left.peek() else { return Ok(()) };
        // Each group that is left holds another, so walking inward must come round.
        let inner: BTreeMap<_, _> = left
            .flat_map(|inner| self.parents[inner].iter().map(move |&outer| (outer, inner)))
            .collect();
        for _ in 0..count {
            group = inner[&group];
        }
        let rest = std::iter::successors(Some(inner[&group]), |at| Some(inner[at]));
        let mut cycle: Vec<_> = rest.take_while(|&at| at != group).chain([group]).collect();
        cycle.reverse();
        Err(BadNesting::Cycle(cycle))
    }
}
