//! What each restricted tag in a body covers: a section, a callout, or else the whole fact.
//!
//! A tag covers less than the whole only where the section or callout is beyond doubt, and a
//! section ends only at a heading that is.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::Serialize;

use super::body::Body;
use super::comments;
use super::markdown::{Blocks, CodeRanges, Fences, Heading, without_containers};
use super::summary::Fingerprint;
use super::tags::{self, Written};
use crate::policy::only_for::Tag;
use crate::policy::reading::ReadOptions;
use crate::text::{self, is_blank, is_heading};

pub const MAX_PARTS: usize = 1000;
/// A summary holds a fingerprint for each set of these tags.
pub const MAX_PART_TAGS: usize = 10;

/// A section, a callout or a footnote of one, and one tag that covers it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Part {
    pub tag: Tag,
    pub first_line: usize,
    pub last_line: usize,
    /// Of its first line, by which it is known in another version.
    #[serde(skip)]
    pub title: Fingerprint,
    /// In the body as it was typed.
    #[serde(skip)]
    range: Range<usize>,
}

#[derive(Default)]
pub struct Coverage {
    /// The tags that cover the whole fact.
    pub whole: BTreeSet<Tag>,
    /// In the order of the file. They may nest.
    pub parts: Vec<Part>,
}

/// Over [`MAX_PARTS`] or [`MAX_PART_TAGS`].
pub struct TooMany;

impl Coverage {
    /// `body` is as it was typed, and starts on `first_line` of its file.
    pub fn of(
        (body, first_line): (&str, usize),
        comments: &[Range<usize>],
        options: &ReadOptions,
    ) -> Result<Self, TooMany> {
        let (mut coverage, layout) =
            (Self::default(), LazyCell::new(|| Layout::of(body, comments)));
        for written in tags::in_text(body) {
            for tag in options.restricted(written.name).filter(|_| !layout.is_code(&written)) {
                if coverage.whole.contains(tag) {
                    continue;
                }
                match layout.part_around(&written) {
                    Some(_) if coverage.parts.len() == MAX_PARTS => return Err(TooMany),
                    Some(range) => coverage.parts.push(layout.part(tag.clone(), range, first_line)),
                    None => drop(coverage.whole.insert(tag.clone())),
                }
            }
        }
        if !coverage.parts.is_empty() {
            coverage.add_definitions(&layout, first_line)?;
        }
        coverage.parts.sort_by(|a, b| (a.first_line, &a.tag).cmp(&(b.first_line, &b.tag)));
        coverage.parts.dedup();
        if coverage.part_tags().len() > MAX_PART_TAGS { Err(TooMany) } else { Ok(coverage) }
    }

    /// A footnote or a link's address belongs to each part that uses it, wherever it is defined.
    fn add_definitions(&mut self, layout: &Layout, first_line: usize) -> Result<(), TooMany> {
        let definitions = layout.definitions();
        let (mut covered, mut next) = (BTreeSet::new(), 0);
        while let Some(Part { tag, range, .. }) =
            self.parts.get(next).filter(|_| !definitions.is_empty()).cloned()
        {
            let labels = layout.body[range.clone()].split('[').filter_map(|it| it.split_once(']'));
            for defined in labels.filter_map(|(typed, _)| definitions.get(&label(typed))).flatten()
            {
                if !range.contains(&defined.start) && covered.insert((tag.clone(), defined.start)) {
                    self.parts.push(layout.part(tag.clone(), defined.clone(), first_line));
                }
            }
            if self.parts.len() > MAX_PARTS {
                return Err(TooMany);
            }
            next += 1;
        }
        Ok(())
    }

    pub fn part_tags(&self) -> BTreeSet<&Tag> {
        self.parts.iter().map(|part| &part.tag).collect()
    }

    /// All of the text of `body` in order, in stretches that are each inside the same parts.
    pub fn stretches(&self, body: &Body) -> Vec<Stretch> {
        let in_text = |part: &Part| body.offset(part.range.start)..body.offset(part.range.end);
        let ranges = Vec::from_iter(self.parts.iter().map(in_text));
        let edges = ranges.iter().flat_map(|range| [range.start, range.end]);
        let edges = Vec::from_iter(BTreeSet::from_iter(edges.chain([0, body.text.len()])));
        let stretch = |edges: &[usize]| {
            let around = self.parts.iter().zip(&ranges).filter(|(_, it)| it.contains(&edges[0]));
            let tags = around.map(|(part, _)| part.tag.clone()).collect();
            Stretch { range: edges[0]..edges[1], tags }
        };
        edges.windows(2).map(stretch).collect()
    }
}

pub struct Stretch {
    pub range: Range<usize>,
    pub tags: BTreeSet<Tag>,
}

/// The names of all tags in `body`, restricted or not.
pub fn tag_names<'t>(body: &'t str, comments: &[Range<usize>]) -> Vec<&'t str> {
    let layout = LazyCell::new(|| Layout::of(body, comments));
    tags::in_text(body).iter().filter(|it| !layout.is_code(it)).map(|it| it.name).collect()
}

/// The structure of a body, which nothing inside a comment can change.
struct Layout<'t> {
    body: &'t str,
    comments: &'t [Range<usize>],
    masked: String,
    code: CodeRanges,
    blocks: Blocks,
    /// Where each line of the masked text starts, and whether a fence may be open there.
    lines: Vec<(usize, bool)>,
    /// Where each line of the body starts.
    typed_lines: Vec<usize>,
}

impl<'t> Layout<'t> {
    fn of(body: &'t str, comments: &'t [Range<usize>]) -> Self {
        let masked = comments::masked(body, comments);
        let (mut fences, mut lines) = (Fences::default(), Vec::new());
        // Logseq's blocks, and display maths.
        let (mut blocks, mut in_maths) = (0_usize, false);
        for line in text::lines(&masked) {
            lines
                .push((text::offset_of(&masked, line), fences.is_open() || blocks > 0 || in_maths));
            fences.pass(line);
            let content = without_containers(line).trim_end().to_ascii_lowercase();
            match &*content {
                _ if fences.is_open() => {}
                maths if in_maths || maths.starts_with("$$") => {
                    in_maths ^= maths.matches("$$").count() % 2 == 1;
                }
                marker if marker.starts_with("#+begin_") => blocks += 1,
                marker if marker.starts_with("#+end_") => blocks = blocks.saturating_sub(1),
                _ => {}
            }
        }
        Self {
            body,
            comments,
            code: CodeRanges::beyond_doubt(&masked),
            blocks: Blocks::of(&masked),
            typed_lines: text::lines(body).map(|line| text::offset_of(body, line)).collect(),
            masked,
            lines,
        }
    }

    fn is_code(&self, tag: &Written) -> bool {
        let at = text::offset_of(self.body, tag.name);
        self.code.contains(at) && self.masked[at..].starts_with(tag.name)
    }

    /// The start of the line that holds `offset`, and whether a fence may be open there.
    fn line(&self, offset: usize) -> (usize, bool) {
        self.lines[self.lines.partition_point(|(start, _)| *start <= offset) - 1]
    }

    /// The start of the first line at or after `offset`.
    fn next_line(&self, offset: usize) -> usize {
        let next = self.lines.get(self.lines.partition_point(|(start, _)| *start < offset));
        next.map_or(self.body.len(), |(start, _)| *start)
    }

    fn part_around(&self, tag: &Written) -> Option<Range<usize>> {
        let at = text::offset_of(self.body, tag.name);
        let (line, is_fenced) = self.line(at);
        // On a later line of a comment, a tag only seems to be on the line that the comment starts.
        if is_fenced || self.body[line..at].contains(['\n', '\r']) {
            return None;
        }
        if tag.is_callout { self.callout(at) } else { self.section(at) }
    }

    fn section(&self, at: usize) -> Option<Range<usize>> {
        let headings = &self.blocks.headings;
        let (own, later) = headings[headings.partition_point(|it| it.range.end <= at)..]
            .split_first()
            .filter(|(own, _)| own.range.contains(&at))?;
        let lines =
            |heading: &Heading| text::lines(self.masked[heading.range.clone()].trim()).count();
        // Dashes typed straight under a line make a heading of it, which is often a slip: a rule, a
        // signature, or an outliner's empty bullet. So is a comment that stands for the title.
        let is_certain = |heading: &Heading| match lines(heading) {
            1 => true,
            2 => heading.level == 1 && self.is_as_typed(heading.range.clone()),
            _ => false,
        };
        let ends = |next: &&Heading| {
            next.level <= own.level
                && next.depth <= own.depth
                && is_certain(next)
                && !self.line(next.range.start).1
                && !self.line(next.range.end - 1).1
        };
        let end = later.iter().find(ends).map(|next| self.line(next.range.start).0);
        is_certain(own).then(|| self.line(own.range.start).0..end.unwrap_or(self.body.len()))
    }

    fn is_as_typed(&self, range: Range<usize>) -> bool {
        self.masked[range.clone()] == self.body[range]
    }

    /// The parser's quote, and any later line that is quoted as deeply in the same paragraph.
    fn callout(&self, at: usize) -> Option<Range<usize>> {
        let quote = self.blocks.quotes.iter().rfind(|quote| quote.contains(&at))?;
        let depth = self.masked[self.line(at).0..at].matches('>').count();
        let mut end = self.next_line(self.masked[..quote.end].trim_end().len());
        let mut runs_on = false;
        for line in
            text::lines(&self.masked[end..]).take_while(|line| !is_blank(line) && !is_heading(line))
        {
            let marks = line.chars().take_while(|c| c.is_whitespace() || *c == '>');
            let marks = marks.filter(|c| *c == '>').count();
            runs_on = marks >= depth || (runs_on && marks == 0);
            if runs_on {
                end = text::offset_of(&self.masked, line) + line.len();
            }
        }
        (depth > 0).then(|| self.line(quote.start).0..end)
    }

    /// The lines of each `[label]: …`, by its [`label`]. One runs on to a blank line, a heading or
    /// the next of its kind, and through indented paragraphs. In doubt a line is a definition, even
    /// in code, since that only cuts more.
    fn definitions(&self) -> BTreeMap<String, Vec<Range<usize>>> {
        let blanked = comments::replaced(self.body, self.comments, " ");
        let mut found = Vec::<(&str, Range<usize>)>::new();
        // Positions in `found`. A link's definition may stand inside a footnote.
        let (mut footnote, mut link, mut follows_blank) = (None, None, false);
        for line in text::lines(&blanked) {
            let start = text::offset_of(&blanked, line);
            if is_blank(line) {
                follows_blank = true;
                continue;
            }
            if (follows_blank && !line.starts_with([' ', '\t'])) || is_heading(line) {
                (footnote, link) = (None, None);
            }
            let defined =
                without_containers(line).strip_prefix('[').and_then(|it| it.split_once("]:"));
            if let Some((label, _)) = defined {
                (footnote, link) = match label.starts_with('^') {
                    true => (Some(found.len()), None),
                    false => (footnote, Some(found.len())),
                };
                found.push((label, start..start));
            }
            footnote.into_iter().chain(link).for_each(|at| found[at].1.end = start + line.len());
            follows_blank = false;
        }
        let mut by_label = BTreeMap::<_, Vec<_>>::new();
        found
            .into_iter()
            .for_each(|(typed, range)| by_label.entry(label(typed)).or_default().push(range));
        by_label
    }

    fn part(&self, tag: Tag, range: Range<usize>, first_line: usize) -> Part {
        let line = |at| first_line + self.typed_lines.partition_point(|start| *start <= at) - 1;
        let typed = self.body[range.clone()].trim_end();
        Part {
            tag,
            first_line: line(range.start),
            last_line: line(range.start + typed.len() - 1),
            title: Fingerprint::of(text::lines(typed).next().unwrap_or_default().trim().as_bytes()),
            range,
        }
    }
}

/// As Markdown compares labels, which may be wrapped, also in a quote.
fn label(typed: &str) -> String {
    Vec::from_iter(
        text::lines(typed).flat_map(|it| it.trim_start_matches([' ', '>']).split_whitespace()),
    )
    .join(" ")
    .to_lowercase()
}
