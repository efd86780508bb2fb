//! Keeps G7: no tree that a sync commits or puts on disk shows a text to anyone whom the owner did
//! not mean to see it.
//!
//! Each text is judged by the policy that stood beside it when the owner last had it. If it would
//! gain, a commit leaves the widening behind, and a merge holds the fact.

mod commit;
mod copies;
mod displaced;
mod holds;
mod merge;
mod merged_policy;
mod released;
mod rough;
mod texts;

pub use commit::before_commit;
pub use displaced::after_displacing;
pub use holds::{from_everyone, keep_holds, know_rules, record, uncommitted_holds};
pub use merge::after_merge;
pub use texts::undoes_redaction;
