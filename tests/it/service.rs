//! `doss mount --service`, under a real systemd user manager.

use std::fs::{self, File};
use std::os::unix::fs::{chown, symlink};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};

use crate::machine::{NOBODY, as_tester, as_user, is_root, tmpfs};
use crate::support::mount::{has_fuse, is_mounted, mount_table};
use crate::support::{DEADLINE, PEDRO, Ran, Scratch, eventually, files_in, run, say_skipped};

const SYSTEMD: &str = "/lib/systemd/systemd";
const UNIT: &str = "doss-mount-pedro.service";
const COFFEE: &str = "Flat white\n";

fn vault() -> Scratch {
    let scratch = Scratch::with_rules(&["coffee: full"]);
    scratch.write("self/coffee.md", COFFEE);
    scratch
}

/// A control group for one manager. Whatever still runs in it ends with it.
struct Cgroup(PathBuf);

impl Cgroup {
    fn delegate() -> Option<Self> {
        let table = mount_table();
        let root = table.lines().find(|line| line.contains(" - cgroup2 "))?.split(' ').nth(4)?;
        rustix::mount::mount_bind(root, "/sys/fs/cgroup").ok()?;
        let own = fs::read_to_string("/proc/self/cgroup").ok()?;
        let own = own.lines().find_map(|line| line.strip_prefix("0::"))?;
        let path = PathBuf::from(format!("/sys/fs/cgroup{own}/doss-{}", fastrand::u32(..)));
        fs::create_dir(&path).ok()?;
        for name in [".", "cgroup.procs", "cgroup.subtree_control"] {
            chown(path.join(name), Some(NOBODY), None).unwrap();
        }
        Some(Self(path))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::write(self.0.join("cgroup.kill"), "1");
        eventually("the control group is gone", || {
            let mut find = Command::new("find");
            run(find.arg(&self.0).args(["-depth", "-type", "d", "-delete"])).code == Some(0)
        });
    }
}

/// A user who is logged in, with a manager of their own.
struct Login<'c> {
    scratch: Scratch,
    /// Opened by root, who alone may move a process into the group.
    cgroup_procs: &'c File,
    manager: Option<Child>,
}

fn with_systemd(test: impl FnOnce(&mut Login) + Send) {
    if !is_root() {
        return say_skipped("root");
    }
    require!(has_fuse() && Path::new(SYSTEMD).exists(), "FUSE and systemd");
    as_tester(|| {
        let Some(cgroup) = Cgroup::delegate() else { return say_skipped("a writable cgroup2") };
        // Hides the machine's own systemd, if it has one.
        tmpfs("/run".as_ref());
        fs::create_dir_all("/run/systemd/system").unwrap();
        let procs = File::options().write(true).open(cgroup.0.join("cgroup.procs")).unwrap();
        as_user(|| {
            let mut login = Login { scratch: vault(), cgroup_procs: &procs, manager: None };
            fs::create_dir(login.scratch.path("run")).unwrap();
            login.log_in();
            test(&mut login);
        });
    });
}

impl Login<'_> {
    fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = self.scratch.program(program);
        command.env("XDG_RUNTIME_DIR", self.scratch.path("run"));
        command
    }

    fn doss(&self, args: &[&str]) -> Ran {
        run(self.program(env!("CARGO_BIN_EXE_doss")).args(args))
    }

    fn serve(&self, flags: &[&str]) -> Ran {
        self.doss(&[&["mount", "--service", "pedro", "--for", PEDRO, "mnt"], flags].concat())
    }

    fn systemctl(&self, args: &[&str]) -> Ran {
        run(self.program("systemctl").arg("--user").args(args))
    }

    fn property(&self, name: &str) -> String {
        self.systemctl(&["show", "--value", "-p", name, UNIT]).succeeds().stdout.trim().into()
    }

    fn coffee(&self) -> Option<String> {
        fs::read_to_string(self.scratch.path("mnt/self/coffee.md")).ok()
    }

    fn units(&self) -> PathBuf {
        self.scratch.home.join(".config/systemd/user")
    }

    /// Starts the manager anew, and returns once it has started what is enabled.
    fn log_in(&mut self) {
        self.log_out();
        let mut manager = self.program("sh");
        manager.args(["-c", r#"echo 0 && exec "$0" --user --log-target=null >&2"#, SYSTEMD]);
        manager.env_remove("DOSS_HOME").stdout(self.cgroup_procs.try_clone().unwrap());
        self.manager = Some(manager.spawn().unwrap());
        eventually("the manager has started", || {
            matches!(self.systemctl(&["is-system-running"]).stdout.trim(), "running" | "degraded")
        });
    }

    fn log_out(&mut self) {
        if let Some(mut manager) = self.manager.take() {
            kill_process(Pid::from_child(&manager), Signal::TERM).unwrap();
            eventually("the manager has ended", || manager.try_wait().unwrap().is_some());
        }
    }

    fn kill_keeper(&self) {
        let pid = Pid::from_raw(self.property("MainPID").parse().unwrap()).unwrap();
        kill_process(pid, Signal::KILL).unwrap();
        eventually("systemd has noticed", || self.property("MainPID") != pid.to_string());
    }
}

impl Drop for Login<'_> {
    fn drop(&mut self) {
        self.log_out();
    }
}

#[test]
fn a_service_is_back_after_a_kill_and_a_new_manager_until_it_is_removed() {
    with_systemd(|login| {
        login.serve(&[]).succeeds().says("loginctl enable-linger");
        assert_eq!(login.coffee().unwrap(), COFFEE);
        let pid = login.property("MainPID");
        assert_eq!(login.scratch.status_of(&login.scratch.path("mnt"))["pid"].to_string(), pid);
        let again = login.serve(&[]).succeeds().says("serving 1 fact(s)");
        assert!(!again.stdout.contains("replaced"));
        assert_eq!(login.property("MainPID"), pid, "the same command cuts off no bind");

        login.kill_keeper();
        eventually("it is back", || login.coffee().is_some());
        login.log_out();
        assert!(!is_mounted(&login.scratch.path("mnt")));
        login.log_in();
        assert_eq!(login.coffee().unwrap(), COFFEE);

        login.doss(&["unmount", "--service", "pedor"]).fails_with("it has written: pedro");
        login.doss(&["unmount", "--service", "pedro"]).succeeds();
        assert!(!is_mounted(&login.scratch.path("mnt")));
        assert_eq!(login.property("LoadState"), "not-found");
        assert_eq!(files_in(&login.units()), [].into());
    });
}

#[test]
fn new_flags_replace_a_running_service() {
    with_systemd(|login| {
        login.serve(&[]).succeeds();
        login.serve(&["--sync-every", "soon"]).fails_with("not a duration");
        assert_eq!(login.coffee().unwrap(), COFFEE);
        login.serve(&["--with", "kordi:stranger"]).succeeds().says("replaced the service pedro");
        assert!(login.scratch.path("mnt/README.md").exists() && login.coffee().is_none());
        let other = ["mount", "--service", "other", "--all", "mnt"];
        login.doss(&other).fails_with("belongs to the service pedro");
        let typo = ["mount", "--service", "pedro", "--for", "kordi:pedor", "mnt"];
        login.doss(&typo).succeeds().says("kordi:pedor is in no group");
    });
}

#[test]
fn a_restart_keeps_the_service_up_and_warns_if_its_unit_starts_another_binary() {
    with_systemd(|login| {
        login.serve(&[]).succeeds();
        let (pid, new) = (login.property("MainPID"), login.scratch.path("new-doss"));
        assert_eq!(login.doss(&["restart", "mnt"]).succeeds().stderr, "");
        fs::copy(env!("CARGO_BIN_EXE_doss"), &new).unwrap();
        run(login.program(new).args(["restart", "mnt"])).succeeds().says("pedro still starts");
        assert_eq!((login.property("MainPID"), login.coffee().unwrap()), (pid, COFFEE.into()));
    });
}

#[test]
fn what_unmount_ended_stays_off_until_the_next_boot() {
    for is_killed in [false, true] {
        with_systemd(|login| {
            login.serve(&[]).succeeds();
            if is_killed {
                login.kill_keeper();
            }
            login.doss(&["unmount", "mnt"]).succeeds().says("until the next boot");
            assert_ne!(login.property("ActiveState"), "activating");
            login.log_in();
            assert!(!is_mounted(&login.scratch.path("mnt")));

            // After a reboot, the mark is that of another boot.
            let marks = login.scratch.home.join(".local/state/doss/ended").join(UNIT);
            let mark = marks.read_dir().unwrap().next().unwrap().unwrap().path();
            fs::rename(mark, marks.join("0".repeat(32))).unwrap();
            login.log_in();
            assert_eq!(login.coffee().unwrap(), COFFEE);

            login.doss(&["unmount", "--all"]).succeeds();
            login.serve(&[]).succeeds();
            assert_eq!(login.coffee().unwrap(), COFFEE);
        });
    }
}

#[test]
fn no_start_of_a_service_extends_its_ttl() {
    with_systemd(|login| {
        let path = login.scratch.path("mnt");
        login.serve(&["--ttl", "1h"]).succeeds();
        let first = login.scratch.status_of(&path)["expires_at"].clone();
        assert!(first.is_string());
        std::thread::sleep(std::time::Duration::from_secs(1));
        login.log_in();
        assert_eq!(login.scratch.status_of(&path)["expires_at"], first);

        login.serve(&["--ttl", "3s"]).succeeds();
        eventually("it expires", || login.property("ActiveState") == "inactive");
        login.log_in();
        eventually("it is not tried again", || login.property("ActiveState") == "inactive");
        assert_eq!([login.property("Result"), login.property("NRestarts")], ["success", "0"]);
        assert!(!is_mounted(&path));
    });
}

#[test]
fn a_service_takes_paths_as_they_are_and_the_callers_xdg_folders() {
    with_systemd(|login| {
        for (name, odd) in [("plain", "a b %h é"), ("odd", r#"it's "$HOME" ${x} %n \n ; #"#)] {
            let at = |name: &str| login.scratch.path(odd).join(name);
            fs::create_dir(at("")).unwrap();
            fs::copy(env!("CARGO_BIN_EXE_doss"), at("doss")).unwrap();
            symlink(&login.scratch.vault, at("vault")).unwrap();
            let doss = |args: &[&str]| {
                let mut doss = login.program(at("doss"));
                doss.env("XDG_STATE_HOME", at("state")).current_dir(at(""));
                run(doss.env("XDG_CONFIG_HOME", login.scratch.path("config")).args(args))
            };
            doss(&["mount", "--service", name, "--vault", "vault", "--for", PEDRO, "mnt"])
                .succeeds();
            assert_eq!(fs::read_to_string(at("mnt/self/coffee.md")).unwrap(), COFFEE);
            assert_eq!(
                doss(&["mounts", "--json"]).json()[0]["vault"],
                at("vault").to_str().unwrap()
            );

            doss(&["unmount", "mnt"]).succeeds();
            login.systemctl(&["start", &format!("doss-mount-{name}")]).succeeds();
            assert!(!at("mnt/self").exists());
            doss(&["unmount", "--service", name]).succeeds();
            assert_eq!(files_in(&login.units()), [].into());
            assert_eq!(files_in(&login.scratch.path("config")), [].into());
        }
    });
}

#[test]
fn a_unit_that_doss_did_not_write_is_left_alone() {
    with_systemd(|login| {
        let theirs = "[Service]\nExecStart=/bin/true\n";
        for folder in [login.scratch.home.join(".local/share/systemd/user"), login.units()] {
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join(UNIT), theirs).unwrap();
            login.systemctl(&["daemon-reload"]).succeeds();
            login.serve(&[]).fails_with("doss did not write");
            login.doss(&["unmount", "--service", "pedro"]).fails_with("no service `pedro`");
            assert_eq!(files_in(&folder), [(UNIT.into(), theirs.into())].into());
        }
    });
}

#[test]
fn a_service_that_cannot_start_leaves_no_unit() {
    with_systemd(|login| {
        // The stock fuse.conf forbids it, which only the mount itself finds out.
        login.serve(&["--allow-other"]).fails_with("did not start, and is removed");
        assert_eq!(login.property("LoadState"), "not-found");
        login.scratch.write("policy.yaml", "groups: [");
        login.serve(&[]).fails_with("sealed");
        assert_eq!(files_in(&login.units()), [].into());
    });
}

#[test]
fn uninstall_removes_the_vaults_services() {
    with_systemd(|login| {
        login.serve(&[]).succeeds();
        login.doss(&["uninstall", "--yes", "--force"]).succeeds().says("removed the service pedro");
        assert!(!is_mounted(&login.scratch.path("mnt")));
        assert_eq!(files_in(&login.units()), [].into());
    });
}

#[test]
fn uninstall_names_an_enabled_instance_of_the_template() {
    with_systemd(|login| {
        fs::create_dir_all(login.units()).unwrap();
        let template = include_str!("../../packaging/doss-mount@.service");
        fs::write(login.units().join("doss-mount@.service"), template).unwrap();
        login.systemctl(&["enable", "doss-mount@pedro"]).succeeds();
        let ran = login.doss(&["uninstall", "--yes", "--force"]).succeeds();
        ran.says("systemctl --user disable --now doss-mount@pedro.service");
    });
}

#[test]
fn without_systemd_a_service_is_refused_and_nothing_is_left() {
    let scratch = vault();
    let before = files_in(&scratch.home);
    let mount = |name| scratch.command(&["mount", "--service", name, "--for", PEDRO, "mnt"]);
    run(mount("pedro").env("XDG_RUNTIME_DIR", &scratch.home)).fails_with("needs systemd");
    run(mount("pedro").env("PATH", &scratch.home)).fails_with("needs systemd");
    run(&mut mount("../pedro")).fails_with("cannot name a service");
    assert_eq!(files_in(&scratch.home), before);
    assert!(!scratch.path("mnt").exists() && !scratch.home.join(".config").exists());
}

#[test]
fn until_takes_a_time_and_one_that_has_passed_is_no_failure_for_a_service_manager() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = |until| scratch.command(&["mount", "--for", PEDRO, "--until", until, "mnt"]);
    run(&mut mount("8h")).fails_with("not a day or a time");
    run(&mut mount("2020-01-01")).fails_with("has already passed");
    run(mount("2999-01-01").args(["--ttl", "1h"])).fails_with("exclude each other");

    let manager = UnixDatagram::bind(scratch.path("notify")).unwrap();
    manager.set_read_timeout(Some(DEADLINE)).unwrap();
    run(mount("2020-01-01").arg("--foreground").env("NOTIFY_SOCKET", scratch.path("notify")))
        .succeeds()
        .says("nothing is mounted");
    let mut message = [0; 64];
    let length = manager.recv(&mut message).unwrap();
    assert_eq!(message[..length].trim_ascii(), b"READY=1");
    assert!(!scratch.path("mnt").exists());

    let mounted = scratch.mount(&["--until", "2999-01-01 09:00"]);
    assert_eq!(scratch.status_of(&mounted.path)["expires_at"], "2999-01-01T09:00:00Z");
}
