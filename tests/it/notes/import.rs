//! `doss import`, on folders written in the manner of the apps that people use.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::{on_terminal, served};
use crate::support::{Ran, Scratch, eventually, files_in};

const OBSIDIAN: [(&str, &str); 12] = [
    (".obsidian/app.json", "{}"),
    (".trash/Old.md", "SECRET\n"),
    ("Attachments/photo.png", "png"),
    ("Templates/Daily.md", "---\ncreated: {{date}}\n---\n# {{title}}\n"),
    ("Untitled.md", ""),
    ("Home.md", "\u{feff}---\r\naliases: [Start]\r\npublish: true\r\n---\r\nSee [[Diary]]\r\n"),
    ("Diary.md", "---\npublish: false\nmood: low\n---\nSECRET\n"),
    ("Books/Dune.md", "---\nsource: https://example.org\nstatus: read\n---\nGood %%SECRET%%\n"),
    ("Books/Guess.md", "---\nstaus: suggested\n---\nSECRET\n"),
    ("Books/Late.md", "Words\n\n---\nstatus: suggested\n---\nSECRET\n"),
    ("Twin.md", "One\n"),
    ("Twin (conflicted copy 2026-01-02).md", "SECRET\n"),
];

pub fn write_notes(scratch: &Scratch, files: &[(&str, &str)]) {
    for (path, text) in files {
        let path = scratch.path("app").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}

pub fn with_notes(files: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::with_rules(&["app: full  # for now"]);
    write_notes(&scratch, files);
    scratch
}

#[track_caller]
pub fn import(scratch: &Scratch) -> Ran {
    let ran = scratch.doss(&["import", "app", "--into", "app", "--yes"]).succeeds();
    let errors = scratch.doss(&["check"]).stdout;
    let is_fault = |line: &str| line.contains("[E_") && !line.contains("[E_ROUGH]");
    assert!(!errors.lines().any(|line| line.starts_with("self/app") && is_fault(line)), "{errors}");
    ran
}

/// The lines under the heading that holds `title`.
#[track_caller]
pub fn section<'r>(ran: &'r Ran, title: &str) -> Vec<&'r str> {
    let lines = ran.stdout.lines().skip_while(|line| !line.contains(title)).skip(1);
    lines.map_while(|line| line.strip_prefix("  ")).collect()
}

pub fn facts(facts: &[(&str, &str)]) -> BTreeMap<String, String> {
    facts.iter().map(|(path, text)| (format!("app/{path}"), text.to_string())).collect()
}

#[test]
fn an_obsidian_vault_is_copied_as_it_is_and_served_without_what_it_hides() {
    let scratch = with_notes(&OBSIDIAN);
    symlink("Diary.md", scratch.path("app/Link.md")).unwrap();
    fs::set_permissions(scratch.path("app/Diary.md"), PermissionsExt::from_mode(0o600)).unwrap();
    let (source, policy) = (files_in(&scratch.path("app")), scratch.read("policy.yaml"));
    let ran = import(&scratch);

    let keys = ["mood", "publish", "source", "status"];
    let named = |title| {
        Vec::from_iter(section(&ran, title).iter().flat_map(|it| it.split([',', ':', ' ']).next()))
    };
    assert_eq!(named("Properties that are kept"), keys);
    assert_eq!(named("will not be listed"), ["staus"]);
    assert_eq!(named("hide themselves"), ["Diary.md"]);
    assert_eq!(named("with comments"), ["Books/Dune.md"]);
    assert_eq!(named("app folders"), [".obsidian", ".trash"]);
    assert_eq!(named("Attachments to copy"), ["Attachments/photo.png"]);
    assert_eq!(named("links"), ["Link.md"]);
    assert_eq!(named("templates"), ["Templates/Daily.md"]);

    assert_eq!(named("would fail"), ["Books/Guess.md", "Books/Late.md"]);
    assert_eq!(section(&ran, "would gain"), ["friends: 3 note(s) in full, 0 roughly"]);

    assert_eq!(files_in(&scratch.path("app")), source);
    let copies = files_in(&scratch.vault.join("self/app"));
    assert_eq!(
        Vec::from_iter(copies.keys()),
        ["Attachments/photo.png", "Books/Dune.md", "Diary.md", "Home.md", "Twin.md", "Untitled.md"]
    );
    assert!(copies.iter().all(|(path, text)| source[path] == *text));
    assert_eq!(
        scratch.vault.join("self/app/Diary.md").metadata().unwrap().permissions().mode() & 0o77,
        0
    );
    assert!(scratch.read("policy.yaml").contains(&policy));
    scratch.doss(&["check"]).succeeds().says("self/app/Home.md:5 [W_LINK]");
    let view =
        [("Books/Dune.md", "Good \n"), ("Home.md", "See [[Diary]]\r\n"), ("Twin.md", "One\n")];
    assert_eq!(served(&scratch), facts(&view));
}

#[test]
fn the_folders_of_logseq_basic_memory_and_claude_code_import_and_serve() {
    let page = "type:: [[person]]\n\n- Ana\n\t- likes tea\n\t  id:: 6650c1a2\n";
    let scratch = with_notes(&[
        ("logseq/config.edn", "{}"),
        ("logseq/bak/pages/ana/2026.md", "- SECRET\n"),
        ("pages/people___ana.md", page),
        ("pages/pay.md", "private:: true\n\n- SECRET\n"),
        ("journals/2026_01_02.md", "- Met [[people/ana]]"),
        (
            "tea.md",
            "---\ntitle: Tea\ntype: note\npermalink: tea\ntags:\n- a\n---\n- [fact] Green\n",
        ),
        ("MEMORY.md", "- [Role](user_role.md)\n"),
        (
            "user_role.md",
            "---\nname: role\ndescription: Job\nmetadata:\n  type: user\n---\nNurse\n",
        ),
    ]);
    import(&scratch).says("pages/pay.md:1 [E_FIELD]");
    let view = [
        ("pages/people___ana.md", page),
        ("journals/2026_01_02.md", "- Met [[people/ana]]"),
        ("tea.md", "- [fact] Green\n"),
        ("MEMORY.md", "- [Role](user_role.md)\n"),
        ("user_role.md", "Nurse\n"),
    ];
    assert_eq!(served(&scratch), facts(&view));
    assert!(!scratch.read("policy.yaml").contains("comments"));
}

#[test]
fn nothing_changes_without_consent() {
    let scratch = with_notes(&OBSIDIAN);
    let before = scratch.files();
    let import = ["import", "app", "--into", "app"];
    scratch.doss(&import).fails_with("--yes").says("Books/Dune.md");
    scratch.doss(&[&import[..], &["--dry-run", "--yes"]].concat()).succeeds().says("Diary.md");
    assert!(on_terminal(&scratch, &import, "\n").contains("nothing was changed"));
    assert_eq!(scratch.files(), before);
    assert!(
        on_terminal(&scratch, &import, "y\n").contains("imported 5 note(s) and 1 attachment(s)")
    );
}

#[test]
fn a_second_import_copies_only_what_is_new_or_changed() {
    let scratch = with_notes(&[("a.md", "A\n"), ("b.md", "---\nmood: x\n---\nB\n")]);
    import(&scratch);
    let policy = scratch.read("policy.yaml");
    write_notes(&scratch, &[(".obsidian/app.json", "{}")]);
    assert!(!import(&scratch).says("nothing to import").stdout.contains("Left out"));
    write_notes(&scratch, &[("a.md", "Changed\n"), ("B.md", "Twin\n"), ("c.md", "C\n")]);
    let ran = scratch.doss(&["import", "app", "--into", "self/App/", "--yes"]).succeeds();
    assert_eq!(section(&ran, "to be updated"), ["a.md"]);
    ran.says("B.md [E_CASE]").says("1 note(s) to copy into self/app, and 1 already there");
    assert_eq!(served(&scratch), facts(&[("a.md", "Changed\n"), ("b.md", "B\n"), ("c.md", "C\n")]));
    assert_eq!(scratch.read("policy.yaml"), policy);
}

#[test]
fn an_import_neither_reveals_nor_breaks_a_fact_that_was_there() {
    let scratch = Scratch::with_rules(&["app: full", "old: full"]);
    scratch.write("self/old/a.md", "---\nmood: x\n---\nSECRET\n");
    scratch.write("self/old/b.md", "<!-- all -->\n");
    let notes = [
        ("a.md", "---\nmood: x\n---\nA\n"),
        ("b.md", "---\ntype: x\n---\nB\n"),
        ("c.md", "C %%x%%"),
    ];
    write_notes(&scratch, &notes);
    import(&scratch).says("mood: self/old/a.md");
    assert_eq!(Vec::from_iter(served(&scratch).keys()), ["app/b.md", "app/c.md"]);
}

#[test]
fn a_note_that_the_policy_would_withhold_is_copied_and_withheld() {
    let scratch = Scratch::with_rules(&["app: full", "app/pay: no", "app/vague: rough"]);
    write_notes(&scratch, &[("pay_2.md", "A\n"), ("vague.md", "B\n"), ("c.md", "C\n")]);
    scratch
        .doss(&["import", "app", "--into", "app", "--yes"])
        .succeeds()
        .says("imported 3 note(s)");
    assert_eq!(served(&scratch), facts(&[("c.md", "C\n")]));
}

#[test]
fn a_bad_folder_or_topic_is_refused() {
    let scratch = with_notes(&[("a.md", "A\n")]);
    symlink(scratch.path("app"), scratch.vault.join("self/link")).unwrap();
    for (dir, topic, why) in [
        ("missing", "a", "check the path"),
        ("home", "a", "holds the vault"),
        ("home/.doss/self", "a", "inside the vault"),
        ("app", "../notes", "not a topic"),
        ("app", "*", "not a topic"),
        ("app", ".hidden", "cannot be a folder"),
        ("app", "link/a", "symlink"),
    ] {
        scratch.doss(&["import", dir, "--into", topic, "--yes"]).fails_with(why);
    }
}

#[test]
fn a_killed_import_leaves_only_whole_notes_and_can_be_finished() {
    let text = "---\nmood: x\n---\n%% SECRET %%".to_owned() + &"word ".repeat(400);
    let names = Vec::from_iter((0..1000).map(|number| format!("note{number}.md")));
    // Unshared, since tracing a thousand like texts for holds takes long and is not the subject.
    let scratch = Scratch::with_rules(&["other: full"]);
    write_notes(&scratch, &Vec::from_iter(names.iter().map(|name| (&**name, &*text))));
    let mut command = scratch.command(&["import", "app", "--into", "app", "--yes"]);
    let mut child = command.stdout(std::process::Stdio::null()).spawn().unwrap();
    let copies = scratch.vault.join("self/app");
    eventually("a note is copied", || {
        fs::read_dir(&copies).is_ok_and(|mut it| it.next().is_some())
    });
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(files_in(&copies).values().all(|copy| *copy == text));
    assert!(scratch.read("policy.yaml").contains("mood"));
    import(&scratch);
    assert_eq!(files_in(&copies), files_in(&scratch.path("app")));
}

#[test]
fn a_key_that_seems_to_hide_and_would_not_is_never_listed() {
    let scratch = with_notes(&[
        ("a.md", "---\nsuggested: true\n---\nSECRET\n"),
        ("b.md", "---\nisPrivate: true\n---\nSECRET\n"),
        ("c.md", "---\nhide: yes\n---\nSECRET\n"),
        ("d.md", "---\nmeta: {is_public: false}\n---\nSECRET\n"),
        ("e.md", "---\nsecret-santa: Ana\ndone: true\n---\nE\n"),
    ]);
    let ran = import(&scratch);
    assert_eq!(section(&ran, "will not be listed").len(), 4);
    assert_eq!(section(&ran, "would fail").len(), 4);
    assert_eq!(served(&scratch), facts(&[("e.md", "E\n")]));
}

#[test]
fn a_note_that_was_moved_in_the_vault_does_not_come_back() {
    let scratch = Scratch::with_rules(&["app: full", "app/pay: no"]);
    write_notes(&scratch, &[("pay.md", "SECRET\n"), ("a.md", "A\n")]);
    import(&scratch);
    scratch.commit("imported");
    scratch.doss(&["mv", "app/pay", "app/salary"]).succeeds();
    scratch.commit("moved");
    write_notes(&scratch, &[("b.md", "A\n")]);
    fs::remove_dir_all(scratch.vault.join("local/import")).unwrap();
    assert_eq!(section(&import(&scratch), "another name"), ["pay.md: self/app/salary.md"]);
    assert_eq!(served(&scratch), facts(&[("a.md", "A\n"), ("b.md", "A\n")]));
}
