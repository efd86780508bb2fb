//! `doss mcp`: bad requests, caching, and how it ends.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::mcp::vault;
use crate::mcp_client::{read_request, request, stateless};
use crate::support::{PEDRO, Scratch, eventually, files_in, policy};

#[track_caller]
fn assert_in_ledger_file(scratch: &Scratch, topic: &str) {
    let ledgers = files_in(&scratch.vault.join("ledger"));
    assert!(ledgers.values().any(|lines| lines.contains(topic)), "{ledgers:?}");
}

#[test]
fn a_bad_line_gets_an_error_and_the_server_goes_on() {
    let scratch = vault();
    let (oversized, endless) = (read_request(&"a".repeat(300_000)), "x".repeat(20 << 20));
    let nested = "[".repeat(100_000);
    let lines: [(&[u8], i32, Value); 10] = [
        (b"not JSON", -32700, Value::Null),
        (b"{\"id\": 1, \"method\": \"\xff\"}", -32700, Value::Null),
        (br#"{"jsonrpc": "2.0", "id": 1, "#, -32700, Value::Null),
        (nested.as_bytes(), -32700, Value::Null),
        (b"[]", -32600, Value::Null),
        (br#"{"jsonrpc": "2.0", "id": null, "method": "ping"}"#, -32600, Value::Null),
        (br#"{"jsonrpc": "1.0", "id": "a", "method": "ping"}"#, -32600, json!("a")),
        (br#"{"jsonrpc": "2.0", "id": 2}"#, -32600, json!(2)),
        (oversized.as_bytes(), -32600, json!(7)),
        (endless.as_bytes(), -32600, Value::Null),
    ];
    for mut client in [scratch.mcp_unopened(&[]), scratch.mcp(&[])] {
        for (line, code, id) in &lines {
            client.send(line);
            let answer = client.answer();
            assert_eq!((&answer["error"]["code"], &answer["id"]), (&json!(code), id), "{answer}");
        }
        client.send("\r");
        client.send(r#"{"jsonrpc": "2.0", "id": 3, "result": {}}"#);
        client.send(format!("\u{feff}{}\r", request("ping", json!({}))));
        assert_eq!(client.answer()["result"], json!({}));
    }
}

#[test]
fn a_bad_call_gets_an_error_and_the_server_goes_on() {
    let scratch = vault();
    let mut client = scratch.mcp(&[]);
    let long = "profile/".repeat(20_000) + "a";
    for topic in ["../policy.yaml", "profile/../work/salary", "/profile/coffee", "", "a\0", &long] {
        assert_eq!(client.read(topic), None);
    }
    for name in ["policy.yaml", "self/../policy.yaml", "self/profile/%2e%2e/work/salary.md", "%ff"]
    {
        assert_eq!(client.resource(name)["error"]["code"], -32002, "{name}");
    }
    for (tool, arguments) in [
        ("read_fact", json!({})),
        ("read_fact", json!({"topic": 1})),
        ("list_facts", json!({"prefix": "../"})),
        ("search_facts", json!({"query": " "})),
        ("search_facts", json!({"query": "tea ".repeat(5000)})),
        ("search_facts", json!({"query": "tea", "limit": 0})),
        ("search_facts", json!({"query": "tea", "limit": -1})),
    ] {
        assert_eq!(client.call(tool, arguments)["isError"], true, "{tool}");
    }
    for (method, params) in [
        ("tools/call", json!({"name": "write_fact"})),
        ("tools/call", json!({"name": 1})),
        ("resources/read", json!({})),
        ("no/such", json!({})),
    ] {
        assert!(client.ask(method, params)["error"].is_object(), "{method}");
    }
    assert!(scratch.ledger().is_empty());
    assert!(client.read("profile/coffee").is_some());
}

#[test]
fn resources_may_not_be_cached() {
    let scratch = vault();
    let mut client = scratch.mcp_unopened(&[]);
    let uri = "doss://view/self/profile/coffee.md";
    for answer in [
        client.ask("resources/list", json!({"_meta": stateless()})),
        client.ask("resources/read", json!({"_meta": stateless(), "uri": uri})),
    ] {
        let hints = (&answer["result"]["cacheScope"], &answer["result"]["ttlMs"]);
        assert_eq!(hints, (&json!("private"), &json!(0)), "{answer}");
    }
}

#[test]
fn at_the_end_of_input_all_is_answered_and_the_reads_move_into_the_ledger() {
    let scratch = vault();
    let mut client = scratch.mcp(&[]);
    (0..20).for_each(|_| client.send(read_request("profile/coffee")));
    drop(client.server.stdin.take());
    (0..20).for_each(|_| assert_eq!(client.answer()["result"]["isError"], false));
    client.ends_cleanly();
    assert_in_ledger_file(&scratch, "profile/coffee");
    scratch.doss(&["mcp", "--for", PEDRO]).succeeds();
}

#[test]
fn the_server_ends_at_expiry() {
    let scratch = vault();
    scratch.mcp_unopened(&["--ttl", "300ms"]).ends_cleanly();
    scratch.doss(&["mcp", "--for", PEDRO, "--ttl", "soon"]).fails_with("--ttl");
    scratch.doss(&["mcp"]).fails_with("--for");
}

#[test]
fn a_client_that_stops_reading_neither_stocks_up_nor_holds_off_sigterm() {
    let scratch = vault();
    scratch.write("self/profile/long.md", "word ".repeat(25_000));
    let mut client = scratch.mcp(&[]);
    // Each answer is larger than a pipe holds, so the server is soon stuck in a write.
    (0..12).for_each(|_| client.send(read_request("profile/long")));
    eventually("the first is read", || !scratch.ledger().is_empty());
    scratch.write("policy.yaml", policy(&["profile/coffee: full"]));
    let served = (0..12).filter(|_| client.answer()["result"]["isError"] == false).count();
    assert!(served <= 2, "{served} answers were made ahead");

    scratch.write("policy.yaml", policy(&["profile: full"]));
    (0..12).for_each(|_| client.send(read_request("profile/long")));
    client.answer();
    kill_process(Pid::from_child(&client.server), Signal::TERM).unwrap();
    client.ends_cleanly();
    assert_in_ledger_file(&scratch, "profile/long");
}
