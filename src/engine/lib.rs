//! Reads and watches a vault, puts each question to the gate, and records what leaves.
//!
//! [`vault`] is the disk, [`live`] keeps up with it and makes sessions, and [`search`] ranks what a
//! session may read. The rest of this crate is for the owner's side; a front end sees only what
//! `doss-session` names.

// What only mounts call has no caller on other systems.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

pub mod compare;
pub mod dirs;
pub mod live;
pub mod progress;
pub mod random;
pub mod search;
mod sys;
pub mod vault;
pub mod view;

#[cfg(test)]
#[path = "../gate/policy/random_policy.rs"]
mod random_policy;
