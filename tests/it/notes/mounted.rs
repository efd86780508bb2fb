//! G9 under a running mount: what it has already judged is judged again when the evidence changes.

use std::fs;

use crate::support::mount::has_fuse;
use crate::support::{Scratch, policy};

const LOAN: &str = "SECRET: we owe the bank 12,000, and repay it over five years.\n";
const LEAVE: &str = "SECRET: I am on leave for the whole of May, for an operation.\n";

#[test]
fn a_mount_judges_again_whatever_a_commit_a_rule_a_record_or_a_deletion_bears_on() {
    require!(has_fuse(), "FUSE");
    let rules = |more: &[&str]| policy(&[&["work: full", "work/hr: no"], more].concat());
    let scratch = Scratch::with_rules(&[]);
    scratch.write("policy.yaml", rules(&[]));
    scratch.write("self/work/salary.md", "Paid on the last day of each month.\n");
    scratch.write("self/work/hr/talk.md", "SECRET: the talk with my manager went badly.\n");
    scratch.commit("first");
    let mount = scratch.mount(&[]);
    let is_served = |topic: &str| mount.read(&format!("self/work/{topic}.md")).is_some();
    let at = |path: &str| scratch.vault.join(path);

    assert!(is_served("salary"));
    scratch.write("policy.yaml", rules(&["work/salry: no"]));
    assert!(!is_served("salary"), "a misspelt rule");
    scratch.write("self/work/salry.md", "So that is what it meant.\n");
    assert!(is_served("salary"), "the rule matches");

    scratch.write("self/money/loan.md", LOAN);
    scratch.commit("a loan");
    scratch.write("self/work/bank.md", LOAN);
    assert!(!is_served("bank"), "a text that was committed since the start");
    scratch.approve("work/bank");
    assert!(is_served("bank"), "an approval");
    fs::remove_dir_all(at("notes/doss")).unwrap();
    assert!(!is_served("bank"), "the approval is gone");

    scratch.write("self/work/hr/leave.md", LEAVE);
    scratch.write("self/work/may.md", LEAVE);
    assert!(!is_served("may"), "a text that was never committed");

    scratch.write("self/work/desk2.md", "By the window.\n");
    assert!(is_served("desk2"));
    scratch.write("self/work/desk.md", "SECRET: the key is in the drawer.\n");
    scratch.write("policy.yaml", rules(&["work/desk: no"]));
    assert!(!is_served("desk2"), "a new rule on a name like its own");

    scratch.write("self/work/chat.md", "My manager and I did not get on.\n");
    assert!(is_served("chat"));
    fs::remove_file(at("self/work/hr/talk.md")).unwrap();
    assert!(!is_served("chat"), "a hidden fact went, with no sign of where");
    scratch.git(&["checkout", "self/work/hr/talk.md"]).succeeds();
    assert!(is_served("chat") && is_served("salary"), "it is back");
}
