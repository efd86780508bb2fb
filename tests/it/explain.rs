//! `doss explain`.

use serde_json::{Value, json};

use crate::support::{PEDRO, Scratch, fact};

const POLICY: &str = "\
groups:
  friends: [kordi:pedro, kordi:mei]
  colleagues: [kordi:pedro]
can-see:
  friends:
    profile: rough
    work/salary: no
  colleagues:
    work: full
";

fn vault() -> Scratch {
    let scratch = Scratch::with_rules(&[]);
    scratch.write("policy.yaml", POLICY);
    scratch.write("self/health/sleep.md", "Badly.\n");
    scratch.write("self/profile/address.md", fact("Lisbon", "12 Rua Nova"));
    scratch.write("self/profile/birthday.md", "1 May\n");
    scratch.write("self/profile/guess.md", "---\nstatus: suggested\nrough: x\n---\nTea?\n");
    scratch.write("self/profile/typo.md", "---\nstaus: suggested\n---\nSecret.\n");
    scratch.write("self/work/salary.md", "90000\n");
    scratch
}

fn facts_for(scratch: &Scratch, requester: &str) -> Value {
    scratch.doss(&["explain", "--for", requester, "--json"]).succeeds().json()["facts"].take()
}

#[test]
fn each_fact_has_its_deciding_rule_and_reason() {
    let rough = |topic, reason| {
        json!({"topic": topic, "level": "rough", "served": reason == "granted",
               "group": "friends", "rule": "profile", "reason": reason})
    };
    let expected = json!({"requester": "kordi:mei", "groups": ["friends"], "facts": [
        {"topic": "health/sleep", "level": "no", "served": false, "group": null, "rule": null,
         "reason": "no rule"},
        rough("profile/address", "granted"),
        rough("profile/birthday", "missing rough"),
        rough("profile/guess", "suggested"),
        rough("profile/typo", "withheld: E_FIELD"),
        {"topic": "work/salary", "level": "no", "served": false, "group": "friends",
         "rule": "work/salary", "reason": "denied"},
    ]});
    assert_eq!(vault().doss(&["explain", "--for=kordi:mei", "--json"]).succeeds().json(), expected);
}

#[test]
fn a_grant_that_beats_another_groups_no_is_pointed_out() {
    let scratch = vault();
    let overrides = json!([{"group": "friends", "rule": "work/salary"}]);
    assert_eq!(facts_for(&scratch, PEDRO)[5]["overrides"], overrides);
    assert_eq!(
        scratch.doss(&["explain", "--for", PEDRO, "self/Work/"]).succeeds().stdout,
        "kordi:pedro (friends, colleagues) gets 1 of 1 fact(s)\n  work/\n    salary  full  \
         colleagues `work: full` (policy.yaml:9); overrides friends `work/salary: no` \
         (policy.yaml:7)\n"
    );
}

#[test]
fn what_a_person_gets_comes_first_and_many_facts_without_a_rule_are_one_line() {
    let scratch = vault();
    let printed = |args: &[&str]| scratch.doss(&[&["explain"], args].concat()).succeeds().stdout;
    let all = printed(&["--for", PEDRO]);
    let (gets, rest) = all.split_once("and does not get").unwrap();
    assert!(gets.contains("gets 2 of 6") && gets.contains("salary") && !gets.contains("sleep"));
    assert!(rest.contains("sleep") && rest.contains("missing rough"), "{all}");

    (0..20).for_each(|day| scratch.write(&format!("self/diary/day{day}.md"), "Dear diary.\n"));
    let all = printed(&["--for", PEDRO]);
    assert!(all.contains("21 fact(s) that no rule gives") && !all.contains("day7"), "{all}");
    assert!(all.contains("missing rough") && printed(&["--for", PEDRO, "diary"]).contains("day7"));
    let table = printed(&[]);
    assert!(table.contains("the other 21 fact(s)") && table.contains("work/salary"), "{table}");
}

#[test]
fn a_near_miss_gets_the_nearest_id_or_topic() {
    let scratch = vault();
    scratch.doss(&["explain", "--for", "kordi:pedor"]).succeeds().says("nearest id is kordi:pedro");
    scratch.doss(&["explain", "profile/adress"]).fails_with("`profile/address`");
    scratch.doss(&["explain", "--for", PEDRO, "salary"]).fails_with("`work/salary`");
    scratch.doss(&["explain", PEDRO]).fails_with("--for kordi:pedro");
    scratch.doss(&["explain", "../policy.yaml"]).fails_with("is not a topic");
}

#[test]
fn a_topic_shows_who_can_see_it_and_who_has_read_it_even_once_deleted() {
    let scratch = vault();
    for topic in ["work/salary", "work/salary", "profile/address"] {
        scratch
            .doss(&["log", "--record", "--to", PEDRO, "--shared", topic, "--level=full"])
            .exits(0);
    }
    let report = scratch.doss(&["explain", "work", "--json"]).succeeds().json();
    let requesters = report["facts"][0]["requesters"].as_array().unwrap();
    let levels: Vec<_> = requesters.iter().map(|by| [&by["requester"], &by["level"]]).collect();
    assert_eq!(levels, [["kordi:mei", "no"], [PEDRO, "full"]]);
    let [read] = &report["reads"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((&read["requester"], &read["count"]), (&json!(PEDRO), &json!(2)));

    std::fs::remove_file(scratch.vault.join("self/work/salary.md")).unwrap();
    scratch.doss(&["explain", "work/salary"]).succeeds().says("no longer").says("2 time(s)");
}

#[test]
fn the_table_shows_what_each_group_is_really_served() {
    let scratch = vault();
    let table = "\
topic             friends  colleagues
profile/address   rough    no
profile/birthday  no*      no          * missing rough
profile/guess     no*      no          * suggested
profile/typo      no*      no          * withheld: E_FIELD
work/salary       no       full
health/sleep      no       no
";
    assert_eq!(scratch.doss(&["explain"]).succeeds().stdout, table);
    assert_eq!(scratch.doss(&["explain", "self/"]).succeeds().stdout, table);
    let report = scratch.doss(&["explain", "--json"]).succeeds().json();
    assert_eq!(report["groups"][1], json!({"name": "colleagues", "members": [PEDRO]}));
    assert_eq!(report["facts"][1]["levels"], json!({"friends": "rough", "colleagues": "no"}));
    assert_eq!(report["facts"][2]["levels"], json!({"friends": "no", "colleagues": "no"}));
}

#[test]
fn a_sealed_vault_is_shown_to_serve_nothing() {
    let deactivated = "id: here\nlabel: x\nstatus: deactivated\n\
        registered_at: \"2026-01-01T00:00:00Z\"\ndeactivated_at: \"2026-01-02T00:00:00Z\"\n";
    for (path, text) in [
        ("policy.yaml", "groups: ["),
        ("policy.sync-conflict-1.yaml", ""),
        ("local/access.yaml", "grants: {strangers: {}}"),
        ("local/sync.blocked", "a conflict"),
        ("devices/other.yaml", "id: wrong"),
        ("devices/here.yaml", deactivated),
        ("ledger/other.log", "not JSON\n"),
    ] {
        let scratch = vault();
        scratch.write("local/device-id", "here");
        scratch.write(path, text);
        let report = scratch.doss(&["explain", "--for", PEDRO, "--json"]).fails_with(path).json();
        let salary = &report["facts"][5];
        assert_eq!((&salary["served"], &salary["reason"]), (&json!(false), &json!("sealed")));
        scratch.doss(&["explain", "work"]).fails_with("sealed");
    }
}

#[test]
fn the_owners_reports_change_nothing_in_the_vault() {
    let scratch = vault();
    let before = scratch.files();
    let policy = scratch.vault.join("policy.yaml");
    let draft = ["diff", "--policy", policy.to_str().unwrap()];
    for args in [&["explain"][..], &["explain", "work"], &["explain", "--for", PEDRO], &draft] {
        scratch.doss(args).succeeds();
    }
    assert_eq!(scratch.files(), before);
}

#[cfg(target_os = "linux")]
#[test]
fn colour_needs_a_terminal_and_obeys_no_color_and_a_name_cannot_supply_it() {
    require!(crate::support::has_program("script"), "script");
    let scratch = vault();
    scratch.write("self/work/\u{1b}[31m.md", "Red.\n");
    let on_a_terminal = |no_color| {
        let mut script = scratch.program("script");
        script.env("DOSS", env!("CARGO_BIN_EXE_doss")).env("NO_COLOR", no_color);
        crate::support::run(script.args(["-qec", "\"$DOSS\" explain 2>/dev/null", "/dev/null"]))
    };
    on_a_terminal("").succeeds().says("\u{1b}[32mfull");
    for plain in [on_a_terminal("1"), scratch.doss(&["explain"])] {
        assert!(!plain.says("withheld: E_NAME").stdout.contains('\u{1b}'));
    }
}

#[test]
fn a_private_note_is_said_to_hide_itself_and_keeps_its_reason_in_json() {
    let scratch = vault();
    scratch.write("policy.yaml", format!("{POLICY}reading:\n  other-keys: [private]\n"));
    scratch.write("self/profile/hopes.md", "---\nprivate: true\nrough: x\n---\nTo quit.\n");
    // Beside `guess`, from which it differs in nothing else.
    for words in [&["explain", "profile"][..], &["explain", "--for", PEDRO]] {
        scratch.doss(words).succeeds().says("hides itself, despite").says("suggested, despite");
    }
    scratch.doss(&["explain"]).says("* hides itself");
    let hopes = &facts_for(&scratch, PEDRO)[4];
    assert_eq!([&hopes["topic"], &hopes["reason"]], ["profile/hopes", "suggested"]);
}
