//! Whatever serves follows the remote with no flag, and seals when it has failed for a day.

use std::time::{Duration, SystemTime};

use rustix::process::Pid;

use super::*;
use crate::support::mount::{has_fuse, is_gone};
use crate::support::{PEDRO, eventually};

const HOUR: Duration = Duration::from_secs(60 * 60);

/// Makes it that long since the device last synced, or tried to.
fn let_pass(device: &Scratch, time: Duration) {
    let then = SystemTime::now() - time;
    for name in ["local/sync.last", "local/sync.tried"] {
        device.write(name, jiff::Timestamp::try_from(then).unwrap().to_string());
        fs::File::open(device.vault.join(name)).unwrap().set_modified(then).unwrap();
    }
}

fn context(device: &Scratch, flags: &[&str]) -> Ran {
    device.doss(&[&["context", "--for", PEDRO, "--all"], flags].concat())
}

fn revoke_role(pair: &Pair) {
    pair.laptop.doss(&["revoke", PEDRO, "work/role"]).succeeds();
}

/// Makes the device's fetches hang. The file that it returns gets the id of the process that does.
fn hang_fetches(device: &Scratch) -> PathBuf {
    let noted = device.path("hanging");
    let hang = format!("echo $$ > '{}'; exec sleep 100; :", noted.display());
    git(device, &["config", "remote.origin.uploadpack", &hang]);
    noted
}

fn hanging_process(noted: &PathBuf) -> Pid {
    let read = || fs::read_to_string(noted).ok()?.trim().parse().ok();
    eventually("a fetch hangs", || read().is_some());
    Pid::from_raw(read().unwrap()).unwrap()
}

#[test]
fn a_server_with_no_flag_or_setting_obeys_a_revocation_from_another_device() {
    let pair = Pair::new();
    let server = pair.server.serve(&[]);
    let mut pedro = server.caller(&pair.server.token(&["--for", PEDRO])).client();
    assert!(pedro.read("work/role").is_some());
    revoke_role(&pair);
    eventually("the revocation arrives", || pedro.read("work/role").is_none());
    assert!(pedro.read("profile/address").is_some());
    eventually("the laptop hears of it", || {
        !pair.laptop.doss(&["devices"]).succeeds().stdout.contains("lacks")
    });
}

#[test]
fn a_mount_mcp_and_the_library_each_follow_the_remote() {
    require!(has_fuse(), "FUSE");
    for kind in ["mount", "mcp", "library"] {
        let pair = Pair::new();
        git(&pair.server, &["config", "doss.syncEvery", "100ms"]);
        let mut reads: Box<dyn FnMut(&str) -> bool> = match kind {
            "mount" => {
                let mount = pair.server.mount(&[]);
                Box::new(move |topic| mount.read(&format!("self/{topic}.md")).is_some())
            }
            "mcp" => {
                let mut client = pair.server.mcp(&[]);
                Box::new(move |topic| client.read(topic).is_some())
            }
            _ => {
                let engine = doss::Engine::open(&pair.server.vault).unwrap();
                Box::new(move |topic| engine.session(PEDRO).unwrap().read(topic).unwrap().is_some())
            }
        };
        assert!(reads("work/role"), "{kind}");
        revoke_role(&pair);
        eventually(kind, || !reads("work/role") && reads("profile/address"));
    }
}

#[test]
fn a_sandbox_follows_the_remote_and_is_sealed_when_stale() {
    require!(has_fuse() && crate::sandbox::has_bubblewrap(), "FUSE and bubblewrap");
    let pair = Pair::new();
    git(&pair.server, &["config", "doss.syncEvery", "100ms"]);
    let watch = format!(
        "cat /doss/{ROLE}; while cat /doss/{ROLE} >/dev/null; do sleep 0.05; done; cat /doss/{ADDRESS}"
    );
    let sandbox = |script| pair.server.doss(&["run", "--for", PEDRO, "--", "sh", "-c", script]);
    let ran = std::thread::scope(|scope| {
        let running = scope.spawn(|| sandbox(&watch));
        eventually("it has read", || !pair.server.ledger().is_empty());
        revoke_role(&pair);
        running.join().unwrap()
    });
    assert_eq!(ran.succeeds().stdout, pair.server.read(ROLE) + "Toronto\n");
    pair.set_reachable(false);
    let_pass(&pair.server, 25 * HOUR);
    sandbox("true").fails_with("E_SYNC");
}

#[test]
fn a_single_read_pulls_first_if_the_last_fetch_is_old_and_sends_nothing() {
    let pair = Pair::new();
    revoke_role(&pair);
    pair.server.write("notes/draft.md", "A draft\n");
    pair.server.commit("not to be pushed by a read");
    let_pass(&pair.server, Duration::from_secs(30));
    context(&pair.server, &["--sync-every", "off"]).succeeds().says("Engineer");
    context(&pair.server, &["--sync-every", "1m"]).succeeds().says("Engineer");
    assert!(!context(&pair.server, &[]).succeeds().says("Toronto").stdout.contains("Engineer"));
    assert_eq!(pair.pushed("notes/draft.md"), None);

    pair.laptop.doss(&["revoke", PEDRO, "profile"]).succeeds();
    let_pass(&pair.server, Duration::from_secs(30));
    pair.server.doss(&["view", "--for", PEDRO, "--out", "view"]).succeeds().says("(0 fact(s)");
}

#[test]
fn a_remote_that_hangs_delays_one_read_and_leaves_no_process() {
    let pair = Pair::new();
    let noted = hang_fetches(&pair.server);
    let_pass(&pair.server, HOUR);
    context(&pair.server, &[]).succeeds().says("Engineer").says("may be behind its remote");
    let process = hanging_process(&noted);
    eventually("the fetch is gone", || is_gone(process));
    fs::remove_file(&noted).unwrap();
    context(&pair.server, &[]).succeeds().says("Engineer");
    assert!(!noted.exists());
}

#[test]
fn a_fetch_that_hangs_holds_up_no_reader_and_ends_with_its_worker() {
    require!(has_fuse(), "FUSE");
    let pair = Pair::new();
    let mount = pair.server.mount(&["--sync-every", "50ms"]);
    let noted = hang_fetches(&pair.server);
    let endings: [&dyn Fn(); 3] = [&|| mount.kill_worker(), &|| mount.restart(), &|| {
        pair.server.doss(&["unmount", "mnt"]).succeeds();
    }];
    for end in endings {
        let process = hanging_process(&noted);
        fs::remove_file(&noted).unwrap();
        assert_eq!(mount.read(ADDRESS).unwrap(), "Toronto\n");
        assert!(!is_gone(process));
        end();
        eventually("the fetch is gone", || is_gone(process));
    }
}

#[test]
fn a_fetch_that_may_ask_on_the_terminal_ends_with_a_killed_sync() {
    require!(support::has_program("script"), "script");
    let pair = Pair::new();
    let noted = pair.server.path("hanging");
    // It notes git, which is its parent, and kills doss, which is git's.
    let hang = format!(
        "echo $PPID > '{}'; kill -9 $(cut -d' ' -f4 /proc/$PPID/stat); exec cat 3>&1 >/dev/null; :",
        noted.display()
    );
    git(&pair.server, &["config", "remote.origin.uploadpack", &hang]);
    // The terminal stays open, since closing it would end git in any case.
    let wait = format!(
        "sync; while grep -qs '(git) [^Z]' /proc/$(cat '{}')/stat; do sleep 0.1; done",
        noted.display()
    );
    on_terminal(&pair.server, &wait, "").succeeds();
    assert!(is_gone(hanging_process(&noted)));
}

#[test]
fn a_view_seals_after_a_day_without_a_sync_unless_the_owner_says_otherwise() {
    let pair = Pair::new();
    let server = &pair.server;
    pair.set_reachable(false);
    let_pass(server, 23 * HOUR);
    context(server, &[]).succeeds().says("Engineer");
    context(server, &["--max-stale", "12h"]).fails_with("E_SYNC");
    let_pass(server, 25 * HOUR);
    assert_eq!(context(server, &[]).fails_with("--max-stale off").stdout, "");
    server.doss(&["view", "--for", PEDRO, "--out", "view"]).fails_with("E_SYNC");
    assert_eq!(server.mcp(&[]).read("work/role"), None);
    server.doss(&["doctor"]).exits(1).says("no sync has succeeded");
    context(server, &["--max-stale", "off"]).succeeds().says("Engineer");
    for setting in ["2 days", "Off"] {
        git(server, &["config", "doss.maxStale", setting]);
        context(server, &[]).succeeds().says("Engineer");
    }
    git(server, &["config", "doss.maxStale", "later"]);
    context(server, &[]).fails_with("doss.maxStale `later`");
    git(server, &["config", "--unset", "doss.maxStale"]);

    pair.set_reachable(true);
    let_pass(server, 25 * HOUR);
    context(server, &[]).succeeds().says("Engineer");
}

#[test]
fn the_only_active_device_is_never_sealed_for_want_of_a_sync() {
    let pair = Pair::new();
    pair.laptop.doss(&["deactivate", &id(&pair.server)]).succeeds();
    pair.set_reachable(false);
    let_pass(&pair.laptop, 1000 * HOUR);
    context(&pair.laptop, &[]).succeeds().says("Engineer");
}

#[test]
fn a_server_that_was_upgraded_says_so_by_itself() {
    let pair = formats::with_old_server("format: 2\n");
    let _server = pair.server.serve(&[]);
    let record = format!("devices/{}.yaml", id(&pair.server));
    eventually("it is pushed", || pair.pushed(&record).unwrap().ends_with("format: 3\n"));
}
