//! Held facts, which a sync must back up and must not let another device serve.

use std::fs;

use super::{Pair, id, init, served, sync};
use crate::support::{Scratch, policy};

const PAY: &str = "self/work/pay.md";
const SALARY: &str = "self/work/salary.md";
const TEXT: &str = "SECRET: I earn 182,000 a year at Example Ltd, before tax.\n";

/// The laptop has renamed a denied fact, and not synced since.
fn with_move() -> Pair {
    let pair = Pair::new();
    pair.laptop.write("policy.yaml", policy(&["work: full", "work/pay: no"]));
    pair.laptop.write(PAY, TEXT);
    pair.exchange();
    pair.laptop.git(&["mv", PAY, SALARY]).succeeds();
    pair
}

#[track_caller]
fn assert_withheld(pair: &Pair) {
    for _ in 0..2 {
        for device in [&pair.laptop, &pair.server] {
            sync(device);
            assert_eq!(served(device), ["work/role.md"]);
        }
    }
}

#[test]
fn a_held_fact_is_backed_up_untouched_and_a_decision_on_it_reaches_every_device() {
    let decisions: [fn(&Scratch); 2] = [
        |device| device.approve("work/salary"),
        |device| device.write("policy.yaml", policy(&["work: full", "work/salary: full"])),
    ];
    for decide in decisions {
        let pair = with_move();
        let text = TEXT.replace("182", "190");
        pair.laptop.write(SALARY, &text);
        sync(&pair.laptop).succeeds().says("[W_HELD]");
        pair.laptop.write("policy.yaml", policy(&["work: full"]));
        assert_withheld(&pair);
        assert_eq!((pair.pushed(PAY), pair.pushed(SALARY)), (None, Some(text)));
        decide(&pair.server);
        sync(&pair.server).succeeds();
        assert_eq!(sync(&pair.laptop).succeeds().warnings(), "");
        assert_eq!(served(&pair.laptop), ["work/role.md", "work/salary.md"]);
    }
}

#[test]
fn a_move_that_git_itself_commits_and_pushes_is_held_on_every_device() {
    let pair = with_move();
    pair.laptop.commit("moved");
    pair.laptop.git(&["push"]).succeeds();
    let third = Scratch::new();
    init(&third, &["--from", pair.remote.to_str().unwrap()]).succeeds();
    pair.server.git(&["pull", "--no-rebase"]).succeeds();
    for device in [&third, &pair.server] {
        assert_eq!(served(device), ["work/role.md"]);
    }
    assert_withheld(&pair);
}

#[test]
fn decisions_on_two_devices_merge_and_a_rejection_wins() {
    let pair = with_move();
    pair.exchange();
    pair.laptop.approve("work/salary");
    pair.server.reject("work/salary");
    pair.exchange();
    assert_withheld(&pair);
}

#[test]
fn an_approval_does_not_cover_what_another_device_wrote_in_the_held_fact() {
    let pair = with_move();
    pair.exchange();
    pair.laptop.approve("work/salary");
    pair.server.write(SALARY, format!("{TEXT}And a bonus.\n"));
    pair.exchange();
    assert_withheld(&pair);
}

#[test]
fn two_edits_do_not_merge_into_one_that_shows_what_either_hid() {
    let text = |top: &str, middle: &str, end: &str| {
        format!("A\n{top}\n\n1\n\n{middle}\n\n2\n\n{end}\nB\n")
    };
    for [base, ours, theirs] in [
        [text("", "x", ""), text("%%", "x", "%%"), text("", "x %%SECRET%%", "")],
        [text("%%", "x", "%%"), text("", "x", ""), text("%%", "SECRET", "%%")],
        [
            text("## P #private", "x", ""),
            text("## P", "x", ""),
            text("## P #private", "SECRET", ""),
        ],
        [
            text("## P", "x", "SECRET"),
            text("## P #private", "x", "SECRET"),
            text("## P", "## Q", "SECRET"),
        ],
    ] {
        let pair = Pair::new();
        pair.laptop.write("policy.yaml", policy(&["work: full"]));
        pair.laptop.write(PAY, base);
        pair.exchange();
        pair.laptop.write(PAY, ours);
        pair.laptop.held().iter().for_each(|topic| pair.laptop.approve(topic));
        pair.server.write(PAY, theirs);
        pair.exchange();
        assert_withheld(&pair);
    }
}

#[test]
fn a_held_fact_waits_while_a_device_is_too_old_to_hold_it() {
    let pair = with_move();
    let record = format!("devices/{}.yaml", id(&pair.server));
    pair.laptop.write(&record, pair.laptop.read(&record).replace("format: 3", "format: 2"));
    pair.laptop.write("self/work/desk.md", "Third floor\n");
    sync(&pair.laptop).says("until all can read it: self/work/salary.md");
    assert!(pair.pushed(SALARY).is_none() && pair.pushed("self/work/desk.md").is_some());
    assert_eq!(served(&pair.laptop), ["work/desk.md", "work/role.md"]);
}

#[test]
fn a_sync_during_the_edit_of_a_moved_fact_does_not_release_it() {
    let pair = with_move();
    let emptied = fs::File::create(pair.laptop.vault.join(SALARY)).unwrap();
    sync(&pair.laptop);
    drop(emptied);
    pair.laptop.write(SALARY, TEXT);
    assert_withheld(&pair);
}

#[test]
fn a_pull_that_changes_or_deletes_the_old_name_does_not_release_a_move() {
    for deletes in [false, true] {
        let pair = with_move();
        match deletes {
            true => fs::remove_file(pair.server.vault.join(PAY)).unwrap(),
            false => pair.server.write(PAY, TEXT.replace("182", "190")),
        }
        sync(&pair.server).succeeds();
        assert_withheld(&pair);
        // The edit and the deletion both follow the move.
        let moved = fs::read_to_string(pair.laptop.vault.join(SALARY)).ok();
        assert_eq!(moved, (!deletes).then(|| TEXT.replace("182", "190")));
    }
}
