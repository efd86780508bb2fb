//! `doss hook post-edit`, fed as Claude Code feeds it.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::json;

use crate::support::{Ran, Scratch, policy, run};

fn hook_with(scratch: &Scratch, input: &str) -> Ran {
    fs::write(scratch.path("event"), input).unwrap();
    run(scratch.command(&["hook", "post-edit"]).stdin(File::open(scratch.path("event")).unwrap()))
}

/// `path` is absolute, or relative to the vault.
fn edited(scratch: &Scratch, path: impl AsRef<Path>) -> Ran {
    hook_with(scratch, &json!({"tool_input": {"file_path": scratch.vault.join(path)}}).to_string())
}

#[track_caller]
fn assert_silent(ran: Ran) {
    assert_eq!((ran.code, &*ran.stdout, &*ran.stderr), (Some(0), "", ""));
}

#[test]
fn a_fault_in_the_edited_file_is_rejected_and_other_files_are_not_looked_at() {
    let scratch = Scratch::with_rules(&["work: rough"]);
    scratch.write("self/good.md", "Fine.\n");
    scratch.write("self/bad.md", "---\nstaus: suggested\n---\nOops.\n");
    scratch.write("self/work/role.md", "No rough value.\n");
    assert_silent(edited(&scratch, "self/good.md"));
    let ran = edited(&scratch, "self/bad.md").exits(2);
    assert!(ran.stderr.starts_with("self/bad.md:2 [E_FIELD]"), "{ran:?}");
    assert_eq!((ran.stderr.lines().count(), &*ran.stdout), (2, ""));
    edited(&scratch, "self/work/role.md").exits(2).says("[E_ROUGH]");
    edited(&scratch, "policy.yaml").exits(2).says("self/work/role.md [E_ROUGH]");
}

#[test]
fn a_file_is_found_through_symlinks_dots_and_the_working_folder() {
    let scratch = Scratch::with_rules(&[]);
    scratch.write("self/café.md", "\0");
    symlink(scratch.vault.join("self"), scratch.path("folder")).unwrap();
    symlink(scratch.vault.join("self/café.md"), scratch.path("file")).unwrap();
    for path in
        ["folder/café.md", "file", "home/../home/.doss/./self/café.md", "folder/../self/café.md"]
    {
        edited(&scratch, scratch.path(path)).exits(2).says("self/café.md:1 [E_ENCODING]");
    }
    let relative = json!({"cwd": scratch.vault, "tool_input": {"file_path": "self/café.md"}});
    hook_with(&scratch, &relative.to_string()).exits(2);

    fs::rename(&scratch.vault, scratch.path("real")).unwrap();
    symlink(scratch.path("real"), &scratch.vault).unwrap();
    edited(&scratch, scratch.path("real/self/café.md")).exits(2);
    edited(&scratch, "self/café.md").exits(2);
}

#[test]
fn an_edit_through_a_symlink_that_leaves_the_vault_is_rejected() {
    let scratch = Scratch::with_rules(&[]);
    fs::write(scratch.path("outside.md"), "Elsewhere.\n").unwrap();
    symlink(scratch.path("outside.md"), scratch.vault.join("self/link.md")).unwrap();
    symlink(scratch.path(""), scratch.vault.join("self/out")).unwrap();
    edited(&scratch, "self/link.md").exits(2).says("self/link.md [E_LINK]");
    edited(&scratch, "self/out/outside.md").exits(2).says("self/out [E_LINK]");
}

#[test]
fn anything_but_a_file_of_the_vault_passes_in_silence() {
    let scratch = Scratch::with_rules(&["work: maybe"]);
    for input in ["", "not json", "{}", r#"{"tool_input": {"file_path": ""}}"#] {
        assert_silent(hook_with(&scratch, input));
    }
    for path in ["../outside.md", "../.doss-other/self/a.md"] {
        assert_silent(edited(&scratch, path));
    }
    edited(&scratch, "policy.yaml").exits(2).says("[E_POLICY]");
    fs::remove_dir_all(&scratch.vault).unwrap();
    assert_silent(edited(&scratch, "policy.yaml"));
}

#[test]
fn an_unknown_hook_fails_without_looking_like_a_rejection() {
    let scratch = Scratch::with_rules(&[]);
    scratch.doss(&["hook", "pre-edit"]).fails_with("post-edit");
    scratch.doss(&["hook"]).fails_with("post-edit");
}

#[test]
fn the_agent_is_told_of_an_unmatched_rule_only_where_it_narrows_a_grant() {
    let scratch = Scratch::with_rules(&["work: full", "work/salary: no", "travel: full"]);
    scratch.write("self/work/salary.md", "A lot.\n");
    scratch.write("self/diet.md", "Vegan.\n");
    assert_silent(edited(&scratch, "policy.yaml"));

    let work = scratch.vault.join("self/work");
    fs::rename(work.join("salary.md"), work.join("../pay.md")).unwrap();
    for path in ["policy.yaml", "self/work/salary.md"] {
        let ran = edited(&scratch, path).succeeds();
        assert!(ran.stderr.starts_with("policy.yaml:6 [W_UNMATCHED]"), "{ran:?}");
        assert_eq!(ran.stderr.lines().count(), 1);
        let context = ran.json()["hookSpecificOutput"]["additionalContext"].clone();
        assert!(context.as_str().unwrap().contains(ran.stderr.trim()));
    }
    assert_silent(edited(&scratch, "self/diet.md"));
}

#[test]
fn a_rule_that_matches_another_spelling_or_a_deep_folder_is_not_called_unmatched() {
    let scratch = Scratch::with_rules(&[]);
    scratch.write("policy.yaml", policy(&["work: full", "work/salary: no", "work/hr: no"]));
    for fact in ["Salary.md", "hr/2026/review.md", "role.md"] {
        scratch.write(&format!("self/work/{fact}"), "Text.\n");
    }
    let ran = edited(&scratch, "self/work/role.md").succeeds().says("can read self/work/role.md");
    assert!(ran.stderr.is_empty() && !ran.stdout.contains("leaking"), "{ran:?}");
}

#[test]
fn the_agent_is_told_who_can_read_what_it_wrote() {
    let scratch = Scratch::with_rules(&["work: full", "work/pay: no", "home: rough"]);
    let told = |path: &str, text: &str| {
        scratch.write(path, text);
        edited(&scratch, path).succeeds()
    };
    assert_silent(told("self/work/pay.md", "A lot.\n"));
    assert_silent(told("self/work/guess.md", "---\nstatus: suggested\n---\nA guess.\n"));
    assert_silent(told("notes/work/draft.md", "A draft.\n"));
    told("self/work/sick-leave.md", "Off.\n").says("kordi:pedro can read self/work/sick-leave.md");
    told("self/home.md", "---\nrough: Toronto\n---\n1 King St\n").says("the rough value of");
}
