//! `doss diff`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::support::{PEDRO, Ran, Scratch, fact, policy};

fn vault(rules: &[&str]) -> Scratch {
    let scratch = Scratch::with_rules(rules);
    scratch.write("self/address.md", fact("Lisbon", "12 Rua Nova"));
    scratch.write("self/salary.md", "90000\n");
    scratch
}

/// Each change as `topic from to`.
fn changes(ran: Ran) -> Vec<String> {
    let row = |change: &serde_json::Value| {
        ["topic", "from", "to"].map(|key| change[key].as_str().unwrap()).join(" ")
    };
    ran.json()["changes"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn widenings_come_first_and_only_they_fail_with_exit_code() {
    let scratch = vault(&["address: full"]);
    scratch.commit("first");
    scratch.doss(&["diff", "--exit-code"]).succeeds().says("nobody gains or loses");
    scratch.write("policy.yaml", policy(&["address: rough"]));
    scratch.doss(&["diff", "--exit-code"]).succeeds().says("full → rough");

    scratch.write("policy.yaml", policy(&["address: rough", "salary: full"]));
    let expected = json!({"changes": [
        {"requester": PEDRO, "topic": "salary", "from": "no", "to": "full"},
        {"requester": PEDRO, "topic": "address", "from": "full", "to": "rough"},
    ]});
    assert_eq!(scratch.doss(&["diff", "--json"]).succeeds().json(), expected);
    scratch.doss(&["diff", "--exit-code"]).exits(1).says("1 gain(s)");
    scratch.commit("second");
    assert_eq!(scratch.doss(&["diff", "HEAD~1", "--json"]).succeeds().json(), expected);
}

#[test]
fn a_change_to_the_facts_alone_can_widen() {
    let scratch = vault(&["salary: rough", "work: full", "work/bonus: no"]);
    scratch.write("self/work/bonus.md", "5000\n");
    scratch.write("self/work/guess.md", "---\nstatus: suggested\n---\nRemote?\n");
    symlink("../address.md", scratch.vault.join("self/work/link.md")).unwrap();
    scratch.commit("first");
    scratch.write("self/salary.md", fact("enough", "90000"));
    scratch.write("self/work/guess.md", "Remote.\n");
    scratch.git(&["mv", "self/work/bonus.md", "self/work/extra.md"]).succeeds();
    assert_eq!(
        changes(scratch.doss(&["diff", "--json"]).succeeds()),
        ["salary no rough", "work/guess no full"]
    );
    scratch.approve("work/extra");
    assert_eq!(changes(scratch.doss(&["diff", "--json"]).succeeds())[1], "work/extra no full");
}

#[test]
fn a_draft_is_compared_with_the_vault_as_it_stands_and_needs_no_git() {
    let scratch = vault(&["address: rough"]);
    let try_draft = |text: &str| {
        fs::write(scratch.path("draft.yaml"), text).unwrap();
        scratch.doss(&["diff", "--policy", "draft.yaml", "--json"])
    };
    let wider = policy(&["address: full", "salary: rough"]);
    assert_eq!(changes(try_draft(&wider).succeeds()), ["address rough full"]);
    try_draft(&policy(&["address: yes"])).fails_with("draft.yaml:5 [E_POLICY]");

    scratch.write("local/access.yaml", "grants: {friends: {~/src: read}}");
    let renamed = try_draft(&wider.replace("friends", "pals")).fails_with("E_ACCESS");
    assert_eq!(changes(renamed), ["address rough no"]);

    scratch.write("policy.yaml", "groups: [");
    assert_eq!(changes(try_draft(&wider).succeeds()), ["address no full"]);
}

#[test]
fn a_sealed_side_serves_nothing() {
    for (path, text) in [
        ("policy (conflicted copy).yaml", ""),
        ("devices/other.yaml", "id: wrong"),
        ("ledger/other.log", "not JSON\n"),
        ("ledger.log", "not JSON\n"),
    ] {
        let scratch = vault(&["address: full"]);
        scratch.commit("open");
        scratch.write(path, text);
        let sealing = scratch.doss(&["diff", "--json"]).fails_with(path);
        assert_eq!(changes(sealing), ["address full no"]);
        scratch.commit("sealed");
        fs::remove_file(scratch.vault.join(path)).unwrap();
        let mending = scratch.doss(&["diff", "--json"]).succeeds().says("HEAD is sealed");
        assert_eq!(changes(mending), ["address no full"]);
    }
}

#[test]
fn what_cannot_be_compared_is_named() {
    let scratch = vault(&["address: full"]);
    scratch.doss(&["diff"]).fails_with("git history");
    scratch.doss(&["diff", "--policy", "absent.yaml"]).fails_with("absent.yaml");
    scratch.git(&["init", "-q"]).succeeds();
    assert_eq!(changes(scratch.doss(&["diff", "--json"]).succeeds()), ["address no full"]);
    scratch.doss(&["diff", "nonsense"]).fails_with("`nonsense` is not a commit");
}

#[test]
fn as_a_pre_commit_hook_it_stops_widenings_and_nothing_else() {
    let scratch = vault(&["address: full"]);
    scratch.commit("first");
    let hook = format!("#!/bin/sh\nexec '{}' diff --exit-code\n", env!("CARGO_BIN_EXE_doss"));
    scratch.write(".git/hooks/pre-commit", hook);
    let executable = fs::Permissions::from_mode(0o755);
    fs::set_permissions(scratch.vault.join(".git/hooks/pre-commit"), executable).unwrap();

    scratch.git(&["switch", "-qc", "side"]).succeeds();
    scratch.write("policy.yaml", policy(&["address: rough"]));
    scratch.git(&["commit", "-am", "narrow"]).succeeds();
    scratch.git(&["switch", "-q", "main"]).succeeds();
    scratch.git(&["merge", "--no-ff", "--no-commit", "side"]).succeeds();
    scratch.git(&["commit", "-m", "merge"]).succeeds().says("full → rough");

    scratch.write("policy.yaml", policy(&["salary: full"]));
    scratch.git(&["commit", "-am", "widen"]).fails_with("no → full");
}

#[test]
fn taking_away_a_misspelt_rule_is_a_gain_of_the_fact_that_it_held() {
    let scratch = Scratch::with_rules(&["work: full", "work/salry: no"]);
    scratch.write("self/work/salary.md", "90,000 a year.\n");
    scratch.commit("first");
    scratch.doss(&["diff", "--exit-code"]).succeeds();
    scratch.write("policy.yaml", crate::support::policy(&["work: full"]));
    scratch.doss(&["diff", "--exit-code"]).exits(1).says("work/salary  no → full");
}
