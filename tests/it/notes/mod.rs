//! Notes that other apps wrote: importing them, and the slips that are caught in them.

mod attachments;
mod false_holds;
mod import;
mod import_again;
mod import_moves;
mod mounted;
mod moves;
mod properties;
mod slips;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};

use rustix::pty::{self, OpenptFlags};

use crate::support::{PEDRO, Scratch, files_in};

/// The facts that a view made now gives Pedro.
#[track_caller]
fn served(scratch: &Scratch) -> BTreeMap<String, String> {
    scratch.doss(&["view", "--for", PEDRO, "--out", "out"]).succeeds();
    files_in(&scratch.path("out/self"))
}

/// What a command shows on a terminal at which `keys` are typed.
pub fn on_terminal(scratch: &Scratch, args: &[&str], keys: &str) -> String {
    let mut screen = File::from(pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
    pty::grantpt(&screen).and_then(|()| pty::unlockpt(&screen)).unwrap();
    let name = pty::ptsname(&screen, Vec::new()).unwrap().into_string().unwrap();
    let end = || File::options().read(true).write(true).open(&name).unwrap();
    let mut child = scratch.command(args).stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
    screen.write_all(keys.as_bytes()).unwrap();
    let mut shown = Vec::new();
    // The read ends with an error once the command has closed its end.
    let _ = screen.read_to_end(&mut shown);
    child.wait().unwrap();
    String::from_utf8(shown).unwrap()
}
