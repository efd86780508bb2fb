//! Finds the quoted scalars of a document in its text. The parser loses the place of one that has
//! an escape or a line break.

use std::collections::HashMap;
use std::ops::Range;

use doss_gate::yaml::{Node, Source};

/// Where each stands with its quotes, by the address of its value in the tree.
#[derive(Default)]
pub struct Quoted {
    places: HashMap<*const u8, Range<usize>>,
    /// The end of the last scalar that was found.
    searched: usize,
}

impl Quoted {
    pub fn find(source: &Source, text: &str, tree: &Node) -> Self {
        let mut quoted = Self::default();
        quoted.visit(source, text, tree);
        quoted
    }

    pub fn place(&self, scalar: &str) -> Option<Range<usize>> {
        self.places.get(&scalar.as_ptr()).cloned()
    }

    fn visit(&mut self, source: &Source, text: &str, node: &Node) {
        match node {
            Node::Absent => {}
            Node::Text(scalar) | Node::Bare(scalar) => self.locate(source, text, scalar),
            Node::List(items) => items.iter().for_each(|item| self.visit(source, text, item)),
            Node::Map(entries) => entries.iter().for_each(|entry| {
                self.locate(source, text, &entry.key);
                self.visit(source, text, &entry.value);
            }),
        }
    }

    fn locate(&mut self, source: &Source, text: &str, scalar: &str) {
        let offset = source.offset(scalar);
        // An alias repeats what stands earlier.
        let Some(gap) = text.get(self.searched..offset.unwrap_or(text.len())) else { return };
        let place = first_quote(gap).and_then(|at| quoted_at(text, self.searched + at));
        let is_it = |place: &Range<usize>| match offset {
            Some(offset) => place.contains(&offset),
            None => {
                let alone = Source::new("", &text[place.clone()], 0).parse();
                alone.is_ok_and(|node| node.scalar() == Some(scalar))
            }
        };
        if let Some(place) = place.filter(is_it) {
            self.searched = place.end;
            self.places.insert(scalar.as_ptr(), place);
        } else if let Some(offset) = offset {
            self.searched = offset + scalar.len();
        }
    }
}

/// Outside comments.
fn first_quote(gap: &str) -> Option<usize> {
    let mut in_comment = false;
    gap.bytes().position(|byte| {
        in_comment = byte == b'#' || (in_comment && !matches!(byte, b'\n' | b'\r'));
        !in_comment && matches!(byte, b'"' | b'\'')
    })
}

/// From the quote at `start` through the one that closes it.
fn quoted_at(text: &str, start: usize) -> Option<Range<usize>> {
    let (quote, mut end) = (text.as_bytes()[start], start + 1);
    loop {
        match (quote, text.as_bytes().get(end..)?) {
            (b'"', [b'\\', ..]) | (b'\'', [b'\'', b'\'', ..]) => end += 2,
            (_, [byte, ..]) if *byte == quote => return Some(start..end + 1),
            _ => end += 1,
        }
    }
}
