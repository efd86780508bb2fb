//! `doss tidy`, and the nudge that `check` prints.

use std::fs::File;
use std::time::{Duration, SystemTime};

use crate::support::{Scratch, run};

const SUGGESTED: &str = "---\nstatus: suggested\n---\nA guess.\n";

fn write_many(scratch: &Scratch, folder: &str, count: usize, contents: &str) {
    (0..count).for_each(|n| scratch.write(&format!("{folder}/{n:02}.md"), contents));
}

/// The items listed under the heading that starts with `title`.
fn listed(scratch: &Scratch, title: &str) -> Vec<String> {
    let report = scratch.doss(&["tidy"]).succeeds().stdout;
    let lines = report.lines().skip_while(|line| !line.starts_with(title)).skip(1);
    lines.map_while(|line| line.strip_prefix("  ")).map(Into::into).collect()
}

fn nudge(scratch: &Scratch, flags: &[&str]) -> String {
    scratch.doss(&[&["check", "--quiet"], flags].concat()).succeeds().stdout
}

#[test]
fn a_vault_in_order_needs_no_attention() {
    let scratch = Scratch::with_rules(&["work: full"]);
    scratch.write("self/work.md", "---\nverify_by: 2999-01-01\n---\nWrite status: suggested.\n");
    write_many(&scratch, "notes", 49, SUGGESTED);
    scratch.doss(&["review", "seen"]).succeeds();
    assert_eq!(scratch.doss(&["tidy"]).succeeds().stdout, "✓ nothing needs attention\n");
}

#[test]
fn each_chore_is_listed_in_order_with_topics_as_the_policy_spells_them() {
    let scratch = Scratch::with_rules(&["profile: rough"]);
    scratch.write("self/faulty.md", "\0");
    scratch.write("self/profile/v1.2.md", "No rough value.\n");
    scratch.write("self/Work/Café.md", "\u{feff}---\r\nStatus: \"Suggested\"\r\n---\r\nA guess.");
    scratch.write("peers/kordi-mei/plans.md", SUGGESTED);
    scratch.write("self/a.md", "---\nverify_by: 2021-03-04\n---\nDue.\n");
    scratch.write("self/b.md", "---\nverify_by: 2020-01-02T10:00:00Z\n---\nLong due.\n");
    write_many(&scratch, "notes", 50, "A note.\n");
    let before = scratch.files();

    let report = scratch.doss(&["tidy"]).succeeds().stdout;
    let headings: Vec<_> = report.split("\n\n").filter_map(|it| it.split(" (").next()).collect();
    assert_eq!(
        headings,
        ["check problems", "missing rough", "suggested", "past verify_by", "notes backlog"]
    );
    assert!(report.contains("  self/faulty.md:1 [E_ENCODING]") && !report.contains("E_ROUGH"));
    assert_eq!(listed(&scratch, "missing rough"), ["profile/v1.2"]);
    assert_eq!(listed(&scratch, "suggested"), ["work/café", "peers/kordi-mei/plans"]);
    assert_eq!(listed(&scratch, "past verify_by"), ["b (2020-01-02)", "a (2021-03-04)"]);
    assert_eq!(scratch.files(), before);
}

#[test]
fn a_list_of_topics_stops_at_ten() {
    let scratch = Scratch::with_rules(&[]);
    write_many(&scratch, "self", 13, SUGGESTED);
    assert_eq!(listed(&scratch, "suggested (13)")[9..], ["09", "… and 3 more"]);
}

#[test]
fn a_fact_is_stale_by_its_last_commit_or_else_by_its_own_time() {
    let scratch = Scratch::with_rules(&[]);
    scratch.write("policy.yaml", "");
    scratch.commit("start");
    for name in ["self/a/old", "self/a/recommitted", "self/edited", "peers/old", "notes/old"] {
        scratch.write(&format!("{name}.md"), "Once true.\n");
    }
    scratch.git(&["add", "-A"]).succeeds();
    let backdated = "git -c user.name=O -c user.email=o@example.org commit -qm old";
    let mut shell = scratch.program("sh");
    shell.current_dir(&scratch.vault).env("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z");
    run(shell.args(["-c", backdated])).succeeds();
    scratch.write("self/a/recommitted.md", "Still true.\n");
    scratch.commit("confirm");
    scratch.write("self/edited.md", "Just changed.\n");
    for (name, days) in [("self/loose-new.md", 179), ("self/loose-old.md", 181)] {
        scratch.write(name, "Never committed.\n");
        let then = SystemTime::now() - Duration::from_secs(days * 24 * 3600);
        File::open(scratch.vault.join(name)).unwrap().set_modified(then).unwrap();
    }
    assert_eq!(listed(&scratch, "stale"), ["a/old", "loose-old", "peers/old"]);
    assert_eq!(nudge(&scratch, &[]), "");
}

#[test]
fn check_nudges_from_five_suggested_facts_or_fifty_notes_but_never_in_json() {
    let scratch = Scratch::with_rules(&[]);
    scratch.write("policy.yaml", "");
    write_many(&scratch, "self", 4, SUGGESTED);
    write_many(&scratch, "notes", 49, "A note.\n");
    assert_eq!(nudge(&scratch, &[]), "");
    scratch.write("notes/more.md", "A note.\n");
    assert_eq!(nudge(&scratch, &[]), "tidy: 4 suggested fact(s); 50 notes  (doss tidy)\n");
    std::fs::remove_dir_all(scratch.vault.join("notes")).unwrap();
    scratch.write("peers/fifth.md", SUGGESTED);
    scratch.commit("five");
    for flags in [&[][..], &["--changed"]] {
        assert_eq!(nudge(&scratch, flags), "tidy: 5 suggested fact(s)  (doss tidy)\n");
        assert_eq!(nudge(&scratch, &[flags, &["--json"]].concat()), "[]\n");
    }
}

#[test]
fn check_changed_nudges_about_unchanged_files_only_in_a_small_vault() {
    let scratch = Scratch::with_rules(&[]);
    scratch.write("self/faulty.md", "\0");
    scratch.commit("a fault");
    assert_eq!(nudge(&scratch, &["--changed"]), "tidy: 1 check problem(s)  (doss tidy)\n");
    write_many(&scratch, "self/many", 250, "A fact.\n");
    scratch.commit("many");
    assert_eq!(nudge(&scratch, &["--changed"]), "");
}
