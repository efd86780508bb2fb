//! A fact's place in the policy: its path below `self/`, without `.md`, lower-cased and in NFC.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::fmt;
use std::ops::Bound;

use serde::{Serialize, Serializer};
use unicode_normalization::UnicodeNormalization;

use crate::names;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic(Box<str>);

impl Topic {
    /// The whole of `self/`, written `*`. It is held as `""`, so a file named `*.md` is not it.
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
        let folded = Self::of_folder(typed);
        let path = folded.0.strip_prefix("self/").unwrap_or(&folded.0);
        let topic = Self::of_file(path.strip_suffix('/').unwrap_or(path));
        if typed.contains(char::is_control) {
            Err("it holds a control character")
        } else if typed.contains('*') {
            Err("there are no wildcards but a rule's lone \"*\"; a folder covers everything in it")
        } else if typed.contains('\\') {
            Err("its parts are joined by `/`, not `\\`")
        } else if topic.0.split('/').any(|part| matches!(part, "" | "." | "..")) {
            Err("it is a path below self/, with no empty, `.` or `..` part")
        } else {
            Ok(topic)
        }
    }

    /// Reads what a rule applies to: a topic, or `*`.
    pub fn parse_rule(typed: &str) -> Result<Self, &'static str> {
        if typed.trim() == "*" { Ok(Self::everything()) } else { Self::parse(typed) }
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
    }
}
