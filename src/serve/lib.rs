//! The front ends: a view as a FUSE tree, and over MCP and HTTP.
//!
//! They know of a vault only what `doss-session` names.

#![forbid(unsafe_code)]

#[cfg(target_os = "linux")]
pub mod fuse;
pub mod http;
pub mod mcp;
pub mod signals;
