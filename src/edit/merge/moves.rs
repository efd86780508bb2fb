//! The names that a moved fact or folder has in the four policies of a merge.

use std::collections::BTreeMap;

use doss_gate::topic::Topic;

use crate::edit::relocate::rebased;

/// Positions in [`Move::topics`].
pub const BASE: usize = 0;
pub const OURS: usize = 1;
pub const THEIRS: usize = 2;
pub const MERGED: usize = 3;

pub struct Move {
    /// In the common ancestor, on our side, on theirs, and after the merge.
    pub topics: [Topic; 4],
    pub is_folder: bool,
    /// No other fact is left under its earlier topics.
    pub vacates: bool,
}

pub struct Moves<'m> {
    pub all: &'m [Move],
    by_topic: [BTreeMap<&'m str, &'m Move>; 4],
}

impl<'m> Moves<'m> {
    pub fn new(all: &'m [Move]) -> Self {
        let index = |at: usize| all.iter().map(|it| (it.topics[at].as_str(), it)).collect();
        Self { all, by_topic: [BASE, OURS, THEIRS, MERGED].map(index) }
    }

    /// The move that takes along what the policy at position `at` calls `topic`.
    fn of(&self, at: usize, topic: &Topic) -> Option<&'m Move> {
        let mut moves = topic.lineage().filter_map(|above| self.by_topic[at].get(above).copied());
        moves.find(|it| it.is_folder || it.topics[at] == *topic)
    }

    /// What each policy calls the thing that the one at position `at` calls `topic`.
    pub fn topics(&self, at: usize, topic: &Topic) -> [Topic; 4] {
        match self.of(at, topic) {
            Some(it) => it.topics.each_ref().map(|name| rebased(topic, &it.topics[at], name)),
            None => [(); 4].map(|()| topic.clone()),
        }
    }

    /// Whether all that was at `topic` has moved away.
    pub fn is_vacated(&self, topic: &Topic) -> bool {
        let mut moves = [BASE, OURS, THEIRS].into_iter().filter_map(|at| self.of(at, topic));
        moves.any(|it| it.vacates) && self.of(MERGED, topic).is_none()
    }
}
