//! `doss mount --all`.

use std::fs::File;
use std::os::unix::fs::MetadataExt;

use rustix::fs::{Mode, OFlags};

use super::{ROLE, vault};
use crate::support::eventually;
use crate::support::mount::has_fuse;

fn policy(friends: &str) -> String {
    format!(
        "groups: {{friends: [{friends}], family: [\"matrix:@a:x%y\"]}}\ncan-see: {{friends: {{work/role: rough}}, family: {{work: full}}}}"
    )
}

#[test]
fn each_member_has_a_folder_with_their_own_view_and_their_own_records() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    scratch.write("policy.yaml", policy("kordi:pedro"));
    let mount = scratch.mount_at("mnt", &["--all"]);
    assert!(mount.started.stdout.contains("to 2 person(s)"));
    assert_eq!(mount.list("matrix"), ["@a%3Ax%25y"]);
    assert_eq!(mount.read(&format!("kordi/pedro/{ROLE}")).unwrap(), "engineer\n");
    assert_eq!(mount.read(&format!("matrix/@a%3Ax%25y/{ROLE}")).unwrap(), "Staff engineer\n");
    for absent in [
        "kordi/mei",
        "matrix/@a:x%y",
        "matrix:@a/x%25y",
        "slack",
        "kordi/pedro/self/work/salary.md",
    ] {
        assert!(!mount.path.join(absent).exists(), "{absent}");
    }
    scratch
        .doss(&["log", "--who", "matrix:@a:x%y"])
        .says("full  work/role")
        .says("1 disclosure(s)");
    scratch.write(ROLE, "---\nrough: manager\n---\nDirector\n");
    assert_eq!(mount.read(&format!("kordi/pedro/{ROLE}")).unwrap(), "manager\n");
    eventually("stat follows", || {
        mount.path.join("matrix/@a%3Ax%25y").join(ROLE).metadata().unwrap().len() == 9
    });
    scratch.write("policy.yaml", "groups: [");
    assert!(mount.read("kordi/pedro/manifest.json").unwrap().contains("sealed"));
}

#[test]
fn a_held_folder_works_again_when_its_requester_is_added_back() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    scratch.write("policy.yaml", policy("kordi:pedro"));
    let mount = scratch.mount_at("mnt", &["--all"]);
    let held = File::open(mount.path.join("kordi/pedro")).unwrap();
    let opens = || {
        [ROLE, "access.json", "."]
            .map(|path| rustix::fs::openat(&held, path, OFlags::CLOEXEC, Mode::empty()).is_ok())
    };
    for _ in 0..3 {
        assert_eq!(opens(), [true; 3]);
        scratch.write("policy.yaml", policy(""));
        assert_eq!(opens(), [false; 3]);
        assert_eq!(mount.list(""), ["matrix"]);
        eventually("its name is gone", || !mount.path.join("kordi/pedro").exists());
        scratch.write("policy.yaml", policy("kordi:pedro"));
    }
    assert_eq!(opens(), [true; 3]);
    assert_eq!(
        held.metadata().unwrap().ino(),
        mount.path.join("kordi/pedro").metadata().unwrap().ino()
    );
}

#[test]
fn a_requesters_inode_numbers_do_not_depend_on_the_others() {
    require!(has_fuse(), "FUSE");
    let inodes = ["kordi:pedro", "kordi:a, kordi:pedro, kordi:z"].map(|friends| {
        let scratch = vault();
        scratch.write("policy.yaml", policy(friends));
        let mount = scratch.mount_at("mnt", &["--all"]);
        mount.read(&format!("kordi/a/{ROLE}"));
        ["", "..", "manifest.json", "self/work", ROLE]
            .map(|path| mount.path.join("kordi/pedro").join(path).metadata().unwrap().ino())
    });
    assert_eq!(inodes[0], inodes[1]);
}

#[test]
fn allow_other_warns_only_where_any_user_could_reach_the_mount() {
    require!(has_fuse() && super::has_namespaces(), "FUSE and user namespaces");
    let script = "\"$0\" mount --all --allow-other mnt; \"$0\" unmount mnt";
    for (mode, warns) in [("700", false), ("711", true)] {
        let ran = super::in_namespace(&vault(), &format!("chmod {mode} .; {script}")).succeeds();
        assert_eq!(ran.stderr.contains("any local user"), warns);
    }
}
