//! An import that is run again and again, while the notes change in the app and in the vault.

use std::fs;

use super::import::{facts, import, section, with_notes, write_notes};
use super::{on_terminal, served};
use crate::support::files_in;

#[test]
fn an_edit_in_the_app_is_taken_unless_the_vaults_copy_was_edited_too() {
    let scratch = with_notes(&[
        ("a.md", "A\n"),
        ("b.md", "B\n"),
        ("c.md", "C\n"),
        ("d.png", "D"),
        ("e.md", "E\n"),
    ]);
    import(&scratch);
    write_notes(&scratch, &[("a.md", "A app\n"), ("b.md", "B app\n"), ("d.png", "D app")]);
    scratch.write("self/app/b.md", "B vault\n");
    scratch.write("self/app/c.md", "C vault\n");
    fs::remove_file(scratch.path("app/e.md")).unwrap();
    let ran = import(&scratch);
    assert_eq!(section(&ran, "to be updated"), ["a.md", "d.png"]);
    assert_eq!(
        (section(&ran, "differ"), section(&ran, "Gone from")),
        (
            vec!["b.md"],
            vec![
                "app/e.md: still read by kordi:pedro — delete the file, or run `doss forget app/e`"
            ]
        )
    );
    let view = [("a.md", "A app\n"), ("b.md", "B vault\n"), ("c.md", "C vault\n"), ("e.md", "E\n")];
    assert_eq!((served(&scratch), &*scratch.read("self/app/d.png")), (facts(&view), "D app"));

    fs::create_dir(scratch.path("other")).unwrap();
    fs::write(scratch.path("other/a.md"), "Another app's note\n").unwrap();
    scratch.doss(&["import", "other", "--into", "app", "--yes"]).succeeds().says("differ");
    assert_eq!(served(&scratch), facts(&view));
}

#[test]
fn what_the_owner_moved_or_deleted_stays_so_when_the_app_edits_it() {
    let names = ["diary.md", "gone.md", "reworded.md", "open.md"];
    let edit = |scratch: &_, edit: &str| {
        names.iter().for_each(|it| write_notes(scratch, &[(it, &format!("{it}{edit}\n"))]))
    };
    let scratch = with_notes(&[]);
    edit(&scratch, "");
    import(&scratch);
    scratch.doss(&["revoke", "friends", "app/diary"]).succeeds();
    scratch.doss(&["mv", "app/diary", "private/diary"]).succeeds();
    // It has the text of the deleted note, and is no move of it.
    scratch.write("self/app/twin.md", "gone.md\n");
    scratch.write("self/private/reworded.md", "Other words\n");
    for name in ["gone", "reworded"] {
        fs::remove_file(scratch.vault.join(format!("self/app/{name}.md"))).unwrap();
    }
    for again in [" 2", " 3"] {
        edit(&scratch, again);
        assert_eq!(section(&import(&scratch), "moved or deleted"), ["gone.md", "reworded.md"]);
        let open = format!("open.md{again}\n");
        assert_eq!(served(&scratch), facts(&[("open.md", &open), ("twin.md", "gone.md\n")]));
        assert_eq!(scratch.read("self/private/diary.md"), format!("diary.md{again}\n"));
    }
    scratch.doss(&["import", "app", "--into", "app", "--yes", "--restore"]).succeeds();
    assert_eq!(scratch.read("self/app/gone.md"), "gone.md 3\n");
    assert!(!scratch.vault.join("self/app/diary.md").exists());
}

#[test]
fn a_device_with_no_record_learns_of_a_deletion_from_history() {
    let scratch = with_notes(&[("a.md", "A\n"), ("old/b.md", "B\n")]);
    import(&scratch);
    scratch.commit("imported");
    fs::remove_dir_all(scratch.vault.join("self/app/old")).unwrap();
    scratch.commit("deleted");
    fs::remove_dir_all(scratch.vault.join("local/import")).unwrap();
    assert_eq!(section(&import(&scratch), "moved or deleted"), ["old/b.md"]);
    write_notes(&scratch, &[("a.md", "A app\n")]);
    import(&scratch);
    assert_eq!(served(&scratch), facts(&[("a.md", "A app\n")]));
}

#[test]
fn what_the_app_itself_hides_is_left_out_and_named() {
    let scratch = with_notes(&[
        ("o/.obsidian/app.json", r#"{"userIgnoreFilters": ["Diary/", "/\\.old\\.md$/"]}"#),
        ("o/diary/a.md", "SECRET\n"),
        ("o/b.OLD.md", "SECRET\n"),
        ("o/diary-ideas.md", "O\n"),
        ("l/logseq/config.edn", ";; :hidden [\"/pages\"]\n{:hidden [\"/pages/pay.md\"]}"),
        ("l/pages/pay.md", "SECRET\n"),
        ("l/pages/tea.md", "L\n"),
        ("a.textbundle/info.json", r#"{"net.shinyfrog.bear": {"trashed": 1}}"#),
        ("a.textbundle/text.md", "SECRET\n"),
        ("b.textbundle/info.json", r#"{"net.shinyfrog.bear": {"trashed": 0}}"#),
        ("b.textbundle/text.md", "B\n"),
    ]);
    let ran = import(&scratch);
    let named = Vec::from_iter(
        section(&ran, "app itself hides").into_iter().flat_map(|it| it.split(':').next()),
    );
    assert_eq!(named, ["a.textbundle", "l/pages/pay.md", "o/b.OLD.md", "o/diary/a.md"]);
    let view =
        [("o/diary-ideas.md", "O\n"), ("l/pages/tea.md", "L\n"), ("b.textbundle/text.md", "B\n")];
    assert_eq!(served(&scratch), facts(&view));
    scratch
        .doss(&["import", "app/o/diary", "--into", "app", "--yes"])
        .succeeds()
        .says("nothing to import");
    write_notes(&scratch, &[("o/.obsidian/app.json", r#"{"userIgnoreFilters": ["/(/"]}"#)]);
    scratch.doss(&["import", "app", "--into", "app", "--yes"]).fails_with("cannot tell what");
}

#[test]
fn a_note_that_might_be_private_waits_for_the_owners_answer() {
    let scratch = with_notes(&[
        ("a.md", "---\nvisibility: only me\n---\nSECRET\n"),
        ("b.md", "---\nprivacy: high\n---\nSECRET\n"),
        ("c.md", "---\nvertraulich: true\n---\nSECRET\n"),
        ("d.md", "---\nvisibility: team\n---\nD\n"),
        ("e.md", "---\nmood: low\n---\nE\n"),
    ]);
    assert_eq!(section(&import(&scratch), "might be private").len(), 4);
    assert_eq!(served(&scratch), facts(&[("e.md", "E\n")]));
    // In the order of the properties, and then whether to import.
    let shown = on_terminal(&scratch, &["import", "app", "--into", "app"], "\ny\n\nn\ny\n");
    assert!(shown.contains("such as d.md, say `visibility: team`"), "{shown}");
    write_notes(&scratch, &[("f.md", "---\nvisibility: team\n---\nF\n")]);
    assert_eq!(section(&import(&scratch), "might be private").len(), 3);
    assert_eq!(served(&scratch), facts(&[("d.md", "D\n"), ("e.md", "E\n"), ("f.md", "F\n")]));
    scratch
        .doss(&["import", "app", "--into", "app", "--yes", "--accept", "Privacy: high"])
        .succeeds();
    assert!(served(&scratch).contains_key("app/b.md"));
}

#[test]
fn a_note_that_the_app_hides_later_is_no_longer_served_and_loses_no_text() {
    let names = ["asked.md", "edited.md", "excluded.md", "open.md", "typo.md"];
    let scratch = with_notes(&names.map(|name| (name, name)));
    import(&scratch);
    scratch.write("self/app/edited.md", "Edited in the vault\n");
    write_notes(
        &scratch,
        &[
            ("asked.md", "---\nvisibility: only me\n---\nA\n"),
            ("edited.md", "edited.md #private\n"),
            (".obsidian/app.json", r#"{"userIgnoreFilters": ["excluded"]}"#),
            ("typo.md", "---\nprivat: true\n---\nT\n"),
        ],
    );
    for _ in 0..2 {
        scratch.doss(&["import", "app", "--into", "app", "--yes"]).succeeds();
        assert_eq!(served(&scratch), facts(&[("open.md", "open.md")]));
    }
    let kept = [
        ("asked.md", "asked.md"),
        ("edited.md", "Edited in the vault\n"),
        ("excluded.md", "excluded.md"),
    ];
    let mut notes = files_in(&scratch.vault.join("notes"));
    notes.retain(|path, _| path.starts_with("app/"));
    assert_eq!(notes, facts(&kept));
}

#[test]
fn a_note_that_is_moved_into_a_folder_that_the_app_hides_is_no_longer_served() {
    let filters = (".obsidian/app.json", r#"{"userIgnoreFilters": ["Secret/"]}"#);
    let scratch = with_notes(&[("a.md", "A\n"), ("b.md", "B\n"), ("c.md", "C\n"), filters]);
    import(&scratch);
    ["a", "b"]
        .iter()
        .for_each(|it| fs::remove_file(scratch.path(&format!("app/{it}.md"))).unwrap());
    write_notes(&scratch, &[("Secret/a.md", "A, edited\n"), ("Secret/renamed.md", "B\n")]);
    assert_eq!(section(&import(&scratch), "moves to notes/"), ["a.md", "b.md"]);
    assert_eq!(served(&scratch), facts(&[("c.md", "C\n")]));
}

#[test]
fn a_device_with_no_record_does_not_bring_back_a_forgotten_note() {
    let scratch = crate::support::Scratch::new();
    scratch.doss(&["init", "--git-name", "Owner", "--git-email", "owner@example.org"]).succeeds();
    write_notes(&scratch, &[("diary.md", "SECRET\n"), ("open.md", "Open\n")]);
    import(&scratch);
    scratch.doss(&["sync"]).succeeds();
    scratch.doss(&["forget", "app/diary", "--yes"]).succeeds();
    fs::remove_dir_all(scratch.vault.join("local/import")).unwrap();
    assert_eq!(section(&import(&scratch), "moved or deleted"), ["diary.md"]);
    assert_eq!(Vec::from_iter(files_in(&scratch.vault.join("self/app")).keys()), ["open.md"]);
}
