//! The only user of the Markdown parser: where a body has code, and what it links to.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag};

/// Where the code in a text is, as sorted byte ranges.
pub struct CodeRanges(Vec<Range<usize>>);

impl CodeRanges {
    /// Fenced and inline code. An outliner indents everything, so indentation shields no comment.
    pub fn delimited(text: &str) -> Self {
        Self::find(text, false)
    }

    pub fn all(text: &str) -> Self {
        Self::find(text, true)
    }

    fn find(text: &str, with_indented: bool) -> Self {
        let text = for_parser(text);
        let events = Parser::new_ext(&text, Options::ENABLE_TABLES).into_offset_iter();
        let code = events.filter(|(event, _)| match event {
            Event::Code(_) | Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => true,
            Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)) => with_indented,
            _ => false,
        });
        Self(code.map(|(_, range)| range).collect())
    }

    pub fn contains(&self, offset: usize) -> bool {
        let next = self.0.partition_point(|range| range.end <= offset);
        self.0.get(next).is_some_and(|range| range.contains(&offset))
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
