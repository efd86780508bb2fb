//! What stays hidden whatever is granted.

use std::fs;
use std::os::unix::fs::symlink;

use rustix::process::Signal;

use super::{PRIVATE, owner, search};
use crate::machine::{Shell, as_each_owner, as_user};
use crate::support::{PEDRO, Scratch, eventually, run};

const BOSS: &str = "kordi:boss";

/// Adds a requester who sees the salary.
fn add_boss(scratch: &Scratch) {
    let groups = format!("groups:\n  friends: [{PEDRO}]\n  work: [{BOSS}]\n");
    let rules = "can-see:\n  friends: {coffee: full, address: rough}\n  work: {salary: full}\n";
    scratch.write("policy.yaml", groups + rules);
}

#[test]
fn a_search_of_everything_finds_no_private_text_with_the_whole_home_granted() {
    as_each_owner(|| {
        require_sandbox!();
        let scratch = owner(&["~/: full"]);
        add_boss(&scratch);
        scratch.write(&format!("self/salary/{PRIVATE}-withheld.md"), "---\nstaus: x\n---\n");
        scratch.commit(PRIVATE);
        scratch.put("work/todo.txt", "an open note\n");
        symlink(&scratch.vault, scratch.home.join("work/shortcut")).unwrap();
        let earlier = scratch.mount_at("home/views/earlier", &["--for", BOSS]);
        assert!(earlier.read("self/salary.md").unwrap().contains(PRIVATE));
        let state = scratch.home.join(".local/state/doss");
        fs::write(state.join("a.log"), PRIVATE).unwrap();

        let vault = scratch.vault.to_str().unwrap();
        let mut command = scratch.sandboxed(&["--ro-bind", vault], &["sh"]);
        let mut shell = Shell::start(command.env("TOKEN", PRIVATE));
        let later = scratch.mount_at("home/views/later", &["--for", BOSS]);
        assert!(later.read("self/salary.md").unwrap().contains(PRIVATE));

        assert!(search(&mut shell, "an open note").contains("work/todo.txt"));
        assert!(search(&mut shell, "Lisbon").contains("/doss/self/address.md"));
        assert_eq!(search(&mut shell, PRIVATE), "");
        assert_eq!(shell.says("find ~/.doss ~/views/*/ ~/.local/state/doss -mindepth 1"), "");
        assert!(!shell.stderr().contains(PRIVATE), "{}", shell.stderr());
    });
}

#[test]
fn a_grant_of_the_root_or_of_the_vault_itself_shows_no_secret() {
    as_each_owner(|| {
        require_sandbox!();
        let scratch = owner(&[]);
        symlink(scratch.vault.join("self"), scratch.home.join("facts")).unwrap();
        let top = format!("{}: read", scratch.path("").display());
        scratch.grant(&["/: read", &top, "/proc: read", "~/.doss/notes: full", "~/facts: read"]);
        let mut shell = scratch.sandbox(&[]);
        shell.says("test -d /var/lib && test -L ~/facts && touch /tmp/mine");
        assert_eq!(shell.says("ls -A ~/.doss"), "");
        assert_eq!(shell.says("cat /proc/1/comm"), "doss-init");
        for typed in ["/proc", "~/.doss/notes", "~/facts"] {
            assert!(shell.stderr().contains(&format!("`{typed}` is left out")), "{typed}");
        }
    });
}

#[test]
fn a_linked_vault_its_git_folder_and_a_local_remote_are_hidden_and_cannot_be_moved() {
    as_each_owner(|| {
        require_sandbox!();
        let scratch = owner(&["~/: full"]);
        let at = |path: &str| scratch.home.join(path).into_os_string().into_string().unwrap();
        scratch.put("data/memory/open.txt", "");
        scratch.put("repos/open.txt", "");
        scratch.commit("first");
        fs::rename(&scratch.vault, at("data/memory/vault")).unwrap();
        symlink("data/memory/vault", &scratch.vault).unwrap();
        scratch.git(&["init", "-q", "--separate-git-dir", &at("repos/history")]).succeeds();
        scratch.git(&["clone", "-q", "--bare", ".", &at("repos/backup.git")]).succeeds();
        scratch.git(&["remote", "add", "origin", &at("repos/backup")]).succeeds();

        let mut shell = scratch.sandbox(&[]);
        let hidden = "~/.doss/ ~/data/memory/vault ~/repos/history ~/repos/backup.git";
        assert_eq!(shell.says(&format!("find {hidden} -mindepth 1")), "");
        for entry in ["data/memory", "data/memory/vault"] {
            shell.cannot(&format!("mv -T ~/{entry} ~/{entry}.moved"), "busy");
        }
        for entry in [".doss", "data", "repos", ".local"] {
            shell.cannot(&format!("mv -T ~/{entry} ~/{entry}.moved"), "Read-only");
        }
        shell.cannot("rm ~/.doss", "Read-only");
        shell.cannot("ln -sfn /tmp ~/.doss", "Read-only");
        shell.cannot("touch ~/.doss/policy.yaml", "Read-only");
        shell.says("echo new > ~/data/memory/new.txt && mv ~/data/memory/new.txt ~/repos/");
        assert_eq!(fs::read_to_string(at("repos/new.txt")).unwrap(), "new\n");
    });
}

#[test]
fn a_bind_mount_of_the_vault_or_of_a_denied_folder_is_hidden_too() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&["~/twins: read", "~/keys: no"]);
        scratch.put("keys/id", PRIVATE);
        scratch.put("open.txt", "an open note");
        let script = format!(
            "mkdir -p ~/twins/home ~/twins/facts; mount --bind ~ ~/twins/home
             mount --bind ~/.doss/self ~/twins/facts; exec \"$0\" run --for {PEDRO} sh"
        );
        let mut command = scratch.program("unshare");
        command.args(["-Urm", "sh", "-ec", &script, env!("CARGO_BIN_EXE_doss")]);
        let mut shell = Shell::start(&mut command);
        assert!(search(&mut shell, "an open note").contains("twins/home/open.txt"));
        assert_eq!(search(&mut shell, PRIVATE), "");
    });
}

#[test]
fn a_dead_or_stopped_mount_in_a_granted_folder_does_not_hold_up_a_run() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&["~/: full"]);
        let (dead, stopped) = ["home/dead", "home/stopped"]
            .map(|name| scratch.mount_at(name, &["--for", PEDRO]))
            .into();
        dead.signal(Signal::KILL);
        eventually("the mount is dead", || fs::read(dead.path.join("access.json")).is_err());
        let ran =
            stopped.while_stopped(|| scratch.run_script(&[], "find ~/dead ~/stopped -mindepth 1"));
        assert_eq!(ran.succeeds().stdout, "");
    });
}

#[test]
fn two_runs_at_once_see_nothing_of_each_other() {
    as_each_owner(|| {
        require_sandbox!();
        let scratch = owner(&["~/: full"]);
        add_boss(&scratch);
        let mut boss = Shell::start(&mut scratch.command(&["run", "--for", BOSS, "--", "sh"]));
        let mut pedro = scratch.sandbox(&[]);
        boss.says("cp /doss/self/salary.md /tmp/ && cp /doss/self/salary.md ~/ && ls /dev/shm");
        assert!(search(&mut boss, PRIVATE).contains("/tmp/salary.md"));
        assert_eq!(search(&mut pedro, PRIVATE), "");

        drop(boss);
        run(&mut scratch.sandboxed(&[], &["true"])).succeeds();
        assert_eq!(search(&mut pedro, PRIVATE), "");
        assert_eq!(pedro.says("cat /doss/self/coffee.md"), "Flat white");
    });
}

#[test]
fn nothing_that_would_run_as_the_owner_can_be_left_in_a_granted_home() {
    as_each_owner(|| {
        require_sandbox!();
        let scratch = owner(&["~/: full", "~/.cache: full"]);
        for file in [".profile", ".config/a", ".cache/a", "bin/a", "work/a"] {
            scratch.put(file, "");
        }
        let mut shell = scratch.sandbox(&[]);
        for file in [".profile", ".bash_profile", ".config/b", "bin/b"] {
            shell.cannot(&format!("touch ~/{file}"), "Read-only");
        }
        shell.says("touch ~/.cache/b ~/work/b && chmod 755 ~/work/b");
        if shell.says("id -u") == "0" {
            shell.cannot("chmod u+s ~/work/b", "not permitted");
            let create = "os.open(os.environ[\"HOME\"] + \"/work/c\", os.O_CREAT, 0o2755)";
            assert_eq!(shell.says(&super::walls::attempt(create)), "EPERM");
        }
    });
}
