//! Arguments, exit codes, signals, and what is left afterwards.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};

use rustix::process::Signal;

use super::owner;
use crate::machine::{Shell, as_each_owner, as_user};
use crate::support::mount::mount_table;
use crate::support::{PEDRO, eventually, run};

/// How many processes have this word in their command line.
fn running(word: &str) -> usize {
    let lines = fs::read_dir("/proc").unwrap().flatten();
    let lines = lines.filter_map(|process| fs::read(process.path().join("cmdline")).ok());
    lines.filter(|line| String::from_utf8_lossy(line).contains(word)).count()
}

#[test]
fn arguments_streams_and_exit_codes_pass_through() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&[]);
        let words = ["printf", "[%s]", "", "--help", "-for", "a b\n", "--", "$HOME"];
        let ran = run(&mut scratch.sandboxed(&[], &words)).succeeds();
        assert_eq!(ran.stdout, "[][--help][-for][a b\n][--][$HOME]");
        assert_eq!(scratch.doss(&["run", "-for", PEDRO, "echo", "-n", "x"]).succeeds().stdout, "x");

        let (input, mut feed) = std::io::pipe().unwrap();
        feed.write_all(b"in\n").unwrap();
        drop(feed);
        let mut command = scratch.sandboxed(&[], &["sh", "-c", "cat; echo err >&2; exit 42"]);
        let ran = run(command.stdin(input)).exits(42);
        assert_eq!([ran.stdout, ran.stderr], ["in\n", "err\n"]);

        scratch.run_script(&[], "kill -TERM $$").exits(143);
        assert_eq!(scratch.run_script(&[], "yes | head -n 1").succeeds().stderr, "");
        run(&mut scratch.sandboxed(&[], &["no-such-agent"])).exits(127).says("--ro-bind");
        run(&mut scratch.sandboxed(&[], &["/doss/README.md"])).exits(126);
        scratch.doss(&["run", "--for", PEDRO]).fails_with("no command");
        scratch.doss(&["run", "--", "true"]).fails_with("--for is missing");
    });
}

#[test]
fn a_command_that_ends_at_once_is_not_taken_for_a_failed_sandbox() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&[]);
        // As on a busy machine, bwrap is well ahead when doss next runs.
        let late = "#!/bin/sh\nkill -STOP $PPID; (sleep 0.5; kill -CONT $PPID) &\n\
                    PATH=${PATH#*:} exec bwrap \"$@\"";
        let bwrap = scratch.put("bin/bwrap", late);
        fs::set_permissions(&bwrap, fs::Permissions::from_mode(0o755)).unwrap();
        let path = format!("{}/bin:{}", scratch.home.display(), std::env::var("PATH").unwrap());
        run(scratch.sandboxed(&[], &["true"]).env("PATH", path)).succeeds();
    });
}

#[test]
fn signals_to_doss_reach_the_command_unless_they_were_ignored() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&[]);
        let doss = [env!("CARGO_BIN_EXE_doss"), "run", "--for", PEDRO, "sh"];
        let mut shell = Shell::start(scratch.program("env").arg("--default-signal").args(doss));
        shell.send("for s in HUP INT USR1 WINCH; do trap \"echo $s\" $s; done; trap 'exit 7' TERM");
        shell.send("echo set; while :; do sleep 0.05; done");
        assert_eq!(shell.next_line(), "set");
        let signals = [Signal::HUP, Signal::INT, Signal::USR1, Signal::WINCH];
        for (signal, name) in signals.into_iter().zip(["HUP", "INT", "USR1", "WINCH"]) {
            shell.signal(signal);
            assert_eq!(shell.next_line(), name);
        }
        shell.signal(Signal::TERM);
        shell.ends().exits(7);

        let mut shell = Shell::start(scratch.program("nohup").args(doss));
        shell.signal(Signal::HUP);
        shell.says("kill -HUP $$; sleep 0.2");
    });
}

#[test]
fn nothing_is_left_mounted_or_running_after_an_exit_or_a_kill() {
    as_each_owner(|| {
        require_sandbox!();
        for is_killed in [false, true] {
            let scratch = owner(&["~/: full"]);
            let mark = scratch.path("mark").into_os_string().into_string().unwrap();
            let mut shell = Shell::start(&mut scratch.sandboxed(&[], &["sh", "-s", &mark]));
            shell.says("setsid sh -c 'trap \"\" HUP TERM; cd /doss; sleep 600; :' $1 >/dev/null &");
            shell.says("cat /doss/self/coffee.md");
            assert!(running(&mark) >= 5, "doss, bwrap, the first process and two shells");
            assert!(!mount_table().contains(scratch.home.to_str().unwrap()));
            if is_killed {
                shell.signal(Signal::KILL);
                eventually("the sandbox is gone", || running(&mark) == 0);
            } else {
                shell.send("exit");
                shell.ends().succeeds();
                assert_eq!(running(&mark), 0);
            }
            assert!(!mount_table().contains(scratch.home.to_str().unwrap()));
            assert_eq!(scratch.ledger().len(), 1);
        }
    });
}

#[test]
fn a_command_that_stops_itself_does_not_stop_doss() {
    as_user(|| {
        require_sandbox!();
        let script = "kill -STOP 0; kill -KILL 1; kill -TSTP $$; echo on";
        assert_eq!(owner(&[]).run_script(&[], script).succeeds().stdout, "on\n");
    });
}

#[test]
fn without_a_sandbox_the_cause_is_named_and_the_command_never_runs() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&[]);
        let (bin, mark) = (scratch.path("bin"), scratch.path("ran"));
        let touch = ["/bin/touch", mark.to_str().unwrap()];
        fs::create_dir(&bin).unwrap();
        run(scratch.sandboxed(&[], &touch).env("PATH", &bin)).fails_with("install bubblewrap");
        symlink("/bin/false", bin.join("bwrap")).unwrap();
        run(scratch.sandboxed(&[], &touch).env("PATH", &bin)).fails_with("bwrap ended");

        // The limit is that of a user namespace made here for the purpose, not the host's.
        let script = "echo 0 > /proc/sys/user/max_user_namespaces && exec \"$@\"";
        let mut limited = scratch.program("unshare");
        limited.args(["-Ur", "sh", "-c", script, "sh", env!("CARGO_BIN_EXE_doss")]);
        run(limited.args(["run", "--for", PEDRO]).args(touch))
            .fails_with("user namespaces are off");
        assert!(!mark.exists());
    });
}

#[test]
fn apparmor_is_named_when_it_restricts_user_namespaces() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&[]);
        // Stand-ins for the kernel's setting and for what bwrap says under it.
        let script = format!(
            r#"mkdir bin; mount -t tmpfs x /proc/sys/kernel
            echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns
            echo 'echo bwrap: setting up uid map: Permission denied >&2; exit 1' > said
            echo '#!/bin/sh' | cat - said > bin/bwrap; chmod +x bin/bwrap
            PATH=$PWD/bin exec "$0" run --for {PEDRO} /bin/echo ran"#
        );
        let mut command = scratch.program("unshare");
        let ran = run(command.args(["-Urm", "sh", "-ec", &script, env!("CARGO_BIN_EXE_doss")]));
        assert_eq!(ran.fails_with("AppArmor restricts").stdout, "");
    });
}
