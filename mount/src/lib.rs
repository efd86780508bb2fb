//! A read-only, changing tree served over FUSE, with the kernel's caches on.
//!
//! Implement [`Tree`], call [`mount`], and call [`Waker::wake`] after each change. Every open,
//! listing and lookup of a new name asks the tree, so it is never stale. What the kernel answers
//! from its caches (`stat` of a known name, reads of an open file) follows within milliseconds.
//!
//! Empty on systems other than Linux.
#![cfg(target_os = "linux")]

mod filesystem;
mod inodes;
mod linger;
mod open_files;
mod operations;
mod rewinds;
mod session;
mod table;
mod tree;
mod upkeep;
mod waiting;

pub use session::{Mounted, Settings, mount};
pub use table::MountPoint;
pub use tree::{Entry, Opened, Patience, Tree, Unsettled, Version};
pub use upkeep::Waker;
