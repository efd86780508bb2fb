//! What this device commits and pushes.

pub mod ahead;
pub mod commit;
pub mod faults;
pub mod hold;
pub mod idle;
pub mod ledgers;
mod pre_commit;
pub mod push;
pub mod requests;
pub mod select;
mod squash;
mod turns;
