//! The owner's own assistant: it recalls from the whole vault, and writes to it with care.
//!
//! None of this is reachable from a requester's view, and none of it approves anything. A write
//! that someone else could read becomes a proposal, which only `doss review` saves.

pub mod checkpoints;
pub mod compose;
pub mod name;
pub mod note;
pub mod proposals;
pub mod recall;
pub mod write;
