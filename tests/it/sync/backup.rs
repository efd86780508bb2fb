//! Being withheld keeps no file from its backup.

use std::fs;

use super::{Pair, ROLE, served_text, sync};
use crate::support::policy;

#[test]
fn whatever_a_note_app_saves_is_backed_up_and_served_nowhere() {
    let pair = Pair::new();
    let large = "SECRET ".repeat(30_000);
    let files = [
        ("self/work/today.md", "---\nmood: low\n---\nSECRET\n"),
        ("self/work/Untitled.md", ""),
        ("self/work/card.md", "---\ntitle: SECRET\n---\n"),
        ("self/work/scan.pdf", "%PDF SECRET"),
        ("self/work/template.md", "---\ndate: {{date}}: x\n---\nSECRET\n"),
        ("self/work/large.md", &large),
        ("self/profile/no-rough.md", "SECRET\n"),
        ("notes/photo.jpg", "SECRET"),
        ("Untitled.md", "SECRET\n"),
    ];
    files.iter().for_each(|(path, text)| pair.laptop.write(path, text));
    sync(&pair.laptop).succeeds().says("backed up").says("[E_FIELD]");
    sync(&pair.server).succeeds();
    for (path, text) in files {
        assert_eq!(pair.server.read(path), text, "{path}");
    }
    let served = served_text(&pair.server);
    assert!(served.contains("Engineer") && !served.contains("SECRET"), "{served}");
}

#[test]
fn no_faulty_edit_leaves_the_old_text_served_on_another_device() {
    let pair = Pair::new();
    let (old, rules) = (pair.laptop.read(ROLE), pair.laptop.read("policy.yaml"));
    let faulty_rules = policy(&["work: nope"]);
    for (text, rules_then, code) in [
        ("---\nprivat: true\n---\nEngineer\n", &rules, 0),
        ("", &rules, 1),
        ("<<<<<<< a\nEngineer #private\n=======\nEngineer\n>>>>>>> b\n", &rules, 1),
        ("Engineer #private\n", &faulty_rules, 1),
    ] {
        pair.laptop.write(ROLE, text);
        pair.laptop.write("policy.yaml", rules_then);
        sync(&pair.laptop).exits(code);
        sync(&pair.server).succeeds();
        assert!(!served_text(&pair.server).contains("Engineer"), "{text}");
        assert!(pair.server.read(ROLE).contains("Engineer") && pair.laptop.read(ROLE) == text);

        pair.laptop.write(ROLE, &old);
        pair.laptop.write("policy.yaml", &rules);
        pair.exchange();
        assert!(served_text(&pair.server).contains("Engineer"), "{text}");
    }
}

#[test]
fn a_file_over_the_limit_and_a_link_wait_and_are_named() {
    let pair = Pair::new();
    fs::File::create(pair.laptop.vault.join("self/work/film.mp4"))
        .unwrap()
        .set_len(33 << 20)
        .unwrap();
    std::os::unix::fs::symlink("/etc/passwd", pair.laptop.vault.join("link.md")).unwrap();
    pair.laptop.write("self/work/fine.md", "Fine\n");
    sync(&pair.laptop)
        .fails_with("2 problem(s)")
        .says("film.mp4 [E_SIZE]")
        .says("link.md [E_LINK]");
    let pushed =
        ["self/work/film.mp4", "link.md", "self/work/fine.md"].map(|it| pair.pushed(it).is_some());
    assert_eq!(pushed, [false, false, true]);
}
