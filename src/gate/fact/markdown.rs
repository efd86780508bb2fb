//! The only user of the Markdown parser: where a body has code, headings and quotes, and what it
//! links to.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};

use crate::text;

/// A way to tell code from prose. Apps and people differ on it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    CommonMark,
    /// Only a fence that is plainly closed, and a one-line span whose paragraph has no stray
    /// backtick.
    Cautious,
    /// The same, but a backtick inside a word is an apostrophe.
    Apostrophes,
}

/// Where the code in a text is, as sorted byte ranges.
pub struct CodeRanges(Vec<Range<usize>>);

impl CodeRanges {
    /// Fenced and inline code. An outliner indents everything, so indentation shields nothing.
    pub fn delimited(text: &str, dialect: Dialect) -> Self {
        match dialect {
            Dialect::CommonMark => Self::parsed(text, false),
            Dialect::Cautious => Self::cautious(text),
            Dialect::Apostrophes => Self::cautious(&with_apostrophes(text)),
        }
    }

    /// What is code in every dialect.
    pub fn beyond_doubt(text: &str) -> Self {
        let Self(mut code) = Self::delimited(text, Dialect::Cautious);
        let Self(other) = Self::delimited(text, Dialect::Apostrophes);
        let ends = |range: &Range<usize>| (range.start, range.end);
        code.retain(|range| other.binary_search_by_key(&ends(range), ends).is_ok());
        Self(code)
    }

    pub fn all(text: &str) -> Self {
        Self::parsed(text, true)
    }

    fn parsed(text: &str, with_indented: bool) -> Self {
        let text = for_parser(text);
        let code = events(&text).filter(|(event, _)| match event {
            Event::Code(_) | Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => true,
            Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)) => with_indented,
            _ => false,
        });
        Self(code.map(|(_, range)| range).collect())
    }

    fn cautious(text: &str) -> Self {
        let text = for_parser(text);
        // The spans of the current paragraph, and whether it has a stray backtick.
        let (mut code, mut spans, mut has_stray) = (Vec::new(), Vec::new(), false);
        for (event, range) in events(&text) {
            match &event {
                Event::Code(_) if text[range.clone()].contains('\n') => has_stray = true,
                Event::Code(_) => spans.push(range),
                Event::Text(words) => has_stray |= words.contains('`'),
                Event::Start(tag) if is_inline(tag.to_end()) => {}
                Event::End(tag) if is_inline(*tag) => {}
                Event::Start(_) | Event::End(_) => {
                    code.extend(spans.drain(..).filter(|_| !has_stray));
                    has_stray = false;
                    if matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))))
                        && is_plainly_closed(&text[range.clone()])
                    {
                        code.push(range);
                    }
                }
                _ => {}
            }
        }
        Self(code)
    }

    pub fn contains(&self, offset: usize) -> bool {
        let next = self.0.partition_point(|range| range.end <= offset);
        self.0.get(next).is_some_and(|range| range.contains(&offset))
    }
}

fn events(text: &str) -> impl Iterator<Item = (Event<'_>, Range<usize>)> {
    Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter()
}

fn is_inline(tag: TagEnd) -> bool {
    matches!(tag, TagEnd::Emphasis | TagEnd::Strong | TagEnd::Link | TagEnd::Image)
}

fn with_apostrophes(text: &str) -> String {
    let is_cased = |c: char| c.is_lowercase() || c.is_uppercase();
    let mut replaced = text.to_owned();
    for at in memchr::memchr_iter(b'`', text.as_bytes()) {
        if text[..at].ends_with(is_cased) && text[at + 1..].starts_with(is_cased) {
            replaced.replace_range(at..=at, "'");
        }
    }
    replaced
}

/// Whether the first line that its writer may have taken for the end of `block` is its end.
fn is_plainly_closed(block: &str) -> bool {
    let mut lines = text::lines(block);
    let Some((opener, _)) = lines.next().and_then(fence) else { return false };
    let closer = lines.by_ref().filter_map(fence).find(|(run, _)| run.starts_with(opener));
    closer.is_some_and(|(_, info)| info.is_empty()) && lines.next().is_none()
}

/// The backticks or tildes of a line that looks like a fence, and what follows them.
fn fence(line: &str) -> Option<(&str, &str)> {
    let content = without_containers(line);
    let mark = content.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
    let (run, info) = content.split_at(content.len() - content.trim_start_matches(mark).len());
    (run.len() >= 3 && !(mark == '`' && info.contains('`'))).then_some((run, info.trim()))
}

/// Follows fences line by line as a person would, however they are indented.
#[derive(Default)]
pub struct Fences<'t>(Option<&'t str>);

impl<'t> Fences<'t> {
    pub fn is_open(&self) -> bool {
        self.0.is_some()
    }

    pub fn pass(&mut self, line: &'t str) {
        match (self.0, fence(line)) {
            (None, Some((run, _))) => self.0 = Some(run),
            (Some(opener), Some((run, ""))) if run.starts_with(opener) => self.0 = None,
            _ => {}
        }
    }
}

/// A line without the indentation, bullets and quote marks that lead it.
pub fn without_containers(line: &str) -> &str {
    line.trim_start_matches(|c: char| {
        c.is_whitespace() || c.is_ascii_digit() || matches!(c, '>' | '-' | '*' | '+' | '.' | ')')
    })
}

pub struct Heading {
    pub range: Range<usize>,
    pub level: usize,
    /// How many lists and quotes hold it.
    pub depth: usize,
}

/// The headings and block quotes of a text, each in the order of their starts.
#[derive(Default)]
pub struct Blocks {
    pub headings: Vec<Heading>,
    pub quotes: Vec<Range<usize>>,
}

impl Blocks {
    pub fn of(text: &str) -> Self {
        let (mut blocks, mut depth) = (Self::default(), 0);
        for (event, range) in events(&for_parser(text)) {
            match event {
                Event::Start(Tag::Heading { level, .. }) => {
                    blocks.headings.push(Heading { range, level: level as usize, depth });
                }
                Event::Start(Tag::BlockQuote(_)) => {
                    blocks.quotes.push(range);
                    depth += 1;
                }
                Event::Start(Tag::Item) => depth += 1,
                Event::End(TagEnd::BlockQuote(_) | TagEnd::Item) => depth -= 1,
                _ => {}
            }
        }
        blocks
    }
}

/// The offset and the target of each link, embed and link definition, in order.
pub fn links(text: &str) -> Vec<(usize, String)> {
    if !["[[", "](", "]:"].iter().any(|sign| text.contains(sign)) {
        return Vec::new();
    }
    let text = for_parser(text);
    let events = Parser::new_ext(&text, Options::ENABLE_WIKILINKS).into_offset_iter();
    let definitions = events.reference_definitions().iter();
    let mut links: Vec<_> = definitions.map(|(_, it)| (it.span.start, decode(&it.dest))).collect();
    for (event, range) in events {
        if let Event::Start(
            Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. },
        ) = event
        {
            match link_type {
                LinkType::WikiLink { .. } => links.push((range.start, dest_url.into_string())),
                LinkType::Inline => links.push((range.start, decode(&dest_url))),
                _ => {}
            }
        }
    }
    links.sort();
    links
}

fn decode(url: &str) -> String {
    percent_encoding::percent_decode_str(url).decode_utf8_lossy().into_owned()
}

/// The text with the same offsets, but with no HTML comment, since `comments` finds those, and with
/// nothing that makes the parser miss the end of fenced code: a lone CR, or a tab after the fence.
fn for_parser(text: &str) -> String {
    // At the start of a line, a heading ends a paragraph as the comment would.
    let mut text = text.replace("<!--", "# %%");
    if text.contains('\r') {
        text = Vec::from_iter(text.split("\r\n").map(|it| it.replace('\r', "\n"))).join("\r\n");
    }
    if !text.contains('\t') {
        return text;
    }
    let mut spaced = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let (content, end) = line.split_at(line.trim_ascii_end().len());
        spaced.extend([content, &end.replace('\t', " ")]);
    }
    spaced
}
