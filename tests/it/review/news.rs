//! Where the owner hears that something waits.

use std::fs;

use super::{ask, vault};
use crate::support::{Scratch, eventually};

/// Turns notifications on, and gives a way to read them.
fn notifications(scratch: &Scratch) -> impl Fn() -> Vec<String> {
    let file = scratch.path("notified");
    let command = format!("echo \"$1\" >> '{}'", file.display());
    scratch.doss(&["review", "notify", &command]).succeeds();
    move || fs::read_to_string(&file).unwrap().lines().skip(1).map(Into::into).collect()
}

#[test]
fn sync_and_doctor_say_how_many_items_wait_and_a_quiet_sync_only_when_that_is_news() {
    let scratch = vault();
    assert!(!scratch.doss(&["sync"]).succeeds().stderr.contains("review"));
    scratch.doss(&["doctor"]).says("review:  nothing waits");
    scratch.write("self/work/desk.md", "By the window.\n");
    ask(&scratch, "k:a", "your address");
    let count = "2 item(s) wait: 1 request, 1 visible";
    scratch.doss(&["sync", "--quiet"]).succeeds().says(count).says("work/desk is new");
    assert_eq!(scratch.doss(&["sync", "--quiet"]).stderr, "");
    assert!(!scratch.doss(&["sync"]).says(count).stderr.contains("work/desk"));
    scratch.doss(&["doctor"]).says(count);
}

#[cfg(target_os = "linux")]
#[test]
fn a_mount_says_how_many_items_wait_and_in_a_large_vault_how_many_did() {
    require!(crate::support::mount::has_fuse(), "FUSE");
    let scratch = vault();
    scratch.write("self/work/desk.md", "By the window.\n");
    assert!(scratch.mount(&[]).started.stderr.contains("review: 1 item(s) wait: 1 visible"));
    (0..300).for_each(|n| scratch.write(&format!("self/other/{n}.md"), format!("Fact {n}.\n")));
    scratch.doss(&["sync"]).succeeds().says("at least 1 item(s)");
    assert!(scratch.mount(&[]).started.stderr.contains("at the last count, at least 1 item(s)"));
}

#[test]
fn the_owners_command_runs_once_for_each_piece_of_news_and_is_told_only_counts() {
    let scratch = vault();
    scratch.doss(&["review", "notify", "exit 3"]).fails_with("not saved");
    let notified = notifications(&scratch);
    scratch.doss(&["sync"]).succeeds();
    ask(&scratch, "k:a", "$(touch planted)");
    scratch.doss(&["sync"]).succeeds();
    eventually("the request is announced", || !notified().is_empty());
    assert_eq!(notified(), ["1 item(s) wait: 1 request  (doss review)"]);
    scratch.doss(&["review", "notify", ""]).succeeds();
    ask(&scratch, "k:a", "more");
    assert_eq!(notified().len(), 1);
    assert_eq!(
        scratch.git(&["grep", "--untracked", "--no-exclude-standard", "-l", "echo"]).stdout,
        ""
    );
}

#[test]
fn a_running_server_announces_a_fact_that_it_has_begun_to_serve() {
    let scratch = vault();
    let notified = notifications(&scratch);
    let mut server = scratch.mcp(&[]);
    assert!(server.read("work/role").is_some());
    scratch.write("self/work/desk.md", "By the window.\n");
    eventually("the fact is announced", || !notified().is_empty());
    assert_eq!(notified(), ["1 item(s) wait: 1 visible  (doss review)"]);
}
