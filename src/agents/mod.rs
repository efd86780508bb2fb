//! The owner's own agents: the rules they read, their wiring to the vault, and what they are told.

mod claude_hooks;
mod connect_list;
pub mod edited;
pub mod hook_event;
pub mod locations;
mod mcp_settings;
mod openclaw;
pub mod owner_messages;
pub mod post_edit;
mod section;
pub mod stop_hook;
mod user_file;
#[cfg(target_os = "linux")]
pub mod watch_limits;
pub mod wiring;
