//! Reads YAML into a tree whose scalars are the text as typed and know their place, whose keys are
//! unique, and whose aliases and `<<` merges are applied.

mod flat;
mod parse;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::ops::{Deref, Range};

use crate::diagnostic::{Code, Diagnostic};

#[derive(Clone, Debug)]
pub enum Node<'a> {
    /// Empty, `~` or `null`.
    Absent,
    /// Also a number or a boolean, so `1.10` stays `1.10`.
    Text(Scalar<'a>),
    List(Vec<Node<'a>>),
    Map(Vec<Entry<'a>>),
}

#[derive(Clone, Debug)]
pub struct Entry<'a> {
    pub key: Scalar<'a>,
    pub value: Node<'a>,
}

#[derive(Clone, Debug)]
pub struct Scalar<'a> {
    text: Cow<'a, str>,
    /// Its bytes in the source, with any quotes.
    pub span: Range<usize>,
    /// In the source, from 1.
    line: usize,
}

/// YAML text, and where it stands in its file.
pub struct YamlText<'a> {
    pub path: &'a str,
    text: &'a str,
    lines_above: usize,
}

impl<'a> Node<'a> {
    pub fn scalar(&self) -> Option<&str> {
        self.placed().map(|scalar| &**scalar)
    }

    /// The scalar with its place.
    pub fn placed(&self) -> Option<&Scalar<'a>> {
        if let Self::Text(scalar) = self { Some(scalar) } else { None }
    }

    /// The entries of a map. An absent value is an empty map.
    pub fn entries(&self) -> Option<&[Entry<'_>]> {
        match self {
            Self::Map(entries) => Some(entries),
            Self::Absent => Some(&[]),
            _ => None,
        }
    }

    /// The items of a list. One item needs no brackets, and an absent value is an empty list.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            Self::Absent => &[],
            one => std::slice::from_ref(one),
        }
    }
}

impl Deref for Scalar<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl PartialEq<&str> for Scalar<'_> {
    fn eq(&self, other: &&str) -> bool {
        self.text == *other
    }
}

impl fmt::Display for Scalar<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self)
    }
}

impl<'a> YamlText<'a> {
    pub fn new(path: &'a str, text: &'a str, lines_above: usize) -> Self {
        Self { path, text, lines_above }
    }

    pub fn parse(&self) -> Result<Node<'a>, Diagnostic> {
        let mut tree = flat::parse(self.text).map_or_else(|| parse::document(self), Ok)?;
        self.merge(&mut tree)?;
        Ok(tree)
    }

    /// In the file.
    pub fn line(&self, scalar: &Scalar) -> Option<usize> {
        Some(self.lines_above + scalar.line)
    }

    pub fn problem(&self, near: &Scalar, code: Code, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(self.path, code, message).at(self.line(near))
    }

    pub fn repeated(&self, key: &Scalar) -> Diagnostic {
        self.problem(key, Code::Yaml, format!("the key `{key}` appears twice")).hint("keep one")
    }

    /// Refuses a repeated key, then applies `<<`: a map's own keys win, then earlier sources.
    fn merge(&self, node: &mut Node<'a>) -> Result<(), Diagnostic> {
        let entries = match node {
            Node::List(items) => return items.iter_mut().try_for_each(|item| self.merge(item)),
            Node::Map(entries) => entries,
            _ => return Ok(()),
        };
        let mut seen = HashSet::with_capacity(entries.len());
        for entry in entries.iter_mut() {
            if !seen.insert(entry.key.text.clone()) {
                return Err(self.repeated(&entry.key));
            }
            self.merge(&mut entry.value)?;
        }
        let Some(at) = entries.iter().position(|entry| entry.key == "<<") else { return Ok(()) };
        let Entry { key, value } = entries.remove(at);
        for source in if let Node::List(sources) = value { sources } else { vec![value] } {
            let Node::Map(merged) = source else {
                return Err(self.problem(&key, Code::Yaml, "`<<` takes a map or a list of maps"));
            };
            entries.extend(merged.into_iter().filter(|entry| seen.insert(entry.key.text.clone())));
        }
        Ok(())
    }
}
