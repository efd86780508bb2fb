//! The owner's own agents: the rules they read, their wiring to the vault, and what they are told.

pub mod claude_hooks;
pub mod post_edit;
pub mod rule_files;
mod section;
pub mod stale;
pub mod tidy;
mod user_file;
#[cfg(target_os = "linux")]
pub mod watch_limits;
pub mod wiring;
