//! `doss doctor`: what it reports, what counts as a problem, and what `--fix` mends.

use std::fs;

use crate::support::{Ran, Scratch, files_in, run};

/// A new vault, with Claude Code installed and wired.
fn set_up() -> Scratch {
    let scratch = Scratch::new();
    fs::create_dir(scratch.home.join(".claude")).unwrap();
    scratch.doss(&["init", "--git-name", "Owner", "--git-email", "owner@example.org"]).succeeds();
    scratch
}

#[track_caller]
fn line<'a>(ran: &'a Ran, label: &str) -> &'a str {
    let found = ran.stdout.lines().find_map(|line| line.strip_prefix(label));
    found.unwrap_or_else(|| panic!("no {label} in {ran:#?}")).trim()
}

#[test]
fn a_sound_set_up_has_every_line_and_looks_good() {
    let scratch = set_up();
    scratch.write("self/a.md", "A fact.\n");
    scratch.write("notes/a.md", "A note.\n");
    let ran = scratch.doss(&["doctor"]).succeeds().says("Codex CLI    not installed");
    assert!(line(&ran, "binary:").contains(env!("CARGO_PKG_VERSION")));
    assert_eq!(line(&ran, "vault:"), scratch.vault.to_str().unwrap());
    assert_eq!(line(&ran, "facts:"), "1 self, 0 peers, 1 notes");
    assert_eq!(line(&ran, "check:"), "clean");
    assert_eq!(line(&ran, "sync:"), "dirty (2 uncommitted file(s)); local only");
    assert!(line(&ran, "devices:").starts_with("1 active / 1 total"));
    assert!(line(&ran, "wiring:").starts_with("Claude Code  wired"));
    assert!(line(&ran, "hooks:").starts_with("wired"));
    assert_eq!(line(&ran, "tidy:"), "nothing due");
    let can_serve = !ran.stdout.contains("unavailable: ");
    assert_eq!(ran.stdout.ends_with("\n✓ everything looks good\n"), can_serve);
    assert_eq!(scratch.doss(&["status"]).succeeds().stdout, ran.stdout);
}

#[test]
fn no_vault_is_a_problem_that_fix_leaves_alone() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.home.join(".codex")).unwrap();
    let ran = scratch.doss(&["doctor", "--fix"]).exits(1).says("  ! no vault at");
    assert!(!ran.stdout.contains("hooks:"));
    assert!(files_in(&scratch.home).is_empty());
}

#[test]
fn broken_wiring_is_a_problem_until_fix_mends_it() {
    let scratch = set_up();
    let claude = scratch.home.join(".claude");
    fs::write(claude.join("CLAUDE.md"), "<!-- doss:begin -->\nOld.\n<!-- doss:end -->\n").unwrap();
    fs::remove_file(claude.join("settings.json")).unwrap();
    fs::create_dir(scratch.home.join(".gemini")).unwrap();
    fs::remove_file(scratch.vault.join("CONTENT.md")).unwrap();
    let ran = scratch.doss(&["doctor"]).fails_with("4 problem(s)").says("Gemini CLI   missing");
    assert!(line(&ran, "wiring:").starts_with("Claude Code  outdated"));
    assert!(line(&ran, "hooks:").starts_with("missing"));
    scratch.doss(&["doctor", "--fix"]).succeeds().says("section updated");
    assert!(!scratch.doss(&["doctor", "--fix"]).succeeds().stdout.contains("already up to date"));

    fs::write(claude.join("settings.json"), "{").unwrap();
    scratch.doss(&["doctor", "--fix"]).exits(1).says("  ! Claude hooks: unreadable");
}

#[test]
fn a_fault_in_a_fact_or_whatever_seals_the_vault_is_a_problem() {
    for (path, problem) in [
        ("self/empty.md", "  ! self/empty.md:1 [E_YAML]"),
        ("devices/other.yaml", "  ! devices/other.yaml [E_DEVICE]"),
        ("local/sync.blocked", "  ! local/sync.blocked [E_SYNC]"),
        (".git/rebase-merge/head-name", "  ! .git/rebase-merge [E_UNSETTLED]"),
    ] {
        let scratch = set_up();
        scratch.write(path, "---\n");
        scratch.doss(&["doctor"]).exits(1).says(problem);
    }
}

#[test]
fn a_device_that_is_not_active_is_a_problem() {
    let scratch = set_up();
    let id = scratch.git(&["config", "doss.device"]).succeeds().stdout;
    let path = format!("devices/{}.yaml", id.trim());
    let record = scratch.read(&path).replace("status: active", "status: deactivated");
    scratch.write(&path, record.replace("_at: \"\"", "_at: \"2026-01-02T03:04:05Z\""));
    scratch.doss(&["doctor"]).exits(1).says("this device is deactivated");
    fs::remove_file(scratch.vault.join(path)).unwrap();
    scratch.doss(&["doctor"]).exits(1).says("  ! this device is not registered");
}

#[test]
fn being_ahead_behind_or_diverged_is_reported_and_is_no_problem() {
    let scratch = set_up();
    let remote = scratch.path("remote.git");
    let remote = remote.to_str().unwrap();
    let git = |args: &[&str]| drop(scratch.git(args).succeeds());
    let assert_stands = |position: &str| {
        let ran = scratch.doss(&["doctor"]).succeeds();
        assert_eq!(line(&ran, "sync:"), format!("clean; {position} {remote}, as last fetched"));
    };
    git(&["init", "-q", "--bare", remote]);
    git(&["remote", "add", "origin", remote]);
    git(&["push", "-qu", "origin", "main"]);
    assert_stands("up to date with");
    git(&["commit", "-q", "--allow-empty", "-m", "one"]);
    assert_stands("1 commit(s) ahead of");
    git(&["push", "-q"]);
    git(&["reset", "-q", "--hard", "HEAD~"]);
    assert_stands("1 commit(s) behind");
    git(&["commit", "-q", "--allow-empty", "-m", "another"]);
    assert_stands("diverged (1 ahead, 1 behind) from");
}

#[cfg(target_os = "linux")]
#[test]
fn what_a_mount_or_a_sandbox_lacks_is_named_and_is_no_problem() {
    let scratch = set_up();
    scratch.write("self/a/b/c.md", "A fact.\n");
    let ran = run(scratch.command(&["doctor"]).env("PATH", scratch.path("nothing"))).succeeds();
    assert!(line(&ran, "sandbox:").starts_with("unavailable: "), "{ran:#?}");
    let needs_no_helper = rustix::process::geteuid().is_root()
        && fs::File::options().write(true).open("/dev/fuse").is_ok();
    assert_eq!(line(&ran, "mount:") == "ready", needs_no_helper, "{ran:#?}");
    assert!(!ran.stdout.contains("looks good"), "{ran:#?}");
    assert!(line(&ran, "  ? ").contains("`doss run` cannot work"), "{ran:#?}");
    assert_eq!(line(&ran, "  ? ").contains("`doss mount`"), !needs_no_helper, "{ran:#?}");
    let limit = fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").unwrap();
    assert_eq!(line(&ran, "watches:"), format!("a mount needs 9 of {}", limit.trim()));
}
