//! A long note gives only the passage that answers.

use serde_json::{Value, json};

use super::topics;
use crate::support::{PEDRO, Scratch, policy};

const PASSAGE: &str = "# House\n## Keys\nThe spare key is with the neighbour downstairs.\n\n";

fn filler() -> String {
    "Nothing else happened on that long and quiet day.\n\n".repeat(30)
}

fn note() -> String {
    let (filler, keys) = (filler(), PASSAGE.trim_start_matches("# House\n"));
    format!(
        "# House\n## Days\n{filler}{keys}## Boiler\nIt was serviced in spring.\n\n## More\n{filler}"
    )
}

fn vault() -> Scratch {
    let scratch = Scratch::with_rules(&["home: full"]);
    scratch.write("self/home/notes.md", note());
    scratch
}

#[test]
fn every_way_out_gives_the_passage_under_its_headings_and_a_read_gives_the_whole() {
    let scratch = vault();
    let found = scratch.results("spare key");
    let score = &found[0]["score"];
    assert_eq!(
        found,
        json!([{"topic": "home/notes", "level": "full", "text": PASSAGE, "part": true, "score": score}])
    );
    let plain = scratch.doss(&["context", "--for", PEDRO, "spare key"]);
    assert!(plain.stdout.ends_with(&format!("(full, a part of a longer note)\n{PASSAGE}")));
    let (server, token) = (scratch.serve(&[]), scratch.token(&["--for", PEDRO]));
    let (mut stdio, mut http) = (scratch.mcp(&[]), server.caller(&token).client());
    assert_eq!([&stdio.results("spare key"), &http.results("spare key")], [&found; 2]);
    assert_eq!([stdio.read("home/notes"), http.read("home/notes")], [Some(note()), Some(note())]);
    scratch.write("self/home/notes.md", PASSAGE.repeat(3));
    let short = scratch.results("spare key");
    assert_eq!([&short[0]["text"], &short[0]["part"]], [&json!(PASSAGE.repeat(3)), &Value::Null]);
}

#[test]
fn the_ledger_and_the_history_say_which_passage_was_sent() {
    for is_committed in [false, true] {
        let scratch = vault();
        if is_committed {
            scratch.commit("a note");
        }
        let mut client = scratch.mcp(&[]);
        let sent =
            ["spare key", "neighbour", "boiler"].map(|it| client.results(it)[0]["text"].take());
        scratch.doss(&["explain", "home/notes"]).says("2 time(s) in part");
        client.read("home/notes");
        drop(client);
        let (ledger, start) = (scratch.ledger(), note().find("## Keys").unwrap());
        let keys = format!("0-8,{start}-{}", start + PASSAGE.len() - 8);
        assert_eq!(ledger.len(), 3, "one passage is one read: {ledger:?}");
        assert_eq!([&ledger[0]["part"], &ledger[2]["part"]], [&json!(keys), &Value::Null]);
        assert!(ledger.iter().all(|line| line["changed"] == false), "{ledger:?}");
        scratch.doss(&["log"]).says(&format!("[part: bytes {keys}]"));

        scratch.write("self/home/notes.md", "Rewritten.\n");
        let history = scratch.doss(&["history", "home/notes", "--json"]).json();
        let reads = history[1]["reads"].as_array().unwrap().iter();
        let got = Vec::from_iter(reads.map(|read| [read["text"].clone(), read["part"].clone()]));
        let [keys, _, boiler] = sent.map(|text| [text, json!(true)]);
        assert_eq!(got, [keys, boiler, [Value::Null, Value::Null]], "{history:#}");
        scratch.doss(&["history", "home/notes"]).says("(served 2)  (a part)");
    }
}

#[test]
fn a_passage_is_cut_from_what_this_person_may_read() {
    let scratch = vault();
    let before = scratch.results("spare key");
    let hidden = note()
        .replace("## Keys\n", "%% ## Safe\nThe spare key opens the safe. %%\n## Keys\n")
        .replace("## Days", "## Pills #private\nA spare key, and the pills.\n\n## Days");
    scratch.write("self/home/notes.md", hidden);
    assert_eq!(scratch.results("spare key"), before);
    assert_eq!(topics(&scratch.results("safe pills")), [""; 0]);

    scratch.write("self/home/notes.md", format!("---\nrough: A spare key exists\n---\n{}", note()));
    scratch.write("policy.yaml", policy(&["home: rough"]));
    let rough = scratch.results("spare key");
    assert_eq!(
        [&rough[0]["text"], &rough[0]["part"]],
        [&json!("A spare key exists\n"), &Value::Null]
    );
}
