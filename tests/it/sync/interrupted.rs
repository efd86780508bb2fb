//! A sync that is killed loses nothing, and the next one finishes the job.

use std::fs;
use std::process::Stdio;
use std::time::Instant;

use super::*;
use crate::support::{files_in, random, rounds};

/// Gives each device ten changed files and a ledger line, and syncs the laptop.
fn diverge(pair: &Pair, round: usize) {
    for number in 0..10 {
        pair.laptop.write(&format!("self/laptop/{number}.md"), format!("round {round}\n"));
        pair.server.write(&format!("self/server/{number}.md"), format!("round {round}\n"));
    }
    pair.laptop
        .write("policy.yaml", policy(if round.is_multiple_of(2) { &REVOKED } else { &RULES }));
    record(&pair.server, &round.to_string());
    sync(&pair.laptop).succeeds();
}

fn assert_finished(pair: &Pair, round: usize) {
    sync(&pair.server).succeeds();
    sync(&pair.laptop).succeeds();
    for device in [&pair.laptop, &pair.server] {
        let mut facts = files_in(&device.vault.join("self"));
        facts.retain(|_, text| *text == format!("round {round}\n"));
        assert_eq!(
            (facts.len(), status(device), device.ledger().len()),
            (20, "".into(), round + 1)
        );
    }
    assert_eq!(pair.server.read("policy.yaml"), pair.laptop.read("policy.yaml"));
    assert!(!pair.server.vault.join("local/sync.applying").exists());
    let names = |folder| {
        pair.server.vault.join(folder).read_dir().unwrap().map(|it| it.unwrap().file_name())
    };
    let mut names = [".", "local", "ledger"].into_iter().flat_map(names);
    assert_eq!(names.find(|name| name.to_string_lossy().ends_with(".tmp")), None);
}

#[test]
fn a_kill_at_any_moment_loses_nothing() {
    let (pair, mut random) = (Pair::of(Scratch::in_memory(), Scratch::in_memory()), random());
    diverge(&pair, 0);
    let started = Instant::now();
    sync(&pair.server).succeeds();
    let whole = started.elapsed();
    for round in 1..=rounds(12) {
        diverge(&pair, round);
        let mut syncing = pair.server.command(&["sync"]).stdout(Stdio::null()).spawn().unwrap();
        std::thread::sleep(whole.mul_f64(random.f64()));
        syncing.kill().and_then(|()| syncing.wait()).unwrap();
        assert_finished(&pair, round);
    }
}

/// Each step that shows is a rename or a removal: libgit2 calls `rename`, and doss the others.
#[test]
#[cfg(target_os = "linux")]
fn a_kill_before_each_step_in_turn_loses_nothing_and_serves_no_half_state() {
    require!(crate::support::has_program("strace"), "strace");
    let pair = Pair::of(Scratch::in_memory(), Scratch::in_memory());
    let (mut round, mut sealed) = (0, 0);
    let stride = if rounds(1) > 1 { 1 } else { 3 };
    for (calls, stride) in [("rename", 1), ("unlinkat", 1), ("renameat,renameat2", stride)] {
        for nth in (1..).step_by(stride) {
            diverge(&pair, round);
            let mut strace = pair.server.program("strace");
            // `?` passes over a call that this architecture lacks.
            let calls = format!("?{}", calls.replace(',', ",?"));
            strace.args([
                "-o",
                "/dev/null",
                "-e",
                &format!("trace={calls}"),
                "-e",
                &format!("inject={calls}:signal=KILL:when={nth}"),
            ]);
            let survived = run(strace.args([env!("CARGO_BIN_EXE_doss"), "sync"])).code == Some(0);
            let mut texts = Vec::from_iter((0..10).map(|number| {
                fs::read(pair.server.vault.join(format!("self/laptop/{number}.md"))).ok()
            }));
            texts.dedup();
            if texts.len() > 1 {
                pair.server
                    .doss(&["view", "--for", "kordi:pedro", "--out", "view"])
                    .fails_with("doss sync");
                sealed += 1;
            }
            // After the first, the next sync need not show again that it waits for a fresh lock.
            if round > 0 {
                age_locks(&pair.server.vault.join(".git"));
            }
            assert_finished(&pair, round);
            round += 1;
            if survived {
                break;
            }
        }
    }
    assert!(sealed > 0, "no kill fell among the files");
}

#[test]
fn the_locks_of_a_killed_garbage_collection_are_cleared() {
    let pair = Pair::new();
    let locks = [".git/gc.pid.lock", ".git/doss-encrypted/gc.pid.lock"];
    locks.iter().for_each(|lock| pair.laptop.write(lock, ""));
    pair.laptop.write("local/sync.lock", "r");
    sync(&pair.laptop).succeeds();
    assert_eq!(locks.map(|lock| pair.laptop.vault.join(lock).exists()), [false; 2]);
}

#[test]
fn the_owners_index_lock_is_never_taken_away() {
    let pair = Pair::new();
    pair.laptop.write(".git/index.lock", "");
    pair.laptop.write("notes/a.md", "a\n");
    sync(&pair.laptop).fails_with("index.lock");
    fs::remove_file(pair.laptop.vault.join(".git/index.lock")).unwrap();
    sync(&pair.laptop).succeeds();
    assert_eq!((status(&pair.laptop), pair.pushed("notes/a.md")), ("".into(), Some("a\n".into())));
}

#[test]
#[cfg(target_os = "linux")]
fn what_a_killed_move_leaves_behind_is_cleared_by_the_next_command() {
    require!(crate::support::has_program("strace"), "strace");
    let scratch = Scratch::with_rules(&["work/role: full"]);
    scratch.write(ROLE, "Engineer\n");
    let drafts = || files_in(&scratch.vault).keys().filter(|path| path.ends_with(".tmp")).count();
    let mut strace = scratch.program("strace");
    strace.args(["-o", "/dev/null", "-e", "inject=?renameat,?renameat2:signal=KILL"]);
    run(strace.arg(support::binary()).args(["mv", "work/role", "work/title"]));
    assert_eq!(drafts(), 1);
    scratch.doss(&["mv", "work/role", "work/title"]).succeeds();
    assert_eq!(drafts(), 0);
}

#[test]
#[cfg(target_os = "linux")]
fn a_large_pull_obeys_its_revocation_before_it_writes_a_new_fact() {
    require!(crate::support::has_program("strace"), "strace");
    let Pair { laptop, server, .. } = &Pair::of(Scratch::in_memory(), Scratch::in_memory());
    (0..120).for_each(|number| laptop.write(&format!("self/new/{number}.md"), "New\n"));
    laptop.write("policy.yaml", policy(&REVOKED));
    sync(laptop).succeeds();
    let mut strace = server.program("strace");
    // Each file gets its mode as it is written out.
    strace.args(["-o", "/dev/null", "-e", "inject=fchmod:signal=KILL:when=60"]);
    assert_ne!(run(strace.arg(support::binary()).arg("sync")).code, Some(0));
    assert!(!server.vault.join("self/new").exists());
    assert_eq!(served(server), ["work/role.md"]);
    sync(server).succeeds();
    assert_eq!(files_in(&server.vault.join("self/new")).len(), 120);
    server.write("self/new/7.md", "Now\n");
    assert_eq!(status(server), " M self/new/7.md");
}
