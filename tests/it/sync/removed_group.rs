//! A group that one device deletes while another's `local/access.yaml` names it.

use super::*;
use crate::support::{PEDRO, json_file};

const ACCESS: &str = "grants:\n  friends: {/srv/kept: read}\n  team: {/srv/lost: full}\n";

/// The server grants a folder to `team`, which the laptop has deleted and pushed.
fn pair() -> Pair {
    let pair = Pair::new();
    let with_team = policy(&RULES).replace("can-see:", &format!("  team: [{PEDRO}]\ncan-see:"));
    pair.laptop.write("policy.yaml", with_team);
    sync(&pair.laptop).succeeds();
    sync(&pair.server).succeeds();
    pair.server.write("local/access.yaml", ACCESS);
    pair.laptop.write("policy.yaml", policy(&RULES));
    sync(&pair.laptop).succeeds();
    pair
}

#[test]
fn it_loses_its_folders_with_a_warning_whichever_tool_pulls() {
    for by_git in [false, true] {
        let Pair { server, .. } = &pair();
        match by_git {
            true => server.git(&["pull", "-q"]).succeeds(),
            false => sync(server).succeeds().says("[W_ACCESS] the group `team`"),
        };
        server.doss(&["check"]).succeeds().says("local/access.yaml:3 [W_ACCESS]");
        server.doss(&["view", "--for", PEDRO, "--out", "view"]).succeeds();
        let folders = &json_file(server.path("view/access.json"))["folders"];
        assert_eq!(*folders, serde_json::json!([{"path": "/srv/kept", "level": "read"}]));
        assert_eq!(server.read("local/access.yaml"), ACCESS);
    }
}

#[test]
fn a_misspelled_group_and_one_deleted_here_are_still_errors() {
    let Pair { server, .. } = &pair();
    sync(server).succeeds();
    server.write("local/access.yaml", ACCESS.replace("friends", "freinds"));
    server.doss(&["check"]).exits(1).says("[E_ACCESS] the policy has no group `freinds`");
    server.write("local/access.yaml", ACCESS);
    server.write("policy.yaml", policy(&RULES).replace("friends", "pals"));
    server.doss(&["check"]).exits(1).says("[E_ACCESS] the policy has no group `friends`");
}

#[test]
#[cfg(target_os = "linux")]
fn a_running_mount_goes_on_serving() {
    require!(crate::support::mount::has_fuse(), "FUSE");
    let Pair { server, .. } = &pair();
    let mount = server.mount(&["--sync-every", "off"]);
    assert!(mount.read("access.json").unwrap().contains("/srv/lost"));
    sync(server).succeeds();
    assert_eq!(mount.read(ADDRESS).as_deref(), Some("Toronto\n"));
    assert!(!mount.read("access.json").unwrap().contains("/srv/lost"));
    assert!(mount.log().contains("[W_ACCESS]"));
}
