//! The remote: its address, its keys, and the calls to it. Nothing here merges or commits.

pub mod address;
pub mod clone;
pub mod encrypted;
pub mod github;
pub mod keys;
pub mod mirrors;
pub mod network;
pub mod receipts;
pub mod ssh;
pub mod visibility;
