//! The front ends: a view as a FUSE tree, and over MCP and HTTP.
//!
//! They know of a vault only what `doss-session` names, and the compiler holds them to that.
//! A front end can read through a session, which records the read:
//!
//! ```
//! fn send(session: doss_session::Session) -> Option<doss_session::Audited> {
//!     session.read("work/role.md", 0).ok()?
//! }
//! fn members(roster: doss_session::Roster) -> Option<doss_session::Members> {
//!     roster.try_members().ok()?
//! }
//! ```
//!
//! It cannot read the vault or a fact:
//!
//! ```compile_fail,E0432
//! use doss_engine::vault::Vault;
//! ```
//!
//! ```compile_fail,E0432
//! use doss_gate::fact::Fact;
//! ```
//!
//! ```compile_fail,E0616
//! fn vault(session: doss_session::Session) {
//!     let _ = session.shared;
//! }
//! ```
//!
//! It cannot see the policy, or the names that the policy alone would let through:
//!
//! ```compile_fail,E0616
//! fn policy(members: doss_session::Members) {
//!     let _ = members.0;
//! }
//! ```
//!
//! ```compile_fail,E0624
//! fn names(session: doss_session::Session) {
//!     let _ = session.granted();
//! }
//! ```
//!
//! It cannot get text without a record, neither as search does nor by making itself a preview:
//!
//! ```compile_fail,E0624
//! fn send(session: doss_session::Session) {
//!     let _ = session.peek("work/role.md");
//! }
//! ```
//!
//! ```compile_fail,E0599
//! fn unrecorded(roster: doss_session::Roster) {
//!     let _ = roster.preview();
//! }
//! ```
//!
//! ```compile_fail,E0599
//! fn guess(offer: doss_session::Offer) -> bool {
//!     offer.redeem_from_end(b"Toronto\n").is_some()
//! }
//! ```
//!
//! The owner's preview can read too:
//!
//! ```
//! fn look(preview: doss_session::Session<doss_session::Preview>) -> Option<usize> {
//!     Some(preview.read("work/role.md", 0).ok()??.text().len())
//! }
//! ```
//!
//! But its text does not pass for recorded text, nor it for the session that MCP and HTTP take:
//!
//! ```compile_fail,E0308
//! fn send(preview: doss_session::Session<doss_session::Preview>) -> Option<doss_session::Audited> {
//!     preview.read("work/role.md", 0).ok()?
//! }
//! ```
//!
//! ```compile_fail,E0308
//! fn serve(preview: doss_session::Session<doss_session::Preview>) -> doss_session::Session {
//!     preview
//! }
//! ```

#![forbid(unsafe_code)]

#[cfg(target_os = "linux")]
pub mod fuse;
pub mod http;
pub mod mcp;
pub mod signals;
