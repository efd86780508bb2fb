//! `devices` and `deactivate`.

use std::fs;

use super::*;
use crate::support::PEDRO;

#[test]
fn devices_lists_each_one_and_marks_this_one() {
    let Pair { laptop, server, .. } = &Pair::new();
    let listed = laptop.doss(&["devices"]).succeeds().says("devices: 2 active / 2 total\n");
    listed
        .says(&format!("\n  * {:<20} active       ", id(laptop)))
        .says(&format!("\n    {:<20} active       ", id(server)));
    laptop.doss(&["devices", "all"]).fails_with("no arguments");
    assert_eq!(
        Scratch::with_rules(&RULES).doss(&["devices"]).succeeds().stdout,
        "devices: none registered yet\n"
    );
}

#[test]
fn deactivate_refuses_what_it_should_but_never_for_unsynced_work() {
    let pair = Pair::new();
    let (laptop, other) = (&pair.laptop, &*id(&pair.server));
    laptop.doss(&["deactivate"]).fails_with("name one device");
    laptop.doss(&["deactivate", other, other]).fails_with("name one device");
    laptop.doss(&["deactivate", &id(laptop)]).fails_with("this device");
    laptop.doss(&["deactivate", "../policy"]).fails_with("no device");
    laptop.write("notes/a.md", "a\n");
    record(laptop, "pending");
    let done = laptop.doss(&["deactivate", other]).succeeds().says("1 active / 2 total");
    assert!(done.stdout.starts_with("warning:"), "{done:?}");
    assert_eq!(
        git(laptop, &["log", "-1", "--format=%s", "origin/main"]),
        format!("doss: deactivate device {other}")
    );
    let record = pair.pushed(&format!("devices/{other}.yaml")).unwrap();
    assert!(
        record.contains("status: deactivated\n") && record.contains("deactivated_at: \"2"),
        "{record}"
    );
    assert_eq!((pair.pushed("notes/a.md"), status(laptop)), (None, "?? notes/a.md".into()));
    laptop.doss(&["deactivate", other]).fails_with("already");
}

#[test]
fn a_deactivated_device_neither_pushes_nor_serves_nor_deactivates() {
    for first_try in ["sync", "hook", "deactivate"] {
        let pair = Pair::new();
        let Pair { laptop, server, .. } = &pair;
        laptop.doss(&["deactivate", &id(server)]).succeeds();
        let tip = git(laptop, &["ls-remote", "origin"]);
        if first_try != "deactivate" {
            server.write("notes/late.md", "late\n");
        }
        // It learns of it only now.
        match first_try {
            "sync" => sync(server).exits(1),
            "hook" => server.doss(&["hook", "stop"]),
            _ => server.doss(&["deactivate", &id(laptop)]).exits(1),
        }
        .says("this device is deactivated");
        server.doss(&["view", "--for", PEDRO, "--out", "view"]).fails_with("deactivated");
        server.doss(&["deactivate", &id(laptop)]).fails_with("deactivated");
        server.write("notes/later.md", "later\n");
        server.doss(&["hook", "stop"]).exits(2).says("deactivated");
        fs::remove_file(server.vault.join(format!("devices/{}.yaml", id(server)))).unwrap();
        sync(server).fails_with("deactivated");
        assert_eq!(git(laptop, &["ls-remote", "origin"]), tip);
    }
}

#[test]
fn an_edit_to_a_record_does_not_undo_its_deactivation() {
    let pair = Pair::new();
    let path = format!("devices/{}.yaml", id(&pair.server));
    pair.laptop.doss(&["deactivate", &id(&pair.server)]).succeeds();
    pair.server.write(&path, pair.server.read(&path).replace("label: ", "label: new-"));
    sync(&pair.server).fails_with("deactivated");
    assert!(pair.server.read(&path).contains("status: deactivated"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_picks_from_a_menu_and_types_the_vaults_name() {
    require!(crate::support::has_program("script"), "script");
    let Pair { laptop, server, .. } = &Pair::new();
    on_terminal(laptop, "deactivate", "2\n").exits(1);
    on_terminal(laptop, "deactivate", "1\n")
        .succeeds()
        .says(&format!("deactivated: {}", id(server)));
    on_terminal(server, "uninstall", "yes\n").exits(1);
    on_terminal(server, "uninstall", ".doss\n").succeeds().says("already deactivated");
    assert!(!server.vault.exists());
}
