//! G7: a remote whose history was rewritten only narrows.

use std::fs;

use super::*;

const GRANTED: [&str; 2] = ["profile: full", "work: full"];

/// Drops the last commits from the remote, as the owner would with git.
fn set_back(device: &Scratch, to: &str) {
    git(device, &["reset", "-q", "--hard", to]);
    git(device, &["push", "-q", "--force"]);
}

#[test]
fn a_withdrawn_grant_is_not_pushed_back_or_kept_in_force_and_unpushed_work_is_kept() {
    for fetches_by_hand in [false, true] {
        let pair = Pair::new();
        let Pair { laptop, server, .. } = &pair;
        laptop.write("policy.yaml", policy(&GRANTED));
        laptop.write("notes/a.md", "stays\n");
        pair.exchange();
        assert!(served_text(server).contains("SECRET"));
        let withdrawn = git(laptop, &["rev-parse", "HEAD"]);
        laptop.write("policy.yaml", policy(&RULES));
        git(laptop, &["commit", "-q", "--amend", "-am", "without the grant"]);
        git(laptop, &["push", "-q", "--force"]);

        server.write("self/work/desk.md", "Third floor\n");
        if fetches_by_hand {
            server.commit("unpushed");
            git(server, &["fetch", "-q"]);
        }
        sync(server).succeeds().says("rewritten");
        sync(laptop).succeeds();
        for device in [laptop, server] {
            assert_eq!(device.read("policy.yaml"), policy(&RULES));
            assert_eq!(served(device), ["profile/address.md", "work/desk.md", "work/role.md"]);
            assert!(!git(device, &["rev-list", "origin/main"]).contains(&withdrawn));
        }
        assert_eq!(sync(server).succeeds().warnings(), "");
    }
}

#[test]
fn withdrawn_narrowings_deactivations_and_ledger_lines_stay() {
    let pair = Pair::new();
    let Pair { laptop, server, remote } = &pair;
    let stolen = Scratch::new();
    init(&stolen, &["--from", remote.to_str().unwrap()]).succeeds();
    let before = git(&stolen, &["rev-parse", "HEAD"]);
    laptop.write("policy.yaml", policy(&["profile: no", "work: full", "health: full"]));
    record(laptop, "on record");
    sync(laptop).succeeds();
    laptop.doss(&["deactivate", &id(&stolen)]).succeeds();
    sync(server).succeeds();

    set_back(&stolen, &before);
    sync(server).succeeds();
    sync(laptop).succeeds();
    server.write("self/health/blood.md", "SECRET\n");
    assert_eq!(served(server), ["work/role.md"]);
    assert_eq!(laptop.read("policy.yaml"), server.read("policy.yaml"));
    assert!(
        pair.pushed(&format!("devices/{}.yaml", id(&stolen)))
            .unwrap()
            .contains("status: deactivated")
    );
    assert_eq!(
        pair.pushed(&format!("ledger/{}.log", id(laptop))).unwrap().matches("on record").count(),
        1
    );
}

#[test]
fn withdrawn_text_is_kept_here_and_named_and_a_withdrawn_redaction_or_deletion_holds() {
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    laptop.write("self/work/desk.md", "Third floor\n");
    laptop.write("self/work/gone.md", "SECRET old\n");
    laptop.write("self/work/plan.md", "SECRET plan\n");
    pair.exchange();
    laptop.write("self/work/pay.md", "SECRET pay\n");
    laptop.write("self/work/desk.md", "Third floor\nSECRET key\n");
    laptop.write("self/work/plan.md", "Ask me\n");
    fs::remove_file(laptop.vault.join("self/work/gone.md")).unwrap();
    pair.exchange();

    set_back(laptop, "HEAD~");
    sync(server)
        .succeeds()
        .says("self/work/plan.md [W_HELD]")
        .says("self/work/pay.md (conflicted copy 1)");
    assert_eq!(server.read("self/work/pay.md (conflicted copy 1)"), "SECRET pay\n");
    assert_eq!(server.read("self/work/plan.md (conflicted copy 1)"), "Ask me\n");
    assert!(!sync(server).succeeds().says("W_CONFLICT").stdout.contains("up to date"));
    sync(laptop).succeeds();
    for device in [laptop, server] {
        assert_eq!(served(device), ["profile/address.md", "work/desk.md", "work/role.md"]);
        assert!(!served_text(device).contains("SECRET"));
    }
    assert!(!git(server, &["log", "-p", "origin/main"]).contains("SECRET pay"));
}

#[test]
fn a_withdrawn_move_puts_the_facts_back_with_their_grants_and_later_narrowings() {
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    laptop.write("self/work/desk.md", "Third floor\n");
    laptop.write("self/work/pay.md", "SECRET pay\n");
    pair.exchange();
    let before = git(laptop, &["rev-parse", "HEAD"]);
    laptop.doss(&["mv", "work", "job"]).succeeds();
    pair.exchange();
    server.doss(&["revoke", "friends", "job/pay"]).succeeds();
    sync(server).succeeds();

    set_back(laptop, &before);
    assert!(!sync(server).succeeds().says("rewritten").stderr.contains("conflicted copy"));
    sync(laptop).succeeds();
    for device in [laptop, server] {
        assert_eq!(served(device), ["profile/address.md", "work/desk.md", "work/role.md"]);
        assert_eq!(device.read("self/work/pay.md"), "SECRET pay\n");
        assert!(!device.vault.join("self/job").exists());
    }
}

#[test]
fn a_history_that_was_squashed_to_purge_a_file_is_followed() {
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    laptop.write("notes/key.md", "SECRET key\n");
    pair.exchange();
    git(laptop, &["rm", "-q", "notes/key.md"]);
    let root = git(laptop, &["commit-tree", "-m", "anew", &git(laptop, &["write-tree"])]);
    set_back(laptop, &root);
    sync(server).succeeds().says("notes/key.md (conflicted copy 1)");
    assert_eq!(git(server, &["rev-list", "origin/main"]), root);
    assert_eq!(git(server, &["rev-parse", "HEAD"]), root);
    assert_eq!(served(server), ["profile/address.md", "work/role.md"]);
}

#[test]
fn a_rewrite_between_the_fetch_and_the_push_is_not_undone() {
    let pair = Pair::new();
    let Pair { laptop, server, remote } = &pair;
    let before = git(laptop, &["rev-parse", "HEAD"]);
    laptop.write("policy.yaml", policy(&GRANTED));
    pair.exchange();
    let once = format!(
        "rm \"$0\"; git --git-dir '{0}' update-ref refs/heads/main {before}; exec git-receive-pack \"$@\"",
        remote.display()
    );
    script(server.path("first"), &once);
    let (first, receive) = (server.path("first"), server.path("receive"));
    script(
        receive.clone(),
        &format!(
            "[ -e '{0}' ] && exec '{0}' \"$@\"; exec git-receive-pack \"$@\"",
            first.display()
        ),
    );
    git(server, &["config", "remote.origin.receivepack", receive.to_str().unwrap()]);
    server.write("notes/a.md", "unpushed\n");
    sync(server).succeeds();
    assert_eq!(pair.pushed("policy.yaml").unwrap(), policy(&RULES));
    assert!(pair.pushed("notes/a.md").is_some());
}

#[test]
fn rewording_a_commit_does_not_undo_what_another_device_did_after_it() {
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    laptop.write("policy.yaml", policy(&GRANTED));
    laptop.write("self/work/gone.md", "SECRET old\n");
    laptop.write("self/work/plan.md", "SECRET plan\n");
    pair.exchange();
    server.write("policy.yaml", policy(&RULES));
    server.write("self/work/plan.md", "Ask me\n");
    fs::remove_file(server.vault.join("self/work/gone.md")).unwrap();
    sync(server).succeeds();

    git(laptop, &["commit", "-q", "--amend", "-m", "reworded"]);
    git(laptop, &["push", "-q", "--force"]);
    sync(server).succeeds().says("self/work/plan.md [W_HELD]");
    sync(laptop).succeeds();
    for device in [laptop, server] {
        assert_eq!(served(device), ["profile/address.md", "work/role.md"]);
        assert!(!served_text(device).contains("SECRET"));
    }
}

#[test]
fn an_emptied_remote_is_not_filled_again_unasked_but_a_new_one_is() {
    let pair = Pair::new();
    let Pair { laptop, server, remote } = &pair;
    laptop.write("policy.yaml", policy(&GRANTED));
    pair.exchange();
    git(laptop, &["reset", "-q", "--hard", "HEAD~"]);
    fs::remove_dir_all(remote).unwrap();
    bare(laptop);
    sync(server).fails_with("git push origin HEAD:main");
    assert_eq!(pair.pushed("policy.yaml"), None);
    git(laptop, &["push", "-q", "origin", "HEAD:main"]);
    sync(server).succeeds().says("rewritten");
    assert_eq!(
        [server.read("policy.yaml"), pair.pushed("policy.yaml").unwrap()],
        [(); 2].map(|()| policy(&RULES))
    );

    git(server, &["remote", "set-url", "origin", bare(server).to_str().unwrap()]);
    sync(server).succeeds();
    assert_eq!(git(server, &["rev-parse", "origin/main"]), git(server, &["rev-parse", "HEAD"]));
}

#[test]
fn a_withdrawn_tag_goes_on_hiding_its_fact() {
    let Pair { laptop, server, .. } = &Pair::new();
    let before = git(server, &["rev-parse", "HEAD"]);
    laptop.write(ROLE, laptop.read(ROLE) + "#private\n");
    sync(laptop).succeeds();
    set_back(server, &before);
    for device in [laptop, server] {
        sync(device).succeeds();
        assert_eq!(served(device), ["profile/address.md"]);
    }
}
