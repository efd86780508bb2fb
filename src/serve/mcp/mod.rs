//! One requester's view over the Model Context Protocol. `stdio` serves it on standard input and
//! output, and `serve::http` over HTTP.
//!
//! A handler holds a [`Session`] and nothing else of the vault, and all text leaves by its audited
//! read.

mod handler;
pub mod message;
pub mod pages;
mod resources;
pub mod stdio;
mod subscriptions;
pub mod tools;

use doss_session::Session;
use doss_session::view::ViewState;
pub use handler::{Handler, Workers};
/// For a server of other tools over [`stdio`].
pub use rmcp;
pub use subscriptions::Subscriptions;

/// The most streams of notifications that one requester may have open.
pub const MAX_STREAMS: usize = 32;
/// All that a requester is told when a read cannot be recorded.
const UNAVAILABLE: &str = "the memory is unavailable at the moment";

fn state(view: &Session) -> ViewState {
    if view.grants().is_some() { ViewState::Open } else { ViewState::Sealed }
}
