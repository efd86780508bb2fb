//! What was meant to hide a fact, but stands in its body: a block of frontmatter further down, or
//! Logseq's properties.

use super::body::Body;
use super::fence::{is_ruled, key_of};
use super::hiding::{self, Mark};
use super::markdown::CodeRanges;
use super::tags;
use crate::diagnostic::{Code, Diagnostic};
use crate::policy::reading::ReadOptions;
use crate::text::{self, is_blank, trim};

/// `E_YAML` for a block between `---` lines, outside code, that would keep text from being served.
/// In the body's first paragraph, the fences may be mistyped and the opening one lost.
pub fn refuse_frontmatter(
    path: &str,
    body: &Body,
    options: &ReadOptions,
) -> Result<(), Diagnostic> {
    let mut lines = text::lines(&body.text).skip_while(|line| is_blank(line)).peekable();
    let mut opener = lines.peek().copied().filter(|it| is_ruled(it) || key_of(it).is_some());
    let mut is_leading = opener.is_some();
    if !is_leading && !body.text.contains("---") {
        return Ok(());
    }
    let is_rule = |line: &str| trim(line).len() >= 3 && trim(line).bytes().all(|it| it == b'-');
    let mut code = None;
    let mut is_code = |line: &str| {
        let code = code.get_or_insert_with(|| CodeRanges::all(&body.text));
        code.contains(text::offset_of(&body.text, trim(line)))
    };
    let mut found = None;
    while let Some(line) = lines.next() {
        if is_leading && is_blank(line) {
            is_leading = false;
            (opener, found) =
                if opener.is_some_and(is_rule) { (opener, found) } else { (None, None) };
        }
        let closes = is_rule(line) || trim(line) == "..." || (is_leading && is_ruled(line));
        if let Some((opener, key)) = opener.zip(found).filter(|_| closes) {
            let message = format!("this block holds `{key}`, but it is not the file's frontmatter");
            let hint = "put it at the top, between two lines of exactly `---`; to serve it as text, \
                        put it in a code fence";
            return Err(Diagnostic::new(path, Code::Yaml, message)
                .at(body.line_of(opener))
                .hint(hint));
        }
        if is_rule(line) {
            opener = Some(line);
        } else if opener.is_some() && found.is_none() {
            let key = withholding_key(line, lines.clone().next().unwrap_or_default())
                .or_else(|| restricting_tags(line, lines.clone(), options));
            found = key.filter(|_| !is_code(line) && !opener.is_some_and(&mut is_code));
        }
    }
    Ok(())
}

/// A key on `line` that keeps something from being served. Its value may stand on the `next` line.
fn withholding_key<'a>(line: &'a str, next: &str) -> Option<&'a str> {
    let is_flow_map = trim(line).starts_with('{');
    line.split(|c| is_flow_map && c == ',').find_map(|entry| {
        let key = key_of(entry)?;
        let value = entry.split_once([':', '='])?.1.split(" #").next()?;
        let value = if hiding::word(value).is_empty() { next } else { value };
        let lower = key.to_lowercase();
        // Prose such as `Mood: secret` is common between rules, so only a key's own name counts.
        let can_hide = hiding::keys().chain(["status", "source"]).any(|known| known == lower);
        let withholds = matches!(&*lower, "rough" | "evidence")
            || (can_hide && hiding::was_meant_to_hide(&lower, value));
        withholds.then_some(key)
    })
}

/// The key on `line`, if it lists a restricted tag there or in the items that follow. A tag with its
/// `#`, or under Logseq's `tags::`, works wherever it stands.
fn restricting_tags<'a>(
    line: &'a str,
    rest: impl Iterator<Item = &'a str>,
    options: &ReadOptions,
) -> Option<&'a str> {
    const MOST_ITEMS: usize = 200;
    let key = key_of(line).filter(|key| tags::is_tags_key(key))?;
    let value =
        line.split_once([':', '='])?.1.split(" #").next().filter(|it| !it.starts_with(':'))?;
    let items = rest.take_while(|it| it.starts_with([' ', '\t']) || it.starts_with("- "));
    let mut names = [value].into_iter().chain(items.take(MOST_ITEMS)).flat_map(tags::listed);
    names.any(|name| options.restricted(name).next().is_some()).then_some(key)
}

/// `E_FIELD` for a `key:: value` line that hides the page, among those that lead the body.
pub fn refuse_properties(path: &str, body: &Body) -> Result<(), Diagnostic> {
    for line in text::lines(&body.text) {
        let content = without_bullet(line);
        // A key may be any text, but then a space must follow it, unlike in `use std::fs`.
        let property = content.split_once("::").filter(|(key, values)| {
            key_of(content) == Some(trim(key))
                || values.chars().next().is_none_or(char::is_whitespace)
        });
        let Some((key, values)) = property else {
            if is_blank(content) || content.starts_with('#') {
                continue;
            }
            break;
        };
        let key = hiding::word(key);
        let hides = |value| {
            hiding::was_meant_to_hide(&key, value) || hiding::of_text(&key, value) == Mark::Unclear
        };
        if values.split(',').any(hides) {
            let message = format!("the Logseq property `{key}` may be meant to hide this page");
            return Err(Diagnostic::new(path, Code::Field, message).at(body.line_of(line)).hint(
                "to keep it hidden, put `status: suggested` in frontmatter in place of this line; \
                 it is served only if you delete the property",
            ));
        }
    }
    Ok(())
}

fn without_bullet(line: &str) -> &str {
    let line = trim(line);
    let numbered = line.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix(['.', ')']);
    trim(numbered.unwrap_or(line).trim_start_matches(['-', '*', '+']))
}
