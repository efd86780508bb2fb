//! What the next commit takes, and what it leaves behind.

use std::collections::{BTreeMap, BTreeSet};

use doss_gate::diagnostic::Diagnostic;

use crate::git::changed;
use crate::git::repo::{self, Changes};

#[derive(Default)]
pub struct Selection {
    pub changes: Changes,
    /// Paths that will still differ from the commit.
    pub left: BTreeSet<Vec<u8>>,
    /// Faults that `check` does not know of.
    pub faults: Vec<Diagnostic>,
    pub warnings: Vec<String>,
    /// Every hold on the facts of the resulting commit is on record in it.
    pub is_judged: bool,
}

impl Selection {
    pub fn leave_skipped(&mut self, skipped: Vec<changed::Skipped>) {
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for changed::Skipped { path, reason } in skipped {
            by_reason.entry(reason).or_default().push(path.clone());
            self.left.insert(path);
        }
        let describe = |(reason, paths)| format!("not synced: {} — {reason}", repo::listed(&paths));
        self.warnings.extend(by_reason.into_iter().map(describe));
    }

    /// The rule that hides a new fact may be in the part of the policy that is not committed.
    pub fn leave_facts(&mut self) -> Vec<Vec<u8>> {
        let waiting = self.changes.extract_if(.., |path, _| path.starts_with(b"self/"));
        let waiting = Vec::from_iter(waiting.map(|(path, _)| path));
        if !waiting.is_empty() {
            let count = waiting.len();
            let warning =
                format!("{count} changed fact(s) wait until policy.yaml can be committed");
            self.warnings.push(warning);
        }
        self.left.extend(waiting.iter().cloned());
        waiting
    }
}
