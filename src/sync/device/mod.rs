//! How a device joins a vault and leaves it.

pub mod formats;
pub mod membership;
pub mod overview;
pub mod prior_files;
pub mod receipts;
pub mod retire;
pub mod rule_files;
pub mod setup;
pub mod this_device;
pub mod unsynced;
