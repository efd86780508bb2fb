//! `doss run` typed into an interactive shell.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::sync::mpsc::{self, Receiver};

use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, Winsize};

use super::owner;
use crate::machine::as_user;
use crate::support::{DEADLINE, PEDRO, Scratch, eventually};

/// The owner's terminal, with `sh -i` on it. `$RUN` starts a sandbox.
struct Terminal {
    master: File,
    shell: Child,
    output: Receiver<String>,
    unread: String,
}

impl Terminal {
    fn open(scratch: &Scratch) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = File::from(pty::openpt(flags).unwrap());
        pty::unlockpt(&master).unwrap();
        let end = || pty::ioctl_tiocgptpeer(&master, flags).unwrap();
        let mut command = scratch.program("setsid");
        // Tests that were started in the background have Ctrl-C ignored.
        command.args(["--ctty", "env", "--default-signal", "sh", "-i"]);
        command.stdin(end()).stdout(end()).stderr(end());
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_doss"), scratch.path("doss")).unwrap();
        command.env("PS1", "owner> ").env("RUN", format!("./doss run --for {PEDRO} --"));
        let shell = command.spawn().unwrap();
        let (sender, output) = mpsc::channel();
        let mut screen = master.try_clone().unwrap();
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = screen.read(&mut bytes) {
                let _ = sender.send(String::from_utf8_lossy(&bytes[..count]).into_owned());
            }
        });
        let mut terminal = Self { master, shell, output, unread: String::new() };
        terminal.resize(24, 80);
        terminal.shows("owner> ");
        terminal
    }

    fn types(&mut self, keys: &str) -> &mut Self {
        self.master.write_all(keys.as_bytes()).unwrap();
        self
    }

    #[track_caller]
    fn shows(&mut self, text: &str) -> &mut Self {
        while !self.unread.contains(text) {
            match self.output.recv_timeout(DEADLINE) {
                Ok(more) => self.unread += &more,
                Err(_) => panic!("no {text:?} in {:?}", self.unread),
            }
        }
        self.unread = self.unread.split_once(text).unwrap().1.to_owned();
        self
    }

    fn resize(&self, ws_row: u16, ws_col: u16) {
        let size = Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 };
        termios::tcsetwinsize(&self.master, size).unwrap();
    }

    fn modes(&self) -> String {
        format!("{:?}", termios::tcgetattr(&self.master).unwrap())
    }
}

impl Drop for Terminal {
    /// The death of its first process hangs up the terminal's job.
    fn drop(&mut self) {
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}

#[test]
fn a_shell_inside_has_keys_job_control_and_the_window_size() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&[]);
        let mut terminal = Terminal::open(&scratch);
        let modes = terminal.modes();
        terminal.types("$RUN env PS1=in'side> ' sh -i\n").shows("inside> ");
        terminal.types("stty size </dev/tty; tty\r").shows("24 80\r\n/dev/").shows("inside> ");

        // The loop starts no program: a shell cannot stop while its child is between fork and exec.
        terminal.types(
            "sh -c 'trap \"stty size; echo $((2+2))up\" WINCH; echo $((1+1))up; while :; do :; done'\r",
        );
        terminal.shows("2up").resize(50, 132);
        terminal.shows("50 132").shows("4up").types("\x1a").shows("Stopped").shows("inside> ");
        terminal.types("kill -9 %1; sh -c 'echo $((1+2))up; exec sleep 600'\r").shows("3up");
        terminal.types("\x03").shows("inside> ");

        terminal.types("stty raw -echo; exit 9\r").shows("owner> ");
        terminal.types("echo code=$?\n").shows("code=9");
        assert_eq!(terminal.modes(), modes);
    });
}

#[test]
fn ctrl_z_suspends_the_whole_sandbox_and_fg_resumes_it() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&["~/work: full"]);
        let beats = scratch.put("work/beats", "");
        let count = || beats.metadata().unwrap().len();
        let mut terminal = Terminal::open(&scratch);
        let modes = terminal.modes();
        let beat = "while sleep 0.02; do echo >> ~/work/beats; done";
        terminal.types(&format!("$RUN sh -c 'setsid sh -c \"{beat}\" & exec sed s/^/got-/'\n"));
        eventually("it beats", || count() > 0);
        terminal.types("a\r").shows("got-a").types("\x1a").shows("owner> ");
        assert_eq!(terminal.modes(), modes);
        eventually("it is still", || {
            let before = count();
            std::thread::sleep(std::time::Duration::from_millis(300));
            count() == before
        });
        let before = count();
        terminal.types("fg\n");
        eventually("it beats again", || count() > before);
        terminal.types("b\r").shows("got-b").types("\x03").shows("owner> ");
        terminal.types("echo code=$?\n").shows("code=130");
    });
}

#[test]
fn in_a_pipeline_lines_the_end_of_input_and_ctrl_c_reach_the_command() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&[]);
        let mut terminal = Terminal::open(&scratch);
        terminal.types("$RUN sh -c 'echo up >&2; wc -l' | sed s/^/lines=/\n").shows("up\r\n");
        terminal.types("a\nb\n\x04").shows("lines=2").shows("owner> ");
        terminal.types("$RUN sh -c 'echo up >&2; exec sleep 600' >/dev/null\n").shows("up\r\n");
        terminal.types("\x03").shows("owner> ").types("echo code=$?\n").shows("code=130");
    });
}

#[test]
fn a_command_in_the_background_gets_none_of_the_owners_typing() {
    as_user(|| {
        require_sandbox!();
        let scratch = owner(&["~/work: full"]);
        let heard = scratch.put("work/heard", "");
        let mut terminal = Terminal::open(&scratch);
        terminal.types("$RUN sh -c 'echo $((1+1))up; exec cat </dev/tty >~/work/heard' &\n");
        terminal.shows("2up").types("echo $((2+2))typed\n").shows("4typed");
        let modes = terminal.modes();
        terminal.types("fg\n");
        eventually("doss has the terminal", || terminal.modes() != modes);
        terminal.types("for you\r\x04").shows("for you").shows("owner> ");
        assert_eq!(std::fs::read_to_string(heard).unwrap(), "for you\n");
    });
}
