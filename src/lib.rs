//! `doss`: serves each requester a live, filtered, audited view of a personal memory vault.
//!
//! Imports run one way: `cli → serve, review → live → vault → disclosure`, and
//! `cli → sync → agents → vault`.

// What only mounts and sandboxes call has no caller on other systems.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

#[macro_use]
mod terminal;

mod agents;
mod amend;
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

/// The `doss` command. It is public only so that the binary can call it.
#[doc(hidden)]
pub use cli::main;
