//! Each screen's main job, in Chromium. The steps are in tests/ui/screens.js.

use std::path::Path;

use crate::support::{Scratch, chromium, run, skip};

fn drive(screen: &str) {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests");
    require!(tests.join("node_modules").exists(), "what scripts/node-env installs");
    let Some(browser) = chromium() else { return skip("chromium") };
    let scratch = Scratch::new();
    let mut node = scratch.program("node");
    node.env("DOSS", env!("CARGO_BIN_EXE_doss")).env("CHROMIUM", browser);
    let ran = run(node.arg(tests.join("ui/screens.js")).arg(screen));
    assert_eq!(ran.code, Some(0), "{}", ran.stderr);
}

#[test]
fn review_follows_the_vault_and_decides_by_click_by_key_and_in_bulk() {
    drive("review");
}

#[test]
fn view_as_marks_what_is_cut_searches_what_is_left_and_records_no_read() {
    drive("view");
}

#[test]
fn access_changes_a_rule_a_tag_and_a_group_after_showing_who_gains_and_loses() {
    drive("access");
}

#[test]
fn activity_charts_and_filters_reads_and_shows_who_holds_an_old_version() {
    drive("activity");
}

#[cfg(target_os = "linux")]
#[test]
fn devices_shows_who_has_a_revocation_and_ends_a_mount_a_token_and_a_device() {
    require!(crate::support::mount::has_fuse(), "FUSE");
    drive("devices");
}

#[test]
fn an_empty_vault_leads_to_a_first_grant_at_a_phones_width() {
    drive("start");
}
