//! What the owner does with a vault: changes to its rules, imports and reports.

pub mod assistant;
pub mod import;
pub mod mcp;
pub mod policy_update;
pub mod readers;
pub mod reports;
pub mod review;
pub mod typed;
pub mod uninstall;
pub mod update;
