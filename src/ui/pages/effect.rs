//! Who gains and who loses by a change.

use std::collections::BTreeMap;

use maud::{Markup, PreEscaped, html};

use crate::owner::reports::diff::{AccessChange, Batch, Diff, Direction};
use crate::owner::reports::pieces::Pieces;
use crate::ui::params::Params;
use crate::ui::widgets::{self, count, level, name, some_of, time};

const BATCHES: usize = 10;
const MOST_KINDS: usize = 20;
const MOST_FACTS: usize = 20;

pub fn show(diff: &Diff, params: &Params) -> Markup {
    html! {
        @if diff.requesters().next().is_none() { p.callout { "Nobody gains or loses a fact." } }
        (side(diff, Direction::Widening, ("Who gains", "gains"), params))
        (side(diff, Direction::Narrowing, ("Who loses", "losses"), params))
    }
}

fn side(
    diff: &Diff,
    direction: Direction,
    (title, key): (&str, &'static str),
    params: &Params,
) -> Markup {
    let batches = diff.batches(direction);
    let window = params.window(key, BATCHES, batches.len());
    html! {
        @if !batches.is_empty() {
            section.card.(key) {
                h2 { (title) }
                @for it in window.of(&batches) { (batch(it)) }
                (window.pager("Sets of people"))
            }
        }
    }
}

fn batch(batch: &Batch) -> Markup {
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for (change, topics) in batch.changes() {
        kinds.entry(levels(change).0).or_default().extend(topics);
    }
    kinds.values_mut().for_each(|topics: &mut Vec<&&_>| topics.sort());
    html! {
        div.batch {
            div { (widgets::people(&batch.who)) }
            div {
                (some_of(&Vec::from_iter(kinds), MOST_KINDS, |(levels, topics)| html! {
                    p {
                        (PreEscaped(levels)) span.faint {
                            " · " (count(topics.len(), "fact", "facts")) ": "
                        }
                        (some_of(topics, MOST_FACTS, |topic| html! { code { (name(topic)) } }))
                    }
                }))
            }
        }
    }
}

fn levels(AccessChange { from, to, starts, until, pieces, without, .. }: AccessChange) -> Markup {
    let without = Pieces { parts: without, comments: false };
    html! {
        @if pieces.is_empty() { (level(from)) " → " (level(to)) } @else { (name(&pieces)) }
        @if let Some(starts) = starts { " from " (time(starts)) }
        @if let Some(until) = until { " until " (widgets::end(until)) }
        @if !without.is_empty() { ", without " (name(&without)) }
    }
}
