//! What the owner does with a vault: changes to its rules, imports and reports.

pub mod assistant;
pub mod import;
pub mod reports;
pub mod review;
pub mod uninstall;
pub mod update;
