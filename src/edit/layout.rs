//! Where the parts of a parsed YAML document stand in its text.
//!
//! The tree has only the places of scalars, so the rest is found by looking around them.
//! `None` means that a part is not written out where it is used, as with an alias.

use doss_gate::yaml::{Node, Scalar};

pub struct Layout<'a> {
    pub text: &'a str,
}

/// An entry of a map, or an item of a list.
pub struct Part<'a> {
    pub key: Option<&'a Scalar<'a>>,
    pub node: &'a Node<'a>,
}

pub fn parts<'a>(node: &'a Node<'a>) -> Vec<Part<'a>> {
    match node {
        Node::List(items) => items.iter().map(|node| Part { key: None, node }).collect(),
        Node::Map(all) => {
            all.iter().map(|it| Part { key: Some(&it.key), node: &it.value }).collect()
        }
        _ => Vec::new(),
    }
}

impl Layout<'_> {
    /// Where the key of an entry starts, or a scalar item.
    pub fn start(&self, part: &Part) -> Option<usize> {
        Some(part.key.or(part.node.placed())?.span.start)
    }

    /// Where a part's value may start: after its key, colon and anchor.
    pub fn slot(&self, part: &Part) -> Option<usize> {
        let Some(key) = part.key else { return self.start(part) };
        let colon = self.after(self.skip_spaces(key.span.end), ":")?;
        Some(self.after(self.skip_spaces(colon), "&").map_or(colon, |name| self.word_end(name)))
    }

    /// Where the value in `slot` ends.
    pub fn end(&self, node: &Node, slot: usize) -> Option<usize> {
        let start = self.next_token(slot);
        if let Some(name) = self.after(self.skip_spaces(slot), "*") {
            return Some(self.word_end(name));
        }
        if let Some(scalar) = node.placed() {
            return Some(scalar.span.end);
        }
        if matches!(node, Node::Absent) {
            let words = ["~", "null", "Null", "NULL"].into_iter();
            let mut ends = words.filter_map(|word| self.after(self.skip_spaces(slot), word));
            return Some(ends.next().unwrap_or(slot));
        }
        let inside = match self.last_written(&parts(node), slot) {
            Some(last) => self.end(last.node, self.slot(last)?)?,
            None => self.opener(slot)?,
        };
        if self.opener(slot).is_none() {
            return Some(inside);
        }
        let closer = if self.text[start..].starts_with('[') { "]" } else { "}" };
        self.after(self.next_token(self.comma_after(inside).unwrap_or(inside)), closer)
    }

    /// The last part that is written after `slot`. Those merged in with `<<` stand earlier.
    pub fn last_written<'p, 'a>(&self, parts: &'p [Part<'a>], slot: usize) -> Option<&'p Part<'a>> {
        parts.iter().rfind(|part| self.start(part).is_some_and(|start| start >= slot))
    }

    /// Just after the bracket that opens the value in `slot`, if one does.
    pub fn opener(&self, slot: usize) -> Option<usize> {
        let start = self.next_token(slot);
        self.after(start, "[").or(self.after(start, "{"))
    }

    /// Just after the comma that follows `at`, if one does.
    pub fn comma_after(&self, at: usize) -> Option<usize> {
        self.after(self.next_token(at), ",")
    }

    pub fn after(&self, at: usize, token: &str) -> Option<usize> {
        self.text[at..].starts_with(token).then_some(at + token.len())
    }

    /// Skips white space and comments.
    pub fn next_token(&self, mut at: usize) -> usize {
        loop {
            at = self.text.len() - self.text[at..].trim_start().len();
            match self.after(at, "#") {
                Some(_) => at = self.line_end(at),
                None => return at,
            }
        }
    }

    pub fn skip_spaces(&self, at: usize) -> usize {
        self.text.len() - self.text[at..].trim_start_matches([' ', '\t']).len()
    }

    pub fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind(['\n', '\r']).map_or(0, |newline| newline + 1)
    }

    /// Before the line break.
    pub fn line_end(&self, at: usize) -> usize {
        self.text[at..].find(['\n', '\r']).map_or(self.text.len(), |length| at + length)
    }

    /// The indentation of the line that holds `at`.
    pub fn indent(&self, at: usize) -> usize {
        self.skip_spaces(self.line_start(at)) - self.line_start(at)
    }

    pub fn starts_line(&self, at: usize) -> bool {
        self.skip_spaces(self.line_start(at)) == at
    }

    fn word_end(&self, at: usize) -> usize {
        let is_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
        self.text.len() - self.text[at..].trim_start_matches(is_name).len()
    }
}
