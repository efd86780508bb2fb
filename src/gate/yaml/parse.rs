//! Builds the tree from the parser's events, within limits, and says what is wrong with the text.

use std::collections::HashMap;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, Span, StrInput};

use super::{Entry, Node, Scalar, YamlText};
use crate::diagnostic::{Code, Diagnostic};
use crate::text;

const MAX_DEPTH: usize = 128;
/// Bounds what anchors and aliases may copy, in bytes of tree.
const MAX_COPIED: usize = 32 << 20;

struct Builder<'s, 'a> {
    source: &'s YamlText<'a>,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node<'a>>,
    copied: usize,
}

pub fn document<'a>(source: &YamlText<'a>) -> Result<Node<'a>, Diagnostic> {
    refuse_hidden_lines(source)?;
    // These follow libyaml, by which stored vaults were read.
    let options = granit_parser::options! {
        bom_inside_document_as_content: true,
        block_scalar_eof_without_line_feed: true,
        block_scalar_indent_at_least_one: true,
    };
    let parser = Parser::new_from_str_with_options(source.text, options);
    let mut builder = Builder { source, parser, anchors: HashMap::new(), copied: 0 };
    let mut tree = None;
    loop {
        match builder.next()? {
            (Event::StreamEnd { .. }, _) => break,
            (Event::DocumentStart { .. }, span) if tree.is_some() => {
                let problem =
                    builder.fault(span.start.line(), "a second YAML document starts here");
                return Err(problem.hint("delete the `---` line and join the two parts"));
            }
            (Event::DocumentStart { .. }, _) => tree = builder.node(0)?,
            _ => {}
        }
    }
    let tree = tree.unwrap_or(Node::Absent);
    tree.scalar().and_then(|_| pasted_in(source, usize::MAX)).map_or(Ok(tree), Err)
}

impl<'a> Builder<'_, 'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), Diagnostic> {
        let event = self.parser.next().ok_or_else(|| self.fault(1, "the YAML ends too early"))?;
        event.map_err(|error| self.explain(&error))
    }

    /// The next node, or `None` at the end of the list or map that holds it.
    fn node(&mut self, depth: usize) -> Result<Option<Node<'a>>, Diagnostic> {
        let (event, span) = self.next()?;
        self.built(event, span, depth, false)
    }

    fn built(
        &mut self,
        event: Event<'a>,
        span: Span,
        depth: usize,
        is_key: bool,
    ) -> Result<Option<Node<'a>>, Diagnostic> {
        let line = span.start.line();
        let placed =
            |text| Node::Text(Scalar { text, span: span.byte_range().unwrap_or_default(), line });
        let (node, anchor, tag) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_null = matches!(style, ScalarStyle::Plain { .. })
                    && matches!(&*value, "" | "~" | "null" | "Null" | "NULL")
                    && tag.as_ref().is_none_or(|tag| tag.is_yaml_core_schema_tag("null"));
                (if is_null && !is_key { Node::Absent } else { placed(value) }, anchor_id, tag)
            }
            Event::SequenceStart { .. } | Event::MappingStart { .. } if depth == MAX_DEPTH => {
                return Err(self.too_deep());
            }
            Event::SequenceStart { anchor_id, tag, .. } => {
                let items = std::iter::from_fn(|| self.node(depth + 1).transpose());
                (Node::List(items.collect::<Result<_, _>>()?), anchor_id, tag)
            }
            Event::MappingStart { anchor_id, tag, .. } => {
                let entries = std::iter::from_fn(|| self.entry(depth + 1).transpose());
                (Node::Map(entries.collect::<Result<_, _>>()?), anchor_id, tag)
            }
            Event::Alias { anchor_id, .. } => {
                let Some(node) = self.anchors.get(&anchor_id).cloned() else {
                    return Err(self.fault(line, "an alias stands inside what it names"));
                };
                self.count_copy(&node, depth)?;
                (if let Node::Text(scalar) = node { placed(scalar.text) } else { node }, 0, None)
            }
            _ => return Ok(None),
        };
        if tag.is_some_and(|tag| tag.original().starts_with('!') && tag.original_handle() != "!!") {
            return Err(self.fault(line, "a value starts with `!`").hint("put it in quotes"));
        }
        if anchor != 0 {
            self.count_copy(&node, depth)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    fn entry(&mut self, depth: usize) -> Result<Option<Entry<'a>>, Diagnostic> {
        let (event, span) = self.next()?;
        match self.built(event, span, depth, true)? {
            Some(Node::Text(key)) => Ok(self.node(depth)?.map(|value| Entry { key, value })),
            Some(_) => Err(self
                .fault(span.start.line(), "a list or a map stands where a key belongs")
                .hint("quote text that starts with a bracket")),
            None => Ok(None),
        }
    }

    /// Aliases can make a small file both huge and deep.
    fn count_copy(&mut self, node: &Node, depth: usize) -> Result<(), Diagnostic> {
        self.copied += size_of::<Node>() + node.scalar().map_or(0, str::len);
        match node {
            _ if self.copied > MAX_COPIED => {
                let message = "the YAML expands past the limit of 32 MiB";
                Err(Diagnostic::new(self.source.path, Code::Size, message)
                    .hint("use fewer aliases"))
            }
            Node::Absent | Node::Text(_) => Ok(()),
            _ if depth == MAX_DEPTH => Err(self.too_deep()),
            Node::List(items) => items.iter().try_for_each(|item| self.count_copy(item, depth + 1)),
            Node::Map(entries) => entries.iter().try_for_each(|entry| {
                self.copied += size_of::<Scalar>() + entry.key.len();
                self.count_copy(&entry.value, depth + 1)
            }),
        }
    }

    fn too_deep(&self) -> Diagnostic {
        let message = "the file is over the limit of 128 nested brackets";
        Diagnostic::new(self.source.path, Code::Size, message)
            .hint("close each bracket, and quote text that holds one")
    }

    fn fault(&self, line: usize, message: impl Into<String>) -> Diagnostic {
        fault(self.source, line, message)
    }

    fn explain(&self, error: &ScanError) -> Diagnostic {
        let hint = match error.kind() {
            ErrorKind::RecursionLimitExceeded => return self.too_deep(),
            ErrorKind::MissingAnchorOrAliasName | ErrorKind::UnknownAnchor => {
                "YAML reads a bare * as an alias: put it in quotes, as in \"*\""
            }
            _ if self.source.text.contains('\t') => {
                "indent with spaces, not tabs, and quote values that hold punctuation"
            }
            _ => "check the indentation, and quote values that hold punctuation",
        };
        let line = error.marker().line();
        pasted_in(self.source, line).unwrap_or_else(|| self.fault(line, error.info()).hint(hint))
    }
}

fn fault(source: &YamlText, line: usize, message: impl Into<String>) -> Diagnostic {
    Diagnostic::new(source.path, Code::Yaml, message).at(source.lines_above + line)
}

/// Editors and older parsers start a new line at these. A key or a rule there must not become part
/// of a comment or a value.
fn refuse_hidden_lines(source: &YamlText) -> Result<(), Diagnostic> {
    let hides_a_line = |line: &str| {
        let halves = line.trim_end().split_once(['\u{85}', '\u{2028}', '\u{2029}']);
        halves.is_some_and(|(_, rest)| line.contains('#') || rest.contains(':'))
    };
    text::lines(source.text).position(hides_a_line).map_or(Ok(()), |index| {
        let problem = fault(source, index + 1, "this line holds a Unicode line separator");
        Err(problem.hint("put an ordinary line break in its place"))
    })
}

/// Names what a web page, a chat or an input method left in the YAML, on `last_line` or before.
/// The parser stumbles only later, and the owner cannot see the difference.
fn pasted_in(source: &YamlText, last_line: usize) -> Option<Diagnostic> {
    let is_odd_space = |c: char| c.is_whitespace() && !c.is_ascii();
    let lines = text::lines(source.text).zip(1..=last_line);
    lines.filter(|(line, _)| !line.trim_start().starts_with('#')).find_map(|(line, number)| {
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
        Some(fault(source, number, message).hint(hint))
    })
}
