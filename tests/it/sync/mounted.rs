//! Sync and mounts together.

use std::fs;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;
use crate::mount::{has_namespaces, in_namespace};
use crate::support::mount::{Mount, has_fuse, is_mounted};
use crate::support::{PEDRO, eventually};

const OFTEN: [&str; 2] = ["--sync-every", "50ms"];

fn is_sealed(mount: &Mount) -> bool {
    mount.manifest()["state"] == "sealed"
}

#[test]
fn two_devices_go_from_init_to_uninstall() {
    require!(has_fuse(), "FUSE");
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    laptop.write(ROLE, "Manager\n");
    server.write(ROLE, "Director\n");
    sync(server).succeeds();
    sync(laptop).fails_with("pull hit a conflict");
    laptop.write(ROLE, "Managing director\n");
    sync(laptop).succeeds();

    server.write("notes/draft.md", "not for the timer\n");
    let mount = server.mount(&OFTEN);
    eventually("the edit arrives", || mount.read(ROLE).unwrap() == "Managing director\n");
    assert_eq!(mount.read(ADDRESS).unwrap(), "Toronto\n");
    let ledger = format!("ledger/{}.log", id(server));
    eventually("the read is sent", || {
        pair.pushed(&ledger).is_some_and(|it| it.contains("profile/address"))
    });
    assert_eq!(pair.pushed("notes/draft.md"), None);

    laptop.write("policy.yaml", policy(&REVOKED));
    sync(laptop).succeeds();
    eventually("the revocation arrives", || {
        mount.read(ADDRESS).is_none() && mount.read(ROLE).is_some()
    });
    laptop.doss(&["log"]).succeeds().says(&id(server)).says("profile/address");
    laptop.doss(&["deactivate", &id(server)]).succeeds();
    eventually("the deactivation arrives", || mount.log().contains("this device is deactivated"));
    assert!(is_sealed(&mount) && mount.read(ROLE).is_none());

    fs::remove_file(server.vault.join("notes/draft.md")).unwrap();
    server.doss(&["uninstall", "--yes"]).succeeds();
    assert!(!is_mounted(&mount.path) && !server.vault.exists());
    assert_eq!(laptop.doss(&["check"]).succeeds().stdout, "✓ check passed (vault)\n");

    let mount = laptop.mount(&[]);
    let ledger = format!("ledger/{}.log", id(laptop));
    mount.read(ROLE).unwrap();
    laptop.doss(&["uninstall", "--yes"]).succeeds();
    let shown = run(laptop
        .program("git")
        .arg("--git-dir")
        .arg(&pair.remote)
        .args(["show", &format!("main:{ledger}")]));
    shown.succeeds().says("work/role");
}

#[test]
fn sync_loses_no_line_while_readers_add_to_the_ledger() {
    require!(has_fuse(), "FUSE");
    let pair = Pair::new();
    let paths = Vec::from_iter((0..300).map(|number| format!("self/work/{number}.md")));
    paths.iter().for_each(|path| pair.server.write(path, "text\n"));
    let mount = pair.server.mount(&[]);
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            for path in &paths {
                eventually("the fact is served", || mount.read(path).is_some());
                std::thread::sleep(std::time::Duration::from_millis(3));
            }
        });
        while !reader.is_finished() {
            record(&pair.laptop, "meanwhile");
            sync(&pair.laptop).succeeds();
            sync(&pair.server).succeeds();
        }
    });
    sync(&pair.server).succeeds();
    assert_eq!(
        pair.pushed(&format!("ledger/{}.log", id(&pair.server))).unwrap().lines().count(),
        300
    );
}

#[test]
fn a_sync_that_waits_for_the_network_holds_up_no_reader() {
    require!(has_fuse(), "FUSE");
    let pair = Pair::new();
    let mount = pair.server.mount(&[]);
    let (waiting, go_on) = (pair.server.path("waiting"), pair.server.path("go-on"));
    let stall = format!(
        "touch '{}'; for _ in $(seq 600); do [ -e '{}' ] && exit; sleep 0.05; done; exit 1",
        waiting.display(),
        go_on.display()
    );
    script(pair.remote.join("hooks/pre-receive"), &stall);
    pair.server.write("notes/a.md", "a\n");
    std::thread::scope(|scope| {
        scope.spawn(|| sync(&pair.server).succeeds());
        eventually("the push is under way", || waiting.exists());
        assert_eq!(mount.read(ADDRESS).unwrap(), "Toronto\n");
        record(&pair.server, "nor a writer");
        fs::write(go_on, "").unwrap();
    });
}

#[test]
fn readers_see_neither_an_older_policy_nor_half_of_a_sync() {
    require!(has_fuse(), "FUSE");
    let Pair { laptop, server, .. } = &Pair::new();
    let diary = "self/zdiary.md";
    server.write("policy.yaml", policy(&REVOKED));
    let mount = server.mount(&[]);
    sync(server).succeeds();
    sync(laptop).succeeds();
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let syncs = scope.spawn(|| {
            for round in 0..crate::support::rounds(8) {
                // One commit widens the rule and redacts the fact, and the next does the opposite.
                let open = round % 2 == 1;
                let rule = if open { "zdiary: full" } else { "zdiary: no" };
                laptop.write("policy.yaml", policy(&["profile: no", "work: full", rule]));
                laptop.write(diary, if open { "redacted\n" } else { "SECRET\n" });
                (0..30).for_each(|number| {
                    laptop.write(&format!("self/pad/{number}.md"), format!("{round}\n"))
                });
                sync(laptop).succeeds();
                server.write(&format!("notes/{round}.md"), "so that it is a merge\n");
                sync(server).succeeds();
            }
        });
        while !syncs.is_finished() {
            assert_eq!(mount.read(ADDRESS), None);
            let text = mount.read(diary);
            assert_ne!(text.as_deref(), Some("SECRET\n"));
            done.fetch_or(text.is_some(), Ordering::Relaxed);
        }
    });
    assert!(done.into_inner(), "the diary was never served");
}

#[test]
fn a_mount_seals_when_syncs_fail_for_too_long_and_a_restart_does_not_reset_that() {
    require!(has_fuse(), "FUSE");
    let pair = Pair::new();
    let flags = [&OFTEN[..], &["--max-stale", "2s"]].concat();
    let mount = pair.server.mount(&flags);
    eventually("it serves", || mount.read(ADDRESS).is_some());
    pair.set_reachable(false);
    eventually("it seals", || is_sealed(&mount));
    eventually("the log says why", || {
        ["cannot reach", "--max-stale"].iter().all(|it| mount.log().contains(it))
    });
    let diagnosis = pair.server.doss(&["doctor"]).exits(1);
    assert!(format!("{diagnosis:?}").contains("--max-stale"), "{diagnosis:?}");
    for replace in [Mount::kill_worker, Mount::restart] {
        replace(&mount);
        assert_eq!(mount.read(ADDRESS), None);
    }
    drop(mount);
    let mount = pair.server.mount(&flags);
    assert_eq!(mount.read(ADDRESS), None);
    pair.set_reachable(true);
    eventually("it reopens", || mount.read(ADDRESS).is_some());
}

#[test]
fn a_fetched_policy_that_cannot_be_applied_seals_the_view() {
    require!(has_fuse(), "FUSE");
    let Pair { laptop, server, .. } = &Pair::new();
    // Only a policy that has a fault cannot be merged.
    let draft = policy(&["profile: ful", "work: full"]);
    let mount = server.mount(&OFTEN);
    server.write("policy.yaml", &draft);
    laptop.write("policy.yaml", policy(&REVOKED));
    sync(laptop).succeeds();
    eventually("the sync seals it too", || server.vault.join("local/sync.blocked").exists());
    assert_eq!((mount.read(ADDRESS), server.read("policy.yaml")), (None, draft));
    fs::write(server.path("old"), policy(&RULES))
        .and_then(|()| fs::rename(server.path("old"), server.vault.join("policy.yaml")))
        .unwrap();
    eventually("it reopens", || mount.read(ROLE).is_some());
    assert_eq!(mount.read(ADDRESS), None);
}

#[test]
fn a_schedule_that_cannot_work_is_refused() {
    require!(has_fuse(), "FUSE");
    let scratch = Scratch::new();
    init(&scratch, &[]).succeeds();
    let mount = |flags: &[&str]| scratch.doss(&[&["mount", "--for", PEDRO, "mnt"], flags].concat());
    mount(&["--sync-every", "1m"]).fails_with("no remote");
    mount(&["--sync-every", "often"]).fails_with("not a duration");
    mount(&["--max-stale", "1h"]).fails_with("no remote");
    git(&scratch, &["remote", "add", "origin", bare(&scratch).to_str().unwrap()]);
    mount(&["--sync-every", "2h"]).fails_with("seal between syncs");
    assert!(!scratch.path("mnt").exists());
}

#[test]
fn half_a_policy_is_never_merged_with_what_comes_in() {
    require!(has_fuse(), "FUSE");
    let pair = Pair::new();
    let Pair { laptop, server, .. } = &pair;
    let mount = server.mount(&OFTEN);
    let mut writer = fs::File::create(server.vault.join("policy.yaml")).unwrap();
    writer.write_all(policy(&RULES).as_bytes()).unwrap();
    laptop.write("policy.yaml", format!("# Mine\n{}", policy(&RULES)));
    sync(laptop).succeeds();
    eventually("the edit waits", || mount.log().contains("and another device changed it"));
    writer.write_all(b"    work/role: no\n").unwrap();
    drop(writer);

    let whole = format!("# Mine\n{}    work/role: no\n", policy(&RULES));
    eventually("both edits are in force", || {
        assert_eq!(mount.read(ROLE), None);
        server.read("policy.yaml") == whole && mount.read(ADDRESS).is_some()
    });
    sync(server).succeeds();
    assert_eq!(pair.pushed("policy.yaml").unwrap(), whole);
}

#[test]
fn a_revocation_that_a_full_disk_keeps_out_seals_the_view() {
    require!(has_fuse() && has_namespaces(), "FUSE and user namespaces");
    let pair = Pair::new();
    pair.laptop.write("policy.yaml", policy(&REVOKED));
    let script = format!(
        r#"
        mkdir disk; mount -t tmpfs -o size=2m x disk; cp -r "$DOSS_HOME" disk/vault
        export DOSS_HOME="$PWD/disk/vault"
        "$0" mount --for kordi:pedro --sync-every 50ms mnt >&2; cat mnt/{ADDRESS}
        cat /dev/zero > disk/filler || true
        "$0" sync --vault '{}' >&2
        until grep -q sealed mnt/manifest.json; do cat /dev/zero >> disk/filler || sleep 0.05; done
        ls mnt/self; "$0" sync || true
        rm disk/filler
        until cat mnt/{ROLE}; do sleep 0.05; done
        ls mnt/self; "$0" unmount mnt >&2"#,
        pair.laptop.vault.display()
    );
    let ran = in_namespace(&pair.server, &script).succeeds().says("answers, but the fetch fails");
    assert_eq!(ran.stdout, format!("Toronto\n{}work\n", pair.server.read(ROLE)));
}
