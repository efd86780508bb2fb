//! The small parts that several pages share.

use doss_engine::vault::Sealed;
use doss_engine::vault::requests::escape;
use doss_gate::policy::Level;
use doss_gate::requester::Requester;
use doss_gate::topic::Topic;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, civil};
use maud::{Markup, html};

use super::Ui;
use super::params::{Params, link};
use crate::owner::reports::lines::Line;

/// Someone's text, with what would be invisible or would reorder it spelt out.
pub fn visible(text: &str) -> String {
    let line = |line: &str| Vec::from_iter(line.split('\t').map(escape::invisible)).join("\t");
    Vec::from_iter(text.replace("\r\n", "\n").split('\n').map(line)).join("\n")
}

/// A name that someone chose.
pub fn name(name: impl ToString) -> Markup {
    html! { bdi { (escape::invisible(&name.to_string())) } }
}

/// One of doss's own messages, in which backticks mark code.
pub fn prose(message: &str) -> Markup {
    html! {
        @for (at, part) in visible(message).split('`').enumerate() {
            @if at % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

pub fn callout(class: &str, messages: &[String]) -> Markup {
    html! {
        @if !messages.is_empty() {
            div.callout.(class) { (some_of(messages, 20, |it| html! { p { (prose(it)) } })) }
        }
    }
}

/// The first `most`, and how many more there are.
pub fn some_of<T>(list: &[T], most: usize, show: impl Fn(&T) -> Markup) -> Markup {
    html! {
        @for item in list.iter().take(most) { (show(item)) " " }
        @if list.len() > most { span.faint { "and " (number(list.len() - most)) " more" } }
    }
}

/// An id leads to its view. A pattern or a group has none.
pub fn person(id: &str) -> Markup {
    html! {
        @if id.parse::<Requester>().is_ok() {
            a.chip href=(link("view", [("for", id)])) { (name(id)) }
        } @else {
            span.chip { (name(id)) }
        }
    }
}

pub fn people<T: ToString>(ids: &[T]) -> Markup {
    const FIRST: usize = 8;
    let show = |id: &T| person(&id.to_string());
    html! {
        @for id in ids.iter().take(FIRST) { (show(id)) " " }
        @if ids.len() > FIRST {
            details.more {
                summary { "and " (number(ids.len() - FIRST)) " more" }
                (some_of(&ids[FIRST..], 50, show))
            }
        }
    }
}

/// Leads to the fact's versions and readers.
pub fn fact(topic: &str) -> Markup {
    let typed = Topic::of_folder(topic).as_rule();
    html! { a href=(link("fact", [("topic", &*typed)])) { (name(topic)) } }
}

pub fn scope(topic: &Topic) -> Markup {
    if topic.is_everything() {
        html! { "everything" }
    } else {
        name(topic)
    }
}

/// The stylesheet gives each word a shape as well as a colour.
pub fn badge(word: &str) -> Markup {
    html! { span.level.(word) { (word) } }
}

pub fn level(level: Level) -> Markup {
    badge(level.as_str())
}

pub fn lines(lines: &[Line]) -> Markup {
    html! {
        div.text.lines {
            @for line in lines {
                @match line {
                    Line::Same(text) => div { (visible(text)) },
                    Line::Added(text) => ins { (visible(text)) },
                    Line::Removed(text) => del { (visible(text)) },
                    Line::Gap => hr;
                }
            }
        }
    }
}

pub fn number(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", self::number(number / 1000), number % 1000),
    }
}

pub fn count(count: usize, one: &str, many: &str) -> String {
    format!("{} {}", number(count), if count == 1 { one } else { many })
}

pub fn time(instant: Timestamp) -> Markup {
    let local = instant.to_zoned_datetime(TimeZone::system());
    html! { time datetime=(instant) { (local.strftime("%-d %b %Y, %H:%M")) } }
}

/// When something ends. Midnight is told as the day that it closes.
pub fn end(instant: Timestamp) -> Markup {
    match instant.to_zoned_datetime(TimeZone::system()).time() == civil::Time::midnight() {
        true => html! { "the end of " time { (last_day(instant).strftime("%-d %b %Y")) } },
        false => time(instant),
    }
}

/// Of something that ends at `instant`.
pub fn last_day(instant: Timestamp) -> civil::Date {
    let last = instant.checked_sub(SignedDuration::from_secs(1)).unwrap_or(instant);
    TimeZone::system().to_datetime(last).date()
}

pub fn hidden<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Markup {
    html! { @for (key, value) in pairs { input type="hidden" name=(key) value=(value); } }
}

/// Hidden fields that carry these keys through a form.
pub fn carry(params: &Params, keys: &[&str]) -> Markup {
    hidden(params.pairs().filter(|(key, _)| keys.contains(key)))
}

/// What every form that edits must hold. Afterwards the owner is taken to `back`.
pub fn edit_fields(ui: &Ui, params: &Params, back: &str) -> Markup {
    hidden([("token", &*ui.guard.form_token), ("from-page", &params.here()), ("back", back)])
}

/// A labelled field that shows what was last sent for `key`.
pub fn field(params: &Params, key: &'static str, label: &str, example: &str) -> Markup {
    html! {
        label.field {
            span { (label) }
            input name=(key) value=(params.text(key)) placeholder=(example) autocomplete="off"
                autocapitalize="off" spellcheck="false";
        }
    }
}

/// The parts of one screen: each with its address, its label, and whether it is shown.
pub fn tabs(tabs: impl IntoIterator<Item = (String, String, bool)>) -> Markup {
    html! {
        nav.tabs {
            @for (address, label, is_shown) in tabs {
                a href=(address) aria-current=[is_shown.then_some("true")] { (label) }
            }
        }
    }
}

pub fn heading(title: Markup, lead: &str) -> Markup {
    html! { hgroup { h1 { (title) } @if !lead.is_empty() { p { (prose(lead)) } } } }
}

pub fn empty(message: &str) -> Markup {
    html! { p.empty { (prose(message)) } }
}

/// `back` leads to the page on which an edit was refused.
pub fn failure(error: &anyhow::Error, back: Option<&str>) -> Markup {
    // A field has the name of the flag that it stands for.
    let message = format!("{error:#}").replace("--since", "Since").replace("--until", "Until");
    html! {
        div.callout.warning role="alert" {
            @match error.downcast_ref() {
                Some(Sealed(_)) => p { "This page comes back once that is mended." },
                None => p { (prose(&message)) },
            }
        }
        @if let Some(back) = back { p { a.button href=(back) { "Look at it again" } } }
    }
}
