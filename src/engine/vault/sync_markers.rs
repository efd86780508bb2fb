//! Marker files by which `sync` keeps every view of the vault from serving. They outlive a crash.

use std::io;

use doss_gate::diagnostic::{Code, Diagnostic};
use rustix::fs::OFlags;

use super::folder::{Failure, Folder};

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

/// Seals every view until a sync succeeds. On a full disk the marker is left empty.
pub fn block(root: &Folder, cause: &str) -> io::Result<()> {
    root.replace(BLOCKED, format!("{cause}\n").as_bytes())
        .or_else(|_| Ok(root.open(BLOCKED, OFlags::WRONLY | OFlags::CREATE).map(drop)?))
}

pub fn blocked(root: &Folder) -> Option<Diagnostic> {
    let cause = match root.read(BLOCKED, 4096) {
        Err(Failure::Missing) => return None,
        Err(failure) => return Some(failure.diagnostic(BLOCKED)),
        Ok(contents) => String::from_utf8_lossy(&contents.bytes).trim().to_owned(),
    };
    let cause = if cause.is_empty() { "the disk may be full" } else { &cause };
    let message = format!("a change from another device could not be applied: {cause}");
    Some(Diagnostic::new(BLOCKED, Code::Sync, message).hint("mend it, then run `doss sync`"))
}
