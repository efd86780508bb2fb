//! What an address or a form says, and links that keep it.
//!
//! All pages are in one folder and every link is relative, so no page spells out its secret path.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'/').remove(b':');

pub struct Params {
    page: &'static str,
    pairs: Vec<(String, String)>,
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
}
