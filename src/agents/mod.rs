//! The owner's own agents: the rules they read, their wiring to the vault, and what they are told.

pub mod claude_hooks;
pub mod rule_files;
mod section;
mod user_file;
pub mod wiring;
