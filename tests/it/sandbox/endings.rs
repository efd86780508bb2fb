//! The reasons for which doss ends a command.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::{PRIVATE, owner};
use crate::machine::as_user;

#[test]
fn the_command_is_ended_when_its_folders_shrink_in_any_way() {
    as_user(|| {
        require_sandbox!();
        let changes = [
            ("local/access.yaml", "grants:\n"),
            ("local/access.yaml", "grants: {friends: {~/work: read}}"),
            ("local/access.yaml", "grants: {friends: {~/work: full, ~/work/later: no}}"),
            ("policy.yaml", "groups: {friends: []}"),
        ];
        for (file, text) in changes {
            let scratch = owner(&["~/work: full"]);
            scratch.put("work/x", "");
            let mut shell = scratch.sandbox(&[]);
            shell.send("trap '' TERM HUP INT");
            scratch.write(file, text);
            shell.ends().exits(125).says("folder grants have shrunk");
        }
    });
}

#[test]
fn a_wider_or_respelled_grant_leaves_the_command_running() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&["~/work/a: read", "~/gone: read"]);
        scratch.put("work/a/x", "open");
        let mut shell = scratch.sandbox(&[]);
        scratch.grant(&[&format!("{}/work/: full", scratch.home.display()), "~/other: no"]);
        sleep(Duration::from_millis(1500));
        assert_eq!(shell.says("cat ~/work/a/x"), "open");
    });
}

#[test]
fn a_passing_typo_is_survived_and_thirty_sealed_seconds_are_not() {
    as_user(|| {
        require_sandbox!();
        let (scratch, bare) = (owner(&["~/work: read"]), owner(&[]));
        scratch.put("work/x", "open");
        let (mut shell, mut without_folders) = (scratch.sandbox(&[]), bare.sandbox(&[]));
        bare.grant(&["~/work: raed"]);
        scratch.grant(&["~/work: raed"]);
        shell.cannot("cat /doss/self/coffee.md", "No such file");
        sleep(Duration::from_secs(3));
        scratch.grant(&["~/work: read"]);
        sleep(Duration::from_secs(1));
        assert_eq!(shell.says("cat /doss/self/coffee.md ~/work/x"), "Flat white\nopen");

        let sealed = Instant::now();
        scratch.grant(&["~/work: raed"]);
        shell.ends().exits(125).says("sealed for 30 s");
        assert!(sealed.elapsed() >= Duration::from_secs(30), "the first typo was counted");
        without_folders.says("grep -q sealed /doss/manifest.json");
    });
}

#[test]
fn the_command_is_ended_when_a_hidden_file_is_replaced() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&["~/work: read", "~/work/.env: no"]);
        let hidden = scratch.put("work/.env", PRIVATE);
        let mut shell = scratch.sandbox(&[]);
        fs::write(&hidden, "edited in place").unwrap();
        sleep(Duration::from_millis(300));
        shell.cannot("cat ~/work/.env", "denied");
        fs::rename(scratch.put("saved", PRIVATE), &hidden).unwrap();
        shell.ends().exits(125).says("work/.env was replaced");
    });
}

#[test]
fn the_command_is_ended_when_the_vault_is_replaced_in_a_granted_folder() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&["~/: read"]);
        let mut shell = scratch.sandbox(&[]);
        fs::rename(&scratch.vault, scratch.home.join("old")).unwrap();
        assert_eq!(shell.says("ls -A ~/old"), "");
        fs::create_dir(&scratch.vault).unwrap();
        shell.ends().exits(125).says(".doss was replaced");
    });
}

#[test]
fn the_command_is_ended_when_its_time_is_up() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&[]);
        scratch.run_script(&["--ttl", "1s"], "trap '' TERM; sleep 600").exits(124).says("--ttl");
        scratch.run_script(&["--ttl", "soon"], "true").fails_with("not a duration");
    });
}

#[test]
fn a_sealed_vault_starts_nothing() {
    as_user(|| {
        require_sandbox!();
        let ran = owner(&["~/work: raed"]).run_script(&[], "echo ran");
        assert_eq!(ran.fails_with("E_ACCESS").stdout, "");
    });
}
