//! What a person or a room gets, beside the owner's own text.
//!
//! Their side comes from a session, as a mount's does. It is a preview, and records no read.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, anyhow};
use doss_engine::compare;
use doss_engine::live::{Preview, Session};
use doss_engine::progress::Progress;
use doss_engine::search::{self, Query};
use doss_engine::vault::Sealed;
use doss_gate::decision::Gate;
use doss_gate::policy::{Group, Level, Policy, Rule};
use doss_gate::requester::{Requester, Room};
use doss_gate::topic::Topic;
use jiff::Timestamp;
use maud::{Markup, html};

use crate::owner::readers::name_some;
use crate::owner::reports::VaultState;
use crate::owner::reports::cuts::Marked;
use crate::ui::params::{Params, link};
use crate::ui::widgets::{self, count, field, name, prose, visible};
use crate::ui::{Ui, markdown};

const PAGE_SIZE: usize = 20;
const MOST_FOLDERS: usize = 30;

struct Viewer<'v> {
    ui: &'v Ui,
    params: &'v Params,
    state: &'v VaultState,
    gate: Gate<'v>,
    session: Session<Preview>,
}

pub fn show(ui: &Ui, params: &Params) -> Result<Markup> {
    let state = ui.state()?;
    if !state.seal.is_empty() {
        return Err(Sealed(state.seal.clone()).into());
    }
    let body = match params.get("for") {
        Some(typed) if state.policy.group(typed).is_none() => room(&state.policy, typed, params)
            .and_then(|room| view(ui, params, &state, room))
            .unwrap_or_else(|error| widgets::failure(&error, None)),
        group => choice_of_people(&state, group.and_then(|it| state.policy.group(it)), params),
    };
    Ok(html! {
        (widgets::heading(
            html! { "View as" },
            "Exactly what someone gets. Looking records no read.",
        ))
        form.toolbar action="view" {
            label.field {
                span { "Person" }
                input name="for" value=(params.text("for")) placeholder="kordi:pedro" list="people"
                    autocomplete="off" autocapitalize="off" spellcheck="false" required;
            }
            datalist #people {
                @for id in state.policy.requesters().take(200) { option value=(id); }
            }
            (field(params, "with", "In a room with", "nobody else"))
            (field(params, "q", "Search as they would", "booking a dinner"))
            button.primary { "View" }
        }
        (body)
    })
}

/// A pattern or `anyone` stands for someone whom it alone covers.
fn room(policy: &Policy, typed: &str, params: &Params) -> Result<Room> {
    let first = typed.parse().or_else(|malformed| {
        let mut everyone = compare::everyone(&[policy], Rule::is_never).into_iter();
        everyone.find(|it| it.to_string() == typed).map(|it| it.id().clone()).ok_or(malformed)
    })?;
    let others = params.text("with").split_whitespace().map(|id| id.trim_end_matches(',').parse());
    Ok(Room::new(first, others.collect::<Result<Vec<Requester>, _>>()?))
}

/// All who get anything, or those of them in `group`.
fn choice_of_people(state: &VaultState, group: Option<&Group>, params: &Params) -> Markup {
    let shares = state.shares(Timestamp::now());
    let mut rows =
        Vec::from_iter(shares.iter().flat_map(|it| it.who.iter().map(move |who| (who, it))));
    rows.retain(|(who, _)| group.is_none_or(|group| state.policy.is_in(who.id(), group)));
    let window = params.window("from", 50, rows.len());
    html! {
        @if rows.is_empty() {
            p.empty { "Nobody here gets anything. " a href="access" { "Choose who gets what." } }
        } @else {
            div.sheet { table {
                thead { tr {
                    th { "Who" }
                    th.number { "In full" } th.number { "In part" } th.number { "Rough" }
                } }
                @for (who, share) in window.of(&rows) {
                    tr {
                        td { a href=(link("view", [("for", &*who.to_string())])) { (name(who)) } }
                        @for facts in [share.full, share.in_part, share.rough] {
                            td.number { (widgets::number(facts)) }
                        }
                    }
                }
            } }
            (window.pager("People"))
        }
    }
}

fn view(ui: &Ui, params: &Params, state: &VaultState, room: Room) -> Result<Markup> {
    let gate = Gate::at(&state.policy, room.requester(), Timestamp::now()).with(room.others());
    let viewer = Viewer { ui, params, state, gate, session: ui.previews.session(room.clone()) };
    let grants = viewer.session.grants().unwrap_or_default();
    let folders = Vec::from_iter(grants.folders().into_keys());
    let body = match params.get("q") {
        Some(typed) => viewer.found(typed)?,
        None => viewer.browse(),
    };
    Ok(html! {
        p.faint {
            (membership(state, params.text("for"), room.requester())) " "
            (widgets::some_of(room.others(), 8, |id| membership(state, id.as_str(), id)))
            @if !room.others().is_empty() { "A room gets only what each of them may." }
        }
        @if !folders.is_empty() {
            p.faint {
                (prose("Under `doss run` they also get these folders of this machine: "))
                (widgets::some_of(&folders, 20, |folder| html! { code { (name(folder)) } }))
            }
        }
        (body)
    })
}

fn membership(state: &VaultState, shown_as: &str, id: &Requester) -> Markup {
    let groups = Vec::from_iter(state.policy.groups_of(id).map(|group| group.name.clone()));
    html! {
        (name(shown_as))
        @if groups.is_empty() {
            " is in no group."
            @if let Some(near) = state.nearest_requester(id.as_str()) {
                " The nearest id is " (widgets::person(near))
            }
        } @else {
            " is in " (name_some(&groups)) "."
        }
    }
}

impl Viewer<'_> {
    fn found(&self, typed: &str) -> Result<Markup> {
        let query = Query::new(typed, None).map_err(|why| anyhow!(why))?;
        let paths = search::preview(&self.ui.vault, &self.session, &query, &Progress::default());
        Ok(html! {
            p {
                "Their search finds " (count(paths.len(), "fact", "facts")) ". "
                a href=(self.params.with([("q", "")])) { "Browse all that they get" }
            }
            @for path in &paths { (self.card(path)) }
        })
    }

    fn browse(&self) -> Markup {
        let params = self.params;
        let folder = Topic::of_folder(params.text("in"));
        let is_within = |path: &&str| Topic::of_file(path).is_within(&folder);
        let facts = self.session.facts();
        let served = Vec::from_iter(facts.iter().map(|(path, _)| path.as_str()).filter(is_within));
        let is_served = HashSet::<&str>::from_iter(served.iter().copied());
        let all = self.state.files().map(|(_, path, _)| path).filter(is_within);
        let hidden = Vec::from_iter(all.filter(|path| !is_served.contains(path)));
        let shows_hidden = params.get("hidden").is_some();
        let tab = |value: &str, label: &str, paths: &[&str]| {
            let label = format!("{label} {}", widgets::number(paths.len()));
            (
                params.with([("hidden", value), ("from", "")]),
                label,
                value.is_empty() != shows_hidden,
            )
        };
        let paths = if shows_hidden { &hidden } else { &served };
        let window = params.window("from", PAGE_SIZE, paths.len());
        html! {
            (widgets::tabs([tab("", "Gets", &served), tab("yes", "Does not get", &hidden)]))
            (self.folders(&folder, paths))
            @for path in window.of(paths) { (self.card(path)) }
            @if paths.is_empty() { (widgets::empty("No facts.")) }
            (window.pager("Facts"))
        }
    }

    /// The way up from `folder`, and the folders in it that hold some of `paths`.
    fn folders(&self, folder: &Topic, paths: &[&str]) -> Markup {
        let mut inner = BTreeMap::<String, usize>::new();
        for topic in paths.iter().map(|path| Topic::of_file(path)) {
            let below =
                topic.lineage().skip(1).take_while(|above| *above != folder.as_str()).last();
            if let Some(below) = below.filter(|_| topic != *folder) {
                *inner.entry(below.into()).or_default() += 1;
            }
        }
        let inner = Vec::from_iter(inner);
        let window = self.params.window("folders", MOST_FOLDERS, inner.len());
        let to = |folder: &str| self.params.with([("in", folder), ("from", ""), ("folders", "")]);
        let way_up = Vec::from_iter(folder.scopes().filter(|_| !folder.is_everything()));
        let last_part = |folder: &str| name(folder.rsplit('/').next().unwrap_or_default());
        html! {
            nav.folders aria-label="Folders" {
                @for above in way_up.into_iter().rev() {
                    a href=(to(above)) {
                        @if above.is_empty() { "All" } @else { (last_part(above)) }
                    }
                    span.faint { "/" }
                }
                @for (below, facts) in window.of(&inner) {
                    a.chip href=(to(below)) {
                        (last_part(below)) "/ " span.faint { (widgets::number(*facts)) }
                    }
                }
            }
            (window.pager("Folders"))
        }
    }

    fn card(&self, path: &str) -> Markup {
        let topic = Topic::of_file(path);
        let served = self.session.read(path, 0).ok().flatten();
        let explanation = self.state.explain(&self.gate, &topic);
        let (who, back) = (self.params.text("for"), self.params.here());
        let change = [("who", who), ("topic", &*topic.as_rule()), ("back", &*back)];
        html! {
            article.card {
                div.head {
                    h2 { (widgets::fact(topic.as_str())) }
                    (widgets::level(served.as_ref().map_or(Level::No, |it| it.offer().level())))
                    @if let Some(by) = explanation.ruling { span.why { (prose(&by.to_string())) } }
                    a.aside href=(link("change", change)) { "Change…" }
                }
                div.panes {
                    section.theirs {
                        h3 { "They get" }
                        @match &served {
                            Some(it) if it.offer().is_attachment() => p.faint { "The whole file." },
                            Some(it) => (markdown::render(it.text())),
                            None => p.faint { "Nothing, and no sign that it exists." },
                        }
                    }
                    section.yours {
                        h3 { "Your text" }
                        @match self.state.marked(&self.ui.vault, &self.gate, &topic) {
                            Some(marked) => (own_text(&marked)),
                            None => p.faint { "This file is not text." },
                        }
                    }
                }
            }
        }
    }
}

fn own_text(marked: &[Marked]) -> Markup {
    html! {
        div.text.typed {
            @for Marked { text, cut_by } in marked {
                @match cut_by {
                    None => (visible(text)),
                    Some(why) => {
                        @let words = text.trim_end();
                        del { (visible(words)) } " " small.cut { "cut: " (prose(why)) }
                        (visible(&text[words.len()..]))
                    }
                }
            }
        }
    }
}
