//! Devices that are too old to obey the vault.

use super::{Pair, ROLE, git, id, served_text, status, sync};
use crate::support::policy;

const TEA: &str = "self/work/tea.md";

/// Leaves the server's record as an older doss would, and the laptop knowing that.
pub fn with_old_server(format_line: &str) -> Pair {
    let pair = Pair::new();
    let record = format!("devices/{}.yaml", id(&pair.server));
    assert!(pair.server.read(&record).ends_with("format: 3\n"));
    pair.server.write(&record, pair.server.read(&record).replace("format: 3\n", format_line));
    pair.server.commit("an older doss");
    pair.server.git(&["push", "-q"]).succeeds();
    assert_eq!(sync(&pair.laptop).succeeds().warnings(), "");
    pair
}

fn hide_comments(pair: &Pair) {
    pair.laptop.write("policy.yaml", policy(&["work: full"]) + "reading:\n  comments: hide\n");
}

#[test]
fn a_policy_that_a_device_cannot_read_is_sent_and_the_device_is_named_until_it_syncs() {
    let pair = with_old_server("");
    let way_out = format!("doss deactivate {}", id(&pair.server));
    pair.laptop.doss(&["grant", "anyone", "work/role", "full"]).succeeds();
    sync(&pair.laptop).succeeds().says("cannot read policy.yaml").says(&way_out);
    assert!(!pair.laptop.doss(&["doctor"]).says(&way_out).stdout.contains("looks good"));
    assert!(pair.pushed("policy.yaml").unwrap().contains("[anyone]"));

    sync(&pair.server).succeeds();
    assert_eq!(sync(&pair.laptop).succeeds().warnings(), "");
    assert!(!format!("{:?}", pair.laptop.doss(&["doctor"])).contains(&way_out));
}

#[test]
fn a_device_that_reads_the_policy_and_every_fact_is_not_named() {
    let pair = with_old_server("format: 2\n");
    pair.laptop.doss(&["grant", "anyone", "work/role", "full"]).succeeds();
    assert_eq!(sync(&pair.laptop).succeeds().warnings(), "");
}

#[test]
fn text_that_a_device_would_misread_waits_for_it_and_the_rest_is_sent() {
    for commits_with_git in [false, true] {
        let pair = with_old_server("format: 2\n");
        hide_comments(&pair);
        pair.laptop.write(TEA, "Tea %% SECRET %%\n");
        pair.laptop.write("self/work/coffee.md", "Coffee\n");
        if commits_with_git {
            pair.laptop.commit("by a note app");
        }
        sync(&pair.laptop).succeeds().says(TEA).says("upgrade doss on");
        assert!(pair.pushed(TEA).is_none() && pair.pushed("self/work/coffee.md").is_some());
        assert!(!pair.pushed("policy.yaml").unwrap().contains("profile"));
        let head = git(&pair.laptop, &["rev-parse", "HEAD"]);
        sync(&pair.laptop).succeeds().says(TEA);
        assert_eq!(git(&pair.laptop, &["rev-parse", "HEAD"]), head);

        sync(&pair.server).succeeds();
        pair.exchange();
        let text = served_text(&pair.server);
        assert!(text.contains("Tea") && !text.contains("SECRET"), "{text}");
    }
}

#[test]
fn an_edit_that_waits_hides_the_text_that_the_remote_has() {
    let pair = with_old_server("format: 2\n");
    hide_comments(&pair);
    let edited = "Engineer\n\n%% since 2020 %%\n\nin Toronto\n";
    pair.laptop.write(ROLE, edited);
    sync(&pair.laptop).succeeds().says(ROLE);
    let pushed = pair.pushed(ROLE).unwrap();
    assert!(pushed.starts_with("---\nstatus: suggested") && !pushed.contains("%%"), "{pushed}");
    assert_eq!(pair.laptop.read(ROLE), edited);

    sync(&pair.server).succeeds();
    assert_eq!(served_text(&pair.server), "");
    pair.exchange();
    assert_eq!((pair.server.read(ROLE), status(&pair.laptop)), (edited.into(), "".into()));
    assert!(served_text(&pair.server).contains("Engineer"));
}
