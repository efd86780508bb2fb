//! G1: once a save has finished, every later open, listing and lookup obeys it.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, symlink};

use super::{ADDRESS, ROLE, RULES, SALARY, Save, vault, while_busy};
use crate::support::mount::has_fuse;
use crate::support::{PEDRO, Scratch, eventually, fact, has_program, policy, random, rounds, run};

#[test]
fn a_revoked_fact_is_gone_on_the_next_open_and_a_granted_one_is_there() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    let mut random = random();
    let (granted, revoked, lowered) =
        (policy(&RULES), policy(&["profile: rough"]), policy(&["work: rough"]));
    let (active, suggested) = (scratch.read(ROLE), "---\nstatus: suggested\n---\nStaff engineer\n");
    let reader = || drop(fs::read(mount.path.join(ROLE)));
    while_busy(1, reader, || {
        for trial in 0..rounds(10_000) {
            let save = Save::ALL[random.usize(..4)];
            let (path, narrow, wide, left) = match random.usize(..3) {
                0 => ("policy.yaml", &*revoked, &granted, None),
                1 => ("policy.yaml", &*lowered, &granted, Some("engineer\n")),
                _ => (ROLE, suggested, &active, None),
            };
            save.write(&scratch, path, narrow);
            assert_eq!(mount.read(ROLE).as_deref(), left, "trial {trial}: {save:?} of {path}");
            save.write(&scratch, path, wide);
            assert_eq!(
                mount.read(ROLE).as_deref(),
                Some("Staff engineer\n"),
                "trial {trial}: {save:?} of {path}"
            );
        }
    });
}

#[test]
fn the_next_listing_obeys_a_save_however_warm_the_kernels_cache() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    while_busy(
        1,
        || drop(mount.list("self/work")),
        || {
            for trial in 0..rounds(300) {
                let is_granted = trial % 2 == 0;
                scratch.write("policy.yaml", policy(&RULES[..if is_granted { 2 } else { 3 }]));
                for _ in 0..trial % 7 + 1 {
                    assert_eq!(
                        mount.list("self/work").contains(&"salary.md".into()),
                        is_granted,
                        "trial {trial}"
                    );
                }
            }
        },
    );
}

#[test]
fn sed_and_git_revoke_at_once() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    scratch.commit("grant");
    scratch.git(&["checkout", "-qb", "narrow"]).succeeds();
    scratch.write("policy.yaml", policy(&["profile: rough"]));
    scratch.commit("revoke");
    scratch.git(&["checkout", "-q", "main"]).succeeds();
    let mount = scratch.mount(&[]);
    for revoke in [
        "sed -i 's/work: full/work: no/' policy.yaml",
        "git checkout -q narrow",
        "git pull -q --ff-only . narrow",
    ] {
        run(scratch.program("git").current_dir(&scratch.vault).args(["checkout", "-qf", "main"]))
            .succeeds();
        assert!(mount.read(ROLE).is_some(), "before {revoke}");
        run(scratch.program("sh").current_dir(&scratch.vault).args(["-c", revoke])).succeeds();
        assert_eq!(mount.read(ROLE), None, "{revoke}");
        assert_eq!(mount.list("self"), ["profile"], "{revoke}");
    }
}

#[test]
fn an_open_descriptor_keeps_its_version_through_edits_and_fails_once_it_may_not_be_read() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    let endings: [&dyn Fn(); 4] = [
        &|| scratch.write("policy.yaml", policy(&["profile: rough"])),
        &|| scratch.write("policy.yaml", policy(&["work: rough"])),
        &|| scratch.write("policy.yaml", "not: [a policy"),
        &|| fs::remove_file(scratch.vault.join(ROLE)).unwrap(),
    ];
    for (ending, edited) in endings.iter().flat_map(|ending| [(ending, false), (ending, true)]) {
        scratch.write("policy.yaml", policy(&RULES));
        scratch.write(ROLE, fact("r", "old version"));
        let file = File::open(mount.path.join(ROLE)).unwrap();
        let mut start = [0; 4];
        (&file).read_exact(&mut start).unwrap();
        for save in Save::ALL.into_iter().filter(|_| edited) {
            save.write(&scratch, ROLE, &fact("r", "new and longer text"));
            assert_eq!(mount.read(ROLE).unwrap(), "new and longer text\n");
        }
        assert_eq!(io::read_to_string(&file).unwrap(), "version\n");
        ending();
        eventually("the descriptor fails", || file.read_at(&mut start, 0).is_err());
    }
}

#[test]
fn a_mapping_of_a_revoked_fact_faults() {
    require!(has_fuse() && has_program("python3"), "FUSE and python3");
    let scratch = vault();
    let _mount = scratch.mount(&[]);
    let script = "import mmap, os, sys, time
with open(sys.argv[1]) as file: text = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
print(text[:5].decode(), flush=True)
os.remove(sys.argv[2])
for _ in range(2000): text[0]; time.sleep(0.01)";
    let mut python = scratch.program("python3");
    python.args(["-c", script]).arg(scratch.path("mnt").join(ROLE)).arg(scratch.vault.join(ROLE));
    let ran = run(&mut python);
    assert_eq!((&*ran.stdout, ran.code), ("Staff\n", None), "{ran:?}");
}

#[test]
fn stat_of_known_names_follows_without_anyone_opening_them() {
    require!(has_fuse(), "FUSE");
    let scratch = Scratch::with_rules(&["a: full"]);
    let paths: Vec<_> =
        (0..1000).map(|index| format!("self/a/{}/{index}.md", index % 10)).collect();
    paths.iter().for_each(|path| scratch.write(path, fact("r", "body")));
    let mount = scratch.mount(&[]);
    let all_have_size = |size| {
        paths.iter().all(|path| fs::metadata(mount.path.join(path)).ok().map(|it| it.len()) == size)
    };
    assert!(all_have_size(Some(5)));
    scratch.write("policy.yaml", policy(&["a: rough"]));
    eventually("sizes are the rough ones", || all_have_size(Some(2)));
    scratch.write("policy.yaml", policy(&[]));
    eventually("all are gone", || all_have_size(None) && !mount.path.join("self/a").exists());
}

#[test]
fn a_change_that_the_event_queue_had_no_room_for_is_obeyed() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    assert_eq!(mount.list("self/work"), ["role.md"]);
    let room: usize = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events")
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    // Two files, because the kernel joins equal events. Appends do not wait for the disk.
    let create = |name| File::create(scratch.vault.join("self/work").join(name)).unwrap();
    let mut debris = ["a.tmp", "b.tmp"].map(create);
    mount.while_stopped(|| {
        (0..room * 2).for_each(|index| debris[index % 2].write_all(b"x").unwrap());
        scratch.write(ROLE, "---\nstatus: suggested\n---\nSECRET\n");
        scratch.write("self/work/new/team.md", "Storage\n");
    });
    assert_eq!(mount.list("self/work"), ["new"]);
    scratch.write("self/work/new/desk.md", "Window\n");
    assert_eq!(mount.list("self/work/new").len(), 2);
}

#[test]
fn new_folders_and_moved_trees_are_served_and_watched_at_once() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    for index in 0..rounds(200) {
        let path = format!("self/work/{index}/a/b/c.md");
        scratch.write(&path, "first\n");
        assert_eq!(mount.read(&path).unwrap(), "first\n");
    }
    let (inside, outside) = (scratch.vault.join("self/work/0"), scratch.path("outside"));
    fs::rename(&inside, &outside).unwrap();
    assert_eq!(mount.read("self/work/0/a/b/c.md"), None);
    fs::write(outside.join("a/d.md"), "made outside\n").unwrap();
    assert!(!mount.list("self/work").contains(&"0".into()));
    fs::rename(&outside, scratch.vault.join("self/work/back")).unwrap();
    assert_eq!(mount.read("self/work/back/a/d.md").unwrap(), "made outside\n");
    scratch.write("self/work/back/a/b/e.md", "made inside\n");
    assert_eq!(mount.list("self/work/back/a/b").len(), 2);
    fs::rename(scratch.vault.join("self/work/back"), scratch.vault.join("self/hidden")).unwrap();
    assert_eq!(mount.read("self/work/back/a/d.md"), None);
}

#[test]
fn a_replaced_self_or_root_is_followed() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    for (index, replaced) in
        [scratch.vault.join("self"), scratch.vault.clone(), scratch.home.clone()].iter().enumerate()
    {
        assert!(mount.read(ROLE).is_some());
        let aside = scratch.path(&format!("aside{index}"));
        fs::rename(replaced, &aside).unwrap();
        scratch.write(ADDRESS, fact(&format!("city {index}"), "SECRET"));
        scratch.write("policy.yaml", policy(&RULES));
        assert_eq!(mount.read(ROLE), None);
        assert_eq!(mount.read(ADDRESS).unwrap(), format!("city {index}\n"));
        scratch.write(ROLE, "again\n");
        // The record of the mount is kept in the home.
        let _ = fs::rename(aside.join(".local"), scratch.home.join(".local"));
    }
}

#[test]
fn a_root_symlink_that_is_pointed_elsewhere_is_followed() {
    require!(has_fuse(), "FUSE");
    let (scratch, other) = (vault(), Scratch::with_rules(&[]));
    symlink(&scratch.vault, scratch.path("link")).unwrap();
    let mount = scratch.mount_at("mnt", &["--for", PEDRO, "--vault", "link"]);
    assert!(mount.read(ROLE).is_some());
    symlink(&other.vault, scratch.path("next")).unwrap();
    fs::rename(scratch.path("next"), scratch.path("link")).unwrap();
    assert_eq!(mount.read(ROLE), None);
}

#[test]
fn an_edit_through_an_outside_hard_link_is_caught_at_open() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    for (name, path) in [("role", ROLE), ("policy", "policy.yaml")] {
        fs::hard_link(scratch.vault.join(path), scratch.path(name)).unwrap();
    }
    let mount = scratch.mount(&[]);
    assert!(mount.read(ROLE).is_some() && mount.read(ADDRESS).is_some());
    fs::write(scratch.path("role"), "---\nstatus: suggested\n---\nSECRET\n").unwrap();
    assert_eq!(mount.read(ROLE), None);
    fs::write(scratch.path("policy"), policy(&[])).unwrap();
    assert_eq!(mount.read(ADDRESS), None);
}

#[test]
fn a_fact_or_folder_that_becomes_a_symlink_is_not_followed() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    scratch.write("notes/address.md", fact("SECRET", "SECRET"));
    let mount = scratch.mount(&[]);
    assert!(mount.read(ROLE).is_some() && mount.read(ADDRESS).is_some());
    fs::remove_file(scratch.vault.join(ROLE)).unwrap();
    symlink(scratch.vault.join(SALARY), scratch.vault.join(ROLE)).unwrap();
    fs::remove_dir_all(scratch.vault.join("self/profile")).unwrap();
    symlink("../notes", scratch.vault.join("self/profile")).unwrap();
    assert_eq!((mount.read(ROLE), mount.read(ADDRESS)), (None, None));
}
