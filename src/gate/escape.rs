//! Makes users' text safe to print on one line of a terminal.

use std::borrow::Cow;

/// Whether `c` would move a terminal's cursor, start a new line or reorder the text.
pub fn acts_on_terminals(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(acts_on_terminals) {
        return text.into();
    }
    let escape =
        |c| if acts_on_terminals(c) { c.escape_default().collect() } else { String::from(c) };
    text.chars().map(escape).collect()
}
