//! Finds `%% … %%` and `<!-- … -->` in a body.
//!
//! The scan runs left to right. Only fenced and inline code shields a marker, and what a comment
//! holds is never parsed, so it cannot change how the text after it is read.

use std::ops::Range;

use super::markdown::CodeRanges;

const MARKERS: [(&str, &str); 2] = [("%%", "%%"), ("<!--", "-->")];
/// A comment that holds markup has the body parsed again. This bounds the bytes parsed in all.
const MAX_PARSED: usize = 32 << 20;

/// The body has so many comments among its code that finding them would take too long.
#[derive(Debug)]
pub struct TooMany;

/// Where the first comment starts.
pub fn first(body: &str) -> Option<usize> {
    let mut code = None;
    let mut openers = openers(body).map(|(start, _)| start);
    openers.find(|&at| !code.get_or_insert_with(|| CodeRanges::delimited(body)).contains(at))
}

/// Every comment with its markers, in order. An unclosed one runs to the end.
pub fn all(body: &str) -> Result<Vec<Range<usize>>, TooMany> {
    let mut comments = Vec::<Range<usize>>::new();
    // The body up to the last comment's end, with a fixed stand-in for each comment.
    let mut scanned = String::new();
    let mut may_have_code = false;
    // The code in the rest of the body, and the offsets at which that rest starts in the body and
    // in the text that was parsed.
    let mut parsed: Option<(CodeRanges, usize, usize)> = None;
    let mut budget = MAX_PARSED;
    let mut looked_at = 0;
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
            parsed = Some((CodeRanges::delimited(&text), rest, scanned.len()));
        }
        if parsed.as_ref().is_some_and(|(code, from, to)| code.contains(start - from + to)) {
            continue;
        }
        let inside = &body[start + opener.len()..];
        let length = inside.find(closer);
        let end = length.map_or(body.len(), |it| start + opener.len() + it + closer.len());
        // Plain words parse as the stand-in does, unless an open tag or link takes them in.
        let is_plain = |c: char| c.is_alphanumeric() || " .,;?!".contains(c);
        scanned += &body[rest..start];
        parsed = parsed.filter(|_| {
            inside[..length.unwrap_or(0)].chars().all(is_plain) && !is_in_markup(&scanned)
        });
        scanned += if opener == "%%" { "%%%%" } else { opener };
        comments.push(start..end);
    }
    Ok(comments)
}

/// Whether `text` may end inside an HTML tag, or a link's destination or title.
fn is_in_markup(text: &str) -> bool {
    let text = text.as_bytes();
    let last = |a, b, c| memchr::memrchr3(a, b, c, text).map(|at| text[at]);
    last(b'<', b'>', b'\n') == Some(b'<') || last(b']', b')', b'\n') == Some(b']')
}

/// Each place where a comment could start, with its markers. In `%%%` there are two.
fn openers(body: &str) -> impl Iterator<Item = (usize, (&'static str, &'static str))> {
    memchr::memchr2_iter(b'%', b'<', body.as_bytes()).filter_map(|at| {
        Some((at, MARKERS.into_iter().find(|(opener, _)| body[at..].starts_with(opener))?))
    })
}
