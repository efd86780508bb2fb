//! A terminal of the sandbox's own, relayed to the owner's.
//!
//! A command that held the owner's terminal could type into it, read it from the background, or
//! have it stop doss. On its own terminal it has job control and `/dev/tty`, and harms nobody.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{self, OpenptFlags};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{self, LocalModes, OptionalActions, OutputModes, SpecialCodeIndex, Termios};

const PAUSE: Duration = Duration::from_millis(100);

/// Standard input, output and error.
pub type Streams = [OwnedFd; 3];

pub struct Relay {
    outer: BorrowedFd<'static>,
    master: Arc<File>,
    /// Whether the owner's terminal is put in raw mode. In a pipeline other programs share it, so
    /// it is left as it is.
    is_interactive: bool,
    modes_to_restore: Option<Termios>,
    output: Option<JoinHandle<()>>,
}

/// The command's standard streams: those of doss, with the new terminal in place of the owner's.
pub fn streams() -> Result<(Streams, Option<Relay>)> {
    for stream in [stdin(), stdout(), stderr()] {
        let kind = rustix::fs::FileType::from_raw_mode(rustix::fs::fstat(stream)?.st_mode);
        ensure!(
            !kind.is_dir(),
            "a standard stream is a folder, which would lead out of the sandbox"
        );
    }
    let outer = [stdout(), stderr(), stdin()].into_iter().find(IsTerminal::is_terminal);
    let opened = outer.map(Relay::open).transpose().context("cannot make a terminal")?;
    let (relay, inner) = opened.unzip();
    let pass = |stream: BorrowedFd| match &inner {
        Some(inner) if stream.is_terminal() => inner.try_clone(),
        _ => stream.try_clone_to_owned(),
    };
    Ok(([pass(stdin())?, pass(stdout())?, pass(stderr())?], relay))
}

impl Relay {
    fn open(outer: BorrowedFd<'static>) -> io::Result<(Self, OwnedFd)> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags)?;
        pty::unlockpt(&master)?;
        let inner = pty::ioctl_tiocgptpeer(&master, flags)?;
        let is_interactive = stdin().is_terminal() && stdout().is_terminal();
        // From the background, the modes are those of the shell's line editor.
        let mut modes = match is_in_foreground(outer) {
            true => termios::tcgetattr(outer)?,
            false => termios::tcgetattr(&inner)?,
        };
        if !is_interactive {
            modes.local_modes -= LocalModes::ECHO;
            modes.output_modes -= OutputModes::OPOST;
        }
        termios::tcsetattr(&inner, OptionalActions::Now, &modes)?;
        let master = Arc::new(master.into());
        let relay = Self { outer, master, is_interactive, modes_to_restore: None, output: None };
        relay.resize();
        Ok((relay, inner))
    }

    /// `on_suspend_key` is called before a Ctrl-Z is passed in.
    pub fn start(&mut self, on_suspend_key: impl Fn() + Send + 'static) -> io::Result<()> {
        self.make_raw();
        let (master, mut screen) =
            (self.master.clone(), File::from(self.outer.try_clone_to_owned()?));
        self.output = Some(thread::spawn(move || {
            let _ = io::copy(&mut &*master, &mut screen);
            // With the owner's terminal gone, the command must still not block on its output.
            let _ = io::copy(&mut &*master, &mut io::sink());
        }));
        if stdin().is_terminal() {
            let (master, keys) = (self.master.clone(), File::from(stdin().try_clone_to_owned()?));
            thread::spawn(move || pass_keys(&keys, &master, on_suspend_key));
        }
        Ok(())
    }

    pub fn resize(&self) {
        if let Ok(size) = termios::tcgetwinsize(self.outer) {
            let _ = termios::tcsetwinsize(&*self.master, size);
        }
    }

    /// Makes the owner's terminal raw, as soon as doss is its foreground job.
    pub fn make_raw(&mut self) {
        if self.is_interactive
            && self.modes_to_restore.is_none()
            && is_in_foreground(stdin())
            && let Ok(mut modes) = termios::tcgetattr(stdin())
        {
            self.modes_to_restore = Some(modes.clone());
            modes.make_raw();
            let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &modes);
            self.resize();
        }
    }

    pub fn restore(&mut self) {
        if let Some(modes) = self.modes_to_restore.take() {
            // Unread input is discarded: it may be the terminal's answer to something that was printed.
            let _ = termios::tcsetattr(stdin(), OptionalActions::Flush, &modes);
        }
    }

    /// Shows the last of the output. Everything inside must have ended.
    pub fn finish(mut self) {
        let _ = self.output.take().map(JoinHandle::join);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.restore();
    }
}

/// True also if this is not doss's controlling terminal, where job control does not apply.
fn is_in_foreground(terminal: BorrowedFd) -> bool {
    termios::tcgetpgrp(terminal).map_or(true, |group| group == rustix::process::getpgrp())
}

fn pass_keys(mut keys: &File, mut master: &File, on_suspend_key: impl Fn()) -> io::Result<()> {
    let mut typed = [0; 4096];
    loop {
        let mut waiting = [PollFd::new(&keys, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut waiting, None::<&Timespec>))?;
        let has_hung_up = waiting[0].revents().contains(PollFlags::HUP);
        // Reading from the background would stop doss.
        if !is_in_foreground(stdin()) {
            thread::sleep(PAUSE);
            continue;
        }
        let count = keys.read(&mut typed)?;
        let special = termios::tcgetattr(master)?.special_codes;
        if typed[..count].contains(&special[SpecialCodeIndex::VSUSP]) {
            on_suspend_key();
        }
        match count {
            0 => master.write_all(&[special[SpecialCodeIndex::VEOF]])?,
            _ => master.write_all(&typed[..count])?,
        }
        if has_hung_up {
            return Ok(());
        }
    }
}
