//! Turns bytes into text, and finds lines and near matches in it.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

use crate::diagnostic::{Code, Diagnostic};
pub use crate::escape::{acts_on_terminals, printable};

/// Whether `line` starts as a Markdown heading does.
pub(crate) fn is_heading(line: &str) -> bool {
    line.starts_with('#') && line.trim_start_matches('#').starts_with(' ')
}

/// Reads UTF-8, or UTF-16 with a byte-order mark.
pub fn decode<'a>(path: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, Diagnostic> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let (offset, what) = match (malformed, text.find('\0')) {
        (true, _) => (text.find('\u{fffd}'), "bytes that are not UTF-8"),
        (false, Some(nul)) => (Some(nul), "a NUL byte"),
        (false, None) => return Ok(text),
    };
    Err(Diagnostic::new(path, Code::Encoding, format!("the file holds {what}"))
        .at(offset.map(|offset| line_at(&text, offset)))
        .hint("save it as UTF-8"))
}

pub fn within_limit(path: &str, what: &str, len: usize, limit: usize) -> Result<(), Diagnostic> {
    if len <= limit {
        return Ok(());
    }
    let limit = match limit >> 20 {
        0 => format!("{} KiB", limit >> 10),
        mebibytes => format!("{mebibytes} MiB"),
    };
    Err(Diagnostic::new(path, Code::Size, format!("{what} is over the limit of {limit}"))
        .hint("shorten it"))
}

/// Lines with their endings, which may be LF, CRLF or CR.
pub fn lines(text: &str) -> impl Iterator<Item = &str> + Clone {
    let mut rest = text;
    std::iter::from_fn(move || {
        let end = match memchr::memchr2(b'\n', b'\r', rest.as_bytes()) {
            Some(at) if rest[at..].starts_with("\r\n") => at + 2,
            Some(at) => at + 1,
            None => rest.len(),
        };
        let line;
        (line, rest) = rest.split_at(end);
        (!line.is_empty()).then_some(line)
    })
}

/// The line, counted from 1, that holds the byte at `offset`.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + lines(&text[..offset]).filter(|line| line.ends_with(['\n', '\r'])).count()
}

/// Where `part`, which is a slice of `text`, starts in it.
pub fn offset_of(text: &str, part: &str) -> usize {
    part.as_ptr().addr() - text.as_ptr().addr()
}

pub fn refuse_conflict_markers(path: &str, text: &str) -> Result<(), Diagnostic> {
    let is_marker = |line: &str, marker: &str| {
        line.strip_prefix(marker).is_some_and(|rest| rest.starts_with(' ') || rest.trim() == "")
    };
    // `=======` alone underlines a heading and `>>>>>>>` alone is a deep quotation.
    let mut divided = false;
    for (index, line) in lines(text).enumerate() {
        divided |= is_marker(line, "=======");
        if is_marker(line, "<<<<<<<") || (divided && is_marker(line, ">>>>>>>")) {
            return Err(Diagnostic::new(
                path,
                Code::Conflict,
                "the file holds git conflict markers",
            )
            .at(index + 1)
            .hint("keep the right version and delete the markers"));
        }
    }
    Ok(())
}

/// The candidate that `typed` is most likely a typo for. `None` if there is none, or if `typed` is
/// too long to have been typed: comparing costs the product of the two lengths.
pub fn nearest<T: AsRef<str>>(typed: &str, candidates: impl Iterator<Item = T>) -> Option<T> {
    const MAX_BYTES: usize = 256;
    candidates
        .filter(|candidate| typed.len().max(candidate.as_ref().len()) <= MAX_BYTES)
        .map(|candidate| (strsim::osa_distance(typed, candidate.as_ref()), candidate))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// The nearest candidate, if it is within two slips of `typed`.
pub fn near_miss<T: AsRef<str>>(typed: &str, candidates: impl Iterator<Item = T>) -> Option<T> {
    nearest(typed, candidates).filter(|near| strsim::osa_distance(typed, near.as_ref()) <= 2)
}

pub fn sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub(crate) fn is_invisible(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'..='\u{200f}' | '\u{2060}')
}

pub(crate) fn trim(line: &str) -> &str {
    line.trim_matches(is_invisible)
}

pub(crate) fn is_blank(text: &str) -> bool {
    trim(text).is_empty()
}
