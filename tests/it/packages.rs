//! `doss share` in Ana's vault, and `doss receive` in Pedro's.

use std::collections::BTreeMap;
use std::fs;

use crate::support::{self, PEDRO, Ran, Scratch, fact, files_in, policy, run};

fn ana() -> Scratch {
    let ana = Scratch::with_rules(&["home: rough", "work: full", "trip: full until 2999-01-01"]);
    ana.write("self/home.md", fact("Toronto", "SECRET street"));
    ana.write("self/work/role.md", "Engineer %% SECRET comment %%\n");
    ana.write("self/trip.md", "Lisbon\n");
    ana.write("self/health.md", "SECRET allergy\n");
    ana
}

fn pedro() -> Scratch {
    Scratch::with_rules(&["\"*\": full"])
}

/// Returns the file's path.
fn share(sender: &Scratch, name: &str, flags: &[&str]) -> String {
    let file = sender.path(name).to_str().unwrap().to_owned();
    sender.doss(&[&["share", "--for", PEDRO, "--out", &file], flags].concat()).succeeds();
    file
}

fn receive(pedro: &Scratch, file: &str, flags: &[&str]) -> Ran {
    pedro.doss(&[&["receive", file, "--as", "ana"], flags].concat())
}

fn received(pedro: &Scratch) -> BTreeMap<String, String> {
    let mut files = files_in(&pedro.vault.join("peers/ana"));
    files.remove("doss-sender.md").unwrap();
    files
}

fn key(scratch: &Scratch) -> String {
    scratch.doss(&["receive", "--key"]).succeeds().stdout.trim().into()
}

#[test]
fn a_package_holds_one_view_is_recorded_and_is_never_served_onward() {
    let (ana, pedro) = (ana(), pedro());
    let file = share(&ana, "one", &["--until", "3000-06-01"]);
    assert!(!fs::read_to_string(&file).unwrap().contains("SECRET"));
    let ledger = ana.ledger();
    assert!(ledger.len() == 3 && ledger.iter().all(|it| it["via"] == "share" && it["to"] == PEDRO));

    receive(&pedro, &file, &[]).fails_with("--yes");
    assert!(!pedro.vault.join("peers").exists());
    receive(&pedro, &file, &["--yes"]).succeeds().says("3 fact(s) written");
    let files = received(&pedro);
    assert_eq!(Vec::from_iter(files.keys()), ["home.md", "trip.md", "work/role.md"]);
    for part in [&*key(&ana), "source: peer", "x-level: rough", "x-until: 3000-", "---\nToronto\n"]
    {
        assert!(files["home.md"].contains(part), "{part} in {files:?}");
    }
    assert!(files["trip.md"].contains("x-level: full\nx-until: 299"), "{files:?}");

    pedro.write("self/own.md", "Pedro's own\n");
    pedro.write("self/moved.md", &files["home.md"]);
    pedro.doss(&["check"]).succeeds();
    pedro.doss(&["view", "--for", PEDRO, "--out", "view"]).succeeds();
    assert_eq!(Vec::from_iter(files_in(&pedro.path("view/self")).keys()), ["own.md"]);
    let onward = fs::read_to_string(share(&pedro, "onward", &[])).unwrap();
    assert!(onward.contains("Pedro's own") && !onward.contains("Toronto"));
}

#[test]
fn a_newer_package_retracts_and_an_older_one_is_refused() {
    let (ana, other_device, pedro) = (ana(), ana(), pedro());
    let (of_other, old) = (share(&other_device, "old", &[]), share(&ana, "old", &[]));
    receive(&pedro, &old, &["--yes"]).succeeds();
    pedro.write("peers/ana/birthday.md", "Pedro's own note\n");
    let edited = pedro.read("peers/ana/trip.md").replacen("---\n", "---\naliases: [x]\n", 1);
    pedro.write("peers/ana/trip.md", edited);
    ana.write("policy.yaml", policy(&["work: full"]));
    receive(&pedro, &share(&ana, "new", &[]), &[]).succeeds().says("2 retracted");
    let files = received(&pedro);
    assert_eq!(Vec::from_iter(files.keys()), ["birthday.md", "work/role.md"]);
    receive(&pedro, &old, &["--yes"]).fails_with("older");
    receive(&pedro, &of_other, &["--trust", &key(&other_device)]).fails_with("older");

    ana.write("self/birthday.md", "May\n");
    ana.write("policy.yaml", policy(&["birthday: full"]));
    receive(&pedro, &share(&ana, "new", &[]), &[]).fails_with("your own peers/ana/birthday.md");
    assert_eq!(received(&pedro), files);
}

#[test]
fn integrity_and_authenticity_are_reported_apart_and_a_changed_key_must_be_named() {
    let (ana, impostor, pedro) = (ana(), ana(), pedro());
    let (file, other) = (share(&ana, "one", &[]), share(&impostor, "one", &[]));
    let inspect = |file: &str| {
        let report = receive(&pedro, file, &["--inspect", "--json"]).json();
        format!("{} {}", report["integrity"], report["authenticity"].as_str().unwrap())
    };
    assert_eq!(inspect(&file), "true unknown");
    receive(&pedro, &file, &["--yes"]).succeeds();
    assert_eq!([inspect(&file), inspect(&other)], ["true known", "true changed"]);
    assert_eq!(pedro.doss(&["receive", &file, "--inspect", "--json"]).json()["sender"], "ana");

    let (before, text) = (files_in(&pedro.vault), fs::read_to_string(&file).unwrap());
    fs::write(&file, text.replace("Lisbon", "Lagos")).unwrap();
    assert_eq!(inspect(&file), "false unknown");
    receive(&pedro, &file, &["--yes"]).fails_with("signature does not hold");
    receive(&pedro, &other, &["--yes"]).fails_with("another key");
    receive(&pedro, &other, &["--trust", &key(&ana)]).fails_with("did not sign it");
    assert_eq!(files_in(&pedro.vault), before);
    fs::write(&file, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    assert_eq!(inspect(&file), "true known");

    receive(&pedro, &other, &["--trust", &key(&impostor)]).succeeds();
    assert_eq!(inspect(&file), "true changed");
}

#[test]
fn an_encrypted_package_opens_only_for_its_recipient_also_with_age() {
    let (ana, pedro, stranger) = (ana(), pedro(), pedro());
    let file = share(&ana, "one", &["--to", &key(&pedro)]);
    assert!(!String::from_utf8_lossy(&fs::read(&file).unwrap()).contains("Lisbon"));
    key(&stranger);
    receive(&stranger, &file, &["--yes"]).fails_with("another key");
    receive(&pedro, &file, &["--yes"]).succeeds();
    assert!(received(&pedro)["trip.md"].ends_with("Lisbon\n"));
    require!(support::has_program("age"), "age");
    let identity = pedro.vault.join("local/keys/packages.key");
    run(pedro.program("age").args(["-d", "-i"]).arg(identity).arg(&file)).succeeds().says("Lisbon");
}

#[test]
fn nothing_is_written_through_a_link_outside_peers_or_over_another_file() {
    let (ana, pedro) = (ana(), pedro());
    let file = share(&ana, "one", &[]);
    for name in ["../self", "requests", ".git", "Ana/x"] {
        pedro.doss(&["receive", &file, "--as", name, "--yes"]).exits(1);
    }
    fs::create_dir_all(pedro.vault.join("peers/ana")).unwrap();
    std::os::unix::fs::symlink("../../self", pedro.vault.join("peers/ana/work")).unwrap();
    receive(&pedro, &file, &["--yes"]).fails_with("peers/ana/work is in the way");
    assert!(files_in(&pedro.vault.join("self")).is_empty());
    assert_eq!(pedro.vault.join("peers/ana").read_dir().unwrap().count(), 1);

    run(pedro.program("mkfifo").arg("pipe")).succeeds();
    receive(&pedro, "pipe", &[]).fails_with("not a regular file");
    fs::write(ana.path("thesis"), "years of work").unwrap();
    fs::write(ana.path("passwords.age"), "age-encryption.org/v1\n").unwrap();
    for out in ["thesis", "passwords.age"] {
        ana.doss(&["share", "--for", PEDRO, "--out", out]).fails_with("is no package");
    }
}

#[test]
fn an_attachment_is_left_out_and_named_and_is_not_recorded_as_read() {
    let ana = ana();
    ana.write("policy.yaml", ana.read("policy.yaml") + "    work/badge.png: full\n");
    ana.write("self/work/badge.png", b"\x89PNG\r\n\x1a\n");
    let share = ana.doss(&["share", "--for", PEDRO, "--out", "one"]).succeeds();
    share.says("3 fact(s)").says("1 attachment(s) left out");
    assert_eq!(ana.ledger().len(), 3);
}

#[test]
fn a_copy_of_a_received_text_is_held_at_once_and_the_sender_can_be_forgotten() {
    const TEXT: &str = "I have had a chronic illness since the spring of last year.\n";
    let (ana, pedro) = (ana(), Scratch::new());
    pedro.doss(&["init", "--no-connect", "--git-name", "P", "--git-email", "p@x.org"]).succeeds();
    pedro.write("policy.yaml", policy(&["\"*\": full"]));
    pedro.write("self/own.md", "Pedro's own\n");
    pedro.doss(&["sync"]).succeeds();
    ana.write("self/work/leave.md", TEXT);
    receive(&pedro, &share(&ana, "one", &[]), &["--yes"]).succeeds();
    pedro.write("self/copy.md", TEXT);
    assert_eq!(pedro.held(), ["copy"]);
    pedro.doss(&["forget", "peers/ana", "--yes"]).succeeds();
    let history = pedro.git(&["log", "--all", "-p"]).succeeds().stdout;
    assert!(history.contains("Pedro's own") && !history.contains("Lisbon"));
    assert!(!pedro.vault.join("peers/ana").exists());
}
