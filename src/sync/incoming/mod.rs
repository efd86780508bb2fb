//! How the changes of other devices are merged and put on disk.

pub mod apply;
pub mod conflict_copy;
pub mod merge;
pub mod pull;
pub mod rewrite;
pub mod stage;
