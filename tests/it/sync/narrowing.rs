//! A command that takes something away sends that at once, and `devices` shows where it arrived.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use super::*;
use crate::support::{PEDRO, eventually};

const SENT: &str = "✓ sent to the remote";
const NOT_SENT: &str = "NOT SENT";

fn revoke_role(device: &Scratch) -> Ran {
    device.doss(&["revoke", PEDRO, "work/role"]).succeeds()
}

/// What `asking` says of `device`.
fn standing(asking: &Scratch, device: &Scratch) -> Value {
    let all = asking.doss(&["devices", "--json"]).succeeds().json();
    all.as_array().unwrap().iter().find(|it| it["id"] == id(device)).unwrap().clone()
}

#[test]
fn each_command_that_narrows_sends_it_and_leaves_the_drafts_here() {
    for (command, left) in [
        (&["revoke", PEDRO, "work/role"][..], &["profile/address.md"][..]),
        (&["unset", "friends", "work"], &["profile/address.md"]),
        (&["group", "remove", "friends", PEDRO], &[]),
    ] {
        let pair = Pair::new();
        script(pair.laptop.vault.join(".git/hooks/pre-commit"), "exit 1");
        pair.laptop.write("notes/draft.md", "A draft\n");
        pair.laptop.write(ADDRESS, fact("Ottawa", "A draft"));
        pair.laptop.doss(command).succeeds().says(SENT);
        assert_eq!(pair.pushed("policy.yaml").unwrap(), pair.laptop.read("policy.yaml"));
        assert_eq!(status(&pair.laptop), format!(" M {ADDRESS}\n?? notes/draft.md"));
        sync(&pair.server).succeeds();
        assert_eq!(served(&pair.server), left);
        assert!(!pair.server.read(ADDRESS).contains("draft"));
    }
}

#[test]
fn a_grant_waits_for_a_sync_even_when_a_revocation_follows_it() {
    let pair = Pair::new();
    let granted = pair.laptop.doss(&["grant", "friends", "profile", "full"]).succeeds();
    assert!(!granted.says("after `doss sync`").stdout.contains(SENT));
    pair.laptop.doss(&["revoke", PEDRO, "work/role", "--dry-run"]).succeeds();
    assert_eq!(pair.pushed("policy.yaml").unwrap(), policy(&RULES));

    revoke_role(&pair.laptop).says(SENT).says("newly grants");
    sync(&pair.server).succeeds();
    assert_eq!(served_text(&pair.server), "Toronto\n");
    pair.exchange();
    assert_eq!(served_text(&pair.server), "SECRET street\n");
}

#[test]
fn a_revocation_reaches_a_fact_whose_move_is_not_synced() {
    let pair = Pair::new();
    pair.laptop.doss(&["mv", "work/role", "work/title"]).succeeds();
    pair.laptop.doss(&["revoke", PEDRO, "work/title"]).succeeds().says(SENT);
    sync(&pair.server).succeeds();
    assert_eq!(served(&pair.server), ["profile/address.md"]);
    pair.exchange();
    assert!(pair.server.read("self/work/title.md").starts_with("Engineer"));
}

#[test]
fn a_revocation_reaches_a_moved_fact_whose_old_name_is_taken() {
    let pair = Pair::new();
    pair.laptop.doss(&["mv", "work/role", "work/title"]).succeeds();
    pair.laptop.write(ROLE, "Gardener\n");
    pair.laptop.doss(&["revoke", PEDRO, "work/title"]).succeeds().says(SENT);
    sync(&pair.server).succeeds();
    assert_eq!(served_text(&pair.server), "Toronto\n");
}

#[test]
fn a_rule_on_a_tag_reaches_a_text_whose_tag_is_not_synced() {
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    laptop.write(ROLE, "Engineer\n\n## Pay\nSECRET 182,000 a year\n");
    pair.exchange();
    laptop.write(ROLE, laptop.read(ROLE).replace("## Pay", "## Pay #pay"));
    laptop.doss(&["tag", "pay", "--nobody"]).succeeds().says(SENT).says("withhold all of");
    sync(server).succeeds();
    assert_eq!(served(server), ["profile/address.md"]);
    pair.exchange();
    assert_eq!(view(server)["work/role.md"], "Engineer\n\n");
}

#[test]
fn taking_back_the_rule_that_released_a_held_fact_is_sent() {
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    laptop.write("self/diary.md", "SECRET is what I have told nobody at the office so far");
    pair.exchange();
    laptop.write("self/work/copy.md", laptop.read("self/diary.md"));
    pair.exchange();
    laptop.doss(&["grant", "friends", "work/copy", "full"]).succeeds();
    pair.exchange();
    assert!(served_text(server).contains("SECRET"));
    laptop.doss(&["unset", "friends", "work/copy"]).succeeds().says(SENT);
    sync(server).succeeds();
    assert_eq!(served(server), ["profile/address.md", "work/role.md"]);
}

#[test]
fn a_revocation_says_that_it_followed_another_devices_move() {
    let Pair { laptop, server, .. } = &Pair::new();
    server.doss(&["mv", "work/role", "job/role"]).succeeds();
    sync(server).succeeds();
    let told = revoke_role(laptop).succeeds().says("the rule has followed it").says(SENT);
    assert!(!told.stdout.contains("could not see") && !told.stderr.contains("W_UNMATCHED"));
    assert_eq!(served(laptop), ["profile/address.md"]);
}

#[test]
fn a_narrowing_that_cannot_be_sent_holds_here_and_goes_with_the_next_try() {
    const UNSENT: &str = "other devices still serve";
    for is_refused in [false, true] {
        let pair = Pair::new();
        let hook = pair.remote.join("hooks/pre-receive");
        match is_refused {
            true => script(hook.clone(), "echo over quota; exit 1"),
            false => pair.set_reachable(false),
        }
        let why = if is_refused { "over quota" } else { "cannot reach" };
        assert!(!revoke_role(&pair.laptop).says(NOT_SENT).says(why).stdout.contains(SENT));
        assert_eq!(served(&pair.laptop), ["profile/address.md"]);
        assert_eq!(standing(&pair.laptop, &pair.laptop)["current"], true);
        assert_eq!(standing(&pair.laptop, &pair.server)["current"], false);
        pair.laptop.doss(&["doctor"]).exits(1).says(UNSENT);
        match is_refused {
            true => fs::remove_file(hook).unwrap(),
            false => pair.set_reachable(true),
        }
        revoke_role(&pair.laptop).says(SENT);
        assert!(!format!("{:?}", pair.laptop.doss(&["doctor"])).contains(UNSENT));
        assert_eq!(pair.pushed("policy.yaml").unwrap(), pair.laptop.read("policy.yaml"));
    }
}

#[test]
fn a_busy_device_lets_a_slow_one_push() {
    let pair = Pair::new();
    // Each push of the laptop's takes until the server has pushed again, or three seconds.
    let tip = format!("git --git-dir '{}' rev-parse main", pair.remote.display());
    let slow = format!(
        "was=$({tip}); for _ in $(seq 30); do [ $({tip}) = $was ] && sleep 0.1; done; git receive-pack"
    );
    git(&pair.laptop, &["config", "remote.origin.receivepack", &slow]);
    let is_done = AtomicBool::new(false);
    let (revoked, lines) = std::thread::scope(|scope| {
        let busy = scope.spawn(|| {
            let mut lines = 0;
            while lines < 200 && !is_done.load(Ordering::Relaxed) {
                record(&pair.server, "busy");
                sync(&pair.server).succeeds();
                lines += 1;
            }
            lines
        });
        let revoked = pair.laptop.doss(&["revoke", PEDRO, "work/role"]);
        is_done.store(true, Ordering::Relaxed);
        (revoked, busy.join().unwrap())
    });
    revoked.succeeds().says(SENT);
    sync(&pair.server).succeeds();
    assert_eq!(served(&pair.server), ["profile/address.md"]);
    let ledger = pair.pushed(&format!("ledger/{}.log", id(&pair.server))).unwrap();
    assert_eq!(ledger.matches("busy").count(), lines);
    assert!(!git(&pair.laptop, &["ls-remote", "origin"]).contains("waiting"));
}

#[test]
fn a_revocation_does_not_wait_for_a_server_here_whose_fetch_hangs() {
    let pair = Pair::new();
    let server = pair.laptop.serve(&["--sync-every", "50ms"]);
    // Only a sync in the background tells git not to ask.
    let hung = pair.laptop.path("hung");
    let hang = format!(
        "[ \"$GIT_TERMINAL_PROMPT\" ] && touch '{}' && sleep 100; git upload-pack",
        hung.display()
    );
    git(&pair.laptop, &["config", "remote.origin.uploadpack", &hang]);
    eventually("the fetch hangs", || hung.exists());
    revoke_role(&pair.laptop).says(SENT);
    // It gave way, and did not run into its timeout.
    assert!(!server.log().contains("sync failed"), "{}", server.log());
}

#[test]
fn devices_shows_who_has_the_latest_narrowing_and_a_poll_writes_nothing() {
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    revoke_role(laptop);
    let listed = laptop.doss(&["devices"]).succeeds().stdout;
    assert_eq!(listed.matches("has the latest revocation, since 2").count(), 1, "{listed}");
    assert_eq!(listed.matches("lacks the revocation of 2").count(), 1, "{listed}");
    assert_eq!(standing(laptop, server)["current"], false);

    let commits = || git(laptop, &["ls-remote", "--heads", "origin"]);
    let before = commits();
    sync(server).succeeds();
    let arrived = standing(laptop, server);
    assert!(arrived["current"] == true && arrived["since"].is_string(), "{arrived}");
    assert_eq!(commits(), before);

    laptop.write("self/work/desk.md", "By the window\n");
    sync(laptop).succeeds();
    let references = git(laptop, &["ls-remote", "origin"]);
    (0..2).for_each(|_| _ = sync(server).succeeds());
    assert_eq!(git(laptop, &["ls-remote", "origin"]), references);
    assert_eq!(standing(laptop, server), arrived);
}

#[test]
fn a_redaction_a_deletion_and_a_grant_taken_back_each_count_as_a_narrowing() {
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    let granted = policy(&["profile: full", "work: full"]);
    let narrowings: [&dyn Fn(); 3] = [
        &|| laptop.write(ROLE, "Engineer\n"),
        &|| fs::remove_file(laptop.vault.join(ROLE)).unwrap(),
        &|| {
            laptop.write("policy.yaml", &granted);
            pair.exchange();
            laptop.write("policy.yaml", policy(&RULES));
            assert_eq!(standing(laptop, server)["current"], false);
        },
    ];
    for narrow in narrowings {
        narrow();
        sync(laptop).succeeds();
        assert_eq!(standing(laptop, server)["current"], false);
        sync(server).succeeds();
        assert_eq!(standing(laptop, server)["current"], true);
    }
}
