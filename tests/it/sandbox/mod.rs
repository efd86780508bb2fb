//! `doss run`, on real bubblewrap.

/// Skips the test on a machine that cannot make a sandbox. It asks `bwrap`, never `doss`.
macro_rules! require_sandbox {
    () => {
        require!($crate::sandbox::has_bubblewrap(), "bubblewrap and user namespaces");
        require!($crate::support::mount::has_fuse(), "FUSE");
    };
}

/// The same, for a test that runs the system's `curl` and `python3` inside.
macro_rules! require_clients {
    () => {
        require_sandbox!();
        require!(std::path::Path::new("/usr/bin/curl").exists(), "curl");
        require!(std::path::Path::new($crate::sandbox::PYTHON).exists(), "python3");
    };
}

mod advice;
mod allowed_hosts;
mod api;
mod endings;
mod folders;
mod inference;
mod mock;
mod process;
mod programs;
mod secrets;
mod terminal;
mod unix_sockets;
mod walls;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::machine::Shell;
use crate::support::{PEDRO, Ran, Scratch, fact, run};

/// In every text that Pedro must not get.
const PRIVATE: &str = "zq-private";

const PYTHON: &str = "/usr/bin/python3";

pub fn has_bubblewrap() -> bool {
    let tried = Command::new("bwrap").args(["--unshare-user", "--bind", "/", "/", "true"]).output();
    tried.is_ok_and(|tried| tried.status.success())
}

/// A vault in which Pedro has one fact in full, one roughly and one not at all, and these folders.
fn owner(folders: &[&str]) -> Scratch {
    let scratch = Scratch::with_rules(&["coffee: full", "address: rough"]);
    scratch.write("self/coffee.md", "Flat white\n");
    scratch.write("self/address.md", fact("Lisbon", &format!("{PRIVATE} street")));
    scratch.write("self/salary.md", format!("{PRIVATE} salary\n"));
    scratch.write("notes/diary.md", format!("{PRIVATE} diary\n"));
    scratch.grant(folders);
    scratch
}

impl Scratch {
    /// Pedro's `folder: level` rules.
    fn grant(&self, folders: &[&str]) {
        let rules: String = folders.iter().map(|rule| format!("    {rule}\n")).collect();
        self.write("local/access.yaml", format!("grants:\n  friends:\n{rules}"));
    }

    /// Writes a file in the home, making its folders.
    fn put(&self, path: &str, text: &str) -> PathBuf {
        let path = self.home.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn sandboxed(&self, flags: &[&str], command: &[&str]) -> Command {
        self.command(&[&["run", "--for", PEDRO], flags, &["--"], command].concat())
    }

    #[track_caller]
    fn run_script(&self, flags: &[&str], script: &str) -> Ran {
        run(&mut self.sandboxed(flags, &["sh", "-c", script]))
    }

    #[track_caller]
    fn sandbox(&self, flags: &[&str]) -> Shell {
        Shell::start(&mut self.sandboxed(flags, &["sh"]))
    }
}

/// The lines with `pattern` in all that the shell can read, short of the system's own programs.
#[track_caller]
fn search(shell: &mut Shell, pattern: &str) -> String {
    // Split, so that the search does not find its own command line.
    let pattern = format!("{}[{}]", &pattern[..pattern.len() - 1], &pattern[pattern.len() - 1..]);
    shell.says(&format!(
        "find -L / /proc/[0-9]*/root/$HOME /proc/[0-9]*/environ /proc/[0-9]*/cmdline \
           \\( -samefile /usr -o -samefile /proc -o -path '/dev/fd' -o -path '/dev/std*' \
              -o -path /dev/core -o -path '/lib*' -o -path '/*bin' -o -path '/etc/*/*' \\) -prune \
           -o -type f -exec grep -as '{pattern}' {{}} + 2>/dev/null; true"
    ))
}
