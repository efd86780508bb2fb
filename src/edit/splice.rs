//! Rewrites a YAML text to say something else, and touches only what differs.
//!
//! The splices are a best effort. What makes them safe is the last step: the new text is parsed,
//! and must say exactly what was wanted.

use std::collections::BTreeMap;
use std::ops::Range;

use doss_gate::text;
use doss_gate::yaml::{Node, YamlText};

use super::layout::{Layout, Part, parts};
use super::tree::{Child, Style, Value};

/// `None` if that cannot be done in place, as when an alias would carry a change elsewhere.
pub fn rewrite(text: &str, wanted: &Value) -> Option<String> {
    let (tree, layout) = (YamlText::new("", text, 0).parse().ok()?, Layout { text });
    let mut splicer = Splicer { style: style_of(&layout, &tree), layout, splices: Vec::new() };
    splicer.document(&tree, wanted)?;
    splicer.splices.sort_by_key(|(range, _)| (range.start, range.end));
    let (mut result, mut done) = (String::new(), 0);
    for (range, new) in &splicer.splices {
        result += text.get(done..range.start)?;
        result += new;
        done = range.end;
    }
    result += &text[done..];
    let is_right = wanted.equals(&YamlText::new("", &result, 0).parse().ok()?);
    is_right.then_some(result)
}

fn style_of(layout: &Layout, tree: &Node) -> Style {
    let first_line = text::lines(layout.text).next().unwrap_or_default();
    let newline = ["\r\n", "\r"].into_iter().find(|ending| first_line.ends_with(ending));
    let nested = parts(tree).into_iter().flat_map(|section| parts(section.node));
    let mut indents = nested.filter_map(|part| Some(layout.indent(layout.start(&part)?)));
    Style {
        newline: newline.unwrap_or("\n"),
        indent: indents.find(|&indent| indent > 0).unwrap_or(2),
        always_quote: layout
            .opener(0)
            .is_some_and(|at| layout.after(layout.next_token(at), "\"").is_some()),
    }
}

struct Splicer<'a> {
    layout: Layout<'a>,
    style: Style,
    splices: Vec<(Range<usize>, String)>,
}

impl Splicer<'_> {
    fn insert(&mut self, at: usize, new: String) {
        self.splices.push((at..at, new));
    }

    fn document(&mut self, tree: &Node, wanted: &Value) -> Option<()> {
        if self.layout.opener(0).is_some() {
            return self.flow(&parts(tree), wanted, 0);
        }
        self.lines(&parts(tree), wanted)?;
        let end = self.layout.text.trim_end_matches(['\n', '\r']).len();
        let sections = self.style.block(added(wanted), 0);
        self.insert(end, if end == 0 { sections.trim_start().into() } else { sections });
        Some(())
    }

    /// Brings the parts that stay up to date, and returns those that go.
    fn kept<'p, 'n>(
        &mut self,
        parts: &'p [Part<'n>],
        wanted: &Value,
        in_flow: bool,
    ) -> Option<Vec<&'p Part<'n>>> {
        let mut gone: BTreeMap<_, _> = parts.iter().enumerate().collect();
        for child in wanted.children() {
            let Some(part) = child.origin.and_then(|origin| gone.remove(&origin)) else { continue };
            if let Some(key) = part.key.filter(|key| **key != &*child.key) {
                self.splices.push((key.span.clone(), self.style.scalar(&child.key)));
            }
            if !child.value.equals(part.node) {
                self.value(part, &child.value, in_flow)?;
            }
        }
        Some(gone.into_values().collect())
    }

    fn value(&mut self, part: &Part, wanted: &Value, in_flow: bool) -> Option<()> {
        let (slot, inner) = (self.layout.slot(part)?, parts(part.node));
        if self.layout.after(self.layout.next_token(slot), "*").is_some() {
            return None;
        }
        if !inner.is_empty() {
            return match self.layout.opener(slot) {
                Some(_) => self.flow(&inner, wanted, slot),
                None => self.block(&inner, wanted, slot),
            };
        }
        let end = self.layout.end(part.node, slot)?;
        match (part.node.placed(), wanted) {
            (Some(old), _) => self.splices.push((old.span.clone(), self.style.flow(wanted))),
            // Empty brackets may hold a comment.
            _ if self.layout.text[slot..end].contains('#') => self.flow(&inner, wanted, slot)?,
            (_, Value::Map(entries)) if !in_flow && !entries.is_empty() => {
                let column = self.layout.indent(slot) + self.style.indent;
                self.splices.push((slot..end, String::new()));
                self.insert(self.layout.line_end(end), self.style.block(entries, column));
            }
            _ => self.splices.push((slot..end, format!(" {}", self.style.flow(wanted)))),
        }
        Some(())
    }

    /// Updates or deletes each of the parts, which have lines of their own.
    fn lines(&mut self, parts: &[Part], wanted: &Value) -> Option<()> {
        for part in self.kept(parts, wanted, false)? {
            let span = self.span(part)?;
            self.delete(self.layout.skip_spaces(self.layout.line_start(span.start))..span.end);
        }
        Some(())
    }

    /// A map or list with a line for each part.
    fn block(&mut self, parts: &[Part], wanted: &Value, slot: usize) -> Option<()> {
        self.lines(parts, wanted)?;
        if wanted.children().is_empty() {
            self.insert(slot, format!(" {}", self.style.flow(wanted)));
        }
        if added(wanted).next().is_some() {
            let last = self.span(self.layout.last_written(parts, slot)?)?;
            let lines = self.style.block(added(wanted), self.layout.indent(last.start));
            self.insert(self.layout.line_end(last.end), lines);
        }
        Some(())
    }

    /// A map or list in brackets.
    fn flow(&mut self, parts: &[Part], wanted: &Value, slot: usize) -> Option<()> {
        let mut lost_its_last = false;
        for part in self.kept(parts, wanted, true)? {
            let span = self.span(part)?;
            let comma = self.layout.comma_after(span.end);
            lost_its_last |= comma.is_none();
            match comma {
                Some(comma) if self.layout.skip_spaces(span.end) + 1 < comma => {
                    self.delete(span);
                    self.delete(comma - 1..comma);
                }
                _ => self.delete(span.start..comma.unwrap_or(span.end)),
            }
        }
        let new =
            Vec::from_iter(added(wanted).map(|child| self.style.flow_child(child))).join(", ");
        let mut kept = wanted.children().iter().filter_map(|child| parts.get(child.origin?));
        let Some(last) = kept.rfind(|part| self.layout.start(part) >= Some(slot)) else {
            self.insert(self.layout.opener(slot)?, new);
            return Some(());
        };
        let last = self.span(last)?;
        let comma = self.layout.comma_after(last.end);
        let (rest, line_end) = (comma.unwrap_or(last.end), self.layout.line_end(last.end));
        if lost_its_last {
            let spaces_end = Some(self.layout.skip_spaces(rest));
            let end = spaces_end.filter(|&end| end == self.layout.next_token(rest));
            self.splices.push((rest - 1..end.unwrap_or(rest), String::new()));
        }
        let has_own_line =
            self.layout.starts_line(last.start) && self.layout.next_token(rest) > line_end;
        if new.is_empty() {
        } else if has_own_line && !lost_its_last {
            let (before, after) = if comma.is_some() { ("", ",") } else { (",", "") };
            let indent = " ".repeat(self.layout.indent(last.start));
            self.insert(last.end, before.into());
            self.insert(line_end, format!("{}{indent}{new}{after}", self.style.newline));
        } else {
            self.insert(last.end, format!(", {new}"));
        }
        Some(())
    }

    fn span(&self, part: &Part) -> Option<Range<usize>> {
        Some(self.layout.start(part)?..self.layout.end(part.node, self.layout.slot(part)?)?)
    }

    /// With the spaces after it, and with its line if nothing is left there. A comment stays.
    fn delete(&mut self, span: Range<usize>) {
        let (mut start, end) = (span.start, self.layout.skip_spaces(span.end));
        if self.layout.starts_line(start) && end == self.layout.line_end(end) {
            let above = &self.layout.text[..self.layout.line_start(start)];
            let newline = if above.ends_with("\r\n") { 2 } else { 1 };
            start = above.len().saturating_sub(newline);
        }
        self.splices.push((start..end, String::new()));
    }
}

fn added(wanted: &Value) -> impl Iterator<Item = &Child> {
    wanted.children().iter().filter(|child| child.origin.is_none())
}
