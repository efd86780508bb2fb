//! The parts of a merge: what moved, and what becomes of each file. Nothing here judges the
//! outcome, or touches the work tree.

pub mod likeness;
pub mod moves;
pub mod packages;
pub mod policy;
pub mod renames;
pub mod resolve;

use std::collections::BTreeMap;

use doss_gate::holds::Hold;
use git2::Tree;

use crate::edit::undecided::Undecided;
use crate::git::repo::{Changes, Version};

/// The common ancestor, ours and theirs. `None` is an empty tree.
pub type Trees<'t> = [Option<&'t Tree<'t>>; 3];

/// How the merge differs from our tree.
#[derive(Default)]
pub struct Merged {
    /// A file that conflicts is committed as they have it. Ours is in the merge's first parent.
    pub committed: Changes,
    /// What such a file holds on disk: both edits, which is a fault that withholds it.
    pub conflicts: BTreeMap<Vec<u8>, Version>,
    /// On the facts that it would expose. Their record is among the committed files.
    pub holds: Vec<Hold>,
    /// The edits of the policy that it set aside.
    pub undecided: Vec<Undecided>,
}

impl Merged {
    pub fn on_disk(&self) -> Changes {
        let conflicts = self.conflicts.iter().map(|(path, both)| (path.clone(), Some(*both)));
        self.committed.clone().into_iter().chain(conflicts).collect()
    }
}
