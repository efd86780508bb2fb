//! G2: nothing half-written or half-checked-out is served, and a save causes no flicker.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::sync::Mutex;
use std::thread::sleep;
use std::time::Duration;

use rustix::thread::CapabilitySet;

use super::flicker::Flicker;
use super::{ADDRESS, ROLE, RULES, SALARY, Save, vault, while_busy};
use crate::machine::{as_tester, is_root};
use crate::support::mount::has_fuse;
use crate::support::{PEDRO, Scratch, eventually, fact, policy, random, rounds, say_skipped};

#[test]
fn the_first_half_of_a_policy_never_widens_the_view() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    let (whole, prefix) = (policy(&RULES), policy(&RULES[..2]));
    while_busy(
        2,
        || assert_eq!(mount.read(SALARY), None),
        || {
            for trial in 0..rounds(1000) {
                let mut file = File::create(scratch.vault.join("policy.yaml")).unwrap();
                file.write_all(prefix.as_bytes()).unwrap();
                if trial % 10 == 0 {
                    sleep(Duration::from_millis(2));
                }
                file.write_all(&whole.as_bytes()[prefix.len()..]).unwrap();
                drop(file);
                if trial % 50 == 0 {
                    assert!(mount.read(ROLE).is_some(), "trial {trial}");
                }
            }
        },
    );
}

#[test]
fn a_slow_writer_seals_the_view_or_withholds_the_fact_until_it_is_done() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mut file = File::create(scratch.vault.join("policy.yaml")).unwrap();
    file.write_all(policy(&RULES[..2]).as_bytes()).unwrap();
    scratch.doss(&["view", "--for", PEDRO, "--out", "out"]).fails_with("policy.yaml [E_UNSETTLED]");
    file.write_all(b"    work/salary: no\n").unwrap();
    drop(file);
    let mount = scratch.mount(&[]);
    for (path, state) in [("policy.yaml", "sealed"), (ROLE, "open")] {
        let text = scratch.read(path);
        let (start, end) = text.split_at(text.len() - 4);
        let mut file = File::create(scratch.vault.join(path)).unwrap();
        file.write_all(start.as_bytes()).unwrap();
        assert_eq!(mount.read(ROLE), None);
        assert_eq!(mount.manifest()["state"], state);
        assert_eq!(mount.read(ADDRESS).is_some(), state == "open");
        scratch.doss(&["doctor"]).exits(1).says(&format!("{path} [E_UNSETTLED]"));
        let explained = scratch.doss(&["explain", "--for", PEDRO, "--json"]).json();
        let served =
            explained["facts"].as_array().unwrap().iter().filter(|it| it["served"] == true);
        let topics = Vec::from_iter(served.map(|it| it["topic"].as_str().unwrap()));
        assert!(!topics.contains(&"work/role"));
        assert_eq!(topics.contains(&"profile/address"), state == "open");
        file.write_all(end.as_bytes()).unwrap();
        drop(file);
        eventually("it is served again", || {
            mount.read(ROLE).is_some_and(|text| text == "Staff engineer\n")
        });
    }
}

#[test]
fn explain_waits_for_the_rest_of_a_policy() {
    let scratch = vault();
    let mut file = File::create(scratch.vault.join("policy.yaml")).unwrap();
    file.write_all(policy(&RULES[..2]).as_bytes()).unwrap();
    let ran = std::thread::scope(|scope| {
        let explain = scope.spawn(|| scratch.doss(&["explain", "--for", PEDRO, "--json"]));
        sleep(Duration::from_millis(150));
        file.write_all(b"    work/salary: no\n").unwrap();
        drop(file);
        explain.join().unwrap()
    });
    // On a busy machine the save outlasts the wait, and the vault is sealed.
    let report = ran.json();
    let is_served = |topic| {
        let facts = report["facts"].as_array().unwrap();
        facts.iter().find(|it| it["topic"] == topic).unwrap()["served"] == true
    };
    assert_eq!((is_served("work/salary"), is_served("work/role")), (false, ran.code == Some(0)));
}

#[test]
fn an_ordinary_save_causes_no_flicker() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    let flicker = Flicker::default();
    let reader = || {
        let text = flicker.read(|| fs::read_to_string(mount.path.join(ROLE)).ok());
        assert!(text.is_none_or(|text| text.starts_with("Staff")));
        let listed = flicker.read(|| fs::read_dir(mount.path.join("self/work")).ok()?.next()?.ok());
        assert!(listed.is_none_or(|entry| entry.file_name() == "role.md"));
    };
    while_busy(1, reader, || {
        for (index, save) in Save::ALL.iter().cycle().take(rounds(200)).enumerate() {
            let pause = Duration::from_millis(index as u64 % 3);
            flicker.save(|| save.write_pausing(&scratch, ROLE, &format!("Staff {index}\n"), pause));
            sleep(Duration::from_millis(3));
            let commented = format!("{}# {index}\n", policy(&RULES));
            flicker.save(|| save.write_pausing(&scratch, "policy.yaml", &commented, pause));
            sleep(Duration::from_millis(3));
        }
    });
    flicker.assert_none();
}

#[test]
fn saves_are_whole_and_cause_no_flicker_where_no_lease_can_be_had() {
    require!(has_fuse(), "FUSE");
    // Only root can give files away.
    if !is_root() {
        return say_skipped("root");
    }
    as_tester(|| {
        let scratch = vault();
        for path in [ROLE, "policy.yaml"] {
            std::os::unix::fs::chown(scratch.vault.join(path), Some(1234), None).unwrap();
        }
        rustix::thread::remove_capability_from_bounding_set(CapabilitySet::LEASE).unwrap();
        let mount = scratch.mount(&[]);
        let flicker = Flicker::default();
        let reader = || {
            let text = flicker.read(|| fs::read_to_string(mount.path.join(ROLE)).ok());
            assert!(text.is_none_or(|text| text == "Staff engineer\n"));
            assert_eq!(mount.read(SALARY), None);
        };
        let saves = [(ROLE, "engineer\n"), ("policy.yaml", "    work/salary: no\n")];
        while_busy(2, reader, || {
            for (path, end) in saves.iter().cycle().take(rounds(600)) {
                let text = scratch.read(path);
                flicker.save(|| {
                    let mut file = File::create(scratch.vault.join(path)).unwrap();
                    file.write_all(text.strip_suffix(end).unwrap().as_bytes()).unwrap();
                    sleep(Duration::from_millis(1));
                    file.write_all(end.as_bytes()).unwrap();
                });
                sleep(Duration::from_millis(2));
            }
        });
        flicker.assert_none();
    });
}

#[test]
fn a_secret_saved_after_a_revocation_is_never_judged_by_the_old_policy() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    let reader = || {
        assert!(!fs::read_to_string(mount.path.join(ROLE)).unwrap_or_default().contains("SECRET"))
    };
    while_busy(2, reader, || {
        for index in 0..rounds(3000) {
            Save::RenameOver.write(&scratch, "policy.yaml", &policy(&[]));
            Save::RenameOver.write(&scratch, ROLE, "SECRET\n");
            Save::RenameOver.write(&scratch, ROLE, &format!("harmless {index}\n"));
            Save::RenameOver.write(&scratch, "policy.yaml", &policy(&RULES));
            Save::RenameOver.write(&scratch, ROLE, "harmless\n");
            if index % 100 == 0 {
                assert_eq!(mount.read(ROLE).unwrap(), "harmless\n");
            }
        }
    });
}

#[test]
fn a_slow_answer_never_mixes_the_old_policy_with_a_newer_fact() {
    require!(has_fuse(), "FUSE");
    let scratch = Scratch::with_rules(&[]);
    let mount = scratch.mount(&[]);
    for round in 0..rounds(5) {
        // A lookup of `work` has to read them all to learn that it holds nothing.
        let folder = format!("self/work/drafts{round}");
        for index in 0..1000 {
            scratch.write(&format!("{folder}/{index:03}.md"), "---\nstatus: suggested\n---\nx\n");
        }
        scratch.write("policy.yaml", policy(&["work: full"]));
        std::thread::scope(|scope| {
            scope.spawn(|| assert!(!mount.path.join("self/work").exists(), "round {round}"));
            sleep(Duration::from_millis(10));
            scratch.write("policy.yaml", policy(&[]));
            scratch.write(&format!("{folder}/999.md"), "SECRET\n");
        });
        fs::remove_dir_all(scratch.vault.join(folder)).unwrap();
    }
    scratch.write(ROLE, "harmless\n");
    scratch.write("policy.yaml", policy(&["work: full"]));
    assert_eq!(mount.read(ROLE).unwrap(), "harmless\n");
}

#[test]
fn a_rebase_that_undoes_a_revocation_on_disk_does_not_undo_it_in_the_view() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    scratch.write("policy.yaml", policy(&RULES[..2]));
    scratch.commit("grant the salary");
    scratch.git(&["checkout", "-qb", "upstream"]).succeeds();
    scratch.write("notes/a.md", "note\n");
    scratch.commit("note");
    scratch.git(&["checkout", "-q", "main"]).succeeds();
    scratch.write("policy.yaml", policy(&RULES));
    scratch.commit("revoke it");
    let mount = scratch.mount(&[]);
    while_busy(
        1,
        || assert_eq!(mount.read(SALARY), None),
        || {
            scratch
                .git(&["-c", "sequence.editor=sed -i 1ibreak", "rebase", "-qi", "upstream"])
                .succeeds();
            assert!(!scratch.read("policy.yaml").contains("salary"));
            assert_eq!((mount.read(SALARY), mount.read(ROLE)), (None, None));
            scratch
                .doss(&["view", "--for", PEDRO, "--out", "out"])
                .fails_with("middle of a rebase");
            scratch.git(&["rebase", "--abort"]).succeeds();
            scratch.git(&["pull", "-q", "--rebase", ".", "upstream"]).succeeds();
        },
    );
    assert!(mount.read(ROLE).is_some());
}

#[test]
fn a_checkout_that_widens_a_rule_and_redacts_its_fact_never_offers_the_old_text() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    scratch.commit("facts");
    let mount = scratch.mount(&[]);
    let lock = scratch.vault.join(".git/index.lock");
    fs::write(&lock, "").unwrap();
    assert!(mount.read(ROLE).is_some(), "`git status` takes the lock too");
    Save::DeleteAndCreate.write(&scratch, "policy.yaml", &policy(&RULES[..2]));
    assert_eq!(mount.read(SALARY), None);
    scratch.doss(&["view", "--for", PEDRO, "--out", "out"]).fails_with("index.lock");
    Save::DeleteAndCreate.write(&scratch, SALARY, "redacted\n");
    fs::remove_file(lock).unwrap();
    assert_eq!(mount.read(SALARY).unwrap(), "redacted\n");
}

#[test]
fn eight_readers_against_constant_edits_never_hang_or_see_mixed_content() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let version =
        |letter: u8| char::from(letter).to_string().repeat(3000 + 500 * usize::from(letter - b'a'));
    scratch.write(ROLE, fact("r", &version(b'a')));
    let mount = scratch.mount(&[]);
    let (seen, flicker) = (Mutex::new(BTreeSet::new()), Flicker::default());
    let reader = || {
        let Some(mut file) = flicker.read(|| File::open(mount.path.join(ROLE)).ok()) else {
            return;
        };
        let mut text = vec![0; 100];
        let read = file.read_exact(&mut text).and_then(|()| file.read_to_end(&mut text));
        if read.is_ok() {
            assert!(text == (version(text[0]) + "\n").as_bytes());
            seen.lock().unwrap().insert(text[0]);
        }
    };
    let mut random = random();
    while_busy(8, reader, || {
        // Each read traces a new text, which is slow in a debug build. So the edits go on, with no
        // pause, until enough reads have got through them.
        let is_wanted = |round: &usize| *round < rounds(1500) || !flicker.has_enough_hits();
        for _ in (0..20 * rounds(1500)).take_while(is_wanted) {
            let text = fact("r", &version(random.u8(b'a'..=b'z')));
            flicker.save(|| Save::ALL[random.usize(..4)].write(&scratch, ROLE, &text));
            sleep(Duration::from_micros(random.u64(..1000)));
        }
    });
    flicker.assert_none();
    assert!(seen.into_inner().unwrap().len() > 10, "the readers kept an old version");
}
