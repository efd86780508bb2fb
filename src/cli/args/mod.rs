//! Flags and values that several commands take.

pub mod audience;
pub mod go_flags;
pub mod values;

pub(super) use crate::when;
