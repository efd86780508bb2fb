//! What the pages show of odd, large and changing vaults.

use super::{Ui, between};
use crate::review::vault;
use crate::support::{Scratch, eventually};

const PAGES: [&str; 7] = [
    "review",
    "view",
    "view?for=k:u1",
    "access?open=a&group=all",
    "groups",
    "activity",
    "outdated",
];

#[test]
fn no_page_sends_a_whole_table_and_the_last_rows_can_be_reached() {
    let scratch = Scratch::with_rules(&[]);
    let ids = Vec::from_iter((0..400).map(|n| format!("k:u{n}"))).join(", ");
    scratch
        .write("policy.yaml", format!("groups: {{all: [{ids}]}}\ncan-see: {{all: {{a: full}}}}"));
    let mut ledger = String::new();
    for n in 0..400 {
        scratch.write(&format!("self/a/f{n:03}.md"), format!("Fact {n}.\n"));
        ledger += &format!(
            "{{\"ts\":\"2026-01-01T00:00:00Z\",\"to\":\"k:u{n}\",\"shared\":\"a/f{n:03}\",\
             \"level\":\"full\",\"sha256\":\"{n:064}\"}}\n"
        );
    }
    scratch.write("ledger/old.log", ledger);
    let ui = Ui::entered(&scratch);
    for page in PAGES.into_iter().chain(["change?who=all&topic=a&level=never"]) {
        let body = ui.get(page).is(200, "").body;
        let named =
            |name: fn(usize) -> String| (0..400).filter(|&n| body.contains(&name(n))).count();
        let counts = [named(|n| format!("a/f{n:03}")), named(|n| format!("k:u{n}<"))];
        assert!(counts != [0, 0] && counts.iter().all(|&it| it <= 60), "{page}: {counts:?}");
    }
    ui.get("view?for=k:u1&from=380").is(200, "Fact 399.");
    ui.get("access?open=a&from=400").is(200, "a/f399");
    // Reads of one instant are neither skipped nor repeated.
    let (mut page, mut rows) = ("activity".to_owned(), Vec::new());
    loop {
        let body = ui.get(&page).body;
        rows.extend(body.split("fact?topic=").skip(1).map(|rest| rest[..6].to_owned()));
        let Some((link, _)) = body.split_once("\">Earlier") else { break };
        page = link.rsplit('"').next().unwrap().into();
    }
    assert!(rows.into_iter().eq((0..400).rev().map(|n| format!("a/f{n:03}"))));
}

#[test]
fn a_page_is_made_again_only_when_the_vault_has_changed() {
    let scratch = vault();
    let ui = Ui::entered(&scratch);
    for (round, page) in PAGES.into_iter().chain(["devices"]).enumerate() {
        let mut stamp = String::new();
        // Making a page must not count as a change.
        eventually("the page is at rest", || {
            stamp = between(&ui.get(page).body, "data-stamp=\"", "\"").into();
            ui.get_with(page, &[("doss-stamp", &stamp)]).status == 204
        });
        scratch.write("self/work/role.md", format!("Engineer {round}.\n"));
        eventually("it follows", || ui.get_with(page, &[("doss-stamp", &stamp)]).status == 200);
    }
}

#[test]
fn a_sealed_vault_shows_why_and_recovers() {
    let scratch = vault();
    let sound = scratch.read("policy.yaml");
    scratch.write("policy.yaml", sound.replace("full", "fulll"));
    let ui = Ui::entered(&scratch);
    for page in PAGES.into_iter().chain(["devices", "view?for=kordi:pedro"]) {
        let body = ui.get(page).body;
        assert!(body.contains("is sealed") && body.contains("fulll"), "{body}");
        assert!(!body.contains("class=\"theirs\""), "{body}");
    }
    scratch.write("policy.yaml", sound);
    assert!(!ui.get("view?for=kordi:pedro").is(200, "class=\"theirs\"").body.contains("sealed"));
}

#[test]
fn names_and_texts_stay_text_and_hide_no_character() {
    let scratch = vault();
    scratch.write("self/work/<u>\"&#+.md", "<u>left\u{202e}right\n");
    scratch.doss(&["group", "add", "friends", "k:<u>\"&#+"]).succeeds();
    scratch.doss(&["context", "--for", "k:<u>\"&#+", "--all"]).succeeds();
    let (ui, odd) = (Ui::entered(&scratch), "%3Cu%3E%22%26%23%2B");
    for page in [
        "review".into(),
        "groups".into(),
        "activity".into(),
        "access?open=work&group=friends".into(),
        format!("view?for=k:{odd}"),
        format!("fact?topic=work/{odd}"),
        format!("change?who=k:{odd}&topic=work/{odd}&level=never"),
    ] {
        let body = ui.get(&page).is(200, "&lt;u&gt;&quot;&amp;#+").is(200, odd).body;
        assert!(!body.contains("<u>") && !body.contains('\u{202e}'), "{page}: {body}");
    }
    ui.get("review").is(200, "left\\u{202e}right");
}

#[test]
fn a_cell_changes_its_own_fact_whatever_that_is_named() {
    let scratch = Scratch::with_rules(&["'*': full", "plans: never"]);
    scratch.write("self/pay.md", "One.\n");
    scratch.write("self/pay.md.md", "Two.\n");
    scratch.commit("start");
    let ui = Ui::entered(&scratch);
    ui.get("access").is(200, "friends: plans").is(200, "no fact yet");
    let matrix = ui.get("access?find=pay.md").body;
    let cell = between(&matrix, "href=\"change?", "\"").replace("&amp;", "&");
    ui.post("change", &ui.get(&format!("change?{cell}&level=never")).form("Save")).is(303, "");
    let served = scratch.doss(&["context", "--for", "kordi:pedro", "--all", "--json"]).json();
    assert_eq!(served["results"].as_array().unwrap().len(), 1);
    assert_eq!(served["results"][0]["topic"], "pay");
}

#[test]
fn a_revocation_that_is_not_sent_is_told_on_every_page_until_it_is() {
    let scratch = vault();
    let remote = scratch.path("remote.git");
    scratch.git(&["init", "-q", "--bare", remote.to_str().unwrap()]).succeeds();
    scratch.git(&["remote", "add", "origin", remote.to_str().unwrap()]).succeeds();
    scratch.doss(&["sync"]).succeeds();
    let (ui, away) = (Ui::entered(&scratch), scratch.path("away"));
    std::fs::rename(&remote, &away).unwrap();
    ui.post("change", &ui.get("change?who=friends&topic=work&level=never").form("Save"))
        .is(303, "");
    ui.get("access").is(200, "NOT SENT");
    std::fs::rename(&away, &remote).unwrap();
    ui.post("devices", &(ui.get("review").form("Send it now") + "&send=yes")).is(303, "");
    assert!(!ui.get("review").is(200, "sent to the remote").body.contains("Send it now"));
}
