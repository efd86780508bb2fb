//! How the changes of other devices are merged and put on disk.

pub mod apply;
pub mod conflict_copy;
pub mod likeness;
pub mod merge;
pub mod moves;
mod packages;
mod policy;
pub mod pull;
pub mod renames;
pub mod resolve;
pub mod rewrite;
pub mod stage;
