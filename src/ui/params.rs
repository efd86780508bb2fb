//! What an address or a form says, and links that keep it.
//!
//! All pages are in one folder and every link is relative, so no page spells out its secret path.

use std::ops::Range;

use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{pages, widgets};

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'/').remove(b':');

pub struct Params {
    page: &'static str,
    pairs: Vec<(String, String)>,
}

/// The part of a long list that a page shows.
pub struct Window<'p> {
    params: &'p Params,
    /// The parameter that says where it starts.
    key: &'static str,
    size: usize,
    total: usize,
    pub range: Range<usize>,
}

/// A pair with an empty value is left out.
pub fn link<'a>(page: &str, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let pairs = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    let escaped = |text| utf8_percent_encode(text, ESCAPED);
    let query = pairs.map(|(key, value)| format!("{}={}", escaped(key), escaped(value)));
    format!("{page}?{}", Vec::from_iter(query).join("&")).trim_end_matches('?').into()
}

impl Params {
    pub fn new(page: &'static str, pairs: Vec<(String, String)>) -> Self {
        Self { page, pairs }
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs.iter().map(|(key, value)| (key.as_str(), value.trim()))
    }

    /// An empty field of a form counts as absent.
    pub fn all<'p>(&'p self, key: &'p str) -> impl Iterator<Item = &'p str> {
        self.pairs().filter(move |(it, value)| *it == key && !value.is_empty()).map(|it| it.1)
    }

    pub fn get(&self, key: &'static str) -> Option<&str> {
        self.all(key).next()
    }

    pub fn text(&self, key: &'static str) -> &str {
        self.get(key).unwrap_or_default()
    }

    pub fn here(&self) -> String {
        self.with([])
    }

    /// A link to this page, with other values for some keys.
    pub fn with<const N: usize>(&self, changes: [(&str, &str); N]) -> String {
        let kept = self.pairs().filter(|(key, _)| changes.iter().all(|(other, _)| key != other));
        link(self.page, kept.chain(changes))
    }

    /// The link under `key` if it leads to one of our pages, and otherwise the first page.
    pub fn address(&self, key: &'static str) -> String {
        let is_ours = |link: &&str| {
            link.bytes().all(|byte| byte.is_ascii_graphic())
                && link.split('?').next().and_then(pages::find).is_some()
        };
        self.get(key).filter(is_ours).unwrap_or(pages::FIRST).into()
    }

    /// Hidden fields that carry these keys through a form.
    pub fn carry(&self, keys: &[&str]) -> Markup {
        widgets::hidden(self.pairs().filter(|(key, _)| keys.contains(key)))
    }

    pub fn window(&self, key: &'static str, size: usize, total: usize) -> Window<'_> {
        let last = total.saturating_sub(1) / size * size;
        let start = self.text(key).parse().map_or(0, |start: usize| start.min(last));
        Window { params: self, key, size, total, range: start..total.min(start + size) }
    }
}

impl Window<'_> {
    pub fn of<'l, T>(&self, list: &'l [T]) -> &'l [T] {
        &list[self.range.clone()]
    }

    /// Links to the windows before and after. `what` names the things in the list.
    pub fn pager(&self, what: &str) -> Markup {
        let Range { start, end } = self.range;
        let to = |start: usize| self.params.with([(self.key, &start.to_string())]);
        html! {
            @if self.range.len() < self.total {
                nav.pager aria-label=(what) {
                    span {
                        (what) " " (widgets::number(start + 1)) "–" (widgets::number(end))
                        " of " (widgets::number(self.total))
                    }
                    @if start > 0 {
                        a.button href=(to(start.saturating_sub(self.size))) { "Previous" }
                    }
                    @if end < self.total { a.button href=(to(end)) { "Next" } }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(key: &str, value: &str) -> Params {
        Params::new("access", vec![(key.into(), value.into())])
    }

    #[test]
    fn a_way_back_leads_only_to_our_own_pages() {
        assert_eq!(with("back", "view?for=k:a%20b").address("back"), "view?for=k:a%20b");
        for other in ["//other.example", "http://other.example", "javascript:x", "view?\r\nx: y"] {
            assert_eq!(with("back", other).address("back"), pages::FIRST, "{other}");
        }
    }

    #[test]
    fn a_window_past_the_end_is_the_last_one() {
        let range = |from: &str, total| with("from", from).window("from", 20, total).range;
        assert_eq!(range(&usize::MAX.to_string(), 45), 40..45);
        assert_eq!([range("20", 20), range("-1", 45), range("5", 0)], [0..20, 0..20, 0..0]);
    }
}
