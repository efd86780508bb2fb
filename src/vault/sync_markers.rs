//! Marker files by which `sync` keeps every view of the vault from serving. They outlive a crash.

use super::folder::{Failure, Folder};
use crate::disclosure::diagnostic::{Code, Diagnostic};

/// Exists while `sync` changes the work tree. Readers wait, and are sealed out if it stays.
pub const APPLYING: &str = "local/sync.applying";
/// Exists while a fetched policy or deactivation cannot be applied. Its text is the cause.
pub const BLOCKED: &str = "local/sync.blocked";

pub fn applying(root: &Folder) -> Option<Diagnostic> {
    root.stat(APPLYING).ok().map(|_| {
        Diagnostic::new(APPLYING, Code::Unsettled, "a sync is changing the vault")
            .hint("if it was interrupted, run `doss sync` again")
    })
}

pub fn blocked(root: &Folder) -> Option<Diagnostic> {
    let cause = match root.read(BLOCKED, 4096) {
        Err(Failure::Missing) => return None,
        Err(failure) => return Some(failure.diagnostic(BLOCKED)),
        Ok(contents) => String::from_utf8_lossy(&contents.bytes).trim().to_owned(),
    };
    let message = format!("a change from another device could not be applied: {cause}");
    Some(Diagnostic::new(BLOCKED, Code::Sync, message).hint("mend it, then run `doss sync`"))
}
