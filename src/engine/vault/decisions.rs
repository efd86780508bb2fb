//! What the owner approved or rejected, on any device.

use std::collections::HashMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::folder::Folder;
use super::records;

pub const KIND: &str = "decisions";

/// A rejection wins when two devices decide differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Choice {
    Approved,
    Rejected,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Decision {
    pub id: String,
    /// The fact that it is about, so that it is erased with that.
    pub topic: String,
    pub choice: Choice,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Decisions(HashMap<String, Choice>);

pub fn add(root: &Folder, decisions: &[Decision]) -> Result<()> {
    records::add(root, KIND, decisions)
}

impl Decisions {
    pub fn read(root: &Folder) -> Result<Self> {
        Ok(Self::from_iter(records::read(root, KIND)?))
    }

    pub fn get(&self, id: &str) -> Option<Choice> {
        self.0.get(id).copied()
    }
}

impl FromIterator<Decision> for Decisions {
    fn from_iter<I: IntoIterator<Item = Decision>>(decisions: I) -> Self {
        let mut choices = HashMap::new();
        for Decision { id, choice, .. } in decisions {
            let known = choices.entry(id).or_insert(choice);
            *known = choice.max(*known);
        }
        Self(choices)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rejection_wins_over_an_approval_in_either_order() {
        let of = |choice| Decision { id: "a".into(), topic: "pay".into(), choice };
        for choices in [[Choice::Approved, Choice::Rejected], [Choice::Rejected, Choice::Approved]]
        {
            let decisions = Decisions::from_iter(choices.map(of));
            assert_eq!((decisions.get("a"), decisions.get("b")), (Some(Choice::Rejected), None));
        }
    }
}
