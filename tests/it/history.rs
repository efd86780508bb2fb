//! `doss history`.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{PEDRO, Scratch, fact, files_in, policy, run};

fn day(number: u32) -> String {
    format!("2026-03-{number:02}T12:00:00Z")
}

fn commit_on(scratch: &Scratch, number: u32) -> String {
    scratch.commit("edit");
    scratch.git(&["commit", "-q", "--amend", "--no-edit", "--date", &day(number)]).succeeds();
    scratch.git(&["rev-parse", "HEAD"]).stdout.trim().to_owned()
}

/// A ledger line. Without a text it is one that was recorded by hand.
fn read_on(number: u32, topic: &str, level: &str, text: Option<&str>) -> String {
    let mut line = json!({"level": level, "shared": topic, "to": PEDRO, "ts": day(number)});
    if let Some(text) = text {
        line["sha256"] = hex::encode(Sha256::digest(text)).into();
    }
    format!("{line}\n")
}

fn history(scratch: &Scratch, topic: &str) -> Vec<Value> {
    serde_json::from_value(scratch.doss(&["history", topic, "--json"]).succeeds().json()).unwrap()
}

fn column(rows: &[Value], key: &str) -> Value {
    rows.iter().map(|row| row[key].clone()).collect()
}

/// For each version, one key of each item in one of its lists.
fn nested(versions: &[Value], list: &str, key: &str) -> Value {
    versions.iter().map(|version| column(version[list].as_array().unwrap(), key)).collect()
}

#[test]
fn each_read_is_listed_under_the_text_that_was_read() {
    let scratch = Scratch::with_rules(&["home: full"]);
    let first = "---\nrough: Toronto\nsource: owner\nevidence: the lease\n---\n1 King St\n";
    scratch.write("self/home.md", first);
    let oldest = commit_on(&scratch, 2);
    scratch.write("self/home.md", fact("Toronto", "2 Queen St"));
    let middle = commit_on(&scratch, 10);
    scratch.write("self/home.md", first);
    let again = commit_on(&scratch, 20);
    scratch.write("self/home.md", "3 Bay St\n");
    let reads = [
        read_on(1, "home", "full", Some("1 King St\n")),
        read_on(3, "home", "rough", Some("Toronto\n")),
        read_on(5, "home", "full", Some("never committed\n")),
        read_on(9, "home", "full", Some("2 Queen St\n")),
        read_on(11, "home", "rough", Some("Toronto\n")),
        read_on(12, "home", "full", None),
        read_on(21, "home", "full", Some("1 King St\n")),
        read_on(22, "home", "full", Some("3 Bay St\n")),
        read_on(22, "home/other", "full", Some("3 Bay St\n")),
    ];
    scratch.write("ledger/a.log", reads.concat());
    let versions = history(&scratch, "self/Home.md");
    let texts = json!(["3 Bay St\n", "1 King St\n", "2 Queen St\n", null, "1 King St\n"]);
    assert_eq!(column(&versions, "text"), texts);
    assert_eq!(column(&versions, "commit"), json!([null, again, middle, null, oldest]));
    assert_eq!(column(&versions[1..], "since"), json!([20, 10, 5, 2].map(day)));
    let days = [&[22][..], &[21], &[9, 11, 12], &[5], &[1, 3]];
    let days = days.map(|days| Vec::from_iter(days.iter().map(|it| day(*it))));
    assert_eq!(nested(&versions, "reads", "ts"), json!(days));
    let expected = format!(
        "\
2026-03-05T12:00:00Z  the text that was read is in no commit
  read by:    2026-03-05T12:00:00Z  full  kordi:pedro

2026-03-02T12:00:00Z  commit {oldest:.12}
  text:       1 King St
  rough:      Toronto
  source:     owner
  evidence:   the lease
  writer:     Owner
  visible to: full  kordi:pedro
  read by:    2026-03-01T12:00:00Z  full  kordi:pedro
              2026-03-03T12:00:00Z  rough kordi:pedro
"
    );
    scratch.doss(&["history", "home"]).says(&expected).says("(recorded by hand)");
}

#[test]
fn a_fact_is_followed_through_renames_and_after_its_deletion() {
    let scratch = Scratch::with_rules(&[]);
    let (old, new) =
        ("I live at 1 King Street in Toronto.\n", "I live at 2 King Street in Toronto.\n");
    let rename = |from: &str, to: &str| {
        std::fs::rename(scratch.vault.join(from), scratch.vault.join(to)).unwrap();
    };
    scratch.write("self/A/Old Name.md", old);
    scratch.write("self/unrelated.md", "Tea, no sugar.\n");
    commit_on(&scratch, 1);
    rename("self/A", "self/b");
    commit_on(&scratch, 3);
    rename("self/b/Old Name.md", "self/home.md");
    scratch.write("self/home.md", new);
    std::fs::remove_file(scratch.vault.join("self/unrelated.md")).unwrap();
    commit_on(&scratch, 5);
    let read = read_on(2, "a/old_name", "full", Some(old));
    scratch.write("ledger/a.log", read.replace("\"to\"", "\"shared_exact\":\"a/old name\",\"to\""));
    rename("self/home.md", "self/address.md");
    for step in ["moved", "committed", "deleted", "deletion committed"] {
        match step {
            "deleted" => std::fs::remove_file(scratch.vault.join("self/address.md")).unwrap(),
            "moved" => {}
            _ => drop(commit_on(&scratch, 7)),
        }
        for topic in ["address", "a/old name"] {
            let versions = history(&scratch, topic);
            assert_eq!(column(&versions, "text"), json!([new, old]), "{step}");
            assert_eq!(column(&versions, "deleted"), json!([step.starts_with("del"), false]));
            assert_eq!(nested(&versions, "reads", "ts"), json!([[], [day(2)]]), "{step}");
        }
    }
    assert_eq!(column(&history(&scratch, "unrelated"), "text"), json!(["Tea, no sugar.\n"]));
    scratch.doss(&["history", "b"]).fails_with("is no fact");
}

#[test]
fn who_could_see_a_version_follows_the_policy_of_its_time() {
    let scratch = Scratch::with_rules(&[]);
    let groups =
        "groups:\n  bob: [k:bob]\n  friends: [bob, k:mei]\n  acme: [any email:*@acme.example]\n";
    let rules = "can-see:\n  bob: {a: never}\n  friends: {a: full until 2026-03-04}\n";
    scratch.write("policy.yaml", format!("{groups}{rules}"));
    scratch.write("self/a.md", fact("r", "one"));
    commit_on(&scratch, 1);
    scratch.write("policy.yaml", format!("{groups}{rules}  acme: {{a: rough}}\n"));
    commit_on(&scratch, 3);
    scratch.write("self/a.md", fact("r", "two"));
    commit_on(&scratch, 6);
    scratch.write("self/a.md", "---\nstatus: suggested\n---\nthree\n");
    scratch.write("policy.yaml", policy(&["a: full"]));
    let (versions, acme) = (history(&scratch, "a"), "any email:*@acme.example");
    assert_eq!(nested(&versions, "visible_to", "requester"), json!([[], [acme], ["k:mei", acme]]));
    assert_eq!(nested(&versions, "visible_to", "level"), json!([[], ["rough"], ["full", "rough"]]));
    assert_eq!(nested(&versions, "visible_to", "since"), json!([[], [day(6)], [day(1), day(3)]]));
}

#[test]
fn versions_on_both_sides_of_a_merge_are_listed_once() {
    let scratch = Scratch::with_rules(&[]);
    scratch.write("self/a.md", "one\n");
    commit_on(&scratch, 1);
    scratch.git(&["switch", "-qc", "other"]).succeeds();
    for (number, text) in [(2, "two\n"), (3, "three\n")] {
        scratch.write("self/a.md", text);
        commit_on(&scratch, number);
    }
    scratch.git(&["switch", "-q", "main"]).succeeds();
    scratch.write("self/b.md", "other\n");
    commit_on(&scratch, 4);
    scratch.git(&["merge", "-q", "--no-edit", "other"]).succeeds();
    scratch.write("self/a.md", "three\r\n");
    assert_eq!(column(&history(&scratch, "a"), "since"), json!([3, 2, 1].map(day)));
}

#[test]
fn a_real_read_is_found_in_a_vault_without_git_and_its_text_stays_text() {
    let scratch = Scratch::with_rules(&["a: full"]);
    scratch.write("policy.yaml", scratch.read("policy.yaml") + "reading: {comments: hide}\n");
    scratch
        .write("self/a.md", "\u{feff}---\r\nsource: owner\r\n---\r\ntea \u{1b}[2J%% mine %%\r\n");
    run(&mut scratch.command(&["context", "--for", PEDRO, "tea"])).succeeds().says("tea");
    let versions = history(&scratch, "a");
    assert_eq!(column(&versions, "text"), json!(["tea \u{1b}[2J%% mine %%\r\n"]));
    assert_eq!(nested(&versions, "reads", "requester"), json!([[PEDRO]]));
    assert_eq!(nested(&versions, "reads", "text"), json!([["tea \u{1b}[2J\r\n"]]));
    assert!(!scratch.doss(&["history", "a"]).says("in no commit").stdout.contains('\u{1b}'));
    assert_eq!(scratch.ledger().len(), 1);
}

/// All that the ledger keeps beside its records.
fn kept_texts(scratch: &Scratch) -> String {
    let folder = scratch.vault.join(".texts");
    if folder.exists() { files_in(&folder).into_values().collect() } else { String::new() }
}

#[test]
fn a_text_that_was_read_and_edited_before_any_commit_is_shown_as_it_was_served() {
    let scratch = Scratch::with_rules(&["a: full", "b: rough"]);
    scratch.write("self/a.md", "committed\n");
    scratch.write("self/b.md", fact("vague", "exact"));
    scratch.commit("start");
    let read = || scratch.doss(&["context", "--all", "--for", PEDRO]).succeeds();
    read();
    assert_eq!(kept_texts(&scratch), "", "git holds these");
    scratch.write("self/a.md", "fleeting \"one\"\r\n");
    scratch.write("self/b.md", fact("hazy", "never served"));
    read();
    read();
    // A running server's texts are still in the journal.
    let mut server = scratch.mcp(&[]);
    scratch.write("self/a.md", "fleeting two\n");
    assert_eq!(server.read("a").unwrap(), "fleeting two\n");
    scratch.write("self/a.md", "last\n");
    scratch.write("self/b.md", fact("other", "exact"));

    let versions = history(&scratch, "a");
    let read = Vec::from_iter(versions.iter().filter(|it| it["found_in"] == "ledger").cloned());
    let mut texts = Vec::from_iter(read.iter().map(|it| it["text"].as_str().unwrap()));
    texts.sort();
    assert_eq!(texts, ["fleeting \"one\"\r\n", "fleeting two\n"]);
    assert_eq!(versions[0]["text"], "last\n");
    assert_eq!(column(&history(&scratch, "b"), "rough"), json!(["other", "hazy", "vague"]));
    scratch.doss(&["history", "a"]).says("kept by the ledger").says("fleeting two");
    let kept = kept_texts(&scratch);
    assert_eq!((kept.matches("fleeting").count(), kept.contains("never served")), (1, false));
}

#[test]
fn a_text_that_was_read_reaches_other_devices_unless_git_ignores_its_file() {
    let scratch = Scratch::with_rules(&["a: full", "b: full"]);
    scratch.commit("start");
    scratch.git(&["config", "user.name", "Owner"]).succeeds();
    scratch.git(&["config", "user.email", "owner@example.org"]).succeeds();
    scratch.write(".gitignore", "local/\nself/b.md\n.t*\n*.jsonl\n");
    scratch.write("self/a.md", "fleeting\n");
    scratch.write("self/b.md", "ignored\n");
    scratch.doss(&["context", "--all", "--for", PEDRO]).succeeds();
    scratch.write("self/a.md", "last\n");
    scratch.write("self/b.md", "last\n");
    scratch.doss(&["sync"]).succeeds();
    assert_eq!(scratch.git(&["status", "--porcelain"]).stdout, "");
    assert_eq!(column(&history(&scratch, "b"), "text"), json!(["last\n", "ignored\n"]));

    let clone = scratch.path("clone");
    scratch.git(&["clone", "-q", ".", clone.to_str().unwrap()]).succeeds();
    let there = |topic| scratch.doss(&["history", topic, "--vault", clone.to_str().unwrap()]);
    there("a").says("text:       fleeting");
    assert!(!there("b").says("read by").stdout.contains("ignored"));
}

#[test]
fn reads_texts_and_proposals_that_git_discards_before_a_sync_come_back_once() {
    for discard in ["git reset -q --hard; git clean -fdq", "git stash -qu"] {
        let scratch = crate::review::vault();
        let read = || scratch.doss(&["context", "--all", "--for", PEDRO]).succeeds();
        read();
        scratch.doss(&["sync"]).succeeds();
        scratch.write("self/work/draft.md", "A draft.\n");
        read();
        crate::assistant::remember(&scratch, "Manager.", &["work/role"]).says("proposed");
        let before = column(&scratch.ledger(), "id");
        assert_eq!(scratch.ledger().len(), 5);
        for _ in 0..2 {
            run(scratch.program("sh").current_dir(&scratch.vault).args(["-ec", discard]))
                .succeeds();
            assert_eq!(scratch.git(&["status", "--porcelain"]).stdout, "");
            assert_eq!(column(&history(&scratch, "work/draft"), "text"), json!(["A draft.\n"]));
            assert_eq!(column(&scratch.ledger(), "id"), before);
            assert_eq!(crate::review::items(&scratch, "proposal").len(), 1);
        }
        scratch.git(&["stash", "clear"]).succeeds();
        scratch.doss(&["forget", "work/draft", "--yes"]).succeeds();
        scratch.doss(&["sync"]).succeeds();
        assert_eq!(scratch.ledger().len(), 5);
        let mut grep = scratch.program("grep");
        assert_eq!(run(grep.args(["-rl", "A draft"]).arg(&scratch.vault)).stdout, "");
    }
}
