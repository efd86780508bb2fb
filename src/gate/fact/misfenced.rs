//! Refuses a body that starts with something that was meant as frontmatter, and would be served.

use super::body::Body;
use super::fence::{is_ruled, key_of};
use super::frontmatter;
use crate::diagnostic::{Code, Diagnostic};
use crate::text::{self, is_blank, trim};

pub fn refuse(path: &str, body: &Body, has_frontmatter: bool) -> Result<(), Diagnostic> {
    let refuse = |line: &str, message: &str, hint: &str| {
        Err(Diagnostic::new(path, Code::Yaml, message).at(body.line_of(line)).hint(hint))
    };
    if has_frontmatter {
        return second_block(&body.text).map_or(Ok(()), |second| {
            refuse(second, "a second frontmatter block follows the first", "join the two")
        });
    }
    if let Some(fence) = displaced_block(&body.text) {
        let message = "this looks like frontmatter, but it is not at the top of the file";
        return refuse(fence, message, "put it first, with no title or code fence above it");
    }
    let mut lines = text::lines(&body.text);
    match lines.find(|line| !is_blank(line)) {
        Some(first) if is_misfenced(first, lines) => refuse(
            first,
            "this looks like frontmatter, but its opening fence is wrong",
            "start the file with a line of exactly `---`",
        ),
        _ => Ok(()),
    }
}

/// Known keys under a mistyped opening fence, or above a closing fence alone.
fn is_misfenced<'a>(first: &'a str, rest: impl Iterator<Item = &'a str>) -> bool {
    if is_ruled(first) {
        let keys = rest.skip_while(|line| is_blank(line)).take_while(|line| !is_blank(line));
        return has_known_key(trim(first).trim_start_matches('-'))
            || keys.take_while(|line| !is_ruled(line)).any(has_known_key);
    }
    has_known_key(first) && rest.take_while(|line| !is_blank(line)).any(|line| trim(line) == "---")
}

/// The opening fence of a block of known keys that stands under a title, a comment or a code fence.
fn displaced_block(text: &str) -> Option<&str> {
    let is_preamble = |line: &str| {
        is_blank(line) || ["#", "<!--", "```", "~~~"].iter().any(|it| trim(line).starts_with(it))
    };
    let mut lines = text::lines(text);
    let opener = lines.find(|line| !is_preamble(line)).filter(|line| trim(line) == "---")?;
    // Prose between horizontal rules is set off by blank lines.
    key_of(lines.clone().next()?)?;
    let length = lines.clone().position(|line| matches!(trim(line), "---" | "..."))?;
    lines.take(length).any(has_known_key).then_some(opener)
}

fn has_known_key(line: &str) -> bool {
    key_of(line).is_some_and(frontmatter::is_known_key)
}

/// The first line of another block. A horizontal rule set off by a blank line is not one.
fn second_block(body: &str) -> Option<&str> {
    let mut lines = text::lines(body);
    let first = lines.find(|line| !is_blank(line))?;
    if trim(first) != "---" {
        return is_misfenced(first, lines).then_some(first);
    }
    let adjacent = first.as_ptr() == body.as_ptr();
    let mut inside = lines.take_while(|line| !matches!(trim(line), "---" | "..."));
    (adjacent || inside.any(|line| key_of(line).is_some())).then_some(first)
}
