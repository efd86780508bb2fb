//! The review on a real terminal.

use std::fs::{self, File};

use super::{ask, items, vault};
use crate::support::{PEDRO, Ran, Scratch, has_program, run};

pub fn press(scratch: &Scratch, keys: &str) -> Ran {
    fs::write(scratch.path("keys"), keys).unwrap();
    let command = format!("'{}' review", env!("CARGO_BIN_EXE_doss"));
    let mut script = scratch.program("script");
    script.env("NO_COLOR", "1").args(["-qec", &command, "/dev/null"]);
    run(script.stdin(File::open(scratch.path("keys")).unwrap())).succeeds()
}

#[test]
fn each_item_is_shown_with_its_text_and_readers_and_one_key_decides_it() {
    require!(has_program("script"), "script");
    let scratch = vault();
    ask(&scratch, "k:a", "your role");
    scratch.write("self/work/role.md", "Manager.\nIn Toronto.\n");
    scratch.write("self/work/sick-leave.md", "Off \u{1b}[2Juntil May.\n");
    scratch.write("self/work/team.md", "Storage.\n");
    let ran = press(&scratch, "rars").says("asks: \"your role\"").says("│+ Manager.");
    let ran = ran.says("full, for kordi:pedro").says("until May").says("3 decided, 1 left");
    assert!(!ran.stdout.contains("\u{1b}[2J"));
    assert_eq!(items(&scratch, "request").len(), 0);
    assert_eq!(
        Vec::from_iter(items(&scratch, "visible").iter().map(|it| &it["topic"])),
        ["work/team"]
    );
    let served = scratch.doss(&["context", "--all", "--for", PEDRO]).says("Manager");
    assert!(!served.stdout.contains("until May"));
}

#[test]
fn a_decision_in_bulk_is_confirmed_and_a_request_is_granted_from_the_review() {
    require!(has_program("script"), "script");
    let scratch = vault();
    (0..3).for_each(|n| scratch.write(&format!("self/work/{n}.md"), format!("Fact {n}.\n")));
    press(&scratch, "Anq").says("0 decided");
    press(&scratch, "Ay").says("3 decided");
    ask(&scratch, "k:a", "your role");
    let ran = press(&scratch, "asnaa\nwork/role\nfull\n");
    ran.says("no fact is at or under `snaa`").says("approved request");
    assert!(!scratch.read("policy.yaml").contains("snaa"));
    scratch.doss(&["context", "--all", "--for", "k:a"]).says("Engineer");
}

#[test]
fn a_fact_can_be_hidden_from_its_one_new_reader_alone() {
    require!(has_program("script"), "script");
    let scratch = vault();
    scratch.doss(&["grant", "k:a", "work/role", "full"]).succeeds();
    press(&scratch, "h").says("[h] only from k:a").says("1 decided");
    assert!(!scratch.doss(&["context", "--all", "--for", "k:a"]).stdout.contains("Engineer"));
    scratch.doss(&["context", "--all", "--for", PEDRO]).says("Engineer");
}
