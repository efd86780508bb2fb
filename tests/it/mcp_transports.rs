//! What real clients send, on standard input and over HTTP alike.

use serde_json::{Value, json};

use crate::mcp::vault;
use crate::mcp_client::{Client, Link, hello, read_request, request};
use crate::support::{PEDRO, Scratch};

/// Runs `$check` on a client of each transport, under this protocol revision.
macro_rules! on_both {
    ($scratch:expr, $revision:expr, $check:ident) => {{
        let (scratch, server): (&Scratch, _) = (&$scratch, $scratch.serve(&[]));
        $check(&mut scratch.mcp_unopened(&[]).open($revision));
        let caller = server.caller(&scratch.token(&["--for", PEDRO]));
        $check(&mut caller.unopened().open($revision));
    }};
}

#[test]
fn a_whole_number_may_be_a_float_or_a_string_and_null_means_absent() {
    fn check(client: &mut Client<impl Link>) {
        let mut search =
            |limit| client.call("search_facts", json!({"query": "profile", "limit": limit}));
        for limit in [json!(1), json!(1.0), json!("1"), json!(" 1.0 ")] {
            assert_eq!(search(limit)["structuredContent"]["results"].as_array().unwrap().len(), 1);
        }
        for limit in [json!(null), json!("")] {
            assert_eq!(search(limit)["isError"], false);
        }
        for limit in
            [json!(1.5), json!("many"), json!("NaN"), json!(1e30), json!("-1"), json!(true)]
        {
            assert!(search(limit).to_string().contains("from 1 to 50"));
        }
        assert_eq!(client.data("list_facts", Value::Null), client.data("list_facts", json!({})));
        for params in [Value::Null, json!({"cursor": null, "_meta": null})] {
            assert!(client.ask("resources/list", params)["result"]["resources"].is_array());
        }
    }
    let scratch = vault();
    on_both!(scratch, "2025-06-18", check);
}

#[test]
fn a_cursor_that_was_never_given_out_is_an_error() {
    fn check(client: &mut Client<impl Link>) {
        let first = client.data("list_facts", json!({"cursor": ""}));
        let given = first["next_cursor"].as_str().unwrap();
        assert_eq!(client.data("list_facts", json!({"cursor": given}))["next_cursor"], Value::Null);
        for cursor in ["zzz", "2", "profile/coffee", &given[1..], &given[..given.len() - 1]] {
            assert_eq!(client.call("list_facts", json!({"cursor": cursor}))["isError"], true);
        }
        for method in ["resources/list", "resources/templates/list", "tools/list"] {
            assert_eq!(client.ask(method, json!({"cursor": given}))["error"]["code"], -32602);
        }
    }
    let scratch = vault();
    (0..200).for_each(|number| scratch.write(&format!("self/profile/{number}.md"), "Text.\n"));
    on_both!(scratch, "2025-06-18", check);
}

#[test]
fn a_batch_is_answered_under_the_revision_that_has_them_and_refused_under_later_ones() {
    fn send(client: &mut Client<impl Link>, messages: &[&str]) -> Value {
        client.send(format!("[{}]", messages.join(",")));
        client.answer()
    }
    fn answered(client: &mut Client<impl Link>) {
        let notice = r#"{"jsonrpc": "2.0", "method": "notifications/roots/list_changed"}"#;
        let ping = r#"{"jsonrpc": "2.0", "method": "ping", "id": "b"}"#;
        let (read, again) = (read_request("profile/address"), request("initialize", hello("x")));
        client.send(format!("[{notice}]"));
        let answers = send(client, &[&read, notice, "1", ping, &again]);
        assert_eq!(answers[0]["result"]["structuredContent"]["text"], "Lisbon\n");
        assert_eq!(answers[2], json!({"jsonrpc": "2.0", "id": "b", "result": {}}));
        assert_eq!([&answers[1], &answers[3]].map(|it| &it["error"]["code"]), [-32600; 2]);
        assert_eq!(answers.as_array().unwrap().len(), 4);
        for count in [0, 101] {
            assert_eq!(send(client, &vec![ping; count])["error"]["code"], -32600);
        }
        let answers = send(client, &[&*read_request("profile/long"); 20]);
        assert_eq!(answers[0]["result"]["isError"], false);
        assert!(answers[19]["error"]["message"].as_str().unwrap().contains("4 MiB"));
    }
    fn refused(client: &mut Client<impl Link>) {
        assert_eq!(send(client, &[&read_request("profile/address")])["error"]["code"], -32600);
        assert!(client.read("profile/address").is_some());
    }
    let scratch = vault();
    scratch.write("self/profile/long.md", "word ".repeat(25_000));
    on_both!(scratch, "2025-03-26", answered);
    on_both!(scratch, "2025-06-18", refused);
}
