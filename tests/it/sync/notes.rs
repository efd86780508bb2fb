//! Moved facts, which a sync must not let another device serve.

use std::fs;

use super::{Pair, served, sync};
use crate::support::policy;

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
fn a_move_stays_on_its_device_until_it_has_a_rule() {
    let pair = with_move();
    pair.laptop.write(SALARY, TEXT.replace("182", "190"));
    sync(&pair.laptop).exits(1).says("[E_MOVED]");
    assert_withheld(&pair);
    pair.laptop.write("policy.yaml", policy(&["work: full"]));
    assert_withheld(&pair);
    assert_eq!((pair.pushed(PAY).as_deref(), pair.pushed(SALARY)), (Some(TEXT), None));
    pair.laptop.write("policy.yaml", policy(&["work: full", "work/salary: full"]));
    pair.exchange();
    assert_eq!(served(&pair.server), ["work/role.md", "work/salary.md"]);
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
        assert!(pair.laptop.read(SALARY).ends_with(TEXT));
    }
}
