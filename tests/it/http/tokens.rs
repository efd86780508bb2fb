//! Who a token lets in, and for how long.

use std::io::Write;
use std::sync::mpsc::RecvTimeoutError;

use serde_json::{Value, json};

use super::oauth::listed;
use super::{Caller, rest};
use crate::mcp::{column, vault};
use crate::mcp_client::{read_request, request, stateless};
use crate::support::{DEADLINE, PEDRO, eventually, files_in};

#[test]
fn a_token_is_printed_alone_and_only_its_hash_is_kept_out_of_git() {
    let scratch = vault();
    scratch.commit("first");
    std::fs::remove_file(scratch.vault.join(".gitignore")).unwrap();
    let printed = scratch.doss(&["token", "create", "--for", PEDRO]).succeeds().stdout;
    let secret = printed.strip_suffix('\n').unwrap().strip_prefix("doss_").unwrap();
    assert!(secret.len() == 64 && secret.bytes().all(|byte| byte.is_ascii_hexdigit()), "{printed}");
    let tokens = listed(&scratch);
    assert_eq!((&tokens[0]["requester"], &tokens[0]["expires_at"]), (&json!(PEDRO), &Value::Null));
    let id = column(&tokens, "id")[0];
    let stored = format!("{:?}", files_in(&scratch.vault.join("local")));
    assert!(stored.contains(id) && !stored.contains(&secret[..12]), "{stored}");
    assert!(!scratch.git(&["status", "--porcelain"]).stdout.contains("local"));
    scratch.doss(&["token", "list"]).succeeds().says(id).says(PEDRO);

    scratch.doss(&["token", "revoke", "../../policy"]).fails_with("no token");
    scratch.doss(&["token", "revoke", &printed]).succeeds().says(id);
    assert_eq!(listed(&scratch), json!([]));
    for (flags, cause) in [
        (&[][..], "--for is missing"),
        (&["--for", "pedro"], "not a person's id"),
        (&["--platform", "Telegram"], "not a platform"),
        (&["--platform", "kordi:pedro"], "not a platform"),
        (&["--platform", "kordi", "--for", PEDRO], "exclude each other"),
        (&["--for", PEDRO, "--until", "2020-01-01"], "already passed"),
    ] {
        assert_eq!(
            scratch.doss(&[&["token", "create"], flags].concat()).fails_with(cause).stdout,
            ""
        );
    }
}

#[test]
fn a_missing_unknown_damaged_or_revoked_token_gets_one_401() {
    let scratch = vault();
    let server = scratch.serve(&[]);
    let refusal = |caller: Caller| caller.ask("POST", &read_request("profile/coffee"));
    let missing = refusal(server.anonymous());
    assert_eq!(missing.0, 401);
    for damage in [false, true] {
        let token = scratch.token(&["--for", PEDRO]);
        assert_eq!(
            server.anonymous().with("authorization", &format!("bearer  {token}")).reads_coffee(),
            200
        );
        let tokens = listed(&scratch);
        let id = column(&tokens, "id")[0];
        assert_eq!(refusal(server.caller(&token[..token.len() - 1])), missing);
        assert_eq!(refusal(server.caller(id)), missing);
        assert_eq!(refusal(server.caller(&token).with("Authorization", "Bearer other")), missing);
        match damage {
            true => scratch.write(&format!("local/tokens/{id}.json"), "{"),
            false => drop(scratch.doss(&["token", "revoke", id]).succeeds()),
        }
        assert_eq!(refusal(server.caller(&token)), missing);
    }
    scratch.doss(&["token", "list"]).succeeds().says("is damaged");
}

#[test]
fn revoking_a_token_ends_its_streams_and_its_unfinished_call_and_no_others() {
    let scratch = vault();
    let server = scratch.serve(&[]);
    let [revoked, kept] = [(); 2].map(|()| scratch.token(&["--for", PEDRO]));
    let streams = |token: &str| {
        let filter = json!({"_meta": stateless(), "notifications": {"resourcesListChanged": true}});
        let modern = server.caller(token).with("Mcp-Protocol-Version", "2026-07-28");
        let modern = modern.with("Mcp-Method", "subscriptions/listen");
        let modern = modern.events("POST", &request("subscriptions/listen", filter));
        modern.recv_timeout(DEADLINE).expect("an acknowledgement");
        [modern, server.caller(token).client().server.caller.events("GET", "")]
    };
    let (ended, open) = (streams(&revoked), streams(&kept));
    let read = read_request("profile/coffee");
    let mut unfinished = server.begin_post(&revoked, read.len());

    scratch.doss(&["token", "revoke", &revoked]).succeeds();
    scratch.write("self/profile/tea.md", "Green.\n");
    unfinished.write_all(read.as_bytes()).unwrap();
    assert!(rest(unfinished).starts_with("HTTP/1.1 401"));
    for (ended, open) in ended.iter().zip(&open) {
        assert_eq!(ended.recv_timeout(DEADLINE), Err(RecvTimeoutError::Disconnected));
        let heard = open.recv_timeout(DEADLINE).unwrap();
        assert_eq!(heard["method"], "notifications/resources/list_changed");
    }
}

#[test]
fn a_token_expires_with_its_stream() {
    let scratch = vault();
    let server = scratch.serve(&[]);
    let caller = server.caller(&scratch.token(&["--for", PEDRO, "--until", "4s"]));
    let stream = caller.client().server.caller.events("GET", "");
    assert_eq!(stream.recv_timeout(DEADLINE), Err(RecvTimeoutError::Disconnected));
    assert_eq!(caller.reads_coffee(), 401);
    assert_eq!(listed(&scratch)[0]["expired"], true);
}

#[test]
fn only_a_host_names_people_one_to_a_header_and_of_its_own_platform() {
    let scratch = vault();
    let server = scratch.serve(&[]);
    let own = server.caller(&scratch.token(&["--for", PEDRO]));
    let host = server.caller(&scratch.token(&["--platform", "kordi"]));
    let pedro = host.speaking_for(PEDRO);
    for (number, (caller, status)) in [
        (own.clone(), 200),
        (own.speaking_for(PEDRO), 400),
        (own.with("Doss-With", PEDRO), 400),
        (own.with("Doss-With", ""), 400),
        (pedro.clone(), 200),
        (pedro.with("Doss-With", PEDRO), 200),
        (host.clone(), 400),
        (host.with("Doss-With", PEDRO), 400),
        (host.speaking_for("pedro"), 400),
        (host.speaking_for("kordi:pedro,kordi:mei"), 400),
        (pedro.speaking_for("kordi:mei"), 400),
        (pedro.with("Doss-With", "kordi:bob,kordi:mei"), 400),
        (pedro.with("Doss-With", ""), 400),
        (host.speaking_for("kordix:pedro"), 403),
        (pedro.with("Doss-With", "slack:mei"), 403),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(caller.reads_coffee(), status, "case {number}");
    }
    assert_eq!(host.speaking_for("kordi:mei").client().read("profile/coffee"), None);
}

#[test]
fn reads_are_recorded_with_their_token_and_move_into_the_ledger_at_the_end() {
    let scratch = vault();
    let mut server = scratch.serve(&[]);
    assert_eq!(server.caller(&scratch.token(&["--for", PEDRO])).reads_coffee(), 200);
    let ledger = scratch.ledger();
    assert_eq!((&ledger[0]["to"], &ledger[0]["via"]), (&json!(PEDRO), &json!("http")));
    assert_eq!(ledger[0]["token"], column(&listed(&scratch), "id")[0]);

    let process = rustix::process::Pid::from_child(&server.process);
    rustix::process::kill_process(process, rustix::process::Signal::TERM).unwrap();
    eventually("the server ends", || server.process.try_wait().unwrap().is_some());
    assert!(server.process.wait().unwrap().success(), "{}", server.log());
    let stored = files_in(&scratch.vault.join("ledger"));
    assert!(stored.values().any(|lines| lines.contains("profile/coffee")), "{stored:?}");
}

#[test]
fn restoring_a_backup_revives_no_revoked_token() {
    let scratch = vault();
    let (server, [kept, revoked]) =
        (scratch.serve(&[]), [(); 2].map(|()| scratch.token(&["--for", PEDRO])));
    let backup = files_in(&scratch.vault.join("local/tokens"));
    scratch.doss(&["token", "revoke", &revoked]).succeeds();
    std::fs::remove_dir_all(scratch.vault.join("local/tokens")).unwrap();
    backup.iter().for_each(|(name, text)| scratch.write(&format!("local/tokens/{name}"), text));
    assert_eq!([kept, revoked].map(|token| server.caller(&token).reads_coffee()), [200, 401]);
    assert_eq!(column(&listed(&scratch), "id").len(), 1);
}

#[test]
fn a_token_is_revoked_as_it_was_pasted_and_never_repeated() {
    let scratch = vault();
    let revoke = |words: &[&str], token: &str| {
        let ran = scratch.doss(&[&["token", "revoke"], words].concat());
        assert!(!format!("{}{}", ran.stdout, ran.stderr).contains(&token[10..22]), "{ran:?}");
        ran
    };
    for pasted in
        [&["Bearer @"][..], &["Bearer", "@"], &["Authorization: Bearer @\r\n"], &["\"@\","]]
    {
        let token = scratch.token(&["--for", PEDRO]);
        revoke(&[&token[1..40]], &token).fails_with("no token");
        revoke(&[&token, &token], &token).fails_with("one at a time");
        let words = Vec::from_iter(pasted.iter().map(|word| word.replace('@', &token)));
        revoke(&Vec::from_iter(words.iter().map(String::as_str)), &token).succeeds();
        assert_eq!(listed(&scratch), json!([]));
    }
}
