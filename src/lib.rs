//! Serves each person a live, filtered, audited view of a personal memory vault.
//!
//! Open an [`Engine`] on a vault, and give the code that talks to a requester a [`Session`]:
//!
//! ```no_run
//! # fn main() -> Result<(), doss::Error> {
//! let engine = doss::Engine::open("/home/ana/.doss")?;
//! let session = engine.session("kordi:pedro")?;
//! for fact in session.search("booking a dinner", 3)? {
//!     println!("{}: {}", fact.topic, fact.text);
//! }
//! # engine.close()
//! # }
//! ```

// What only mounts and sandboxes call has no caller on other systems.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

#[macro_use]
mod terminal;

mod agents;
mod api;
mod cli;
#[cfg(target_os = "linux")]
mod daemon;
mod doctor;
mod edit;
mod export;
mod git;
mod keys;
mod net;
mod owner;
mod packages;
#[cfg(target_os = "linux")]
mod sandbox;
mod sync;
#[cfg(target_os = "linux")]
mod sys;
mod ui;
mod when;

#[cfg(test)]
#[path = "gate/policy/random_policy.rs"]
mod random_policy;

pub use api::{Engine, Entry, Error, Fact, Level, Session, Subscription};
/// The `doss` command. It is public only so that the binary can call it.
#[doc(hidden)]
pub use cli::main;
