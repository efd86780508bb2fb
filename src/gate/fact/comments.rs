//! Finds the comments in a body: `%% … %%`, `<!-- … -->`, Logseq's blocks, and link definitions
//! that lead nowhere.
//!
//! Which marker opens a comment depends on what is code. So the body is scanned once in each
//! [`Dialect`], and whatever is a comment in any of them counts.

use std::cell::LazyCell;
use std::ops::Range;

use super::markdown::{CodeRanges, Dialect, Fences, without_containers};
use crate::text::{self, is_blank};

pub const MARKERS: [(&str, &str); 2] = [("%%", "%%"), ("<!--", "-->")];
/// A comment that holds markup has the body read again. This bounds the bytes that one scan reads.
const MAX_READ: usize = 32 << 20;

/// The body has so many comments among its code that finding them would take too long.
#[derive(Debug)]
pub struct TooMany;

/// Every comment with its markers, in order and apart. An unclosed one runs to the end.
pub fn all(body: &str) -> Result<Vec<Range<usize>>, TooMany> {
    let mut found = on_whole_lines(body)?;
    if openers(body).next().is_some() {
        if !found.is_empty() || body.contains(['`', '~']) {
            let rest = masked(body, &found);
            found.extend(between_markers(&rest, Dialect::Cautious)?);
            found.extend(between_markers(&rest, Dialect::Apostrophes)?);
        }
        found.extend(between_markers(body, Dialect::CommonMark)?);
        if MARKERS.iter().all(|(opener, _)| body.contains(opener)) {
            let code = CodeRanges::beyond_doubt(&masked(body, &found));
            found.extend(MARKERS.into_iter().flat_map(|markers| of_one_kind(body, markers, &code)));
        }
    }
    found.sort_by_key(|comment| comment.start);
    found.dedup_by(|later, earlier| {
        let overlaps = later.start < earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(later.end);
        }
        overlaps
    });
    Ok(found)
}

/// `body` with the same offsets, and one long word in place of each of `comments`.
pub fn masked(body: &str, comments: &[Range<usize>]) -> String {
    replaced(body, comments, "x")
}

/// `body` with the one byte of `filler` in place of each byte of `comments`.
pub fn replaced(body: &str, comments: &[Range<usize>], filler: &str) -> String {
    let mut masked = body.to_owned();
    for comment in comments {
        let length = body[comment.clone()].trim_end_matches(['\r', '\n']).len();
        masked.replace_range(comment.start..comment.start + length, &filler.repeat(length));
    }
    masked
}

/// Scans left to right. What a comment holds is not parsed along with the text after it.
fn between_markers(body: &str, dialect: Dialect) -> Result<Vec<Range<usize>>, TooMany> {
    let mut comments = Vec::<Range<usize>>::new();
    // The body up to the last comment's end, with a fixed stand-in for each comment.
    let mut scanned = String::new();
    let mut may_have_code = false;
    // The code in the rest of the body, and the offsets at which that rest starts in the body and
    // in the text that was parsed.
    let mut parsed: Option<(CodeRanges, usize, usize)> = None;
    let mut budget = MAX_READ;
    let (mut looked_at, mut markup) = (0, OpenMarkup::default());
    for (start, (opener, closer)) in openers(body) {
        let rest = comments.last().map_or(0, |comment| comment.end);
        if start < rest {
            continue;
        }
        may_have_code |= body[looked_at.max(rest)..start].contains(['`', '~']);
        looked_at = start;
        if may_have_code && parsed.is_none() {
            let text = [&scanned, &body[rest..]].concat();
            budget = budget.checked_sub(text.len()).ok_or(TooMany)?;
            parsed = Some((CodeRanges::delimited(&text, dialect), rest, scanned.len()));
        }
        if parsed.as_ref().is_some_and(|(code, from, to)| code.contains(start - from + to)) {
            continue;
        }
        let inside = &body[start + opener.len()..];
        let length = match dialect {
            Dialect::CommonMark => inside.find(closer),
            // Most comments end on their line, and that line may be long.
            _ => {
                match unquoted(inside, closer).filter(|&at| !inside[..at].contains(['\n', '\r'])) {
                    None => outside_fences(inside, |line| unquoted(line, closer), &mut budget)?,
                    on_its_line => on_its_line,
                }
            }
        };
        let end = length.map_or(body.len(), |it| start + opener.len() + it + closer.len());
        // Plain words parse as the stand-in does, unless an open tag or link takes them in.
        let is_plain = |c: char| c.is_alphanumeric() || " .,;?!".contains(c);
        scanned += &body[rest..start];
        markup.pass(&body[rest..start]);
        let is_as_parsed = !markup.tag && !markup.link;
        parsed =
            parsed.filter(|_| is_as_parsed && inside[..length.unwrap_or(0)].chars().all(is_plain));
        let stand_in = if opener == "%%" { "%%%%" } else { opener };
        scanned += stand_in;
        markup.pass(stand_in);
        comments.push(start..end);
    }
    Ok(comments)
}

/// The closed comments, for an app that knows no other markers than these.
fn of_one_kind(body: &str, (opener, closer): (&str, &str), code: &CodeRanges) -> Vec<Range<usize>> {
    let mut comments = Vec::<Range<usize>>::new();
    for (start, _) in body.match_indices(opener).filter(|(start, _)| !code.contains(*start)) {
        if comments.last().is_none_or(|last| last.end <= start) {
            let Some(length) = body[start + opener.len()..].find(closer) else { break };
            comments.push(start..start + opener.len() + length + closer.len());
        }
    }
    comments
}

/// The first offset in `text` that `find` gives for one of its lines, outside any closed fence.
fn outside_fences(
    text: &str,
    mut find: impl FnMut(&str) -> Option<usize>,
    budget: &mut usize,
) -> Result<Option<usize>, TooMany> {
    let (mut fences, mut in_open_fence) = (Fences::default(), None);
    for line in text::lines(text) {
        let found = find(line).map(|at| text::offset_of(text, line) + at);
        if found.is_some() && !fences.is_open() {
            return Ok(found);
        }
        fences.pass(line);
        in_open_fence = in_open_fence.or(found).filter(|_| fences.is_open());
    }
    *budget = budget.checked_sub(text.len()).ok_or(TooMany)?;
    Ok(in_open_fence)
}

/// Where `text` first has `marker`, other than between two backticks.
fn unquoted(text: &str, marker: &str) -> Option<usize> {
    let is_quoted =
        |at: usize| text[..at].ends_with('`') && text[at + marker.len()..].starts_with('`');
    text.match_indices(marker).map(|(at, _)| at).find(|&at| !is_quoted(at))
}

/// Whether the text so far may end inside an HTML tag, or a link's destination or title.
#[derive(Default)]
struct OpenMarkup {
    tag: bool,
    link: bool,
}

impl OpenMarkup {
    fn pass(&mut self, text: &str) {
        let text = text.as_bytes();
        let last = |a, b| memchr::memrchr3(a, b, b'\n', text).map(|at| text[at] == a);
        self.tag = last(b'<', b'>').unwrap_or(self.tag);
        self.link = last(b']', b')').unwrap_or(self.link);
    }
}

/// Each place where a comment could start, with its markers. In `%%%` there are two.
fn openers(body: &str) -> impl Iterator<Item = (usize, (&'static str, &'static str))> {
    memchr::memchr2_iter(b'%', b'<', body.as_bytes()).filter_map(|at| {
        Some((at, MARKERS.into_iter().find(|(opener, _)| body[at..].starts_with(opener))?))
    })
}

fn on_whole_lines(body: &str) -> Result<Vec<Range<usize>>, TooMany> {
    let mut comments = Vec::<Range<usize>>::new();
    if !body.contains("#+") && !body.contains("]:") {
        return Ok(comments);
    }
    let (code, mut budget) = (LazyCell::new(|| CodeRanges::beyond_doubt(body)), MAX_READ);
    let has_marker = |line: &str, marker: &str| {
        let start = without_containers(line).get(..marker.len());
        start.is_some_and(|start| start.eq_ignore_ascii_case(marker))
    };
    for line in text::lines(body) {
        let (start, content) = (text::offset_of(body, line), without_containers(line));
        let is_text = || !code.contains(text::offset_of(body, content));
        let rest = &body[start..];
        if comments.last().is_some_and(|last| start < last.end) {
            continue;
        } else if has_marker(line, "#+BEGIN_COMMENT") && is_text() {
            let mut depth = 0;
            let end_of = |line: &str| {
                let ends = has_marker(line, "#+END_COMMENT");
                depth += i32::from(has_marker(line, "#+BEGIN_COMMENT")) - i32::from(ends);
                (ends && depth <= 0).then_some(line.len())
            };
            let length = outside_fences(rest, end_of, &mut budget)?;
            comments.push(start..start + length.unwrap_or(rest.len()));
        } else if let Some(length) = definition(line, rest).filter(|_| is_text()) {
            comments.push(start..start + length);
        }
    }
    Ok(comments)
}

/// How much of `text`, which starts with `line`, is a comment such as `[//]: # (…)`. Its title may
/// run on to the end of the paragraph.
fn definition(line: &str, text: &str) -> Option<usize> {
    let (label, rest) = without_containers(line).strip_prefix('[')?.split_once("]:")?;
    let destination = text[text::offset_of(text, rest)..].trim_start();
    let title = destination.strip_prefix('#').or(destination.strip_prefix("<>"));
    let closer = match title.and_then(|title| title.trim_start().chars().next()) {
        Some('(') => ')',
        Some(quote @ ('"' | '\'')) => quote,
        _ => {
            // With nothing after the colon, the next line is its destination.
            let lines = text::lines(text).take(if is_blank(rest) { 2 } else { 1 });
            let is_comment = label == "//" || label.eq_ignore_ascii_case("comment");
            return is_comment.then(|| lines.map(str::len).sum());
        }
    };
    let mut length = 0;
    for line in text::lines(text).take_while(|line| !is_blank(line)) {
        length += line.len();
        if line.trim_end().ends_with(closer) {
            break;
        }
    }
    Some(length)
}
