//! The ways out of a vault.

pub mod export;
#[cfg(target_os = "linux")]
pub mod fuse;
pub mod http;
pub mod mcp;
#[cfg(target_os = "linux")]
pub mod sandbox;
pub mod search;
#[cfg(target_os = "linux")]
pub mod service;
mod signals;
