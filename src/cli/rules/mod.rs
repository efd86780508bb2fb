//! The commands that change who gets what.

pub mod grant;
pub mod group;
pub mod mv;
pub mod requests;
pub mod revoke;
pub mod tag;
pub mod unset;
pub mod update;
