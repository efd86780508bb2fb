//! The ways out of a vault.

#[cfg(target_os = "linux")]
pub mod sandbox;
