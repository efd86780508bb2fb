//! Repositories that git can read and libgit2 cannot.

use super::*;
use crate::support::PEDRO;

/// Each command that needs the repository names the way out, and views are served all the same.
#[track_caller]
fn explains(scratch: &Scratch, way_out: &str) {
    for command in [&["sync"][..], &["hook", "stop"], &["deactivate", "a"], &["uninstall", "--yes"]]
    {
        scratch.doss(command).fails_with(way_out);
    }
    scratch.doss(&["doctor"]).says(way_out);
    for command in [&["check"][..], &["check", "--changed"], &["log"], &["tidy"], &["diff"]] {
        let ran = scratch.doss(command);
        assert!(ran.code == Some(0) || ran.stderr.contains(way_out), "{command:?}: {ran:?}");
        assert!(!format!("{ran:?}").contains("class="), "{command:?}: {ran:?}");
    }
    scratch.doss(&["context", "--for", PEDRO, "engineer"]).succeeds().says("Engineer");
}

#[test]
fn the_owners_git_settings_do_not_shape_a_new_copy() {
    let pair = Pair::new();
    let settings = "[init]\ndefaultRefFormat = reftable\n[core]\nsplitIndex = true\n\
        [feature]\nmanyFiles = true\n";
    for flags in [&["--from", pair.remote.to_str().unwrap()][..], &[]] {
        let third = Scratch::new();
        fs::write(third.home.join(".gitconfig"), settings).unwrap();
        let mut init = third.command(&[&["init"], &IDENTITY[..], flags].concat());
        run(init.env("GIT_DEFAULT_REF_FORMAT", "reftable")).succeeds();
        third.write("notes/a.md", "a\n");
        git(&third, &["add", "notes"]);
        sync(&third).succeeds();
        assert_eq!(git(&third, &["show", "HEAD:notes/a.md"]), "a");
    }
}

#[test]
fn a_split_index_is_explained_and_the_way_out_works() {
    let Pair { server, .. } = &Pair::new();
    git(server, &["config", "core.splitIndex", "true"]);
    git(server, &["update-index", "--split-index"]);
    explains(server, "git update-index --no-split-index");
    git(server, &["config", "core.splitIndex", "false"]);
    git(server, &["update-index", "--no-split-index"]);
    sync(server).succeeds();
}

#[test]
fn reftable_is_explained_and_the_way_out_works() {
    let Pair { server, .. } = &Pair::new();
    fs::remove_dir_all(server.vault.join(".git/logs")).unwrap();
    if server.git(&["refs", "migrate", "--ref-format=reftable"]).code != Some(0) {
        return crate::support::say_skipped("git 2.46");
    }
    explains(server, "git refs migrate --ref-format=files");
    git(server, &["refs", "migrate", "--ref-format=files"]);
    sync(server).succeeds();
}

#[test]
fn another_users_vault_is_explained_and_left_as_it_is() {
    if !rustix::process::geteuid().is_root() {
        return crate::support::say_skipped("root");
    }
    let Pair { server, .. } = &Pair::new();
    fs::remove_file(server.vault.join("local/sync.lock")).unwrap();
    run(server.program("chown").args(["-R", "65534"]).arg(&server.vault)).succeeds();
    sync(server).fails_with("belongs to another user");
    let roots = run(server.program("find").arg(&server.vault).args(["-user", "0"])).succeeds();
    assert_eq!(roots.stdout, "");
    explains(server, "belongs to another user");
}
