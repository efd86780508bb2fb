//! Views for several listeners, and for ids that only a pattern covers.

use std::collections::BTreeMap;

use serde_json::json;

use crate::support::{Scratch, fact, files_in, json_file};

const ROOM: [&str; 8] = ["--for", "k:a", "--with", "k:b", "--with", "e:jo@acme", "--with", "k:b"];

fn vault() -> Scratch {
    let scratch = Scratch::new();
    scratch.write(
        "policy.yaml",
        "groups: {a: [k:a], b: [k:b], acme: [any e:*@acme], all: [a, b, acme]}
can-see:
  all: {bio: full, party: full, home: rough}
  a: {home: full, pay: full}
  b: {party: never}
",
    );
    scratch.write("local/access.yaml", "grants:\n  all:\n    /usr/share: read\n");
    for topic in ["bio", "home", "party", "pay"] {
        scratch.write(
            &format!("self/{topic}.md"),
            fact(&format!("rough {topic}"), &format!("full {topic}")),
        );
    }
    scratch
}

fn shared_by_all() -> BTreeMap<String, String> {
    [("bio.md", "full bio\n"), ("home.md", "rough home\n")]
        .map(|(a, b)| (a.into(), b.into()))
        .into()
}

/// Each record as `to topic level`, sorted.
fn records(scratch: &Scratch) -> Vec<String> {
    let line = |it: &serde_json::Value| {
        ["to", "shared", "level"].map(|key| it[key].as_str().unwrap()).join(" ")
    };
    let mut records = Vec::from_iter(scratch.ledger().iter().map(line));
    records.sort();
    records
}

fn assert_all_heard_home(scratch: &Scratch) {
    assert_eq!(records(scratch), ["e:jo@acme home rough", "k:a home rough", "k:b home rough"]);
}

#[test]
fn a_copy_for_a_room_holds_the_lowest_levels_and_no_folders() {
    let scratch = vault();
    let folders = || json_file(scratch.path("out/access.json"))["folders"].clone();
    scratch.doss(&[&["view", "--out", "out"], &ROOM[..]].concat()).succeeds();
    assert_eq!((files_in(&scratch.path("out/self")), folders()), (shared_by_all(), json!([])));

    let explained = scratch.doss(&[&["explain", "--json"], &ROOM[..]].concat()).json();
    let reasons = crate::mcp::column(&explained["facts"], "reason");
    assert_eq!(reasons, ["granted", "granted", "never", "no rule"]);

    scratch.doss(&["view", "--out", "out", "--for", "k:a"]).succeeds();
    assert_eq!(files_in(&scratch.path("out/self")).len(), 4);
    assert_ne!(folders(), json!([]));
}

#[test]
fn a_listener_who_is_unknown_empties_the_room_and_a_malformed_one_is_refused() {
    let scratch = vault();
    let view = |other| scratch.doss(&["view", "--out", "out", "--for", "k:a", "--with", other]);
    view("k:z").succeeds().says("k:z is in no group");
    assert!(files_in(&scratch.path("out/self")).is_empty());
    view("bob").fails_with("is not a person's id");
    // A script's empty variable must not leave a listener out.
    view("").fails_with("is not a person's id");
    scratch.doss(&["explain", "--with", "k:a"]).fails_with("--with needs --for");
}

#[test]
fn mcp_and_context_record_a_read_for_each_listener() {
    let scratch = vault();
    let mut client = scratch.mcp(&ROOM[2..].iter().chain(&ROOM[..2]).copied().collect::<Vec<_>>());
    assert_eq!(client.read("party"), None);
    assert_eq!(client.read("home").as_deref(), Some("rough home\n"));
    assert_all_heard_home(&scratch);

    let scratch = vault();
    let ran =
        scratch.doss(&[&["context"], &ROOM[..], &["home party pay"]].concat()).says("rough home");
    assert!(!ran.stdout.contains("full"));
    assert_all_heard_home(&scratch);
}

#[test]
fn a_rooms_read_is_one_line_and_every_report_names_each_listener() {
    let scratch = vault();
    scratch.write("policy.yaml", scratch.read("policy.yaml").replace("[k:b]", "[k:b, k:+1]"));
    scratch.doss(&[&["context", "--with", "k:+1"], &ROOM[..], &["home"]].concat()).succeeds();
    let stored = String::from_iter(files_in(&scratch.vault.join("ledger")).into_values());
    let line: serde_json::Value = serde_json::from_str(&stored).unwrap();
    assert_eq!([&line["to"], &line["with"]], ["k:a", "e:jo@acme k:+1 k:b"]);
    // Another tool's `with` names no listener.
    let other =
        json!({"level": "full", "shared": "x", "to": "k:a", "ts": line["ts"], "with": "tea"});
    scratch.write("ledger/other.log", format!("{other}\n"));
    assert!(scratch.ledger().contains(&{
        let mut listed = other;
        (listed["device"], listed["changed"]) = (json!("other"), json!(null));
        listed
    }));

    let (everyone, json) = (["e:jo@acme", "k:+1", "k:a", "k:b"], |args: &[&str]| {
        scratch.doss(&[args, &["--json"]].concat()).succeeds().json()
    });
    for reads in [
        json(&["log", "--summary"]),
        json(&["explain", "home"])["reads"].take(),
        json(&["history", "home"])[0]["reads"].take(),
    ] {
        let mut named = crate::mcp::column(&reads, "requester");
        named.sort();
        assert_eq!(named, everyone);
    }
    let one = json(&["log", "--who", "k:+1"]);
    assert_eq!([&one[0]["to"], &one[0]["to_exact"]], ["k:x_1", "k:+1"]);
    assert!(one[1].is_null() && one[0].get("with").is_none(), "{one}");
    scratch
        .doss(&["log", "--who", "acme"])
        .says("e:jo@acme")
        .says("1 disclosure(s)")
        .says("with 3 more");
    assert_eq!(one[0]["others"], 3);
}

#[test]
fn a_host_names_a_rooms_listeners_in_headers() {
    let scratch = vault();
    let (server, token) = (scratch.serve(&[]), scratch.token(&["--platform", "k"]));
    let alone = server.caller(&token).speaking_for("k:a");
    let mut room = alone.with("Doss-With", "k:b").client();
    assert_eq!(room.read("party"), None);
    assert_eq!(room.read("home").as_deref(), Some("rough home\n"));
    assert_eq!(records(&scratch), ["k:a home rough", "k:b home rough"]);
    assert_eq!(alone.client().read("party").as_deref(), Some("full party\n"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_mount_for_a_room_records_each_listener_and_follows_any_of_their_revocations() {
    require!(crate::support::mount::has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount_at("room", &ROOM);
    assert_eq!(mount.read("self/home.md").as_deref(), Some("rough home\n"));
    assert_all_heard_home(&scratch);
    assert_eq!(files_in(&mount.path.join("self")), shared_by_all());
    scratch.doss(&["revoke", "acme", "bio"]).succeeds();
    assert_eq!(mount.list("self"), ["home.md"]);
    assert_ne!(scratch.doss(&["mount", "--all", "--with", "k:b", "other"]).code, Some(0));
}

#[test]
#[cfg(target_os = "linux")]
fn a_sandbox_for_a_room_gets_the_rooms_view() {
    require!(crate::sandbox::has_bubblewrap(), "bubblewrap and user namespaces");
    require!(crate::support::mount::has_fuse(), "FUSE");
    let scratch = vault();
    let script =
        ["--", "sh", "-c", "ls /doss/self; cat /doss/self/home.md; grep -c usr /doss/access.json"];
    let ran = scratch.doss(&[&["run"], &ROOM[..], &script].concat());
    assert_eq!(ran.stdout, "bio.md\nhome.md\nrough home\n0\n", "{ran:#?}");
    assert_all_heard_home(&scratch);
}

#[test]
#[cfg(target_os = "linux")]
fn all_lists_named_members_and_finds_any_other_covered_id_by_lookup() {
    require!(crate::support::mount::has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount_at("all", &["--all"]);
    let exists = |path: &str| mount.path.join(path).exists();
    assert_eq!(mount.read("e/jo@acme/self/home.md").as_deref(), Some("rough home\n"));
    assert_eq!(records(&scratch), ["e:jo@acme home rough"]);
    assert_eq!((mount.list("k"), mount.list("e")), (vec!["a".into(), "b".into()], vec![]));
    assert!(!exists("e/jo@other") && !exists("irc"));

    scratch.doss(&["grant", "anyone", "bio", "full"]).succeeds();
    crate::support::eventually("a stranger is found", || exists("irc/sam"));
    assert_eq!(mount.list("irc/sam/self"), ["bio.md"]);
    assert!(!exists("Irc") && !exists("irc/.git"));
    scratch.doss(&["group", "remove", "public", "anyone"]).succeeds();
    assert_eq!(mount.read("irc/sam/self/bio.md"), None);
    crate::support::eventually("the stranger is gone", || !exists("irc/sam") && !exists("irc"));
}
