//! Each version of one fact, with who could see it and who read it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use doss_engine::vault::FACTS;
use maud::{Markup, html};

use crate::owner::reports::history::{self, FactVersion, FoundIn};
use crate::owner::typed;
use crate::ui::Ui;
use crate::ui::params::{Params, link};
use crate::ui::widgets::{self, level, name, people, visible};

const VERSIONS: usize = 10;

pub fn show(ui: &Ui, params: &Params) -> Result<Markup> {
    let topic = typed::topic(params.text("topic"))?;
    let versions = history::versions(&ui.vault, FACTS, &topic)?;
    let window = params.window("from", VERSIONS, versions.len());
    Ok(html! {
        (widgets::heading(
            name(&topic),
            "Each version, newest first, with who could see it and who read it.",
        ))
        p.actions {
            a.button href=(link("access", [("find", topic.as_str())])) { "Who gets it" }
            a.button href=(link("activity", [("topic", &*topic.as_rule())])) { "Every read" }
        }
        @for at in window.range.clone() { (card(&versions[at], at == 0)?) }
        @if versions.is_empty() {
            (widgets::empty("No such fact is in the vault, its history or the ledger."))
        }
        (window.pager("Versions"))
    })
}

fn card(version: &FactVersion, is_newest: bool) -> Result<Markup> {
    let FactVersion { says, since, commit, found_in, writer, deleted, .. } = version;
    let (mut viewers, mut readers) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for viewer in &version.visible_to {
        let without = String::from_iter(viewer.without.iter().map(|it| format!("{it} ")));
        viewers.entry((viewer.level, without)).or_default().push(viewer.requester.to_string());
    }
    let commit = format!("{:.12}", commit.as_deref().unwrap_or_default());
    let mut distinct = BTreeSet::new();
    for read in version.reads.iter() {
        distinct.insert(read.map(|read| (read.level, read.requester))?);
    }
    distinct.into_iter().for_each(|(level, id)| readers.entry(level).or_default().push(id));
    Ok(html! {
        article.card {
            div.head {
                h2 { (widgets::time(*since)) }
                @if *deleted {
                    span.kind { "Since deleted" }
                } @else if is_newest {
                    span.kind.visible { "Newest" }
                }
                span.why {
                    @match found_in {
                        Some(FoundIn::Commit) => { "commit " (commit) }
                        Some(FoundIn::File) => "in no commit yet",
                        Some(FoundIn::Ledger) => "kept by the ledger",
                        None => "the text that was read is in no commit",
                    }
                    @if let Some(writer) = writer { ", by " (name(writer)) }
                    ", as " (name(&version.topic))
                }
            }
            @if let Some(text) = &says.text { div.text.typed { (visible(text.trim())) } }
            dl {
                @if let Some(rough) = &says.rough { dt { "Rough value" } dd { (visible(rough)) } }
                @if let Some(why) = &version.retracted { dt { "Retracted" } dd { (visible(why)) } }
                @if matches!(found_in, Some(FoundIn::Commit | FoundIn::File)) {
                    dt { "Could see it" }
                    dd {
                        @for ((given, without), ids) in viewers.iter().rev() {
                            div { (level(*given)) " " (people(ids)) small { (name(without)) } }
                        }
                        @if viewers.is_empty() { span.faint { "nobody" } }
                    }
                }
                dt { "Read it" }
                dd.readers {
                    @for (given, ids) in readers.iter().rev() {
                        div { (level(*given)) " " (people(ids)) }
                    }
                    @if readers.is_empty() { span.faint { "nobody" } }
                }
            }
        }
    })
}
