//! Who may receive what. Nothing here does I/O.
//!
//! Private text enters through [`fact::Fact`] and leaves only as a [`gate::Disclosed`].

pub mod access;
mod body;
pub mod catalog;
mod comments;
pub mod compare;
pub mod copies;
pub mod diagnostic;
mod displaced;
pub mod edit;
mod escape;
pub mod exposure;
pub mod fact;
mod fence;
pub mod frontmatter;
pub mod gate;
mod hiding;
pub mod keys;
pub mod links;
pub mod lint;
mod markdown;
pub mod member;
mod membership;
pub mod merged_policy;
pub mod moved;
pub mod names;
pub mod owners_copy;
pub mod policy;
pub mod portable;
pub mod reading;
pub mod requester;
mod rule_file;
pub mod similarity;
pub mod suggest;
pub mod terms;
pub mod text;
pub mod topic;
pub mod view;
pub mod withheld_mark;
pub mod yaml;
mod yaml_depth;
mod yaml_flat;

#[cfg(test)]
mod notes_tests;
#[cfg(test)]
mod properties;
#[cfg(test)]
pub mod random_policy;
