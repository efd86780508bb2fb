//! `grant`, `revoke`, `unset`, `group` and `mv`, judged by the views that they leave.

use std::fs;
use std::time::Duration;

use crate::support::{Scratch, fact, files_in, rounds, run};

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
const FLAT: &str =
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
    ran.says("1 gain(s)\n+  kordi:mei  work/role  rough → full\n").says(
        "`work/pay: no` is carried into the grant, from friends `work/pay: no` (policy.yaml:11)",
    );
    let expected = POLICY.replace("mei]\n", "mei]\n  kordi-mei: [kordi:mei]\n")
        + "  kordi-mei:\n    work: full\n    work/pay: no\n";
    assert_eq!(scratch.read("policy.yaml"), expected);
    assert_eq!(view(&scratch, "kordi:mei"), "plans/party plans/trip work/role");
    assert_eq!(view(&scratch, "telegram:2002"), "plans/trip ~work/role");
    let again = scratch.doss(&["grant", "kordi:mei", "work", "full"]).succeeds();
    assert_eq!(again.stdout, "nothing changed: policy.yaml already says so\n");
}

#[test]
fn a_command_that_takes_nothing_away_or_is_refused_says_why_and_what_to_run() {
    let scratch = vault(POLICY);
    scratch.doss(&["group"]).succeeds().says("bob      telegram:2002\n");
    scratch.doss(&["grant", "mei", "bio", "full"]).fails_with("did you mean `kordi:mei`?");
    scratch.doss(&["grant", "friends", "bio"]).exits(2).says("doss grant friends profile full");
    scratch.doss(&["revoke", "anyone", "bio"]).succeeds().says("nobody could see `bio`");
    let grant = ["grant", "friends", "bio", "full"];
    scratch.doss(&grant).fails_with("`doss unset anyone bio`");
    scratch.doss(&["unset", "anyone", "bio"]).succeeds();
    scratch.doss(&grant).succeeds();
}

#[test]
fn a_grant_ends_after_a_span_or_a_date_and_explain_and_tidy_say_so() {
    let scratch = vault(FLAT);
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

    scratch.write("policy.yaml", format!("{FLAT}    bio: rough until 2001-01-08\n"));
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
    scratch.doss(&["revoke", "pedro"]).succeeds().says("4 loss(es)");
    assert_eq!(view(&scratch, "slack:U0PEDRO"), "");
    assert!(!has_folders());
    assert_eq!(view(&scratch, "kordi:mei"), "plans/party plans/trip ~work/role");
}

#[test]
fn a_revocation_outlasts_later_grants_and_changes_of_group() {
    for revoke in ["revoke k:d work/pay", "revoke d work/pay", "revoke k:d"] {
        let scratch = vault(FLAT);
        for line in ["group add d k:d", "grant d work full", revoke, "group add b k:d k:e"] {
            scratch.doss(&Vec::from_iter(line.split(' '))).succeeds();
        }
        scratch.doss(&["grant", "anyone", "*", "full"]).succeeds();
        assert!(!view(&scratch, "k:d").contains("work/pay"), "{revoke}");
        assert!(view(&scratch, "k:e").contains("work/pay"));
    }
}

#[test]
fn leaving_a_group_does_not_undo_its_revocation_by_accident() {
    let scratch = vault(FLAT);
    scratch.doss(&["revoke", "anyone", "work/pay"]).succeeds();
    let leave = ["group", "remove", "public", "anyone"];
    scratch.doss(&leave).fails_with("k:a would get `work/pay` back");
    assert_eq!(view(&scratch, "k:a"), "work/role");
    scratch.doss(&[&leave[..], &["--force"]].concat()).succeeds().says("3 gain(s)");
}

#[test]
fn a_timed_grant_falls_back_to_the_rough_level_that_it_replaced() {
    for topic in ["work", "work/role"] {
        let scratch = vault(POLICY);
        let grant = |until| scratch.doss(&["grant", "friends", topic, "full", "--until", until]);
        grant("2999-01-08").succeeds();
        let rule = format!("    {topic}: full until 2999-01-08 then rough\n");
        assert!(scratch.read("policy.yaml").contains(&rule));
        assert_eq!(view(&scratch, "kordi:mei"), "plans/party plans/trip work/role");
        grant("2998-01-08").succeeds().says("full → rough from 2998-01-09");
        scratch.write("policy.yaml", scratch.read("policy.yaml").replace("2998", "2001"));
        assert_eq!(view(&scratch, "kordi:mei"), "plans/party plans/trip ~work/role");
    }
}

#[test]
fn a_date_ends_a_grant_at_the_owners_midnight() {
    // POSIX zones, which need no database: eight hours behind UTC, and thirteen ahead.
    for (zone, hours) in [("PST8", -8), ("NZDT-13", 13)] {
        let scratch = vault(FLAT);
        let offset = jiff::tz::offset(hours);
        let today = offset.to_datetime(jiff::Timestamp::now() + Duration::from_secs(60)).date();
        let grant = ["grant", "a", "bio", "full", "--until", &today.to_string()];
        run(scratch.command(&grant).env("TZ", zone)).succeeds();
        let midnight = offset.to_timestamp(today.tomorrow().unwrap().into()).unwrap();
        assert!(scratch.read("policy.yaml").contains(&format!("bio: full until {midnight}\n")));
    }
}

#[test]
fn unset_removes_a_rule_and_the_one_above_applies_again() {
    let scratch = vault(POLICY);
    for (who, topic, why) in [
        ("friends", "work/pya", "did you mean `work/pay`?"),
        ("kordi:mei", "work/role", "applies is friends `work: rough` (policy.yaml:10)"),
        ("freinds", "work", "did you mean `friends`?"),
    ] {
        scratch.doss(&["unset", who, topic]).fails_with(why);
    }
    assert_eq!(scratch.read("policy.yaml"), POLICY);
    scratch.doss(&["unset", "bob", "Plans/Party.md"]).succeeds().says("1 gain(s)");
    scratch.doss(&["unset", "friends", "work"]).succeeds().says("4 loss(es)");
    scratch.doss(&["revoke", "telegram:2002"]).succeeds();
    scratch.doss(&["unset", "telegram:2002", "*"]).succeeds();
    assert_eq!(view(&scratch, "telegram:2002"), "plans/party plans/trip");
}

#[test]
fn every_fact_that_is_served_can_be_revoked_by_its_name() {
    let scratch = vault(FLAT);
    let named = ["work/*Inbox/a.md", "work/5*.md", "work/a.md.md", "work/C#.md", "work/<<.md"];
    for path in named.iter().chain(&["work/*.md", "work/a\\b.md", "work/ /a.md"]) {
        scratch.write(&format!("self/{path}"), "odd\n");
    }
    assert_eq!(view(&scratch, "k:a"), "odd odd odd odd odd work/pay work/role");
    assert_eq!(scratch.doss(&["check"]).exits(1).stdout.matches("[E_NAME]").count(), 3);
    for path in named {
        scratch.doss(&["revoke", "a", path]).succeeds().says("2 loss(es)");
    }
    assert!(scratch.read("policy.yaml").contains(r"work/\\*inbox/a"));
    assert_eq!(view(&scratch, "k:a"), "work/pay work/role");
}

#[test]
fn members_are_added_and_removed_and_a_bad_one_changes_nothing() {
    let scratch = vault(POLICY);
    for (line, why) in [
        (["add", "pedro", "friends"], "member of itself"),
        (["add", "friends", "pedor"], "did you mean `pedro`?"),
        (["add", "Friends", "k:a"], "not a group name"),
        (["add", "friends", "any k:a"], "it has no `*`"),
        (["remove", "friends", "slack:U0PEDRO"], "through `pedro`"),
        (["add", "freinds", "k:a"], "did you mean `friends`?"),
        (["add", "bob", "kordi:mie"], "did you mean kordi:mei?"),
        (["remove", "friends", "kordi:mie"], "did you mean kordi:mei?"),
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
    scratch.doss(&["group", "remove", "friends", acme]).succeeds().says("3 loss(es)");
    assert_eq!(scratch.read("policy.yaml"), POLICY);

    scratch.doss(&["group", "add", "friends", "k:a", "k:b", "k:a"]).succeeds();
    assert_eq!(scratch.read("policy.yaml"), POLICY.replace("mei]", "mei, k:a, k:b]"));
    scratch.doss(&["group", "remove", "friends", "k:a", "k:c"]).fails_with("does not list k:c");
    scratch.doss(&["group", "remove", "friends", "k:a", "k:b"]).succeeds().says("6 loss(es)");
    scratch.doss(&["group", "add", "friends", "telegram:2002"]).succeeds();
    scratch.doss(&["group", "remove", "friends", "telegram:2002"]).fails_with("through `bob`");
}

#[test]
fn a_dry_run_prints_the_same_changes_and_writes_nothing() {
    for line in
        ["grant bob bio full", "revoke kordi:mei", "group remove friends bob", "mv work job"]
    {
        let (scratch, words) = (vault(POLICY), Vec::from_iter(line.split(' ')));
        let before = scratch.files();
        let dry =
            scratch.doss(&[&words[..], &["--dry-run"]].concat()).succeeds().says("dry run").stdout;
        assert_eq!(scratch.files(), before, "{line}");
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
fn a_move_goes_into_a_folder_as_it_is_spelt_on_disk() {
    let scratch = vault(POLICY);
    scratch.doss(&["mv", "work", "Work"]).succeeds().says("to self/Work\n");
    scratch.doss(&["mv", "bio", "work/Old/bio"]).succeeds().says("to self/Work/Old/bio.md");
    scratch.doss(&["mv", "plans/trip", "WORK/old"]).succeeds().says("to self/Work/Old/trip.md");
    scratch.doss(&["mv", "plans", "work"]).succeeds().says("to self/Work/plans\n");
    assert!(files_in(&scratch.vault.join("self")).keys().all(|path| path.starts_with("Work/")));
}

#[test]
fn a_move_that_would_change_a_level_or_lose_a_file_is_refused() {
    let scratch = vault(POLICY);
    scratch.write("self/plans/party 2.md", "a copy");
    let before = files_in(&scratch.vault.join("self"));
    for (old, new, why) in [
        ("plans/trip", "plans/party/trip", "`plans/party: never`"),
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
    scratch.doss(&["mv", "plans/party", "party"]).succeeds();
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
fn a_near_miss_saves_nothing_and_names_what_was_meant_until_it_is_forced() {
    for (line, meant) in [
        ("revoke kordi:mei plans/tirp", "did you mean `plans/trip`?"),
        ("revoke kordi:mie plans/trip", "did you mean kordi:mei?"),
        ("revoke anyone #private", "`doss tag`"),
        ("revoke friends work/role#Pay", "did you mean `work/role`?"),
        ("revoke slack:*", "'any slack:*'"),
        ("grant bob pay full", "did you mean `work/pay`?"),
        ("grant kordi:mie bio full", "did you mean kordi:mei?"),
        ("grant kordi:mei plans/trip rough", "would still get more than `rough`"),
        ("grant kordi:mei plans full --until 7d", "by friends `plans: full`"),
        ("grant friends plans/trip full --until 7d", "`plans: full` (policy.yaml:9) has no end"),
        ("group add freinds k:a", "did you mean `friends`?"),
    ] {
        let (scratch, words) = (vault(POLICY), Vec::from_iter(line.split(' ')));
        assert_eq!(scratch.doss(&words).fails_with(meant).says("--force").stdout, "");
        assert_eq!(scratch.read("policy.yaml"), POLICY, "{line}");
        scratch.doss(&[&words[..], &["--force"]].concat()).succeeds().says("saved policy.yaml");
        assert_ne!(scratch.read("policy.yaml"), POLICY, "{line}");
        if words[0] == "revoke" {
            scratch.doss(&words).fails_with(meant);
        }
    }
}

#[test]
fn a_rule_may_come_before_its_fact_and_an_id_may_be_like_another() {
    let scratch = vault(POLICY);
    scratch.doss(&["revoke", "telegram:2002", "health"]).succeeds().says("the rule waits");
    scratch.doss(&["group", "add", "friends", "telegram:2003"]).succeeds();
    scratch.doss(&["grant", "friends", "health", "full"]).succeeds();
    scratch.write("self/health.md", "health\n");
    assert_eq!(view(&scratch, "telegram:2002"), "plans/trip ~work/role");
    assert!(view(&scratch, "telegram:2003").starts_with("health "));
}

#[test]
fn a_grant_of_no_level_or_to_no_group_is_told_what_to_type() {
    let scratch = vault(POLICY);
    scratch.doss(&["grant", "bob", "bio", "ful"]).fails_with("did you mean `full`?");
    scratch.doss(&["grant", "bob", "bio", "no"]).fails_with("`doss revoke`");
    scratch.doss(&["grant", "family", "bio", "full"]).fails_with("`doss group add family ID`");
}

#[test]
fn a_copy_of_the_policy_seals_the_vault_and_a_draft_does_not() {
    let scratch = vault(POLICY);
    scratch.write("policy.draft.yaml", POLICY);
    for name in ["policy copy.yaml", "policy - Copy.yaml", "Policy.yaml"] {
        assert_eq!(view(&scratch, "telegram:2002"), "plans/trip ~work/role");
        // On a file system that ignores case, the last one is the policy itself.
        if !scratch.vault.join(name).exists() {
            scratch.write(name, POLICY);
            scratch.doss(&["view", "--for", "telegram:2002", "--out", "out"]).fails_with(name);
            fs::remove_file(scratch.vault.join(name)).unwrap();
        }
    }
}
