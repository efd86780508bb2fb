//! Aligned columns on standard output, in colour on a terminal.

use std::io::{self, BufWriter, IsTerminal, Write};

use clap::builder::styling::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use crate::disclosure::policy::Level;
use crate::disclosure::text::printable;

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

/// The last cell of a row sets no column's width, so a row of one cell is a line of text.
pub fn print(rows: &[Vec<Cell>]) {
    let mut widths = Vec::new();
    for row in rows {
        widths.resize(widths.len().max(row.len()), 0);
        for (width, cell) in widths.iter_mut().zip(&row[..row.len().saturating_sub(1)]) {
            *width = cell.text.width().min(WIDEST_COLUMN).max(*width);
        }
    }
    let colour = io::stdout().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
    let mut out = BufWriter::new(io::stdout().lock());
    for row in rows {
        let mut line = String::new();
        for (Cell { text, style }, width) in row.iter().zip(&widths) {
            let style = if colour && !text.is_empty() { *style } else { Style::new() };
            let gap = " ".repeat(2 + width.saturating_sub(text.width()));
            line += &format!("{style}{text}{style:#}{gap}");
        }
        if writeln!(out, "{}", line.trim_end()).is_err() {
            return;
        }
    }
}
