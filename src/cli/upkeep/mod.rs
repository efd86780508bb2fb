//! The commands that make and fill a vault, and tie it to devices and agents.

pub mod connect;
pub mod deactivate;
pub mod devices;
pub mod doctor;
pub mod forget;
pub mod hook;
pub mod import;
pub mod init;
pub mod remote;
pub mod sync;
pub mod uninstall;
