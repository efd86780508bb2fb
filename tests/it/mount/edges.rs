//! Git's in-between states, the kernel's caches, and slow or failing work beside a read.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::Duration;

use rustix::fs::{CWD, Dir, RenameFlags};
use rustix::process::{Resource, Rlimit, prlimit};

use super::{ADDRESS, ROLE, RULES, SALARY, Save, vault, while_busy};
use crate::machine::{as_tester, is_root};
use crate::support::mount::has_fuse;
use crate::support::{PEDRO, Scratch, eventually, policy, rounds, run, say_skipped};

#[test]
fn a_pull_that_stashes_a_revocation_does_not_undo_it() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    scratch.write("policy.yaml", policy(&RULES[..2]));
    scratch.commit("grant the salary");
    scratch.git(&["checkout", "-qb", "upstream"]).succeeds();
    scratch.write("notes/a.md", "note\n");
    scratch.commit("note");
    scratch.git(&["checkout", "-q", "main"]).succeeds();
    scratch.write("policy.yaml", policy(&RULES));
    let mount = scratch.mount(&[]);
    // This hook runs while the edit is stashed.
    let (mounted, seen) = (mount.path.join(SALARY), scratch.path("seen"));
    let hook = format!("#!/bin/sh\ncat policy.yaml {mounted:?} > {seen:?}; true\n");
    scratch.write(".git/hooks/post-merge", hook);
    fs::set_permissions(
        scratch.vault.join(".git/hooks/post-merge"),
        fs::Permissions::from_mode(0o755),
    )
    .unwrap();
    scratch.git(&["pull", "-q", "--no-rebase", "--autostash", ".", "upstream"]).succeeds();
    assert_eq!(fs::read_to_string(seen).unwrap(), policy(&RULES[..2]));
    assert_eq!((mount.read(SALARY), mount.read(ROLE).is_some()), (None, true));
}

#[test]
fn aborting_a_merge_that_stashed_a_revocation_does_not_undo_it() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    scratch.write("policy.yaml", policy(&RULES[..2]));
    scratch.commit("grant the salary");
    for branch in ["-qbupstream", "main"] {
        scratch.git(&["checkout", branch]).succeeds();
        scratch.write("notes/a.md", branch);
        scratch.commit("conflict");
    }
    scratch.write("policy.yaml", policy(&RULES));
    let mount = scratch.mount(&[]);
    for _ in 0..5 {
        std::thread::scope(|scope| {
            let git = scope.spawn(|| {
                scratch.git(&["merge", "--autostash", "upstream"]).exits(1);
                scratch.git(&["merge", "--abort"]).succeeds();
            });
            while !git.is_finished() {
                assert_eq!(mount.read(SALARY), None);
            }
        });
        crate::support::eventually("it reopens", || mount.read(ROLE).is_some());
    }
}

#[test]
fn an_operation_in_a_repository_around_the_vault_seals_it() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let _ = fs::remove_dir_all(scratch.vault.join(".git"));
    run(scratch.program("git").arg("init").arg(&scratch.home)).succeeds();
    let (mount, git) = (scratch.mount(&[]), scratch.home.join(".git"));
    for marker in ["rebase-merge", "MERGE_AUTOSTASH", "BISECT_LOG", "index.lock"] {
        assert!(mount.read(ROLE).is_some(), "before {marker}");
        fs::write(git.join(marker), "").unwrap();
        scratch.write("policy.yaml", policy(&RULES[..2]));
        assert_eq!(mount.read(SALARY), None, "{marker}");
        scratch.write("policy.yaml", policy(&RULES));
        fs::remove_file(git.join(marker)).unwrap();
    }
}

#[test]
fn every_command_names_the_same_cause_of_a_seal_and_check_only_warns() {
    let scratch = vault();
    scratch.commit("facts");
    assert!(!scratch.doss(&["check"]).succeeds().stdout.contains("W_SEALED"));
    scratch.write(".git/index.lock", "");
    scratch.write(ROLE, "Edited\n");
    for args in
        [&["view", "--for", PEDRO, "--out", "out"][..], &["doctor"], &["explain", "--for", PEDRO]]
    {
        scratch.doss(args).exits(1).says(".git/index.lock [E_UNSETTLED]");
    }
    scratch.doss(&["diff"]).succeeds().says(".git/index.lock [E_UNSETTLED]");
    for args in [&["check"][..], &["check", "--changed"]] {
        scratch.doss(args).succeeds().says(".git/index.lock [W_SEALED]");
    }
}

#[test]
fn a_check_of_changed_files_finds_a_new_twin() {
    let scratch = vault();
    scratch.commit("facts");
    scratch.write("self/Work/other.md", "text\n");
    scratch.doss(&["check", "--changed"]).succeeds();
    scratch.write("self/Work/ROLE.md", "text\n");
    scratch.doss(&["check", "--changed"]).exits(1).says("self/Work/ROLE.md [E_CASE]");
}

#[test]
fn without_a_lease_a_policy_that_keeps_changing_is_not_obeyed_at_the_start() {
    // Only root can give files away.
    if !is_root() {
        return say_skipped("root");
    }
    as_tester(|| {
        let scratch = vault();
        let path = scratch.vault.join("policy.yaml");
        std::os::unix::fs::chown(&path, Some(1234), None).unwrap();
        rustix::thread::remove_capability_from_bounding_set(rustix::thread::CapabilitySet::LEASE)
            .unwrap();
        let mut file = File::create(path).unwrap();
        file.write_all(policy(&RULES[..2]).as_bytes()).unwrap();
        // As if its last write were still to come, so that a slow machine cannot age it.
        file.set_modified(std::time::SystemTime::now() + Duration::from_secs(1)).unwrap();
        let mut view = scratch.command(&["view", "--for", PEDRO, "--out", "out"]).spawn().unwrap();
        std::thread::sleep(Duration::from_millis(300));
        file.write_all(b"    work/salary: no\n").unwrap();
        drop(file);
        assert!(view.wait().unwrap().success());
        assert!(
            scratch.path("out").join(ROLE).exists() && !scratch.path("out").join(SALARY).exists()
        );
    });
}

#[test]
fn a_mount_sleeps_again_after_its_facts_were_away_for_a_moment() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    fs::rename(scratch.vault.join("self"), scratch.path("aside")).unwrap();
    std::thread::sleep(Duration::from_millis(50));
    fs::rename(scratch.path("aside"), scratch.vault.join("self")).unwrap();
    assert!(mount.read(ROLE).is_some());
    let system_calls =
        || fs::read_to_string(format!("/proc/{}/io", mount.first_worker.as_raw_pid())).unwrap();
    eventually("it makes no system call", || {
        let before = system_calls();
        std::thread::sleep(Duration::from_millis(400));
        before == system_calls()
    });
}

#[test]
fn a_rewind_of_an_open_folder_obeys_a_save() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    assert_eq!(mount.list("self/work"), ["role.md"]);
    let mut folder = Dir::new(File::open(mount.path.join("self/work")).unwrap()).unwrap();
    for trial in 0..rounds(100) {
        let is_granted = trial % 2 == 0;
        scratch.write("policy.yaml", policy(&RULES[..if is_granted { 2 } else { 3 }]));
        for _ in 0..2 {
            folder.rewind();
            let found =
                folder.by_ref().filter(|it| it.as_ref().unwrap().file_name() == c"salary.md");
            assert_eq!(found.count() == 1, is_granted, "trial {trial}");
        }
    }
}

#[test]
fn stat_and_open_agree_straight_after_a_save_to_a_fact_that_is_being_edited() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    let (path, mut agreed) = (mount.path.join(ROLE), 0);
    for trial in 0..100 {
        Save::RenameOver.write(&scratch, ROLE, &format!("Version {trial}\n"));
        let named = fs::metadata(&path).unwrap().ino();
        agreed += usize::from(named == File::open(&path).unwrap().metadata().unwrap().ino());
    }
    // Only a save after a pause of a second can be missed, as on a stalled machine.
    assert!(agreed >= 95, "{agreed}");
}

#[test]
fn a_reader_gets_the_fact_or_nothing_while_it_is_revoked_and_granted_in_turn() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    let reader = || match fs::read_to_string(mount.path.join(ROLE)) {
        Ok(text) => assert_eq!(text, "Staff engineer\n"),
        Err(error) => assert_eq!(error.kind(), ErrorKind::NotFound),
    };
    while_busy(2, reader, || {
        for _ in 0..rounds(200) {
            Save::RenameOver.write(&scratch, "policy.yaml", &policy(&[]));
            assert_eq!(mount.read(ROLE), None);
            Save::RenameOver.write(&scratch, "policy.yaml", &policy(&RULES));
            assert!(mount.read(ROLE).is_some());
        }
    });
}

#[test]
fn a_fact_that_was_just_missed_is_found_through_the_name_that_an_open_file_pins() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    for _ in 0..rounds(50) {
        let _pinning = File::open(mount.path.join(ROLE)).unwrap();
        Save::RenameOver.write(&scratch, "policy.yaml", &policy(&[]));
        assert_eq!(mount.read(ROLE), None);
        Save::RenameOver.write(&scratch, "policy.yaml", &policy(&RULES));
        assert!(mount.read(ROLE).is_some());
    }
}

#[test]
fn a_recorded_fact_is_read_while_a_first_read_waits_for_the_journal() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    assert!(mount.read(ROLE).is_some());
    let journal = File::open(scratch.vault.join("local/journal/reads.log")).unwrap();
    journal.lock().unwrap();
    std::thread::scope(|scope| {
        let first = scope.spawn(|| fs::read(mount.path.join(ADDRESS)));
        let mut meanwhile = 0;
        std::thread::sleep(Duration::from_millis(50));
        while !first.is_finished() {
            meanwhile += usize::from(mount.read(ROLE).is_some());
        }
        assert!(first.join().unwrap().is_err() && meanwhile > 5, "{meanwhile}");
    });
    drop(journal);
    assert!(mount.read(ADDRESS).is_some());
}

#[test]
fn a_folder_made_while_descriptors_ran_out_is_served_afterwards() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    let before =
        prlimit(Some(mount.first_worker), Resource::Nofile, Rlimit { current: Some(4), maximum })
            .unwrap();
    scratch.write("self/work/new/team.md", "Storage\n");
    assert_eq!(mount.read("self/work/new/team.md"), None);
    prlimit(Some(mount.first_worker), Resource::Nofile, before).unwrap();
    eventually("it is served", || mount.read("self/work/new/team.md").is_some());
}

#[test]
fn a_fact_that_is_exchanged_with_another_file_in_either_order_is_served() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    let (fact, other) = (scratch.vault.join(ROLE), scratch.path("other"));
    for (index, (a, b)) in [(&fact, &other), (&other, &fact)].into_iter().enumerate() {
        fs::write(&other, format!("Version {index}\n")).unwrap();
        rustix::fs::renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE).unwrap();
        assert_eq!(mount.read(ROLE), Some(format!("Version {index}\n")));
    }
}

#[test]
fn a_large_vault_is_served_first_and_counted_in_the_log() {
    require!(has_fuse(), "FUSE");
    let scratch = Scratch::with_rules(&RULES);
    scratch.write("self/work/0.md", "text\n");
    for index in 1..5200 {
        let link = scratch.vault.join(format!("self/work/{index}.md"));
        fs::hard_link(scratch.vault.join("self/work/0.md"), link).unwrap();
    }
    scratch.write("self/work/z/draft.md", "---\nstaus: suggested\n---\nSECRET\n");
    let mount = scratch.mount(&[]);
    assert!(mount.started.stdout.starts_with("serving a large vault"), "{}", mount.started.stdout);
    assert_eq!(mount.read("self/work/5199.md").unwrap(), "text\n");
    eventually("the log has the report", || mount.log().contains("draft.md:2 [E_FIELD]"));
    assert!(mount.log().contains("serving 5200 fact(s) (1 withheld)"));
}

#[test]
fn a_helper_that_is_denied_the_mount_gets_a_hint_and_doctor_knows() {
    require!(has_fuse() && super::has_namespaces(), "FUSE and user namespaces");
    let script = r#"mkdir bin
        printf '#!/bin/sh\necho "fusermount3: mount failed: Permission denied" >&2; exit 1' > bin/fusermount3
        chmod +x bin/fusermount3; export PATH="$PWD/bin:$PATH"
        unshare --map-user 1000 "$0" doctor | grep 'mount: *unavailable.*AppArmor'
        unshare --map-user 1000 "$0" mount --for kordi:pedro mnt"#;
    super::in_namespace(&vault(), script).fails_with("AppArmor").says("unavailable");
}
