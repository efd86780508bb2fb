//! Holds a moved fact whose grant comes later than its move. The merge then has no move to follow,
//! though the other side may have taken the fact back under its old name.

use anyhow::Result;
use doss_engine::compare::Comparison;
use doss_engine::vault::records::{self, Move};
use doss_gate::topic::Topic;
use jiff::Timestamp;

use super::merge::Judge;
use crate::edit::merge::moves::{BASE, OURS};
use crate::edit::relocate::rebased;
use crate::git::repo;
use crate::sync::merging::Merged;

impl Judge<'_> {
    pub(super) fn late_grants(&self, side: usize, merged: &mut Merged) -> Result<()> {
        let (other, now) = (self.sides[1 - side], Timestamp::now());
        if other.hash == self.base.hash || self.sides[side].hash == self.base.hash {
            return Ok(());
        }
        let mut moves = records::read::<Move>(&self.repo.root, Move::KIND)?;
        if moves.is_empty() {
            return Ok(());
        }
        moves.sort();
        let moves = moves.iter().map(|it| [&it.from, &it.topic].map(|path| Topic::of_file(path)));
        let moves = Vec::from_iter(moves);
        let taken = Comparison::new(other, self.base, now);
        let given = Comparison::new(other, self.results[side], now);
        for path in self.repo.changes(None, self.trees[BASE])?.into_keys() {
            let Some(topic) = repo::fact_path(&path).map(Topic::of_file) else { continue };
            let (mut name, mut was_taken) = (topic.clone(), false);
            for [from, to] in moves.iter().rev() {
                if name.is_within(to) {
                    name = rebased(&name, to, from);
                    was_taken |= taken.gains(&name, &name).next().is_some();
                }
            }
            if was_taken
                && given.gains(&topic, &topic).next().is_some()
                && let version @ Some(_) = repo::version_in(self.trees[OURS + side], &path)
            {
                merged.holds.extend(self.as_seen(&[1 - side], [&path; 2], &path, version));
            }
        }
        Ok(())
    }
}
