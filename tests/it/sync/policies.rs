//! Both devices changed the policy, or one moved what the other changed.

use super::*;

const POLICY: &str = "\
groups:
  friends: [kordi:pedro, k:bob]  # from school
can-see:
  friends:
    work: full
    events: full
";
const PAY: &str = "SECRET 100\n\nper year\n\nin dollars\n";

fn pair() -> Pair {
    let pair = Pair::new();
    pair.laptop.write("policy.yaml", POLICY);
    pair.laptop.write("self/work/pay.md", PAY);
    pair.laptop.write("self/work/trips/may.md", "Lisbon\n");
    pair.laptop.write("self/work/trips/june.md", "Porto\n");
    pair.exchange();
    pair
}

#[track_caller]
fn doss(device: &Scratch, line: &str) -> Ran {
    device.doss(&Vec::from_iter(line.split(' '))).succeeds()
}

/// The paths of the facts that `who` gets.
#[track_caller]
fn gets(device: &Scratch, who: &str) -> String {
    doss(device, &format!("view --for {who} --out view"));
    let folder = device.path("view/self");
    let files = folder.exists().then(|| support::files_in(&folder));
    Vec::from_iter(files.into_iter().flat_map(BTreeMap::into_keys)).join(" ")
}

/// Runs `edit` on two devices that cannot reach each other, once for each that may sync first, and
/// then `check` on each device.
fn apart(edit: impl Fn(&Scratch, &Scratch), check: impl Fn(&Scratch)) {
    for is_swapped in [false, true] {
        let pair = pair();
        let Pair { laptop, server, .. } = &pair;
        pair.set_reachable(false);
        if is_swapped {
            edit(server, laptop)
        } else {
            edit(laptop, server)
        }
        pair.set_reachable(true);
        pair.exchange();
        sync(laptop).succeeds();
        assert_eq!(laptop.read("policy.yaml"), server.read("policy.yaml"));
        [laptop, server].into_iter().for_each(&check);
    }
}

/// A command that narrows may fail to send that, and has saved it even so.
#[track_caller]
fn offline(device: &Scratch, line: &str) {
    device.doss(&Vec::from_iter(line.split(' '))).says("saved policy.yaml");
}

#[test]
fn two_revocations_both_hold_and_the_comments_of_both_devices_stay() {
    apart(
        |a, b| {
            offline(a, "revoke k:bob work/pay");
            offline(b, "revoke kordi:pedro work/pay");
            a.write("policy.yaml", a.read("policy.yaml").replace("never", "never  # Bob talks"));
            b.write("policy.yaml", b.read("policy.yaml").replace("never", "never  # he asked"));
        },
        |device| {
            for who in ["k:bob", "kordi:pedro"] {
                assert_eq!(gets(device, who), "work/role.md work/trips/june.md work/trips/may.md");
            }
            let policy = device.read("policy.yaml");
            assert!(policy.contains("  k-bob:\n    work/pay: never  # Bob talks\n"), "{policy}");
            assert!(policy.contains("  kordi-pedro:\n    work/pay: never  # he asked\n"));
            assert!(policy.starts_with(&POLICY[..POLICY.find("can-see").unwrap()]));
        },
    );
}

#[test]
fn a_revocation_and_an_edit_reach_the_fact_that_the_other_device_moved() {
    apart(
        |a, b| {
            doss(a, "mv work/pay work/salary");
            a.write("self/work/salary.md", "Nothing like the old SECRET.\n");
            offline(b, "revoke k:bob work/pay");
            doss(a, "mv work/role events/role");
            b.write(ROLE, "Engineer\n");
        },
        |device| {
            let trips = "work/trips/june.md work/trips/may.md";
            assert_eq!(gets(device, "k:bob"), format!("events/role.md {trips}"));
            assert_eq!(
                gets(device, "kordi:pedro"),
                format!("events/role.md work/salary.md {trips}")
            );
            assert_eq!(device.read("self/events/role.md"), "Engineer\n");
            assert!(!device.read("policy.yaml").contains("work/pay"));
        },
    );
}

#[test]
fn a_revocation_and_an_edit_follow_a_fact_whose_name_another_has_taken() {
    apart(
        |a, b| {
            doss(a, "mv work/pay work/salary");
            doss(a, "mv work/role work/pay");
            offline(b, "revoke k:bob work/pay");
            b.write(ROLE, "Engineer\n");
        },
        |device| {
            assert!(!gets(device, "k:bob").contains("salary"));
            assert!(gets(device, "kordi:pedro").starts_with("work/pay.md work/salary.md"));
            let texts = ["pay", "salary"].map(|name| device.read(&format!("self/work/{name}.md")));
            assert_eq!(texts, ["Engineer\n", PAY]);
        },
    );
}

#[test]
fn a_redaction_reaches_a_fact_that_another_program_moved_and_edited() {
    apart(
        |a, b| {
            a.write("self/events/pay.md", PAY.replace("dollars", "euros"));
            fs::remove_file(a.vault.join("self/work/pay.md")).unwrap();
            b.write("self/work/pay.md", PAY.replace("SECRET 100", "Ask me"));
        },
        |device| {
            assert_eq!(view(device)["events/pay.md"], "Ask me\n\nper year\n\nin euros\n");
            assert!(!device.vault.join("self/work/pay.md").exists());
        },
    );
}

#[test]
fn a_new_fact_and_its_rule_follow_their_folder() {
    apart(
        |a, b| {
            doss(a, "mv work/trips travel");
            b.write("self/work/trips/july.md", "SECRET interview\n");
            offline(b, "revoke k:bob work/trips/july");
            fs::remove_file(b.vault.join("self/work/trips/may.md")).unwrap();
        },
        |device| {
            let rest = "travel/june.md work/pay.md work/role.md";
            assert_eq!(gets(device, "k:bob"), rest);
            assert_eq!(gets(device, "kordi:pedro"), format!("travel/july.md {rest}"));
        },
    );
}

#[test]
fn a_fact_that_both_devices_moved_ends_under_one_name_with_both_their_rules() {
    apart(
        |a, b| {
            doss(a, "mv work/pay money/pay");
            doss(b, "mv work/pay work/salary");
            offline(b, "revoke k:bob work/salary");
        },
        |device| {
            assert_eq!(served_text(device).matches("SECRET 100").count(), 1);
            assert_eq!(gets(device, "k:bob"), "work/role.md work/trips/june.md work/trips/may.md");
        },
    );
}

#[test]
fn where_both_changed_one_rule_the_narrower_holds_and_the_other_waits_for_review() {
    let pair = pair();
    let Pair { laptop, server, .. } = &pair;
    laptop.write("policy.yaml", format!("{POLICY}    profile: full\n"));
    server.write("policy.yaml", format!("{POLICY}    profile: rough\n"));
    sync(laptop).succeeds();
    sync(server).succeeds().says("can-see friends profile: full").says("doss review");
    sync(laptop).succeeds();
    assert_eq!(view(laptop)["profile/address.md"], "Toronto\n");

    let items = doss(laptop, "review --json").json();
    let item = items.as_array().unwrap().iter().find(|item| item["kind"] == "choice").unwrap();
    assert_eq!(item["topic"], "profile");
    assert_eq!(item["readers"], serde_json::json!(["k:bob", "kordi:pedro"]));
    doss(laptop, &format!("review approve {}", item["id"].as_str().unwrap()));
    pair.exchange();
    assert_eq!(server.read("policy.yaml"), format!("{POLICY}    profile: full\n"));
    assert_eq!(view(server)["profile/address.md"], "SECRET street\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_server_that_approved_a_request_obeys_the_laptops_revocation_unattended() {
    let pair = pair();
    let Pair { laptop, server, .. } = &pair;
    doss(server, "requests add --for k:mei trips");
    let id = doss(server, "requests --json").json()[0]["id"].as_str().unwrap().to_owned();
    doss(server, &format!("requests approve {id} work/trips full"));
    doss(laptop, "revoke kordi:pedro work/pay");
    sync(laptop).succeeds();
    let mut client = server.mcp(&["--sync-every", "1s"]);
    support::eventually("the revocation arrives", || {
        client.read("work/pay").is_none() && server.read("policy.yaml").contains("never")
    });
    assert_eq!(gets(server, "k:mei"), "work/trips/june.md work/trips/may.md");
    assert_eq!(gets(server, "kordi:pedro"), "work/role.md work/trips/june.md work/trips/may.md");
}
