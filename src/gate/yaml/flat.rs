//! Reads the commonest frontmatter, lines of `key: some words`, about ten times as fast as the
//! parser, which would take much of the time that a fact costs. Anything else is left to it.

use super::{Entry, Node, Scalar};

/// The parser refuses a key that is much longer.
const MAX_KEY: usize = 64;

/// The tree that the parser would give, or `None` if it has to be asked.
pub fn parse(text: &str) -> Option<Node<'_>> {
    let (mut entries, mut start) = (Vec::new(), 0);
    for (typed, line) in text.strip_suffix('\n')?.split('\n').zip(1..) {
        let (key, value) = typed.split_once(": ")?;
        let inside = match value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(quoted) => Some(quoted).filter(|it| is_made_of(it, " _-.,/()':;!?&%+"))?,
            None => Some(value).filter(|it| is_words(it, " _-.,/()'"))?,
        };
        if key.len() > MAX_KEY || !is_words(key, "_-") {
            return None;
        }
        let end = start + typed.len();
        let key = Scalar { text: key.into(), span: start..start + key.len(), line };
        let value = Scalar { text: inside.into(), span: end - value.len()..end, line };
        entries.push(Entry { key, value: Node::Text(value) });
        start = end + 1;
    }
    Some(Node::Map(entries))
}

/// Whether YAML takes `text` as it stands.
fn is_words(text: &str, signs: &str) -> bool {
    text.starts_with(char::is_alphanumeric)
        && !text.ends_with(' ')
        && is_made_of(text, signs)
        && !text.eq_ignore_ascii_case("null")
}

fn is_made_of(text: &str, signs: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || signs.contains(c))
}
