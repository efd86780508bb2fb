//! Devices that may not read format 2.

use super::{Pair, id, served, sync};

#[test]
fn a_format_2_policy_is_pushed_and_each_unmarked_device_is_named_until_it_syncs() {
    let pair = Pair::new();
    let (server, laptop) = (id(&pair.server), id(&pair.laptop));
    let record = format!("devices/{server}.yaml");
    // As the Go tool leaves it.
    pair.server.write(&record, pair.server.read(&record).replace("format: 2\n", ""));
    pair.server.commit("unmark");
    pair.server.git(&["push", "-q"]).succeeds();
    assert!(!sync(&pair.laptop).succeeds().stderr.contains("W_DEVICE"));

    pair.laptop.doss(&["grant", "anyone", "bio", "full"]).succeeds();
    pair.laptop.write("self/bio.md", "Hello\n");
    let ran = sync(&pair.laptop).succeeds().says("W_DEVICE");
    assert!(!ran.stderr.contains(&laptop), "{ran:#?}");
    ran.says(&format!("doss deactivate {server}"));
    assert!(pair.pushed("policy.yaml").unwrap().contains("[anyone]"));

    sync(&pair.server).succeeds();
    assert!(pair.pushed(&record).unwrap().ends_with("format: 2\n"));
    assert!(served(&pair.server).contains(&"bio.md".to_owned()));
    assert!(!sync(&pair.laptop).succeeds().stderr.contains("W_DEVICE"));
    assert!(!pair.laptop.doss(&["check"]).succeeds().stdout.contains("W_DEVICE"));
}
