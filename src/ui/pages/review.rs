//! The inbox of `doss review`.

use anyhow::{Result, bail, ensure};
use doss_engine::vault::acknowledged::item_id;
use doss_engine::vault::check;
use doss_gate::topic::Topic;
use maud::{Markup, html};

use crate::owner::readers::{ShownText, name_some};
use crate::owner::reports::{VaultState, lines};
use crate::owner::review::{Answer, Effort, Item, ItemKind, Review, Subject, proposal};
use crate::ui::params::{Params, link};
use crate::ui::widgets::{self, count, hidden, people, prose};
use crate::ui::{Notice, Ui};

const PAGE_SIZE: usize = 20;
const STALE: &str = "Nothing was decided, since what waits has changed since this page showed it.";

pub fn show(ui: &Ui, params: &Params) -> Result<Markup> {
    let review = Review::of(&ui.vault)?;
    review.note_summary(&[]);
    let kinds = Vec::from_iter(review.items.chunk_by(|a, b| a.kind == b.kind));
    let chosen = kinds.iter().find(|items| items[0].kind.to_string() == params.text("kind"));
    let items = chosen.copied().unwrap_or(&review.items);
    let window = params.window("from", PAGE_SIZE, items.len());
    let tab = |items: &&[Item]| {
        let (kind, number) = (items[0].kind, widgets::number(items.len()));
        let is_shown = chosen.is_some_and(|chosen| chosen[0].kind == kind);
        (
            link("review", [("kind", &*kind.to_string())]),
            format!("{} {number}", title(kind)),
            is_shown,
        )
    };
    let all =
        ("review".into(), format!("All {}", widgets::number(review.items.len())), chosen.is_none());
    let fields = widgets::edit_fields(ui, params, &params.here());
    Ok(html! {
        (widgets::heading(html! { "Review" }, "What waits for you, and who would read it."))
        (first_steps(review.state()))
        @if items.is_empty() {
            (widgets::empty("✓ Nothing waits for you."))
        } @else {
            (widgets::tabs([all].into_iter().chain(kinds.iter().map(tab))))
            (bulk(&fields, Some(items).filter(|_| chosen.is_some() || kinds.len() == 1)))
            @for item in window.of(items) { (card(&review, item, params, &fields)) }
            (window.pager("Items"))
        }
    })
}

pub fn decide(ui: &Ui, form: &Params) -> Result<Notice> {
    let decision = match form.text("decision") {
        "approve" => Answer::Approve,
        "reject" => Answer::Reject,
        _ => bail!("Nothing was decided: choose to approve or to reject."),
    };
    // Only some upkeep needs a pass over the history and the ledger.
    let mut review = Review::of_checked(&ui.vault, check::everything(&ui.vault)?, Effort::Quick)?;
    if chosen(&review, form).is_none() {
        review = Review::of(&ui.vault)?;
    }
    let Some(items) = chosen(&review, form) else { bail!(STALE) };
    ensure!(!items.is_empty(), "Nothing was decided: select some items first.");
    if decision == Answer::Approve && form.get("replace").is_none() {
        proposal::refuse_outdated(&items)?;
    }
    review.decide(&items, decision)?;
    review.note_summary(&items);
    let done = |items: &[&Item]| {
        let about = |item: &&Item| item.topic.clone().unwrap_or_else(|| item.readers.join(", "));
        let names = name_some(&Vec::from_iter(items.iter().map(about)));
        format!("✓ {}: {names}", items[0].kind.outcome(decision))
    };
    let held = review.holds_on_saved(if decision == Answer::Approve { &items } else { &[] })?;
    let still_held = |Item { topic, readers, why, .. }| {
        format!("{} is held from {}, since {why}", topic.unwrap_or_default(), name_some(&readers))
    };
    Ok(Notice {
        news: items.chunk_by(|a, b| a.kind == b.kind).map(done).collect(),
        warnings: held.into_iter().map(still_held).collect(),
    })
}

/// `None` unless all of them wait, just as they were shown.
fn chosen<'r>(review: &'r Review, form: &Params) -> Option<Vec<&'r Item>> {
    let mut kinds = review.items.chunk_by(|a, b| a.kind == b.kind);
    match form.get("all") {
        Some(shown) => kinds.find(|items| id_of_all(items) == shown).map(Vec::from_iter),
        None => review.find(&Vec::from_iter(form.all("id").map(Into::into))).ok(),
    }
}

/// Names exactly these items, so that "all" never covers one that came later.
fn id_of_all(items: &[Item]) -> String {
    item_id(&Vec::from_iter(items.iter().map(|item| &*item.id)))
}

fn title(kind: ItemKind) -> &'static str {
    match kind {
        ItemKind::Held => "Held",
        ItemKind::Choice => "Choice",
        ItemKind::Proposal => "Proposal",
        ItemKind::Request => "Request",
        ItemKind::Visible => "Newly visible",
        ItemKind::Upkeep => "Upkeep",
    }
}

/// Each decision that fits the item, with its value in a form and its label.
fn decisions(item: &Item) -> impl Iterator<Item = (&'static str, &'static str)> {
    let (approve, reject) = match item.kind {
        ItemKind::Held => ("Serve it", "Keep it hidden"),
        ItemKind::Choice => ("Make that edit", "Keep it as it is"),
        ItemKind::Proposal => ("Save it", "Drop it"),
        ItemKind::Request => ("Grant", "Deny"),
        ItemKind::Visible => ("Fine", "Hide it"),
        ItemKind::Upkeep => ("Acknowledge", "Reject"),
    };
    [(Answer::Approve, "approve", approve), (Answer::Reject, "reject", reject)]
        .into_iter()
        .filter(|(decision, ..)| item.admits(*decision).is_ok())
        .map(|(_, value, label)| (value, label))
}

/// `of_one_kind` can be decided all at once, beyond this page too.
fn bulk(fields: &Markup, of_one_kind: Option<&[Item]>) -> Markup {
    html! {
        div.toolbar {
            form #selected method="post" action="review" {
                (fields)
                // Enter in a checkbox presses a form's first button.
                button disabled hidden {}
                label.check { input #every type="checkbox"; "Select this page" }
                button name="decision" value="approve" { "Approve selected" }
                button name="decision" value="reject" { "Reject selected" }
            }
            p.keys {
                kbd { "j" } kbd { "k" } " move " kbd { "x" } " select "
                kbd { "a" } " approve " kbd { "r" } " reject"
            }
            @if let Some(items @ [first, _, ..]) = of_one_kind {
                details.confirm {
                    summary { "Decide all " (widgets::number(items.len())) "…" }
                    form method="post" action="review" {
                        (fields) (hidden([("all", &*id_of_all(items))]))
                        span { "All " (count(items.len(), "item", "items")) ", read or not:" }
                        @for (value, _) in decisions(first) {
                            button.danger name="decision" value=(value) {
                                @if value == "approve" { "Approve all" } @else { "Reject all" }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn card(review: &Review, item: &Item, params: &Params, fields: &Markup) -> Markup {
    let passages =
        review.passages(item).and_then(|all| all.iter().map(|it| passage(item, it)).collect());
    let passages: Result<Vec<_>> = passages;
    let fitting = Vec::from_iter(decisions(item).map(|(value, _)| value)).join(" ");
    let topic = item.topic.as_deref().unwrap_or_default();
    html! {
        article.card #{ "item-" (item.id) } tabindex="-1" data-item {
            div.head {
                @if passages.is_ok() {
                    input type="checkbox" form="selected" name="id" value=(item.id)
                        data-fits=(fitting) aria-label={ "Select " (topic) " " (item.id) };
                }
                h2 {
                    @match &item.subject {
                        Subject::Visible { .. } => (widgets::fact(topic)),
                        Subject::Request { request, .. } => (widgets::name(&request.requester)),
                        Subject::Property { property, .. } => { (widgets::name(property)) ":" }
                        _ => (widgets::name(topic)),
                    }
                }
                span.kind.(item.kind.to_string()) { (title(item.kind)) }
                span.why { (prose(&item.why)) }
            }
            @if let Subject::Request { request, .. } = &item.subject {
                blockquote.text.typed { "“" (widgets::name(&request.need)) "”" }
            }
            @if let Some(evidence) = item.proposed().and_then(|it| it.evidence.as_ref()) {
                p.faint { "Because: " (widgets::name(evidence)) }
            }
            @match &passages {
                Ok(passages) => @for passage in passages { (passage) },
                // What cannot be shown is not put to a decision.
                Err(error) => (widgets::callout("warning", &[format!("{error:#}")])),
            }
            form.foot method="post" action="review" {
                (fields) (hidden([("id", &*item.id)]))
                @if is_outdated(item) { (hidden([("replace", "yes")])) }
                div.who {
                    @if !item.readers.is_empty() {
                        span.faint { (who_they_are(item.kind)) " " } (people(&item.readers))
                    }
                }
                @if passages.is_ok() { (buttons(item, &params.here())) }
            }
        }
    }
}

/// A decision that needs a change to the policy leads to that.
fn buttons(item: &Item, back: &str) -> Markup {
    let topic = &*Topic::of_folder(item.topic.as_deref().unwrap_or_default()).as_rule();
    html! {
        @if item.kind == ItemKind::Request {
            @let answer = [("request", &*item.id), ("back", back)];
            a.button data-key="a" href=(link("change", answer)) { "Grant something…" }
        }
        @for (value, label) in decisions(item) {
            button name="decision" value=(value) data-key=(&value[..1]) {
                (label)
                @if value == "approve" && is_outdated(item) { " over the newer text" }
            }
        }
        @if item.kind == ItemKind::Visible {
            @let hiding = [("who", "anyone"), ("topic", topic), ("level", "never"), ("back", back)];
            a.button data-key="r" href=(link("change", hiding)) { "Hide it…" }
        }
    }
}

fn is_outdated(item: &Item) -> bool {
    item.proposed().is_some_and(|proposed| proposed.outdated)
}

fn who_they_are(kind: ItemKind) -> &'static str {
    match kind {
        ItemKind::Held | ItemKind::Choice | ItemKind::Proposal => "Would reach",
        ItemKind::Request => "From",
        ItemKind::Visible => "New to",
        ItemKind::Upkeep => "Concerns",
    }
}

fn passage(item: &Item, ShownText { level, readers, before, after }: &ShownText) -> Result<Markup> {
    Ok(html! {
        div.label {
            @if matches!(item.subject, Subject::Property { .. }) {
                "The note as you typed it. Each reader would get what their rules give."
            } @else {
                (widgets::level(*level))
                @if !readers.is_empty() && *readers != item.readers {
                    " for " (widgets::name(name_some(readers)))
                }
            }
        }
        (widgets::lines(&lines::compare(before.as_deref(), after)?))
    })
}

/// Until the vault has a fact and a rule.
fn first_steps(state: &VaultState) -> Markup {
    let (has_facts, has_groups) = (state.files().next().is_some(), !state.policy.groups.is_empty());
    let has_rules = state.policy.rules().next().is_some();
    html! {
        @if state.seal.is_empty() && !(has_facts && has_rules) {
            section.card {
                h2 { "First steps" }
                ol.steps {
                    li.done[has_facts] {
                        strong { "Add facts. " }
                        (prose("Run `doss import FOLDER` on your notes, or save a Markdown file \
                            such as `self/profile/diet.md` in the vault."))
                    }
                    li.done[has_groups] {
                        a href="groups" { strong { "Make a group" } }
                        " of people whom you trust alike."
                    }
                    li.done[has_rules] {
                        a href="access" { strong { "Choose what it gets." } }
                        " Until then, nobody gets anything."
                    }
                    li { a href="view" { strong { "Look through their eyes" } } " to be sure." }
                }
            }
        }
    }
}
