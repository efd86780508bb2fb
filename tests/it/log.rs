//! `doss log`.

use crate::support::{PEDRO, Scratch, files_in, run};

fn line(ts: &str, to: &str, shared: &str, note: &str) -> String {
    serde_json::json!({"level": "rough", "note": note, "shared": shared, "to": to, "ts": ts})
        .to_string()
        + "\n"
}

fn vault() -> Scratch {
    let scratch = Scratch::with_rules(&[]);
    scratch.write(
        "ledger/laptop-1.log",
        line("2026-03-01T08:00:00-05:00", PEDRO, "profile/address", "dinner"),
    );
    scratch.write(
        "ledger/phone-2.log",
        line("2026-03-01T12:00:00Z", "kordi:mei", "workout", "") + "\r\n",
    );
    scratch.write("ledger.log", line("2025-01-01T00:00:00Z", PEDRO, "work/role", ""));
    scratch
}

#[test]
fn rows_are_ordered_by_instant_not_by_text() {
    let expected = "\
2025-01-01T00:00:00Z  legacy       kordi:pedro      rough work/role
2026-03-01T12:00:00Z  phone-2      kordi:mei        rough workout
2026-03-01T08:00:00-05:00  laptop-1     kordi:pedro      rough profile/address  (dinner)

3 disclosure(s) · across 3 device(s): laptop-1, legacy, phone-2
";
    assert_eq!(vault().doss(&["log"]).succeeds().stdout, expected);
}

#[test]
fn filters_pick_rows() {
    let scratch = vault();
    for (filter, topics) in [
        (["--who", PEDRO], &["work/role", "profile/address"][..]),
        (["--device", "phone-2"], &["workout"]),
        (["--topic", "self/Work/"], &["work/role"]),
        (["--since", "2026-03-01"], &["workout", "profile/address"]),
        (["--since", "2026-03-01T12:30:00Z"], &["profile/address"]),
        (["--since", "1s"], &[]),
        (["--since", "36500d"], &["work/role", "workout", "profile/address"]),
    ] {
        let rows = scratch.doss(&[&["log", "--json"], &filter[..]].concat()).succeeds().json();
        assert_eq!(
            Vec::from_iter(
                rows.as_array().unwrap().iter().map(|row| row["shared"].as_str().unwrap())
            ),
            topics
        );
    }
    scratch.doss(&["log", "--who", "kordi:nobody"]).succeeds().says("no matching entries");
    scratch.doss(&["log", "--since", "lately"]).fails_with("--since");
    Scratch::with_rules(&[]).doss(&["log"]).succeeds().says("ledger is empty");
    scratch.write("ledger/bad.log", "{\n");
    scratch.doss(&["log"]).fails_with("ledger/bad.log:1 [E_LEDGER]");
}

#[test]
fn a_record_is_one_line_in_the_go_tools_format() {
    let scratch = Scratch::with_rules(&[]);
    let record = [
        "log", "--record", "--to", PEDRO, "--shared", "a/b", "--level", "rough", "--note",
        "-<7> & 8",
    ];
    let ran = run(scratch.command(&record).env("TZ", "EST5")).succeeds();
    assert_eq!(ran.stdout, "logged: a/b (rough) → kordi:pedro\n");
    let (name, line) = files_in(&scratch.vault.join("ledger")).pop_first().unwrap();
    let start = r#"{"level":"rough","note":"-\u003c7\u003e \u0026 8","shared":"a/b","to":"kordi:pedro","ts":"2"#;
    assert!(line.starts_with(start) && line.ends_with("-05:00\"}\n"), "{line}");
    scratch.write(&format!("ledger/{name}"), line.trim_end());
    scratch.doss(&record).succeeds();
    assert_eq!(scratch.ledger().len(), 2);
    for (flag, bad) in
        [("--to", "pedro"), ("--shared", "../a"), ("--level", "no"), ("--note", &"x".repeat(9000))]
    {
        scratch.doss(&[&record[..], &[flag, bad]].concat()).exits(1);
    }
    assert_eq!(scratch.ledger().len(), 2);
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let (scratch, note) = (Scratch::with_rules(&[]), "\u{1b}[2J\u{9b}\u{202e}\nforged row");
    scratch.write("ledger/a.log", line("2026-03-01T12:00:00Z", PEDRO, "a", note));
    let (rows, json) =
        (scratch.doss(&["log"]).succeeds(), scratch.doss(&["log", "--json"]).succeeds());
    assert_eq!(rows.stdout.lines().count(), 3);
    assert!(
        ![&rows, &json].iter().any(|ran| ran.stdout.contains(['\u{1b}', '\u{9b}', '\u{202e}']))
    );
    assert_eq!(json.json()[0]["note"], note);
}

#[test]
fn until_ends_a_range_and_a_summary_counts_each_requester() {
    let scratch = vault();
    let later = [("03-02T23:59:59", "profile/address"), ("03-03T00:00:00", "work/role")];
    let later = later.map(|(ts, topic)| line(&format!("2026-{ts}Z"), PEDRO, topic, ""));
    scratch.write("ledger/laptop-1.part-0002.log", later.concat());
    let expected = "\
requester    facts  reads  last read
kordi:mei    1      1      2026-03-01T12:00:00Z
kordi:pedro  2      3      2026-03-02T23:59:59Z

4 disclosure(s) · across 3 device(s): laptop-1, legacy, phone-2
";
    assert_eq!(scratch.doss(&["log", "--summary", "--until", "2026-03-02"]).stdout, expected);
    let summary = scratch.doss(&["log", "--summary", "--json", "--device", "laptop-1"]).json();
    let last = "2026-03-03T00:00:00Z";
    assert_eq!(
        summary,
        serde_json::json!([{"requester": PEDRO, "facts": 2, "reads": 3, "last": last}])
    );
    assert_eq!(scratch.doss(&["log", "--json", "--until", "36500d"]).stdout, "[]\n");
    scratch.doss(&["log", "--since", "1d", "--until", "2d"]).fails_with("--until is before");
}

#[test]
fn a_ttl_may_be_in_days() {
    let scratch = vault();
    scratch.doss(&["view", "--for", PEDRO, "--out", "out", "--ttl", "7d"]).succeeds();
    let manifest = crate::support::json_file(scratch.path("out/manifest.json"));
    let end: jiff::Timestamp = manifest["expires_at"].as_str().unwrap().parse().unwrap();
    assert_eq!(jiff::Timestamp::now().duration_until(end).as_hours(), 7 * 24 - 1);
}

#[test]
fn a_mistyped_topic_gets_a_suggestion_on_standard_error() {
    let scratch = vault();
    scratch.write("self/profile/address.md", "Lisbon\n");
    let ran = scratch.doss(&["log", "--topic", "profile/adress"]).succeeds();
    assert_eq!(ran.stdout, "no matching entries\n");
    assert!(ran.stderr.contains("did you mean `profile/address`?"), "{ran:?}");
    let ran = scratch.doss(&["log", "--topic", "profile/address", "--who", "kordi:mei"]);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("no matching entries\n", ""));
}
