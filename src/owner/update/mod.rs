//! The owner's changes to the policy: what each does, whom it affects, and how it is sent.

pub mod change;
pub mod delivery;
mod move_record;
pub mod outcome;
pub mod relocation;
