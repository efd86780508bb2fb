//! Starts `bwrap`, with options that version 0.8 already has.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};

use anyhow::{Context, Result, anyhow, bail};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use rustix::thread::{ThreadNameSpaceType, move_into_thread_name_spaces};

use super::environment::Variables;
use super::layout::{Layout, Visibility};
use super::pty::Streams;
use super::stage::Bind;
use super::{init, namespace};
use crate::sys;

pub struct Launch<'a> {
    pub command: &'a [OsString],
    pub environment: &'a Variables,
    pub folder: &'a Path,
    pub shares_network: bool,
    /// Whether it shows any folder of the host besides the system's.
    pub shows_folders: bool,
    pub streams: Streams,
}

/// A handle on a sandbox's init process.
pub struct Sandbox {
    init: OwnedFd,
    socket: UnixStream,
}

/// Returns once the sandbox is set up and waits for [`Sandbox::start_command`]. It is killed if the
/// calling thread ends.
pub fn start(layout: &Layout, binds: &[Bind], launch: Launch) -> Result<(Child, Sandbox)> {
    // In a file, the options and the values of variables stay out of every process listing.
    let mut options = File::from(memfd_create("options", MemfdFlags::CLOEXEC)?);
    options.write_all(&self::options(layout, binds, &launch).0)?;
    options.rewind()?;
    let (mut socket, inner_socket) = UnixStream::pair()?;
    let (info, inner_info) = io::pipe()?;
    let (mut errors, inner_errors) = io::pipe()?;
    let [stdin, stdout, stderr] = launch.streams;
    let passed: [OwnedFd; 4] = [options.into(), inner_info.into(), inner_socket.into(), stderr];
    let numbers = passed.each_ref().map(|descriptor| descriptor.as_raw_fd().to_string());

    let mut bwrap = Command::new("bwrap");
    bwrap.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).current_dir("/");
    bwrap.args(["--args", &numbers[0], "--info-fd", &numbers[1], "--", init::PATH]);
    let exposure = [launch.shows_folders, launch.shares_network].map(|flag| flag.to_string());
    bwrap.args(&numbers[2..]).args(exposure).args(launch.command);
    bwrap.stdin(stdin).stdout(stdout).stderr(inner_errors);
    sys::start_in_new_session(&mut bwrap, passed.into());
    let spawned = bwrap.spawn();
    drop(bwrap);
    let mut child = match spawned {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            bail!("cannot make a sandbox: there is no bwrap on PATH — install bubblewrap")
        }
        spawned => spawned.context("cannot make a sandbox: bwrap does not start")?,
    };

    if socket.read_exact(&mut [0]).is_ok()
        && let Some(init) = init_pidfd(info)
    {
        return Ok((child, Sandbox { init, socket }));
    }
    drop(socket);
    let mut message = String::new();
    let _ = errors.read_to_string(&mut message);
    let status = child.wait()?;
    let is_about_namespaces =
        ["namespace", "uid map", "RTM_NEWADDR"].iter().any(|word| message.contains(word));
    Err(match message.trim() {
        "" => anyhow!("cannot make a sandbox: bwrap ended with {status}"),
        message if is_about_namespaces => namespace::explain_failure(message),
        message => anyhow!("cannot make a sandbox: {message}"),
    })
}

fn init_pidfd(info: impl Read) -> Option<OwnedFd> {
    let mut documents = serde_json::Deserializer::from_reader(info).into_iter();
    let info: serde_json::Value = documents.next()?.ok()?;
    let pid = Pid::from_raw(info["child-pid"].as_i64()?.try_into().ok()?)?;
    pidfd_open(pid, PidfdFlags::empty()).ok()
}

impl Sandbox {
    /// Calls `work` on a thread that has joined the sandbox's network namespace. A socket that it
    /// makes stays in that namespace, whichever thread uses it afterwards.
    pub fn in_network<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let join_and_work = || {
            move_into_thread_name_spaces(self.init.as_fd(), ThreadNameSpaceType::NETWORK)
                .context("cannot join the sandbox's network namespace")?;
            work()
        };
        std::thread::scope(|scope| scope.spawn(join_and_work).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    pub fn start_command(&self) -> Result<()> {
        (&self.socket).write_all(&[init::START]).context("the sandbox ended before its command")
    }

    /// Passes a signal to the command. Never blocks.
    pub fn signal(&self, signal: Signal) {
        let flags = rustix::net::SendFlags::DONTWAIT | rustix::net::SendFlags::NOSIGNAL;
        let _ = rustix::net::send(&self.socket, &[signal.as_raw() as u8], flags);
    }

    /// Kills every process inside. `bwrap` exits when the last is gone.
    pub fn kill(&self) {
        let _ = pidfd_send_signal(&self.init, Signal::KILL);
    }

    /// Yields a byte each time that the command stops.
    pub fn stops(&self) -> io::Result<UnixStream> {
        self.socket.try_clone()
    }
}

#[derive(Default)]
struct Options(Vec<u8>);

impl Options {
    fn add(&mut self, option: &str, values: &[&dyn AsRef<OsStr>]) {
        for word in [option.as_ref()].into_iter().chain(values.iter().map(|value| value.as_ref())) {
            self.0.extend(word.as_bytes().iter().chain(&[0]));
        }
    }
}

fn options(layout: &Layout, binds: &[Bind], launch: &Launch) -> Options {
    let mut options = Options::default();
    // `--unshare-all` only tries for a user namespace.
    for flag in ["--unshare-all", "--unshare-user", "--die-with-parent", "--as-pid-1", "--clearenv"]
    {
        options.add(flag, &[]);
    }
    if launch.shares_network {
        options.add("--share-net", &[]);
    }
    // Without this, root's command keeps root's capabilities, whatever the manual says.
    options.add("--cap-drop", &[&"ALL"]);
    options.add("--dev", &[&"/dev"]);
    options.add("--proc", &[&"/proc"]);
    if Path::new("/proc/keys").exists() {
        options.add("--ro-bind", &[&"/dev/null", &"/proc/keys"]);
    }

    let (own, granted): (Vec<_>, Vec<_>) =
        binds.iter().partition(|bind| !layout.paths.contains_key(&bind.inside));
    for bind in own {
        options.add("--ro-bind", &[&bind.staged, &bind.inside]);
    }
    for (path, visibility) in &layout.paths {
        match granted.iter().find(|bind| bind.inside == *path) {
            Some(bind) if *visibility == Visibility::Writable => {
                options.add("--bind", &[&bind.staged, path])
            }
            Some(bind) => options.add("--ro-bind", &[&bind.staged, path]),
            None if *visibility == Visibility::HiddenFile => {
                options.add("--ro-bind", &[&"/dev/null", path])
            }
            None => options.add("--tmpfs", &[path]),
        }
    }
    for (link, text) in &layout.links {
        options.add("--symlink", &[text, link]);
    }
    // Last, because a hidden folder may have to hold the mount point of a grant inside it.
    for (path, _) in
        layout.paths.iter().filter(|(_, visibility)| **visibility == Visibility::HiddenFolder)
    {
        options.add("--remount-ro", &[path]);
    }
    options.add("--remount-ro", &[&"/"]);

    options.add("--chdir", &[&launch.folder]);
    for (name, value) in launch.environment {
        options.add("--setenv", &[name, value]);
    }
    options
}
