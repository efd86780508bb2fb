//! What this device commits and pushes.

pub mod commit;
pub mod faults;
pub mod hold;
pub mod idle;
pub mod ledgers;
pub mod narrowing;
pub mod push;
pub mod requests;
pub mod select;
