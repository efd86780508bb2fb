//! Who may receive what. Nothing here does I/O.
//!
//! Private text enters through [`fact::Fact`] and leaves only as a [`gate::Disclosed`].

pub mod access;
pub mod catalog;
pub mod diagnostic;
mod escape;
pub mod fact;
mod fence;
mod frontmatter;
pub mod gate;
pub mod lint;
pub mod names;
pub mod policy;
pub mod portable;
pub mod requester;
mod rule_file;
pub mod text;
pub mod topic;
pub mod view;
pub mod yaml;

#[cfg(test)]
mod properties;
