//! A sealed view is empty, tells only the owner why, and reopens by itself.

use std::fs;

use super::{ROLE, has_namespaces, in_namespace, vault};
use crate::support::mount::has_fuse;
use crate::support::{eventually, files_in, json_file};

const DEACTIVATED: &str = "id: here\nlabel: here\nstatus: deactivated\n\
    registered_at: \"2026-01-02T03:04:05Z\"\ndeactivated_at: \"2026-02-02T03:04:05Z\"\n";

#[test]
fn each_cause_seals_the_view_until_it_is_mended() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    scratch.write("local/access.yaml", "grants: {friends: {~/src: read}}");
    scratch.write("local/device-id", "here\n");
    let mount = scratch.mount(&[]);
    for (path, text, cause) in [
        ("policy.yaml", "groups: [", "[E_YAML]"),
        ("local/access.yaml", "grants: {friends: {~/src: rough}}", "[E_ACCESS]"),
        ("policy (conflicted copy 2026).yaml", "", "[E_CONFLICT]"),
        ("local/access.sync-conflict-1.yaml", "", "[E_CONFLICT]"),
        ("devices/other.yaml", "id: other\n", "[E_DEVICE]"),
        ("devices/here.yaml", DEACTIVATED, "this device is deactivated"),
        ("ledger/other.log", "not json\n", "[E_LEDGER]"),
        ("ledger.log", "{\"ts\":", "[E_LEDGER]"),
    ] {
        assert!(mount.read(ROLE).is_some(), "before {path}");
        let before = fs::read(scratch.vault.join(path));
        scratch.write(path, text);
        assert_eq!(mount.read(ROLE), None, "{path}");
        assert!(mount.list("self").is_empty());
        assert_eq!(mount.manifest()["state"], "sealed");
        assert_eq!(json_file(mount.path.join("access.json"))["folders"], serde_json::json!([]));
        assert!(
            files_in(&mount.path)
                .values()
                .all(|text| !text.contains(cause) && !text.contains(path))
        );
        assert!(scratch.status_of(&mount.path)["cause"].as_str().unwrap().contains(cause));
        eventually("the log names the cause", || mount.log().contains(&format!("sealed: {path}")));
        match before {
            Ok(before) => scratch.write(path, before),
            Err(_) => fs::remove_file(scratch.vault.join(path)).unwrap(),
        }
        eventually("the log says so", || mount.log().lines().last().unwrap().contains("reopened"));
    }
}

#[test]
fn a_vault_that_is_gone_is_sealed_until_it_is_back() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    for gone in
        [scratch.vault.clone(), scratch.vault.join("self"), scratch.vault.join("policy.yaml")]
    {
        fs::rename(&gone, scratch.path("aside")).unwrap();
        assert_eq!((mount.read(ROLE), mount.manifest()["state"].as_str()), (None, Some("sealed")));
        fs::rename(scratch.path("aside"), &gone).unwrap();
        assert!(mount.read(ROLE).is_some());
    }
}

#[test]
fn running_out_of_watches_seals_the_view_and_names_the_sysctl() {
    require!(has_fuse() && has_namespaces(), "FUSE and user namespaces");
    let script = r#"
        limit=/proc/sys/user/max_inotify_watches
        echo 3 > $limit; if "$0" mount --for kordi:pedro mnt; then exit 9; fi
        echo 12 > $limit; "$0" mount --for kordi:pedro mnt; cat mnt/self/work/role.md
        mkdir -p "$DOSS_HOME"/self/work/1/2/3/4/5/6/7/8/9
        if cat mnt/self/work/role.md; then exit 9; fi
        "$0" mounts | grep 'cause:.*fs.inotify.max_user_watches'
        echo 1000 > $limit; sleep 1; cat mnt/self/profile/address.md; "$0" unmount mnt"#;
    in_namespace(&vault(), script).succeeds().says("[E_WATCH]").says("Toronto");
}

#[test]
fn a_running_mount_checks_what_is_appended_to_a_ledger_and_not_the_rest_again() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let line = "{\"level\":\"full\",\"note\":\"\",\"shared\":\"a\",\"to\":\"k:p\",\"ts\":\"2026-01-02T03:04:05Z\"}\n";
    scratch.write("ledger/other.log", line.repeat(20_000));
    let mount = scratch.mount(&[]);
    let bytes_read = || -> usize {
        let counts =
            fs::read_to_string(format!("/proc/{}/io", mount.first_worker.as_raw_pid())).unwrap();
        counts.split_whitespace().nth(1).unwrap().parse().unwrap()
    };
    let append = |text: &str| {
        let ledger = fs::File::options().append(true).open(scratch.vault.join("ledger/other.log"));
        std::io::Write::write_all(&mut ledger.unwrap(), text.as_bytes()).unwrap();
    };
    let before = bytes_read();
    append(line);
    assert!(mount.read(ROLE).is_some());
    assert!(bytes_read() - before < line.len() * 2000);
    append("{}\n");
    assert_eq!(mount.read(ROLE), None);
    assert!(
        scratch.status_of(&mount.path)["cause"]
            .as_str()
            .unwrap()
            .starts_with("ledger/other.log:20002 ")
    );
}
