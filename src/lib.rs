//! Serves each requester a live, filtered, audited view of a personal memory vault.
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
mod amend;
mod api;
mod cli;
mod dirs;
mod disclosure;
mod doctor;
mod import;
mod live;
mod progress;
mod review;
mod serve;
mod sync;
mod sys;
mod uninstall;
mod vault;

pub use api::{Engine, Entry, Error, Fact, Level, Session, Subscription};
/// The `doss` command. It is public only so that the binary can call it.
#[doc(hidden)]
pub use cli::main;
/// Public only so that the tests on [`Fact`] can name it. Nothing returns or accepts one.
#[doc(hidden)]
pub use live::Unaudited;
