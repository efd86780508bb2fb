//! Every change to the policy: choose it, see who gains and loses, and save it.
//!
//! The address describes the change, and showing it is a dry run. Saving makes the same change
//! again, and only if it still does what was shown.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use doss_engine::progress::Progress;
use doss_engine::vault::requests::{self, Request};
use doss_engine::vault::{Sealed, rules};
use doss_gate::decision::Gate;
use doss_gate::policy::member::Member;
use doss_gate::policy::terms::Terms;
use doss_gate::policy::{self, Level, Policy};
use doss_gate::text;
use jiff::Timestamp;
use maud::{Markup, html};

use super::effect;
use crate::edit::grant::Grant;
use crate::edit::group;
use crate::owner::assistant::recall::Recall;
use crate::owner::reports::diff::Direction;
use crate::owner::reports::lines;
use crate::owner::typed;
use crate::owner::update::change::{PendingChange, PolicyChange};
use crate::owner::update::outcome::{Effect, UpdateOutcome};
use crate::ui::params::Params;
use crate::ui::widgets::{self, badge, callout, field, heading, hidden, name};
use crate::ui::{Notice, Ui};

/// The keys that describe a change.
const KEYS: [&str; 11] =
    ["who", "topic", "level", "until", "tag", "rule", "only", "group", "add", "remove", "request"];
const MOST_OFFERED: usize = 40;
const STALE: &str = "Nothing was saved, since the vault has changed since this page showed it.";

pub fn show(ui: &Ui, params: &Params) -> Result<Markup> {
    let policy = rules::policy(&ui.vault.root()?).map_err(Sealed)?;
    let request = request(ui, params)?;
    let choices = match &request {
        Some(request) => answer_choices(ui, request, params)?,
        None if params.get("tag").is_some() => tag_choices(&policy, params)?,
        None if params.get("group").is_some() => membership_heading(params),
        None => rule_choices(&policy, params)?,
    };
    let shown = described(ui, params, request.as_ref())
        .and_then(|change| change.map(|change| preview(ui, params, &change)).transpose());
    let cancel = html! { p { a.button href=(super::address(params, "back")) { "Cancel" } } };
    Ok(html! {
        (choices)
        div #preview {
            @match shown {
                Ok(Some(preview)) => (preview),
                Ok(None) => (cancel),
                Err(error) => { (widgets::failure(&error, None)) (cancel) }
            }
        }
    })
}

pub fn save(ui: &Ui, form: &Params) -> Result<Notice> {
    let request = request(ui, form)?;
    let Some(change) = described(ui, form, request.as_ref())? else { bail!(STALE) };
    // Other facts make a grant give what was not shown. A revocation does not wait for this.
    if form.text("gains") != "0" {
        let UpdateOutcome { old, new, now, .. } = change.make(&ui.vault, true, |_| Ok(()))?;
        let gains =
            Effect::of(&ui.vault, old.policy, new.policy, now)?.diff().digest(Direction::Widening);
        ensure!(gains.to_string() == form.text("gains"), STALE);
    }
    let outcome = change.make(&ui.vault, false, |draft| {
        ensure!(identity(&draft) == form.text("shown"), STALE);
        Ok(())
    })?;
    let mut notice = outcome.delivery.map(Notice::from).unwrap_or_default();
    notice.news.insert(0, format!("✓ saved {}", policy::PATH));
    if let Some(request) = request {
        requests::remove(&ui.vault.root()?, &request)?;
        notice.news.push(format!("✓ approved the request from {}", request.shown_requester()));
    }
    Ok(notice)
}

/// Differs if the policy, what the change makes of it, or a warning does.
fn identity(PendingChange { old, new, slips }: &PendingChange) -> String {
    text::sha256_hex([&*old.policy.hash, &new.policy.hash, &slips.join("\n")].join("\n"))
}

fn request(ui: &Ui, params: &Params) -> Result<Option<Request>> {
    params.get("request").map(|id| requests::find(&ui.vault.root()?, id)).transpose()
}

/// `None` while the owner has yet to choose.
fn described(ui: &Ui, params: &Params, request: Option<&Request>) -> Result<Option<PolicyChange>> {
    let members = |key| params.all(key).map(typed::member).collect::<Result<Vec<_>>>();
    let terms = |level| typed::terms(level, params.get("until"));
    let (group, topic) = (params.get("group").map(String::from), params.get("topic"));
    if let Some(request) = request {
        let members = vec![Member::Id(request.requester.clone())];
        return match (group, topic.zip(params.get("level"))) {
            (Some(group), _) => Ok(Some(PolicyChange::AddMembers { group, members })),
            (None, Some((topic, level))) => {
                PolicyChange::answering(&ui.vault, request, typed::scope(topic)?, terms(level)?)
                    .map(Some)
            }
            (None, None) => Ok(None),
        };
    }
    if let Some(tag) = params.get("tag").map(typed::tag).transpose()? {
        let groups = params.all("only").map(Into::into).collect();
        return Ok(params.get("rule").map(|rule| match rule {
            "unset" => PolicyChange::UnsetTag(tag),
            _ => PolicyChange::KeepTag { tag, groups },
        }));
    }
    if let Some(group) = group {
        return Ok(Some(match params.get("remove") {
            Some(_) => PolicyChange::RemoveMembers { group, members: members("remove")? },
            None => PolicyChange::AddMembers { group, members: members("add")? },
        }));
    }
    let (who, topic) = (typed::member(params.text("who"))?, typed::scope(params.text("topic"))?);
    Ok(Some(match params.get("level") {
        None => return Ok(None),
        Some("never") => PolicyChange::Revoke { who, topic },
        Some("unset") => PolicyChange::Unset { who, topic },
        Some(level) => {
            let terms = if level == "no" { Terms::Always(Level::No) } else { terms(level)? };
            // The page says that this undoes their revocation, and shows who gains by it.
            PolicyChange::Grant(Grant { who, topic, terms, lift_never: true })
        }
    }))
}

fn preview(ui: &Ui, params: &Params, change: &PolicyChange) -> Result<Markup> {
    let (mut shown, mut slips) = Default::default();
    let outcome = change.make(&ui.vault, true, |draft| {
        (shown, slips) = (identity(&draft), draft.slips);
        Ok(())
    })?;
    let (is_changed, UpdateOutcome { old, new, notes, now, .. }) = (outcome.is_changed(), outcome);
    let [before, after] = [&old, &new].map(|file| file.text());
    let edit = lines::compare(Some(&before?), &after?)?;
    let effect = Effect::of(&ui.vault, old.policy, new.policy, now)?;
    let (diff, back) = (effect.diff(), super::address(params, "back"));
    let gains = diff.digest(Direction::Widening).to_string();
    let mut warnings = slips.clone();
    warnings.extend(effect.new_problems().iter().map(ToString::to_string));
    Ok(html! {
        (callout("warning", &warnings))
        (effect::show(&diff, params))
        (callout("", &notes))
        @if is_changed {
            details.edit {
                summary { "The edit to " code { (policy::PATH) } } (widgets::lines(&edit))
            }
        } @else {
            p { code { (policy::PATH) } " already says so." }
        }
        form.actions method="post" action="change" data-item #{ (shown) "-" (gains) } {
            (widgets::edit_fields(ui, params, &back)) (widgets::carry(params, &KEYS))
            (hidden([("shown", &*shown), ("gains", &*gains)]))
            @if is_changed || params.get("request").is_some() {
                @if slips.is_empty() {
                    button.primary { "Save" }
                } @else { button.danger { "Save anyway" } }
            }
            a.button href=(back) { "Cancel" }
        }
    })
}

fn option(params: &Params, key: &'static str, value: &str, label: Markup, meaning: &str) -> Markup {
    html! {
        label.option {
            input type="radio" name=(key) value=(value) checked[params.text(key) == value] required;
            span { (label) small { (meaning) } }
        }
    }
}

fn grant_options(params: &Params) -> Markup {
    html! {
        (option(
            params,
            "level",
            "full",
            badge("full"),
            "The text, less its comments and tagged parts",
        ))
        (option(params, "level", "rough", badge("rough"), "Only the rough value that you wrote"))
    }
}

/// Until the owner has chosen, it shows the `present` end, so that none is dropped unawares.
fn end_field(params: &Params, present: Option<Timestamp>) -> Markup {
    let present = present.filter(|end| params.get("level").is_none() && *end > Timestamp::now());
    let day = present.map_or(params.text("until").into(), |end| widgets::last_day(end).to_string());
    html! {
        label.field {
            span { "Until (its last day), if it ends" }
            input type="date" name="until" value=(day);
        }
    }
}

/// The script sends it at each change.
fn choices(params: &Params, carried: &[&str], fields: Markup) -> Markup {
    html! {
        form.card.choices action="change" data-preview {
            (widgets::carry(params, carried)) (widgets::carry(params, &["back"])) (fields)
            button { "Show who gains and loses" }
        }
    }
}

fn rule_choices(policy: &Policy, params: &Params) -> Result<Markup> {
    let (who, topic) = (typed::member(params.text("who"))?, typed::scope(params.text("topic"))?);
    let gate = match &who {
        Member::Id(id) => Some(Gate::at(policy, id, Timestamp::now())),
        Member::Group(name) => {
            Some(Gate::of_group(policy, policy.require_group(name)?, Timestamp::now()))
        }
        Member::Matching(_) | Member::Anyone => None,
    };
    let ruling = gate.as_ref().and_then(|gate| gate.ruling(&topic));
    let now = match ruling {
        Some(by) => format!("The rule that applies now is {by}."),
        None => {
            gate.as_ref().map_or("", |_| "No rule applies now, so they get nothing of it.").into()
        }
    };
    let mut own = policy.groups.iter().filter(|it| group::is_own(it, &who));
    let has_rule = own.any(|it| it.rules.contains_key(&topic));
    let fields = html! {
        fieldset.options aria-label="Level" {
            (grant_options(params))
            @if matches!(who, Member::Group(_)) {
                (option(
                    params,
                    "level",
                    "no",
                    badge("no"),
                    "Nothing, unless another group gives it",
                ))
            }
            (option(
                params,
                "level",
                "never",
                badge("never"),
                "Nothing from now on, whatever other groups give",
            ))
            @if has_rule {
                (option(
                    params,
                    "level",
                    "unset",
                    html! { "Remove their rule" },
                    "Their other rules then apply",
                ))
            }
        }
        (end_field(params, ruling.and_then(|by| by.rule.terms.end())))
        @if ruling.is_some_and(|by| by.is_never() && group::is_own(by.group, &who)) {
            p.bad { "Any other choice than never undoes their revocation." }
        }
    };
    Ok(html! {
        (heading(html! { "What " (name(&who)) " may see of " (widgets::scope(&topic)) }, &now))
        (choices(params, &["who", "topic"], fields))
    })
}

fn tag_choices(policy: &Policy, params: &Params) -> Result<Markup> {
    let tag = typed::tag(params.text("tag"))?;
    let listed = BTreeSet::from_iter(policy.groups_for(&tag).map(|group| &*group.name));
    let chosen =
        if params.get("rule").is_some() { params.all("only").collect() } else { listed.clone() };
    let offered = policy.groups.iter().enumerate().filter(|(at, group)| {
        let name = &*group.name;
        *at < MOST_OFFERED
            || listed.contains(name)
            || chosen.contains(name)
            || name == params.text("near")
    });
    let is_unset = params.text("rule") == "unset";
    let fields = html! {
        fieldset.options aria-label="Rule" {
            label.option {
                input type="radio" name="rule" value="only" checked[!is_unset];
                span { "Only these groups" small { "With none ticked, nobody gets it" } }
            }
            @if policy.only_for.contains_key(&tag) {
                (option(
                    params,
                    "rule",
                    "unset",
                    html! { "Remove the rule" },
                    "As if you had never listed the tag",
                ))
            }
        }
        fieldset.options aria-label="Groups" {
            @for (_, group) in offered {
                label.check {
                    input type="checkbox" name="only" value=(group.name)
                        checked[chosen.contains(&*group.name)];
                    (group.name)
                }
            }
        }
    };
    Ok(html! {
        (heading(
            html! { "Who gets text tagged " (name(&tag)) },
            "A tag only takes away: they also need a rule for the fact.",
        ))
        (choices(params, &["tag", "near"], fields))
    })
}

fn membership_heading(params: &Params) -> Markup {
    let group = name(params.text("group"));
    let title = match params.get("remove") {
        Some(member) => html! { "Remove " (name(member)) " from " (group) },
        None => html! { "Add " (name(params.text("add"))) " to " (group) },
    };
    heading(title, "")
}

fn answer_choices(ui: &Ui, request: &Request, params: &Params) -> Result<Markup> {
    // The first search of a large vault takes long, so it waits to be asked for.
    let search = |_| Recall::new(&ui.vault).best_topics(&[&request.need], 5, &Progress::default());
    let matches = params.get("match").map(search).transpose()?.map(|found| found.concat());
    let fields = html! {
        (field(params, "topic", "A fact or a folder", "profile/address"))
        p {
            @match matches {
                None => a href=(params.with([("match", "yes")])) { "Find likely facts" },
                Some(topics) if topics.is_empty() => span.faint { "No fact seems to answer it." },
                Some(topics) => @for topic in topics {
                    a.chip href=(params.with([("topic", topic.as_str()), ("group", "")])) {
                        (name(&topic))
                    }
                    " "
                },
            }
        }
        fieldset.options aria-label="Level" { (grant_options(params)) }
        (end_field(params, None))
    };
    Ok(html! {
        (heading(
            html! { "Answer " (name(&request.requester)) },
            "They asked for this, in their own words:",
        ))
        blockquote.text.typed { (name(&request.need)) }
        (choices(params, &["request"], fields))
        form.toolbar action="change" {
            (widgets::carry(params, &["request", "back"]))
            (field(params, "group", "Or add them to a group", "friends")) button { "Add…" }
        }
    })
}
