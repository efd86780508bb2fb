//! The frame around every page.

use maud::{DOCTYPE, Markup, html};

use super::pages::{self, Page};
use super::widgets::{callout, hidden, prose, some_of};
use super::{Notice, Ui};
use crate::sync::narrowing;

/// A page with a `stamp` follows the vault.
pub fn page(ui: &Ui, page: &Page, stamp: Option<&str>, notice: Notice, body: Markup) -> Markup {
    let content = html! {
        a.skip href="#main" { "Skip to the page" }
        header {
            a.brand href=(pages::FIRST) { img src="/icon.svg" alt=""; "doss" }
            nav aria-label="Screens" {
                @for tab in pages::tabs() {
                    a href=(tab.name) aria-current=[(tab.name == page.tab).then_some("page")] {
                        (tab.title)
                    }
                }
            }
        }
        div.notices role="status" {
            (callout("warning", &notice.warnings))
            (callout("news", &notice.news))
            p #changed .callout hidden {
                "The vault has changed. " a href="" { "Show it as it is now" }
            }
            p #stopped .callout.warning hidden { (prose("`doss ui` has stopped. Run it again.")) }
        }
        main #main data-stamp=[stamp] {
            @if let Some(causes) = ui.engine.owner().seal() {
                div.callout.warning {
                    p { strong { "The vault is sealed, so nobody gets anything." } }
                    (some_of(&causes, 5, |cause| html! { p { (prose(&cause.to_string())) } }))
                }
            }
            @if narrowing::is_unsent(&ui.vault).unwrap_or(false) {
                form.callout.warning.actions method="post" action="devices" {
                    (hidden([("token", &*ui.guard.form_token), ("back", "devices")]))
                    "A revocation has not been sent, so other devices do not obey it yet."
                    button name="send" value="yes" { "Send it now" }
                }
            }
            (body)
        }
    };
    document(page.title, content)
}

pub fn locked() -> Markup {
    let content = html! {
        main #locked .empty {
            h1 { "This page is locked" }
            p { (prose("The address that `doss ui` prints lets in one browser, once.")) }
            p { "If you have not opened it before, someone else may have." }
            p { (prose("Stop it with Ctrl-C and run `doss ui` again for a new address.")) }
        }
    };
    document("Locked", content)
}

pub fn forward(address: &str) -> Markup {
    html! {
        (DOCTYPE)
        meta name="color-scheme" content="light dark";
        meta http-equiv="refresh" content={ "0; url=" (address) };
        title { "doss" }
        a href=(address) { "Open doss" }
    }
}

fn document(title: &str, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · doss" }
                link rel="icon" href="/icon.svg";
                link rel="stylesheet" href="/style.css";
                script type="module" src="/app.js" {}
            }
            body { (content) }
        }
    }
}
