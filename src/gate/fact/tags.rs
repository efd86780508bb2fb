//! Finds what is written as a tag, in any app's manner. Whether it restricts anything, and what it
//! covers, is decided elsewhere.

use super::markdown::without_containers;
use crate::policy::only_for::is_punctuation;
use crate::text::{self, trim};
use crate::yaml::Node;

pub struct Written<'t> {
    /// A slice of the text, without its `#`. It may have punctuation at its end.
    pub name: &'t str,
    pub is_callout: bool,
}

/// `#pay`, `#[[pay]]`, `tags:: pay` and `> [!pay]`, code or not.
pub fn in_text(text: &str) -> Vec<Written<'_>> {
    let plain = |name| Written { name, is_callout: false };
    let signs = text.match_indices('#').chain(text.match_indices('＃'));
    let signs = signs.filter(|(at, _)| may_start(&text[..*at]));
    let mut found = Vec::from_iter(signs.map(|(at, sign)| plain(name(&text[at + sign.len()..]))));
    let may_have_more = text.contains("::") || text.contains("[!");
    for line in text::lines(text).take_while(|_| may_have_more) {
        let content = without_containers(line);
        if let Some((key, values)) = content.split_once("::")
            && is_tags_key(key.trim_matches(|c: char| !c.is_alphanumeric()))
        {
            found.extend(listed(values).map(plain));
        }
        if let Some((before, callout)) = line.split_once("[!")
            && before.contains('>')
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
pub fn listed(values: &str) -> impl Iterator<Item = &str> {
    let items = values.split([',', ';', ']', '，', '、']);
    let names =
        items.flat_map(|item| item.split(|c: char| c.is_whitespace() || c == '#').chain([item]));
    let bare = names.map(|name| name.trim_matches(|c: char| is_punctuation(c) || c == ' '));
    bare.map(trim).filter(|name| !name.is_empty())
}

/// Whether a `#` after `before` starts a tag. It does, except in a word, an address or a link to a
/// heading, as in `page#pay`, `[[#pay]]` or `[a](#pay)`.
fn may_start(before: &str) -> bool {
    let word = before.bytes().rev().take(200).take_while(|it| !it.is_ascii_whitespace()).last();
    let follows_tag = word == Some(b'#') && !before.ends_with('#');
    let is_link = before.ends_with("[[") || before.ends_with("](");
    // Scripts without letter case mostly put no space between words.
    let joins =
        |c: char| c.is_lowercase() || c.is_uppercase() || c.is_ascii_digit() || "/\\&#".contains(c);
    follows_tag
        || !(is_link || before.trim_end_matches(['*', '_', '~', '=', '"', '\'']).ends_with(joins))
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
