//! The policy's `only-for:` section: the groups that tagged text is kept to.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use unicode_normalization::char::is_combining_mark;

use super::{Group, PATH, rule_file};
use crate::diagnostic::{Code, Diagnostic};
use crate::text;
use crate::topic::Topic;
use crate::yaml::{Entry, Node, YamlText};

pub const SECTION: &str = "only-for";
/// These reach nobody, unless the section lists them.
const PRIVATE: [&str; 3] = ["private", "secret", "confidential"];
const MAX_BYTES: usize = 200;

/// Without its `#`, in lower case and in NFC.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag(Arc<str>);

impl Tag {
    /// Those that restrict text under every policy.
    pub fn private() -> BTreeSet<Self> {
        PRIVATE.into_iter().map(|name| Self(name.into())).collect()
    }

    /// Each tag that `name` counts as, the shortest first: `Pay/2026.` is `pay` and `pay/2026`.
    pub fn all_in(name: &str) -> impl Iterator<Item = Self> + use<> {
        let name = Topic::of_folder(&name[..name.floor_char_boundary(2 * MAX_BYTES)]);
        let name = name.as_str();
        let continues = |c: char| c.is_alphanumeric() || (is_combining_mark(c) && c != '\u{fe0f}');
        let is_end = |&at: &usize| {
            !name[at..].trim_start_matches(['-', '_', ' ']).starts_with(continues)
                && !name[..at].ends_with(['-', '_', ' ', '/'])
        };
        let ends = name.char_indices().map(|(at, c)| at + c.len_utf8()).filter(is_end);
        Vec::from_iter(ends.map(|end| Self(name[..end].into()))).into_iter()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// With what phones and other keyboards put in place of quotes and `#`.
pub fn is_punctuation(c: char) -> bool {
    c.is_ascii_punctuation() || "“”„‘’‚«»‹›「」＃".contains(c)
}

/// Reads a tag as the owner types it in the policy or in a command.
impl FromStr for Tag {
    type Err = &'static str;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let name = typed.trim().trim_start_matches('#');
        let is_foreign = |c: char| {
            c.is_control()
                || text::is_invisible(c) && c != ' ' && c != '\u{200d}'
                || is_punctuation(c) && !"-_/".contains(c)
        };
        match Self::all_in(name).last() {
            _ if name.len() > MAX_BYTES => Err("a tag is at most 200 bytes long"),
            Some(tag) if !name.contains(is_foreign) => Ok(tag),
            _ => {
                Err("write one tag, of letters, digits, `-`, `_` and `/`; `pay` covers `pay/2026`")
            }
        }
    }
}

impl Borrow<str> for Tag {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}

impl Serialize for Tag {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Tag {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
    }
}

/// Gives each of `groups` its tags. Returns the listed tags, each with its key as it was typed.
pub(super) fn parse(
    (source, yaml): (&YamlText, &str),
    entries: &[Entry],
    groups: &mut [Group],
) -> Result<BTreeMap<Tag, String>, Vec<Diagnostic>> {
    let (mut listed, mut problems) = (BTreeMap::new(), Vec::from_iter(commented_out(yaml)));
    let positions = BTreeMap::from_iter(groups.iter().map(|group| group.name.clone()).zip(0..));
    for Entry { key, value } in entries {
        let refuse =
            |message: String, hint: &str| source.problem(key, Code::Policy, message).hint(hint);
        let tag = match key.parse::<Tag>() {
            Ok(tag) => tag,
            Err(why) => {
                problems.push(refuse(format!("`{key}` is not a tag"), why));
                continue;
            }
        };
        if let Some(earlier) = listed.insert(tag.clone(), key.to_string()) {
            problems.push(refuse(format!("`{earlier}` and `{key}` are one tag"), "keep one"));
        }
        let is_list = matches!(value, Node::List(_) | Node::Absent);
        let names: Option<Vec<_>> = value.items().iter().map(Node::placed).collect();
        let Some(names) = names.filter(|_| is_list) else {
            let hint = "write it as `pay: [partner, doctor]`, or as `pay: []` for nobody";
            problems.push(refuse(format!("`{key}` needs a list of groups"), hint));
            continue;
        };
        for name in names {
            match positions.get(&**name) {
                Some(&position) => drop(groups[position].tags.insert(tag.clone())),
                None => {
                    // A hint costs a pass over the groups.
                    let known = positions.keys().map(|it| &**it).take_while(|_| problems.len() < 9);
                    let problem = rule_file::undefined_group(source, name, Code::Policy, known);
                    problems.push(problem);
                }
            }
        }
    }
    if problems.is_empty() { Ok(listed) } else { Err(problems) }
}

/// A line such as `#pay: [partner]` in the section, which YAML would silently take for a comment.
fn commented_out(yaml: &str) -> Option<Diagnostic> {
    let is_title = |line: &str| line.trim_start_matches(['"', '\'']).starts_with(SECTION);
    let lines = text::lines(yaml).zip(1..).skip_while(|(line, _)| !is_title(line));
    let inside =
        lines.skip(1).take_while(|(line, _)| line.starts_with([' ', '\t', '#', '\r', '\n']));
    let (tag, line) =
        inside.filter(|(line, _)| line.starts_with([' ', '\t'])).find_map(|(line, number)| {
            let (key, _) = line.trim_start().strip_prefix('#')?.split_once(':')?;
            let key = key.split(',').next()?;
            Some((key.parse::<Tag>().ok().filter(|_| !key.starts_with([' ', '#']))?, number))
        })?;
    let message = format!("YAML takes `{tag}` for a comment, so this rule would do nothing");
    let hint = "write the tag without `#`; to switch the rule off, put a space after the `#`";
    Some(Diagnostic::new(PATH, Code::Policy, message).at(line).hint(hint))
}
