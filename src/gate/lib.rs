//! Who may receive what. This crate alone decides that, with no I/O, clock or `unsafe`: bytes and
//! the time are arguments, and `clippy.toml` refuses the calls that would fetch them.
//!
//! Private text enters through [`fact::Fact`], and leaves for a requester only as a
//! [`decision::Disclosed`].

#![forbid(unsafe_code)]

// Other crates' tests include `random_policy.rs`, so it names this crate as they do.
#[cfg(test)]
extern crate self as doss_gate;

pub mod catalog;
pub mod decision;
pub mod diagnostic;
mod escape;
pub mod fact;
pub mod holds;
pub mod keys;
pub mod names;
pub mod policy;
pub mod requester;
mod rulings;
pub mod text;
pub mod topic;
pub mod yaml;

#[cfg(test)]
mod lookups;
#[cfg(test)]
mod messages;
#[cfg(test)]
mod properties;
#[cfg(test)]
mod refusals;
