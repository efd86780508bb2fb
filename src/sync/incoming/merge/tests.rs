use std::collections::BTreeMap;

use doss_engine::vault::Vault;
use doss_gate::holds::Hold;
use git2::Repository;

use super::*;

const PAY: &str = "self/work/pay.md";
const LEDGER: &str = "ledger/a.log";

type Files<'a> = &'a [(&'a str, &'a str)];

/// A merge's outcome as text.
struct Outcome {
    /// A file that is absent is `None`.
    committed: BTreeMap<String, Option<String>>,
    conflicts: BTreeMap<String, String>,
    withheld: Vec<String>,
}

fn merged(base: Files, ours: Files, theirs: Files) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    Repository::init(folder.path()).unwrap();
    [policy::PATH, "self"]
        .iter()
        .for_each(|name| std::fs::write(folder.path().join(name), "").unwrap());
    let repo = Repo::inspect(&Vault::open(folder.path()).unwrap()).unwrap();
    // Each side is the base with its own files on top. An empty text deletes.
    let tree = |files: Files| {
        let version = |text: &str| (!text.is_empty()).then(|| repo.store(text.as_bytes()).unwrap());
        let files = base.iter().chain(files).map(|(path, text)| ((*path).into(), version(text)));
        repo.tree(Some(repo.edited(None, &files.collect()).unwrap())).unwrap()
    };
    let trees = [tree(&[]), tree(ours), tree(theirs)];
    let merged = merge(&repo, trees.each_ref().map(Option::as_ref), None).unwrap();
    let name = |path| String::from_utf8(path).unwrap();
    let is_on_body = |hold: &&Hold| hold.level == policy::Level::Full;
    let text = |version| name(repo.bytes(version).unwrap());
    Outcome {
        committed: merged.committed.into_iter().map(|(at, it)| (name(at), it.map(text))).collect(),
        conflicts: merged.conflicts.into_iter().map(|(at, it)| (name(at), text(it))).collect(),
        withheld: merged
            .holds
            .iter()
            .filter(is_on_body)
            .map(|it| format!("self/{}.md", it.topic))
            .collect(),
    }
}

fn rules(rules: &str) -> String {
    format!("groups: {{friends: [k:pedro]}}\ncan-see:\n  friends: {{{rules}}}\n")
}

#[test]
fn edits_to_different_lines_merge_and_edits_to_one_line_conflict() {
    let base = [(PAY, "a\n\nb\n")];
    let apart = merged(&base, &[(PAY, "A\n\nb\n")], &[(PAY, "a\n\nB\n")]);
    assert_eq!(apart.committed[PAY].as_deref(), Some("A\n\nB\n"));
    assert!(apart.conflicts.is_empty() && apart.withheld.is_empty());

    for theirs in ["X\n\nb\n", ""] {
        let clash = merged(&base, &[(PAY, "A\n\nb\n")], &[(PAY, theirs)]);
        assert_eq!(clash.committed[PAY].as_deref().unwrap_or_default(), theirs);
        assert!(clash.conflicts[PAY].starts_with("<<<<<<< this device\nA\n"));
    }
}

#[test]
fn a_merged_fact_is_judged_by_the_merged_policy() {
    let base = [(policy::PATH, &*rules("")), (PAY, "a\n\nb\n")];
    let theirs = (PAY, "---\npermalink: x\n---\na\n\nb\n");
    let ours = [(PAY, "a\n\nB\n")];
    assert!(merged(&base, &ours, &[theirs]).conflicts.contains_key(PAY));
    let listed = rules("") + "reading: {other-keys: [permalink]}\n";
    assert!(merged(&base, &ours, &[theirs, (policy::PATH, &listed)]).conflicts.is_empty());
}

#[test]
fn ledgers_are_joined_and_nothing_is_written_into_local() {
    let theirs = [(LEDGER, "1\n3\n"), ("local/access.yaml", "grants: {}\n")];
    let outcome = merged(&[(LEDGER, "1\n")], &[(LEDGER, "1\n2\n2\n")], &theirs);
    assert_eq!(outcome.committed, [(LEDGER.into(), Some("1\n3\n2\n2\n".into()))].into());
}

#[test]
fn text_is_judged_by_the_policy_of_the_side_that_wrote_it() {
    let (hidden, lifted) = (rules("work: full, work/pay: no"), rules("work: full"));
    let base = [(policy::PATH, &*hidden), (PAY, "old\n")];
    let (lift, edit) = ([(policy::PATH, &*lifted)], [(PAY, "new\n")]);
    assert_eq!(merged(&base, &lift, &edit).withheld, [PAY]);
    assert_eq!(merged(&base, &edit, &lift).withheld, [PAY]);
    let other = [("self/work/desk.md", "Third floor\n")];
    assert!(merged(&base, &lift, &other).withheld.is_empty());
    assert!(merged(&base, &other, &[lift[0], edit[0]]).withheld.is_empty());
}

#[test]
fn text_written_while_it_was_hidden_in_another_way_is_withheld_too() {
    let open = rules("work: full");
    let base = [(policy::PATH, &*open), (PAY, "---\nstatus: suggested\n---\na\n\nb\n")];
    let ours = [(PAY, "---\nstatus: suggested\n---\na\n\nsecret\n")];
    assert_eq!(merged(&base, &ours, &[(PAY, "a\n\nb\n")]).withheld, [PAY]);

    let showing = open.clone() + "reading: {comments: show}\n";
    let ours = [(PAY, "a %% secret %%\n"), ("self/work/desk.md", "Third floor\n")];
    let outcome = merged(&[(policy::PATH, &open)], &ours, &[(policy::PATH, &showing)]);
    assert_eq!(outcome.withheld, [PAY]);
}

#[test]
fn when_the_policies_merge_only_a_rule_that_the_other_side_lifted_withholds() {
    let base = [(policy::PATH, &*rules("work: full, work/pay: no"))];
    let own_rule = rules("work: full, work/pay: no, work/plan: no");
    let ours = [(policy::PATH, &*own_rule), (PAY, "secret\n"), ("self/work/plan.md", "secret\n")];
    let outcome = merged(&base, &ours, &[(policy::PATH, &rules("work: full"))]);
    assert!(outcome.committed[policy::PATH] == Some(rules("work: full, work/plan: no")));
    assert_eq!(outcome.withheld, [PAY]);
}

#[test]
fn an_edit_follows_a_move_whose_old_name_is_taken_in_the_same_commit() {
    const OLD: &str = "self/work/old.md";
    const TEXT: &str = "SECRET 100\n\nper year\n\nin dollars\n";
    let (open, redacted) = (rules("work: full"), TEXT.replace("SECRET ", ""));
    let (base, edit) = ([(policy::PATH, &*open), (PAY, TEXT)], [(PAY, &*redacted)]);
    let record = r#"{"at":1,"from":"work/pay.md","topic":"work/old.md","rules":[]}"#;
    let record = ("notes/doss/moves-0123456789abcdef.md", record);
    // Only the record tells the move of a fact from a copy, if the new one is much like it.
    let alike = TEXT.replace("SECRET 100", "200");
    for moved in [&[(OLD, TEXT), (PAY, "A garden\n")][..], &[(OLD, TEXT), (PAY, &alike), record]] {
        let outcome = merged(&base, &edit, moved);
        assert_eq!(outcome.committed[OLD].as_ref(), Some(&redacted));
        assert_eq!(outcome.committed[PAY].as_deref(), Some(moved[1].1));
        assert!(outcome.conflicts.is_empty() && !outcome.withheld.contains(&OLD.into()));
        let outcome = merged(&base, moved, &edit);
        assert_eq!(outcome.committed[OLD].as_ref(), Some(&redacted));
        assert!(!outcome.committed.contains_key(PAY));
        assert!(outcome.conflicts.is_empty() && !outcome.withheld.contains(&OLD.into()));
    }
}

#[test]
fn of_two_packages_from_one_sender_the_newer_stays_whole() {
    const RECORD: &str = "peers/ana/doss-sender.md";
    let key = crate::keys::Key::generate().unwrap().public();
    let record =
        |year| format!(r#"{{"key":"{key}","for":"k:pedro","made":"{year}-01-01T00:00:00Z"}}"#);
    let note = |year| format!("---\nx-sender: {key}\n---\nIn {year}\n");
    let ([old_record, new_record], [old, new]) = ([2025, 2026].map(record), [2025, 2026].map(note));
    let (kept, revoked, own) = ("peers/ana/home.md", "peers/ana/plan.md", "peers/ana/mine.md");
    let older = [(RECORD, &*old_record), (kept, &old), (revoked, &old), (own, "My own\n")];
    let newer = [(RECORD, &*new_record), (kept, &new)];
    let base = [(policy::PATH, &*rules(""))];
    for (outcome, has_own) in
        [(merged(&base, &older, &newer), false), (merged(&base, &newer, &older), true)]
    {
        let Outcome { committed, conflicts, .. } = outcome;
        assert!(conflicts.is_empty() && committed.contains_key(own) == has_own);
        let texts = [RECORD, kept, revoked].map(|path| committed[path].as_ref());
        assert_eq!(texts, [Some(&new_record), Some(&new), None]);
    }
}

#[test]
fn a_copy_or_a_new_tag_does_not_escape_what_the_other_side_hid_meanwhile() {
    const COPY: &str = "self/work/copy.md";
    const TEXT: &str =
        "A trip to Lisbon in May.\n\n## Hotel #pay\nThe Heron palace, room twelve.\n";
    let open = rules("work: full");
    let base = [(policy::PATH, &*open), (PAY, TEXT)];
    let [redacted, added] = [
        TEXT.replace("The Heron palace, room twelve.", "Booked."),
        format!("{TEXT}\nBack on Sunday.\n"),
    ];
    let (revoked, tagged) =
        (rules("work: full, work/pay: no"), open.clone() + "only-for: {pay: []}\n");
    let retagged = TEXT.replace("#pay", "#money");
    for (one, other, held) in [
        ((PAY, &*redacted), (COPY, TEXT), Some(COPY)),
        ((policy::PATH, &revoked), (COPY, TEXT), Some(COPY)),
        ((policy::PATH, &tagged), (PAY, &retagged), Some(PAY)),
        ((PAY, &added), (COPY, TEXT), None),
        ((policy::PATH, &tagged), (PAY, &added), None),
    ] {
        for (ours, theirs) in [(one, other), (other, one)] {
            let withheld = merged(&base, &[ours], &[theirs]).withheld;
            assert_eq!(withheld.first().map(String::as_str), held, "{ours:?} and {theirs:?}");
        }
    }
}
