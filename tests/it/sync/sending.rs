//! What a sync commits, and what it keeps back.

use std::fs;
use std::io::Write;

use super::*;

#[test]
fn edits_renames_and_deletions_reach_the_other_device() {
    let Pair { laptop, server, .. } = &Pair::new();
    laptop.write("self/住所/Café [1].md", "Flat 2\n");
    fs::rename(laptop.vault.join("self/work"), laptop.vault.join("self/job")).unwrap();
    laptop.write(ADDRESS, fact("Lisbon", "SECRET rua"));
    fs::set_permissions(server.vault.join(ADDRESS), fs::Permissions::from_mode(0o600)).unwrap();
    assert_eq!(sync(laptop).succeeds().stdout, "✓ synced (committed + pushed)\n");
    assert_eq!(sync(server).succeeds().stdout, "✓ up to date with remote\n");
    let facts = |device: &Scratch| crate::support::files_in(&device.vault.join("self"));
    assert_eq!(facts(server), facts(laptop));
    assert!(!server.vault.join("self/work").exists());
    assert_eq!(server.vault.join(ADDRESS).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!([status(laptop), status(server)], ["", ""]);
    let subject = git(server, &["log", "-1", "--format=%s"]);
    assert!(
        subject.starts_with("doss sync: 2") && subject.len() == "doss sync: 2026-01-31 23:59".len(),
        "{subject}"
    );
    server.git(&["fsck", "--strict"]).succeeds();
}

#[test]
fn a_vault_without_a_remote_is_committed_locally() {
    let scratch = Scratch::with_rules(&RULES);
    sync(&scratch).fails_with("git init");
    scratch.git(&["init", "-q", "-b", "main"]).succeeds();
    sync(&scratch).fails_with("user.name");
    git(&scratch, &["config", "user.name", "Owner"]);
    git(&scratch, &["config", "user.email", "owner@example.org"]);
    assert!(sync(&scratch).succeeds().stdout.starts_with("✓ committed (local only"));
    assert_eq!(status(&scratch), "");
}

#[test]
fn a_fault_in_a_fact_holds_up_nothing_else_in_either_direction() {
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    server.write("self/work/new.md", "New\n");
    record(server, "from the server");
    sync(server).succeeds();

    laptop.write(ROLE, "<<<<<<< a\nCEO\n");

    laptop.write("self/work/fine.md", "Fine\n");
    laptop.write("policy.yaml", policy(&REVOKED));
    record(laptop, "from the laptop");
    // Staged by hand, it is still kept back.
    laptop.git(&["add", ROLE]).succeeds();
    sync(laptop).fails_with("1 problem(s)").says("self/work/role.md:1 [E_CONFLICT]");

    assert_eq!(pair.pushed("policy.yaml").unwrap(), policy(&REVOKED));
    assert_eq!(pair.pushed("self/work/fine.md").unwrap(), "Fine\n");
    assert!(!pair.pushed(ROLE).unwrap().contains("CEO"));
    assert!(
        pair.pushed(&format!("ledger/{}.log", id(laptop))).unwrap().contains("from the laptop")
    );
    assert_eq!(laptop.read("self/work/new.md"), "New\n");
    assert_eq!(laptop.ledger().len(), 2);
    assert_eq!(status(laptop), " M self/work/role.md");
}

#[test]
fn facts_wait_for_a_policy_that_has_a_fault() {
    let pair = Pair::new();
    pair.laptop
        .write("policy.yaml", policy(&["profile: rough", "work: full", "work/salary: nope"]));
    pair.laptop.write("self/work/salary.md", "SECRET\n");
    record(&pair.laptop, "still sent");
    sync(&pair.laptop).exits(1).says("[E_POLICY]");
    assert_eq!(pair.pushed("self/work/salary.md"), None);
    assert_eq!(pair.pushed("policy.yaml").unwrap(), policy(&RULES));
    assert!(pair.pushed(&format!("ledger/{}.log", id(&pair.laptop))).is_some());
}

#[test]
#[cfg(target_os = "linux")]
fn a_half_written_policy_is_not_committed() {
    let pair = Pair::new();
    let mut writer = fs::File::create(pair.laptop.vault.join("policy.yaml")).unwrap();
    writer.write_all(policy(&["profile: full"]).as_bytes()).unwrap();
    sync(&pair.laptop).succeeds().says("policy.yaml is being written");
    assert_eq!(pair.pushed("policy.yaml").unwrap(), policy(&RULES));
}

#[test]
fn local_and_debris_are_never_committed_even_without_gitignore() {
    let Pair { laptop, .. } = &Pair::new();
    let before = git(laptop, &["ls-files"]);
    fs::remove_file(laptop.vault.join(".gitignore")).unwrap();
    fs::remove_file(laptop.vault.join("local/.gitignore")).unwrap();
    for path in [
        "local/keys/id_ed25519",
        "self/work/.role.md.swp",
        "self/work/role.md~",
        "self/#a.md#",
        "notes/a.tmp",
        ".obsidian/workspace.json",
        ".obsidian/.gitkeep",
        "self/Thumbs.db",
        ".DS_Store",
        "self/a.sync-conflict-1.md",
    ] {
        laptop.write(path, "SECRET");
    }
    laptop.write("notes/drafts/.gitkeep", "");
    laptop.write(".gitattributes", "*.md text\n");
    sync(laptop).succeeds();
    let after = git(laptop, &["ls-tree", "-r", "--name-only", "origin/main"]);
    let added: Vec<_> =
        after.lines().filter(|path| !before.lines().any(|old| old == *path)).collect();
    assert_eq!(added, [".gitattributes", "notes/drafts/.gitkeep"]);
    assert_eq!(sync(laptop).succeeds().stdout, "✓ up to date with remote\n");
}

#[test]
fn a_remote_cannot_write_this_devices_own_files() {
    let pair = Pair::new();
    let Pair { laptop, server, remote } = &pair;
    let own = server.read("local/access.yaml");
    laptop.write("local/access.yaml", "grants:\n  friends:\n    /: full\n");
    laptop.git(&["add", "-f", "local/access.yaml"]).succeeds();
    laptop.commit("as the Go tool does without .gitignore");
    laptop.git(&["push", "-q"]).succeeds();

    let third = Scratch::new();
    init(&third, &["--from", remote.to_str().unwrap()]).succeeds();
    assert_eq!(third.read("local/access.yaml"), own);
    sync(server).succeeds();
    assert_eq!(server.read("local/access.yaml"), own);
    sync(laptop).succeeds().says("history still holds it");
    assert_eq!(pair.pushed("local/access.yaml"), None);
    assert!(laptop.read("local/access.yaml").contains("/: full"));
}

#[test]
fn nothing_is_written_through_a_symlink() {
    let Pair { laptop, server, .. } = &Pair::new();
    fs::create_dir(server.path("outside")).unwrap();
    std::os::unix::fs::symlink(server.path("outside"), server.vault.join("self/health")).unwrap();
    laptop.write("self/health/blood.md", "A+\n");
    sync(laptop).succeeds();
    sync(server).succeeds();
    assert_eq!(fs::read_dir(server.path("outside")).unwrap().count(), 0);
    assert_eq!(server.read("self/health/blood.md"), "A+\n");
    server.doss(&["check"]).succeeds().says("self/health (conflicted copy 1) [W_CONFLICT]");
}

#[test]
fn a_file_that_a_git_filter_would_encrypt_is_not_sent_in_the_clear() {
    let pair = Pair::new();
    pair.laptop.write(".gitattributes", "self/** filter=git-crypt\n");
    pair.laptop.write("self/work/salary.md", "SECRET\n");
    sync(&pair.laptop).fails_with("git filter");
    assert_eq!(pair.pushed("self/work/salary.md"), None);
}

#[test]
fn an_unreachable_remote_is_not_called_a_conflict() {
    let pair = Pair::new();
    pair.laptop.write("notes/a.md", "a\n");
    pair.set_reachable(false);
    let failed = sync(&pair.laptop).fails_with("error: cannot reach the remote");
    assert!(!failed.stderr.contains("conflict"), "{failed:?}");
    assert_eq!(status(&pair.laptop), "");
    pair.set_reachable(true);
    script(pair.remote.join("hooks/pre-receive"), "echo over quota; exit 1");
    assert!(sync(&pair.laptop).fails_with("over quota").stderr.starts_with("error: push failed: "));
    fs::remove_file(pair.remote.join("hooks/pre-receive")).unwrap();
    sync(&pair.laptop).succeeds();
    assert_eq!(pair.pushed("notes/a.md").unwrap(), "a\n");
}

#[test]
fn a_remotes_name_never_becomes_an_option() {
    let Pair { laptop, remote, .. } = &Pair::new();
    let name = "--upload-pack=touch pwned";
    git(laptop, &["config", &format!("remote.{name}.url"), remote.to_str().unwrap()]);
    git(laptop, &["config", "--", "branch.main.remote", name]);
    sync(laptop).fails_with("cannot reach");
    assert!(!laptop.vault.join("pwned").exists());
}

#[test]
fn syncs_that_overlap_wait_their_turn() {
    let pair = Pair::new();
    std::thread::scope(|scope| {
        for (number, device) in [&pair.laptop, &pair.server].repeat(3).into_iter().enumerate() {
            device.write(&format!("notes/{number}.md"), "note\n");
            scope.spawn(move || sync(device).succeeds());
        }
    });
    assert!((0..6).all(|number| pair.pushed(&format!("notes/{number}.md")).is_some()));
}

#[test]
fn a_device_that_syncs_as_the_go_tool_does_stays_in_step() {
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    for round in 0..2 {
        laptop.write(&format!("notes/ours-{round}.md"), "ours\n");
        server.write(&format!("notes/go-{round}.md"), "go\n");
        server.commit("doss sync: 2026-07-01 10:00");
        server.git(&["pull", "-q", "--rebase"]).succeeds();
        server.git(&["push", "-q"]).succeeds();
        sync(laptop).succeeds();
    }
    server.git(&["pull", "-q", "--rebase"]).succeeds();
    assert_eq!(git(server, &["rev-parse", "HEAD"]), git(laptop, &["rev-parse", "HEAD"]));
    assert_eq!(fs::read_dir(server.vault.join("notes")).unwrap().count(), 5);
}

#[test]
fn a_name_that_git_refuses_holds_up_nothing_else() {
    let pair = Pair::new();
    ["notes/git~1/a.md", "notes/b~1.md"].iter().for_each(|path| pair.laptop.write(path, "Text\n"));
    sync(&pair.laptop).exits(1).says("git refuses this name");
    assert!(pair.pushed("notes/b~1.md").is_some());
}
