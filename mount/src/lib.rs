//! A read-only, changing tree served over FUSE, with the kernel's caches on.
//!
//! Implement [`Tree`], call [`mount`], and call [`Waker::wake`] after each change. Every open,
//! listing and lookup of a new name asks the tree, so it is never stale. What the kernel answers
//! from its caches (`stat` of a known name, reads of an open file) follows within milliseconds.
//!
//! For a mount that outlives a crash, let one process hold a [`Connection`], and lend it to one
//! [`Server`] process after another.
//!
//! Empty on systems other than Linux.
#![cfg(target_os = "linux")]

mod activity;
mod connection;
mod filesystem;
mod handshake;
mod inodes;
mod kernel;
mod linger;
mod open_files;
mod operations;
mod rewinds;
mod server;
mod session;
mod state_log;
mod succession;
mod sys;
mod table;
mod tree;
mod upkeep;
mod waiting;

pub use connection::{Connection, Settings, Unanswered};
pub use server::Server;
pub use session::{Mounted, mount};
pub use table::MountPoint;
pub use tree::{Empty, Entry, Opened, Tree, Unsettled, Version, WaitFor};
pub use upkeep::Waker;
