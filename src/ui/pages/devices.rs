//! What serves the vault: its devices, and this device's mounts and tokens. Each can be ended.

use std::time::Duration;

use anyhow::{Result, bail};
use doss_engine::vault::devices;
use doss_engine::vault::tokens::{Token, Tokens};
use maud::{Markup, html};

use crate::owner::update::delivery::Delivery;
use crate::sync::device::overview::{self, Row};
use crate::sync::device::{deactivation, key_restore};
use crate::sync::remote::encrypted::roster::Role;
use crate::sync::remote::receipts::Standing;
use crate::sync::{Trigger, follow, formats, status};
use crate::ui::params::Params;
use crate::ui::widgets::{self, callout, empty, name, prose, time};
use crate::ui::{Notice, Ui};

const PAGE_SIZE: usize = 30;

pub fn show(ui: &Ui, params: &Params) -> Result<Markup> {
    // One part that cannot be listed must not keep the owner from ending the others.
    let part = |part: Result<Markup>| part.unwrap_or_else(|error| widgets::failure(&error, None));
    Ok(html! {
        (widgets::heading(
            html! { "Devices and connections" },
            "Everything that can serve your facts.",
        ))
        section #devices { h2 { "Devices" } (part(devices(ui, params))) }
        section #mounts { h2 { "Mounts on this device" } (part(mounts::show(ui, params))) }
        section #tokens { h2 { "Tokens on this device" } (part(tokens(ui, params))) }
    })
}

pub fn act(ui: &Ui, form: &Params) -> Result<Notice> {
    if let Some(id) = form.get("revoke") {
        Ok(Notice::of(format!("✓ revoked token {}", Tokens::of(&ui.vault).revoke(id)?)))
    } else if let Some(id) = form.get("deactivate") {
        let had_deploy_key = deactivation::deactivate(&ui.vault, id)?;
        let warnings = Vec::from_iter(deactivation::left_to_do(&ui.vault, id, had_deploy_key)?);
        Ok(Notice { warnings, ..Notice::of(format!("✓ deactivated {id}")) })
    } else if let Some(pid) = form.get("unmount") {
        mounts::end(ui, pid)
    } else if form.get("send").is_some() {
        Ok(Delivery::send(&ui.vault).into())
    } else if form.get("sync").is_some() {
        let outcome = key_restore::sync_restoring_key(&ui.vault, Trigger::Command)?;
        let mut warnings = outcome.all_warnings();
        warnings.extend(outcome.blocking.iter().map(|fault| format!("not synced: {fault}")));
        outcome.exchange.map(|()| Notice { warnings, ..Notice::of("✓ synced") })
    } else if form.get("fetch").is_some() {
        follow::catch_up(&ui.vault, Duration::ZERO).map(|()| Notice::of("✓ asked the remote"))
    } else {
        bail!("Nothing was done: choose a device, a mount or a token.")
    }
}

/// A button that asks again, since nothing that it ends comes back.
fn ending(ui: &Ui, params: &Params, (key, id): (&str, &str), verb: &str) -> Markup {
    html! {
        details.confirm {
            summary { (verb) "…" }
            form method="post" action="devices" {
                (widgets::edit_fields(ui, params, &params.here()))
                button.danger name=(key) value=(id) { (verb) " now" }
            }
        }
    }
}

fn devices(ui: &Ui, params: &Params) -> Result<Markup> {
    let (rows, problems) = overview::rows(&ui.vault)?;
    let window = params.window("devices", PAGE_SIZE, rows.len());
    Ok(html! {
        (callout("warning", &Vec::from_iter(problems.iter().map(ToString::to_string))))
        @if !rows.is_empty() {
            div.sheet { table.list {
                @for row @ Row { device, is_this, member, .. } in window.of(&rows) {
                    tr {
                        td {
                            strong { (name(&device.label)) }
                            small { (device.id) @if *is_this { ", this device" } }
                        }
                        td {
                            (standing(row))
                            @if let Some((role, Some(pushed))) = member {
                                small {
                                    @if *role == Role::ServeOnly { "Only serves. " }
                                    "Last pushed " (time(*pushed))
                                }
                            }
                        }
                        td {
                            @if device.active && !is_this {
                                (ending(ui, params, ("deactivate", &device.id), "Deactivate"))
                            }
                        }
                    }
                }
            } }
            (window.pager("Devices"))
        }
        @if status::has_remote(&ui.vault) {
            form.actions method="post" action="devices" {
                (widgets::edit_fields(ui, params, &params.here()))
                button name="sync" value="yes" { "Sync this device" }
                button name="fetch" value="yes" { "Ask the remote now" }
                span.faint { "The list is as last fetched." }
            }
        } @else {
            p.faint {
                (prose(
                    "The vault has no remote, so only this device serves it. See `doss remote`.",
                ))
            }
        }
    })
}

fn standing(Row { device, standing, .. }: &Row) -> Markup {
    html! {
        @match standing {
            Some(Standing::Current(Some(since))) => {
                span.good { "✓ Has the latest revocation" } small { "since " (time(*since)) }
            }
            Some(Standing::Current(None)) => span.good { "✓ Nothing has been revoked" },
            Some(Standing::Behind(_)) if device.format < devices::FORMAT => {
                span.bad { "! Too old to say what it has" }
                small { (prose(&formats::way_out(device))) }
            }
            Some(Standing::Behind(made)) => {
                span.bad { "! Lacks the revocation of " (time(*made)) }
                small { (prose("Run `doss sync` there")) }
            }
            None => span.faint { (device.status()) },
        }
    }
}

fn tokens(ui: &Ui, params: &Params) -> Result<Markup> {
    let (mut tokens, mut damaged) = (Vec::new(), Vec::new());
    for token in Tokens::of(&ui.vault).list()? {
        token.map_or_else(|why| damaged.push(format!("{why:#}")), |token| tokens.push(token));
    }
    let window = params.window("tokens", PAGE_SIZE, tokens.len());
    Ok(html! {
        (callout("warning", &damaged))
        @if tokens.is_empty() {
            (empty("No tokens. `doss token invite --for ID` lets someone's assistant connect."))
        } @else {
            div.sheet { table.list {
                @for token in window.of(&tokens) {
                    tr {
                        td {
                            strong { (name(&token.holder)) }
                            small { (token.id) ", made " (time(token.created_at)) }
                        }
                        td { (terms(token)) }
                        td { (ending(ui, params, ("revoke", &token.id), "Revoke")) }
                    }
                }
            } }
            (window.pager("Tokens"))
        }
    })
}

fn terms(token: &Token) -> Markup {
    html! {
        @match token.expires_at {
            _ if token.has_expired() => span.faint { "Expired" },
            Some(end) => { "Until " (time(end)) }
            None => "No expiry",
        }
        small {
            @match token.client() {
                _ if token.is_invitation() => "Invited, not yet connected",
                // The address first, since the name is whatever the client says.
                Some(client) => { (name(&client.redirect_uri)) " “" (name(&client.name)) "”" }
                None => "Bearer token",
            }
        }
    }
}

#[cfg(target_os = "linux")]
mod mounts {
    use anyhow::Context;

    use super::*;
    use crate::daemon::calls::MountState;
    use crate::daemon::registry::{self, MountEntry};
    use crate::daemon::{self, service};

    fn of_this_vault(ui: &Ui) -> Result<Vec<MountEntry>> {
        let (mut mounts, vault) = (registry::list()?, ui.vault.path().canonicalize()?);
        mounts.retain(|it| it.record.vault.canonicalize().is_ok_and(|its| its == vault));
        Ok(mounts)
    }

    pub fn show(ui: &Ui, params: &Params) -> Result<Markup> {
        let mounts = of_this_vault(ui)?;
        if mounts.is_empty() {
            return Ok(empty("Nothing is mounted. `doss mount --for ID FOLDER` serves a view."));
        }
        let window = params.window("mounts", PAGE_SIZE, mounts.len());
        Ok(html! {
            div.sheet { table.list {
                @for mount @ MountEntry { record, .. } in window.of(&mounts) {
                    @let health = mount.health();
                    tr {
                        td {
                            strong { (name(record.requester.as_deref().unwrap_or("Everyone"))) }
                            small {
                                (name(record.path.display())) @if record.preview { ", a preview" }
                            }
                        }
                        td {
                            @match health.state {
                                MountState::Open => {
                                    "Serves " (widgets::count(health.facts, "fact", "facts"))
                                }
                                other => span.bad { "! " (format!("{other:?}")) },
                            }
                            @if let Some(cause) = &health.cause { small { (prose(cause)) } }
                            @if let Some(Ok(end)) = record.expires_at.as_deref().map(str::parse) {
                                small { "Until " (time(end)) }
                            }
                        }
                        td { (ending(ui, params, ("unmount", &record.pid.to_string()), "Unmount")) }
                    }
                }
            } }
            (window.pager("Mounts"))
        })
    }

    /// A mount is named by its process, so an old page cannot end a newer one at the same place.
    pub fn end(ui: &Ui, pid: &str) -> Result<Notice> {
        let mount = of_this_vault(ui)?.into_iter().find(|it| it.record.pid.to_string() == pid);
        let path = mount.context("That mount has ended already.")?.record.path;
        let ended = daemon::ending::end(&path, &service::list().unwrap_or_default())?;
        let mut notice = Notice::of(format!("✓ unmounted {}", path.display()));
        notice.news.extend(ended.service);
        Ok(notice)
    }
}

#[cfg(not(target_os = "linux"))]
mod mounts {
    use super::*;

    const NONE: &str = "Mounts need Linux.";

    pub fn show(_: &Ui, _: &Params) -> Result<Markup> {
        Ok(empty(NONE))
    }

    pub fn end(_: &Ui, _: &str) -> Result<Notice> {
        bail!(NONE)
    }
}
