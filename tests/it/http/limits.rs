//! One requester meets each limit, and another is still served.

use std::io::Write;

use super::{Server, rest};
use crate::mcp::vault;
use crate::mcp_client::read_request;
use crate::support::{PEDRO, Scratch, eventually};

const MEI: &str = "kordi:mei";

#[track_caller]
fn assert_pedro_is_served(scratch: &Scratch, server: &Server) {
    assert_eq!(server.caller(&scratch.token(&["--for", PEDRO])).reads_coffee(), 200);
}

#[test]
fn a_large_body_is_refused_whether_or_not_its_length_is_declared() {
    let scratch = vault();
    let (server, token) = (scratch.serve(&[]), scratch.token(&["--for", MEI]));
    for size in [257 << 10, 8 << 20] {
        let (status, why) = server.caller(&token).ask("POST", &read_request(&"a".repeat(size)));
        assert_eq!((status, why.contains("256 KiB")), (413, true), "{why}");
    }
    let chunked = server.caller(&token).with("Transfer-Encoding", "chunked");
    assert_eq!(chunked.ask("POST", &read_request(&"a".repeat(1 << 20))).0, 413);
    assert_eq!(server.caller(&token).with("Padding", &"a".repeat(70_000)).reads_coffee(), 431);
    assert_pedro_is_served(&scratch, &server);
}

#[test]
fn the_rate_counts_a_requester_across_tokens_and_each_call_of_a_batch() {
    let scratch = vault();
    let server = scratch.serve(&["--rate", "1"]);
    let own = server.caller(&scratch.token(&["--for", MEI]));
    let host = server.caller(&scratch.token(&["--platform", "kordi"]));
    let batch = format!("[{}]", vec![read_request("a"); 100].join(","));
    assert_eq!(own.ask("POST", &batch).0, 200);
    assert_eq!([own.reads_coffee(), host.speaking_for(MEI).reads_coffee()], [429; 2]);
    assert_eq!(host.speaking_for(PEDRO).reads_coffee(), 200);
}

#[test]
fn requests_with_no_valid_token_are_limited_by_address_and_a_token_still_works() {
    let scratch = vault();
    for (flags, from_elsewhere) in [(&["--behind-proxy"][..], 401), (&[], 429)] {
        let server = scratch.serve(flags);
        let from = |address| server.caller("wrong").with("X-Forwarded-For", address);
        // Enough at once that some are refused, however soon the limit has room again.
        let worst = |address| {
            std::thread::scope(|scope| {
                let asked =
                    Vec::from_iter((0..50).map(|_| scope.spawn(|| from(address).reads_coffee())));
                asked.into_iter().map(|thread| thread.join().unwrap()).max().unwrap()
            })
        };
        eventually("the flood is refused", || worst("192.0.2.9, 192.0.2.1") == 429);
        assert_eq!(worst("192.0.2.9"), from_elsewhere);
        let pedro = server.caller(&scratch.token(&["--for", PEDRO]));
        assert_eq!(pedro.with("X-Forwarded-For", "192.0.2.1").reads_coffee(), 200);
    }
}

#[test]
fn slow_clients_hold_only_their_own_share_and_are_cut_off() {
    let scratch = vault();
    let (server, token) = (scratch.serve(&[]), scratch.token(&["--for", MEI]));
    let mut no_headers = server.connect();
    no_headers.write_all(b"POST /mcp HTTP/1.1\r\nHost: loc").unwrap();
    let no_bodies = Vec::from_iter((0..32).map(|_| server.begin_post(&token, 100)));
    assert_eq!(server.caller(&token).reads_coffee(), 429);
    assert_pedro_is_served(&scratch, &server);

    no_bodies.into_iter().for_each(|stream| assert!(rest(stream).starts_with("HTTP/1.1 408")));
    assert_eq!(rest(no_headers), "");
    assert_eq!(server.caller(&token).ask("POST", &read_request("a")).0, 200);
}

#[test]
fn streams_are_bounded_and_a_closed_one_gives_its_place_back() {
    let scratch = vault();
    let (server, token) = (scratch.serve(&[]), scratch.token(&["--for", MEI]));
    let open = || {
        let session = server.caller(&token).client().server.caller.clone();
        session.send(&super::agent(), "GET", b"")
    };
    let body = crate::mcp_client::request(
        "subscriptions/listen",
        serde_json::json!({"_meta": crate::mcp_client::stateless(), "notifications": {}}),
    );
    let listener = server.caller(&token).with("Mcp-Protocol-Version", "2026-07-28");
    let listener = listener.with("Mcp-Method", "subscriptions/listen");
    let listen = |_| listener.send(&super::agent(), "POST", body.as_bytes());
    let mut streams = Vec::from_iter((0..32).map(listen));
    assert!(streams.iter().all(|stream| stream.status() == 200));
    assert_eq!(open().status(), 429);
    assert_pedro_is_served(&scratch, &server);
    streams.pop();
    eventually("there is room again", || open().status() == 200);
}

#[test]
fn idle_connections_make_way_when_the_table_is_full() {
    let scratch = vault();
    let mut command = scratch.program("sh");
    let script = r#"ulimit -n 160 && exec "$0" serve --listen 0"#;
    command.args(["-c", script, env!("CARGO_BIN_EXE_doss")]);
    let (server, token) = (scratch.start_server(command), scratch.token(&["--for", PEDRO]));
    let read = read_request("profile/coffee");
    let mut busy = server.begin_post(&token, read.len());
    let _idle = Vec::from_iter((0..200).map(|_| server.connect()));
    assert_eq!(server.caller(&token).reads_coffee(), 200);
    busy.write_all(read.as_bytes()).unwrap();
    assert!(rest(busy).contains("Black"));
    assert!(server.log().contains("room for 32 connections"), "{}", server.log());
}
