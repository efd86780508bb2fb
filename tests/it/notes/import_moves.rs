//! An import after notes were moved, deleted or untagged in their app, and what it says of readers.

use std::fs;

use super::import::{facts, import, section, write_notes};
use super::served;
use crate::review::items;
use crate::support::{Scratch, files_in};

const NOTES: [(&str, &str); 4] = [
    ("Shared/one.md", "We meet at the lake on Sundays.\n"),
    ("Shared/two.md", "The spare key is under the blue pot.\n"),
    ("Shared/open.md", "Open\n"),
    ("Private/pay.md", "182,000\n"),
];

fn imported() -> Scratch {
    let scratch = Scratch::with_rules(&["app/shared: full"]);
    write_notes(&scratch, &NOTES);
    import(&scratch);
    scratch
}

fn move_note(scratch: &Scratch, from: &str, to: &str) {
    let [from, to] = [from, to].map(|path| scratch.path("app").join(path));
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    fs::rename(from, to).unwrap();
}

#[test]
fn a_note_that_was_moved_out_of_a_shared_folder_is_no_longer_served_edited_or_not() {
    let scratch = imported();
    move_note(&scratch, "Shared/one.md", "Private/renamed.md");
    move_note(&scratch, "Shared/two.md", "Private/two.md");
    write_notes(&scratch, &[("Private/two.md", "Edited\n")]);
    import(&scratch).says("-  kordi:pedro  app/shared/one  full → no").says("✓ moved 2 note(s)");
    assert_eq!(served(&scratch), facts(&NOTES[2..3]));
    assert_eq!(files_in(&scratch.vault.join("self/app")), files_in(&scratch.path("app")));
    let again = import(&scratch).says("nothing to import").stdout;
    assert!(!again.contains("Gone") && !again.contains("Left out"), "{again}");
}

#[test]
fn a_moved_note_is_held_from_whoever_would_gain_and_served_to_whoever_had_it() {
    for is_committed in [false, true] {
        let scratch = imported();
        if is_committed {
            scratch.commit("imported");
        }
        move_note(&scratch, "Private/pay.md", "Shared/money.md");
        move_note(&scratch, "Shared/one.md", "Shared/lake.md");
        import(&scratch).says("app/shared/money is held from kordi:pedro");
        let view = [("Shared/lake.md", NOTES[0].1), NOTES[1], NOTES[2]];
        assert_eq!(served(&scratch), facts(&view));
        scratch.approve("app/shared/money");
        assert!(served(&scratch).contains_key("app/Shared/money.md"));
    }
}

#[test]
fn a_move_in_the_app_keeps_what_the_owner_did_to_the_copy() {
    let scratch = imported();
    scratch.write("self/app/Shared/one.md", "Edited in the vault\n");
    fs::remove_file(scratch.vault.join("self/app/Shared/two.md")).unwrap();
    scratch.doss(&["mv", "app/private/pay", "money/pay"]).succeeds();
    move_note(&scratch, "Shared/one.md", "Private/one.md");
    move_note(&scratch, "Shared/two.md", "Private/two.md");
    move_note(&scratch, "Private/pay.md", "Private/wage.md");
    assert_eq!(section(&import(&scratch), "moved or deleted"), ["Private/two.md"]);
    scratch.doss(&["import", "app", "--into", "app", "--yes", "--restore"]).succeeds();
    let mut kept = facts(&[
        ("Private/one.md", "Edited in the vault\n"),
        ("Private/two.md", NOTES[1].1),
        NOTES[2],
    ]);
    kept.insert("money/pay.md".into(), NOTES[3].1.into());
    assert_eq!(files_in(&scratch.vault.join("self")), kept);
}

#[test]
fn a_deleted_note_that_someone_still_reads_waits_in_the_review_and_is_never_overwritten() {
    let scratch = imported();
    move_note(&scratch, "Shared/one.md", ".trash/one.md");
    move_note(&scratch, "Private/pay.md", ".trash/pay.md");
    import(&scratch).says("app/Shared/one.md: still read by kordi:pedro");
    let [orphan] = &items(&scratch, "upkeep")[..] else { panic!() };
    assert_eq!(orphan["topic"], "app/shared/one");

    write_notes(&scratch, &[("Other/one.md", "Another note\n")]);
    import(&scratch);
    assert_eq!(scratch.read("self/app/Shared/one.md"), NOTES[0].1);
    move_note(&scratch, ".trash/one.md", "Shared/one.md");
    import(&scratch);
    assert_eq!(items(&scratch, "upkeep").len(), 0);
}

#[test]
fn an_edit_is_no_gain_and_a_note_that_lost_its_tag_is_said_to_be_held() {
    let job = |tag| format!("Engineer.\n\n## Pay{tag}\n\nI earn 90,000 a year before tax.\n");
    let scratch = imported();
    write_notes(&scratch, &[("Shared/job.md", &job(" #private"))]);
    import(&scratch).says("+  kordi:pedro  app/shared/job  no → full, without lines 3-5");
    scratch.commit("imported");
    scratch.doss(&["review", "seen"]).succeeds();
    write_notes(&scratch, &[("Shared/job.md", &job("")), ("Shared/open.md", "Edited\n")]);
    let ran = import(&scratch).says("Nobody would gain").says("✓ updated 2 note(s)");
    ran.says("app/shared/job  full → no").says("app/shared/job is held from kordi:pedro");
    scratch.doss(&["review", "show", "--all", "held"]).says("│  Engineer.").says("│+ I earn");

    scratch.reject("app/shared/job");
    let granted = scratch.doss(&["grant", "kordi:pedro", "app/shared/job", "full"]).succeeds();
    granted.says("serves all of `app/shared/job`, which was held");
}
