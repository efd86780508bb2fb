//! A note app that works in the vault, and gives its notes properties that doss does not know.

use serde_json::{Value, json};

use super::served;
use crate::support::{PEDRO, Scratch};

#[track_caller]
fn items(scratch: &Scratch) -> Vec<Value> {
    let mut items =
        scratch.doss(&["review", "--json"]).succeeds().json().as_array().unwrap().clone();
    items.retain(|item| item["kind"] != "visible");
    items
}

#[test]
fn an_unknown_property_is_one_question_for_all_its_notes() {
    let scratch = Scratch::with_rules(&["daily: full"]);
    for (name, property) in [
        ("a", "mood: low"),
        ("b", "Mood: high"),
        ("c", "visibility: only me"),
        ("d", "privat: true"),
    ] {
        scratch
            .write(&format!("self/daily/{name}.md"), format!("---\n{property}\n---\nDay {name}\n"));
    }
    scratch.write("self/daily/Untitled.md", "");
    scratch.write("self/daily/card.md", "---\ntitle: Only properties\n---\n");
    assert!(served(&scratch).is_empty());
    let [mood, visibility, slip] = &items(&scratch)[..] else { panic!("{:#?}", items(&scratch)) };
    assert_eq!(mood["paths"], json!(["self/daily/a.md", "self/daily/b.md"]));
    assert_eq!((&mood["property"], &mood["readers"]), (&json!("mood"), &json!([PEDRO])));
    assert!(visibility["why"].as_str().unwrap().contains("might mean private"));
    assert_eq!((&slip["kind"], &slip["topic"]), (&json!("upkeep"), &json!("daily/d")));

    let decide = |word, item: &Value| {
        scratch.doss(&["review", word, item["id"].as_str().unwrap()]).succeeds()
    };
    decide("show", mood).says("Mood: high");
    decide("approve", mood);
    decide("reject", visibility);
    scratch.write("self/daily/e.md", "---\nmood: fine\n---\nDay e\n");
    scratch.write("self/daily/f.md", "---\nvisibility: me\n---\nDay f\n");
    assert_eq!(Vec::from_iter(served(&scratch).keys()), ["daily/a.md", "daily/b.md", "daily/e.md"]);
    assert_eq!(items(&scratch), std::slice::from_ref(slip));
}
