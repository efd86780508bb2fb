//! `doss` alone, and that no two commands disagree on whether anything is wrong.

use std::fs;

use crate::support::{PEDRO, Scratch};

fn new_vault() -> Scratch {
    let scratch = Scratch::new();
    scratch.doss(&["init", "--git-name", "Owner", "--git-email", "owner@example.org"]).succeeds();
    scratch
}

#[track_caller]
fn assert_next(scratch: &Scratch, step: &str) -> String {
    let screen = scratch.doss(&[]).succeeds().stdout;
    assert!(screen.lines().last().unwrap().contains(&format!("Next: {step}")), "{screen}");
    screen
}

#[test]
fn the_next_step_leads_from_no_vault_to_one_in_order() {
    assert_next(&Scratch::new(), "doss init");
    let scratch = new_vault();
    assert_next(&scratch, "doss import");
    scratch.write("self/me/diet.md", "Vegetarian.\n");
    assert!(assert_next(&scratch, "doss grant").contains("nobody sees anything"));
    scratch.doss(&["grant", PEDRO, "me", "full"]).succeeds();
    scratch.write("self/me/coffee.md", "Black.\n");
    assert!(assert_next(&scratch, "doss review").contains("visible"));
    scratch.doss(&["review", "seen"]).succeeds();
    assert_next(&scratch, "doss sync");
    scratch.doss(&["sync"]).succeeds();
    assert!(assert_next(&scratch, "nothing").contains("with 2 fact(s)"));
    scratch.write("policy.yaml", "groups: [");
    scratch.write("self/me/tea.md", "---\nrating: 5\n---\nOolong.\n");
    let screen = assert_next(&scratch, "mend");
    assert!(screen.contains("since the vault is sealed") && screen.contains("! policy.yaml:1"));
    assert!(!screen.contains("rating"), "the policy may list that key: {screen}");
    scratch.git(&["checkout", "policy.yaml"]).succeeds();
    assert!(assert_next(&scratch, "").contains("rating"));
}

#[test]
fn each_persons_share_is_counted_as_it_is_served() {
    let scratch = Scratch::with_rules(&[]);
    let policy = "groups: {friends: [k:ana, k:bob], partner: [k:mei], idle: [k:zed]}\n\
        can-see: {friends: {me: full, me/address: rough}, partner: {'*': full}}\n\
        only-for: {pay: [partner]}\n";
    scratch.write("policy.yaml", policy);
    scratch.write("self/me/diet.md", "Vegetarian.\n");
    scratch.write("self/me/address.md", "---\nrough: Toronto\n---\n14 Example Street\n");
    scratch.write("self/me/job.md", "Engineer.\n\n## Pay #pay\n\n90,000\n");
    scratch.write("self/me/diary.md", "#private\n\nI may quit.\n");
    let screen = scratch.doss(&[]).succeeds().stdout;
    let rows = "  k:mei         3 in full\n  k:ana, k:bob  1 in full, 1 in part, 1 roughly\n\n";
    assert!(screen.contains(rows), "{screen}");
}

#[test]
fn check_tidy_doctor_and_the_first_screen_agree() {
    let is_content = |scratch: &Scratch| {
        let says = |args: &[&str], words| scratch.doss(args).stdout.contains(words);
        let doctor = scratch.doss(&["doctor"]);
        let is_well = doctor.stdout.contains("nothing waits");
        let screen = scratch.doss(&[]).stdout;
        let is_calm = screen.contains("nothing waits") && !screen.contains("\n! ");
        [says(&["tidy"], "nothing needs attention"), doctor.code == Some(0) && is_well, is_calm]
    };
    assert_eq!(is_content(&new_vault()), [true; 3]);
    type Harm = fn(&Scratch);
    let harms: [(Harm, bool); 5] = [
        (|it| it.write("self/a.md", "---\n"), true),
        (|it| it.write("self/a.md", "---\nstatus: suggested\n---\nPerhaps.\n"), false),
        (|it| it.write("local/sync.blocked", "---\n"), true),
        (|it| fs::remove_dir_all(it.vault.join("devices")).unwrap(), true),
        (|it| fs::create_dir(it.home.join(".codex")).unwrap(), true),
    ];
    for (harm, is_problem) in harms {
        let scratch = new_vault();
        harm(&scratch);
        let (check, doctor) = (scratch.doss(&["check"]), scratch.doss(&["doctor"]));
        assert_eq!(is_content(&scratch), [false; 3], "{doctor:#?}");
        assert!(!doctor.stdout.contains("looks good"), "{doctor:#?}");
        assert!(!scratch.doss(&["review"]).stdout.contains("nothing waits"), "{doctor:#?}");
        let check_objects = check.code != Some(0) || check.stderr.contains("run `doss doctor`");
        assert_eq!((check_objects, doctor.code != Some(0)), (is_problem, is_problem), "{check:#?}");
    }
}
