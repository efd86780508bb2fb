//! G8: a sync loses nothing that the owner saved, and names what it skips.

use std::fs;
#[cfg(target_os = "linux")]
use std::{fs::File, io::Write};

use super::*;
#[cfg(target_os = "linux")]
use crate::support::{files_in, rounds};

#[cfg(target_os = "linux")]
fn append_to(device: &Scratch, path: &str) -> File {
    File::options().append(true).open(device.vault.join(path)).unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn a_program_that_has_a_fact_open_goes_on_writing_in_a_named_copy() {
    for deleted in [false, true] {
        let Pair { laptop, server, .. } = &Pair::new();
        let mut writer = append_to(server, ROLE);
        writer.write_all(b"before\n").unwrap();
        match deleted {
            true => fs::remove_file(laptop.vault.join(ROLE)).unwrap(),
            false => laptop.write(ROLE, "Manager\n"),
        }
        sync(laptop).succeeds();
        let synced = sync(server).succeeds().says("role.md (conflicted copy 1)");
        assert!(!synced.stdout.contains("up to date"), "{synced:?}");
        writer.write_all(b"after\n").unwrap();
        assert!(server.read("self/work/role.md (conflicted copy 1)").ends_with("before\nafter\n"));
        assert_eq!(served_text(server), if deleted { "Toronto\n" } else { "Toronto\nManager\n" });
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_fact_is_withheld_when_its_redaction_ends_in_a_copy() {
    let Pair { laptop, server, .. } = &Pair::new();
    laptop.write(ROLE, "SECRET Manager\n");
    sync(laptop).succeeds();
    let mut writer = File::create(server.vault.join(ROLE)).unwrap();
    writer.write_all(b"Ask ").unwrap();
    sync(server).succeeds().says("W_HELD");
    writer.write_all(b"me\n").unwrap();
    assert_eq!(server.read("self/work/role.md (conflicted copy 1)"), "Ask me\n");
    assert_eq!(served_text(server), "Toronto\n");
}

#[test]
#[cfg(target_os = "linux")]
fn no_quick_append_or_save_by_rename_is_lost_to_a_sync() {
    let Pair { laptop, server, .. } = &Pair::new();
    let (log, saved) = ("notes/log.md", "notes/saved.md");
    [log, saved].iter().for_each(|path| laptop.write(path, "start\n"));
    sync(laptop).succeeds();
    sync(server).succeeds();
    let mut lines = 0;
    std::thread::scope(|scope| {
        let syncs = scope.spawn(|| {
            for round in 0..rounds(3) {
                sync(laptop);
                [log, saved].iter().for_each(|path| laptop.write(path, format!("round {round}\n")));
                sync(laptop);
                sync(server);
            }
        });
        while !syncs.is_finished() {
            lines += 1;
            append_to(server, log).write_all(format!("line {lines}\n").as_bytes()).unwrap();
            server.write("notes/saved.tmp", format!("{}save {lines}\n", server.read(saved)));
            fs::rename(server.vault.join("notes/saved.tmp"), server.vault.join(saved)).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    });
    let notes = String::from_iter(files_in(&server.vault.join("notes")).into_values());
    let kept = std::collections::HashSet::<_>::from_iter(notes.lines());
    assert!(notes.contains("round"), "no edit came in");
    for number in 1..=lines {
        for line in [format!("line {number}"), format!("save {number}")] {
            assert!(kept.contains(&*line), "{line} of {lines} is lost");
        }
    }
}

#[test]
fn what_git_does_not_report_is_named_and_not_called_up_to_date() {
    let hides: [fn(&Scratch); 4] = [
        |device| {
            fs::create_dir_all(device.home.join(".config/git")).unwrap();
            fs::write(device.home.join(".config/git/ignore"), "build/\n").unwrap();
        },
        |device| device.write("self/build/.gitignore", "*\n"),
        |device| _ = git(device, &["init", "-q", "self/build"]),
        |device| {
            sync(device).succeeds();
            git(device, &["update-index", "--assume-unchanged", "self/build/plan.md"]);
            device.write("self/build/plan.md", "A later plan\n");
        },
    ];
    for hide in hides {
        let Pair { laptop, .. } = &Pair::new();
        laptop.write("self/build/plan.md", "A plan\n");
        hide(laptop);
        let synced = sync(laptop).succeeds().says("not synced: self/build/plan.md");
        assert!(!synced.stdout.contains("up to date"), "{synced:?}");
    }
}

#[test]
fn an_emptied_policy_is_not_taken_for_the_owners_wish() {
    let pair = Pair::new();
    for empty in ["", "\r\n", "\u{feff}"] {
        pair.laptop.write("policy.yaml", empty);
        sync(&pair.laptop).exits(1).says("policy.yaml [E_EMPTY]");
        assert_eq!(pair.pushed("policy.yaml").unwrap(), policy(&RULES));
    }
    pair.laptop.write("policy.yaml", "# Nobody gets anything.\n");
    sync(&pair.laptop).succeeds();
    assert!(pair.pushed("policy.yaml").unwrap().starts_with("# Nobody"));
}

#[test]
fn a_placeholder_of_icloud_is_not_taken_for_a_deletion() {
    let pair = Pair::new();
    let Pair { laptop, .. } = &pair;
    fs::remove_file(laptop.vault.join(ROLE)).unwrap();
    laptop.write("self/work/.role.md.icloud", "bplist00");
    fs::remove_dir_all(laptop.vault.join("self/profile")).unwrap();
    laptop.write("self/.profile.icloud", "bplist00");
    let synced = sync(laptop).succeeds().says("role.md is a placeholder").says("address.md is a");
    assert!(!synced.stdout.contains("up to date"), "{synced:?}");
    assert!(pair.pushed(ROLE).is_some() && pair.pushed(ADDRESS).is_some());
    fs::remove_file(laptop.vault.join("self/work/.role.md.icloud")).unwrap();
    sync(laptop).succeeds();
    assert_eq!(pair.pushed(ROLE), None);
}

#[test]
fn reverting_an_edit_leaves_the_ledger_alone() {
    let Pair { laptop, .. } = &Pair::new();
    record(laptop, "stays");
    laptop.write("policy.yaml", policy(&REVOKED));
    laptop.write("self/work/desk.md", "Third floor\n");
    fs::remove_file(laptop.vault.join(ADDRESS)).unwrap();
    sync(laptop).succeeds();
    let body = git(laptop, &["log", "-1", "--format=%b"]);
    let listed = body.split("\n\n").next().unwrap();
    assert_eq!(listed, "Changed policy.yaml\nDeleted profile/address\nChanged work/desk");
    git(laptop, &["revert", "--no-edit", "HEAD"]);
    assert_eq!((laptop.read("policy.yaml"), laptop.ledger().len()), (policy(&RULES), 1));
}

#[test]
fn a_file_and_a_folder_of_one_name_both_survive() {
    let (file, inside) = ("self/work/x.md", "self/work/x.md/y.md");
    for (theirs, ours) in [(file, inside), (inside, file)] {
        let pair = Pair::new();
        pair.laptop.write(theirs, "theirs\n");
        pair.server.write(ours, "ours\n");
        sync(&pair.laptop).succeeds();
        sync(&pair.server).succeeds().says("x.md (conflicted copy 1)");
        assert_eq!(pair.server.read(&ours.replace("x.md", "x.md (conflicted copy 1)")), "ours\n");
        assert_eq!([pair.server.read(theirs), pair.pushed(theirs).unwrap()], ["theirs\n"; 2]);
    }
}
