//! The ways out that are not paths: system calls, the network, processes, descriptors and privilege.

use std::fs::File;
use std::net::TcpListener;
use std::path::Path;

use super::{PRIVATE, PYTHON, owner};
use crate::machine::{Shell, as_each_owner, as_user};
use crate::support::{PEDRO, run};

/// A script that prints `ok` if the Python statements succeed, or else the name of their error.
pub fn attempt(statements: &str) -> String {
    format!(
        "{PYTHON} -c '
import ctypes, errno, mmap, os
from socket import *
def call(*words):
    if ctypes.CDLL(None, use_errno=True).syscall(*map(ctypes.c_long, words)) < 0:
        raise OSError(ctypes.get_errno(), \"\")
try: {statements}; print(\"ok\")
except OSError as error: print(errno.errorcode[error.errno])'"
    )
}

#[test]
fn calls_that_would_get_round_the_filter_or_the_mounts_are_refused() {
    as_each_owner(|| {
        require_sandbox!();
        require!(Path::new(PYTHON).exists(), "python3");
        let scratch = owner(&[]);
        let mut shell = scratch.sandbox(&[]);
        let new_user = libc::CLONE_NEWUSER;
        for (call, arguments, error) in [
            (libc::SYS_io_uring_setup, "1, 0".to_owned(), "ENOSYS"),
            (libc::SYS_keyctl, "0, -1, 0".to_owned(), "ENOSYS"),
            (libc::SYS_add_key, "0, 0, 0, 0, 0".to_owned(), "ENOSYS"),
            (libc::SYS_clone3, "0, 0".to_owned(), "ENOSYS"),
            (libc::SYS_unshare, new_user.to_string(), "EPERM"),
            (libc::SYS_clone, format!("{new_user}, 0, 0, 0, 0"), "EPERM"),
            (libc::SYS_socket, format!("{}, 1, 0", libc::AF_VSOCK), "EPERM"),
            // Any other request would fail on this descriptor with ENOTTY.
            (libc::SYS_ioctl, format!("0, {}, 0", libc::TIOCSTI), "EPERM"),
            (libc::SYS_ioctl, format!("0, 1 << 32 | {}, 0", libc::TIOCSTI), "EPERM"),
            (libc::SYS_ioctl, format!("0, {}, 0", libc::TIOCLINUX), "EPERM"),
            (libc::SYS_getpid | 0x4000_0000, "0".to_owned(), "EPERM"),
        ] {
            let statement = format!("call({call}, {arguments})");
            assert_eq!(shell.says(&attempt(&statement)), error, "{statement}");
        }
        assert!(shell.ask("cat /proc/keys").is_err());

        // `mov eax, 20; int 0x80; ret`: getpid, as a 32-bit program asks for it.
        let old_call = attempt(
            "m = mmap.mmap(-1, 8, prot=7); m.write(bytes.fromhex(\"b814000000cd80c3\")); \
             ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(m)))()",
        );
        let works_outside = || run(scratch.program("sh").args(["-c", &old_call])).stdout == "ok\n";
        if cfg!(target_arch = "x86_64") && works_outside() {
            scratch.run_script(&[], &old_call).exits(128 + libc::SIGSYS);
        }
    });
}

#[test]
fn the_hosts_loopback_is_reached_only_with_network_and_the_owner_is_told() {
    as_user(|| {
        require_sandbox!();
        require!(Path::new(PYTHON).exists(), "python3");
        let scratch = owner(&[]);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let connect = attempt(&format!("create_connection((\"127.0.0.1\", {port}))"));
        assert_eq!(scratch.run_script(&[], &connect).succeeds().stdout, "ECONNREFUSED\n");
        let ran = scratch.run_script(&["--network"], &connect).succeeds().says("loopback");
        assert_eq!(ran.stdout, "ok\n");
    });
}

#[test]
fn only_the_variables_that_are_passed_are_inside_even_by_way_of_proc() {
    as_each_owner(|| {
        require_sandbox!();
        let scratch = owner(&[]);
        let flags = ["--env", "KEY", "--env", "MODE=a=b", "--env", "UNSET"];
        let mut command = scratch.sandboxed(&flags, &["sh"]);
        let mut shell = Shell::start(command.env("KEY", "two\nlines").env("TOKEN", PRIVATE));
        assert_eq!(shell.says("echo \"$KEY $MODE\""), "two\nlines a=b");
        assert!(shell.stderr().contains("UNSET is not set"));
        let seen = shell.says("cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | tr '\\0' ' '");
        assert!(seen.contains("MODE=a=b"), "{seen}");
        assert!(![PRIVATE, ".doss", "--for"].iter().any(|text| seen.contains(text)), "{seen}");
        shell.cannot("ls /proc/1/fd/0/", "denied");
        scratch.run_script(&["--env", "=x"], "true").fails_with("--env");
    });
}

#[test]
fn no_descriptor_of_the_owners_is_inherited() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&[]);
        let script =
            format!("exec \"$0\" run --for {PEDRO} sh 3<$DOSS_HOME 9<$DOSS_HOME/policy.yaml");
        let mut command = scratch.program("sh");
        let mut shell = Shell::start(command.args(["-c", &script, env!("CARGO_BIN_EXE_doss")]));
        assert_eq!(shell.says("ls /proc/$$/fd"), "0\n1\n2");
        let folder = File::open(&scratch.vault).unwrap();
        run(scratch.sandboxed(&[], &["true"]).stdin(folder)).fails_with("is a folder");
    });
}

#[test]
fn the_command_has_no_capability_and_cannot_undo_a_mount() {
    as_each_owner(|| {
        require_sandbox!();
        let scratch = owner(&["~/: read"]);
        let mut shell = scratch.sandbox(&[]);
        let held = shell.says("grep -E '^Cap(Eff|Prm|Amb)' /proc/self/status | cut -f2 | uniq");
        assert_eq!(held, "0000000000000000");
        for script in ["umount ~/.doss", "mount -o remount,rw,bind ~", "echo >> /dev/doss-init"] {
            assert!(shell.ask(script).is_err(), "{script}");
        }
        assert_eq!(shell.says("ls -A ~/.doss"), "");
    });
}
