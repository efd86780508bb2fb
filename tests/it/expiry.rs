//! The end of a grant is a revocation, on every path that keeps something cached.
#![cfg(target_os = "linux")]

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::mcp::column;
use crate::support::mount::has_fuse;
use crate::support::{Scratch, eventually, fact, json_file, policy};

const PHONE: &str = "self/home/phone.md";

fn vault() -> Scratch {
    let scratch = Scratch::with_rules(&["'*': full"]);
    scratch.write(PHONE, fact("a mobile", "number 555 0100"));
    scratch.write("self/address.md", fact("Toronto", "number 14 Example Street"));
    scratch.write("self/bio.md", "number one fan\n");
    scratch
}

/// Saves a policy under which the phone goes and the address turns rough, soon. Runs `warm` before
/// that end, and starts over with more time if the machine is too slow. Returns the end.
fn end_soon<T>(scratch: &Scratch, mut warm: impl FnMut() -> T) -> (Timestamp, T) {
    for seconds in [1, 4, 16] {
        let end = Timestamp::now() + SignedDuration::from_secs(seconds);
        let timed = ["home", "address"].map(|topic| format!("{topic}: full until {end}"));
        let rules = policy(&["'*': full", &timed[0], &timed[1]]) + "  all: {address: rough}\n";
        scratch.write("policy.yaml", rules.replace("groups:\n", "groups:\n  all: [anyone]\n"));
        let warmed = warm();
        if Timestamp::now() < end {
            return (end, warmed);
        }
    }
    panic!("the caches could not be filled before the grant ended");
}

fn sleep_until(end: Timestamp) {
    while let Ok(left) = Timestamp::now().duration_until(end).try_into() {
        std::thread::sleep(left);
    }
}

#[test]
fn opens_listings_open_files_and_the_token_follow_the_end_of_a_grant() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    let names = || Vec::from_iter(BTreeSet::from_iter(mount.list("self")));
    let (end, (phone, held, listed, token)) = end_soon(&scratch, || {
        let held = File::open(mount.path.join(PHONE));
        let listed = (names(), mount.read("self/address.md"));
        (mount.read(PHONE), held, listed, mount.manifest()["self_tree_hash"].clone())
    });
    assert_eq!(phone.as_deref(), Some("number 555 0100\n"));
    assert_eq!(listed.0, ["address.md", "bio.md", "home"]);
    assert_eq!(listed.1.as_deref(), Some("number 14 Example Street\n"));
    let held = held.unwrap();

    sleep_until(end);
    assert_eq!(mount.read(PHONE), None);
    assert_eq!(mount.read("self/address.md").as_deref(), Some("Toronto\n"));
    assert_eq!(names(), ["address.md", "bio.md"]);
    assert_ne!(mount.manifest()["self_tree_hash"], token);
    eventually("the open file fails", || held.read_at(&mut [0; 8], 0).is_err());
}

/// Nothing asks the mount anything that it must answer, so only its own timer can act.
#[test]
fn the_kernels_caches_are_dropped_at_the_end_with_no_request() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount_at("all", &["--all"]);
    let phone = mount.path.join("kordi/pedro").join(PHONE);
    let (end, held) = end_soon(&scratch, || {
        let held = File::open(&phone)?;
        held.read_at(&mut [0; 8], 0).and(fs::metadata(&phone)).map(|_| held)
    });
    let held = held.unwrap();
    sleep_until(end);
    let is_gone = || fs::metadata(&phone).is_err_and(|error| error.kind() == ErrorKind::NotFound);
    eventually("the cached pages are gone", || held.read_at(&mut [0; 8], 0).is_err());
    eventually("the cached name is gone", is_gone);
    assert!(mount.read("kordi/pedro/self/bio.md").is_some());
}

#[test]
fn an_idle_mcp_client_is_notified_and_reads_lists_and_searches_follow() {
    let scratch = vault();
    let mut client = scratch.mcp(&[]);
    let search = json!({"query": "number"});
    let (end, (phone, found)) = end_soon(&scratch, || {
        client.ask("resources/subscribe", json!({"uri": format!("doss://view/{PHONE}")}));
        client.data("list_facts", json!({}));
        (client.read("home/phone"), client.data("search_facts", search.clone()))
    });
    assert!(phone.is_some());
    assert_eq!(column(&found["results"], "topic").len(), 3);

    while client.next()["params"]["uri"] != format!("doss://view/{PHONE}") || Timestamp::now() < end
    {
    }
    assert_eq!(client.read("home/phone"), None);
    assert_eq!(client.read("address").as_deref(), Some("Toronto\n"));
    assert_eq!(column(&client.data("list_facts", json!({}))["facts"], "topic"), ["address", "bio"]);
    assert_eq!(column(&client.data("search_facts", search)["results"], "topic"), ["bio"]);
}

/// A stopped process misses the instant, as a suspended machine does.
#[test]
fn a_mount_that_slept_through_the_end_serves_nothing_stale_on_waking() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    let (end, phone) = end_soon(&scratch, || mount.read(PHONE));
    assert!(phone.is_some());
    mount.while_stopped(|| sleep_until(end));
    assert_eq!(mount.read(PHONE), None);
    assert!(mount.read("self/bio.md").is_some());
}

#[test]
fn a_copy_expires_no_later_than_the_grants_that_it_holds() {
    let scratch = vault();
    let end = Timestamp::from_second(Timestamp::now().as_second() + 600).unwrap();
    let expiry = |topic| {
        scratch.write("policy.yaml", policy(&["bio: full", &format!("{topic}: full until {end}")]));
        scratch.doss(&["view", "--for", "kordi:pedro", "--out", "out", "--ttl", "1h"]).succeeds();
        let manifest = json_file(scratch.path("out/manifest.json"));
        manifest["expires_at"].as_str().unwrap().parse::<Timestamp>().unwrap()
    };
    assert_eq!(expiry("home"), end);
    assert!(expiry("no/such/fact") > end);
}
