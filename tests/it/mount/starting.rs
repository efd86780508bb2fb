//! What `doss mount` says, and what it refuses.

use std::fs;
use std::os::unix::fs::symlink;

use super::{ADDRESS, ROLE, has_namespaces, in_namespace, vault};
use crate::machine::is_root;
use crate::support::mount::{has_fuse, is_mounted};
use crate::support::{PEDRO, Scratch, eventually, files_in, policy, run};

#[test]
fn a_mount_makes_its_folder_and_says_what_it_serves_and_withholds() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    scratch.write("self/work/draft.md", "---\nstaus: suggested\n---\nSECRET\n");
    scratch.write(
        "policy.yaml",
        policy(&["profile: rough", "work: full", "work/salary: no", "work/bonus: no"]),
    );
    let mount = scratch.mount_at("new folder/mnt", &["--for", PEDRO]);
    let (line, said) = (&mount.started.stdout, &mount.started.stderr);
    assert_eq!(line.lines().count(), 1);
    assert!(line.starts_with("serving 2 fact(s) (1 withheld) to kordi:pedro at /"), "{line}");
    assert!(line.contains("reads are recorded") && line.contains("--preview"), "{line}");
    assert!(
        said.contains("self/work/draft.md:2 [E_FIELD]")
            && said.contains("policy.yaml:8 [W_UNMATCHED]"),
        "{said}"
    );
    assert_eq!(mount.read(ADDRESS).unwrap(), "Toronto\n");
    let status = scratch.status_of(&mount.path);
    assert_eq!(
        (&status["requester"], &status["state"], &status["facts"]),
        (&PEDRO.into(), &"open".into(), &2.into())
    );
    scratch.doss(&["mounts"]).succeeds().says("kordi:pedro  open  2 fact(s)");
    mount.unmount();
    assert!(!is_mounted(&mount.path) && files_in(&mount.path).is_empty());
    scratch.doss(&["mounts"]).succeeds().says("nothing is mounted");
}

#[test]
fn bad_input_gets_one_message_and_changes_nothing() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    fs::create_dir(scratch.path("full")).unwrap();
    fs::write(scratch.path("full/file"), "").unwrap();
    symlink(scratch.vault.join("self"), scratch.path("inward")).unwrap();
    symlink(scratch.vault.join("self/missing"), scratch.path("dangling")).unwrap();
    symlink(&scratch.home, scratch.path("around")).unwrap();
    let before = files_in(&scratch.home);
    for (args, why) in [
        (&["--for", PEDRO, "full"][..], "is not empty"),
        (&["--for", PEDRO, "full/file"], "is a file"),
        (&["--for", PEDRO, "full/file/below"], "is a file"),
        (&["--for", PEDRO, "home/.doss/mnt"], "inside the vault"),
        (&["--for", PEDRO, "inward/mnt"], "inside the vault"),
        (&["--for", PEDRO, "dangling"], "inside the vault"),
        (&["--for", PEDRO, "around"], "holds the vault"),
        (&["--for", "pedro", "mnt"], "platform:id"),
        (&["--for", "kordi:../x", "mnt"], "platform:id"),
        (&["--for", PEDRO, "--vault", "nowhere", "mnt"], "no vault at"),
        (&["--for", PEDRO, "--ttl", "0", "mnt"], "--ttl"),
        (&["--for", PEDRO, "--all", "mnt"], "give one"),
        (&["--for", PEDRO, "--preview", "--allow-other", "mnt"], "your own user only"),
        (&["--for", PEDRO], "DIR is missing"),
        (&["mnt"], "--for is missing"),
    ] {
        let ran = scratch.doss(&[&["mount"], args].concat());
        scratch.doss(&["unmount", "--all"]).says("nothing is mounted");
        assert_eq!(ran.fails_with(why).stderr.lines().count(), 1);
    }
    assert_eq!(files_in(&scratch.home), before);
    assert!(!scratch.path("mnt").exists());
}

#[test]
fn a_mounted_folder_is_neither_mounted_on_nor_copied_to_nor_cleaned_up() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    scratch.doss(&["mount", "--for", PEDRO, "mnt"]).fails_with("already mounted");
    scratch.doss(&["view", "--for", PEDRO, "--out", "mnt"]).fails_with("is a live mount");
    let cleanup = mount.while_stopped(|| scratch.doss(&["view", "cleanup", "--dir", "."]));
    cleanup.succeeds().says("removed 0");
    assert_eq!(mount.read(ROLE).unwrap(), "Staff engineer\n");
}

#[test]
fn another_programs_mount_is_never_unmounted() {
    require!(has_fuse() && has_namespaces(), "FUSE and user namespaces");
    let script = "mkdir mnt; mount -t tmpfs x mnt; \"$0\" mount --for kordi:pedro mnt || true
        \"$0\" unmount mnt || true; grep -q '/mnt .*tmpfs' /proc/self/mountinfo";
    in_namespace(&vault(), script)
        .succeeds()
        .says("already mounted (tmpfs)")
        .says("not a doss mount");
    Scratch::new().doss(&["unmount", "mnt"]).fails_with("is not mounted");
}

#[test]
fn a_dead_mount_of_another_program_or_user_is_left_alone() {
    require!(has_fuse() && has_namespaces(), "FUSE and user namespaces");
    // Its device is closed at once, as a crash would close it.
    let script = |name: &str, uid: u32| {
        format!(
            "mkdir mnt; options=fd=9,rootmode=40000,user_id={uid},group_id=0,allow_other
            mount -i -t fuse.{name} -o $options {name} mnt 9<>/dev/fuse
            if \"$0\" mount --ttl 5s --for {PEDRO} mnt; then exit 9; fi
            grep -q '/mnt .*user_id={uid}' /proc/self/mountinfo"
        )
    };
    in_namespace(&vault(), &script("other", 0)).succeeds().says("already mounted (fuse.other)");
    // Only root can mount in another user's name.
    if is_root() {
        let (scratch, script) = (vault(), script("doss", 1234));
        let words = ["-m", "sh", "-ec", &script, env!("CARGO_BIN_EXE_doss")];
        run(scratch.program("unshare").args(words)).succeeds().says("already mounted");
    }
}

#[test]
fn a_machine_without_fuse_is_told_what_to_do() {
    require!(has_namespaces(), "user namespaces");
    let script = "mount -t tmpfs x /dev; \"$0\" mount --for kordi:pedro mnt";
    in_namespace(&vault(), script).fails_with("there is no /dev/fuse").says("doss view");
}

#[test]
fn a_user_without_fusermount3_is_told_the_package() {
    require!(has_fuse() && has_namespaces(), "FUSE and user namespaces");
    let script = "unshare --map-user 1000 env PATH=/nowhere \"$0\" mount --for kordi:pedro mnt";
    in_namespace(&vault(), script).fails_with("install the `fuse3` package");
}

#[test]
fn a_strangers_view_fills_once_the_policy_names_them() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount_at("mnt", &["--for", "slack:U1"]);
    assert!(
        mount.started.stderr.contains("in no group") && mount.started.stderr.contains("friends")
    );
    assert!(mount.list("self").is_empty());
    scratch.write("policy.yaml", policy(&["work: rough"]).replace(PEDRO, "slack:U1"));
    assert_eq!(mount.read(ROLE).unwrap(), "engineer\n");
}

#[test]
fn the_log_tells_of_a_withheld_fact_and_of_a_rename_that_escapes_its_rule() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    scratch.write("self/work/new\u{1b}[2J.md", "text\n");
    fs::rename(scratch.vault.join(super::SALARY), scratch.vault.join("self/work/pay.md")).unwrap();
    eventually("both are logged", || {
        ["[E_NAME]", "[W_UNMATCHED]"].iter().all(|code| mount.log().contains(code))
    });
    assert!(!mount.log().contains('\u{1b}'));
}
