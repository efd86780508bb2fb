//! One file a page.

mod access;
mod activity;
mod change;
mod devices;
mod effect;
mod fact;
mod groups;
mod review;
mod view;

use anyhow::Result;
use maud::Markup;

use super::params::Params;
use super::{Notice, Ui};

pub const FIRST: &str = "review";

type Show = fn(&Ui, &Params) -> Result<Markup>;
type Edit = fn(&Ui, &Params) -> Result<Notice>;

pub struct Page {
    /// In its address.
    pub name: &'static str,
    pub title: &'static str,
    /// The name of the page that stands for it in the header.
    pub tab: &'static str,
    pub show: Show,
    pub edit: Option<Edit>,
    /// Whether it is loaded again when someone reads a fact.
    pub follows_reads: bool,
    /// How often it is loaded again in any case, for what changes without a sign.
    pub refresh_seconds: i64,
}

static ALL: [Page; 9] = [
    Page { edit: Some(review::decide), ..page("review", "Review", "review", review::show) },
    page("view", "View as", "view", view::show),
    page("access", "Access", "access", access::show),
    page("groups", "Groups", "access", groups::show),
    Page { edit: Some(change::save), ..page("change", "Change", "access", change::show) },
    Page { follows_reads: true, ..page("activity", "Activity", "activity", activity::show) },
    Page { follows_reads: true, ..page("outdated", "Outdated", "activity", activity::outdated) },
    Page { follows_reads: true, ..page("fact", "Versions", "activity", fact::show) },
    Page {
        edit: Some(devices::act),
        refresh_seconds: 10,
        ..page("devices", "Devices", "devices", devices::show)
    },
];

const fn page(name: &'static str, title: &'static str, tab: &'static str, show: Show) -> Page {
    Page { name, title, tab, show, edit: None, follows_reads: false, refresh_seconds: 600 }
}

pub fn find(name: &str) -> Option<&'static Page> {
    ALL.iter().find(|page| page.name == name)
}

pub fn tabs() -> impl Iterator<Item = &'static Page> {
    ALL.iter().filter(|page| page.name == page.tab)
}

/// The link under `key` if it leads to one of our pages, and otherwise the first page.
pub fn address(params: &Params, key: &'static str) -> String {
    let is_ours = |link: &&str| {
        link.bytes().all(|byte| byte.is_ascii_graphic())
            && link.split('?').next().and_then(find).is_some()
    };
    params.get(key).filter(is_ours).unwrap_or(FIRST).into()
}

#[test]
fn a_way_back_leads_only_to_our_own_pages() {
    let back = |to: &str| address(&Params::new("access", vec![("back".into(), to.into())]), "back");
    assert_eq!(back("view?for=k:a%20b"), "view?for=k:a%20b");
    for other in ["//other.example", "http://other.example", "javascript:x", "view?\r\nx: y"] {
        assert_eq!(back(other), FIRST, "{other}");
    }
}
