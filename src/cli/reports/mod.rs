//! The commands that tell the owner how things stand.

pub mod check;
pub mod diff;
pub mod explain;
pub mod history;
pub mod log;
pub mod overview;
pub mod tidy;
