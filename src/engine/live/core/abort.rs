//! `git merge --abort` deletes its markers before it puts stashed edits back, so for a moment
//! nothing on disk shows that a revocation is missing. The order of its events does.

use std::time::Instant;

use doss_gate::diagnostic::{Code, Diagnostic};

use crate::vault::git::state::{AUTOSTASH, INDEX_LOCK, MERGE_HEAD};
use crate::vault::save::QUIET;
use crate::vault::watch::Change;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Abort {
    #[default]
    None,
    /// The stash's marker went. A merge that succeeds has applied the stash by then.
    StashDropped,
    /// The index was locked after that, which only an abort does before it ends the merge.
    Resetting,
    /// The merge has ended. The edits are back after the next checkout, or by this time.
    Restoring(Instant),
}

impl Abort {
    /// Takes in an event in the git folder. `ends_checkout` if it is the last of one.
    pub fn note(&mut self, name: &str, change: Change, ends_checkout: bool, now: Instant) {
        *self = match (*self, name) {
            (_, AUTOSTASH) if change.is_removal() => Self::StashDropped,
            (Self::StashDropped, INDEX_LOCK) => Self::Resetting,
            (Self::Resetting, MERGE_HEAD) if change.is_removal() => Self::Restoring(now + QUIET),
            (Self::Restoring(_), INDEX_LOCK) if ends_checkout => Self::None,
            (_, MERGE_HEAD) => Self::None,
            (state, _) => state,
        };
    }

    /// The cause of a seal, and when it ends at the latest.
    pub fn cause(self, now: Instant) -> Option<(Diagnostic, Instant)> {
        let Self::Restoring(until) = self else { return None };
        let cause = || Diagnostic::new(".git", Code::Unsettled, "git is restoring stashed edits");
        (now < until).then(|| (cause(), until))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seals_after(removed: &[&str]) -> bool {
        let (mut abort, now) = (Abort::None, Instant::now());
        removed.iter().for_each(|name| abort.note(name, Change::Removed, true, now));
        assert!(abort.cause(now + QUIET).is_none());
        abort.cause(now).is_some()
    }

    #[test]
    fn only_an_abort_with_a_stash_seals_and_only_until_the_next_checkout() {
        assert!(seals_after(&[AUTOSTASH, INDEX_LOCK, MERGE_HEAD]));
        assert!(!seals_after(&[AUTOSTASH, INDEX_LOCK, MERGE_HEAD, INDEX_LOCK]));
        assert!(!seals_after(&[INDEX_LOCK, AUTOSTASH, MERGE_HEAD]));
        assert!(!seals_after(&[INDEX_LOCK, MERGE_HEAD]));
    }

    #[test]
    fn a_marker_that_comes_is_no_step_of_an_abort() {
        for comes in [AUTOSTASH, MERGE_HEAD] {
            let (mut abort, now) = (Abort::None, Instant::now());
            for name in [AUTOSTASH, INDEX_LOCK, MERGE_HEAD] {
                let change = if name == comes { Change::Created } else { Change::Removed };
                abort.note(name, change, false, now);
            }
            assert!(abort.cause(now).is_none(), "{comes}");
        }
    }
}
