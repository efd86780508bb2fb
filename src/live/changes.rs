//! Which parts of `self/` may look different, for whoever keeps something derived from it.

use std::collections::BTreeSet;

/// Past this many paths it is quicker to look at everything.
const MAX_PATHS: usize = 20_000;

/// Paths in `self/`, each standing for all that lies below it too. `""` is everything.
#[derive(Default)]
pub struct Changes(BTreeSet<Box<str>>);

impl Changes {
    pub fn add(&mut self, path: &str) {
        if path.is_empty() || self.0.len() >= MAX_PATHS {
            self.0 = ["".into()].into();
        } else if !self.0.contains("") {
            self.0.insert(path.into());
        }
    }

    pub fn take(&mut self) -> BTreeSet<Box<str>> {
        std::mem::take(&mut self.0)
    }
}

#[derive(Default)]
pub struct ChangeLog {
    /// Grows with every change.
    pub generation: u64,
    pub for_front_end: Changes,
    pub for_owner: Changes,
}

impl ChangeLog {
    pub fn add(&mut self, path: &str) {
        self.generation += 1;
        self.for_front_end.add(path);
        self.for_owner.add(path);
    }
}

/// The parts of the vault that were looked at, or that changed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Parts {
    pub facts: bool,
    /// The policy and the access file.
    pub rules: bool,
    /// All else that can seal a view.
    pub rest: bool,
}

impl Parts {
    pub const ALL: Self = Self { facts: true, rules: true, rest: true };

    /// Whether what was just read from disk may belong to a later state than the rest of what is
    /// known: a secret saved after the policy was narrowed, say, judged by the policy from before.
    pub fn is_overtaken_by(self, changed: Self) -> bool {
        (self.facts && (changed.rules || changed.rest))
            || (self.rules && (changed.facts || changed.rest))
            || (self.rest && (changed.facts || changed.rules || changed.rest))
    }
}

impl std::ops::BitOr for Parts {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        let (facts, rules) = (self.facts | other.facts, self.rules | other.rules);
        Self { facts, rules, rest: self.rest | other.rest }
    }
}
