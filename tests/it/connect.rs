//! `doss connect`: what it adds to users' files, and what it must leave alone.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Scratch, files_in, json_file, run};

const CLAUDE: &str = ".claude/CLAUDE.md";
const SETTINGS: &str = ".claude/settings.json";
const LIST: &str = ".config/doss/connect.json";
const BEGIN: &str = "<!-- doss:begin -->";
const END: &str = "<!-- doss:end -->";

/// A vault, and a home that holds one file.
fn home_with(path: &str, contents: impl AsRef<[u8]>) -> (Scratch, PathBuf) {
    let scratch = Scratch::with_rules(&[]);
    let path = scratch.home.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, contents).unwrap();
    (scratch, path)
}

fn text(path: &PathBuf) -> String {
    fs::read_to_string(path).unwrap()
}

fn hook(command: &str) -> Value {
    json!({"type": "command", "command": command})
}

fn our_hooks() -> Value {
    json!({
        "PostToolUse": [{"matcher": "Edit|Write|MultiEdit", "hooks": [hook("doss hook post-edit")]}],
        "Stop": [{"hooks": [hook("doss hook stop")]}],
    })
}

#[test]
fn installed_agents_are_wired_and_a_rerun_changes_nothing() {
    let (scratch, claude) = home_with(CLAUDE, "Be brief.\n");
    scratch
        .doss(&["connect"])
        .succeeds()
        .says(&format!("  ✓ Claude Code  section added ({})\n", claude.display()))
        .says("  – Codex CLI    not installed");
    let wired = text(&claude);
    assert!(wired.starts_with(&format!("Be brief.\n\n{BEGIN}\n")), "{wired}");
    assert!(wired.contains(scratch.vault.join("INSTRUCTION.md").to_str().unwrap()));
    assert_eq!(json_file(scratch.home.join(SETTINGS)), json!({"hooks": our_hooks()}));
    assert!(!scratch.home.join(".codex").exists());

    let before = (files_in(&scratch.home), claude.metadata().unwrap().ino());
    scratch.doss(&["connect"]).succeeds().says("Claude Code  already up to date");
    assert_eq!((files_in(&scratch.home), claude.metadata().unwrap().ino()), before);
}

#[test]
fn all_wires_every_known_agent_and_remove_needs_no_vault() {
    let scratch = Scratch::with_rules(&[]);
    scratch.doss(&["connect", "--all"]).succeeds();
    fs::remove_dir_all(&scratch.vault).unwrap();
    let files = [
        CLAUDE,
        ".codex/AGENTS.md",
        ".gemini/GEMINI.md",
        ".openclaw/workspace/AGENTS.md",
        ".codeium/windsurf/memories/global_rules.md",
    ]
    .map(|file| scratch.home.join(file));
    assert!(files.iter().all(|file| text(file).starts_with(BEGIN)));
    assert_eq!(json_file(scratch.home.join(SETTINGS))["hooks"], our_hooks());

    scratch.doss(&["connect"]).fails_with("no vault at");
    scratch.doss(&["connect", "--remove"]).succeeds().says("section removed");
    assert!(files.iter().all(|file| text(file).is_empty()));
    assert_eq!(json_file(scratch.home.join(SETTINGS)), json!({}));
}

#[test]
fn remove_makes_no_file() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.home.join(".claude")).unwrap();
    scratch.doss(&["connect", "--remove"]).succeeds().says("nothing to remove");
    assert!(files_in(&scratch.home).is_empty());
}

#[test]
fn missing_rule_files_are_written_and_the_owners_are_kept() {
    let scratch = Scratch::with_rules(&[]);
    scratch.write("CONTENT.md", "My own rules.\n");
    scratch.doss(&["connect"]).succeeds();
    assert_eq!(scratch.read("CONTENT.md"), "My own rules.\n");
    assert!(scratch.read("INSTRUCTION.md").contains("DISCLOSURE.md"));
    assert!(scratch.read("DISCLOSURE.md").contains("host's metadata"));
    scratch.doss(&["check"]).succeeds();
}

#[test]
fn an_orphaned_marker_never_erases_the_users_rules() {
    for (before, mine) in [
        (format!("One.\n{BEGIN}\nTwo.\n"), "One.\nTwo.\n"),
        (format!("One.\n{END}\nTwo.\n{BEGIN}\nThree.\n"), "One.\nTwo.\nThree.\n"),
        (format!("{BEGIN}\nOne.\n\n{BEGIN}\nold section\n{END}\n"), "One.\n"),
        (format!("<!-- dossier:begin -->\nOne.\n{END}\n"), "One.\n"),
    ] {
        for runs in 0..3 {
            let (scratch, claude) = home_with(CLAUDE, &before);
            for _ in 0..runs {
                scratch.doss(&["connect"]).succeeds();
                assert!(text(&claude).starts_with(&format!("{mine}\n{BEGIN}")), "{before}");
            }
            scratch.doss(&["connect", "--remove"]).succeeds();
            assert_eq!(text(&claude), mine);
        }
    }
}

#[test]
fn the_first_section_is_replaced_in_place_and_the_others_go() {
    let old = "<!-- dossier:begin -->\nold\n<!-- dossier:end -->";
    let (scratch, claude) =
        home_with(CLAUDE, format!("One.\n\n{old}\n\nTwo.\n\n{BEGIN}\nold\n{END}\n\nThree.\n"));
    scratch.doss(&["connect"]).succeeds().says("section updated");
    let after = text(&claude);
    assert!(after.starts_with(&format!("One.\n\n{BEGIN}\n")), "{after}");
    assert!(after.ends_with(&format!("{END}\n\nTwo.\n\nThree.\n")), "{after}");
    assert!(!after.contains("\nold\n"));
}

#[test]
fn a_file_as_people_save_it_comes_back_byte_for_byte() {
    let utf16 = |order: fn(u16) -> [u8; 2]| -> Vec<u8> {
        "\u{feff}Café.\r\n".encode_utf16().flat_map(order).collect()
    };
    for before in [
        b"One.\r\nTwo.\r\n".to_vec(),
        b"One.\rTwo.\r".to_vec(),
        b"One.\n\n\n".to_vec(),
        b"Caf\xe9.\n".to_vec(),
        "\u{feff}Café.\n".into(),
        "\u{feff}".into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        format!("Keep `{BEGIN}`,\nmy rule,\nand `{END}`.\n").into(),
        format!("```md\n{BEGIN}\nmy example\n{END}\n```\n").into(),
        b"```\na block that never closes\n".to_vec(),
    ] {
        let (scratch, claude) = home_with(CLAUDE, &before);
        scratch.doss(&["connect"]).succeeds().says("section added");
        assert!(fs::read(&claude).unwrap().starts_with(&before));
        scratch.doss(&["connect"]).succeeds().says("Claude Code  already up to date");
        scratch.doss(&["connect", "--remove"]).succeeds();
        assert_eq!(fs::read(&claude).unwrap(), before);
    }
}

#[test]
fn added_lines_end_as_the_users_do() {
    let (scratch, claude) = home_with(CLAUDE, "One.\r\nTwo.");
    let settings = scratch.home.join(SETTINGS);
    fs::write(&settings, "{\r\n  \"model\": \"x\"\r\n}\r\n").unwrap();
    scratch.doss(&["connect"]).succeeds().says("hooks added");
    assert!(text(&claude).starts_with(&format!("One.\r\nTwo.\r\n\r\n{BEGIN}\r\n")));
    for file in [claude, settings] {
        assert!(!text(&file).replace("\r\n", "").contains('\n'), "{file:?}");
    }
}

#[test]
fn a_file_is_replaced_whole_behind_its_symlink_and_keeps_its_mode() {
    for (name, before) in [(CLAUDE, "Mine.\n"), (SETTINGS, "{}\n")] {
        let (scratch, real) = home_with("dotfiles/real", before);
        fs::set_permissions(&real, Permissions::from_mode(0o660)).unwrap();
        fs::create_dir(scratch.home.join(".claude")).unwrap();
        symlink("../dotfiles/real", scratch.home.join(name)).unwrap();
        let reader = fs::File::open(&real).unwrap();
        scratch.doss(&["connect"]).succeeds();
        assert!(scratch.home.join(name).is_symlink());
        assert!(text(&real).contains("doss"));
        assert_eq!(real.metadata().unwrap().mode() & 0o7777, 0o660);
        assert_eq!(std::io::read_to_string(reader).unwrap(), before);
        assert_eq!(files_in(real.parent().unwrap()).len(), 1);
    }
}

#[test]
fn a_read_only_file_is_named_and_the_other_agents_are_still_wired() {
    let (scratch, claude) = home_with(CLAUDE, "Mine.\n");
    fs::set_permissions(&claude, Permissions::from_mode(0o444)).unwrap();
    scratch.doss(&["connect", "--all"]).fails_with("1 file(s)").says("it is read-only");
    assert_eq!(text(&claude), "Mine.\n");
    assert!(text(&scratch.home.join(".codex/AGENTS.md")).contains(BEGIN));
}

#[test]
fn settings_keep_their_order_layout_and_numbers() {
    let before = "{\n\t\"zeta\": [1e3, 1.10],\n\t\"alpha\": \"\\u00e9<\",\n\t\"id\": 123456789012345678901234\n}";
    let (scratch, settings) = home_with(SETTINGS, before);
    scratch.doss(&["connect"]).succeeds();
    assert!(text(&settings).starts_with(before.trim_end_matches("\n}")), "{}", text(&settings));
    assert_eq!(json_file(&settings)["hooks"], our_hooks());
    scratch.doss(&["connect", "--remove"]).succeeds();
    assert_eq!(text(&settings), before);
}

#[test]
fn remove_keeps_a_users_hook_that_shares_an_entry_or_a_command() {
    let settings_with = |shared: Value| {
        json!({"hooks": {
            "PostToolUse": [{"matcher": "Edit", "hooks": shared}],
            "Stop": [{"hooks": [hook("notify && doss hook stop")]}],
            "SessionStart": [],
        }})
    };
    let before = settings_with(json!([hook("/opt/bin/doss hook post-edit"), hook("my-lint")]));
    let (scratch, settings) = home_with(SETTINGS, before.to_string());
    scratch.doss(&["connect"]).succeeds().says("Claude hooks already up to date");
    scratch.doss(&["connect", "--remove"]).succeeds().says("kept `notify && doss hook stop`");
    assert_eq!(json_file(&settings), settings_with(json!([hook("my-lint")])));
}

#[test]
fn old_and_repeated_hooks_give_way_to_the_current_ones() {
    let before = json!({"hooks": {
        "PostToolUse": [{"hooks": [hook("dossier hook post-edit")]}],
        "Stop": [{"hooks": [hook("doss hook stop")]}, {"hooks": [hook("doss hook stop")]}],
        "SessionEnd": [{"hooks": [hook("doss hook end")]}],
    }});
    let (scratch, settings) = home_with(SETTINGS, before.to_string());
    scratch.doss(&["connect"]).succeeds().says("hooks updated");
    assert_eq!(json_file(&settings)["hooks"], our_hooks());
}

#[test]
fn settings_that_are_not_understood_are_left_alone_with_the_reason() {
    for (before, why) in [
        ("{\n\"a\": 1,\n}", "line 3"),
        ("[]", "not a JSON object"),
        (r#"{"hooks": ["mine"]}"#, "`hooks`"),
        (r#"{"hooks": {"Stop": "mine"}}"#, "`Stop`"),
        (r#"{"hooks": {}, "hooks": {}}"#, "twice"),
    ] {
        let (scratch, settings) = home_with(SETTINGS, before);
        scratch.doss(&["connect"]).succeeds().says("hooks skipped").says(why);
        assert_eq!(text(&settings), before);
    }
}

#[test]
fn empty_settings_and_null_hooks_are_filled() {
    for before in ["", " \n", r#"{"hooks": null}"#, r#"{"hooks": {"Stop": null}}"#] {
        let (scratch, settings) = home_with(SETTINGS, before);
        scratch.doss(&["connect"]).succeeds();
        assert_eq!(json_file(&settings), json!({"hooks": our_hooks()}), "{before}");
    }
}

#[test]
fn hooks_name_a_vault_that_a_bare_doss_would_not_find() {
    let (scratch, settings) = home_with(SETTINGS, "{}");
    scratch.doss(&["connect"]).succeeds();
    let elsewhere = scratch.path("Ana's $vault");
    fs::rename(&scratch.vault, &elsewhere).unwrap();
    let connect = || scratch.doss(&["connect", "--vault", elsewhere.to_str().unwrap()]).succeeds();
    connect().says("hooks updated");
    connect().says("Claude hooks already up to date");

    let stop = json_file(&settings)["hooks"]["Stop"].clone();
    assert_eq!(stop.as_array().unwrap().len(), 1);
    let command = stop[0]["hooks"][0]["command"].as_str().unwrap();
    let words = run(scratch.program("sh").args(["-c", &format!("printf '%s|' {command}")]));
    assert_eq!(words.stdout, format!("doss|hook|stop|--vault|{}|", elsewhere.display()));
    scratch.doss(&["connect", "--remove"]).succeeds();
    assert_eq!(json_file(&settings), json!({}));
}

#[test]
fn a_custom_file_is_remembered_until_remove() {
    let scratch = Scratch::with_rules(&[]);
    let file = scratch.home.join("new/AGENTS.md");
    scratch.doss(&["connect", "--file=~/new/AGENTS.md"]).succeeds();
    scratch.doss(&["connect", "--file", file.to_str().unwrap()]).succeeds();
    assert_eq!(json_file(scratch.home.join(LIST)), json!({"files": [file]}));
    fs::write(&file, "Mine.\n").unwrap();
    scratch.doss(&["connect"]).succeeds().says("custom       section added");
    scratch.doss(&["connect", "--remove"]).succeeds();
    assert_eq!(text(&file), "Mine.\n");
    assert_eq!(json_file(scratch.home.join(LIST)), json!({"files": null}));
}

#[test]
fn a_custom_file_may_not_be_a_folder_or_lie_in_the_vault() {
    let scratch = Scratch::with_rules(&[]);
    symlink(&scratch.vault, scratch.path("link")).unwrap();
    scratch.doss(&["connect", "--file", "home"]).fails_with("is a folder");
    scratch.doss(&["connect", "--file", "link/self/a.md"]).fails_with("inside the vault");
    scratch.doss(&["connect", "--file", "a.md", "--remove"]).fails_with("no --file");
    assert!(!scratch.home.join(LIST).exists());
}

#[test]
fn a_damaged_list_of_custom_files_is_named_and_never_overwritten() {
    let (scratch, list) = home_with(LIST, "{\"files\": [");
    for args in [&["connect"][..], &["connect", "--file", "a.md"], &["connect", "--remove"]] {
        scratch.doss(args).fails_with("connect.json");
    }
    assert_eq!(text(&list), "{\"files\": [");
}
