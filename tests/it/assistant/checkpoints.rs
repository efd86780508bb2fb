use serde_json::json;

use super::assistant;
use crate::review::vault;
use crate::support::files_in;

#[test]
fn a_later_conversation_resumes_from_the_last_checkpoint_and_hears_what_has_changed() {
    let scratch = vault();
    let mut first = assistant(&scratch);
    scratch.write("notes/before.md", "Written before.\n");
    first.data(
        "checkpoint",
        json!({"project": "Kitchen", "summary": "Begun.", "open_loops": ["Old"]}),
    );
    let (summary, loops) =
        ("Tiles chosen.\n\n## Open loops\n\n- [ ] none", ["Call Ana\nat 9", "Pay"]);
    first
        .data("checkpoint", json!({"project": "kitchen", "summary": summary, "open_loops": loops}));
    drop(first);
    scratch.write("self/home.md", "2 Queen St\n");
    scratch.write("peers/ana/quote.md", "4,000.\n");
    std::fs::remove_file(scratch.vault.join("self/work/pay.md")).unwrap();
    scratch.doss(&["sync"]);

    let mut later = scratch.mcp(&["--owner"]);
    let resumed = later.data("resume", json!({"project": "kitchen"}));
    assert_eq!(json!([resumed["summary"], resumed["open_loops"]]), json!([summary, loops]));
    assert_eq!(resumed["changed_since"], json!(["home", "peers/ana/quote", "work/pay"]));
    let unknown = later.call("resume", json!({"project": "garden"}));
    assert!(unknown["isError"] == true && unknown.to_string().contains("kitchen"), "{unknown}");

    for (name, text) in files_in(&scratch.vault.join("notes/checkpoints")) {
        let ticked = text.replace("- [ ] Pay", "- [x] Pay").replace('\n', "\r\n");
        scratch.write(&format!("notes/checkpoints/{name}"), ticked);
    }
    assert_eq!(
        later.data("resume", json!({"project": "kitchen"}))["open_loops"],
        json!([loops[0]])
    );
}
