//! The only user of `serde_yaml`, which is archived upstream.
//!
//! A document becomes a tree whose scalars are the text as typed, whose keys are unique and know
//! their line, and whose `<<` merges are applied.

mod yaml_depth;
mod yaml_flat;

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::diagnostic::{Code, Diagnostic};
use crate::text;

/// The parser refuses more too, but only after a scan whose time grows with the depth.
const MAX_DEPTH: usize = 128;
/// Bounds what aliases may expand to, in bytes of tree.
const MAX_EXPANDED: usize = 32 << 20;

#[derive(Debug)]
pub enum Node<'a> {
    /// Empty, `~` or `null`.
    Absent,
    Text(Cow<'a, str>),
    /// A scalar that YAML reads as a number or a boolean, as typed.
    Bare(Cow<'a, str>),
    List(Vec<Node<'a>>),
    Map(Vec<Entry<'a>>),
}

#[derive(Debug)]
pub struct Entry<'a> {
    pub key: Cow<'a, str>,
    pub value: Node<'a>,
}

impl Node<'_> {
    pub fn scalar(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Bare(text) => Some(text),
            _ => None,
        }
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

/// YAML text, and where it stands in its file.
pub struct Source<'a> {
    pub path: &'a str,
    text: &'a str,
    lines_above: usize,
    line_starts: std::cell::OnceCell<Vec<usize>>,
}

impl<'a> Source<'a> {
    pub fn new(path: &'a str, text: &'a str, lines_above: usize) -> Self {
        Self { path, text, lines_above, line_starts: Default::default() }
    }

    pub fn parse(&self) -> Result<Node<'a>, Diagnostic> {
        let mut tree = yaml_flat::parse(self.text).map_or_else(|| self.parse_fully(), Ok)?;
        self.merge(&mut tree)?;
        Ok(tree)
    }

    pub(super) fn parse_fully(&self) -> Result<Node<'a>, Diagnostic> {
        if yaml_depth::exceeds(self.text, MAX_DEPTH) {
            let message = "the file is over the limit of 128 nested brackets";
            return Err(Diagnostic::new(self.path, Code::Size, message)
                .hint("close each bracket, and quote text that holds one"));
        }
        // Asked for any value, the parser turns `1.10` into 1.1. Where it did, a second pass
        // that knows the shape asks for text instead.
        let saw_bare = Cell::new(false);
        let mut tree = self.pass(None, &saw_bare)?;
        if saw_bare.get() {
            tree = self.pass(Some(&tree), &saw_bare)?;
        }
        if let Some(problem) = tree.scalar().and_then(|_| self.pasted_in(usize::MAX)) {
            return Err(problem);
        }
        Ok(tree)
    }

    /// The line of a key or scalar from this source. Escapes and folding lose it.
    pub fn line(&self, scalar: &str) -> Option<usize> {
        let offset = self.offset(scalar)?;
        let starts = self
            .line_starts
            .get_or_init(|| text::lines(self.text).filter_map(|line| self.offset(line)).collect());
        Some(self.lines_above + starts.partition_point(|&start| start <= offset))
    }

    /// Where a key or scalar from this source starts in its text.
    pub fn offset(&self, scalar: &str) -> Option<usize> {
        let offset = scalar.as_ptr().addr().checked_sub(self.text.as_ptr().addr())?;
        (offset < self.text.len()).then_some(offset)
    }

    pub fn problem(&self, near: &str, code: Code, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(self.path, code, message).at(self.line(near))
    }

    fn pass(&self, shape: Option<&Node>, saw_bare: &Cell<bool>) -> Result<Node<'a>, Diagnostic> {
        let room = Cell::new(Some(MAX_EXPANDED));
        let seed = Seed { shape, room: &room, saw_bare };
        seed.deserialize(serde_yaml::Deserializer::from_str(self.text)).map_err(|error| {
            if room.get().is_none() {
                let message = "the YAML expands past the limit of 32 MiB";
                return Diagnostic::new(self.path, Code::Size, message).hint("use fewer aliases");
            }
            let message = error.to_string();
            if message.contains("more than one document") {
                let fence = text::lines(self.text).skip(1).filter(|line| line.starts_with("---"));
                let fence = fence.last().unwrap_or_default();
                return self
                    .problem(fence, Code::Yaml, "a second YAML document starts here")
                    .hint("delete the `---` line and join the two parts");
            }
            // The parser's own line numbers would be off by the lines above.
            let cause = message.split(" at line ").next().unwrap_or(&message);
            let line = error.location().map(|at| self.lines_above + at.line());
            if let Some(problem) = self.pasted_in(line.unwrap_or(usize::MAX)) {
                return problem;
            }
            let rest = error.location().and_then(|at| self.text.get(at.index()..));
            let at_star = cause.contains("alphabetic or numeric")
                && rest
                    .is_some_and(|rest| self.text[..self.text.len() - rest.len()].ends_with('*'));
            let hint = match self.text.contains('\t') {
                _ if at_star => "YAML reads a bare * as an alias: put it in quotes, as in \"*\"",
                true => "indent with spaces, not tabs, and quote values that hold punctuation",
                false => "check the indentation, and quote values that hold punctuation",
            };
            Diagnostic::new(self.path, Code::Yaml, cause).at(line).hint(hint)
        })
    }

    /// Names what a web page, a chat or an input method left in the YAML, on `last_line` or before.
    /// The parser stumbles only later, and the owner cannot see the difference.
    fn pasted_in(&self, last_line: usize) -> Option<Diagnostic> {
        let is_odd_space = |c: char| c.is_whitespace() && !c.is_ascii();
        let lines = text::lines(self.text).take(last_line.saturating_sub(self.lines_above));
        lines.filter(|line| !line.trim_start().starts_with('#')).find_map(|line| {
            let (key, value) = line.split_once(':').unwrap_or((line, ""));
            let indent = &key[..key.len() - key.trim_start().len()];
            let (message, hint) = if line.starts_with("```") {
                ("this is a Markdown code fence", "delete it, and the one that closes it")
            } else if indent.contains(is_odd_space) || value.starts_with(is_odd_space) {
                ("this line has a no-break or wide space", "retype its spaces")
            } else if key.contains('：') {
                ("this line has a full-width colon", "write `: ` in its place")
            } else {
                return None;
            };
            Some(self.problem(line, Code::Yaml, message).hint(hint))
        })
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
            if !seen.insert(entry.key.clone()) {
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
            entries.extend(merged.into_iter().filter(|entry| seen.insert(entry.key.clone())));
        }
        Ok(())
    }

    pub fn repeated(&self, key: &str) -> Diagnostic {
        self.problem(key, Code::Yaml, format!("the key `{key}` appears twice")).hint("keep one")
    }
}

#[derive(Clone, Copy)]
struct Seed<'s> {
    /// The same node from the first pass.
    shape: Option<&'s Node<'s>>,
    room: &'s Cell<Option<usize>>,
    saw_bare: &'s Cell<bool>,
}

impl Seed<'_> {
    fn spend<E: de::Error>(self, bytes: usize) -> Result<(), E> {
        self.room.set(self.room.get().and_then(|room| room.checked_sub(bytes)));
        self.room.get().map(drop).ok_or_else(|| E::custom("too large"))
    }

    fn bare<'a, E>(self) -> Result<Node<'a>, E> {
        self.saw_bare.set(true);
        Ok(Node::Bare(Cow::Borrowed("")))
    }

    fn child(self, index: usize) -> Self {
        let shape = match self.shape {
            Some(Node::List(items)) => items.get(index),
            Some(Node::Map(entries)) => entries.get(index).map(|entry| &entry.value),
            _ => None,
        };
        Self { shape, ..self }
    }
}

impl<'de> DeserializeSeed<'de> for Seed<'_> {
    type Value = Node<'de>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node<'de>, D::Error> {
        self.spend(size_of::<Node>())?;
        match self.shape {
            Some(Node::Bare(_)) => AsTyped(self).deserialize(deserializer).map(Node::Bare),
            _ => deserializer.deserialize_any(self),
        }
    }
}

macro_rules! visit_bare {
    ($($method:ident($kind:ty)),*) => {$(
        fn $method<E: de::Error>(self, _: $kind) -> Result<Node<'de>, E> {
            self.bare()
        }
    )*};
}

impl<'de> Visitor<'de> for Seed<'_> {
    type Value = Node<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that does not start with `!`")
    }

    visit_bare!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));
    visit_bare!(visit_i128(i128), visit_u128(u128));

    fn visit_unit<E: de::Error>(self) -> Result<Node<'de>, E> {
        Ok(Node::Absent)
    }

    fn visit_none<E: de::Error>(self) -> Result<Node<'de>, E> {
        Ok(Node::Absent)
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<Node<'de>, E> {
        AsTyped(self).visit_borrowed_str(text).map(Node::Text)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node<'de>, E> {
        AsTyped(self).visit_str(text).map(Node::Text)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Node<'de>, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = seq.next_element_seed(self.child(items.len()))? {
            items.push(item);
        }
        Ok(Node::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node<'de>, A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = map.next_key_seed(AsTyped(self))? {
            entries.push(Entry { key, value: map.next_value_seed(self.child(entries.len()))? });
        }
        Ok(Node::Map(entries))
    }
}

/// Reads a scalar as text, borrowed from the source where it can be: that is how lines are found.
struct AsTyped<'s>(Seed<'s>);

impl<'de> DeserializeSeed<'de> for AsTyped<'_> {
    type Value = Cow<'de, str>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<'de> Visitor<'de> for AsTyped<'_> {
    type Value = Cow<'de, str>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a plain key")
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<Self::Value, E> {
        self.0.spend(text.len()).map(|()| text.into())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        self.0.spend(text.len()).map(|()| text.to_owned().into())
    }
}
