//! `uninstall` deletes nothing that is not on the remote.

use std::os::unix::fs::symlink;

use super::*;
use crate::support::PEDRO;

/// The device stays active, and each of `named` is listed.
#[track_caller]
fn is_refused(pair: &Pair, named: &[&str]) {
    let ran = pair.server.doss(&["uninstall", "--yes"]).fails_with("the vault is kept");
    named.iter().for_each(|name| assert!(ran.stderr.contains(name), "no {name} in {ran:#?}"));
    let record = pair.server.read(&format!("devices/{}.yaml", id(&pair.server)));
    assert!(record.contains("status: active"), "{record}");
}

#[test]
fn uninstall_keeps_a_vault_that_holds_unsaved_work() {
    let pair = Pair::new();
    let server = &pair.server;
    server.doss(&["uninstall"]).fails_with("--yes");
    server.doss(&["uninstall", "--force"]).fails_with("--yes");
    for path in ["notes/a.md", ".drafts/a.md", "self/a.sync-conflict-1.md"] {
        server.write(path, "a\n");
        server.doss(&["uninstall", "--yes"]).fails_with(path);
        fs::remove_file(server.vault.join(path)).unwrap();
    }
    pair.set_reachable(false);
    server.doss(&["uninstall", "--yes"]).fails_with("the vault is kept");
    server.doss(&["view", "--for", PEDRO, "--out", "view"]).succeeds();
    server.write("notes/a.md", "a\n");
    sync(server).exits(1);
    server.doss(&["uninstall", "--yes"]).fails_with("not pushed");
    server.doss(&["uninstall", "--yes", "--force"]).succeeds().says("✓ vault deleted");
    assert!(!server.vault.exists());
    server.doss(&["uninstall", "--yes"]).succeeds();
}

#[test]
fn uninstall_can_be_run_again_after_a_refused_push() {
    let pair = Pair::new();
    let id = id(&pair.server);
    record(&pair.server, "last words");
    script(pair.remote.join("hooks/pre-receive"), "exit 1");
    pair.server.doss(&["uninstall", "--yes"]).fails_with("push failed");
    fs::remove_file(pair.remote.join("hooks/pre-receive")).unwrap();
    pair.server.doss(&["uninstall", "--yes"]).succeeds();
    assert!(pair.pushed(&format!("devices/{id}.yaml")).unwrap().contains("status: deactivated"));
    assert!(pair.pushed(&format!("ledger/{id}.log")).unwrap().contains("last words"));
}

#[test]
fn uninstall_unwires_agents_unless_told_to_keep_them() {
    let scratch = Scratch::new();
    let rules = scratch.home.join(".codex/AGENTS.md");
    fs::create_dir(scratch.home.join(".codex")).unwrap();
    init(&scratch, &[]).succeeds();
    scratch.doss(&["uninstall", "--yes"]).fails_with("no remote");
    scratch.doss(&["uninstall", "--yes", "--force", "--keep-agents"]).succeeds();
    assert!(fs::read_to_string(&rules).unwrap().contains("doss:begin"));
    scratch.doss(&["uninstall"]).succeeds();
    assert!(!fs::read_to_string(&rules).unwrap().contains("doss:begin"));
}

#[test]
fn uninstall_never_deletes_the_home() {
    let scratch = Scratch::new();
    init(&scratch, &["--dir", "home"]).succeeds();
    scratch.doss(&["uninstall", "--vault", "home", "--yes", "--force"]).fails_with("your home");
    assert!(scratch.home.join("policy.yaml").exists());
}

#[test]
fn every_file_that_git_status_hides_is_listed() {
    let pair = Pair::new();
    let server = &pair.server;
    server.write(".git/info/exclude", ".obsidian/\n*.png\n");
    let files = [
        ".obsidian/app.json",
        "notes/scan.png",
        "notes/drafts.tmp/a.txt",
        ".env",
        "self/a (conflicted copy 1).md",
    ];
    files.iter().for_each(|path| server.write(path, "a\n"));
    git(server, &["init", "-q", "notes/project"]);
    symlink("/nowhere", server.vault.join("notes/.link")).unwrap();
    git(server, &["update-index", "--assume-unchanged", ROLE]);
    server.write(ROLE, "edited\n");
    fs::remove_file(server.vault.join(ADDRESS)).unwrap();
    server.write("notes/staged.md", "a\n");
    git(server, &["add", "notes/staged.md"]);
    fs::remove_file(server.vault.join("notes/staged.md")).unwrap();
    let more = ["notes/project/.git", "notes/.link", ROLE, ADDRESS, "notes/staged.md"];
    is_refused(&pair, &[&files[..], &more].concat());
}

#[test]
fn every_reference_that_the_remote_lacks_is_listed() {
    let pair = Pair::new();
    let server = &pair.server;
    let commit = git(server, &["commit-tree", "-p", "HEAD", "-m", "draft", "HEAD^{tree}"]);
    git(server, &["branch", "draft", &commit]);
    git(server, &["tag", "-m", "words that are only here", "annotated"]);
    git(server, &["notes", "add", "-m", "a note"]);
    git(server, &["worktree", "add", "-q", "--detach", "../linked"]);
    server.write(ROLE, "stashed\n");
    git(server, &["stash"]);
    is_refused(
        &pair,
        &["refs/heads/draft", "refs/tags/annotated", "refs/notes", "stash", "worktrees"],
    );

    git(server, &["stash", "drop"]);
    git(server, &["worktree", "remove", "../linked"]);
    git(server, &["push", "-q", "origin", "draft", "annotated", "refs/notes/commits"]);
    git(server, &["tag", "light", "HEAD~"]);
    git(
        server,
        &["update-ref", "refs/doss/kept", &git(server, &["commit-tree", "-m", "a", "HEAD^{tree}"])],
    );
    for debris in ["self/.role.md.swp", "self/a.md~", ".DS_Store", "notes/#a.md#", "local/mine.md"]
    {
        server.write(debris, "debris");
    }
    git(server, &["config", "core.autocrlf", "true"]);
    server.write(ROLE, server.read(ROLE).replace('\n', "\r\n"));
    server.doss(&["uninstall", "--yes"]).succeeds();
    assert!(!server.vault.exists());
}

#[test]
fn the_remote_is_asked_and_not_remembered() {
    let pair = Pair::new();
    pair.server.write("notes/a.md", "a\n");
    sync(&pair.server).succeeds();
    git(&pair.laptop, &["push", "-q", "--force", "origin", "main"]);
    is_refused(&pair, &["refs/heads/main has 1 commit(s)"]);

    let inside = pair.server.vault.join("local/backup.git");
    git(&pair.server, &["clone", "-q", "--bare", ".", "local/backup.git"]);
    git(&pair.server, &["remote", "set-url", "origin", inside.to_str().unwrap()]);
    is_refused(&pair, &["inside the vault"]);
    git(&pair.server, &["config", &format!("url.{}.insteadOf", inside.display()), "backup:"]);
    git(&pair.server, &["remote", "set-url", "origin", "backup:"]);
    is_refused(&pair, &["inside the vault"]);

    let shared = pair.server.path("shared.git");
    git(&pair.server, &["clone", "-q", "--bare", "--shared", ".", shared.to_str().unwrap()]);
    git(&pair.server, &["remote", "set-url", "origin", shared.to_str().unwrap()]);
    is_refused(&pair, &["borrows objects"]);
}

#[test]
fn ledger_lines_that_are_held_back_are_listed() {
    let pair = Pair::new();
    let path = format!("ledger/{}.log", id(&pair.server));
    record(&pair.server, "first");
    sync(&pair.server).succeeds();
    pair.server.write(&path, "");
    record(&pair.server, "only here");
    is_refused(&pair, &[&path]);
}

#[test]
fn reads_in_the_journal_are_sent_or_listed() {
    for is_deactivated in [false, true] {
        let pair = Pair::new();
        let (server, id) = (&pair.server, id(&pair.server));
        server.doss(&["context", "--for", PEDRO, "engineer"]).succeeds().says("Engineer");
        if is_deactivated {
            pair.laptop.doss(&["deactivate", &id]).succeeds();
            server.doss(&["uninstall", "--yes"]).fails_with("ledger/");
            assert_eq!(server.ledger().len(), 1);
        } else {
            server.doss(&["uninstall", "--yes"]).succeeds();
            sync(&pair.laptop).succeeds();
            assert_eq!(pair.laptop.ledger()[0]["shared"], "work/role");
        }
    }
}

#[test]
fn force_still_retires_the_device_and_pushes_none_of_the_owners_work() {
    let pair = Pair::new();
    let path = format!("devices/{}.yaml", id(&pair.server));
    pair.server.write(".obsidian/app.json", "{}");
    pair.server.write("notes/a.md", "a\n");
    pair.server.doss(&["uninstall", "--yes", "--force"]).succeeds().says(".obsidian/app.json");
    assert!(pair.pushed(&path).unwrap().contains("status: deactivated"));
    assert_eq!(pair.pushed("notes/a.md"), None);
}

#[test]
fn a_stray_word_does_not_turn_it_on_the_default_vault() {
    let Pair { laptop, server, .. } = &Pair::new();
    let other = laptop.vault.to_str().unwrap();
    server.doss(&["uninstall", "--yes", "stray", "--vault", other]).exits(2).says("stray");
    server.doss(&["uninstall", "--yes", other]).exits(2);
    assert!(server.vault.exists() && laptop.vault.exists());
}
