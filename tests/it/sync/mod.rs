//! Several devices, each with a home of its own, over one bare repository.

mod backup;
mod conflicts;
mod devices;
mod encrypted;
#[cfg(target_os = "linux")]
mod following;
mod forget;
mod formats;
mod git_formats;
mod github;
mod github_mock;
#[cfg(target_os = "linux")]
mod holds_model;
mod hooks;
mod init;
mod interrupted;
mod ledgers;
#[cfg(target_os = "linux")]
mod model;
#[cfg(target_os = "linux")]
mod mounted;
mod narrowing;
mod notes;
mod policies;
mod removed_group;
mod requests;
mod rewritten;
mod saves;
mod sending;
mod stop_hook;
mod uninstall;
mod widening;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use crate::support::{self, Ran, Scratch, fact, policy, run};

const IDENTITY: [&str; 4] = ["--git-name", "Owner", "--git-email", "owner@example.org"];
const ADDRESS: &str = "self/profile/address.md";
const ROLE: &str = "self/work/role.md";
const RULES: [&str; 2] = ["profile: rough", "work: full"];
const REVOKED: [&str; 2] = ["profile: no", "work: full"];

/// Two devices in step.
struct Pair {
    laptop: Scratch,
    server: Scratch,
    remote: PathBuf,
}

impl Pair {
    fn new() -> Self {
        Self::of(Scratch::new(), Scratch::new())
    }

    fn of(laptop: Scratch, server: Scratch) -> Self {
        let remote = bare(&laptop);
        init(&laptop, &["--remote", remote.to_str().unwrap()]).succeeds();
        laptop.write("policy.yaml", policy(&RULES));
        laptop.write(ADDRESS, fact("Toronto", "SECRET street"));
        laptop.write(ROLE, "Engineer\n\nsince 2020\n\nin Toronto\n");
        sync(&laptop).succeeds();
        init(&server, &["--from", remote.to_str().unwrap()]).succeeds();
        sync(&laptop).succeeds();
        Self { laptop, server, remote }
    }

    /// Sends the laptop's edits to the server.
    #[track_caller]
    fn exchange(&self) {
        sync(&self.laptop).succeeds();
        sync(&self.server).succeeds();
    }

    /// A file at the remote's tip.
    fn pushed(&self, path: &str) -> Option<String> {
        let shown = self.laptop.git(&[
            "--git-dir",
            self.remote.to_str().unwrap(),
            "show",
            &format!("main:{path}"),
        ]);
        (shown.code == Some(0)).then_some(shown.stdout)
    }

    fn set_reachable(&self, reachable: bool) {
        let away = self.remote.with_extension("away");
        if reachable { fs::rename(away, &self.remote) } else { fs::rename(&self.remote, away) }
            .unwrap();
    }
}

/// An empty repository whose HEAD, as git's default has it, names `master`.
fn bare(scratch: &Scratch) -> PathBuf {
    let remote = scratch.path("remote.git");
    run(scratch.program("git").args(["init", "-q", "--bare", "-b", "master"]).arg(&remote))
        .succeeds();
    // It would start two more processes after each push.
    let mut config = git2::Config::open(&remote.join("config")).unwrap();
    config.set_bool("receive.autoGc", false).unwrap();
    remote
}

/// Makes git's lock files look as they would a minute after a kill, which spares the wait for them.
fn age_locks(path: &std::path::Path) {
    match path.read_dir() {
        Ok(entries) => entries.for_each(|entry| age_locks(&entry.unwrap().path())),
        Err(_) if path.extension().is_some_and(|it| it == "lock") => {
            let earlier = std::time::SystemTime::now() - std::time::Duration::from_secs(60);
            fs::File::open(path).unwrap().set_modified(earlier).unwrap();
        }
        Err(_) => {}
    }
}

#[track_caller]
fn init(scratch: &Scratch, flags: &[&str]) -> Ran {
    scratch.doss(&[&["init"], &IDENTITY[..], flags].concat())
}

#[track_caller]
fn sync(scratch: &Scratch) -> Ran {
    scratch.doss(&["sync"])
}

#[track_caller]
fn git(scratch: &Scratch, args: &[&str]) -> String {
    scratch.git(args).succeeds().stdout.trim_end().to_owned()
}

/// What Pedro gets on this device, as it stands.
#[track_caller]
fn view(device: &Scratch) -> BTreeMap<String, String> {
    device.doss(&["view", "--for", support::PEDRO, "--out", "view", "--sync-every=off"]).succeeds();
    support::files_in(&device.path("view/self"))
}

#[track_caller]
fn served(device: &Scratch) -> Vec<String> {
    view(device).into_keys().collect()
}

#[track_caller]
fn served_text(device: &Scratch) -> String {
    view(device).into_values().collect()
}

fn status(scratch: &Scratch) -> String {
    git(scratch, &["status", "--porcelain", "-uall"])
}

fn id(scratch: &Scratch) -> String {
    git(scratch, &["config", "doss.device"])
}

fn record(scratch: &Scratch, note: &str) {
    scratch
        .doss(&[
            "log",
            "--record",
            "--to",
            "kordi:mei",
            "--shared",
            "work/role",
            "--level",
            "full",
            "--note",
            note,
        ])
        .succeeds();
}

fn script(path: PathBuf, body: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    // Written by another process: a descriptor of ours, inherited by a parallel test's child,
    // would make the file busy when it is run.
    run(Command::new("sh")
        .args(["-c", "printf '#!/bin/sh\\n%s\\n' \"$1\" > \"$0\""])
        .arg(&path)
        .arg(body))
    .succeeds();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Runs `doss` on a terminal at which `typed` is typed.
#[cfg(target_os = "linux")]
fn on_terminal(scratch: &Scratch, args: &str, typed: &str) -> Ran {
    let answers = scratch.path("typed");
    fs::write(&answers, typed).unwrap();
    let command = format!("'{}' {args}", env!("CARGO_BIN_EXE_doss"));
    run(scratch
        .program("script")
        .args(["-qec", &command, "/dev/null"])
        .stdin(fs::File::open(answers).unwrap()))
}
