//! G5: a mount outlives its worker, and nothing outlives its keeper.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::process::Stdio;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal};

use super::{ADDRESS, ROLE, RULES, SALARY, Save, vault, while_busy};
use crate::support::mount::{Mount, has_fuse, has_resend, is_gone, is_mounted};
use crate::support::{PEDRO, Scratch, eventually, fact, has_program, policy, rounds, run};

fn text_of(file: &File) -> Option<String> {
    let mut text = [0; 100];
    let len = file.read_at(&mut text, 0).ok()?;
    Some(String::from_utf8(text[..len].into()).unwrap())
}

/// Read once, so that the kernel has its pages.
fn open(mount: &Mount, path: &str) -> File {
    let file = File::open(mount.path.join(path)).unwrap();
    assert!(text_of(&file).is_some());
    file
}

fn executable_of(process: Pid) -> u64 {
    fs::metadata(format!("/proc/{}/exe", process.as_raw_pid())).unwrap().ino()
}

/// Waits for every thread, or one may yet take a request, which fails before Linux 6.9.
pub fn stop(process: Pid) {
    rustix::process::kill_process(process, Signal::STOP).unwrap();
    eventually("it has stopped", || {
        let threads = fs::read_dir(format!("/proc/{}/task", process.as_raw_pid())).unwrap();
        let mut states =
            threads.flatten().flat_map(|it| fs::read_to_string(it.path().join("stat")));
        states.all(|state| state.contains(") T "))
    });
}

/// Another binary, as an upgrade brings one.
fn copy_of_doss(scratch: &Scratch) -> std::path::PathBuf {
    let copy = scratch.path("new-doss");
    run(scratch.program("cp").arg(env!("CARGO_BIN_EXE_doss")).arg(&copy)).succeeds();
    copy
}

#[test]
fn open_files_and_folders_go_on_when_the_worker_is_killed_or_restarted() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&["--ttl", "1h"]);
    let (file, manifest) = (open(&mount, ROLE), open(&mount, "manifest.json"));
    let folder = File::open(mount.path.join("self/work")).unwrap();
    let lasting = || {
        let inodes =
            ["self", "self/work", ROLE].map(|it| mount.path.join(it).metadata().unwrap().ino());
        let (shown, listed) = (mount.manifest(), scratch.status_of(&mount.path));
        let shown = ["self_tree_hash", "expires_at"].map(|key| shown[key].clone());
        (inodes, shown, listed["pid"].clone(), listed["expires_at"].clone(), text_of(&manifest))
    };
    let before = lasting();
    for replace in [Mount::kill_worker, Mount::restart] {
        let earlier = mount.worker();
        replace(&mount);
        assert_ne!(mount.worker(), earlier);
        assert_eq!(text_of(&file).unwrap(), "Staff engineer\n");
        let beside = rustix::fs::openat(&folder, "role.md", OFlags::CLOEXEC, Mode::empty());
        assert_eq!(text_of(&beside.unwrap().into()).unwrap(), "Staff engineer\n");
        assert_eq!((mount.list("self/work"), mount.read(SALARY)), (vec!["role.md".into()], None));
        assert_eq!(lasting(), before);
    }
    assert_eq!(scratch.status_of(&mount.path)["version"], env!("CARGO_PKG_VERSION"));
    scratch.doss(&["mounts"]).says(PEDRO);
    assert!(mount.log().contains("SIGKILL") && mount.log().contains("has taken over"));
}

#[test]
fn all_that_the_kernel_cached_obeys_what_was_saved_in_the_gap() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    scratch.write("self/work/desk.md", "Window\n");
    scratch.write("self/work/team.md", fact("some", "Storage"));
    let mount = scratch.mount(&[]);
    let files = [ROLE, "self/work/team.md", ADDRESS].map(|path| open(&mount, path));
    assert_eq!(mount.list("self/work").len(), 3);
    mount.in_gap(|| {
        let narrower = ["work/role: no", "work/team: rough"];
        scratch.write("policy.yaml", policy(&[&RULES[..], &narrower].concat()));
        fs::remove_file(scratch.vault.join("self/work/desk.md")).unwrap();
        scratch.write("self/work/new.md", "New\n");
    });
    assert_eq!(files.each_ref().map(text_of), [None, None, Some("Toronto\n".into())]);
    assert!(!mount.path.join(ROLE).exists() && !mount.path.join("self/work/desk.md").exists());
    assert_eq!(mount.path.join("self/work/team.md").metadata().unwrap().len(), 5);
    assert_eq!(
        BTreeSet::from_iter(mount.list("self/work")),
        ["new.md", "team.md"].map(String::from).into()
    );
    assert_eq!(mount.read("self/work/team.md").unwrap(), "some\n");

    // What the new worker has inherited, it also revokes.
    scratch.write("policy.yaml", policy(&["work/new: full"]));
    eventually("the last open file fails", || text_of(&files[2]).is_none());
    eventually("its folder is gone", || !mount.path.join("self/profile").exists());
    assert_eq!(mount.list("self/work"), ["new.md"]);
}

#[test]
fn a_mapping_faults_if_its_fact_was_revoked_in_the_gap() {
    require!(has_fuse() && has_program("python3"), "FUSE and python3");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    let script = "import mmap, os, sys, time
with open(sys.argv[1]) as file: text = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
print(text[:5].decode(), flush=True)
os.kill(int(sys.argv[3]), 9)
os.remove(sys.argv[2])
for _ in range(2000): text[0]; time.sleep(0.01)";
    let mut python = scratch.program("python3");
    python.args(["-c", script]).arg(mount.path.join(ROLE)).arg(scratch.vault.join(ROLE));
    let ran = run(python.arg(mount.worker().as_raw_pid().to_string()));
    assert_eq!((&*ran.stdout, ran.code), ("Staff\n", None), "{ran:?}");
    assert!(mount.read(ADDRESS).is_some());
}

#[test]
fn a_worker_that_starts_on_a_sealed_vault_serves_it_sealed_until_it_is_mended() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    let rules = scratch.vault.join("policy.yaml");
    let faults: [&dyn Fn() -> std::io::Result<()>; 2] =
        [&|| fs::write(&rules, "groups: ["), &|| fs::remove_file(&rules)];
    for fault in faults {
        let file = open(&mount, ROLE);
        mount.in_gap(|| fault().unwrap());
        assert_eq!(scratch.status_of(&mount.path)["state"], "sealed");
        assert_eq!((text_of(&file), mount.read(ROLE)), (None, None));
        eventually("the log says why", || mount.log().contains("sealed: "));
        scratch.write("policy.yaml", policy(&RULES));
        assert!(mount.read(ROLE).is_some());
    }
}

#[test]
fn a_requesters_folder_says_that_it_is_sealed_under_a_worker_that_has_seen_no_policy() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount_at("mnt", &["--all"]);
    let held = File::open(mount.path.join("kordi/pedro")).unwrap();
    let read = |path| {
        let file = rustix::fs::openat(&held, path, OFlags::CLOEXEC, Mode::empty()).ok()?;
        std::io::read_to_string(File::from(file)).ok()
    };
    mount.in_gap(|| scratch.write("policy.yaml", "groups: ["));
    assert!(read("manifest.json").unwrap().contains("sealed") && read(ROLE).is_none());
    assert_eq!(mount.read(&format!("kordi/stranger/{ROLE}")), None);
    scratch.write("policy.yaml", policy(&RULES));
    assert_eq!(read(ROLE).unwrap(), "Staff engineer\n");
    assert_eq!(mount.read("kordi/stranger/README.md"), None);
}

#[test]
fn refused_restarts_are_not_taken_for_crashes() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    scratch.write("policy.yaml", "groups: [");
    (0..3).for_each(|_| _ = scratch.doss(&["restart", "mnt"]).fails_with("sealed"));
    scratch.write("policy.yaml", policy(&RULES));
    mount.kill_worker();
    assert!(mount.read(ROLE).is_some() && !mount.log().contains("in a row"));
}

#[test]
fn a_mount_outlives_the_folder_that_it_was_started_from() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    fs::create_dir(scratch.path("brief")).unwrap();
    symlink(&scratch.vault, scratch.path("link")).unwrap();
    let mut start = scratch.command(&["mount", "--vault", "../link", "--for", PEDRO, "../mnt"]);
    run(start.args(["--ttl", "2m"]).current_dir(scratch.path("brief"))).succeeds();
    fs::remove_dir(scratch.path("brief")).unwrap();
    let (restart, read) =
        (scratch.doss(&["restart", "mnt"]), fs::read(scratch.path("mnt").join(ROLE)));
    let listed = scratch.status_of(&scratch.path("mnt"));
    scratch.doss(&["unmount", "mnt"]).succeeds();
    restart.succeeds();
    assert_eq!(read.unwrap(), b"Staff engineer\n");
    assert_eq!(listed["vault"], scratch.path("link").to_str().unwrap());
}

#[test]
fn open_files_fail_at_the_expiry_even_if_the_keeper_is_stopped() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&["--ttl", "6s"]);
    let file = open(&mount, ROLE);
    mount.signal(Signal::STOP);
    scratch.doss(&["restart", "mnt"]).fails_with("does not answer");
    eventually("the open file fails", || text_of(&file).is_none());
}

#[test]
fn readers_amid_edits_and_kills_never_hang_and_every_read_is_recorded() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    (0..2000)
        .for_each(|index| scratch.write(&format!("self/work/{index}.md"), format!("{index}\n")));
    let mount = scratch.mount(&[]);
    let (next, got, failed) = (AtomicUsize::new(0), Mutex::new(BTreeSet::new()), Mutex::new(None));
    let reader = || {
        let index = next.fetch_add(1, Ordering::Relaxed) % 2000;
        match fs::read_to_string(mount.path.join(format!("self/work/{index}.md"))) {
            Ok(text) => {
                assert_eq!(text, format!("{index}\n"));
                got.lock().unwrap().insert(format!("work/{index}"));
            }
            Err(error) => *failed.lock().unwrap() = Some(error),
        }
        // Its pages and its name are being invalidated when the kills come.
        drop((
            fs::read(mount.path.join(ROLE)),
            fs::read_dir(mount.path.join("self")).map(Iterator::count),
        ));
        assert!(fs::read(mount.path.join(SALARY)).is_err());
    };
    let editor = || {
        Save::RenameOver.write(&scratch, ROLE, &format!("{next:?}\n"));
        // On one emulated core, saves with no pause come faster than their events are read.
        std::thread::sleep(std::time::Duration::from_millis(2));
    };
    while_busy(3, reader, || {
        while_busy(1, editor, || {
            for _ in 0..rounds(10) {
                let before = next.load(Ordering::Relaxed);
                eventually("the readers go on", || next.load(Ordering::Relaxed) > before + 20);
                mount.kill_worker();
            }
        });
    });
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_none() || !has_resend(), "{failed:?}");
    let recorded = scratch.ledger().into_iter().map(|it| it["shared"].as_str().unwrap().to_owned());
    let got = got.into_inner().unwrap();
    assert!(got.len() > 100 && got.is_subset(&recorded.collect()));
}

#[test]
fn a_restart_fails_no_open_of_a_busy_reader_on_any_kernel() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    let reader = || assert_eq!(mount.read("README.md").map(|text| text.is_empty()), Some(false));
    while_busy(2, reader, || (0..rounds(10)).for_each(|_| mount.restart()));
}

#[test]
fn a_worker_that_hangs_is_replaced_and_its_readers_are_answered() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    let (file, hung) = (open(&mount, ROLE), mount.worker());
    stop(hung);
    scratch.write("policy.yaml", policy(&["profile: rough"]));
    assert_eq!(mount.read(ADDRESS).unwrap(), "Toronto\n");
    assert!(mount.worker() != hung && text_of(&file).is_none());
    assert!(mount.log().contains("has not answered"));
}

#[test]
fn a_worker_that_keeps_crashing_once_it_serves_is_replaced_every_time() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    for _ in 0..6 {
        let worker = mount.worker();
        // It has no handler for this one, and leaves no core.
        rustix::process::kill_process(worker, Signal::USR1).unwrap();
        eventually("another worker serves", || mount.worker() != worker);
        assert!(mount.read(ROLE).is_some());
    }
    eventually("the log has each", || mount.log().matches("SIGUSR1").count() == 6);
    assert!(mount.log().contains("crashes in a row"));
}

#[test]
fn unmount_fails_the_open_files_of_a_worker_that_hangs() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    let (file, hung) = (open(&mount, ROLE), mount.worker());
    rustix::process::kill_process(hung, Signal::STOP).unwrap();
    mount.unmount();
    assert!(text_of(&file).is_none() && !is_mounted(&mount.path) && is_gone(hung));
}

#[test]
fn killing_the_keeper_ends_the_worker_and_fails_the_open_files() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    for signal in [Signal::CONT, Signal::STOP] {
        let mount = scratch.mount(&[]);
        let (file, worker) = (open(&mount, ROLE), mount.worker());
        rustix::process::kill_process(worker, signal).unwrap();
        mount.signal(Signal::KILL);
        eventually("the worker is gone", || is_gone(worker));
        assert_eq!(text_of(&file), None);
        let listed = scratch.status_of(&mount.path);
        assert_eq!((&listed["state"], listed["worker_pid"].is_null()), (&"dead".into(), true));
        scratch.doss(&["restart", "mnt"]).fails_with("its process is gone");
    }
}

#[test]
fn a_folder_can_be_mounted_again_straight_after_its_keeper_was_killed() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mounts = Vec::from_iter((0..rounds(5)).map(|_| {
        let mount = scratch.mount(&[]);
        assert!(mount.read(ROLE).is_some());
        mount.signal(Signal::KILL);
        eventually("the keeper is gone", || is_gone(mount.pid));
        mount
    }));
    mounts[0].unmount();
}

#[test]
fn workers_that_cannot_start_end_the_mount_with_the_cause_in_the_log() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    let (file, log) = (open(&mount, ROLE), scratch.status_of(&mount.path)["log"].clone());
    let log = || fs::read_to_string(log.as_str().unwrap()).unwrap();
    mount.signal(Signal::STOP);
    rustix::process::kill_process(mount.first_worker, Signal::KILL).unwrap();
    fs::rename(&scratch.vault, scratch.path("elsewhere")).unwrap();
    mount.signal(Signal::CONT);
    eventually("a worker has failed", || log().contains("error: "));
    // These wait for a worker, and are not answered from the kernel's cache.
    assert_eq!(text_of(&file), None);
    assert!(mount.path.join(ROLE).metadata().is_err());
    eventually("the mount has ended", || is_gone(mount.pid));
    assert!(!is_mounted(&mount.path));
    let last = log().lines().last().unwrap().to_owned();
    assert!(last.contains("no worker can start") && last.contains("no vault"), "{last}");
}

#[test]
fn a_mount_whose_worker_was_replaced_still_ends_at_its_expiry() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let end = jiff::Timestamp::now().as_second() + 8;
    let until = jiff::Timestamp::from_second(end).unwrap().to_string();
    let mount = scratch.mount(&["--until", &until]);
    let file = open(&mount, ROLE);
    mount.kill_worker();
    eventually("it has ended", || is_gone(mount.pid));
    assert!(jiff::Timestamp::now().as_second() >= end);
    assert!(text_of(&file).is_none() && !is_mounted(&mount.path));
}

#[test]
fn restart_swaps_in_the_binary_that_runs_it_and_a_crash_keeps_that_one() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mounts = [scratch.mount(&[]), scratch.mount_at("all", &["--all"])];
    let (new, old) = (copy_of_doss(&scratch), executable_of(mounts[0].pid));
    let inode = new.metadata().unwrap().ino();
    let held = File::open(mounts[1].path.join("kordi/pedro")).unwrap();
    let ran = run(scratch.program(&new).args(["restart", "--all"])).succeeds();
    assert_eq!(ran.stdout.matches("restarted ").count(), 2);
    fs::remove_file(new).unwrap();
    mounts[1].kill_worker();
    assert_eq!(mounts.each_ref().map(|it| executable_of(it.worker())), [inode; 2]);
    assert_ne!(inode, old);
    let role = rustix::fs::openat(&held, ROLE, OFlags::CLOEXEC, Mode::empty()).unwrap();
    assert_eq!(text_of(&role.into()).unwrap(), "Staff engineer\n");
}

#[test]
fn the_old_worker_goes_on_if_the_new_one_cannot_start() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    scratch.write("policy.yaml", "groups: [");
    scratch.doss(&["restart", "mnt"]).fails_with("the vault is sealed: policy.yaml");
    scratch.write("policy.yaml", policy(&RULES));

    let new = copy_of_doss(&scratch);
    mount.signal(Signal::STOP);
    let mut restart = scratch.program(&new);
    let restart = restart.args(["restart", "mnt"]).stderr(Stdio::piped()).spawn().unwrap();
    fs::set_permissions(&new, fs::Permissions::from_mode(0o600)).unwrap();
    mount.signal(Signal::CONT);
    let failed = restart.wait_with_output().unwrap();
    assert_eq!(failed.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&failed.stderr).contains("Permission denied"), "{failed:?}");
    assert_eq!(mount.worker(), mount.first_worker);
    assert!(mount.read(ROLE).is_some());
}

#[test]
fn restart_says_what_it_needs() {
    let scratch = vault();
    scratch.doss(&["restart"]).fails_with("name one mount point");
    scratch.doss(&["restart", "mnt"]).fails_with("is not one of your mounts");
    scratch.doss(&["restart", "--all"]).succeeds().says("nothing is mounted");
}

#[test]
fn a_signal_to_both_processes_unmounts_in_good_order() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    let file = open(&mount, ROLE);
    for process in [mount.first_worker, mount.pid] {
        rustix::process::kill_process(process, Signal::TERM).unwrap();
    }
    eventually("both are gone", || is_gone(mount.pid) && is_gone(mount.first_worker));
    assert!(text_of(&file).is_none() && !is_mounted(&mount.path));
    assert_eq!(scratch.ledger().len(), 1);
}
