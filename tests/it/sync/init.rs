use std::fs;

use super::*;
use crate::support::{PEDRO, files_in};

#[test]
fn a_new_vault_is_committed_clean_and_in_the_go_tools_format() {
    let scratch = Scratch::new();
    let ready = format!("✓ vault ready: {}", scratch.vault.display());
    init(&scratch, &[])
        .succeeds()
        .says(&ready)
        .says("cloud sync: local only")
        .says("devices: 1 active / 1 total");
    let id = id(&scratch);
    let tracked = format!(
        ".gitignore CONTENT.md DISCLOSURE.md INSTRUCTION.md README.md devices/{id}.yaml \
         notes/.gitkeep peers/.gitkeep policy.yaml self/.gitkeep"
    );
    assert_eq!(git(&scratch, &["ls-files"]).replace('\n', " "), tracked);
    assert_eq!(
        git(&scratch, &["log", "--format=%s|%an <%ae>|%D"]),
        "doss: init vault|Owner <owner@example.org>|HEAD -> main"
    );
    assert_eq!(status(&scratch), "");
    assert_eq!(scratch.read(".gitignore"), ".DS_Store\n.index/\nlocal/\n*.tmp\n");
    assert!(scratch.read("local/access.yaml").contains("\ngrants:\n"));
    let record = scratch.read(&format!("devices/{id}.yaml"));
    let (keys, values): (Vec<_>, Vec<_>) =
        record.lines().map(|line| line.split_once(": ").unwrap()).unzip();
    assert_eq!(keys, ["id", "label", "status", "registered_at", "deactivated_at", "format"]);
    assert_eq!([values[0], values[2], values[4]], [&*id, "active", "\"\""]);
    assert!(
        values[3].len() == 22 && values[3].starts_with('"') && values[3].ends_with("Z\""),
        "{record}"
    );
    assert_eq!(scratch.doss(&["check"]).succeeds().stdout, "✓ check passed (vault)\n");
    assert_eq!(sync(&scratch).succeeds().stdout, "✓ nothing to sync\n");
    assert_eq!(scratch.doss(&["sync", "--quiet"]).succeeds().stdout, "");
    init(&scratch, &[]).fails_with("already exists");
}

#[test]
fn the_sample_gives_pedro_a_rough_address() {
    let scratch = Scratch::new();
    init(&scratch, &["--sample"]).succeeds();
    assert_eq!(status(&scratch), "");
    scratch.doss(&["view", "--for", PEDRO, "--out", "view"]).succeeds();
    assert_eq!(files_in(&scratch.path("view"))[ADDRESS], "Toronto\n");
    scratch.doss(&["check"]).succeeds();
}

#[test]
fn files_already_in_the_folder_are_kept_and_committed() {
    let scratch = Scratch::new();
    scratch.write("README.md", "mine\n");
    scratch.write("notes/old.md", "old\n");
    init(&scratch, &[]).succeeds().says("warning: ").says("\"README.md\", \"notes/old.md\"");
    assert_eq!(git(&scratch, &["show", "HEAD:README.md", "HEAD:notes/old.md"]), "mine\nold");
}

#[test]
fn bad_flags_make_nothing() {
    let scratch = Scratch::new();
    scratch.doss(&["init"]).fails_with("--git-name");
    scratch.doss(&["init", "--git-name", "Owner"]).fails_with("--git-email");
    init(&scratch, &["--git-name", "<Owner>"]).fails_with("name or email");
    init(&scratch, &["--from", "a", "--github"]).fails_with("--from");
    init(&scratch, &["--from", "a", "--remote", "b"]).fails_with("--from");
    init(&scratch, &["--github"]).fails_with("no GitHub token");
    init(&scratch, &["--github", "--repo", "a/../b"]).fails_with("--repo");
    for flag in ["--from", "--remote"] {
        init(&scratch, &[flag, "--upload-pack=touch pwned"]).fails_with("not the address");
        let refused = init(&scratch, &[flag, "https://ana:hunter2@git.invalid/vault.git"])
            .fails_with("password");
        assert!(!refused.stderr.contains("hunter2"));
    }
    assert!(!scratch.vault.exists());
}

#[test]
fn the_author_comes_from_gits_own_configuration() {
    let scratch = Scratch::new();
    fs::write(scratch.home.join(".gitconfig"), "[user]\nname = Ana Ñ\nemail = ana@example.org\n")
        .unwrap();
    scratch.doss(&["init"]).succeeds().says("Ana Ñ <ana@example.org>");
}

#[test]
fn init_in_another_folder_wires_agents_to_that_folder() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.home.join(".codex")).unwrap();
    init(&scratch, &["--dir", "elsewhere"]).succeeds().says("DOSS_HOME");
    let rules = fs::read_to_string(scratch.home.join(".codex/AGENTS.md")).unwrap();
    assert!(rules.contains(scratch.path("elsewhere/INSTRUCTION.md").to_str().unwrap()), "{rules}");
    assert!(!scratch.vault.exists());

    fs::remove_file(scratch.home.join(".codex/AGENTS.md")).unwrap();
    init(&scratch, &["--no-connect"]).succeeds();
    assert!(!scratch.home.join(".codex/AGENTS.md").exists());
}

#[test]
fn a_failed_attach_does_not_block_the_retry() {
    let (pair, third) = (Pair::new(), Scratch::new());
    let remote = pair.remote.to_str().unwrap();
    init(&third, &["--from", "nowhere.git"]).fails_with("cannot clone");
    init(&third, &["--from", bare(&third).to_str().unwrap()]).fails_with("not a vault");
    script(pair.remote.join("hooks/pre-receive"), "exit 1");
    init(&third, &["--from", remote]).fails_with("push failed");
    assert!(!third.vault.exists());

    fs::remove_file(pair.remote.join("hooks/pre-receive")).unwrap();
    third.write("mine.txt", "mine");
    init(&third, &["--from", remote]).fails_with("not an empty folder");
    fs::remove_file(third.vault.join("mine.txt")).unwrap();
    init(&third, &["--from", remote])
        .succeeds()
        .says("✓ vault attached")
        .says("3 active / 3 total");
    assert_eq!(
        git(&third, &["log", "-1", "--format=%s", "origin/main"]),
        format!("doss: register device {}", id(&third))
    );
}

#[test]
fn a_failed_backup_leaves_the_vault_and_sync_finishes_it() {
    let scratch = Scratch::new();
    init(&scratch, &["--remote", "remote.git"]).fails_with("not backed up");
    bare(&scratch);
    sync(&scratch).succeeds().says("✓ up to date with remote");
    assert_eq!(git(&scratch, &["rev-parse", "@{upstream}"]), git(&scratch, &["rev-parse", "HEAD"]));
}

#[test]
fn a_new_vault_is_never_merged_into_another() {
    let (pair, third) = (Pair::new(), Scratch::new());
    init(&third, &["--sample", "--remote", pair.remote.to_str().unwrap()])
        .fails_with("init --from");
    assert_eq!(pair.pushed("self/work/salary.md"), None);
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_is_asked_what_the_flags_leave_open() {
    require!(crate::support::has_program("script"), "script");
    let scratch = Scratch::new();
    on_terminal(&scratch, "init", "what\n\nAna\nana@example.org\nn\n")
        .succeeds()
        .says("✓ vault ready");
    assert_eq!(git(&scratch, &["log", "--format=%an %ae"]), "Ana ana@example.org");

    let (pair, third) = (Pair::new(), Scratch::new());
    let typed = format!("a\n{}\n\nAna\nana@example.org\n", pair.remote.display());
    on_terminal(&third, "init", &typed).succeeds().says("✓ vault attached");
    assert_eq!(third.read(ROLE), pair.laptop.read(ROLE));
}

#[test]
fn other_files_and_their_history_are_never_pushed() {
    let scratch = Scratch::new();
    let remote = bare(&scratch);
    let flags = ["--dir", scratch.vault.to_str().unwrap(), "--remote", remote.to_str().unwrap()];
    scratch.write("notes/old.md", "old\n");
    for path in ["taxes.pdf", "notes/scan.png"] {
        scratch.write(path, "private");
        init(&scratch, &flags).fails_with(path);
        assert!(!scratch.vault.join(".git").exists() && !scratch.vault.join("self").exists());
        fs::remove_file(scratch.vault.join(path)).unwrap();
    }
    scratch.write("taxes.pdf", "private");
    scratch.commit("private");
    git(&scratch, &["remote", "add", "origin", flags[3]]);
    init(&scratch, &[]).fails_with("taxes.pdf");
    fs::remove_file(scratch.vault.join("taxes.pdf")).unwrap();
    init(&scratch, &flags).fails_with("history");
    assert_eq!(git(&scratch, &["ls-remote", "origin"]), "");

    fs::remove_dir_all(scratch.vault.join(".git")).unwrap();
    init(&scratch, &flags).succeeds().says("committed and pushed").says("notes/old.md");
    assert_eq!(git(&scratch, &["show", "origin/main:notes/old.md"]), "old");
}
