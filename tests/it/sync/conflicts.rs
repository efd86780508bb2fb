//! Both devices changed the same thing.

use std::fs;

use super::*;
use crate::support::PEDRO;

#[test]
fn edits_to_different_lines_merge() {
    let pair = Pair::new();
    pair.laptop.write(ROLE, "Manager\n\nsince 2020\n\nin Toronto\n");
    pair.server.write(ROLE, "Engineer\n\nsince 2020\n\nin Lisbon\n");
    sync(&pair.laptop).succeeds();
    sync(&pair.server).succeeds();
    assert_eq!(pair.pushed(ROLE).unwrap(), "Manager\n\nsince 2020\n\nin Lisbon\n");
    assert_eq!(status(&pair.server), "");
}

#[test]
fn a_conflict_in_a_fact_keeps_both_edits_withholds_it_and_lets_the_policy_through() {
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    laptop.write(ROLE, "Manager\n");
    laptop.write("policy.yaml", policy(&["profile: rough", "work: full", "notes: no"]));
    sync(laptop).succeeds();
    server.write(ROLE, "Director\n");
    record(server, "sent");
    let failed = sync(server).exits(1);
    assert!(
        failed.stderr.starts_with("error: pull hit a conflict in self/work/role.md"),
        "{failed:?}"
    );
    assert_eq!(
        server.read(ROLE),
        "<<<<<<< this device\nDirector\n=======\nManager\n>>>>>>> another device\n"
    );
    assert_eq!(server.read("policy.yaml"), laptop.read("policy.yaml"));
    assert_eq!(served(server), ["profile/address.md"]);
    assert!(pair.pushed(&format!("ledger/{}.log", id(server))).is_some());

    sync(server).exits(1).says("[E_CONFLICT]");
    assert!(pair.pushed(ROLE).unwrap().ends_with("synced\n---\nManager\n"));
    server.write(ROLE, "Managing director\n");
    sync(server).succeeds();
    sync(laptop).succeeds();
    assert_eq!(laptop.read(ROLE), "Managing director\n");
}

#[test]
fn an_edit_survives_a_deletion_elsewhere_and_is_not_served() {
    for deleter_syncs_first in [true, false] {
        let Pair { laptop, server, .. } = &Pair::new();
        let (deleter, editor) =
            if deleter_syncs_first { (laptop, server) } else { (server, laptop) };
        fs::remove_file(deleter.vault.join(ROLE)).unwrap();
        editor.write(ROLE, "Manager");
        sync(laptop).succeeds();
        sync(server).fails_with("conflict");
        assert!(server.read(ROLE).contains("\nManager\n"));
        assert_eq!(served(server), ["profile/address.md"]);
    }
}

#[test]
fn an_uncommitted_file_with_a_fault_is_not_overwritten() {
    let Pair { laptop, server, .. } = &Pair::new();
    laptop.write(ROLE, "Engineer\n\nsince 2020\n\nin Lisbon\n");
    laptop.write("self/work/desk.md", "Third floor\n");
    sync(laptop).succeeds();
    server.write(ROLE, "---\nstaus: x\n---\nEngineer\n\nsince 2020\n\nin Toronto\n");
    server.write("self/work/desk.md", b"caf\xe9\n");
    sync(server).exits(1);
    assert_eq!(server.read(ROLE), "---\nstaus: x\n---\nEngineer\n\nsince 2020\n\nin Lisbon\n");
    let desk = fs::read(server.vault.join("self/work/desk.md")).unwrap();
    assert_eq!(
        desk,
        b"<<<<<<< this device\ncaf\xe9\n=======\nThird floor\n>>>>>>> another device\n"
    );
}

#[test]
fn a_policy_with_a_fault_keeps_both_edits_seals_and_keeps_new_facts_at_home() {
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    laptop.write("policy.yaml", policy(&["profile: rough", "work: full", "work/role: no"]));
    sync(laptop).succeeds();
    server.write("policy.yaml", policy(&["profile: rough", "work: full", "work/salary: nope"]));
    server.write("self/work/salary.md", "SECRET\n");
    sync(server).fails_with("pull hit a conflict in policy.yaml");
    server.doss(&["view", "--for", PEDRO, "--out", "view"]).fails_with("sealed");
    assert!(["work/role: no", "nope"].iter().all(|it| server.read("policy.yaml").contains(it)));
    sync(server).exits(1);
    assert_eq!(pair.pushed("self/work/salary.md"), None);

    let both = policy(&["profile: rough", "work: full", "work/role: no", "work/salary: no"]);
    server.write("policy.yaml", &both);
    sync(server).succeeds();
    assert_eq!(pair.pushed("policy.yaml").unwrap(), both);
    assert_eq!(served(server), ["profile/address.md"]);
}

#[test]
fn two_valid_edits_that_merge_into_an_invalid_vault_are_no_success() {
    let Pair { laptop, server, .. } = &Pair::new();
    laptop.write("policy.yaml", policy(&["profile: rough", "work: full", "health: rough"]));
    sync(laptop).succeeds();
    server.write("self/health/blood.md", "A+\n");
    sync(server).succeeds().says("self/health/blood.md").says("[E_ROUGH]");
}

#[test]
fn conflict_markers_in_a_rule_file_are_not_committed() {
    let pair = Pair::new();
    pair.laptop.write("CONTENT.md", "laptop\n");
    sync(&pair.laptop).succeeds();
    pair.server.write("CONTENT.md", "server\n");
    sync(&pair.server).fails_with("conflict in CONTENT.md");
    sync(&pair.server).exits(1).says("CONTENT.md:1 [E_CONFLICT]");
    assert_eq!(pair.pushed("CONTENT.md").unwrap(), "laptop\n");
}

#[test]
fn two_copies_of_one_device_lose_no_ledger_line() {
    let Pair { laptop, server, .. } = &Pair::new();
    git(server, &["config", "doss.device", &id(laptop)]);
    record(laptop, "one");
    record(server, "two");
    sync(laptop).succeeds();
    sync(server).succeeds();
    let mut notes: Vec<_> = server.ledger().iter().map(|line| line["note"].to_string()).collect();
    notes.sort();
    assert_eq!(notes, ["\"one\"", "\"two\""]);
}

#[test]
fn a_remote_that_was_set_back_does_not_bring_an_older_policy() {
    let pair = Pair::new();
    pair.laptop.write("policy.yaml", policy(&REVOKED));
    sync(&pair.laptop).succeeds();
    pair.server.git(&["push", "-q", "--force"]).succeeds();
    sync(&pair.laptop).succeeds();
    assert_eq!(pair.laptop.read("policy.yaml"), policy(&REVOKED));
    assert_eq!(pair.pushed("policy.yaml").unwrap(), policy(&REVOKED));
}

#[test]
fn a_rebase_that_the_owner_started_is_left_to_them() {
    let Pair { laptop, server, .. } = &Pair::new();
    laptop.write(ROLE, "Manager\n");
    sync(laptop).succeeds();
    server.write(ROLE, "Director\n");
    server.commit("by hand");
    server.git(&["pull", "-q", "--rebase"]).exits(1);
    server.write(ROLE, "Resolved\n");
    server.write("self/work/new.md", "New\n");
    sync(server).fails_with("in the middle of a rebase");
    server.doss(&["hook", "stop"]).succeeds().says("in the middle of a rebase");
    assert_eq!([server.read(ROLE), server.read("self/work/new.md")], ["Resolved\n", "New\n"]);
    server.git(&["add", ROLE]).succeeds();
    server.git(&["-c", "core.editor=true", "rebase", "--continue"]).succeeds();
    sync(server).succeeds();
}

#[test]
fn a_redaction_that_conflicts_is_held_on_the_device_that_still_has_the_text() {
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    laptop.write(ROLE, "Engineer\nSECRET offer from Acme\n");
    pair.exchange();
    laptop.write(ROLE, "Manager\nSECRET offer from Acme\n");
    server.write(ROLE, "Engineer\n");
    sync(laptop).succeeds();
    sync(server).fails_with("conflict");
    sync(laptop).succeeds().says("self/work/role.md [W_HELD]");
    assert_eq!(served(laptop), ["profile/address.md"]);
}

#[test]
fn a_fact_with_a_fault_stays_on_the_other_device_while_an_edit_of_it_waits() {
    let pair = Pair::new();
    pair.laptop.write(ROLE, "---\nsource: ownr\n---\nManager\n");
    pair.exchange();
    pair.server.write(ROLE, "<<<<<<< mine\nDirector\n");
    sync(&pair.server).exits(1);
    sync(&pair.laptop).succeeds();
    pair.laptop.write(ROLE, pair.laptop.read(ROLE).replace("ownr", "owner"));
    assert!(pair.laptop.read(ROLE).ends_with("Manager\n"));
    assert_eq!(served(&pair.laptop), ["profile/address.md"]);
}
