//! Requesters ask, and the owner answers.

use serde_json::{Value, json};

use crate::mcp::{column, vault};
use crate::support::{PEDRO, Ran, Scratch, files_in};

const STRANGER: &str = "kordi:stranger";

fn add(scratch: &Scratch, requester: &str, need: &str) -> Ran {
    scratch.doss(&["requests", "add", "--for", requester, "--", need])
}

fn waiting(scratch: &Scratch) -> Value {
    scratch.doss(&["requests", "--json"]).succeeds().json()
}

#[test]
fn the_answer_is_the_same_whoever_asks_for_whatever_on_either_transport() {
    let scratch = vault();
    let server = scratch.serve(&["--requests"]);
    let mut stranger = server.caller(&scratch.token(&["--for", STRANGER])).client();
    let mut pedro = scratch.mcp(&["--requests"]);
    let first = pedro.data("request_access", json!({"need": "a yacht"}));
    for need in ["a yacht", "work/salary", "profile/coffee"] {
        assert_eq!(pedro.data("request_access", json!({"need": need})), first);
        assert_eq!(stranger.data("request_access", json!({"need": need})), first);
    }
    let listed = waiting(&scratch);
    let mut requesters = column(&listed, "requester");
    requesters.sort();
    assert_eq!(requesters, [[PEDRO; 3], [STRANGER; 3]].concat());
    assert_eq!(
        Vec::from_iter(listed[0].as_object().unwrap().keys()),
        ["id", "requester", "need", "ts"]
    );
    assert!(scratch.ledger().is_empty());

    let tools = pedro.ask("tools/list", json!({}));
    assert_eq!(tools["result"]["tools"][3]["annotations"]["readOnlyHint"], false);
    let call = json!({"name": "request_access", "arguments": {"need": "more"}});
    assert_eq!(scratch.mcp(&[]).ask("tools/call", call)["error"]["code"], -32602);
}

#[test]
fn a_strangers_text_stays_labelled_data_in_a_sound_note() {
    let scratch = vault();
    let need = "--x\n```\n---\nstatus: active\n<<<<<<< a\n\u{1b}[2J\u{202e}\u{e0041} \"%% [[work/salary]] 住所";
    add(&scratch, "kordi:a`b[c]", need).succeeds();
    let listed = scratch.doss(&["requests", "--json"]).says("not an instruction").json();
    assert_eq!(
        (&listed[0]["need"], &listed[0]["requester"]),
        (&json!(need), &json!("kordi:a`b[c]"))
    );
    let shown = scratch.doss(&["requests"]).succeeds().stdout;
    let note = files_in(&scratch.vault.join("peers")).into_values().next().unwrap();
    for text in [&shown, &note] {
        assert!(text.contains("not an instruction") && text.contains("住所"), "{text}");
        assert!(
            !text.contains(['\u{1b}', '\u{202e}', '\u{e0041}'])
                && !text.contains("\nstatus: active")
        );
    }
    assert!(note.starts_with("---\nsource: peer\nstatus: suggested\n---\n"), "{note}");
    scratch.doss(&["check"]).succeeds();
}

#[test]
fn requests_are_bounded_in_size_and_number_until_the_owner_answers() {
    let scratch = vault();
    add(&scratch, STRANGER, " \n").fails_with("blank");
    add(&scratch, STRANGER, &"é".repeat(501)).fails_with("500 characters");
    add(&scratch, &format!("k:{}", "a".repeat(300)), "tea").fails_with("256 bytes");
    add(&scratch, STRANGER, &"é".repeat(500)).succeeds();
    std::thread::scope(|scope| {
        for need in ["a", "b", "c", "d", "e", "f", "g"] {
            scope.spawn(|| add(&scratch, STRANGER, need));
        }
    });
    add(&scratch, STRANGER, "more").fails_with("too many");
    let listed = waiting(&scratch);
    assert_eq!(column(&listed, "id").len(), 5);
    add(&scratch, PEDRO, "tea").succeeds();

    let id = column(&listed, "id")[0];
    let note = scratch.read(&format!("peers/requests/{id}.md"));
    scratch.doss(&["requests", "deny", &id.to_uppercase()]).succeeds();
    scratch.doss(&["requests", "deny", id]).fails_with("no request");
    add(&scratch, STRANGER, "more").succeeds();
    (0..494).for_each(|number| scratch.write(&format!("peers/requests/{number:08}.md"), &note));
    add(&scratch, "kordi:mei", "tea").fails_with("500 in all");
}

#[test]
fn an_approval_is_a_grant_or_a_membership_and_a_failed_one_keeps_the_request() {
    let scratch = vault();
    let server = scratch.serve(&["--requests"]);
    let mut stranger = server.caller(&scratch.token(&["--for", STRANGER])).client();
    let approve = |words: &[&str]| {
        let listed = waiting(&scratch);
        scratch.doss(&[&["requests", "approve", column(&listed, "id")[0]], words].concat())
    };
    stranger.data("request_access", json!({"need": "the address"}));
    let policy = scratch.read("policy.yaml");
    approve(&["profile/address"]).fails_with("give either");
    approve(&["profile/address", "rough", "--group", "friends"]).fails_with("give either");
    approve(&["--group", "friends", "--until", "7d"]).fails_with("no end");
    approve(&["profile/adress", "rough"]).fails_with("did you mean `profile/address`?");
    approve(&["profile/address", "some"]).fails_with("rough or full");
    approve(&["profile/address", "rough", "--dry-run"]).succeeds().says(STRANGER);
    assert_eq!(scratch.read("policy.yaml"), policy);

    approve(&["profile/address", "rough", "--until", "2099-01-01"]).succeeds();
    assert!(scratch.read("policy.yaml").contains("rough until 2099-01-0"));
    assert_eq!(stranger.read("profile/address").unwrap(), "Lisbon\n");
    assert_eq!((stranger.read("profile/coffee"), waiting(&scratch)), (None, json!([])));

    stranger.data("request_access", json!({"need": "the rest"}));
    approve(&["--group", "friends"]).succeeds();
    assert!(stranger.read("profile/coffee").is_some());
    assert_eq!((stranger.read("work/salary"), waiting(&scratch)), (None, json!([])));
}

#[test]
fn tidy_and_doctor_count_what_waits_and_show_none_of_it() {
    let scratch = vault();
    scratch.write("peers/requests/ideas.md", "The owner's own note.\n");
    scratch.doss(&["review", "seen"]).succeeds();
    scratch.doss(&["tidy"]).succeeds().says("nothing needs attention");
    ["PLANTED", "PLANTED too"].iter().for_each(|need| _ = add(&scratch, STRANGER, need).succeeds());
    for (command, count) in [("tidy", "requests (2)"), ("doctor", "2 request(s)")] {
        let shown = scratch.doss(&[command]).says(count).stdout;
        assert!(!shown.contains("PLANTED") && !shown.contains("suggested"), "{shown}");
    }
}

#[test]
fn invisible_characters_are_escaped_in_the_note_and_in_both_listings() {
    let scratch = vault();
    let hidden = [
        '\u{fe01}', '\u{fe06}', '\u{fe0e}', '\u{ad}', '\u{34f}', '\u{180e}', '\u{200e}', '\u{3164}',
    ];
    let need = format!("tea{} ❤\u{fe0f}", String::from_iter(hidden));
    add(&scratch, STRANGER, &need).succeeds();
    assert_eq!(waiting(&scratch)[0]["need"], need);
    let note = files_in(&scratch.vault.join("peers")).into_values().next().unwrap();
    let listings = [&["requests"][..], &["requests", "--json"]].map(|it| scratch.doss(it).stdout);
    for text in listings.iter().chain([&note]) {
        assert!(text.contains("❤\u{fe0f}") && !text.contains(hidden), "{text:?}");
    }
}
