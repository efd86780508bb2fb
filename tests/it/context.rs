//! `doss context`, and the search that it shares with MCP.

use serde_json::{Value, json};

use crate::mcp::{column, vault};
use crate::mcp_client::request;
use crate::support::{PEDRO, Scratch, fact};

fn results(scratch: &Scratch, words: &[&str]) -> Value {
    let args = [&["context", "--for", PEDRO, "--json"], words].concat();
    scratch.doss(&args).succeeds().json()["results"].take()
}

#[test]
fn the_best_match_comes_first_and_only_what_is_returned_is_recorded() {
    let scratch = vault();
    scratch.write("self/profile/diet.md", "A nut allergy, so no walnuts at dinner.\n");
    scratch.write("self/profile/hours.md", "Dinner is at eight.\n");
    let best = results(&scratch, &["dinner and allergies", "--limit", "1"]);
    assert_eq!(column(&best, "topic"), ["profile/diet"]);
    let ledger = Value::from(scratch.ledger());
    assert_eq!(column(&ledger, "shared"), ["profile/diet"]);
    assert_eq!(column(&ledger, "via"), ["context"]);

    let all = results(&scratch, &["dinner", "and", "allergies"]);
    assert_eq!(column(&all, "topic"), ["profile/diet", "profile/hours"]);
    let over_mcp = scratch.mcp(&[]).data("search_facts", json!({"query": "dinner and allergies"}));
    assert_eq!(over_mcp["results"], all);
}

#[test]
fn hidden_text_moves_neither_results_nor_scores() {
    let scratch = vault();
    let query = ["lisbon coffee rua salary"];
    let before = results(&scratch, &query);
    assert_eq!(before.as_array().unwrap().len(), 2);
    scratch.write("self/work/coffee.md", "Coffee in Lisbon. ".repeat(50));
    scratch.write("self/profile/guess.md", "---\nstatus: suggested\n---\nCoffee?\n");
    scratch.write("self/profile/address.md", fact("Lisbon", "Coffee Street, Lisbon"));
    scratch.write("self/profile/coffee.md", fact("salary", "Black, at the café."));
    assert_eq!(results(&scratch, &query), before);
    assert_eq!(results(&scratch, &["street salary"]), json!([]));
}

#[test]
fn a_match_in_any_script_gives_the_served_text_unaltered() {
    let scratch = vault();
    let text = "我对花生过敏\r\n\tCre\u{300}me \u{1b}[1m";
    scratch.write("self/profile/diet.md", text);
    for query in ["花生", "CRÈME", "diet"] {
        assert_eq!(column(&results(&scratch, &[query]), "text"), [text], "{query}");
    }
    let plain = scratch.doss(&["context", "--for", PEDRO, "creme"]).succeeds().says("no authority");
    assert!(plain.stdout.ends_with(&format!("## profile/diet (full)\n{text}\n")), "{plain:?}");
}

#[test]
fn a_search_that_cannot_be_made_prints_nothing() {
    let scratch = vault();
    let refused = |words: &[&str], message| {
        let ran = scratch.doss(&[&["context", "--for", PEDRO], words].concat()).fails_with(message);
        assert_eq!(ran.stdout, "");
    };
    refused(&[" "], "blank");
    refused(&["coffee", "--limit", "many"], "from 1 to 50");
    refused(&["coffee", "--limit", "51"], "from 1 to 50");
    scratch.write("local/journal", "in the way");
    refused(&["coffee"], "cannot be recorded");
    scratch.write("policy.yaml", "groups: [");
    refused(&["coffee"], "sealed");
}

#[test]
fn a_search_is_answered_while_folders_come_and_go() {
    let scratch = vault();
    for number in 0..500 {
        scratch.write(&format!("self/profile/many/{number}.md"), "Filler.\n");
    }
    for folder in ["a", "b", "c"] {
        scratch.write(&format!("self/here/{folder}/note.md"), "Denied.\n");
    }
    let mut client = scratch.mcp(&[]);
    let places = ["self/here", "self/there"].map(|place| scratch.vault.join(place));
    let search = json!({"name": "search_facts", "arguments": {"query": "coffee"}});
    for _ in 0..5 {
        client.send(request("tools/call", search.clone()));
        for [from, to] in [[0, 1], [1, 0]].repeat(10) {
            std::fs::rename(&places[from], &places[to]).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        let found = &client.answer()["result"]["structuredContent"]["results"];
        assert_eq!(column(found, "topic"), ["profile/coffee"]);
    }
}

#[test]
fn a_common_word_alone_matches_only_if_the_query_has_no_others() {
    let scratch = vault();
    scratch.write("self/profile/pronouns.md", "She is called she.\n");
    assert_eq!(column(&results(&scratch, &["is she in Lisbon"]), "topic"), ["profile/address"]);
    assert_eq!(results(&scratch, &["is she married"]), json!([]));
    assert_eq!(column(&results(&scratch, &["is it she"]), "topic"), ["profile/pronouns"]);
}

#[test]
fn all_prints_and_records_the_whole_view_and_nothing_else() {
    let scratch = vault();
    for number in 0..60 {
        scratch.write(&format!("self/profile/many/{number}.md"), "Filler.\n");
    }
    let all = results(&scratch, &["--all"]);
    assert_eq!(all[0], json!({"topic": "profile/address", "level": "rough", "text": "Lisbon\n"}));
    let (mut printed, ledger) = (column(&all, "topic"), Value::from(scratch.ledger()));
    let mut recorded = column(&ledger, "shared");
    printed.sort();
    recorded.sort();
    assert_eq!((printed.len(), &printed), (62, &recorded));

    let context = |more: &[&str]| scratch.doss(&[&["context", "--all", "--for"], more].concat());
    context(&[PEDRO]).succeeds().says("no authority").says("## profile/coffee (full)\nBlack");
    context(&["kordi:stranger"]).succeeds().says("the view is empty");
    context(&[PEDRO, "coffee"]).exits(2);
    context(&[PEDRO, "--limit", "1"]).exits(2);
    scratch.write("policy.yaml", "groups: [");
    assert_eq!(context(&[PEDRO]).fails_with("sealed").stdout, "");
}

#[test]
fn the_owner_is_told_what_is_withheld_on_every_search() {
    let scratch = vault();
    scratch.write("self/profile/broken.md", "---\ncolour: red\n---\nText.\n");
    scratch.write("self/profile/address copy.md", "12 Rua Nova\n");
    for _ in 0..2 {
        let ran = scratch.doss(&["context", "--for", PEDRO, "black"]).succeeds().says("café");
        assert!(ran.stderr.contains("E_FIELD") && ran.stderr.contains("W_HELD"), "{ran:?}");
    }
}

#[test]
fn a_guess_at_a_word_of_a_fact_that_is_not_returned_changes_nothing_in_the_answer() {
    let scratch = vault();
    scratch.write("self/profile/drinks.md", "Strong espresso every morning.\n");
    scratch.write("self/profile/tea.md", "Strong tea every evening, and espresso at noon.\n");
    scratch.write("self/profile/buzzer.md", "The buzzer code for the flat upstairs is 0314.\n");
    let ask = |guess| results(&scratch, &["--limit", "2", "strong espresso morning", guess]);
    let right = ask("0314");
    assert_eq!(column(&right, "topic"), ["profile/drinks", "profile/tea"]);
    assert_eq!(ask("0315"), right);
    scratch
        .write("self/profile/buzzer.md", "Ring in the morning, ".to_owned() + &"twice ".repeat(40));
    assert_eq!(ask("0314"), right);
    assert!(scratch.ledger().iter().all(|line| line["shared"] != "profile/buzzer"));
}
