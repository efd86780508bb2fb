//! A device that may only serve.

use serde_json::Value;

use super::host::key_of;
use super::tampering::refuses;
use super::{
    ADDRESS, Devices, PEDRO, REVOKED, ROLE, RULES, Scratch, git, id, join, policy, record, served,
    sync,
};

const REQUEST: &str = "peers/requests/0123abcd.md";

type Edit<'e> = &'e dyn Fn(&mut Value);

#[test]
fn it_sends_its_ledger_requests_and_narrowings_and_keeps_the_rest() {
    let Devices { laptop, server, .. } = &Devices::new(&["--serve-only"]);
    assert_eq!(served(server).len(), 2);
    server.write(REQUEST, "A request\n");
    server.write("policy.yaml", policy(&["profile: no", "work: full", "health: full"]));
    server.write(ROLE, "Changed on the server\n");
    laptop.write("notes/meanwhile.md", "so that the server must merge\n");
    sync(laptop).succeeds();
    sync(server).succeeds().says("only serves: policy.yaml, self/work/role.md");
    assert_eq!(server.read(ROLE), "Changed on the server\n");

    sync(laptop).succeeds();
    assert_eq!((laptop.ledger().len(), laptop.read(REQUEST)), (2, "A request\n".into()));
    assert_eq!(laptop.read(ROLE), "Engineer\n");
    assert!(!laptop.read("policy.yaml").contains("health: full"));
    assert_eq!(served(laptop), ["work/role.md"]);

    git(server, &["checkout", "."]);
    server.doss(&["revoke", PEDRO, "work"]).succeeds();
    sync(laptop).succeeds();
    assert!(served(laptop).is_empty());
    for command in [&["devices", "invite"][..], &["deactivate", &id(laptop)], &["remote", "repair"]]
    {
        server.doss(command).fails_with("only serves");
    }
}

#[test]
fn its_pushes_are_checked_one_by_one_by_a_device_that_joins_later() {
    let (Devices { server, host, recovery, .. }, new) =
        (&Devices::new(&["--serve-only"]), Scratch::new());
    for number in 0..3 {
        record(server, &format!("read {number}"));
        sync(server).succeeds();
    }
    join(&new, host, recovery).succeeds();
    assert_eq!(new.ledger().len(), 3);
    let (state, _) = host.state(recovery).unwrap();
    assert!(state["bundles"].as_array().unwrap().iter().all(|it| it["is_trusted"] == true));
}

#[test]
fn it_still_sends_a_revocation_while_the_host_refuses_to_drop_a_forgotten_fact() {
    let Devices { laptop, server, host, .. } = &Devices::new(&["--serve-only"]);
    let url = host.0.to_str().unwrap();
    git(laptop, &["--git-dir", url, "config", "receive.denyNonFastForwards", "true"]);
    laptop.doss(&["forget", "profile/address", "--yes"]).fails_with("allow force pushes");
    server.doss(&["revoke", PEDRO, "work/role"]).succeeds().says("allow force pushes");
    assert!(!sync(laptop).fails_with("allow force pushes").stdout.contains("git still holds"));
    assert!(laptop.read("policy.yaml").contains("work/role: never"));
}

#[test]
fn it_releases_no_held_fact() {
    let Devices { server, .. } = &Devices::new(&["--serve-only"]);
    server.write("self/work/copy.md", server.read(ADDRESS));
    let items = server.doss(&["review", "--json"]).succeeds().json();
    let held = items.as_array().unwrap().iter().find(|item| item["kind"] == "held").unwrap();
    server.doss(&["review", "approve", held["id"].as_str().unwrap()]).fails_with("only serves");
    assert_eq!(served(server), ["profile/address.md", "work/role.md"]);
}

/// Commits as a sync would.
fn commit(device: &Scratch) {
    git(device, &["add", "-A"]);
    let message = format!("doss sync\n\nDoss-Judged: {}", git(device, &["write-tree"]));
    git(device, &["commit", "-q", "--allow-empty", "-m", &message]);
}

#[test]
fn the_others_accept_nothing_else_from_one_that_skips_its_own_checks() {
    let devices = Devices::new(&["--serve-only"]);
    let Devices { laptop, server, host, recovery } = &devices;
    laptop.write("policy.yaml", policy(&[RULES[0], RULES[1], "health: no"]));
    record(server, "not to be erased");
    devices.exchange();
    sync(laptop).succeeds();
    let (sound, head) = (host.tip(), git(server, &["rev-parse", "HEAD"]));
    let force = |edit: Edit| host.force(server, &key_of(server), &devices.readers(), edit);
    let reset = || {
        host.set_tip(sound);
        git(server, &["reset", "-q", "--hard", &head]);
    };
    let (ledger, own_record) =
        (format!("ledger/{}.log", id(laptop)), format!("devices/{}.yaml", id(laptop)));
    let old_policy = server.read("policy.yaml");
    for (path, text) in [
        ("policy.yaml", old_policy.replace("rough", "full")),
        ("policy.yaml", old_policy.replace(PEDRO, &format!("{PEDRO}, kordi:eve"))),
        ("policy.yaml", old_policy.replace("groups:\n", "groups:\n  doctor: [kordi:eve]\n")),
        ("policy.yaml", policy(&RULES)),
        (&format!("ledger/{}.log", id(server)), "\n".into()),
        (ADDRESS, "Changed\n".into()),
        ("notes/doss/decisions-0123456789abcdef.md", "{}\n".into()),
        (&ledger, String::new()),
        (&own_record, server.read(&own_record) + "x: 1\n"),
    ] {
        server.write(path, text);
        commit(server);
        force(&|_| {});
        refuses(laptop, &format!("only serves, but changed {path}"));
        reset();
    }

    // A later push that is sound, and takes it back, does not cover for it.
    for text in ["Changed\n", "Engineer\n"] {
        server.write(ROLE, text);
        commit(server);
        force(&|_| {});
    }
    force(&|_| {});
    refuses(laptop, "only serves, but changed self/work/role.md");
    join(&Scratch::new(), host, recovery).fails_with("only serves");
    reset();

    let receipt = format!("receipt/{}", id(laptop));
    let edits: [(&str, Edit); 3] = [
        ("not its own", &|state| state["repaired"] = 1.into()),
        ("not its own", &|state| state["signals"][&receipt]["time"] = 1.into()),
        ("reordered", &|state| state["parent"] = "".into()),
    ];
    for (cause, edit) in edits {
        force(edit);
        refuses(laptop, cause);
        reset();
    }

    server.write("policy.yaml", policy(&[REVOKED[0], REVOKED[1], "health: no"]));
    commit(server);
    force(&|_| {});
    sync(laptop).succeeds();
    assert_eq!(served(laptop), ["work/role.md"]);
}
