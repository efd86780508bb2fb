//! `local/access.yaml` and `--ro-bind`.

use std::fs;
use std::os::unix::fs::symlink;

use super::{PRIVATE, owner, search};
use crate::machine::{Shell, as_each_owner, as_user};
use crate::support::{PEDRO, policy};

#[test]
fn with_no_grant_there_are_programs_the_view_and_an_empty_home_and_tmp() {
    as_each_owner(|| {
        require_sandbox!();
        let scratch = owner(&[]);
        scratch.put("letter.txt", PRIVATE);
        let mut shell = scratch.sandbox(&[]);
        assert_eq!(
            shell.says("cat $DOSS_VIEW/self/*.md; echo $DOSS_VIEW"),
            "Lisbon\nFlat white\n/doss"
        );
        assert_eq!(shell.says("pwd"), scratch.home.to_str().unwrap());
        assert_eq!(shell.says("find ~ /tmp -type f"), "");
        shell.says("echo x > ~/new && echo x > /tmp/new && id -un && awk 'BEGIN {}'");
        for path in ["/usr/new", "/etc/new", "/new", "/doss/new"] {
            shell.cannot(&format!("touch {path}"), "Read-only");
        }
        shell.cannot("ls /etc/shadow", "No such file");
        assert!(!scratch.home.join("new").exists());
        assert_eq!(shell.stderr(), "");
    });
}

#[test]
fn the_view_is_live_and_its_reads_reach_the_ledger() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&[]);
        let mut shell = scratch.sandbox(&[]);
        shell.says("cat /doss/self/coffee.md");
        scratch.write("policy.yaml", policy(&["address: rough"]));
        shell.cannot("cat /doss/self/coffee.md", "No such file");
        drop(shell);
        let ledger = scratch.ledger();
        assert_eq!(ledger.len(), 1, "{ledger:?}");
        assert_eq!([&ledger[0]["to"], &ledger[0]["shared"]], [PEDRO, "coffee"]);
        assert_eq!(fs::read_dir(scratch.vault.join("ledger")).unwrap().count(), 1);
    });
}

#[test]
fn each_folder_has_the_level_of_its_deepest_rule() {
    as_each_owner(|| {
        require_sandbox!();
        let scratch = owner(&[
            "~/work: full",
            "~/work/a/docs: read",
            "~/work/a/docs/drafts: full",
            "~/work/b/keys: no",
            "~/work/b/keys/public: read",
            "~/work/.env: no",
            "~/it's a --folder: read",
        ]);
        for path in ["work/a/docs/drafts/x", "work/b/keys/public/x", "it's a --folder/x"] {
            scratch.put(path, "open");
        }
        for path in ["work/b/keys/id", "work/.env", "other/x"] {
            scratch.put(path, PRIVATE);
        }
        let mut shell = scratch.sandbox(&[]);
        shell.says("cd ~/work; cat b/keys/public/x ~/it*/x && touch new a/docs/drafts/new");
        assert!(scratch.home.join("work/a/docs/drafts/new").exists());
        for path in ["work/a/docs/new", "work/b/keys/new", "work/b/keys/public/new"] {
            shell.cannot(&format!("touch ~/{path}"), "Read-only");
        }
        for entry in ["a", "a/docs", "b", "b/keys", ".env"] {
            shell.cannot(&format!("mv ~/work/{entry} ~/work/{entry}.moved"), "busy");
        }
        shell.cannot("ln ~/work/.env ~/work/copy", "cross-device");
        assert_eq!(search(&mut shell, PRIVATE), "");
    });
}

#[test]
fn a_missing_grant_is_a_warning_and_a_no_that_cannot_be_hidden_is_a_refusal() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&["~/gone: read", "src: read", "~/elsewhere: no", "~/work: full"]);
        scratch.put("work/x", "");
        let ran = scratch.run_script(&[], "true").succeeds();
        ran.says("warning: `~/gone` is left out: it does not exist").says("`src` is left out");

        for (rule, cause) in [("~/work/later: no", "does not exist"), ("keys: no", "anywhere")] {
            scratch.grant(&["~/work: full", rule]);
            scratch.run_script(&[], "touch ~/work/ran").fails_with("cannot hide").says(cause);
        }
        assert_eq!(fs::read_dir(scratch.home.join("work")).unwrap().count(), 1);
    });
}

#[test]
fn rules_follow_the_owners_symlinks() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&["~/projects: read", "~/secret: no"]);
        scratch.put("disk/p/open", "open");
        scratch.put("disk/p/keys/id", PRIVATE);
        symlink("disk/p", scratch.home.join("projects")).unwrap();
        symlink("projects/keys", scratch.home.join("secret")).unwrap();
        let mut shell = scratch.sandbox(&[]);
        assert_eq!(shell.says("cat ~/projects/open"), "open");
        assert_eq!(search(&mut shell, PRIVATE), "");
    });
}

#[test]
fn a_symlink_that_any_requester_could_have_made_grants_nothing() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&[]);
        scratch.write("policy.yaml", format!("groups: {{friends: [{PEDRO}], team: [kordi:t]}}"));
        let grants = "grants: {team: {~/work: full}, friends: {~/work/docs: read}}";
        scratch.write("local/access.yaml", grants);
        scratch.put("work/docs/x", "");
        scratch.put("keys/id", PRIVATE);
        let swap = "rm -r ~/work/docs && ln -s ../keys ~/work/docs";
        scratch.doss(&["run", "--for", "kordi:t", "--", "sh", "-c", swap]).succeeds();

        let mut shell = scratch.sandbox(&[]);
        assert_eq!(search(&mut shell, PRIVATE), "");
        assert!(shell.stderr().contains("lies in a `full` folder"), "{}", shell.stderr());
    });
}

#[test]
fn ro_bind_adds_a_path_but_overrides_no_rule() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&["~/tools/keys: no"]);
        scratch.put("tools/agent", "open");
        scratch.put("tools/keys/id", PRIVATE);
        scratch.put("one file", "alone");
        let binds = ["home/tools", "home/tools/keys/id", "home/one file"];
        let mut shell = scratch.sandbox(binds.map(|path| ["--ro-bind", path]).as_flattened());
        assert_eq!(shell.says("cat ~/tools/agent ~/one*"), "openalone");
        shell.cannot("touch ~/tools/agent", "Read-only");
        assert_eq!(search(&mut shell, PRIVATE), "");
        scratch.run_script(&["--ro-bind", "gone"], "true").fails_with("it does not exist");
    });
}

#[test]
fn the_working_folder_is_kept_only_if_it_is_granted() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&["~/work: read"]);
        scratch.put("work/x", "");
        for (start, inside) in [("work", "work"), (".doss/self", "")] {
            let mut command = scratch.sandboxed(&[], &["sh"]);
            let mut shell = Shell::start(command.current_dir(scratch.home.join(start)));
            assert_eq!(scratch.home.join(inside), std::path::Path::new(&shell.says("pwd -P")));
        }
    });
}
