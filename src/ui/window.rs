//! Long lists, a part at a time.

use std::ops::Range;

use maud::{Markup, html};

use super::params::Params;
use super::widgets;

/// The part of a long list that a page shows.
pub struct Window<'p> {
    params: &'p Params,
    /// The parameter that says where it starts.
    key: &'static str,
    size: usize,
    total: usize,
    pub range: Range<usize>,
}

impl Params {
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

#[test]
fn a_window_past_the_end_is_the_last_one() {
    let with = |from: &str| Params::new("access", vec![("from".into(), from.into())]);
    let range = |from: &str, total| with(from).window("from", 20, total).range;
    assert_eq!(range(&usize::MAX.to_string(), 45), 40..45);
    assert_eq!([range("20", 20), range("-1", 45), range("5", 0)], [0..20, 0..20, 0..0]);
}
