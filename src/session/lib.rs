//! All of doss that a front end may name.
//!
//! `doss-serve` depends on this crate and on no other of ours but the mount, and Rust lets no crate
//! name its dependencies' dependencies. So nothing here may lead to a vault, a policy, a fact, a
//! diagnostic, or text that was not recorded.

pub use doss_engine::live::{
    Audited, Changes, Found, Listening, Members, Mode, Pending, Preview, Roster, Session, WaitFor,
};
pub use doss_engine::random;
pub use doss_engine::vault::FACTS;
pub use doss_gate::catalog::prefix as folder_prefix;
pub use doss_gate::decision::Offer;
pub use doss_gate::names::is_attachment;
pub use doss_gate::policy::Level;
pub use doss_gate::requester::{Requester, Room};
pub use doss_gate::text::{printable, sha256_hex};
pub use doss_gate::topic::Topic;

/// Leaving a request for the owner.
pub mod requests {
    pub use doss_engine::vault::requests::{Inbox, MAX_NEED_CHARS, Refusal};
}

/// Recorded reads by topic and by query.
pub mod search {
    pub use doss_engine::search::{
        DEFAULT_LIMIT, MAX_LIMIT, NOTICE, Query, Searcher, read, read_topic,
    };
}

/// Whom a token speaks for, and the steps by which OAuth gives one.
pub mod tokens {
    pub use doss_engine::vault::tokens::{Client, Holder, Issued, Token, Tokens};
}

/// The files beside `self/`.
pub mod view {
    pub use doss_engine::view::{ACCESS, MANIFEST, README, README_NAME, ViewState};
}
