//! A host that changes what it has.

use super::host::{self, Host, key_of};
use super::{Devices, PEDRO, REVOKED, ROLE, RULES, Scratch, git, policy, record, served, sync};

/// The sync names the cause, applies nothing, and seals the views.
#[track_caller]
pub fn refuses(device: &Scratch, cause: &str) {
    let mirror = git(device, &["rev-parse", "origin/main"]);
    let policy = device.read("policy.yaml");
    sync(device).fails_with(cause);
    assert_eq!(
        (git(device, &["rev-parse", "origin/main"]), device.read("policy.yaml")),
        (mirror, policy)
    );
    device.doss(&["view", "--for", PEDRO, "--out", "view", "--sync-every=off"]).exits(1);
}

fn flip(host: &Host, path: &str) {
    let tip = host.tip();
    host.append(tip, |git, tree| {
        let file = git.revparse_single(&format!("{tip}:{path}")).unwrap().peel_to_blob().unwrap();
        let mut bytes = file.content().to_owned();
        *bytes.last_mut().unwrap() ^= 1;
        let blob = git.blob(&bytes).unwrap();
        let Some((name, inner)) = path.split_once('/') else {
            return drop(tree.insert(path, blob, 0o100_644).unwrap());
        };
        let mut folder = git.treebuilder(None).unwrap();
        folder.insert(inner, blob, 0o100_644).unwrap();
        tree.insert(name, folder.write().unwrap(), 0o040_000).unwrap();
    });
}

#[test]
fn a_push_that_is_altered_forged_replayed_or_set_back_is_named_and_never_applied() {
    let devices = Devices::new(&[]);
    let Devices { laptop, server, host, .. } = &devices;
    let granted = host.tip();
    laptop.write("policy.yaml", policy(&REVOKED));
    devices.exchange();
    let sound = host.tip();
    let cases: [(&str, &dyn Fn()); 6] = [
        ("set back", &|| host.set_tip(granted)),
        ("replayed", &|| host.append(granted, |_, _| {})),
        ("altered", &|| flip(host, "state.age")),
        ("altered", &|| flip(host, "bundle-00001/00001")),
        ("altered", &|| host.append(sound, |_, tree| tree.remove("bundle-00001").unwrap())),
        ("forged", &|| host.force(laptop, &host::new_key(), &devices.readers(), |_| {})),
    ];
    for (cause, tamper) in cases {
        tamper();
        refuses(server, cause);
        host.set_tip(sound);
    }
    sync(server).succeeds();
    assert_eq!(served(server), ["work/role.md"]);
}

#[test]
fn another_vaults_push_is_refused_even_if_this_device_can_read_it() {
    let (ours, theirs) = (Devices::new(&[]), Devices::new(&[]));
    let graft = || {
        let (from, to) = (theirs.host.0.to_str().unwrap(), ours.host.0.to_str().unwrap());
        git(&ours.laptop, &["--git-dir", from, "push", "-qf", to, "doss-encrypted"]);
    };
    graft();
    refuses(&ours.server, "another vault");
    theirs.host.force(&theirs.laptop, &key_of(&theirs.laptop), &ours.readers(), |_| {});
    graft();
    refuses(&ours.server, "another vault");
}

#[test]
fn a_hidden_push_is_noticed_however_far_the_others_get_and_a_repair_keeps_its_narrowing() {
    let devices = Devices::new(&[]);
    let Devices { laptop, server, host, .. } = &devices;
    devices.exchange();
    let before = host.tip();
    laptop.write("policy.yaml", policy(&REVOKED));
    sync(laptop).succeeds();
    host.set_tip(before);
    for number in 0..4 {
        record(server, &format!("read {number}"));
        sync(server).succeeds();
    }
    assert_eq!(server.read("policy.yaml"), policy(&RULES));
    refuses(laptop, "the host has hidden one");

    server.doss(&["remote", "repair"]).succeeds().says("nothing was changed");
    laptop.doss(&["remote", "repair"]).succeeds().says("repaired");
    devices.exchange();
    sync(laptop).succeeds();
    assert_eq!(laptop.ledger().len(), 4);
    assert_eq!(served(server), ["work/role.md"]);
}

#[test]
fn an_emptied_host_is_named_and_a_repair_fills_it_again() {
    let devices = Devices::new(&[]);
    let Devices { laptop, server, host, .. } = &devices;
    std::fs::remove_dir_all(&host.0).unwrap();
    super::bare(laptop);
    refuses(laptop, "emptied");
    laptop.doss(&["remote", "repair"]).succeeds();
    laptop.write(ROLE, "Manager\n");
    devices.exchange();
    assert_eq!(server.read(ROLE), "Manager\n");
}

#[test]
fn a_device_can_be_told_to_distrust_a_long_silence() {
    let devices = Devices::new(&["--serve-only"]);
    let Devices { laptop, server, host, .. } = &devices;
    git(server, &["config", "doss.maxSilence", "3d"]);
    sync(server).succeeds();
    // This push is dated 1970.
    host.force(laptop, &key_of(laptop), &devices.readers(), |_| {});
    sync(server).fails_with("may be hiding");
    // With nothing to send, a full device still pushes once a day.
    devices.exchange();
}

#[test]
fn a_deactivated_device_cannot_push_over_its_deactivation_for_one_that_has_yet_to_see_it() {
    let (Devices { laptop, server, host, recovery }, third) = (&Devices::new(&[]), Scratch::new());
    super::join(&third, host, recovery).succeeds();
    sync(server).succeeds();
    sync(laptop).succeeds();
    laptop.doss(&["deactivate", &super::id(server)]).succeeds().says("take away its access");
    server.doss(&["remote", "repair", "--force"]).succeeds();
    refuses(&third, &format!("lacks the deactivation of {}", super::id(server)));
    third.doss(&["remote", "repair"]).succeeds();
    sync(&third).succeeds();
    sync(laptop).succeeds();
    assert!(host.state(&key_of(server)).is_none());
}

#[test]
fn a_forced_repair_frees_a_server_whose_own_push_was_set_back() {
    let devices = Devices::new(&["--serve-only"]);
    let Devices { laptop, server, host, .. } = &devices;
    let before = host.tip();
    record(server, "lost");
    sync(server).succeeds();
    host.set_tip(before);
    refuses(server, "--force");
    laptop.doss(&["remote", "repair"]).succeeds().says("--force");
    laptop.doss(&["remote", "repair", "--force"]).succeeds();
    sync(server).succeeds();
    sync(laptop).succeeds();
    assert_eq!(laptop.ledger()[0]["note"], "lost");
    // What it replaces may hold a forgotten fact.
    let kept = git(laptop, &["--git-dir", host.0.to_str().unwrap(), "rev-list", "--all"]);
    assert!(!kept.contains(&before.to_string()));
}
