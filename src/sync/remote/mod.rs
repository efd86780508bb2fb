//! The remote: its address, its keys, and the calls to it.

pub mod address;
pub mod github;
pub mod key_restore;
pub mod keys;
pub mod network;
pub mod ssh;
pub mod turns;
pub mod visibility;
