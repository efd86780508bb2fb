//! Who may receive what. Nothing here does I/O.
//!
//! Private text enters through [`fact::Fact`] and leaves only as a [`gate::Disclosed`].

pub mod access;
pub mod catalog;
#[allow(dead_code)]
pub mod compare;
pub mod copies;
pub mod diagnostic;
mod escape;
pub mod fact;
mod fence;
mod frontmatter;
#[allow(dead_code)]
pub mod gate;
pub mod lint;
pub mod member;
mod membership;
pub mod names;
#[allow(dead_code)]
pub mod policy;
pub mod portable;
pub mod requester;
mod rule_file;
#[allow(dead_code)]
pub mod terms;
pub mod text;
pub mod topic;
pub mod view;
pub mod yaml;
mod yaml_depth;

#[cfg(test)]
mod properties;
#[cfg(test)]
pub mod random_policy;
