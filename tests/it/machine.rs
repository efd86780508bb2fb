//! A machine as a user would have it, and a shell to talk to in a sandbox or container.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use rustix::fs::{CWD, FileType, Mode};
use rustix::mount::{self, MountFlags, MountPropagationFlags as Propagation, UnmountFlags};
use rustix::process::{Gid, Pid, Signal, Uid};
use rustix::thread::UnshareFlags;

use crate::support::mount::mount_table;
use crate::support::{DEADLINE, Ran};

pub const NOBODY: u32 = 65534;

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Runs `test` as whoever runs the tests. Root gets mounts of its own, shared as under systemd.
pub fn as_tester(test: impl FnOnce() + Send) {
    let name = std::thread::current().name().unwrap_or_default().to_owned();
    std::thread::scope(|scope| {
        let body = || {
            require!(!is_root() || own_mounts().is_ok(), "mount namespaces");
            test();
        };
        std::thread::Builder::new().name(name).spawn_scoped(scope, body).unwrap().join().unwrap();
    });
}

/// Runs `test` without privilege. Root becomes `nobody`, with a stock `/dev/fuse` and `fuse.conf`.
/// Linux keeps mounts and users by thread, so the host and the other tests see none of this.
pub fn as_user(test: impl FnOnce() + Send) {
    as_tester(|| {
        if is_root() {
            require!(stock_fuse().is_ok(), "FUSE");
            open_the_way_to(env!("CARGO_BIN_EXE_doss").as_ref());
            let (uid, gid) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
            rustix::thread::set_thread_groups(&[]).unwrap();
            rustix::thread::set_thread_res_gid(gid, gid, gid).unwrap();
            rustix::thread::set_thread_res_uid(uid, uid, uid).unwrap();
        }
        test();
    });
}

/// Runs `test` without privilege, and again as root if the tests are root's.
pub fn as_each_owner(test: impl Fn() + Sync) {
    as_user(&test);
    if is_root() {
        as_tester(&test);
    }
}

fn own_mounts() -> rustix::io::Result<()> {
    #[allow(deprecated, reason = "it is unsound only with FILES")]
    rustix::thread::unshare(UnshareFlags::NEWNS)?;
    mount::mount_change("/", Propagation::PRIVATE | Propagation::REC)?;
    // These copies of other tests' mounts would keep their daemons alive.
    for line in mount_table().lines().filter(|line| line.contains("/doss-test-")) {
        let _ = mount::unmount(line.split(' ').nth(4).unwrap(), UnmountFlags::DETACH);
    }
    mount::mount_change("/", Propagation::SHARED | Propagation::REC)
}

pub fn tmpfs(at: &Path) {
    mount::mount("tmpfs", at, "tmpfs", MountFlags::empty(), c"mode=755").unwrap();
}

pub fn stock_fuse() -> rustix::io::Result<()> {
    let folder = tempfile::tempdir().unwrap();
    tmpfs(folder.path());
    let (node, conf) = (folder.path().join("fuse"), folder.path().join("fuse.conf"));
    let put_in_place = || {
        let device = rustix::fs::makedev(10, 229);
        rustix::fs::mknodat(CWD, &node, FileType::CharacterDevice, Mode::empty(), device)?;
        fs::set_permissions(&node, fs::Permissions::from_mode(0o666)).unwrap();
        fs::write(&conf, "#user_allow_other\n").unwrap();
        mount::mount_bind(&node, "/dev/fuse")?;
        mount::mount_bind(&conf, "/etc/fuse.conf")
    };
    put_in_place().and(mount::unmount(folder.path(), UnmountFlags::DETACH))
}

/// The build may lie in root's home.
pub fn open_the_way_to(program: &Path) {
    let is_shut = |folder: &&Path| folder.metadata().unwrap().permissions().mode() & 1 == 0;
    let Some(shut) = program.ancestors().filter(is_shut).last() else { return };
    let copy = mount::OpenTreeFlags::OPEN_TREE_CLONE | mount::OpenTreeFlags::OPEN_TREE_CLOEXEC;
    let copy = mount::open_tree(CWD, program, copy).unwrap();
    tmpfs(shut);
    fs::create_dir_all(program.parent().unwrap()).unwrap();
    fs::write(program, "").unwrap();
    let by_handle = mount::MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH;
    mount::move_mount(copy, "", CWD, program, by_handle).unwrap();
}

/// A running `sh` that reads commands from its standard input.
pub struct Shell {
    child: Child,
    lines: Receiver<String>,
    stderr: tempfile::NamedTempFile,
}

impl Shell {
    /// Returns once the shell answers.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let stderr = tempfile::NamedTempFile::new().unwrap();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.reopen().unwrap());
        let mut child = command.spawn().unwrap();
        let (sender, lines) = mpsc::channel();
        let output = BufReader::new(child.stdout.take().unwrap());
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let mut shell = Self { child, lines, stderr };
        shell.says("true");
        shell
    }

    /// What the script printed, on both streams: `Ok` if it succeeded.
    #[track_caller]
    pub fn ask(&mut self, script: &str) -> Result<String, String> {
        self.send(&format!("({script}\n) </dev/null 2>&1; printf '\\nstatus=%s\\n' $?"));
        let mut output = Vec::new();
        loop {
            let line = self.next_line();
            match line.strip_prefix("status=") {
                Some("0") => return Ok(output.join("\n").trim().to_owned()),
                Some(_) => return Err(output.join("\n").trim().to_owned()),
                None => output.push(line),
            }
        }
    }

    #[track_caller]
    pub fn says(&mut self, script: &str) -> String {
        match self.ask(script) {
            Ok(output) => output,
            Err(output) => panic!("`{script}` failed: {output}"),
        }
    }

    /// The script must fail, saying `why`.
    #[track_caller]
    pub fn cannot(&mut self, script: &str, why: &str) {
        let answer = self.ask(script);
        assert!(answer.as_ref().is_err_and(|said| said.contains(why)), "`{script}`: {answer:?}");
    }

    pub fn send(&mut self, line: &str) {
        let _ = writeln!(self.child.stdin.as_ref().unwrap(), "{line}");
    }

    #[track_caller]
    pub fn next_line(&mut self) -> String {
        match self.lines.recv_timeout(DEADLINE) {
            Ok(line) => line,
            Err(error) => panic!("the shell is silent ({error}): {}", self.stderr()),
        }
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.stderr.path()).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for an end that comes by itself.
    #[track_caller]
    pub fn ends(&mut self) -> Ran {
        assert!(self.has_ended_in_time(), "still running: {}", self.stderr());
        let code = self.child.try_wait().unwrap().unwrap().code();
        Ran { code, stdout: String::new(), stderr: self.stderr() }
    }

    fn has_ended_in_time(&mut self) -> bool {
        let started = Instant::now();
        while self.child.try_wait().unwrap().is_none() && started.elapsed() < DEADLINE {
            std::thread::sleep(Duration::from_millis(5));
        }
        self.child.try_wait().unwrap().is_some()
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        if !self.has_ended_in_time() {
            let _ = self.child.kill();
        }
    }
}
