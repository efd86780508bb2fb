//! Aligned columns on standard output, in colour on a terminal.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::iter;

use anyhow::Result;
use clap::builder::styling::{AnsiColor, Style};
use doss_gate::policy::Level;
use doss_gate::text::printable;
use unicode_width::UnicodeWidthStr;

pub const HEADING: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const ALERT: Style = AnsiColor::Red.on_default();

/// A cell wider than this pushes its own row out, and leaves the others as they are.
const WIDEST_COLUMN: usize = 48;

pub struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    pub fn new(text: impl ToString, style: Style) -> Self {
        Self { text: printable(&text.to_string()).into_owned(), style }
    }

    pub fn plain(text: impl ToString) -> Self {
        Self::new(text, Style::new())
    }

    pub fn level(level: Level) -> Self {
        let style = match level {
            Level::No => FAINT,
            Level::Rough => AnsiColor::Yellow.on_default(),
            Level::Full => AnsiColor::Green.on_default(),
        };
        Self::new(level, style)
    }
}

/// The widths of a table, for printing its rows one at a time.
pub struct Columns {
    widths: Vec<usize>,
    colour: bool,
}

impl Columns {
    /// The last cell of a row sets no column's width, so a row of one cell is a line of text.
    pub fn fit<R: AsRef<[Cell]>>(rows: impl IntoIterator<Item = R>) -> Self {
        let mut widths = Vec::new();
        for row in rows {
            let row = row.as_ref();
            widths.resize(widths.len().max(row.len()), 0);
            for (width, cell) in widths.iter_mut().zip(&row[..row.len().saturating_sub(1)]) {
                *width = cell.text.width().min(WIDEST_COLUMN).max(*width);
            }
        }
        let colour = io::stdout().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
            && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        Self { widths, colour }
    }

    pub fn line(&self, row: &[Cell]) -> String {
        let mut line = String::new();
        for (Cell { text, style }, width) in row.iter().zip(self.widths.iter().chain([&0])) {
            match self.colour && !text.is_empty() {
                true => line += &format!("{style}{text}{style:#}"),
                false => line += text,
            }
            line.extend(iter::repeat_n(' ', 2 + width.saturating_sub(text.width())));
        }
        line.truncate(line.trim_end().len());
        line
    }

    pub fn print<R: AsRef<[Cell]>>(&self, rows: impl IntoIterator<Item = R>) {
        print_lines(rows.into_iter().map(|row| self.line(row.as_ref())));
    }
}

pub fn print(rows: &[Vec<Cell>]) {
    Columns::fit(rows).print(rows);
}

/// For what [`Columns::line`] made. Stops early if there is no reader left.
pub fn print_lines(lines: impl IntoIterator<Item = impl Display>) {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let _ = lines.into_iter().try_for_each(|line| writeln!(out, "{line}"));
}

/// The same, up to the first failure.
pub fn try_print_lines(lines: impl Iterator<Item = Result<impl Display>>) -> Result<()> {
    let mut outcome = Ok(());
    print_lines(lines.map_while(|line| line.map_err(|why| outcome = Err(why)).ok()));
    outcome
}
