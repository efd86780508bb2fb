//! Who read what and when, and who holds a text that has changed since.

use anyhow::Result;
use jiff::civil::Date;
use maud::{Markup, html};

use crate::owner::reports::activity::{Activity, Days, Position};
use crate::owner::reports::filter::{Filter, Typed};
use crate::owner::review::upkeep;
use crate::ui::Ui;
use crate::ui::params::{Params, link};
use crate::ui::widgets::{self, count, field, name, number, time};

const PEOPLE: usize = 8;
const READS: usize = 30;
const FEWEST_BARS: i32 = 30;
const MOST_BARS: i32 = 60;

/// The days that a chart covers. Each bar stands for `step` of them.
struct Axis {
    first: Date,
    last: Date,
    step: i32,
}

fn tabs(shown: &str) -> Markup {
    let tabs = [("activity", "Reads"), ("outdated", "Outdated texts")];
    html! {
        (widgets::heading(html! { "Activity" }, "What was read, from the ledger of every device."))
        (widgets::tabs(tabs.map(|(page, label)| (page.into(), label.into(), page == shown))))
    }
}

pub fn show(ui: &Ui, params: &Params) -> Result<Markup> {
    let typed = Typed {
        who: params.get("who"),
        device: params.get("device"),
        topic: params.get("topic"),
        since: params.get("since"),
        until: params.get("until"),
    };
    let before = params.text("before").parse::<Position>().ok();
    let report = Filter::new(&ui.vault, typed).and_then(|filter| {
        let activity = Activity::of(&ui.vault, &filter, before, READS)?;
        Ok(html! {
            (widgets::callout("warning", filter.warning.as_slice()))
            (reads(&activity, params))
        })
    });
    Ok(html! {
        (tabs("activity"))
        form.toolbar action="activity" {
            (field(params, "who", "Person or group", "anyone"))
            (field(params, "topic", "Fact or folder", "any"))
            (field(params, "device", "Device", "any"))
            (field(params, "since", "Since", "7d or 2027-01-31"))
            (field(params, "until", "Until", "now"))
            button { "Filter" }
        }
        (report.unwrap_or_else(|error| widgets::failure(&error, None)))
    })
}

fn reads(Activity { days, people, latest, earlier }: &Activity, params: &Params) -> Markup {
    let Some(axis) = Axis::over(days) else {
        return widgets::empty(match params.pairs().any(|(_, value)| !value.is_empty()) {
            true => "No read matches.",
            false => "Nothing has been read yet. Each read through a mount or a server shows here.",
        });
    };
    let window = params.window("people", PEOPLE, people.len());
    let rows = Vec::from_iter(window.of(people).iter().map(|it| (it, axis.bars(&it.days))));
    let (all, scale) = (axis.bars(days), rows.iter().flat_map(|(_, bars)| bars).max().copied());
    let highest = all.iter().max().copied().unwrap_or_default();
    let only = |key, value: &str| params.with([(key, value), ("before", ""), ("people", "")]);
    html! {
        section.card.chart {
            div.head {
                h2 {
                    (count(all.iter().sum(), "read", "reads"))
                    " by " (count(people.len(), "person", "people"))
                }
                span.why {
                    "at most " (number(highest)) " in " (count(axis.step as usize, "day", "days"))
                }
            }
            div.series.all { span { "Everyone" } (axis.chart(&all, highest)) span {} }
            @for (person, bars) in &rows {
                div.series {
                    a href=(only("who", &person.id)) { (name(&person.id)) }
                    (axis.chart(bars, scale.unwrap_or_default()))
                    span.number { (number(person.reads)) }
                }
            }
            div.series {
                span {} div.axis { span { (day(axis.first)) } span { (day(axis.last)) } } span {}
            }
            (window.pager("People"))
        }
        div.sheet { table.list {
            thead { tr { th { "When" } th { "Who" } th { "Fact" } th { "Level" } th { "Device" } } }
            @for read in latest {
                tr {
                    td { (time(read.instant)) }
                    td { a href=(only("who", &read.to)) { (name(&read.to)) } }
                    td {
                        (widgets::fact(&read.topic)) @if !read.note.is_empty() {
                            small { " " (name(&read.note)) }
                        }
                    }
                    td { (widgets::level(read.level)) }
                    td { a.faint href=(only("device", &read.device)) { (name(&read.device)) } }
                }
            }
        } }
        nav.pager aria-label="Reads" {
            @if params.get("before").is_some() {
                a.button href=(params.with([("before", "")])) { "Latest" }
            }
            @if let Some(earlier) = earlier {
                a.button href=(params.with([("before", &earlier.to_string())])) { "Earlier" }
            }
        }
    }
}

pub fn outdated(ui: &Ui, params: &Params) -> Result<Markup> {
    let items = upkeep::outdated(&ui.vault)?;
    let window = params.window("from", 50, items.len());
    Ok(html! {
        (tabs("outdated"))
        @if items.is_empty() {
            (widgets::empty("✓ Nobody's last read is of a text that has changed since."))
        } @else {
            div.sheet { table.list {
                thead {
                    tr {
                        th { "Changed or gone since it was read" }
                        th { "Who holds the older text" } th {}
                    }
                }
                @for item in window.of(&items) {
                    @let topic = item.topic.as_deref().unwrap_or_default();
                    tr {
                        td { (widgets::fact(topic)) }
                        td { (widgets::people(&item.readers)) }
                        td { a href=(link("activity", [("topic", topic)])) { "Reads" } }
                    }
                }
            } }
            (window.pager("Facts"))
        }
    })
}

fn day(date: Date) -> String {
    date.strftime("%-d %b %Y").to_string()
}

fn days_between(earlier: Date, later: Date) -> i32 {
    (later.duration_since(earlier).as_hours() / 24) as i32
}

fn plus(date: Date, days: i32) -> Date {
    date.saturating_add(jiff::SignedDuration::from_hours(24 * i64::from(days)))
}

impl Axis {
    fn over(days: &Days) -> Option<Self> {
        let (first, last) = (*days.keys().next()?, *days.keys().next_back()?);
        let length = FEWEST_BARS.max(days_between(first, last) + 1);
        Some(Self { first: plus(last, 1 - length), last, step: (length - 1) / MOST_BARS + 1 })
    }

    fn bars(&self, days: &Days) -> Vec<usize> {
        let position = |day| (days_between(self.first, day) / self.step) as usize;
        let mut bars = vec![0; position(self.last) + 1];
        days.iter().for_each(|(day, reads)| bars[position(*day)] += reads);
        bars
    }

    fn chart(&self, bars: &[usize], highest: usize) -> Markup {
        html! {
            svg viewBox={ "0 0 " (bars.len() * 10) " 100" } preserveAspectRatio="none" role="img"
                aria-label={ (count(bars.iter().sum(), "read", "reads")) " over time" } {
                @for (at, &reads) in bars.iter().enumerate().filter(|(_, reads)| **reads > 0) {
                    @let height = (reads * 100 / highest).max(6);
                    rect x=(at * 10 + 1) y=(100 - height) width="8" height=(height) {
                        title {
                            (day(plus(self.first, at as i32 * self.step)))
                            ": " (count(reads, "read", "reads"))
                        }
                    }
                }
            }
        }
    }
}
