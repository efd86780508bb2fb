//! The matrix: folders, facts and tags against groups and people.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use doss_engine::vault::Sealed;
use doss_gate::decision::Gate;
use doss_gate::diagnostic::Code;
use doss_gate::policy::member::Member;
use doss_gate::policy::{Level, Policy};
use doss_gate::topic::Topic;
use jiff::Timestamp;
use maud::{Markup, html};

use crate::edit::group;
use crate::owner::reports::VaultState;
use crate::owner::reports::explain::Reason;
use crate::owner::reports::tags::{self, TagUse};
use crate::ui::Ui;
use crate::ui::params::{Params, link};
use crate::ui::widgets::{self, badge, count, field, name, number};

const ROWS: usize = 40;
const TAGS: usize = 10;
const COLUMNS: usize = 8;

/// Everything, a folder or a fact.
struct Row<'s> {
    topic: Topic,
    /// The facts at or under it.
    facts: &'s [&'s Topic],
    depth: usize,
    /// `None` if there is nothing to unfold.
    is_open: Option<bool>,
}

struct Column<'s> {
    who: Member,
    gate: Gate<'s>,
}

pub fn tabs(shown: &str) -> Markup {
    let tabs = [("access", "Rules"), ("groups", "Groups")];
    html! {
        (widgets::heading(
            html! { "Access" },
            "Who gets what. Every change shows who gains and loses before it is saved.",
        ))
        (widgets::tabs(tabs.map(|(page, label)| (page.into(), label.into(), page == shown))))
    }
}

pub fn show(ui: &Ui, params: &Params) -> Result<Markup> {
    let state = ui.state()?;
    let (policy, topics) = (&state.policy, state.topics(None));
    if policy.groups.is_empty() {
        ensure!(state.seal.is_empty(), Sealed(state.seal.clone()));
        return Ok(html! {
            (tabs("access"))
            p.empty {
                "There are no groups, so nobody gets anything. "
                a href="groups" { "Make the first one." }
            }
        });
    }
    let (rows, everyone) = (rows(&state, &topics, params), who(policy, params));
    let (across, down) =
        (params.window("column", COLUMNS, everyone.len()), params.window("from", ROWS, rows.len()));
    let now = Timestamp::now();
    let columns =
        Vec::from_iter(across.of(&everyone).iter().filter_map(|it| column(policy, it, now)));
    let tags = tags::uses(policy, tags::counts(&ui.vault)?);
    let of_tags = params.window("tags", TAGS, tags.len());
    let (back, unfolded) = (params.here(), policy.group(params.text("group")));
    let is_member = |Column { who, .. }: &Column| {
        unfolded.zip(who.id()).is_some_and(|(group, id)| policy.is_in(id, group))
    };
    Ok(html! {
        (tabs("access"))
        form.toolbar action="access" {
            (field(params, "find", "Facts named", "any"))
            (field(params, "who", "Groups or people named", "any"))
            button { "Filter" }
        }
        @if columns.is_empty() { (widgets::empty("No group or person matches.")) }
        @if rows.is_empty() { (widgets::empty("No fact matches.")) }
        (across.pager("Columns"))
        div.sheet hidden[columns.is_empty()] { table.matrix {
            colgroup { col; @for column in &columns { col.member[is_member(column)]; } }
            thead { tr {
                th scope="col" { "Facts" }
                @for column in &columns { th scope="col" { (column_head(policy, column, params)) } }
            } }
            tbody {
                @for row in down.of(&rows) {
                    @let tallies = state.tally(columns.iter().map(|it| &it.gate), row.facts);
                    tr {
                        th scope="row" class={ "depth-" (row.depth.min(5)) } {
                            (row_head(row, params))
                        }
                        @for (column, tally) in columns.iter().zip(tallies) {
                            td { (cell(&state, row, column, tally, &back)) }
                        }
                    }
                }
            }
            @if !tags.is_empty() {
                tbody {
                    tr.part { th scope="rowgroup" colspan=(columns.len() + 1) { "Tags" } }
                    @for tag in of_tags.of(&tags) { (tag_row(policy, tag, &columns, &back)) }
                }
            }
        } }
        (down.pager("Rows")) (of_tags.pager("Tags"))
        p.legend {
            span { (badge("full")) ": the text" } span { (badge("rough")) ": only its rough value" }
            span { (badge("never")) ": revoked, whatever other groups give" }
            span { "Bold: a rule stands here" }
            span { "A member may get more or less by other groups: unfold a group to see" }
        }
    })
}

/// The unfolded tree and the rules that wait for a fact, or else the facts that match the filter.
fn rows<'s>(state: &VaultState, topics: &'s [&'s Topic], params: &Params) -> Vec<Row<'s>> {
    if let Some(wanted) = params.get("find").map(Topic::of_folder) {
        let found = topics.chunks(1).filter(|it| it[0].as_str().contains(wanted.as_str()));
        return found
            .map(|facts| Row { topic: facts[0].clone(), facts, depth: 0, is_open: None })
            .collect();
    }
    let mut rows = vec![Row { topic: Topic::everything(), facts: topics, depth: 0, is_open: None }];
    unfold(topics, 0, &params.all("open").collect(), &mut rows);
    let ruled = BTreeSet::from_iter(state.policy.rules().map(|(_, topic, _)| topic));
    let waiting = ruled.into_iter().filter(|it| !it.is_everything() && !state.covers(it));
    rows.extend(waiting.map(|it| Row { topic: it.clone(), facts: &[], depth: 0, is_open: None }));
    rows
}

/// `topics` share their first `depth` parts, and have more.
fn unfold<'s>(
    topics: &'s [&'s Topic],
    depth: usize,
    open: &BTreeSet<&str>,
    rows: &mut Vec<Row<'s>>,
) {
    let head = |topic: &'s Topic| {
        let end = topic.as_str().match_indices('/').nth(depth);
        end.map_or(topic.as_str(), |(end, _)| &topic.as_str()[..end])
    };
    for facts in topics.chunk_by(|a, b| head(a) == head(b)) {
        let own = head(facts[0]);
        let inner = &facts[usize::from(facts[0].as_str() == own)..];
        let is_open = (!inner.is_empty()).then(|| open.contains(own));
        rows.push(Row { topic: Topic::of_folder(own), facts, depth, is_open });
        if is_open == Some(true) {
            unfold(inner, depth + 1, open, rows);
        }
    }
}

/// The groups, one of them with its people, or else all that match the filter. A group that doss
/// made for one person is shown as that person.
fn who(policy: &Policy, params: &Params) -> Vec<Member> {
    let groups = policy.groups.iter().map(|it| {
        group::made_for(it).cloned().map_or_else(|| Member::Group(it.name.clone()), Member::Id)
    });
    if let Some(wanted) = params.get("who").map(str::to_lowercase) {
        let groups = groups.filter(|who| who.id().is_none());
        let all = groups.chain(policy.requesters().cloned().map(Member::Id));
        let mut found =
            Vec::from_iter(all.filter(|who| who.to_string().to_lowercase().contains(&wanted)));
        // Someone whom no group lists can be given something too.
        found.extend(params.text("who").parse().ok().filter(|_| found.is_empty()).map(Member::Id));
        return found;
    }
    let unfolded = policy.group(params.text("group"));
    let mut people = unfolded.map(|group| policy.members_of(group)).unwrap_or_default();
    people.retain(|member| member.id().is_some());
    let mut columns = Vec::new();
    for who in groups.filter(|who| !people.contains(who)) {
        let is_unfolded = who.to_string() == params.text("group");
        columns.push(who);
        columns.extend(people.iter().filter(|_| is_unfolded).copied().cloned());
    }
    columns
}

fn column<'s>(policy: &'s Policy, who: &Member, now: Timestamp) -> Option<Column<'s>> {
    let gate = match who {
        Member::Id(id) => Gate::at(policy, id, now),
        _ => Gate::of_group(policy, policy.group(&who.to_string())?, now),
    };
    Some(Column { who: who.clone(), gate })
}

fn column_head(policy: &Policy, Column { who, .. }: &Column, params: &Params) -> Markup {
    let id = who.to_string();
    let Some(group) = policy.group(&id) else {
        return html! { a.person href=(link("view", [("for", &*id)])) { (name(&id)) } };
    };
    let is_open = params.text("group") == id;
    let members = policy.members_of(group);
    let toggled = params.with([("group", if is_open { "" } else { &id }), ("who", "")]);
    html! {
        a.fold href=(toggled) aria-expanded=(is_open) data-stay { (id) }
        small {
            @match members.iter().find(|member| member.id().is_none()) {
                Some(pattern) => { (name(pattern)) @if members.len() > 1 { ", …" } }
                None => (count(members.len(), "person", "people")),
            }
        }
    }
}

fn row_head(Row { topic, facts, is_open, .. }: &Row, params: &Params) -> Markup {
    let own = topic.as_str();
    let label =
        if params.get("find").is_some() { own } else { own.rsplit('/').next().unwrap_or(own) };
    html! {
        @match *is_open {
            None if topic.is_everything() => {
                "Everything " small { (count(facts.len(), "fact", "facts")) }
            }
            None if facts.is_empty() => { (name(topic)) " " small { "no fact yet" } }
            None => a href=(link("fact", [("topic", &*topic.as_rule())])) { (name(label)) },
            Some(is_open) => {
                @let others = params.pairs().filter(|pair| *pair != ("open", own));
                @let toggled = link("access", others.chain((!is_open).then_some(("open", own))));
                a.fold href=(toggled) aria-expanded=(is_open) data-stay { (name(label)) "/" }
                " " small { (count(facts.len(), "fact", "facts")) }
            }
        }
    }
}

/// `tally` is how many of the row's facts are served at each level, from `no` up.
fn cell(state: &VaultState, row: &Row, column: &Column, tally: [usize; 3], back: &str) -> Markup {
    let (topic, who) = (&row.topic, column.who.to_string());
    let explanation = state.explain(&column.gate, topic);
    let is_fact = row.facts == [topic];
    let levels = [Level::No, Level::Rough, Level::Full].into_iter().zip(tally).rev();
    let levels = Vec::from_iter(levels.filter(|(_, facts)| *facts > 0));
    let word = match levels[..] {
        _ if explanation.ruling.is_some_and(|by| by.is_never()) => Some("never"),
        [] => Some(explanation.level.as_str()),
        [(level, _)] => Some(level.as_str()),
        _ => None,
    };
    let own_rule =
        explanation.ruling.filter(|by| by.topic == topic && group::is_own(by.group, &column.who));
    let scope = &*topic.as_rule();
    let cut =
        BTreeSet::from_iter(explanation.tags.iter().filter(|it| !it.allowed).map(|it| &it.tag));
    html! {
        a.cell.own[own_rule.is_some()] title={ (who) ": " (scope) }
            href=(link("change", [("who", &*who), ("topic", scope), ("back", back)])) {
            @match word {
                Some(word) => (badge(word)),
                None => @for (level, facts) in levels.iter().filter(|it| it.0 > Level::No) {
                    span.level.(level).some { (number(*facts)) " " (level) }
                },
            }
            @if explanation.reason == Reason::Withheld(Code::WarnHeld) {
                small { "held for review" }
            } @else if is_fact && explanation.is_held_back() {
                small { (explanation.reason) }
            } @else if word == Some("no") && explanation.level > Level::No {
                small { "granted " (explanation.level) ", none served" }
            }
            @for tag in cut.iter().filter(|_| explanation.served) {
                small { "without " (name(tag)) }
            }
            @if let Some(end) = explanation.until { small { "until " (widgets::end(end)) } }
        }
    }
}

fn tag_row(policy: &Policy, tag: &TagUse, columns: &[Column], back: &str) -> Markup {
    let rules = Vec::from_iter(policy.reading.restricted(tag.tag.as_str()));
    html! {
        tr {
            th scope="row" { (name(&tag.tag)) " " small { (count(tag.facts, "fact", "facts")) } }
            @for Column { who, gate } in columns {
                @let who = who.to_string();
                @let change = [("tag", tag.tag.as_str()), ("near", &*who), ("back", back)];
                td {
                    a.cell.own[!rules.is_empty()] title={ (who) ": " (tag.tag) }
                        href=(link("change", change)) {
                        @if rules.is_empty() {
                            span.faint { "as the fact" }
                        } @else if rules.iter().all(|rule| gate.allows(rule)) {
                            (badge("allowed"))
                        } @else {
                            (badge("cut"))
                        }
                    }
                }
            }
        }
    }
}
