//! The groups and their members.

use anyhow::Result;
use doss_engine::vault::{Sealed, rules};
use doss_gate::policy::Group;
use maud::{Markup, html};

use super::access;
use crate::edit::group;
use crate::ui::Ui;
use crate::ui::params::{Params, link};
use crate::ui::widgets::{self, count, field, hidden, name};

const GROUPS: usize = 20;
const MEMBERS: usize = 200;
const MEMBERS_AMONG_OTHERS: usize = 24;

pub fn show(ui: &Ui, params: &Params) -> Result<Markup> {
    let policy = rules::policy(&ui.vault.root()?).map_err(Sealed)?;
    let wanted = params.text("find").to_lowercase();
    let matches = |group: &&Group| {
        group.name.contains(&wanted)
            || group.members.iter().any(|it| it.to_string().to_lowercase().contains(&wanted))
    };
    let groups = Vec::from_iter(policy.groups.iter().filter(matches));
    let window = params.window("from", GROUPS, groups.len());
    Ok(html! {
        (access::tabs("groups"))
        @if let Some(group) = policy.group(params.text("group")) {
            (card(group, params, MEMBERS))
        } @else {
            @if !policy.groups.is_empty() {
                form.toolbar action="groups" {
                    (field(params, "find", "Groups or members named", "any")) button { "Filter" }
                }
            }
            @for group in window.of(&groups) { (card(group, params, MEMBERS_AMONG_OTHERS)) }
            (window.pager("Groups"))
            section.card {
                h2 { "New group" }
                form.toolbar action="change" {
                    (hidden([("back", "groups")]))
                    label.field {
                        span { "Name" } input name="group" placeholder="friends" required;
                    }
                    label.field {
                        span { "First member" } input name="add" placeholder="kordi:pedro" required;
                    }
                    button.primary { "Make it…" }
                }
                p.faint {
                    (widgets::prose("A member is an id, another group, a pattern such as \
                        `any email:*@acme.example`, or `anyone`."))
                }
            }
        }
    })
}

fn card(group: &Group, params: &Params, most: usize) -> Markup {
    let wanted = params.text("find").to_lowercase();
    let members = group.members.iter().map(ToString::to_string);
    let members = Vec::from_iter(
        members.filter(|it| group.name.contains(&wanted) || it.to_lowercase().contains(&wanted)),
    );
    let (window, back) = (params.window("members", most, members.len()), params.here());
    let column = group::made_for(group).map_or(group.name.clone(), ToString::to_string);
    html! {
        section.card {
            div.head {
                h2 { (group.name) }
                span.why {
                    (count(group.members.len(), "member", "members")) ", "
                    (count(group.rules.values().filter(|it| !it.is_alias).count(), "rule", "rules"))
                }
                a.aside href=(link("access", [("who", &*column)])) { "What it gets" }
            }
            p.members {
                @for member in window.of(&members) {
                    @let removal = [("group", &*group.name), ("remove", member), ("back", &*back)];
                    span.chip {
                        (name(member))
                        a.remove href=(link("change", removal))
                            aria-label={ "Remove " (member) " from " (group.name) } { "×" }
                    }
                    " "
                }
                @if most < MEMBERS && members.len() > most {
                    a href=(params.with([("group", &group.name)])) {
                        "All " (widgets::number(members.len()))
                    }
                }
            }
            @if most == MEMBERS { (window.pager("Members")) }
            form.toolbar action="change" {
                (hidden([("group", &*group.name), ("back", &*back)]))
                input name="add" placeholder="platform:id"
                    aria-label={ "New member of " (group.name) }
                    autocomplete="off" autocapitalize="off" required;
                button { "Add…" }
            }
        }
    }
}
