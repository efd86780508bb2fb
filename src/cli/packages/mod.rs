//! Facts for another person's vault, and from one.

pub mod receive;
pub mod share;
