//! A note that was saved while a comment or a block of code was being typed.

use super::markdown::Fences;
use super::{comments, fence};
use crate::text;

/// `file` without the marker that opens a comment or a block of code which never ends, if it has one.
pub fn without_open_marker(file: &[u8]) -> Option<String> {
    let whole = text::decode("", file).ok()?;
    let body = fence::split("", &whole).ok()?.body;
    let comments = comments::all(body).ok()?;
    let in_comment = comments.last().and_then(|last| {
        let typed = &body[last.clone()];
        let is_open = |(opener, closer): &(&str, &str)| {
            typed.strip_prefix(opener).is_some_and(|rest| !rest.contains(closer))
        };
        comments::MARKERS.into_iter().find(is_open).map(|(opener, _)| &typed[..opener.len()])
    });
    let marker = in_comment.or_else(|| open_fence(body))?;
    let start = text::offset_of(&whole, marker);
    Some([&whole[..start], &whole[start + marker.len()..]].concat())
}

fn open_fence(body: &str) -> Option<&str> {
    let (mut fences, mut opener) = (Fences::default(), None);
    for line in text::lines(body) {
        fences.pass(line);
        opener = opener.or(Some(line)).filter(|_| fences.is_open());
    }
    opener
}

#[test]
fn only_a_marker_that_is_never_closed_is_taken_out() {
    for (typed, rest) in [
        ("a %% b %% c %% d\ne", Some("a %% b %% c  d\ne")),
        ("---\nrough: r\n---\na <!-- b", Some("---\nrough: r\n---\na  b")),
        ("a\n```sh\nb\n", Some("a\nb\n")),
        ("a `%%`\n```\nb\n```\n%% c %%", None),
    ] {
        assert_eq!(without_open_marker(typed.as_bytes()).as_deref(), rest);
    }
}
