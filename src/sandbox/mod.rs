//! `doss run`: a command in a bubblewrap sandbox that holds a live view and the granted folders.
//!
//! Three mount namespaces lie one inside the other. The first is this process's, and holds the
//! FUSE mount. The second belongs to the thread that starts bubblewrap: later mounts do not reach
//! it, and the secrets are masked in it. The third is the sandbox. None outlives its processes,
//! and the sandbox dies with doss, so there is never anything to clean up.
//!
//! No thread of doss may look into the view: it could wait for itself while doss is being killed.

mod advice;
mod bubblewrap;
mod command;
mod egress;
mod environment;
mod folders;
mod grant_monitor;
mod init;
mod launch;
mod layout;
mod mounts;
mod namespace;
mod package;
mod probe;
mod pty;
mod realpath;
mod seccomp;
mod secrets;
mod session;
mod stage;
mod supervise;
mod unix_sockets;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Context, Result};
use doss_gate::text::printable;

pub use egress::Egress;
pub use grant_monitor::SEALED_GRACE;
pub use launch::{Network, RunRequest};
pub use probe::probe;
pub use session::run;

/// Where the view is inside.
const VIEW: &str = "/doss";

/// Why a run is over.
#[derive(Debug)]
pub enum Ending {
    /// bubblewrap's status: the command's exit code, or 128 plus the signal that killed it.
    Exited(ExitStatus),
    Expired,
    GrantsShrank,
    StayedSealed,
    /// This hidden path was replaced, and the replacement is not masked.
    Exposed(PathBuf),
}

/// Messages for the owner. They share a stream with the command, which may be able to read it
/// back, so they hold nothing that the requester may not know: no topic, group or diagnostic.
#[derive(Clone, Copy)]
pub struct Log {
    pub warn: fn(&str),
    pub note: fn(&str),
}

/// Runs the sandbox's init or the probe, if `argv[0]` names one of them.
pub fn helper(mut words: impl Iterator<Item = OsString>) -> Option<Result<ExitCode>> {
    match words.next()?.to_str()? {
        init::PATH => Some(init::main(words)),
        probe::NAME => Some(probe::main()),
        _ => None,
    }
}

/// `text` as one word of a shell command that the owner can paste.
fn shell_word(text: &str) -> String {
    let text = printable(text);
    shlex::try_quote(&text).map_or_else(|_| text.to_string(), Into::into)
}

/// In a user namespace `fusermount3` has no privilege, so it cannot open the device for us.
fn check_fuse_device() -> Result<()> {
    let opened = std::fs::File::options().read(true).write(true).open("/dev/fuse");
    opened.map(drop).context(
        "cannot make a sandbox: /dev/fuse must exist and be open to this user (mode 0666 is usual)",
    )
}
