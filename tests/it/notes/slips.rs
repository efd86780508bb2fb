//! Comments, links and copies that give a requester more than the owner meant.

use super::{on_terminal, served};
use crate::support::{PEDRO, Scratch, policy};

/// The path, line and code of each problem that `check` prints.
pub fn found(scratch: &Scratch, flags: &[&str]) -> Vec<String> {
    let stdout = scratch.doss(&[&["check", "--quiet"], flags].concat()).stdout;
    let problems = stdout.lines().filter_map(|line| Some(format!("{}]", line.split_once(']')?.0)));
    problems.collect()
}

#[test]
fn only_a_link_that_someone_gets_is_warned_of() {
    let scratch = Scratch::with_rules(&["a: full", "a/pay: no", "b: rough"]);
    scratch.write("self/a/pay.md", "SECRET %% x %% [[guess]]\n");
    scratch.write("self/a/guess.md", "---\nstatus: suggested\n---\n<!-- x --> [[pay]]\n");
    scratch.write("self/b.md", "---\nrough: r\n---\n%% x %% [[pay]]\n");
    scratch.commit("first");
    let links = "[[b]] [[nothing]] `[[pay]] %%`\n![[Pay#2026|x]]\n[x](../a/guess.md)\n<!-- x -->\n";
    scratch.write("self/a/links.md", links);
    let expected = ["self/a/links.md:2 [W_LINK]", "self/a/links.md:3 [W_LINK]"];
    assert_eq!(found(&scratch, &[]), expected);
    assert_eq!(found(&scratch, &["--changed"]), expected);
    assert_eq!(served(&scratch)["a/links.md"], links.replace("<!-- x -->", ""));
}

#[test]
fn a_hidden_comment_cannot_be_found_by_a_search() {
    let scratch = Scratch::with_rules(&["a: full"]);
    scratch.write("self/a.md", "Plays piano %% and poker %%\n");
    let finds = |word| scratch.doss(&["context", "--for", PEDRO, word]).stdout;
    assert!(finds("piano").contains("Plays piano"));
    assert!(!finds("piano").contains("poker") && !finds("poker").contains("Plays"));
}

#[test]
fn a_copy_is_withheld_where_it_would_disclose_more_than_its_original() {
    let rules = ["a: full", "a/pay: no", "a/pay-2: full", "a/hr/leave: no", "a/tea: full"];
    let scratch = Scratch::with_rules(&rules);
    let copies = "pay_2|pay-1|pay.3|Pay(1)|pay~1|pay-copy|pay_COPY2|pay.conflict|pay.md.1|\
                  pay{conflicted}|pay-laptop-20260102T0708|Copy of pay|hr 2/leave|hr_copy/leave|pay_old";
    let others = ["hr 2/desk", "pay-2", "payday", "tea_2"];
    for name in copies.split('|').chain(others).chain(["pay", "hr/leave", "tea"]) {
        scratch.write(&format!("self/a/{name}.md"), "Text\n");
    }
    let mut expected =
        Vec::from_iter(copies.split('|').map(|name| format!("self/a/{name}.md [W_HELD]")));
    expected.sort();
    assert_eq!(found(&scratch, &[]), expected);
    let mut names =
        Vec::from_iter(others.iter().chain(&["tea"]).map(|name| format!("a/{name}.md")));
    names.sort();
    assert_eq!(Vec::from_iter(served(&scratch).into_keys()), names);
}

#[test]
fn a_bad_reading_section_seals_the_vault() {
    let scratch = Scratch::with_rules(&[]);
    for setting in [
        "other-keys: [Rough]",
        "other-keys: a, b",
        "other-keys: [[a]]",
        "comments: hid",
        "comment: hide",
    ] {
        scratch.write("policy.yaml", policy(&[]) + &format!("reading:\n  {setting}\n"));
        scratch
            .doss(&["view", "--for", PEDRO, "--out", "out"])
            .fails_with("policy.yaml:6 [E_POLICY]");
    }
}

#[test]
fn a_terminal_gets_a_repeated_warning_once_with_a_count_and_every_error() {
    let scratch = Scratch::with_rules(&["a: full"]);
    scratch.write("self/pay.md", "SECRET\n");
    for number in 0..12 {
        scratch
            .write(&format!("self/a/{number}.md"), if number < 8 { "[[pay]]\n" } else { "---\n" });
    }
    let shown = on_terminal(&scratch, &["check"], "");
    assert_eq!((shown.matches("[W_LINK]").count(), shown.matches("[E_YAML]").count()), (1, 4));
    assert!(shown.contains("8 warnings like this"), "{shown}");
    assert_eq!(found(&scratch, &[]).len(), 12);
}

#[test]
fn doctor_and_sync_mention_a_possible_leak_and_no_other_warning() {
    let scratch = Scratch::new();
    scratch.doss(&["init", "--git-name", "Owner", "--git-email", "owner@example.org"]).succeeds();
    scratch.write("policy.yaml", policy(&["a: full", "unmatched: full"]));
    scratch.write("self/a/b.md", "B\n");
    assert!(!scratch.doss(&["sync"]).succeeds().stderr.contains("leak"));
    scratch.doss(&["doctor"]).succeeds().says("nothing is broken");
    scratch.write("self/pay.md", "SECRET\n");
    scratch.write("self/a/b.md", "B [[pay]]\n");
    let [doctor, _] = ["doctor", "sync"]
        .map(|command| scratch.doss(&[command]).succeeds().says("leak").says("(1 W_LINK)"));
    assert!(!doctor.stdout.contains('✓'));
}
