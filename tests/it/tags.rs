//! One note that serves a colleague and a partner differently, through each way out and each report.

use serde_json::{Value, json};

use crate::support::{PEDRO, Scratch, files_in};

const ANA: &str = "kordi:ana";
const JOB: &str = "self/work/job.md";
const NOTE: &str = "Staff engineer.\n\n## Pay #pay\nSECRET salary.\n\n## Hours\nNine to five.\n";
const WITHOUT_PAY: &str = "Staff engineer.\n\n## Hours\nNine to five.\n";

/// `partner` has no rules of its own.
fn policy(only_for: &str) -> String {
    format!(
        "groups:\n  friends: [{PEDRO}, {ANA}]\n  partner: [{ANA}]\ncan-see:\n  friends:\n    work: full\n\
         only-for:\n  {only_for}\n"
    )
}

fn vault() -> Scratch {
    let scratch = Scratch::with_rules(&[]);
    scratch.write("policy.yaml", policy("pay: [partner]"));
    scratch.write(JOB, NOTE);
    scratch.write("self/work/diary.md", "SECRET salary #private\n");
    scratch
}

#[track_caller]
fn results(scratch: &Scratch, who: &[&str], query: &str) -> Value {
    scratch.doss(&[&["context", "--json", query], who].concat()).succeeds().json()["results"].take()
}

/// Each change as `requester topic from to`, and then any tags that it names.
#[track_caller]
fn changes(scratch: &Scratch) -> Vec<String> {
    let row = |change: &Value| {
        let mut words = Vec::from_iter(
            ["requester", "topic", "from", "to"].map(|key| change[key].as_str().unwrap()),
        );
        for key in ["parts", "without"].into_iter().filter(|key| change[key].is_array()) {
            words.push(key);
            words.extend(
                change[key].as_array().unwrap().iter().map(|it| it["tag"].as_str().unwrap()),
            );
        }
        words.extend((change["comments"] == true).then_some("comments"));
        words.join(" ")
    };
    scratch.doss(&["diff", "--json"]).json()["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(row)
        .collect()
}

#[test]
fn each_reader_gets_their_parts_in_a_copy_over_mcp_and_in_a_room() {
    let scratch = vault();
    for (who, text) in [
        (&["--for", ANA][..], NOTE),
        (&["--for", PEDRO], WITHOUT_PAY),
        (&["--for", ANA, "--with", PEDRO], WITHOUT_PAY),
    ] {
        scratch.doss(&[&["view", "--out", "out"], who].concat()).succeeds();
        assert_eq!(
            files_in(&scratch.path("out/self")),
            [("work/job.md".into(), text.into())].into()
        );
        assert_eq!(results(&scratch, who, "engineer")[0]["text"], text);
    }
    let mut client = scratch.mcp(&[]);
    assert_eq!(
        (client.read("work/job").unwrap(), client.read("work/diary")),
        (WITHOUT_PAY.into(), None)
    );
    scratch.write("policy.yaml", policy("pay: [friends]"));
    assert_eq!(client.read("work/job").unwrap(), NOTE);
}

#[test]
fn a_search_goes_by_the_readers_own_text_whoever_filled_the_index() {
    let (scratch, plain) = (vault(), vault());
    plain.write(JOB, WITHOUT_PAY);
    for vault in [&scratch, &plain] {
        vault.write("self/work/desk.md", "The engineer's desk is free after five.\n");
    }
    // The index trusts no file that is newer than a tick of the filesystem's clock.
    std::thread::sleep(std::time::Duration::from_millis(50));
    let (ana, pedro) = (["--for", ANA], ["--for", PEDRO]);
    for _ in 0..2 {
        assert_eq!(results(&scratch, &ana, "salary")[0]["text"], NOTE);
        assert_eq!(results(&scratch, &pedro, "salary"), json!([]));
        let found = results(&scratch, &pedro, "engineer five salary");
        assert_eq!(found, results(&plain, &pedro, "engineer five salary"));
        assert_eq!(found.as_array().unwrap().len(), 2);
    }
    scratch.write("policy.yaml", policy("pay: []"));
    assert_eq!(results(&scratch, &ana, "salary"), json!([]));
    scratch.write("policy.yaml", policy("pay: [friends]"));
    assert_eq!(results(&scratch, &pedro, "salary")[0]["text"], NOTE);
}

#[cfg(target_os = "linux")]
#[test]
fn an_open_descriptor_outlasts_edits_and_fails_once_a_tag_covers_some_of_its_text() {
    use std::os::unix::fs::FileExt;

    require!(crate::support::mount::has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount_at("mnt", &["--for", ANA]);
    let note = NOTE.replace("Hours", "Hours #hours") + "## Always cut #private\nSECRET\n";
    let write = |path: &str, text: &str| scratch.write(path, text);
    let endings: [&dyn Fn(); 4] = [
        &|| write("policy.yaml", &policy("pay: []")),
        &|| write("policy.yaml", &policy("pay: [partner]").replace(&format!("[{ANA}]"), "[]")),
        &|| write("policy.yaml", &policy("{pay: [partner], hours: []}")),
        &|| write(JOB, &note.replace("#hours", "#secret")),
    ];

    for (index, ending) in endings.iter().enumerate() {
        write("policy.yaml", &policy("pay: [partner]"));
        write(JOB, &note);
        let file = std::fs::File::open(mount.path.join(JOB)).unwrap();
        let witness = "self/work/witness.md";
        write(witness, "W\n");
        let witness_file = std::fs::File::open(mount.path.join(witness)).unwrap();
        write(JOB, &note.replace("Staff", "Chief"));
        assert!(mount.read(JOB).unwrap().starts_with("Chief"));
        // Open files are judged in order, so once this one fails, the edit has been judged too.
        std::fs::remove_file(scratch.vault.join(witness)).unwrap();
        crate::support::eventually("the witness fails", || {
            witness_file.read_at(&mut [0], 0).is_err()
        });
        assert!(std::io::read_to_string(&file).unwrap().starts_with("Staff"));
        ending();
        let text = mount.read(JOB).unwrap();
        assert!(text.contains("salary") != text.contains("Nine"), "ending {index}: {text}");
        crate::support::eventually("the descriptor fails", || file.read_at(&mut [0], 0).is_err());
    }
}

#[test]
fn explain_names_each_part_and_the_groups_that_it_is_for() {
    let scratch = vault();
    let explain = |args: &[&str]| scratch.doss(&[&["explain"], args].concat()).succeeds();
    explain(&["--for", PEDRO])
        .says("without lines 3-4: #pay is only for partner")
        .says("#private is for nobody");
    assert!(!explain(&["--for", ANA]).says("; lines 3-4: #pay").stdout.contains("without"));
    explain(&["--for", "friends"]).says("other groups change this for kordi:ana");
    explain(&[]).says("friends without #pay").says("* tagged");
    let readers = explain(&["work/job", "--json"]).json()["facts"][0]["requesters"].take();
    let ruling = |allowed| json!([{"tag": "pay", "lines": [3, 4], "allowed": allowed, "only_for": ["partner"]}]);
    assert_eq!([&readers[0]["tags"], &readers[1]["tags"]], [&ruling(true), &ruling(false)]);
}

#[test]
fn diff_counts_a_part_or_comments_that_someone_gains_as_a_widening() {
    let scratch = vault();
    scratch.write("self/work/desk.md", "By the window %% SECRET %%\n");
    scratch.commit("first");
    let gained_pay = format!("{PEDRO} work/job full full parts pay");
    let shown = policy("pay: [partner]") + "reading: {comments: show}\n";
    let comments = [ANA, PEDRO].map(|who| format!("{who} work/desk full full comments"));
    for (path, text, expected, code) in [
        ("policy.yaml", policy("pay: [friends]"), vec![gained_pay.clone()], 1),
        ("policy.yaml", policy(""), vec![gained_pay.clone()], 1),
        // Taking a tag off is no decision, so the fact is held.
        (JOB, NOTE.replace(" #pay", ""), vec![format!("{PEDRO} work/job full no")], 0),
        ("policy.yaml", shown, comments.to_vec(), 1),
        (
            "policy.yaml",
            policy("{pay: [partner], private: [partner]}"),
            vec![format!("{ANA} work/diary no full")],
            1,
        ),
        ("policy.yaml", policy("pay: []"), vec![format!("{ANA} work/job full full parts pay")], 0),
        (JOB, WITHOUT_PAY.into(), vec![], 0),
        (JOB, NOTE.replace("Staff", "\nChief"), vec![], 0),
    ] {
        scratch.write(path, &text);
        assert_eq!(changes(&scratch), expected, "{text}");
        scratch.doss(&["diff", "--exit-code"]).exits(code);
        scratch.git(&["restore", "."]).succeeds();
    }
    scratch.write("self/work/new.md", "New\n> [!pay]\n> Raise\n");
    scratch.doss(&["diff"]).succeeds().says("no → full, without lines 2-3 (#pay)");
}

#[test]
fn history_places_the_read_of_a_cut_text_and_says_what_was_cut() {
    let scratch = vault();
    scratch.commit("first");
    assert_eq!(results(&scratch, &["--for", PEDRO], "engineer")[0]["text"], WITHOUT_PAY);
    let versions = scratch.doss(&["history", "work/job", "--json"]).succeeds().json();
    assert_eq!(
        (versions.as_array().unwrap().len(), &versions[0]["reads"][0]["requester"]),
        (1, &json!(PEDRO))
    );
    scratch
        .doss(&["history", "work/job"])
        .says("kordi:pedro; without lines 3-4: #pay is only for partner");
    let is_outdated = || scratch.doss(&["explain", "work/job"]).stdout.contains("[changed since]");
    scratch.write(JOB, NOTE.replace("SECRET", "Higher"));
    assert!(!is_outdated());
    scratch.write(JOB, NOTE.replace("Nine", "Ten"));
    assert!(is_outdated());
}

#[test]
fn a_link_is_warned_of_only_where_its_reader_lacks_the_tagged_fact() {
    let scratch = vault();
    scratch.write("self/work/raise.md", "Asked in May #pay\n");
    scratch.write(JOB, NOTE.replace("SECRET", "[[raise]]"));
    assert!(!scratch.doss(&["check"]).succeeds().stdout.contains("W_LINK"));
    scratch.write(JOB, NOTE.replace("Nine", "[[raise]]"));
    scratch.doss(&["check"]).succeeds().says("job.md:7 [W_LINK]");
}

#[test]
fn the_tag_command_writes_a_rule_with_a_preview_and_lists_who_gets_each_tag() {
    let scratch = vault();
    scratch
        .write("self/work/knee.md", "Ran 5 km #sport, issue #12\n\n# Knee #Health/2026\nSECRET\n");
    let tag = |args: &[&str]| scratch.doss(&[&["tag"], args].concat());
    let before = scratch.read("policy.yaml");
    tag(&["helth", "--only", "partner"]).fails_with("did you mean `health`?");
    tag(&["pay health", "--nobody"]).fails_with("one at a time");
    tag(&["health", "--only", "partnr"]).fails_with("did you mean `partner`?");
    tag(&["health", "--unset"]).fails_with("no rule on #health");
    tag(&["health", "--nobody", "--dry-run"]).succeeds().says("2 loss(es)");
    assert_eq!(scratch.read("policy.yaml"), before);

    tag(&["#Health", "--only", "partner"])
        .succeeds()
        .says("kordi:pedro  work/knee  full → full, without lines 3-4 (#health)");
    assert_eq!(scratch.read("policy.yaml"), before + "  health: [partner]\n");
    let row = |tag, only_for| json!({"tag": tag, "facts": 1, "only_for": only_for});
    let partner = ["health", "health/2026", "pay"].map(|tag| row(tag, json!(["partner"])));
    let others = [row("private", json!([])), row("sport", Value::Null)];
    assert_eq!(tag(&["--json"]).json()["tags"], json!([&partner[..], &others].concat()));
    tag(&["pay"]).succeeds().says("only partner");

    tag(&["pay", "--only", "friends,partner"]).succeeds().says("1 gain(s)");
    tag(&["health", "--unset"]).succeeds().says("1 gain(s)");
    assert_eq!(scratch.read("policy.yaml"), policy("pay: [partner, friends]"));
}

#[test]
fn a_rule_on_a_tag_that_no_fact_has_is_warned_of() {
    let scratch = vault();
    assert!(!scratch.doss(&["check"]).stdout.contains("W_UNMATCHED"));
    scratch.write("policy.yaml", policy("pya: [partner]"));
    scratch.doss(&["check"]).succeeds().says("[W_UNMATCHED] the rule on the tag `pya`");
}
