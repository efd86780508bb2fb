//! A mount as ordinary programs see it, and G6.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirEntryExt, MetadataExt, PermissionsExt};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{ADDRESS, ROLE, vault, while_busy};
use crate::support::mount::{has_fuse, mount_table};
use crate::support::{PEDRO, Scratch, eventually, fact, has_program, json_file, rounds, run};

#[test]
fn ordinary_tools_see_the_same_in_a_mount_as_in_a_copy() {
    require!(has_fuse() && has_program("rg"), "FUSE and ripgrep");
    let scratch = vault();
    scratch.write("self/work/Long Notes/地址.md", "engineer ".repeat(14_000));
    scratch.write("self/work/page.md", "e".repeat(4096));
    let _mount = scratch.mount(&[]);
    scratch.doss(&["view", "--for", PEDRO, "--out", "out"]).succeeds();
    for script in [
        "find self -printf '%y %p\\n' | sort",
        "ls -lR self | awk '/^-/ { print $5, $9 }'",
        "rg --sort path -c engineer self",
        "rg --sort path --mmap -c engineer self",
        "tar --sort=name -cf - self | tar -xOf - | cksum",
        "copy=$(mktemp -d -p \"$HOME\"); cp -r --no-preserve=mode self \"$copy\"; diff -r \"$copy/self\" ../out/self; echo same",
        "find self -type f | sort | xargs -d '\\n' du --apparent-size -b",
    ] {
        let [mounted, copied] = ["mnt", "out"].map(|folder| {
            let ran = run(scratch
                .program("bash")
                .args(["-eo", "pipefail", "-c", script])
                .current_dir(scratch.path(folder)));
            assert_eq!(ran.stderr, "", "{script}");
            ran.succeeds().stdout
        });
        assert!(!mounted.is_empty() && mounted == copied, "{script}\n{mounted}\n{copied}");
    }
}

#[test]
fn every_entry_has_its_listed_inode_its_served_size_and_a_read_only_mode() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    for edit in ["Toronto", "Greater Toronto"] {
        scratch.write(ADDRESS, fact(edit, "SECRET"));
        scratch.write("local/access.yaml", format!("grants: {{friends: {{/{edit}: read}}}}"));
        let (mut folders, mut inodes) = (vec![mount.path.clone()], BTreeSet::new());
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
                let stat = fs::metadata(entry.path()).unwrap();
                assert!(entry.ino() == stat.ino() && inodes.insert(stat.ino()));
                assert_eq!(stat.mode() & 0o7777, if stat.is_dir() { 0o555 } else { 0o444 });
                match stat.is_dir() {
                    true => folders.push(entry.path()),
                    false => assert_eq!(stat.len(), fs::read(entry.path()).unwrap().len() as u64),
                }
            }
        }
        assert_eq!(inodes.len(), 8);
    }
}

#[test]
fn a_large_folder_lists_each_name_once_also_while_it_changes() {
    require!(has_fuse(), "FUSE");
    let scratch = Scratch::with_rules(&["big: full"]);
    let name = |index: usize| format!("{index:04}{}.md", "n".repeat(200));
    (0..5000).for_each(|index| scratch.write(&format!("self/big/{}", name(index)), "text\n"));
    let mount = scratch.mount(&[]);
    let assert_each_once = || {
        let listed = mount.list("self/big");
        let unique = BTreeSet::from_iter(&listed);
        assert_eq!(unique.len(), listed.len());
        assert!((0..5000).all(|index| unique.contains(&name(index))));
    };
    assert_each_once();
    let churn = || {
        let passing = format!("self/big/{}", name(5000 + fastrand::usize(..50)));
        if fs::remove_file(scratch.vault.join(&passing)).is_err() {
            scratch.write(&passing, "text\n");
        }
        std::thread::sleep(Duration::from_millis(5));
    };
    while_busy(1, churn, || (0..rounds(6)).for_each(|_| assert_each_once()));

    let mut paused =
        fs::read_dir(mount.path.join("self/big")).unwrap().map(|it| it.unwrap().file_name());
    let mut listed: Vec<_> = paused.by_ref().take(2500).collect();
    (6000..6500).for_each(|index| scratch.write(&format!("self/big/{}", name(index)), "text\n"));
    assert_each_once();
    listed.extend(paused);
    assert_eq!(BTreeSet::from_iter(&listed).len(), listed.len());
    assert_eq!(listed.iter().filter(|it| it.to_str().unwrap() < "5000").count(), 5000);
}

#[test]
fn every_change_fails_as_read_only() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    let (file, new) = (mount.path.join(ROLE), mount.path.join("self/new"));
    let attempts: [io::Result<()>; 12] = [
        fs::write(&file, "x"),
        fs::write(&new, "x"),
        File::options().append(true).open(mount.path.join("access.json")).map(drop),
        fs::remove_file(&file),
        fs::create_dir(&new),
        fs::remove_dir(mount.path.join("self/work")),
        fs::rename(&file, &new),
        fs::hard_link(&file, &new),
        std::os::unix::fs::symlink("x", &new),
        fs::set_permissions(&file, fs::Permissions::from_mode(0o644)),
        File::open(&file).unwrap().set_modified(std::time::UNIX_EPOCH),
        rustix::fs::setxattr(&file, "user.x", b"x", rustix::fs::XattrFlags::empty())
            .map_err(Into::into),
    ];
    assert_eq!(attempts.map(|it| it.unwrap_err().raw_os_error()), [Some(libc::EROFS); 12]);
    let table = mount_table();
    let line = table.lines().find(|line| line.contains(mount.path.to_str().unwrap())).unwrap();
    assert!(line.contains(" ro,nosuid,nodev,noexec"), "{line}");
}

#[test]
fn generated_files_keep_their_inode_and_each_descriptor_its_snapshot() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    let path = mount.path.join("access.json");
    let (before, inode) = (File::open(&path).unwrap(), fs::metadata(&path).unwrap().ino());
    scratch.write("local/access.yaml", "grants: {friends: {~/src: full, ~/src/keys: no}}");
    assert_eq!(json_file(&path)["denied"][0], "~/src/keys");
    assert_eq!(fs::metadata(&path).unwrap().ino(), inode);
    assert!(io::read_to_string(before).unwrap().contains("\"folders\": []"));
    let copy = File::create(scratch.path("copy")).unwrap();
    rustix::fs::sendfile(copy, File::open(&path).unwrap(), None, 4096).unwrap();
    assert_eq!(json_file(scratch.path("copy")), json_file(&path));
}

#[test]
fn the_manifest_has_a_rolling_lease_and_a_token_that_is_keyed_per_mount() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let (mount, other) = (scratch.mount(&[]), scratch.mount_at("other", &["--for", PEDRO]));
    let (now, manifest) = (Timestamp::now(), mount.manifest());
    let lease = now.duration_until(manifest["expires_at"].as_str().unwrap().parse().unwrap());
    assert!(lease >= SignedDuration::from_mins(15) && lease <= SignedDuration::from_mins(31));
    assert_eq!((&manifest["state"], &manifest["live"]), (&"open".into(), &true.into()));
    assert_eq!(manifest["self_tree_hash"].as_str().unwrap().len(), 64);
    assert_ne!(manifest["self_tree_hash"], other.manifest()["self_tree_hash"]);
    scratch.write(ADDRESS, fact("Ottawa", "SECRET"));
    assert_ne!(manifest["self_tree_hash"], mount.manifest()["self_tree_hash"]);
}

#[test]
fn a_text_that_has_left_the_cache_is_made_again() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    // More than the cache holds, and every other one not stored as it is served.
    let body = |number: usize| format!("{number:07}é\n").repeat(6_000);
    let path = |number: usize| format!("self/work/long{number}.md");
    for number in 0..200 {
        let file = format!("---\nrough: short\n---\n{}", body(number));
        let line_end = if number % 2 == 0 { "\n" } else { "\r\n" };
        scratch.write(&path(number), file.replace('\n', line_end));
    }
    let mount = scratch.mount(&[]);
    for number in (0..200).chain(0..200) {
        let served = mount.read(&path(number)).unwrap();
        assert!(served.replace('\r', "") == body(number), "{number}");
    }
}

#[test]
fn a_stat_in_a_mounts_first_second_moves_on_to_the_saved_version() {
    use std::os::unix::fs::MetadataExt;

    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    let path = mount.path.join(ROLE);
    let first = fs::metadata(&path).unwrap().ino();
    scratch.write(ROLE, "Retired\n");
    // As `cp` compares them.
    eventually("`stat` shows the save", || fs::metadata(&path).unwrap().ino() != first);
    let opened = fs::File::open(&path).unwrap().metadata().unwrap().ino();
    assert_eq!(fs::metadata(&path).unwrap().ino(), opened);
}

#[test]
fn an_idle_mount_never_wakes_and_a_worker_that_hangs_meanwhile_is_still_replaced() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    scratch.commit("first");
    let mount = scratch.mount(&[]);
    mount.read(ROLE).unwrap();
    let keeper = scratch.doss(&["mounts", "--json"]).succeeds().json()[0]["pid"].to_string();
    let processes = [keeper, mount.first_worker.as_raw_pid().to_string()];
    let switches = || -> u64 {
        let tasks =
            processes.iter().flat_map(|it| fs::read_dir(format!("/proc/{it}/task")).unwrap());
        let statuses =
            tasks.filter_map(|task| fs::read_to_string(task.ok()?.path().join("status")).ok());
        let counts = |status: String| -> u64 {
            let lines = status.lines().filter(|line| line.contains("ctxt_switches"));
            lines.map(|line| line.split('\t').nth(1).unwrap().parse::<u64>().unwrap()).sum()
        };
        statuses.map(counts).sum()
    };
    eventually("no thread runs for two seconds", || {
        let before = switches();
        std::thread::sleep(Duration::from_secs(2));
        switches() == before
    });
    super::restart::stop(mount.first_worker);
    assert!(mount.read(ROLE).is_some() && mount.log().contains("has not answered"));
}
