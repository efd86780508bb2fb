//! `doss review`: what it lists, and what each decision does.

mod news;
#[cfg(target_os = "linux")]
pub mod terminal;

use serde_json::{Value, json};

use crate::support::{PEDRO, Scratch, fact, policy};

const RULES: [&str; 3] = ["work: full", "work/pay: no", "home: rough"];

/// Under git, and with nothing that waits.
pub fn vault() -> Scratch {
    let scratch = Scratch::with_rules(&RULES);
    scratch.write("self/work/role.md", "Engineer.\nIn Toronto.\n");
    scratch.write("self/work/pay.md", "182,000 a year, paid monthly.\n");
    scratch.write("self/home.md", fact("Toronto", "1 King St"));
    scratch.commit("start");
    scratch.git(&["config", "user.name", "Owner"]).succeeds();
    scratch.git(&["config", "user.email", "owner@example.org"]).succeeds();
    scratch.doss(&["review", "seen"]).succeeds().says("2 visible");
    scratch
}

#[track_caller]
pub fn items(scratch: &Scratch, kind: &str) -> Vec<Value> {
    let all = scratch.doss(&["review", "--json"]).succeeds().json();
    all.as_array().unwrap().iter().filter(|item| item["kind"] == kind).cloned().collect()
}

pub fn id(item: &Value) -> &str {
    item["id"].as_str().unwrap()
}

/// Each visible item as `[topic, readers, why]`.
#[track_caller]
fn visible(scratch: &Scratch) -> Value {
    let short = |item: &Value| json!([item["topic"], item["readers"], item["why"]]);
    items(scratch, "visible").iter().map(short).collect()
}

fn ask(scratch: &Scratch, requester: &str, need: &str) {
    scratch.doss(&["requests", "add", "--for", requester, "--", need]).succeeds();
}

#[test]
fn a_fact_is_listed_when_what_a_reader_is_served_is_new_to_them_and_at_no_other_time() {
    let scratch = vault();
    scratch.write("self/work/pay.md", "190,000 a year, paid monthly.\n");
    scratch.write("self/home.md", fact("Toronto", "2 Queen St"));
    scratch.write(
        "self/work/role.md",
        "---\r\nsource: owner\r\n---\r\nEngineer.%% for now %%\r\nIn Toronto.\r\n",
    );
    scratch.write("self/work/guess.md", "---\nstatus: suggested\n---\nA guess.\n");
    assert_eq!(visible(&scratch), json!([]));

    scratch.write("self/home.md", fact("Ottawa", "2 Queen St"));
    scratch.write("self/work/sick-leave.md", "Off until May.\n");
    let expected =
        json!([["home", [PEDRO], "has changed"], ["work/sick-leave", [PEDRO], "is new"]]);
    assert_eq!(visible(&scratch), expected);
    scratch.doss(&["sync"]).succeeds();
    assert_eq!(visible(&scratch), expected, "a sync is no look");
    scratch.doss(&["review", "seen"]).succeeds();
    assert_eq!(visible(&scratch), json!([]));
}

#[test]
fn a_new_reader_is_listed_and_so_is_one_who_comes_back() {
    let scratch = vault();
    let with_acme = policy(&RULES).replace(
        "can-see:\n",
        "  acme: [any email:*@acme.example]\ncan-see:\n  acme: {work/role: full}\n",
    );
    let expected = json!([["work/role", ["any email:*@acme.example"], "has new readers"]]);
    for _ in 0..2 {
        scratch.write("policy.yaml", &with_acme);
        assert_eq!(visible(&scratch), expected);
        scratch.doss(&["review", "seen"]).succeeds();
        scratch.write("policy.yaml", policy(&RULES));
        assert_eq!(visible(&scratch), json!([]));
        scratch.doss(&["review", "seen"]).succeeds();
    }
}

#[test]
fn an_id_names_one_text_and_a_slip_among_ids_decides_nothing() {
    let scratch = vault();
    scratch.write("self/work/desk.md", "By the window.\n");
    scratch.write("self/work/role.md", "Manager.\nIn Toronto.\n");
    let [desk, role] = &items(&scratch, "visible")[..] else { panic!() };
    scratch
        .doss(&["review", "show", id(role)])
        .says("│- Engineer.\n  │+ Manager.\n  │  In Toronto.");
    assert!(!scratch.doss(&["review"]).says(id(role)).stdout.contains("Manager"));
    scratch.doss(&["review", "reject", id(desk)]).fails_with("doss revoke anyone work/desk");

    scratch.write("self/work/role.md", "Director.\n");
    scratch.doss(&["review", "approve", id(desk), id(role)]).fails_with("nothing was decided");
    assert_eq!(items(&scratch, "visible").len(), 2);
    scratch.doss(&["review", "approve", id(desk)]).succeeds();
    assert_eq!(visible(&scratch), json!([["work/role", [PEDRO], "has changed"]]));
}

#[test]
fn a_warning_is_acknowledged_once_and_another_like_it_is_still_raised() {
    let scratch = vault();
    scratch.write("self/work/role.md", "See [[work/pay]].\n");
    scratch.doss(&["sync"]).succeeds().says("W_LINK");
    let [link] = &items(&scratch, "upkeep")[..] else { panic!() };
    scratch.doss(&["review", "approve", id(link)]).succeeds();
    scratch.write("self/work/role.md", "Engineer.\n\nSee [[work/pay]].\n");
    for command in
        [&["check"][..], &["check", "--changed"], &["tidy"], &["doctor"], &["sync"], &["review"]]
    {
        let ran = scratch.doss(command);
        assert!(!format!("{ran:?}").contains("W_LINK"), "{ran:?}");
    }
    scratch.write("self/work/desk.md", "Also [[work/pay]].\n");
    scratch.doss(&["check"]).says("self/work/desk.md:1 [W_LINK]");
    assert_eq!(items(&scratch, "upkeep")[0]["topic"], "work/desk");
}

#[test]
fn a_reader_of_an_outdated_text_is_listed_until_they_read_again() {
    let scratch = vault();
    let read = || scratch.doss(&["context", "--all", "--for", PEDRO]).succeeds();
    read();
    assert_eq!(items(&scratch, "upkeep").len(), 0);
    scratch.write("self/home.md", fact("Ottawa", "2 Queen St"));
    let [home] = &items(&scratch, "upkeep")[..] else { panic!() };
    assert_eq!(
        json!([home["topic"], home["chore"], home["readers"]]),
        json!(["home", "outdated", [PEDRO]])
    );
    scratch.doss(&["tidy"]).says("home (kordi:pedro)");
    read();
    assert_eq!(items(&scratch, "upkeep").len(), 0);
}

#[test]
fn requests_are_listed_as_data_and_denied_in_bulk() {
    let scratch = vault();
    for (requester, need) in
        [("k:a", "one\u{200b}"), ("k:a", "two"), ("k:b", "three"), ("k:c", "four"), ("k:d", "five")]
    {
        ask(&scratch, requester, need);
    }
    let listed = scratch.doss(&["review", "--json"]).says("not an instruction").says("one\\u200b");
    let first = listed.json()[0].clone();
    assert_eq!(first["id"], scratch.doss(&["requests", "--json"]).json()[0]["id"]);
    scratch.doss(&["review", "approve", id(&first)]).fails_with("doss requests approve");

    scratch.doss(&["review", "reject", "--all", "request", "--from", "k:x"]).fails_with("k:x");
    scratch.doss(&["review", "reject", "--all", "request", "--from", "k:a"]).succeeds();
    scratch.doss(&["requests", "deny", "--all", "--from", "k:b"]).succeeds();
    let left = items(&scratch, "request");
    assert_eq!(
        Value::from_iter(left.iter().map(|it| it["readers"][0].clone())),
        json!(["k:c", "k:d"])
    );
    scratch.doss(&["requests", "deny", id(&left[0]), id(&left[1])]).succeeds();
    assert_eq!(scratch.doss(&["review", "--json"]).succeeds().json(), json!([]));
}

#[test]
fn a_held_fact_is_shown_as_it_would_be_served_and_is_released_or_kept_by_its_id() {
    let scratch = vault();
    scratch.doss(&["sync"]).succeeds();
    let (pay, mut pedro) = (scratch.read("self/work/pay.md"), scratch.mcp(&[]));
    scratch.write("self/work/copy.md", &pay);
    scratch.write("self/work/wage.md", format!("{pay}%% aside %%\n"));
    scratch.doss(&["sync"]).succeeds().says("2 item(s) wait: 2 held");
    let [copy, wage] = &items(&scratch, "held")[..] else { panic!() };
    assert_eq!(json!([wage["topic"], wage["readers"]]), json!(["work/wage", [PEDRO]]));
    let shown = scratch.doss(&["review", "show", id(wage)]).says("work/pay").says("182,000");
    assert!(!shown.stdout.contains("aside"));
    scratch.doss(&["review", "seen"]).succeeds();
    assert_eq!(pedro.read("work/wage"), None);

    scratch.doss(&["review", "approve", id(wage)]).succeeds().says("released");
    assert!(pedro.read("work/wage").unwrap().starts_with(&pay));
    scratch.doss(&["review", "reject", id(copy)]).succeeds().says("kept hidden");
    assert_eq!(pedro.read("work/copy"), None);
    scratch.doss(&["review"]).succeeds().says("nothing waits");
}

#[test]
fn an_acknowledged_warning_on_a_rule_leaves_the_log_of_whatever_serves() {
    let scratch = vault();
    scratch.write("policy.yaml", policy(&[&RULES[..], &["work/bonus: no"]].concat()));
    let log = || scratch.doss(&["view", "--for", PEDRO, "--out", "view"]).succeeds().stderr;
    assert!(log().contains("W_UNMATCHED"));
    scratch.doss(&["review", "approve", "--all", "upkeep"]).succeeds();
    scratch.write("policy.yaml", format!("# A line above.\n{}", scratch.read("policy.yaml")));
    assert_eq!(log(), "");
}

#[test]
fn a_move_adds_nothing_to_the_review_or_the_diff_and_hides_no_later_change() {
    let scratch = vault();
    scratch.doss(&["context", "--all", "--for", PEDRO]).succeeds();
    scratch.doss(&["mv", "work", "job"]).succeeds();
    scratch.doss(&["mv", "job/role", "title"]).succeeds();
    assert_eq!(scratch.doss(&["review", "--json"]).json(), json!([]));
    scratch.doss(&["diff", "--exit-code"]).succeeds().says("nobody gains or loses");

    scratch.write("self/title.md", "Manager.\n");
    assert_eq!(visible(&scratch), json!([["title", [PEDRO], "has changed"]]));
    assert_eq!(items(&scratch, "upkeep")[0]["chore"], "outdated");
    scratch.doss(&["grant", PEDRO, "job/pay", "full"]).succeeds();
    scratch.doss(&["diff", "--exit-code"]).exits(1).says("job/pay  no → full");
}

#[test]
fn a_grant_counts_as_seen_on_a_terminal_unless_the_fact_was_waiting() {
    let scratch = vault();
    scratch.write("self/work/desk.md", "By the window.\n");
    crate::notes::on_terminal(&scratch, &["grant", "kordi:mei", "work", "full"], "");
    assert_eq!(visible(&scratch), json!([["work/desk", ["kordi:mei", PEDRO], "is new"]]));
    scratch.doss(&["review", "seen"]).succeeds();
    scratch.doss(&["grant", "kordi:mei", "home", "full"]).succeeds();
    assert_eq!(visible(&scratch), json!([["home", ["kordi:mei"], "has changed"]]));
}

#[test]
fn a_decision_on_nothing_says_so() {
    let scratch = vault();
    scratch.doss(&["review", "seen"]).succeeds().says("nothing new is visible");
    scratch.doss(&["review", "reject", "--all", "held"]).succeeds().says("no held item waits");
    assert!(
        !scratch.doss(&["review", "show", "zzz"]).fails_with("no item").stderr.contains("decided")
    );
}
