//! Puts back the comments that a merged policy lost with the lines around them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;
use doss_gate::text;
use doss_gate::yaml::{Node, YamlText};

use crate::edit::layout::Layout;
use crate::edit::{PolicyFile, encode_like, invalid};

/// The keys that lead to a key or an item, and that one last.
type Path = Vec<String>;

struct Outline {
    text: String,
    /// Each key and scalar, by where it starts: where it ends, and its path.
    scalars: BTreeMap<usize, (usize, Path)>,
    /// From the `#` to the end of its line.
    comments: Vec<Range<usize>>,
}

/// `files` are the common ancestor and the two sides. A comment that one side deleted stays deleted.
pub fn restore(merged: PolicyFile, [base, ours, theirs]: [&PolicyFile; 3]) -> Result<PolicyFile> {
    let (result, sides) = (Outline::of(&merged)?, [Outline::of(ours)?, Outline::of(theirs)?]);
    let wanted = super::sets(&Outline::of(base)?.texts(), &sides[0].texts(), &sides[1].texts());
    let mut missing = &wanted - &result.texts();
    let newline = if result.text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut taken = BTreeSet::from_iter(result.comments.iter().map(|comment| comment.end));
    let mut insertions = BTreeMap::<usize, String>::new();
    for side in &sides {
        for place in
            side.comments.iter().filter(|it| missing.remove(side.text[(*it).clone()].trim_end()))
        {
            let (comment, line) = (side.text[place.clone()].trim_end(), side.line(place.start));
            let follows_text = !side.text[line.start..place.start].trim().is_empty();
            let subject = side.scalars.range(line.start..).next().map(|(_, (_, path))| path);
            let (at, new) = match subject.and_then(|path| result.line_of(path)) {
                Some(line) if follows_text && taken.insert(line.end) => {
                    (line.end, format!("  {comment}"))
                }
                Some(line) => {
                    let indent =
                        result.text[line.clone()].split(|c| c != ' ').next().unwrap_or_default();
                    (line.start, format!("{indent}{comment}{newline}"))
                }
                None if result.text.ends_with('\n') => {
                    (result.text.len(), format!("{comment}{newline}"))
                }
                None => (result.text.len(), format!("{newline}{comment}")),
            };
            insertions.entry(at).or_default().push_str(&new);
        }
    }
    let mut text = result.text;
    insertions.iter().rev().for_each(|(&at, new)| text.insert_str(at, new));
    PolicyFile::parse(encode_like(&ours.bytes, &text)).map_err(invalid)
}

impl Outline {
    fn of(file: &PolicyFile) -> Result<Self> {
        let text = file.text()?;
        let tree = YamlText::new("", &text, 0).parse().map_err(invalid)?;
        let mut outline =
            Self { text: text.clone(), scalars: BTreeMap::new(), comments: Vec::new() };
        outline.visit(&tree, &[]);
        let mut start = 0;
        for line in text::lines(&outline.text) {
            let hashes = line.match_indices('#').map(|(at, _)| start + at);
            let end = start + line.trim_end_matches(['\r', '\n']).len();
            let comment = hashes.into_iter().find(|&at| !outline.is_in_scalar(at));
            outline.comments.extend(comment.map(|at| at..end));
            start += line.len();
        }
        Ok(outline)
    }

    fn visit(&mut self, node: &Node, path: &[String]) {
        let inside = |name: &str| [path, &[name.to_lowercase()]].concat();
        match node {
            Node::Absent => {}
            Node::Text(it) => {
                self.scalars.entry(it.span.start).or_insert((it.span.end, inside(it)));
            }
            Node::List(items) => items.iter().for_each(|item| self.visit(item, path)),
            Node::Map(entries) => entries.iter().for_each(|entry| {
                let (span, path) = (&entry.key.span, inside(&entry.key));
                self.scalars.entry(span.start).or_insert((span.end, path.clone()));
                self.visit(&entry.value, &path);
            }),
        }
    }

    fn texts(&self) -> BTreeSet<String> {
        self.comments.iter().map(|it| self.text[it.clone()].trim_end().to_owned()).collect()
    }

    fn is_in_scalar(&self, at: usize) -> bool {
        self.scalars.range(..at).next_back().is_some_and(|(_, (end, _))| at < *end)
    }

    /// The line that holds `at`, without its line break.
    fn line(&self, at: usize) -> Range<usize> {
        let layout = Layout { text: &self.text };
        layout.line_start(at)..layout.line_end(at)
    }

    /// `None` also if a scalar runs into or out of that line, since a comment would become its text.
    fn line_of(&self, path: &Path) -> Option<Range<usize>> {
        let (&start, _) = self.scalars.iter().find(|(_, (_, its))| its == path)?;
        Some(self.line(start))
            .filter(|it| !self.is_in_scalar(it.start) && !self.is_in_scalar(it.end))
    }
}
