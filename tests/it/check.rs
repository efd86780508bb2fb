//! `doss check`: each diagnostic and where it points, and what `--changed` covers.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::{PEDRO, Scratch, fact, policy};

const RULES: [&str; 3] = ["work: full", "work/salary: no", "home: rough"];
const ENTRY: &str = r#"{"level":"full","note":"","shared":"work/role","to":"kordi:pedro","ts":"2026-01-02T03:04:05Z"}"#;
const DEVICE: &str = "id: laptop\nlabel: laptop\nstatus: active\n\
    registered_at: \"2026-01-02T03:04:05Z\"\ndeactivated_at: \"\"\n";

/// A committed vault with nothing to report.
fn vault() -> Scratch {
    let scratch = Scratch::with_rules(&RULES);
    scratch.write("self/work/role.md", "Engineer.\n");
    scratch.write("self/work/salary.md", "A lot.\n");
    scratch.write("self/home.md", fact("Toronto", "14 Example Street."));
    scratch.write("devices/laptop.yaml", DEVICE);
    scratch.write("ledger/laptop.log", format!("{ENTRY}\n"));
    scratch.commit("start");
    scratch
}

/// Each reported `path:line [CODE]`. Only errors may fail the check.
#[track_caller]
fn found(scratch: &Scratch, flags: &[&str]) -> Vec<String> {
    let ran = scratch.doss(&[&["check", "--quiet"], flags].concat());
    let heads: Vec<_> =
        ran.stdout.lines().filter_map(|line| Some(line[..=line.find("] ")?].to_owned())).collect();
    match heads.iter().filter(|head| head.contains(" [E_")).count() {
        0 => ran.succeeds(),
        errors => ran.fails_with(&format!("error: {errors} problem(s)")),
    };
    heads
}

/// Saving `contents` as `path` is reported at `head`, by both kinds of check.
#[track_caller]
fn assert_reports(path: &str, contents: impl AsRef<[u8]>, head: &str) {
    let scratch = vault();
    scratch.write(path, contents);
    for flags in [&[][..], &["--changed"]] {
        assert_eq!(found(&scratch, flags), [format!("{path}{head}")], "{flags:?}");
    }
}

#[test]
fn a_sound_vault_passes_with_one_line_or_none() {
    let scratch = vault();
    for debris in ["self/.DS_Store", "self/a.md~", "self/work/.role.md.swp", ".obsidian/app.json"] {
        scratch.write(debris, "");
    }
    assert_eq!(scratch.doss(&["check"]).succeeds().stdout, "✓ check passed (vault)\n");
    assert_eq!(scratch.doss(&["check", "--quiet"]).succeeds().stdout, "");
    assert_eq!(scratch.doss(&["check", "--changed", "--quiet"]).succeeds().stdout, "");
    assert_eq!(scratch.doss(&["check", "--json"]).succeeds().json(), json!([]));
}

#[test]
fn each_fault_in_a_markdown_file_has_its_code_and_line() {
    for (contents, head) in [
        (&b"One.\nCaf\xe9.\n"[..], ":2 [E_ENCODING]"),
        (b"One.\nTwo.\n\0", ":3 [E_ENCODING]"),
        (b"One.\n<<<<<<< HEAD\na\n=======\nb\n>>>>>>> other\n", ":2 [E_CONFLICT]"),
        (b"\n---\nsource: owner\nBody.\n", ":2 [E_YAML]"),
        (b"---\nsource: owner\nrough: a: b\n---\nBody.\n", ":3 [E_YAML]"),
        (b"---\nrough: a\nRough: b\n---\nBody.\n", ":3 [E_YAML]"),
        (b"---\r\nsource: owner\r\nprivate: true\r\n---\r\nBody.", ":3 [E_FIELD]"),
        (b"---\nsource: owner\n\nconfidence: 2\n---\nBody.\n", ":4 [E_VALUE]"),
        (b"---\nverify_by: 01/02/2027\n---\nBody.\n", ":2 [E_VALUE]"),
        (b"---\ntags: [a]\nsource: inferred\n---\nBody.\n", ":3 [E_RULE]"),
        (b"---\nrough: \" \"\n---\nBody.\n", " [E_ROUGH]"),
        (&[b'a'; (128 << 10) + 1], " [E_SIZE]"),
    ] {
        for path in ["self/new.md", "peers/mei/new.md", "notes/new.md"] {
            assert_reports(path, contents, head);
        }
    }
}

#[test]
fn each_fault_in_a_name_or_a_place_has_its_code() {
    for (path, head) in [
        ("stray.md", " [E_LAYOUT]"),
        ("self/ .md", " [E_NAME]"),
        ("self/home/street.md", " [E_ROUGH]"),
        ("self/work/salary.old.md", " [W_HELD]"),
        ("self/home.sync-conflict-20260102-030405-ABC.md", " [W_CONFLICT]"),
        ("policy.sync-conflict-20260102-030405-ABC.yaml", " [E_CONFLICT]"),
        ("local/access (conflicted copy).yaml", " [E_CONFLICT]"),
        ("devices/laptop.txt", " [E_DEVICE]"),
        ("ledger/laptop.txt", " [E_LEDGER]"),
    ] {
        assert_reports(path, "Text.\n", head);
    }
}

#[test]
fn each_fault_in_a_control_file_has_its_code_and_line() {
    let with_rule = |rule| policy(&[&RULES[..], &[rule]].concat());
    for (path, contents, head) in [
        ("policy.yaml", with_rule("diet: yes"), ":8 [E_POLICY]"),
        ("policy.yaml", with_rule("work: no"), ":8 [E_YAML]"),
        ("policy.yaml", with_rule("work/slary: no"), ":8 [W_UNMATCHED]"),
        ("policy.yaml", policy(&RULES) + "diet: no\n", ":8 [E_POLICY]"),
        ("local/access.yaml", "grants:\n  foes:\n    ~/a: read\n".into(), ":2 [E_ACCESS]"),
        ("local/access.yaml", "grants:\n  friends:\n    ~/a: rough\n".into(), ":3 [E_ACCESS]"),
        ("devices/laptop.yaml", DEVICE.replace("active", "asleep"), ":3 [E_DEVICE]"),
        ("ledger/laptop.log", format!("{ENTRY}\n\n{{}}\n"), ":3 [E_LEDGER]"),
        ("ledger.log", ENTRY.replace("full", "no") + "\n", ":1 [E_LEDGER]"),
    ] {
        assert_reports(path, contents, head);
    }
}

#[test]
fn a_copy_of_a_ruled_fact_is_held_and_two_spellings_of_a_topic_are_errors() {
    let scratch = vault();
    scratch.write("self/work/salary copy.md", "A lot.\n");
    assert!(found(&scratch, &["--changed"]).contains(&"self/work/salary copy.md [W_HELD]".into()));
    scratch.write("self/café.md", "Composed.\n");
    scratch.write("self/cafe\u{301}.md", "Decomposed.\n");
    // Where the filesystem makes one file of the two there is no clash.
    let clashes = usize::from(scratch.read("self/café.md") == "Composed.\n") * 2;
    let heads = found(&scratch, &[]);
    assert_eq!(heads.iter().filter(|head| head.ends_with("[E_CASE]")).count(), clashes);
    assert!(heads.contains(&"self/work/salary copy.md [W_HELD]".into()));
}

#[test]
fn a_symlink_is_named_and_not_followed() {
    let scratch = vault();
    symlink("home.md", scratch.vault.join("self/link.md")).unwrap();
    symlink("self", scratch.vault.join("notes")).unwrap();
    for flags in [&[][..], &["--changed"]] {
        assert_eq!(found(&scratch, flags), ["notes [E_LINK]", "self/link.md [E_LINK]"]);
    }
}

#[test]
fn a_policy_that_cannot_be_read_is_reported() {
    let scratch = vault();
    fs::remove_file(scratch.vault.join("policy.yaml")).unwrap();
    scratch.doss(&["check"]).fails_with("error: no vault at");
    fs::create_dir(scratch.vault.join("policy.yaml")).unwrap();
    assert_eq!(found(&scratch, &[]), ["policy.yaml [E_READ]"]);
}

#[test]
fn a_name_cannot_reach_the_terminal_as_control_characters() {
    let scratch = vault();
    scratch.write("self/a\x1b[2J\nb.md", "Text.\n");
    let mut expected = vec![r"self/a\u{1b}[2J\nb.md [E_NAME]"];
    // Not every filesystem takes such a name.
    if fs::write(scratch.vault.join(OsStr::from_bytes(b"self/caf\xe9.md")), "Text.\n").is_ok() {
        expected.push("self/caf\u{fffd}.md [E_NAME]");
    }
    for flags in [&[][..], &["--changed"]] {
        assert_eq!(found(&scratch, flags), expected);
    }
}

#[test]
fn a_committed_ledger_line_that_was_changed_or_removed_is_a_warning() {
    assert_reports("ledger/laptop.log", ENTRY.replace("role", "else") + "\n", " [W_LEDGER]");
    let scratch = vault();
    scratch.write("ledger/laptop.log", format!("{ENTRY}\n{ENTRY}\n"));
    assert!(found(&scratch, &[]).is_empty());
    fs::remove_file(scratch.vault.join("ledger/laptop.log")).unwrap();
    for flags in [&[][..], &["--changed"]] {
        assert_eq!(found(&scratch, flags), ["ledger/laptop.log [W_LEDGER]"]);
    }
}

#[test]
fn changed_counts_what_differs_from_the_last_commit_and_looks_no_further() {
    let scratch = vault();
    scratch.write("self/old-fault.md", "\0");
    scratch.commit("a fault");
    let changed = || scratch.doss(&["check", "--changed"]).succeeds();
    changed().says("✓ check passed (0 changed file(s))");
    scratch.write("self/staged.md", "Text.\n");
    scratch.git(&["add", "-A"]).succeeds();
    scratch.write("self/new/deep/untracked.md", "Text.\n");
    scratch.write("local/access.yaml", "grants:\n");
    fs::remove_file(scratch.vault.join("self/work/role.md")).unwrap();
    changed().says("✓ check passed (4 changed file(s))");
    assert_eq!(found(&scratch, &[]), ["self/old-fault.md:1 [E_ENCODING]"]);
}

#[test]
fn changed_reads_paths_in_any_script() {
    let scratch = vault();
    scratch.write("self/住所/\"café\".md", "Text.\n");
    scratch.doss(&["check", "--changed"]).succeeds().says("1 changed file(s)");
    scratch.commit("a fact");
    scratch.write("self/住所/\"café\".md", "\0");
    assert_eq!(found(&scratch, &["--changed"]), ["self/住所/\"café\".md:1 [E_ENCODING]"]);
}

#[test]
fn changed_warns_of_a_rule_whose_fact_was_renamed() {
    let scratch = vault();
    scratch.git(&["mv", "self/work/salary.md", "self/work/pay.md"]).succeeds();
    assert_eq!(
        found(&scratch, &["--changed"]),
        ["policy.yaml:6 [W_UNMATCHED]", "self/work/pay.md [W_HELD]"]
    );
}

#[test]
fn a_changed_policy_is_held_against_unchanged_facts_and_a_broken_one_is_always_reported() {
    let scratch = vault();
    scratch.write("policy.yaml", policy(&["work: rough", "work/salary: no"]));
    assert_eq!(found(&scratch, &["--changed"]), ["self/work/role.md [E_ROUGH]"]);
    scratch.write("policy.yaml", policy(&["work: maybe"]));
    scratch.commit("a broken policy");
    assert_eq!(found(&scratch, &["--changed"]), ["policy.yaml:5 [E_POLICY]"]);
}

#[test]
fn changed_checks_everything_where_there_is_no_commit_to_compare_with() {
    let scratch = Scratch::with_rules(&["a: full"]);
    scratch.write("self/a.md", "\0");
    assert_eq!(found(&scratch, &["--changed"]), ["self/a.md:1 [E_ENCODING]"]);
    scratch.git(&["init", "-q"]).succeeds();
    assert_eq!(found(&scratch, &["--changed"]), ["self/a.md:1 [E_ENCODING]"]);
}

#[test]
fn json_holds_the_same_problems_as_the_lines() {
    let scratch = vault();
    scratch.write("self/new.md", "---\nstaus: active\n---\nBody.\n");
    assert_eq!(
        scratch.doss(&["check"]).exits(1).stdout,
        "self/new.md:2 [E_FIELD] unknown frontmatter key `staus` — did you mean `status`?\n"
    );
    assert_eq!(
        scratch.doss(&["check", "--json"]).fails_with("error: 1 problem(s)").json(),
        json!([{
            "path": "self/new.md", "line": 2, "code": "E_FIELD",
            "message": "unknown frontmatter key `staus`", "hint": "did you mean `status`?",
        }])
    );
}

#[test]
fn frontmatter_under_a_title_or_in_a_code_fence_is_never_served_as_text() {
    let scratch = vault();
    let served = |text: &str| {
        scratch.write("self/work/new.md", text);
        scratch.doss(&["view", "--for", PEDRO, "--out", "out"]).succeeds();
        fs::read_to_string(scratch.path("out/self/work/new.md")).ok()
    };
    for (above, line) in [("# Raise\n\n", 3), ("```markdown\n", 2), ("<!-- draft -->\r\n", 2)] {
        assert_eq!(
            served(&format!("{above}---\ntitle: A\nstatus: suggested\n---\nSECRET\n")),
            None
        );
        assert_eq!(found(&scratch, &[]), [format!("self/work/new.md:{line} [E_YAML]")]);
    }
    for prose in ["# A\n\n---\n\nSource: my boss\n\n---\n", "# A\n---\nStatus: hired\n"] {
        assert_eq!(served(prose).as_deref(), Some(prose));
    }
}

#[test]
fn what_pasting_leaves_in_yaml_is_named_on_its_own_line() {
    let clean = policy(&RULES);
    for (path, contents, line, cause) in [
        ("policy.yaml", format!("```yaml\n{clean}```\n"), 1, "code fence"),
        ("policy.yaml", clean.replace("work: ", "work:\u{a0}"), 5, "no-break"),
        ("policy.yaml", clean.replace("salary: ", "salary："), 6, "full-width colon"),
        ("policy.yaml", clean.replace("    work:", "\u{3000}work:"), 5, "wide space"),
        ("self/a.md", "---\nstatus:\u{a0}suggested\n---\nText.\n".into(), 2, "no-break"),
        ("self/a.md", "---\nrough: a\nstatus：suggested\n---\nText.\n".into(), 3, "full-width"),
    ] {
        let scratch = vault();
        scratch.write(path, contents);
        scratch.doss(&["check"]).exits(1).says(&format!("{path}:{line} [E_YAML]")).says(cause);
    }
}
