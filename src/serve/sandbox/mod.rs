//! `doss run`: a command in a bubblewrap sandbox that holds a live view and the granted folders.
//!
//! Three mount namespaces lie one inside the other. The first is this process's, and holds the
//! FUSE mount. The second belongs to the thread that starts bubblewrap: later mounts do not reach
//! it, and the secrets are covered in it. The third is the sandbox. None outlives its processes,
//! and the sandbox dies with doss, so there is never anything to clean up.
//!
//! No thread of doss may look into the view: it could wait for itself while doss is being killed.

mod bubblewrap;
mod environment;
mod filter;
mod folders;
mod init;
mod layout;
mod lease;
mod mounts;
mod namespace;
mod probe;
mod pty;
mod secrets;
mod session;
mod stage;
mod supervise;
mod trail;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Context, Result};

pub use lease::SEALED_GRACE;
pub use probe::probe;
pub use session::{Request, run};

/// Where the view is inside.
const VIEW: &str = "/doss";

/// Why a run is over.
#[derive(Debug)]
pub enum Ending {
    /// As bubblewrap ended, which is with the command's code, or 128 and its signal.
    Exited(ExitStatus),
    Expired,
    GrantsShrank,
    StayedSealed,
    /// Something new took the place of this hidden path.
    Exposed(PathBuf),
}

/// Does the work of a helper if doss was started as one, which it tells by its own name.
pub fn helper(mut words: impl Iterator<Item = OsString>) -> Option<Result<ExitCode>> {
    match words.next()?.to_str()? {
        init::PATH => Some(init::main(words)),
        probe::NAME => Some(probe::main()),
        _ => None,
    }
}

/// In a user namespace `fusermount3` has no privilege, so it cannot open the device for us.
fn check_fuse_device() -> Result<()> {
    let opened = std::fs::File::options().read(true).write(true).open("/dev/fuse");
    opened.map(drop).context(
        "cannot make a sandbox: /dev/fuse must exist and be open to this user (mode 0666 is usual)",
    )
}
