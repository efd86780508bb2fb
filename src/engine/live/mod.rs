//! The current view of each requester, and the audited read.
//!
//! An [`Engine`] owns the [`core`] and the threads that drive it. The owner's commands get an
//! [`Owner`], which sees diagnostics. A front end gets a [`Session`] and nothing else.
//!
//! # Lock order
//!
//! The core, then a session's manifest cache or a follower's changed paths. The journal's locks,
//! the listeners and each signal are taken with none of these held. Under the core's lock nothing
//! waits for a save, another lock's holder or a listener, and slow work is done in short steps or as
//! jobs. Two passes over every name are not: the search for moved facts, and a question about a whole
//! view, such as its manifest.

mod alarm;
mod audit;
mod core;
mod disk;
mod engine;
mod manifest;
mod owner;
mod problem_log;
mod report;
mod roster;
mod session;
mod shared;
mod signal;
#[cfg(test)]
mod tests;
mod threads;

pub use audit::{Audited, Mode, Preview, Previewed, Recorded};
pub use engine::Engine;
pub use owner::Owner;
pub use report::{Report, Viewers};
pub use roster::{Members, Roster};
pub(crate) use session::Granted;
pub use session::Session;
pub use shared::{Listening, TIMEOUT};

pub(crate) use self::core::Clearance;
pub use self::core::{Changes, Found, Pending, WaitFor};
