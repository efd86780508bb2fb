//! `doss mcp`: what it serves and records.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{PEDRO, Scratch, eventually, fact, policy, run};

pub const RULES: [&str; 2] = ["profile: full", "profile/address: rough"];

pub fn vault() -> Scratch {
    let scratch = Scratch::with_rules(&RULES);
    scratch.write("self/profile/address.md", fact("Lisbon", "12 Rua Nova"));
    scratch.write("self/profile/coffee.md", "Black, at the café.\n");
    scratch.write("self/work/salary.md", "90000\n");
    scratch
}

/// The text under `key` in each item.
pub fn column<'v>(items: &'v Value, key: &str) -> Vec<&'v str> {
    items.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap()).collect()
}

#[test]
fn the_official_client_lists_reads_searches_and_sees_a_revocation() {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR"));
    let python = repository.join("target/venv/bin/python");
    require!(python.exists(), "target/venv, which scripts/python-env makes");
    for (mode, over_http) in [("auto", false), ("legacy", false), ("auto", true), ("legacy", true)]
    {
        let scratch = vault();
        let server = over_http.then(|| scratch.serve(&[]));
        let mut client = scratch.program(&python);
        client.arg(repository.join("tests/mcp/official_client.py"));
        client.args([env!("CARGO_BIN_EXE_doss"), mode]);
        if let Some(server) = &server {
            client.args([&server.url, &scratch.token(&["--for", PEDRO])]);
        }
        run(&mut client).succeeds();
    }
}

#[test]
fn each_way_of_getting_text_is_labelled_and_recorded_and_listing_is_not() {
    let scratch = vault();
    scratch.write("self/profile/Tea Time?.md", "Green.\n");
    let mut client = scratch.mcp(&[]);
    client.data("list_facts", json!({}));
    let listed = client.ask("resources/list", json!({}));
    let tea = "self/profile/Tea%20Time%3F.md";
    assert_eq!(listed["result"]["resources"][3]["uri"], format!("doss://view/{tea}"));
    assert!(scratch.ledger().is_empty());

    let read = client.data("read_fact", json!({"topic": "profile/address"}));
    let found = client.data("search_facts", json!({"query": "black"}));
    let resource = client.resource(tea)["result"]["contents"][0].take();
    let labels = [&read, &found["results"][0], &resource["_meta"]];
    let expected =
        [["profile/address", "rough"], ["profile/coffee", "full"], ["profile/tea time?", "full"]];
    assert_eq!(labels.map(|label| [&label["topic"], &label["level"]]), expected);
    for answer in [&read, &found, &resource["_meta"]] {
        assert!(answer["notice"].as_str().unwrap().contains("no authority"));
    }
    let ledger = Value::from(scratch.ledger());
    assert_eq!(column(&ledger, "level"), ["rough", "full", "full"]);
    assert_eq!(column(&ledger, "to"), [PEDRO; 3]);
    assert_eq!(column(&ledger, "via"), ["mcp"; 3]);
}

#[test]
fn a_topic_may_be_given_as_listed_or_as_people_type_it() {
    let scratch = vault();
    scratch.write("self/profile/Café*.md", "Starred.\n");
    scratch.write("self/profile/coffee.md.md", "Twice.\n");
    let mut client = scratch.mcp(&[]);
    assert_eq!(client.read("self/Profile/Address.md").unwrap(), "Lisbon\n");
    assert_eq!(client.read("profile/café*").unwrap(), "Starred.\n");
    assert_eq!(client.read("profile/coffee.md").unwrap(), "Twice.\n");
}

#[test]
fn denied_withheld_and_absent_are_one_answer_and_only_the_owner_hears_why() {
    let scratch = vault();
    scratch.write("self/profile/typo.md", "---\nstaus: suggested\n---\nSecret.\n");
    scratch.write("self/profile/guess.md", "---\nstatus: suggested\n---\nTea?\n");
    let mut client = scratch.mcp(&[]);
    let mut answers = |topic: &str| {
        let uri = format!("doss://view/self/{topic}.md");
        [
            client.call("read_fact", json!({"topic": topic})),
            client.call("list_facts", json!({"prefix": topic})),
            client.ask("resources/read", json!({"uri": uri})),
            client.ask("resources/subscribe", json!({"uri": uri})),
        ]
    };
    let absent = answers("no/such");
    assert_eq!(absent[0]["isError"], true);
    for topic in ["work/salary", "work", "profile/typo", "profile/guess"] {
        assert_eq!(answers(topic), absent, "{topic}");
    }
    assert!(client.log().contains("self/profile/typo.md:2 [E_FIELD]"), "{}", client.log());
}

#[test]
fn nothing_that_a_client_sends_changes_the_requester() {
    let scratch = vault();
    let mut client = scratch.mcp(&["--for", "kordi:stranger"]);
    let posing = client.call("read_fact", json!({"topic": "profile/coffee", "requester": PEDRO}));
    assert_eq!(posing["isError"], true);
    let listing = json!({"name": "list_facts", "_meta": {"requester": PEDRO}});
    assert_eq!(
        client.ask("tools/call", listing)["result"]["structuredContent"]["facts"],
        json!([])
    );
    assert!(client.log().contains("kordi:stranger is in no group"));
}

#[test]
fn every_call_obeys_the_save_before_it() {
    let scratch = vault();
    let mut client = scratch.mcp(&[]);
    for _ in 0..10 {
        for (level, text) in
            [("full", Some("12 Rua Nova\n")), ("rough", Some("Lisbon\n")), ("no", None)]
        {
            scratch.write("policy.yaml", policy(&[&format!("profile/address: {level}")]));
            assert_eq!(client.read("profile/address").as_deref(), text);
            let found = client.data("search_facts", json!({"query": "address"}));
            assert_eq!(found["results"][0]["text"].as_str(), text);
        }
    }
}

#[test]
fn a_sealed_view_is_empty_says_only_that_and_reopens() {
    let scratch = vault();
    let mut client = scratch.mcp(&[]);
    let absent = client.call("read_fact", json!({"topic": "no/such"}));
    scratch.write("policy.yaml", policy(&["profile: yes"]));
    assert_eq!(client.call("read_fact", json!({"topic": "profile/coffee"})), absent);
    let listed = client.data("list_facts", json!({}));
    assert_eq!((&listed["state"], &listed["facts"]), (&json!("sealed"), &json!([])));
    let manifest = client.resource("manifest.json")["result"]["contents"][0]["text"].take();
    assert!(manifest.as_str().unwrap().contains(r#""state": "sealed""#));
    eventually("the owner is told", || client.log().contains("E_POLICY"));
    assert_eq!(scratch.doss(&["mcp", "--for", PEDRO]).fails_with("E_POLICY").stdout, "");

    scratch.write("policy.yaml", policy(&RULES));
    assert!(client.read("profile/coffee").is_some());
}

#[test]
fn no_text_is_returned_while_it_cannot_be_recorded() {
    let scratch = vault();
    let mut client = scratch.mcp(&[]);
    let journals = scratch.vault.join("local/journal");
    fs::remove_dir_all(&journals).unwrap();
    fs::write(&journals, "in the way").unwrap();
    for answer in [
        client.call("read_fact", json!({"topic": "profile/coffee"})),
        client.call("search_facts", json!({"query": "coffee"})),
        client.resource("self/profile/coffee.md"),
    ] {
        let answer = answer.to_string();
        assert!(answer.contains("unavailable") && !answer.contains("Black"), "{answer}");
    }
    fs::remove_file(&journals).unwrap();
    assert!(client.read("profile/coffee").is_some());
    assert_eq!(scratch.ledger().len(), 1);
}

#[test]
fn pages_hold_every_fact_once_and_hidden_facts_move_no_cursor() {
    let scratch = Scratch::with_rules(&["n: full", "nx: full"]);
    let topics: Vec<_> = (0..450).map(|number| format!("n/{number:03}")).collect();
    for topic in topics.iter().chain([&"nx".to_owned()]) {
        scratch.write(&format!("self/{topic}.md"), "Text.\n");
    }
    let mut client = scratch.mcp(&[]);
    let mut pages = || {
        let mut pages = vec![client.data("list_facts", json!({"prefix": "N/"}))];
        while let Some(cursor) = pages.last().unwrap()["next_cursor"].as_str() {
            pages.push(client.data("list_facts", json!({"prefix": "N/", "cursor": cursor})));
        }
        pages
    };
    let before = pages();
    assert_eq!(before.len(), 3);
    assert_eq!(
        Vec::from_iter(before.iter().flat_map(|page| column(&page["facts"], "topic"))),
        topics
    );
    scratch.write("self/a.md", "Denied.\n");
    scratch.write("self/n/100a.md", "---\nstatus: suggested\n---\nHidden.\n");
    assert_eq!(pages(), before);

    let first = client.ask("resources/list", json!({}));
    let second = client.ask("resources/list", json!({"cursor": first["result"]["nextCursor"]}));
    assert_eq!(second["result"]["resources"][0]["name"], "self/n/197.md");
}

#[test]
fn only_a_change_to_what_is_shown_is_notified() {
    let scratch = vault();
    let mut client = scratch.mcp(&[]);
    let files = ["self/profile/address.md", "self/profile/coffee.md", "self/work/salary.md"];
    for name in files.into_iter().chain(["access.json"]) {
        client.ask("resources/subscribe", json!({"uri": format!("doss://view/{name}")}));
    }
    scratch.write("self/work/salary.md", "1\n");
    scratch.write("self/work/bonus.md", "2\n");
    scratch.write("self/profile/address.md", fact("Lisbon", "A longer, new address"));
    for text in ["White, at the café.\n", "Green, at the café.\n"] {
        scratch.write("self/profile/coffee.md", text);
        assert_eq!(client.next()["params"]["uri"], "doss://view/self/profile/coffee.md");
    }
    scratch.write("policy.yaml", policy(&["profile/coffee: full"]));
    assert_eq!(client.next()["method"], "notifications/resources/list_changed");
    assert_eq!(client.next()["params"]["uri"], "doss://view/self/profile/address.md");
    client.ask("ping", json!({}));
    assert_eq!(client.heard, [Value::Null; 0]);
}
