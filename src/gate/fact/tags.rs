//! Finds what is written as a tag, in any app's manner. Whether it restricts anything, and what it
//! covers, is decided elsewhere.

use super::fence::trim;
use super::markdown::without_containers;
use crate::text;
use crate::yaml::Node;

pub struct Written<'t> {
    /// A slice of the text, without its `#`. It may have punctuation at its end.
    pub name: &'t str,
    pub is_callout: bool,
}

/// `#pay`, `#[[pay]]`, `tags:: pay` and `> [!pay]`, code or not.
pub fn in_text(text: &str) -> Vec<Written<'_>> {
    let plain = |name| Written { name, is_callout: false };
    let signs = memchr::memchr_iter(b'#', text.as_bytes()).filter(|&at| may_start(&text[..at]));
    let mut found = Vec::from_iter(signs.map(|at| plain(name(&text[at + 1..]))));
    let may_have_more = text.contains("::") || text.contains("[!");
    for line in text::lines(text).take_while(|_| may_have_more) {
        let content = without_containers(line);
        if let Some((key, values)) = content.split_once("::")
            && is_tags_key(trim(key))
        {
            found.extend(listed(values).map(plain));
        }
        if let Some(callout) = content.strip_prefix("[!")
            && line[..text::offset_of(line, content)].contains('>')
        {
            found.push(Written { name: name(callout.trim_start()), is_callout: true });
        }
    }
    found.retain(|tag| !tag.name.is_empty());
    found
}

pub fn is_tags_key(key: &str) -> bool {
    key.eq_ignore_ascii_case("tags") || key.eq_ignore_ascii_case("tag")
}

/// The items of the frontmatter's `tags`.
pub fn in_value(value: &Node) -> Vec<String> {
    match value {
        Node::List(items) => items.iter().flat_map(in_value).collect(),
        Node::Map(entries) => {
            let keys = entries.iter().flat_map(|entry| listed(&entry.key)).map(str::to_owned);
            keys.chain(entries.iter().flat_map(|entry| in_value(&entry.value))).collect()
        }
        _ => listed(value.scalar().unwrap_or_default()).map(str::to_owned).collect(),
    }
}

/// Each item between commas, and each word of one, since apps differ on which is the tag.
fn listed(values: &str) -> impl Iterator<Item = &str> {
    let items = values.split([',', ';', '，', '、']);
    let names = items.flat_map(|item| item.split([' ', '\t', '\n', '#']).chain([item]));
    let bare = names.map(|name| name.trim_matches(|c: char| c.is_ascii_punctuation() || c == ' '));
    bare.map(trim).filter(|name| !name.is_empty())
}

/// Whether a `#` after `before` starts a tag, unlike in `page#pay`, `[[#pay]]` or `[a](#pay)`.
fn may_start(before: &str) -> bool {
    let word = before.bytes().rev().take(200).take_while(|it| !it.is_ascii_whitespace()).last();
    let follows_tag = word == Some(b'#') && !before.ends_with('#');
    let before = before.trim_end_matches(['*', '_', '~', '=', '(', '"', '\'']);
    let separates = |c: char| {
        c.is_whitespace() || matches!(c, ',' | '|' | '>') || !(c.is_ascii() || c.is_alphanumeric())
    };
    before.is_empty()
        || follows_tag
        || before.ends_with(separates)
        || ["%%", "--"].iter().any(|comment_marker| before.ends_with(comment_marker))
}

/// The name that `text` starts with.
fn name(text: &str) -> &str {
    let (text, may_have_spaces) = text.strip_prefix("[[").map_or((text, false), |it| (it, true));
    let ends = |c: char| match c {
        '-' | '_' | '/' => false,
        '\n' | '\r' | '[' | ']' | '#' => true,
        _ => !may_have_spaces && (c.is_whitespace() || c.is_ascii_punctuation()),
    };
    &text[..text.find(ends).unwrap_or(text.len())]
}
