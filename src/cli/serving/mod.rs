//! The commands that serve views, and those that manage what serves.

pub mod context;
#[cfg(target_os = "linux")]
pub mod fstab;
pub mod mcp;
pub mod model;
pub mod mount;
#[cfg(target_os = "linux")]
pub mod mounts;
pub mod owner_log;
#[cfg(target_os = "linux")]
pub mod restart;
pub mod run;
pub mod serve;
pub mod syncing;
pub mod token;
#[cfg(target_os = "linux")]
pub mod unmount;
pub mod view;
