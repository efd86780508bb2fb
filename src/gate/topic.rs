//! A fact's place in the policy: its path below `self/`, without `.md`, lower-cased and in NFC.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::fmt;
use std::ops::Bound;

use serde::{Serialize, Serializer};
use unicode_normalization::UnicodeNormalization;

use crate::names;

/// A `*` that is part of a name.
const ESCAPED_STAR: &str = "\\*";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic(Box<str>);

impl Topic {
    /// The whole of `self/`, written `*`. It is held as `""`.
    pub fn everything() -> Self {
        Self("".into())
    }

    pub fn is_everything(&self) -> bool {
        self.0.is_empty()
    }

    /// The topic of the fact at `path`, relative to `self/`.
    pub fn of_file(path: &str) -> Self {
        Self::of_folder(names::strip_markdown_extension(path).unwrap_or(path))
    }

    pub fn of_folder(path: &str) -> Self {
        if is_folded(path) {
            return Self(path.into());
        }
        // Lower-casing letter by letter keeps a final sigma from depending on what follows it.
        let fold = |part: &str| -> String {
            let lower = part.trim().chars().flat_map(char::to_lowercase);
            lower.map(|c| if c == 'ς' { 'σ' } else { c }).nfc().collect()
        };
        Self(path.split('/').map(fold).collect::<Vec<_>>().join("/").into())
    }

    /// Reads a topic as people type it: `self/work`, `Work/`, `work/salary.md`.
    pub fn parse(typed: &str) -> Result<Self, &'static str> {
        let typed = typed.replace(ESCAPED_STAR, "*");
        let folded = Self::of_folder(&typed);
        let path = folded.0.strip_prefix("self/").unwrap_or(&folded.0);
        let topic = Self::of_file(path.strip_suffix('/').unwrap_or(path));
        if typed.contains(char::is_control) {
            Err("it holds a control character")
        } else if path.ends_with('*') || topic.0.split('/').any(names::is_wildcard) {
            Err("there are no wildcards but a rule's lone \"*\"; a folder covers everything in it")
        } else if typed.contains('\\') {
            Err("its parts are joined by `/`, not `\\`")
        } else if !topic.0.split('/').all(names::can_name) {
            Err("it is a path below self/, with no empty, `.` or `..` part")
        } else {
            Ok(topic)
        }
    }

    /// Reads what a rule applies to: a topic, or `*`. Any other bare `*` may be meant as a
    /// wildcard, and a rule that matches nothing hides nothing.
    pub fn parse_rule(typed: &str) -> Result<Self, &'static str> {
        if typed.trim() == "*" {
            return Ok(Self::everything());
        }
        let topic = Self::parse(typed)?;
        match typed.replace(ESCAPED_STAR, "").contains('*') {
            true => Err("there are no wildcards; for a `*` that is part of a name, write `\\*`"),
            false => Ok(topic),
        }
    }

    /// The key that [`Self::parse_rule`] reads as this topic. Reading strips a leading `self/` and
    /// a final `.md`, and YAML takes a bare `<<` for a merge.
    pub fn as_rule(&self) -> String {
        if self.is_everything() {
            return "*".into();
        }
        let topic = self.as_str();
        let lead = if topic.starts_with("self/") || topic == "<<" { "self/" } else { "" };
        let end = if topic.ends_with(".md") || topic.ends_with('*') { ".md" } else { "" };
        [lead, &topic.replace('*', ESCAPED_STAR), end].concat()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// This topic, then each folder above it, nearest first.
    pub fn lineage(&self) -> impl Iterator<Item = &str> {
        std::iter::successors(Some(&*self.0), |topic| Some(topic.rsplit_once('/')?.0))
    }

    /// Where a rule on this topic may stand, nearest first: its lineage, then everything.
    pub fn scopes(&self) -> impl Iterator<Item = &str> {
        self.lineage().chain((!self.is_everything()).then_some(""))
    }

    pub fn is_within(&self, other: &Topic) -> bool {
        self.scopes().any(|ancestor| ancestor == other.as_str())
    }
}

/// Whether one of `topics` is `topic` or lies beneath it.
pub fn any_within(topics: &BTreeSet<Topic>, topic: &str) -> bool {
    let from = topics.range::<str, _>((Bound::Included(topic), Bound::Unbounded));
    let mut rests = from.map_while(|other| other.as_str().strip_prefix(topic));
    rests
        .find(|rest| rest.is_empty() || *rest >= "/")
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn is_folded(path: &str) -> bool {
    path.bytes().all(|byte| byte.is_ascii_graphic() && !byte.is_ascii_uppercase())
}

impl Borrow<str> for Topic {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for Topic {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if self.is_everything() { "*" } else { &self.0 })
    }
}

impl Serialize for Topic {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_topic_is_the_same_topic() {
        for typed in ["Work/Café", "SELF/work/cafe\u{301}.MD", "work / café/", " work/café.md "]
        {
            assert_eq!(Topic::parse(typed), Ok(Topic::of_file("work/CAFÉ.md")), "{typed}");
        }
        assert_eq!(Topic::parse("οδος"), Ok(Topic::of_file("ΟΔΟΣ.md")));
    }

    #[test]
    fn a_topic_that_could_not_match_as_meant_is_refused() {
        for typed in ["", "self/", "/work", "./work", "a//b", "../notes", "work/*", "a\\b", ".md"] {
            assert!(Topic::parse(typed).is_err(), "{typed}");
        }
        for typed in ["work/*.md", "work/sal*", "*/pay", "work/*-pay", "work\\*", "work/**"] {
            assert!(Topic::parse_rule(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn a_rule_can_name_every_file_and_folder_that_is_not_refused() {
        let pieces =
            ["", "a", "self", "*", "\\", " ", "\u{a0}", ".", ".md", "<<", "İ", "Σ", "\u{301}"];
        let pairs = pieces.iter().flat_map(|a| pieces.map(|b| format!("{a}{b}")));
        let all = Vec::from_iter(pairs.flat_map(|ab| pieces.map(|c| format!("{ab}{c}"))));
        let is_taken = |name: &str, is_folder| {
            !names::is_ignored(name)
                && names::Refusal::by_name(name.as_bytes(), is_folder, 0).is_none()
        };
        let mut topics = Vec::new();
        for name in &all {
            if is_taken(&format!("{name}.md"), false) {
                topics.extend(["", "self/"].map(|at| Topic::of_file(&format!("{at}{name}.md"))));
            }
            if is_taken(name, true) {
                topics.extend([Topic::of_folder(name), Topic::of_file(&format!("{name}/a.md"))]);
            }
        }
        assert!(topics.contains(&Topic::of_folder("*a/a")));
        for topic in topics {
            assert_eq!(Topic::parse_rule(&topic.as_rule()).as_ref(), Ok(&topic));
        }
    }
}
