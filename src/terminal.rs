//! Printing. Control characters other than newlines are escaped, and a closed pipe is quiet.
//!
//! Text from users that must stay on its line goes through `printable` first.

use std::fmt;
use std::io::{self, IsTerminal, Write};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use doss_engine::progress::Progress;
use doss_gate::text::printable;

/// A line on standard output.
macro_rules! say {
    ($($arg:tt)*) => {
        $crate::terminal::write_line(&mut std::io::stdout(), format_args!($($arg)*))
    };
}

/// A line on standard error.
macro_rules! tell {
    ($($arg:tt)*) => {
        $crate::terminal::write_line(&mut std::io::stderr(), format_args!($($arg)*))
    };
}

pub fn write_line(out: &mut impl Write, text: fmt::Arguments) {
    let text = text.to_string();
    let lines: Vec<_> = text.split('\n').map(printable).collect();
    // With no reader left there is nobody to tell, and the command's work still has to finish.
    let _ = out.write_all((lines.join("\n") + "\n").as_bytes());
}

/// One JSON document on standard output.
pub fn say_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    let written = serde_json::to_writer_pretty(TerminalSafeJson(&mut out), value)
        .map_err(io::Error::from)
        .and_then(|()| out.write_all(b"\n"))
        .and_then(|()| out.flush());
    Ok(unless_pipe_closed(written)?)
}

/// A JSON array that is made while it is written, since it may not fit in memory.
pub struct Streamed<F>(pub F);

impl<F: Fn() -> I, I: Iterator<Item: serde::Serialize>> serde::Serialize for Streamed<F> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

/// Bytes for a program to read, on standard output. Nothing is escaped.
pub fn write_raw(bytes: &[u8]) -> io::Result<()> {
    unless_pipe_closed(io::stdout().write_all(bytes))
}

/// A reader that has seen enough, as `head` does, is no failure.
fn unless_pipe_closed(written: io::Result<()>) -> io::Result<()> {
    written.or_else(
        |error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) },
    )
}

/// JSON escapes only the controls below space. This escapes the rest, which occur only in strings.
struct TerminalSafeJson<W>(W);

impl<W: Write> Write for TerminalSafeJson<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.iter().all(|&byte| byte < 0x7f) {
            return self.0.write(bytes);
        }
        for c in str::from_utf8(bytes).map_err(io::Error::other)?.chars() {
            match doss_gate::text::acts_on_terminals(c) {
                true => write!(self.0, "\\u{:04x}", c as u32)?,
                false => write!(self.0, "{c}")?,
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Runs `work`. If it takes long and standard error is a terminal, shows `label` and a clock.
pub fn with_progress<T>(label: impl fmt::Display + Send, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    let (working, done) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let started = Instant::now();
            let mut shown = false;
            while done.recv_timeout(Duration::from_millis(300))
                == Err(mpsc::RecvTimeoutError::Timeout)
            {
                let _ = write!(io::stderr(), "\r{label}… {:.1} s", started.elapsed().as_secs_f32());
                shown = true;
            }
            if shown {
                let _ = write!(io::stderr(), "\r\x1b[K");
            }
        });
        let _working = working;
        work()
    })
}

/// As [`with_progress`], for work that says how far it is.
pub fn with_changing_progress<T>(label: &str, work: impl FnOnce(&Progress) -> T) -> T {
    let progress = Progress::default();
    progress.set(label.to_owned());
    with_progress(&progress, || work(&progress))
}
