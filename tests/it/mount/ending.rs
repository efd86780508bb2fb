//! G5: after an unmount, expiry or a crash, no open succeeds.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixDatagram;
use std::process::Stdio;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal};

use super::{ROLE, Save, vault, while_busy};
use crate::support::mount::{Mount, has_fuse, is_mounted};
use crate::support::{DEADLINE, PEDRO, eventually, rounds, run};

/// An open folder keeps a mount alive after `umount`, as a container's bind does.
struct Holder(File);

impl Holder {
    fn of(mount: &Mount) -> Self {
        let holder = Self(File::open(&mount.path).unwrap());
        assert!(holder.can_open());
        holder
    }

    fn can_open(&self) -> bool {
        let open = |path: &&str| {
            rustix::fs::openat(&self.0, *path, OFlags::CLOEXEC, Mode::empty()).is_ok()
        };
        [ROLE, "README.md", "self"].iter().any(open)
    }
}

#[test]
fn unmount_ends_a_busy_mount_for_everyone_who_holds_it() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    let (holder, file) = (Holder::of(&mount), File::open(mount.path.join(ROLE)).unwrap());
    file.read_exact_at(&mut [0], 0).unwrap();
    while_busy(2, || _ = holder.can_open(), || drop(mount.unmount()));
    assert!(!holder.can_open() && !is_mounted(&mount.path));
    assert!(file.read_at(&mut [0], 0).is_err());
}

#[test]
fn a_mount_ends_at_its_expiry() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&["--ttl", "4s"]);
    let holder = Holder::of(&mount);
    let expiry: jiff::Timestamp = mount.manifest()["expires_at"].as_str().unwrap().parse().unwrap();
    assert_eq!(scratch.status_of(&mount.path)["expires_at"], mount.manifest()["expires_at"]);
    // Stopped, it sleeps through its expiry as it would through a suspend.
    mount.while_stopped(|| {
        eventually("the expiry has passed", || {
            jiff::Timestamp::now().as_second() > expiry.as_second()
        });
    });
    assert!(!holder.can_open());
    eventually("it is unmounted, and its records moved", || {
        !is_mounted(&mount.path) && scratch.vault.join("ledger").exists()
    });
}

#[test]
fn a_crashed_mount_serves_nothing_and_the_next_one_clears_it() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let crashed = scratch.mount(&[]);
    let holder = Holder::of(&crashed);
    crashed.signal(Signal::KILL);
    eventually("it is listed as dead", || scratch.status_of(&crashed.path)["state"] == "dead");
    assert!(!holder.can_open());
    let mount = scratch.mount(&[]);
    assert!(mount.read(ROLE).is_some());
    mount.signal(Signal::KILL);
    mount.unmount();
    assert!(!is_mounted(&mount.path));
}

#[test]
fn a_crash_amid_edits_and_reads_leaves_no_reader_hanging() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    for _ in 0..rounds(5) {
        let mount = scratch.mount(&[]);
        let reader = || {
            drop((
                fs::read(mount.path.join(ROLE)),
                fs::read_dir(mount.path.join("self/work")).map(Iterator::count),
            ))
        };
        while_busy(4, reader, || {
            for index in 0..100 {
                Save::RenameOver.write(&scratch, ROLE, &format!("version {index}\n"));
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
            mount.signal(Signal::KILL);
            eventually("it is dead", || scratch.status_of(&mount.path)["state"] == "dead");
        });
    }
}

#[test]
fn a_daemon_that_outlives_a_plain_umount_is_listed_and_spares_its_successor() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let old = scratch.mount(&[]);
    let holder = Holder::of(&old);
    run(scratch.program("fusermount3").arg("-uz").arg(&old.path)).succeeds();
    assert!(holder.can_open());
    assert_eq!(scratch.status_of(&old.path)["attached"], false);
    let new = scratch.mount(&[]);
    old.signal(Signal::TERM);
    eventually("the old one has ended", || {
        scratch.doss(&["mounts", "--json"]).json().as_array().unwrap().len() == 1
    });
    assert!(!holder.can_open() && new.read(ROLE).is_some());
}

#[test]
fn a_plain_umount_ends_the_daemon_and_moves_its_records() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mount = scratch.mount(&[]);
    mount.read(ROLE).unwrap();
    run(scratch.program("fusermount3").arg("-uz").arg(&mount.path)).succeeds();
    eventually("it has ended", || scratch.doss(&["mounts"]).stdout.contains("nothing is mounted"));
    assert!(scratch.vault.join("ledger").exists());
}

#[test]
fn unmount_all_ends_every_mount_even_a_stopped_one() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let mounts = ["a", "b"].map(|name| scratch.mount_at(name, &["--for", PEDRO]));
    mounts[0].signal(Signal::STOP);
    scratch.doss(&["unmount", "--all"]).succeeds();
    assert!(mounts.iter().all(|mount| !is_mounted(&mount.path)));
}

#[test]
fn a_foreground_mount_reports_readiness_and_unmounts_on_a_signal() {
    require!(has_fuse(), "FUSE");
    let scratch = vault();
    let manager = UnixDatagram::bind(scratch.path("notify")).unwrap();
    manager.set_read_timeout(Some(DEADLINE)).unwrap();
    for signal in [Signal::INT, Signal::TERM] {
        let mut command =
            scratch.command(&["mount", "--foreground", "--ttl", "1m", "--for", PEDRO, "mnt"]);
        let mut child = command
            .env("NOTIFY_SOCKET", scratch.path("notify"))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut message = [0; 7];
        let ready =
            manager.recv(&mut message).is_ok() && fs::read(scratch.path("mnt").join(ROLE)).is_ok();
        rustix::process::kill_process(Pid::from_child(&child), signal).unwrap();
        assert!(child.wait().unwrap().success() && ready && message == *b"READY=1");
        assert!(!is_mounted(&scratch.path("mnt")));
    }
}
