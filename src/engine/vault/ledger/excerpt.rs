//! Which part of a served text was sent, where a search did not send all of it.

use std::fmt;
use std::ops::Range;

/// Byte ranges of the text that the gate gave, so they say nothing of what it cut.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Excerpt(pub Vec<Range<usize>>);

impl Excerpt {
    /// Reads what [`fmt::Display`] wrote.
    pub(super) fn parse(written: &str) -> Option<Self> {
        let range = |range: &str| {
            let (start, end) = range.split_once('-')?;
            Some(start.parse().ok()?..end.parse().ok()?)
        };
        written.split(',').map(range).collect::<Option<_>>().map(Self)
    }

    /// `None` if the ranges are not those of `text`, in order.
    pub fn of(&self, text: &str) -> Option<String> {
        let is_in_order = self.0.is_sorted_by(|a, b| a.end <= b.start);
        self.0.iter().map(|range| text.get(range.clone()).filter(|_| is_in_order)).collect()
    }
}

/// As in `0-8,4100-4380`.
impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges = self.0.iter().map(|range| format!("{}-{}", range.start, range.end));
        f.write_str(&Vec::from_iter(ranges).join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ranges_that_fit_the_text_cut_it() {
        let cut = |written: &str| Excerpt::parse(written)?.of("# Café\nOne. Two.");
        assert_eq!(cut("0-8,13-17").as_deref(), Some("# Café\nTwo."));
        for bad in ["", "0", "0-6", "3-1", "0-18", "0-8,0-8", "a-b"] {
            assert_eq!(cut(bad), None, "{bad}");
        }
    }
}
