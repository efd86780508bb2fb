//! `grant`, `revoke`, `group` and `mv`, judged by the views that they leave.

use std::fs;
use std::time::Duration;

use crate::support::{Scratch, fact, files_in, rounds};

const POLICY: &str = "\
# Who is who
groups:
  pedro: [telegram:2001, slack:U0PEDRO]  # one person
  bob: [telegram:2002]
  friends: [pedro, bob, kordi:mei]

can-see:
  friends:
    plans: full
    work: rough
    work/pay: no  # ask first
  bob:
    plans/party: never
";
const FORMAT_1: &str =
    "groups:\n  a: [k:a, k:b]\n  b: [k:c]\ncan-see:\n  a:\n    work: full\n  b:\n    work: full\n";
const FACTS: [&str; 5] = ["bio", "plans/party", "plans/trip", "work/pay", "work/role"];

fn vault(policy: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("policy.yaml", policy);
    for topic in FACTS {
        scratch.write(&format!("self/{topic}.md"), fact(&format!("~{topic}"), topic));
    }
    scratch
}

/// The texts that `who` is served: a fact's first topic, after a `~` if it is rough.
fn view(scratch: &Scratch, who: &str) -> String {
    scratch.doss(&["view", "--for", who, "--out", "out"]).succeeds();
    let files = files_in(&scratch.path("out/self"));
    let mut texts = Vec::from_iter(files.values().map(|text| text.trim()));
    texts.sort();
    texts.join(" ")
}

#[test]
fn a_grant_to_an_id_carries_the_narrower_rules_and_keeps_the_file() {
    let scratch = vault(POLICY);
    let ran = scratch.doss(&["grant", "kordi:mei", "Work/", "FULL"]).succeeds();
    ran.says("1 widening(s)\n+  kordi:mei  work/role  rough → full\n").says(
        "`work/pay: no` is carried into the grant, from friends `work/pay: no` (policy.yaml:11)",
    );
    let expected = POLICY.replace("mei]\n", "mei]\n  kordi-mei: [kordi:mei]\n")
        + "  kordi-mei:\n    work: full\n    work/pay: no\n";
    assert_eq!(scratch.read("policy.yaml"), expected);
    assert_eq!(view(&scratch, "kordi:mei"), "plans/party plans/trip work/role");
    assert_eq!(view(&scratch, "telegram:2002"), "plans/trip ~work/role");
    scratch.doss(&["grant", "kordi:mei", "work", "full"]).succeeds().says("already says so");
}

#[test]
fn a_grant_ends_after_a_span_or_a_date_and_explain_and_tidy_say_so() {
    let scratch = vault(FORMAT_1);
    let grant = |until| scratch.doss(&["grant", "k:a", "bio", "full", "--until", until]);
    grant("2999-01-08").succeeds().says("no → full until 2999-01-09T00:00:00Z");
    assert!(scratch.read("policy.yaml").contains("bio: full until 2999-01-08\n"));
    scratch.doss(&["explain", "--for", "k:a", "bio"]).says("ends at 2999-01-09T00:00:00Z");
    grant("7d").succeeds().says("full → no from 20");
    let explained = scratch.doss(&["explain", "--for", "k:a", "bio", "--json"]).json();
    let end: jiff::Timestamp = explained["facts"][0]["until"].as_str().unwrap().parse().unwrap();
    assert_eq!((end.duration_since(jiff::Timestamp::now()).as_secs() + 600) / 3600, 7 * 24);
    grant("2001-01-01").fails_with("has already passed");
    grant("friday").fails_with("is not a duration");

    scratch.write("policy.yaml", format!("{FORMAT_1}    bio: rough until 2001-01-08\n"));
    fs::write(scratch.vault.join("self/bio.md"), "no rough value").unwrap();
    scratch.doss(&["check"]).succeeds();
    scratch.doss(&["tidy"]).says("lapsed rules (1)").says("b `bio: rough until 2001-01-08`");
    assert_eq!(
        scratch.doss(&["explain", "--for", "b", "bio", "--json"]).json()["facts"][0]["reason"],
        "lapsed"
    );
}

#[test]
fn a_never_defeats_a_grant_only_for_those_whom_it_covers() {
    let scratch = vault(POLICY);
    for who in ["bob", "telegram:2002"] {
        scratch
            .doss(&["grant", who, "plans/party", "full"])
            .fails_with("bob `plans/party: never` (policy.yaml:13) would defeat");
    }
    assert_eq!(scratch.read("policy.yaml"), POLICY);
    scratch
        .doss(&["grant", "anyone", "plans/party", "rough"])
        .succeeds()
        .says("still holds")
        .says("+  anyone");
    assert_eq!(view(&scratch, "irc:stranger"), "~plans/party");
    assert_eq!(view(&scratch, "telegram:2002"), "plans/trip ~work/role");
    scratch.doss(&["grant", "bob", "plans/party", "full", "--lift-never"]).succeeds();
    assert_eq!(view(&scratch, "telegram:2002"), "plans/party plans/trip ~work/role");
}

#[test]
fn a_revocation_beats_other_groups_voids_folders_and_names_other_ids() {
    let scratch = vault(POLICY);
    scratch.write("local/access.yaml", "grants:\n  friends:\n    /srv/photos: read\n");
    scratch
        .doss(&["revoke", "telegram:2001", "plans"])
        .succeeds()
        .says("slack:U0PEDRO still has access");
    assert_eq!(view(&scratch, "telegram:2001"), "~work/role");
    let has_folders =
        || fs::read_to_string(scratch.path("out/access.json")).unwrap().contains("photos");
    assert!(has_folders());
    scratch.doss(&["revoke", "pedro"]).succeeds().says("4 narrowing(s)");
    assert_eq!(view(&scratch, "slack:U0PEDRO"), "");
    assert!(!has_folders());
    assert_eq!(view(&scratch, "kordi:mei"), "plans/party plans/trip ~work/role");
}

#[test]
fn a_format_1_policy_stays_so_until_only_format_2_can_say_it() {
    let scratch = vault(FORMAT_1);
    for line in [
        "grant k:d bio full",
        "group add b k:e",
        "revoke b work/pay",
        "revoke k:d",
        "mv work/pay pay",
    ] {
        scratch.doss(&Vec::from_iter(line.split(' '))).succeeds();
    }
    assert_eq!([view(&scratch, "k:d"), view(&scratch, "k:e")], ["", "work/role"]);
    scratch.doss(&["revoke", "k:a", "work"]).succeeds();
    assert_eq!([view(&scratch, "k:a"), view(&scratch, "k:b")], ["work/pay", "work/pay work/role"]);
}

#[test]
fn members_are_added_and_removed_and_a_bad_one_changes_nothing() {
    let scratch = vault(POLICY);
    for (line, why) in [
        (["add", "pedro", "friends"], "member of itself"),
        (["add", "friends", "pedor"], "did you mean `pedro`?"),
        (["add", "Friends", "k:a"], "not a group name"),
        (["add", "friends", "any k:a"], "it has no `*`"),
        (["remove", "friends", "slack:U0PEDRO"], "only through `pedro`"),
        (["remove", "freinds", "bob"], "did you mean `friends`?"),
    ] {
        scratch.doss(&[&["group"], &line[..]].concat()).fails_with(why);
    }
    let acme = "any email:*@acme.example";
    scratch
        .doss(&["group", "add", "friends", acme])
        .succeeds()
        .says(&format!("+  {acme}  plans/trip"));
    assert_eq!(view(&scratch, "email:jo@acme.example"), "plans/party plans/trip ~work/role");
    scratch.doss(&["group", "remove", "friends", acme]).succeeds().says("3 narrowing(s)");
    assert_eq!(scratch.read("policy.yaml"), POLICY);
}

#[test]
fn a_dry_run_prints_the_same_changes_and_writes_nothing() {
    for line in
        ["grant bob bio full", "revoke kordi:mei", "group remove friends bob", "mv work job"]
    {
        let (scratch, words) = (vault(POLICY), Vec::from_iter(line.split(' ')));
        let before = files_in(&scratch.vault);
        let dry =
            scratch.doss(&[&words[..], &["--dry-run"]].concat()).succeeds().says("dry run").stdout;
        assert_eq!(files_in(&scratch.vault), before, "{line}");
        let real = scratch.doss(&words).succeeds().stdout;
        assert_eq!(
            dry.trim().rsplit_once('\n').unwrap().0,
            real.trim().rsplit_once('\n').unwrap().0
        );
        assert_ne!(scratch.read("policy.yaml"), POLICY, "{line}");
    }
}

#[test]
fn an_alias_a_faulty_policy_or_another_writer_stops_a_command() {
    let shared =
        "groups: {a: [k:a], b: [k:b]}\ncan-see:\n  a: &rules\n    bio: full\n  b: *rules\n";
    let scratch = vault(shared);
    scratch.doss(&["grant", "a", "work", "full"]).fails_with("alias");
    scratch.doss(&["mv", "bio", "about"]).fails_with("alias");
    assert!(scratch.read("policy.yaml") == shared && scratch.vault.join("self/bio.md").exists());
    if cfg!(target_os = "linux") {
        let _writer =
            fs::File::options().append(true).open(scratch.vault.join("policy.yaml")).unwrap();
        scratch.doss(&["revoke", "k:a"]).fails_with("another program is writing");
    }
    scratch.write("policy.yaml", "groups: [");
    scratch.doss(&["revoke", "k:a"]).fails_with("E_YAML");
}

#[test]
fn commands_that_run_at_once_all_take_effect() {
    let scratch = vault(POLICY);
    std::thread::scope(|threads| {
        for n in 0..6 {
            let scratch = &scratch;
            threads.spawn(move || {
                scratch.doss(&["group", "add", "bob", &format!("k:{n}")]).succeeds()
            });
        }
    });
    assert_eq!(scratch.read("policy.yaml").matches(", k:").count(), 6);
}

fn views(scratch: &Scratch) -> [String; 2] {
    ["kordi:mei", "telegram:2002"].map(|who| view(scratch, who))
}

#[test]
fn a_move_takes_its_rules_along_and_pins_what_it_inherited() {
    let scratch = vault(POLICY);
    scratch.commit("start");
    let before = views(&scratch);
    scratch.doss(&["mv", "self/work/pay.md", "plans"]).succeeds().says("to self/plans/pay.md");
    assert_eq!(scratch.read("policy.yaml"), POLICY.replace("work/pay", "plans/pay"));
    scratch.doss(&["mv", "bio", "plans/Me"]).succeeds().says("`plans/me: no`");
    scratch.doss(&["mv", "Plans", "life/2027"]).succeeds();
    scratch.doss(&["mv", "life/2027/party", "work/"]).succeeds();
    assert!(scratch.vault.join("self/work/party.md").exists());
    assert_eq!(views(&scratch), before);
    assert!(!scratch.doss(&["check"]).succeeds().stdout.contains("W_UNMATCHED"));
}

#[test]
fn a_move_that_would_change_a_level_or_lose_a_file_is_refused() {
    let scratch = vault(POLICY);
    scratch.write("self/plans/party 2.md", "a copy");
    let before = files_in(&scratch.vault.join("self"));
    for (old, new, why) in [
        ("plans/trip", "plans/party/trip", "`plans/party: never`"),
        ("plans/party 2", "plans/cake", "E_COPY"),
        ("work/role", "work/pay 2", "E_COPY"),
        ("bio", "work/role", "already exists"),
        ("bio", "work/ROLE", "in the way"),
        ("work", "work/old", "into itself"),
        ("bio", "../notes/bio", "is not a topic"),
        ("bio", ".bio", "nothing named"),
        ("boi", "about", "no fact is at"),
    ] {
        scratch.doss(&["mv", old, new]).fails_with(why);
    }
    assert!(
        files_in(&scratch.vault.join("self")) == before && scratch.read("policy.yaml") == POLICY
    );
    scratch.doss(&["mv", "plans/party", "party"]).succeeds().says("also stay");
    assert_eq!(view(&scratch, "telegram:2002"), "plans/trip ~work/role");
}

#[test]
fn a_move_that_is_killed_leaves_every_view_as_it_was() {
    let before = views(&vault(POLICY));
    for round in 0..rounds(12) as u64 {
        let scratch = vault(POLICY);
        let mut command = scratch.command(&["mv", "work", "plans/work"]);
        let mut child = command.stdout(std::process::Stdio::null()).spawn().unwrap();
        // Aim at the steps after the first save.
        while scratch.read("policy.yaml") == POLICY && child.try_wait().unwrap().is_none() {}
        std::thread::sleep(Duration::from_micros(round % 12 * 300));
        child.kill().and_then(|()| child.wait()).unwrap();
        assert_ne!(scratch.read("policy.yaml"), POLICY);
        assert_eq!(views(&scratch), before, "round {round}");
    }
}

#[test]
fn explain_and_log_take_a_group() {
    let scratch = vault(POLICY);
    let explained = scratch.doss(&["explain", "--for", "pedro", "work/role", "--json"]).json();
    assert_eq!(explained["groups"], serde_json::json!(["pedro", "friends"]));
    assert_eq!(explained["facts"][0]["level"], "rough");
    scratch
        .doss(&["explain", "--for", "friends"])
        .says("other groups change this for telegram:2002");
    for to in ["slack:U0PEDRO", "kordi:mei", "k:other"] {
        scratch
            .doss(&["log", "--record", "--to", to, "--shared", "bio", "--level", "full"])
            .succeeds();
    }
    let count =
        |who| scratch.doss(&["log", "--who", who, "--json"]).json().as_array().unwrap().len();
    assert_eq!(["pedro", "friends", "bob", "k:other"].map(count), [1, 2, 0, 1]);
    scratch.doss(&["log", "--who", "freinds"]).succeeds().says("did you mean `friends`?");
}

#[test]
fn an_id_with_a_star_is_said_to_be_no_pattern() {
    let scratch = vault(POLICY);
    scratch.doss(&["revoke", "s:*"]).succeeds().says("literal id").says("'any s:*'");
}

#[test]
fn a_mistyped_revocation_warns_and_shows_no_tick_however_often_it_is_run() {
    for (policy, who, topic, meant) in [
        (POLICY, "kordi:mei", "plans/tirp", "`plans/trip`"),
        (POLICY, "kordi:mie", "plans/trip", "kordi:mei"),
        (FORMAT_1, "k:c", "wrok", "`work`"),
        (FORMAT_1, "k:cc", "work", "k:c"),
    ] {
        let scratch = vault(policy);
        for _ in 0..2 {
            let ran = scratch.doss(&["revoke", who, topic]).succeeds();
            assert!(!ran.stdout.contains('✓'), "{ran:?}");
            assert!(ran.stderr.starts_with("warning: nobody's access has changed"), "{ran:?}");
            ran.says(&format!("did you mean {meant}?"));
        }
    }
    // Neither is a slip: an id that is like another, and a fact that is yet to be written.
    for topic in ["bio", "health"] {
        let ran = vault(POLICY).doss(&["revoke", "telegram:2002", topic]).says("✓ nobody gains");
        assert!(!ran.stderr.contains("did you mean"), "{ran:?}");
    }
}

#[test]
fn a_mistyped_grant_is_told_what_was_meant() {
    let scratch = vault(POLICY);
    let ran = scratch.doss(&["grant", "bob", "pay", "full"]).succeeds();
    assert!(!ran.says("the nearest topic is `work/pay`").stdout.contains('✓'));
    scratch.doss(&["grant", "bob", "work/x", "full"]).says("the nearest topic is `work/pay`");
    scratch.doss(&["grant", "bob", "bio", "ful"]).fails_with("did you mean `full`?");
    scratch.doss(&["grant", "bob", "bio", "no"]).fails_with("`doss revoke`");
    scratch.doss(&["grant", "family", "bio", "full"]).fails_with("`doss group add family ID`");
}
