//! Several writers at once, writers that are killed, and two devices.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::{assistant, history, remember};
use crate::mcp_client::request;
use crate::review::{id, items, vault};
use crate::support::{Scratch, random, rounds};

fn saying(topic: &str, text: &str) -> Value {
    json!({"topic": topic, "text": text, "source": "owner"})
}

#[test]
fn writers_at_once_lose_no_version_and_make_one_proposal_of_the_same_words() {
    let scratch = vault();
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let mut client = assistant(&scratch);
            scope.spawn(move || {
                client.data("remember", saying("work/role", "Manager."));
                for round in 0..3 {
                    client.data("remember", saying("health/diet", &format!("{writer}.{round}")));
                }
            });
        }
    });
    assert_eq!(items(&scratch, "proposal").len(), 1);
    let versions = history(&scratch, "health/diet", &["text", "supersedes"]);
    let versions = versions.as_array().unwrap();
    assert_eq!(BTreeSet::from_iter(versions.iter().map(|it| it[0].as_str())).len(), 12);
    assert!(versions.windows(2).all(|pair| pair[0][1] == pair[1][0]), "{versions:?}");
}

#[test]
fn a_writer_that_is_killed_leaves_a_whole_fact_and_loses_none_that_it_had_saved() {
    let (scratch, mut random) = (vault(), random());
    let mut saved = Vec::new();
    for round in 0..rounds(8) {
        let mut client = assistant(&scratch);
        let [done, cut] =
            ["done", "cut"].map(|it| format!("{it} {round} {}end\n", "x ".repeat(2000)));
        client.data("remember", saying("health/diet", &done));
        for topic in
            if round % 2 == 0 { ["health/diet", "work/role"] } else { ["work/role", "health/diet"] }
        {
            let call = json!({"name": "remember", "arguments": saying(topic, &cut)});
            client.send(request("tools/call", call));
        }
        std::thread::sleep(Duration::from_micros(random.u64(..30_000)));
        drop(client);
        let file = scratch.read("self/health/diet.md");
        assert!(file.ends_with(&done) || file.ends_with(&cut), "{file}");
        saved.push(json!([done]));
    }
    let versions = history(&scratch, "health/diet", &["text"]);
    assert!(saved.iter().all(|text| versions.as_array().unwrap().contains(text)));
    assert_eq!(scratch.read("self/work/role.md"), "Engineer.\nIn Toronto.\n");
    scratch.doss(&["review"]).succeeds();
    scratch.doss(&["sync"]).succeeds();
}

#[test]
fn proposals_and_checkpoints_of_two_devices_meet_and_one_decision_holds_on_both() {
    let (laptop, server) = (vault(), Scratch::new());
    let remote = laptop.path("remote.git");
    let remote = remote.to_str().unwrap();
    laptop.git(&["init", "-q", "--bare", "-b", "main", remote]).succeeds();
    laptop.git(&["remote", "add", "origin", remote]).succeeds();
    laptop.doss(&["sync"]).succeeds();
    let identity = ["--git-name", "Owner", "--git-email", "owner@example.org"];
    server.doss(&[&["init", "--no-connect", "--from", remote], &identity[..]].concat()).succeeds();
    let exchange = || [&laptop, &server, &laptop].map(|device| device.doss(&["sync"]).succeeds());
    for (device, title) in [(&laptop, "Manager."), (&server, "Director.")] {
        remember(device, title, &["work/role"]).says("proposed");
        remember(device, "By the window.", &["work/desk"]).says("proposed");
        let checkpoint = json!({"project": "job", "summary": title, "open_loops": [title, "Ask"]});
        assistant(device).data("checkpoint", checkpoint);
    }
    exchange();
    let waiting = items(&laptop, "proposal");
    assert_eq!(items(&server, "proposal"), waiting);
    let [desk, director, manager] = &waiting[..] else { panic!("{waiting:?}") };
    let resumed = assistant(&laptop).data("resume", json!({"project": "job"}));
    assert_eq!(resumed["open_loops"], json!(["Director.", "Ask", "Manager."]));

    laptop.doss(&["review", "reject", id(director)]).succeeds();
    server.doss(&["review", "approve", id(manager), id(desk)]).succeeds();
    exchange();
    for device in [&laptop, &server] {
        assert_eq!(device.doss(&["review", "--json"]).json(), json!([]));
        assert_eq!(device.mcp(&[]).read("work/role").unwrap(), "Manager.\n");
        let writer = &history(device, "work/role", &["writer"])[0];
        assert_eq!(*writer, json!(["doss remember, approved by the owner"]));
    }
}
