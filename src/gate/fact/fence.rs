//! Finds where frontmatter ends and the body starts. What it misses, `misfenced` refuses.

use crate::diagnostic::{Code, Diagnostic};
use crate::text::{self, is_blank, trim};

pub struct Parts<'a> {
    /// The YAML between the fences, and the number of lines above it.
    pub frontmatter: Option<(&'a str, usize)>,
    /// Always the end of the text.
    pub body: &'a str,
}

pub fn split<'a>(path: &str, text: &'a str) -> Result<Parts<'a>, Diagnostic> {
    let offset = |line: &str| text::offset_of(text, line);
    let mut lines = text::lines(text);
    let Some(opener) = lines.find(|line| !is_blank(line)).filter(|line| trim(line) == "---") else {
        return Ok(Parts { frontmatter: None, body: text });
    };
    let opened_at = text::line_at(text, offset(opener));
    // A fence that is indented further than the keys belongs to a multi-line value.
    let margin = lines.clone().find(|line| !is_blank(line)).map_or(0, indent).min(indent(opener));
    let closes = |line: &&str| matches!(trim(line), "---" | "...") && indent(line) <= margin;
    let Some(closer) = lines.find(closes) else {
        let problem = Diagnostic::new(path, Code::Yaml, "the frontmatter never closes");
        return Err(problem.at(opened_at).hint("end it with a line of `---`"));
    };
    let yaml = &text[offset(opener) + opener.len()..offset(closer)];
    Ok(Parts { frontmatter: Some((yaml, opened_at)), body: &text[offset(closer) + closer.len()..] })
}

/// Whether `line` may have been meant as a fence.
pub fn is_ruled(line: &str) -> bool {
    let line = trim(line);
    line.starts_with("--") || line.starts_with("+++") || line.starts_with(['—', '–'])
}

/// The key of a `key: value` line, or of TOML's `key = value`.
pub fn key_of(line: &str) -> Option<&str> {
    let key = trim(line.split_once([':', '='])?.0).trim_matches(['"', '\'', '{']);
    let is_word = key.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'));
    (is_word && !key.is_empty()).then_some(key)
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}
