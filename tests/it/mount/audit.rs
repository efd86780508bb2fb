//! G3: a fact's first open is recorded before it returns.

use std::collections::BTreeSet;
use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::Signal;
use sha2::{Digest, Sha256};

use super::{ADDRESS, ROLE, has_namespaces, in_namespace, vault, while_busy};
use crate::support::mount::has_fuse;
use crate::support::{PEDRO, Scratch, eventually, fact, files_in, has_program, run};

fn many_facts(count: usize) -> Scratch {
    let scratch = Scratch::with_rules(&["a: full"]);
    (0..count)
        .for_each(|index| scratch.write(&format!("self/a/{index}.md"), format!("text {index}\n")));
    scratch
}

fn ledger_lines(scratch: &Scratch) -> Vec<String> {
    let text: String = files_in(&scratch.vault.join("ledger")).into_values().collect();
    text.lines().map(String::from).collect()
}

#[test]
fn a_first_open_is_recorded_once_for_each_content_and_looking_is_not() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    scratch.commit("facts");
    let mount = scratch.mount(&[]);
    run(scratch.program("ls").arg("-lR").arg(&mount.path)).succeeds();
    mount.manifest();
    assert!(mount.read(super::SALARY).is_none() && scratch.ledger().is_empty());
    let _unread = fs::File::open(mount.path.join(ADDRESS)).unwrap();
    mount.read(ADDRESS).unwrap();
    let [record] = &scratch.ledger()[..] else { panic!("one record") };
    let hash = |text: &str| hex::encode(Sha256::digest(text));
    for (key, value) in [
        ("to", PEDRO),
        ("shared", "profile/address"),
        ("level", "rough"),
        ("via", "mount"),
        ("uid", &rustix::process::getuid().as_raw().to_string()),
        ("sha256", &hash("Toronto\n")),
        ("policy_hash", &hash(&scratch.read("policy.yaml"))),
        ("device", scratch.git(&["config", "doss.device"]).stdout.trim()),
    ] {
        assert_eq!(record[key], value);
    }
    assert_eq!(scratch.git(&["status", "--porcelain"]).stdout, "");
    for (rough, records) in [("Toronto", 1), ("Ottawa", 2), ("Toronto", 2), ("Ottawa", 2)] {
        scratch.write(ADDRESS, fact(rough, "SECRET, moved"));
        mount.read(ADDRESS).unwrap();
        assert_eq!(scratch.ledger().len(), records);
    }
    let log = scratch.doss(&["log"]).stdout;
    assert_eq!(
        Vec::from_iter(log.lines().take(2).map(|row| row.ends_with("[changed since]"))),
        [true, false]
    );
    mount.unmount();
    assert_eq!((ledger_lines(&scratch).len(), scratch.ledger().len()), (2, 2));
}

#[test]
fn a_read_whose_record_was_lost_is_recorded_again_with_a_warning() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    scratch.commit("facts");
    let mount = scratch.mount(&[]);
    for (losses, is_in_ledger_file) in [(1, false), (2, true)] {
        mount.read(ADDRESS).unwrap();
        if is_in_ledger_file {
            scratch.mount_at("other", &["--for", PEDRO]).unmount();
            assert_eq!(ledger_lines(&scratch).len(), 1);
        }
        scratch.git(&["clean", "-xfdq"]).succeeds();
        assert!(scratch.ledger().is_empty());
        (0..2).for_each(|_| drop(mount.read(ADDRESS).unwrap()));
        assert_eq!(scratch.ledger().len(), 1);
        assert_eq!(mount.log().matches("1 record(s) of today's reads were lost").count(), losses);
    }
}

#[test]
fn ids_and_topics_outside_the_go_alphabet_are_folded_and_also_kept_exactly() {
    require!(has_fuse(), "FUSE");
    let scratch = Scratch::with_rules(&[]);
    scratch.write("policy.yaml", "groups: {g: [\"matrix:@p:x.org\"]}\ncan-see: {g: {a: full}}");
    scratch.write("self/a/Home 地址.md", "text\n");
    let mount = scratch.mount_at("mnt", &["--for", "matrix:@p:x.org"]);
    mount.read("self/a/Home 地址.md").unwrap();
    mount.unmount();
    let record: serde_json::Value = serde_json::from_str(&ledger_lines(&scratch)[0]).unwrap();
    assert_eq!([&record["to"], &record["shared"]], ["matrix:x@p_x.org", "a/home___"]);
    assert!(record.as_object().unwrap().keys().is_sorted());
    scratch
        .doss(&["log", "--who", "matrix:@p:x.org", "--topic", "A/home 地址"])
        .says("full  a/home 地址\n");
    assert!(
        scratch
            .vault
            .join(format!("ledger/{}.log", scratch.read("local/device-id").trim()))
            .exists()
    );
}

#[test]
fn a_preview_records_nothing_and_writes_nothing() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let before = scratch.files();
    let mount = scratch.mount(&["--preview"]);
    assert!(mount.started.stdout.contains("nothing is recorded") && mount.read(ROLE).is_some());
    mount.unmount();
    assert_eq!(scratch.files(), before);
}

#[test]
fn every_fact_that_a_reader_got_before_kill_9_is_in_the_ledger() {
    require!(has_fuse(), "FUSE");
    let scratch = many_facts(3000);
    let mount = scratch.mount(&[]);
    let (next, got) = (AtomicUsize::new(0), std::sync::Mutex::new(BTreeSet::new()));
    let reader = || {
        let index = next.fetch_add(1, Ordering::Relaxed);
        if fs::read(mount.path.join(format!("self/a/{index}.md"))).is_ok() {
            got.lock().unwrap().insert(format!("a/{index}"));
        }
    };
    while_busy(4, reader, || {
        eventually("reading is under way", || got.lock().unwrap().len() > 200);
        mount.signal(Signal::STOP);
        rustix::process::kill_process(mount.first_worker, Signal::KILL).unwrap();
        mount.signal(Signal::KILL);
    });
    let recorded = |scratch: &Scratch| {
        Vec::from_iter(scratch.ledger().iter().map(|it| it["shared"].as_str().unwrap().to_owned()))
    };
    eventually("it is dead", || scratch.status_of(&mount.path)["state"] == "dead");
    let journaled = recorded(&scratch);
    assert!(got.into_inner().unwrap().is_subset(&journaled.iter().cloned().collect()));
    scratch.mount(&[]).unmount();
    assert_eq!((ledger_lines(&scratch).len(), recorded(&scratch)), (journaled.len(), journaled));
}

#[test]
fn a_record_is_flushed_to_disk_while_the_mount_still_runs() {
    require!(has_fuse() && has_namespaces(), "FUSE and user namespaces");
    require!(has_program("strace"), "strace");
    let script = r#"
        strace -fy -e trace=fsync,fdatasync -o calls "$0" mount --foreground --for kordi:pedro mnt &
        soon() { timeout 20 sh -c "until $1; do sleep 0.05; done"; }
        soon 'test -e mnt/self'; cat mnt/self/work/role.md
        soon 'grep -q local/journal/reads.log calls'; "$0" unmount mnt"#;
    in_namespace(&vault(), script).succeeds();
}

#[test]
fn a_move_that_crashed_at_any_byte_is_finished_exactly_once() {
    require!(has_fuse(), "FUSE");
    let scratch = many_facts(3);
    let mount = scratch.mount(&[]);
    files_in(&mount.path);
    mount.unmount();
    let path = format!("ledger/{}.log", scratch.read("local/device-id").trim());
    let whole = scratch.read(&path);
    let line = whole.find('\n').unwrap();
    for arrived in [0, 1, line / 2, line, line + 1, line + 9, whole.len() - 1, whole.len()] {
        scratch.write(&path, &whole[..arrived]);
        scratch.write("local/journal/moving.log", format!("{whole}{{\"id\":\"never served"));
        assert_eq!(scratch.ledger().len(), 3, "{arrived}");
        scratch.mount(&[]).unmount();
        assert_eq!(scratch.read(&path), whole, "{arrived}");
    }
}

#[test]
fn mounts_and_log_record_write_side_by_side_and_lose_nothing() {
    require!(has_fuse(), "FUSE");
    let scratch = many_facts(400);
    let record = ["log", "--record", "--to", PEDRO, "--shared", "b", "--level", "full"];
    std::thread::scope(|scope| {
        for name in ["one", "two", "three"] {
            let scratch = &scratch;
            scope.spawn(move || {
                for _ in 0..2 {
                    let mount = scratch.mount_at(name, &["--for", PEDRO]);
                    assert_eq!(files_in(&mount.path.join("self")).len(), 400);
                    mount.unmount();
                }
            });
        }
        (0..20).for_each(|_| drop(scratch.doss(&record).succeeds()));
    });
    assert_eq!(ledger_lines(&scratch).len(), 6 * 400 + 20);
    assert_eq!(files_in(&scratch.vault.join("ledger")).len(), 1);
    scratch.doss(&["check"]).succeeds();
}

#[test]
fn on_a_full_disk_the_open_fails_and_no_line_is_torn() {
    require!(has_fuse() && has_namespaces(), "FUSE and user namespaces");
    let script = r#"
        mkdir disk; mount -t tmpfs -o size=1m x disk; cp -r "$DOSS_HOME" disk/vault
        export DOSS_HOME="$PWD/disk/vault"
        "$0" mount --for kordi:pedro mnt >&2; cat mnt/self/a/0.md
        cat /dev/zero > disk/filler || true
        for index in $(seq 1 39); do cat mnt/self/a/$index.md || true; done
        if "$0" log --record --to k:p --shared a --level full; then exit 9; fi
        test -z "$(tail -c 1 "$DOSS_HOME"/local/journal/reads.log)"
        rm disk/filler; cat mnt/self/a/40.md
        "$0" unmount mnt >&2; "$0" check >&2; cat "$DOSS_HOME"/ledger/*"#;
    let ran = in_namespace(&many_facts(41), script).succeeds().says("Input/output error");
    let count = |start: &str| ran.stdout.lines().filter(|line| line.starts_with(start)).count();
    assert!(count("text") < 20 && count("text") == count("{") && count("text 40") == 1, "{ran:#?}");
}

#[test]
fn a_read_only_vault_is_served_only_as_a_preview() {
    require!(has_fuse() && has_namespaces(), "FUSE and user namespaces");
    let script = r#"
        mount --bind -o ro "$DOSS_HOME" "$DOSS_HOME"
        if "$0" mount --for kordi:pedro mnt; then exit 9; fi
        "$0" mount --preview --for kordi:pedro mnt; cat mnt/self/profile/address.md; "$0" unmount mnt"#;
    in_namespace(&vault(), script).succeeds().says("reads cannot be recorded").says("Toronto");
}
