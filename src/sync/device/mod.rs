//! What the owner does with a device or a remote as a whole: set up, encrypt, deactivate, retire.

pub mod deactivation;
pub mod key_restore;
pub mod migration;
pub mod overview;
pub mod prior_files;
pub mod retire;
pub mod rule_files;
pub mod setup;
pub mod unsynced;
