//! The recipes of docs/containers.md, on real Podman and bubblewrap.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal};

use crate::machine::{Shell, as_each_owner, as_tester, as_user, is_root};
use crate::sandbox::has_bubblewrap;
use crate::support::mount::{has_fuse, has_resend, is_mounted, mount_table};
use crate::support::{DEADLINE, PEDRO, Scratch, eventually, has_program, policy, run, say_skipped};

const BUSYBOX: &str = "/bin/busybox";
const COFFEE: &str = "cat /doss/view/self/coffee.md";
/// Pedro's mount, in a parent of its own beneath a folder of mode 0700.
const VIEW: &str = "views/pedro/view";

#[derive(Clone, Copy, PartialEq)]
enum Engine {
    Bubblewrap,
    Podman,
}

struct Host {
    scratch: Scratch,
    engine: Engine,
}

/// Runs `test` with each engine, for root and for a user.
fn with_each_engine(test: impl Fn(&Host) + Sync) {
    for engine in [Engine::Bubblewrap, Engine::Podman] {
        as_each_owner(|| with_engine(engine, &test));
    }
}

fn with_engine(engine: Engine, test: impl FnOnce(&Host)) {
    require!(has_fuse(), "FUSE");
    require!(has_bubblewrap(), "bubblewrap and user namespaces");
    require!(Path::new(BUSYBOX).exists(), "busybox-static");
    require!(engine != Engine::Podman || has_program("podman") && has_program("runc"), "Podman");
    let scratch = vault();
    fs::create_dir_all(scratch.path("views/pedro")).unwrap();
    fs::set_permissions(scratch.path("views"), fs::Permissions::from_mode(0o700)).unwrap();
    for folder in ["bin", "doss", "view", "proc", "dev"] {
        fs::create_dir_all(scratch.path("image").join(folder)).unwrap();
    }
    fs::copy(BUSYBOX, scratch.path("image/bin/busybox")).unwrap();
    for name in ["sh", "cat", "ls", "find", "stat", "id"] {
        symlink("busybox", scratch.path("image/bin").join(name)).unwrap();
    }
    test(&Host { scratch, engine });
}

fn vault() -> Scratch {
    let scratch = Scratch::with_rules(&["coffee: full"]);
    scratch.write("self/coffee.md", "Flat white\n");
    scratch.write("self/salary.md", "Enough\n");
    scratch
}

impl Host {
    /// A shell in a container with these binds, each a path beside the home and a path inside.
    #[track_caller]
    fn container(&self, binds: &[(&str, &str)]) -> Shell {
        Shell::start(&mut self.command(binds, &[]))
    }

    fn command(&self, binds: &[(&str, &str)], flags: &[&str]) -> Command {
        let at = |name: &str| self.scratch.path(name);
        if self.engine == Engine::Bubblewrap {
            let mut bwrap = self.scratch.program("bwrap");
            bwrap.args(["--unshare-all", "--die-with-parent", "--new-session", "--clearenv"]);
            bwrap.args(["--cap-drop", "ALL", "--ro-bind"]).arg(at("image")).arg("/");
            for (source, inside) in binds {
                bwrap.arg("--ro-bind").arg(at(source)).arg(inside);
            }
            bwrap.args(["--dev", "/dev", "/bin/sh"]);
            return bwrap;
        }
        // All of its state lies in the scratch folder, and it needs no image and no systemd.
        let mut podman = self.scratch.program("podman");
        fs::create_dir_all(at("run")).unwrap();
        podman.env("XDG_RUNTIME_DIR", at("run")).arg("--root").arg(at("storage"));
        podman.arg("--runroot").arg(at("run/root")).arg("--tmpdir").arg(at("run/tmp"));
        podman.args(["--storage-driver=vfs", "--events-backend=none", "--runtime=runc"]);
        podman.args(["--cgroup-manager=cgroupfs", "run", "--rm", "-i", "--network=none"]);
        podman.args(["--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024", "--timeout=170"]);
        for (source, inside) in binds {
            podman.arg("-v").arg(format!("{}:{inside}:ro,rslave", at(source).display()));
        }
        podman.args(flags).arg("--rootfs").arg(at("image")).arg("/bin/sh");
        podman
    }

    /// The recipe's bind at `/doss`, and a bind of the mount itself at `/view`.
    #[track_caller]
    fn with_both_binds(&self) -> Shell {
        let mut shell = self.container(&[("views/pedro", "/doss"), (VIEW, "/view")]);
        assert_eq!(shell.says(&format!("{COFFEE} /view/self/coffee.md")), "Flat white\nFlat white");
        shell
    }
}

impl Drop for Host {
    /// Rootless Podman leaves a process that holds its namespaces, and root's a mount.
    fn drop(&mut self) {
        for file in ["run/tmp/pause.pid", "run/libpod/tmp/pause.pid"] {
            let pid = fs::read_to_string(self.scratch.path(file)).ok();
            if let Some(pid) = pid.and_then(|pid| Pid::from_raw(pid.trim().parse().ok()?)) {
                let _ = rustix::process::kill_process(pid, Signal::KILL);
            }
        }
    }
}

#[track_caller]
fn has_nothing(shell: &mut Shell) {
    for path in ["self/coffee.md", "README.md", "manifest.json", "access.json"] {
        assert!(
            shell.ask(&format!("cat /view/{path} || cat /doss/view/{path}")).is_err(),
            "{path}"
        );
    }
    assert_eq!(shell.says("find /view /doss -type f 2>/dev/null; true"), "");
}

/// Whether mounts made in the scratch folder reach binds of it, as they do under systemd.
fn is_shared(path: &Path) -> bool {
    let table = mount_table();
    let point = |line: &&str| line.split(' ').nth(4).unwrap().to_owned();
    let holders = table.lines().filter(|line| path.starts_with(point(line)));
    holders.max_by_key(|line| point(line).len()).unwrap().contains(" shared:")
}

#[test]
fn a_running_container_sees_a_policy_change_on_its_next_read() {
    with_each_engine(|host| {
        let _mount = host.scratch.mount_at(VIEW, &["--for", PEDRO]);
        let mut shell = host.with_both_binds();
        shell.cannot("cat /view/self/salary.md", "No such file");
        host.scratch.write("policy.yaml", policy(&["salary: full"]));
        shell.cannot(COFFEE, "No such file");
        shell.cannot("cat /view/self/coffee.md", "No such file");
        assert_eq!(shell.says("cat /view/self/salary.md"), "Enough");
        assert_eq!(host.scratch.ledger().len(), 2);
    });
}

#[test]
fn a_container_loses_everything_at_unmount_even_with_a_file_open() {
    with_each_engine(|host| {
        let mount = host.scratch.mount_at(VIEW, &["--for", PEDRO]);
        let mut shell = host.with_both_binds();
        shell.send("cd /doss/view/self; exec 3<coffee.md");
        shell.says("ls");
        mount.unmount();
        assert!(shell.ask("cat <&3").is_err());
        assert!(shell.ask("cat coffee.md").is_err());
        has_nothing(&mut shell);
    });
}

#[test]
fn a_container_loses_everything_at_expiry() {
    with_each_engine(|host| {
        // A slow start of the container must not use up the time, so it starts first.
        require!(is_shared(&host.scratch.home), "a temporary folder on a shared mount");
        let mut shell = host.container(&[("views/pedro", "/doss")]);
        let mount = host.scratch.mount_at(VIEW, &["--for", PEDRO, "--ttl", "3s"]);
        shell.send("cd /doss/view/self; exec 3<coffee.md");
        assert_eq!(shell.says("cat coffee.md"), "Flat white");
        eventually("the mount expires", || !is_mounted(&mount.path));
        assert!(shell.ask("cat <&3").is_err());
        assert!(shell.ask("cat coffee.md").is_err());
        has_nothing(&mut shell);
    });
}

#[test]
fn a_bind_of_the_parent_recovers_after_a_kill_and_a_remount_and_a_direct_bind_does_not() {
    with_each_engine(|host| {
        require!(is_shared(&host.scratch.home), "a temporary folder on a shared mount");
        let killed = host.scratch.mount_at(VIEW, &["--for", PEDRO]);
        let mut shell = host.with_both_binds();
        killed.signal(Signal::KILL);
        eventually("it is dead", || host.scratch.status_of(&killed.path)["state"] == "dead");
        has_nothing(&mut shell);

        let _again = host.scratch.mount_at(VIEW, &["--for", PEDRO]);
        assert_eq!(shell.says(COFFEE), "Flat white");
        shell.cannot("cat /view/self/coffee.md", "not connected");
    });
}

#[test]
fn a_direct_bind_is_read_through_100_kills_and_100_restarts_with_revocations_in_the_gaps() {
    require!(has_resend(), "Linux 6.9");
    const READER: &str = r#"(n=0; until [ -e /view/self/stop.md ]; do
        read -r text <coffee.md && [ "$text" = 'Flat white' ] && [ ! -e salary.md ] || exit 1
        n=$((n + 1)); done; [ $n -gt 200 ]) &"#;
    as_each_owner(|| {
        with_engine(Engine::Podman, |host| {
            let scratch = &host.scratch;
            let grant_only = |turn: usize| {
                scratch.write(&format!("self/turn/{turn}.md"), format!("Turn {turn}\n"));
                let rules = ["coffee: full", "stop: full", &format!("turn/{turn}: full")];
                scratch.write("policy.new", policy(&rules));
                fs::rename(scratch.vault.join("policy.new"), scratch.vault.join("policy.yaml"))
                    .unwrap();
            };
            grant_only(0);
            let mount = scratch.mount_at(VIEW, &["--for", PEDRO]);
            let mut shell = Shell::start(&mut host.command(&[(VIEW, "/view")], &["--timeout=590"]));
            shell.send("cd /view/self");
            shell.send(READER);
            for turn in 0..200 {
                shell.send(&format!("exec 3<turn/{turn}.md 4<turn/{turn}.md"));
                assert_eq!(shell.says("cat <&3"), format!("Turn {turn}"));
                match turn % 2 {
                    0 => mount.in_gap(|| grant_only(turn + 1)),
                    _ => std::thread::scope(|scope| {
                        scope.spawn(|| grant_only(turn + 1));
                        mount.restart();
                    }),
                }
                shell.cannot(&format!("cat turn/{turn}.md"), "No such file");
                eventually("the open file fails", || shell.ask("stat -L /proc/self/fd/4").is_err());
                assert!(shell.ask("cat <&4").is_err());
            }
            scratch.write("self/stop.md", "Stop\n");
            shell.send("wait $!; reader=$?");
            assert_eq!(shell.says("echo $reader"), "0", "an open failed, or the salary showed");
            let recorded = BTreeSet::from_iter(
                scratch.ledger().into_iter().map(|it| it["shared"].as_str().unwrap().to_owned()),
            );
            let read = (0..200).map(|turn| format!("turn/{turn}")).chain(["coffee".into()]);
            assert_eq!(recorded, read.collect());
        });
    });
}

#[test]
fn after_a_plain_umount_the_daemon_is_listed_and_unmount_still_cuts_the_container_off() {
    // A host for each: where mounts do not propagate, rootless Podman sees only the first one.
    for how in [VIEW, "--all"] {
        with_each_engine(|host| {
            let mount = host.scratch.mount_at(VIEW, &["--for", PEDRO]);
            let mut shell = host.container(&[(VIEW, "/view")]);
            run(host.scratch.program("fusermount3").arg("-u").arg(&mount.path)).succeeds();
            assert_eq!(shell.says("cat /view/self/coffee.md"), "Flat white");
            let listed = host.scratch.status_of(&mount.path);
            assert_eq!(listed["pid"], mount.pid.as_raw_pid());
            assert_eq!(listed["attached"], false);

            host.scratch.doss(&["unmount", how]).succeeds();
            has_nothing(&mut shell);
            assert_eq!(host.scratch.doss(&["mounts", "--json"]).json(), serde_json::json!([]));
        });
    }
}

#[test]
fn a_bind_of_one_requesters_folder_shows_no_other_and_works_again_when_they_are_back() {
    with_each_engine(|host| {
        let members = |friends: &str| {
            let rules = "can-see: {friends: {coffee: full}, work: {salary: full}}";
            format!("groups: {{friends: [{friends}], work: [kordi:boss]}}\n{rules}\n")
        };
        host.scratch.write("policy.yaml", members("'matrix:@p:example.org'"));
        let _mount = host.scratch.mount_at("views/all", &["--all"]);
        let mut shell = host.container(&[("views/all/matrix/@p%3Aexample.org", "/view")]);
        let everything = "find /view /view/../view -name '*.md' -path '*/self/*' -exec cat {} +";
        assert_eq!(shell.says(everything), "Flat white\nFlat white");
        shell.cannot("ls /view/../../kordi", "No such file");

        let inodes = "find /view -exec stat -c '%n %i %h' {} +";
        let before = shell.says(inodes);
        host.scratch.write("self/salary.md", "More\n");
        let boss = host.scratch.path("views/all/kordi/boss/self/salary.md");
        assert_eq!(fs::read_to_string(boss).unwrap(), "More\n");
        assert_eq!(shell.says(inodes), before);

        host.scratch.write("policy.yaml", members(""));
        assert!(shell.ask("cat /view/self/coffee.md").is_err());
        assert!(!host.scratch.path("views/all/matrix/@p%3Aexample.org/self/coffee.md").exists());
        host.scratch.write("policy.yaml", members("'matrix:@p:example.org'"));
        assert_eq!(shell.says(everything), "Flat white\nFlat white");
    });
}

#[test]
fn a_container_with_another_uid_gets_in_only_with_allow_other() {
    // Another uid takes root, or ids and a fuse.conf that only root can set up.
    if !is_root() {
        return say_skipped("root");
    }
    as_tester(|| {
        with_engine(Engine::Podman, |host| {
            let mut shell =
                Shell::start(&mut host.command(&[("views/pedro", "/doss")], &["--user=1234"]));
            let private = host.scratch.mount_at(VIEW, &["--for", PEDRO]);
            shell.cannot(COFFEE, "Permission denied");
            drop(private);
            let open = host.scratch.mount_at(VIEW, &["--for", PEDRO, "--allow-other"]);
            assert_eq!(shell.says(&format!("id -u; {COFFEE}")), "1234\nFlat white");
            assert!(!open.started.stderr.contains("any local user"), "{:?}", open.started);
        });
    });
}

#[test]
fn the_bubblewrap_recipe_works_as_it_is_printed() {
    as_user(|| {
        require!(has_fuse() && has_bubblewrap(), "FUSE, bubblewrap and user namespaces");
        let page = include_str!("../../docs/containers.md");
        let block = |start: &str| {
            let blocks = page.split("```sh\n").filter(|block| block.starts_with(start));
            blocks.filter_map(|block| block.split("```").next()).collect::<String>()
        };
        let scratch = vault();
        let script = format!(
            "doss() {{ \"$0\" \"$@\"; }}; trap 'doss unmount --all' EXIT\n{}{}",
            block("install -d"),
            block("bwrap")
        );
        let ran = run(scratch.program("sh").args(["-ec", &script, env!("CARGO_BIN_EXE_doss")]));
        ran.succeeds().says("Flat white");
    });
}

#[test]
fn allow_other_names_user_allow_other_when_fuse_conf_lacks_it() {
    as_user(|| {
        require!(has_fuse(), "FUSE");
        let conf = fs::read_to_string("/etc/fuse.conf").unwrap_or_default();
        require!(conf.lines().all(|line| line.trim() != "user_allow_other"), "a stock fuse.conf");
        let scratch = vault();
        scratch
            .doss(&["mount", "--for", PEDRO, "--allow-other", "mnt"])
            .fails_with("user_allow_other");
        assert_eq!(scratch.mount(&[]).read("self/coffee.md").unwrap(), "Flat white\n");
    });
}

#[test]
fn the_units_command_reports_readiness_restarts_after_a_kill_and_exits_0_on_unmount() {
    as_user(|| {
        require!(has_fuse(), "FUSE");
        let scratch = vault();
        let unit = include_str!("../../packaging/doss-mount@.service");
        let setting = |name: &str| {
            let value = unit.lines().find_map(|line| line.strip_prefix(name)).unwrap();
            value.replace("%h", "home").replace("%t", "run").replace("%i", "pedro")
        };
        fs::create_dir_all(scratch.home.join(".cargo/bin")).unwrap();
        symlink(env!("CARGO_BIN_EXE_doss"), scratch.home.join(".cargo/bin/doss")).unwrap();
        let manager = UnixDatagram::bind(scratch.path("notify")).unwrap();
        manager.set_read_timeout(Some(DEADLINE)).unwrap();
        let start = || {
            let mut command = scratch.program("sh");
            command.args(["-c", &format!("exec {}", setting("ExecStart="))]).stdout(Stdio::null());
            command
                .env("PATH", setting("Environment=PATH="))
                .env("DOSS_FLAGS", "--for kordi:pedro");
            command.stderr(Stdio::null());
            let service = command.env("NOTIFY_SOCKET", scratch.path("notify")).spawn().unwrap();
            let mut message = [0; 64];
            let length = manager.recv(&mut message).unwrap();
            assert_eq!(message[..length].trim_ascii(), b"READY=1");
            (service, fs::read_to_string(scratch.path("run/doss/pedro/view/self/coffee.md")).ok())
        };
        let (mut service, first) = start();
        service.kill().unwrap();
        service.wait().unwrap();
        let (mut service, second) = start();
        scratch.doss(&["unmount", "--all"]).succeeds();
        assert!(service.wait().unwrap().success());
        assert_eq!([first.unwrap(), second.unwrap()], ["Flat white\n"; 2]);
    });
}
