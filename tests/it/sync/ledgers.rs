//! The ledger under sync: lines that git drops, and files of any size.

use std::fs;

use super::{Pair, REVOKED, git, id, record, script, status, sync};
use crate::support::{Scratch, policy};

/// Valid lines, few and long so that they are quick to check.
fn lines(mebibytes: usize) -> String {
    let note = "x".repeat(1 << 19);
    let line = format!(
        r#"{{"level":"full","note":"{note}","shared":"a","to":"k:p","ts":"2026-01-02T03:04:05Z"}}"#
    );
    (line + "\n").repeat(2 * mebibytes)
}

fn warns(scratch: &Scratch) -> bool {
    scratch.doss(&["check"]).succeeds().stdout.contains("[W_LEDGER]")
}

#[test]
fn lines_that_a_commit_dropped_are_a_warning_until_they_are_back_or_given_up() {
    let pair = Pair::new();
    let (laptop, path) = (&pair.laptop, format!("ledger/{}.log", id(&pair.laptop)));
    for note in ["first", "second"] {
        record(laptop, note);
        sync(laptop).succeeds();
    }
    let whole = laptop.read(&path);
    assert!(!warns(laptop));
    git(laptop, &["revert", "--no-edit", "HEAD"]);
    record(laptop, "third, which is longer");
    sync(laptop).succeeds().says("[W_LEDGER] git's history dropped 1 line(s)");
    assert!(pair.pushed(&path).unwrap().contains("third"));
    sync(&pair.server).succeeds();
    assert!(warns(laptop) && warns(&pair.server));

    git(&pair.server, &["config", "doss.ledgerFrom", &git(&pair.server, &["rev-parse", "HEAD"])]);
    assert!(!warns(&pair.server));
    let without = laptop.read(&path);
    for (text, is_lacking) in [(without.clone() + &whole, false), (without, true)] {
        laptop.write(&path, text);
        assert_eq!(warns(laptop), is_lacking);
    }
    git(laptop, &["reset", "-q", "--hard", "HEAD~2"]);
    laptop.doss(&["check"]).says("dropped 1 line(s)");
}

#[cfg(target_os = "linux")]
#[test]
fn a_mount_sends_new_lines_and_keeps_those_that_the_work_tree_lost() {
    use crate::support::eventually;
    use crate::support::mount::has_fuse;
    require!(has_fuse(), "FUSE");
    let pair = Pair::new();
    let (server, path) = (&pair.server, format!("ledger/{}.log", id(&pair.server)));
    record(server, "earlier");
    sync(server).succeeds();
    server.write(&path, "");
    let mount = server.mount(&["--sync-every", "200ms"]);
    mount.read(super::ADDRESS).unwrap();
    eventually("the read is sent", || pair.pushed(&path).unwrap().contains("profile/address"));
    mount.unmount();
    assert!(pair.pushed(&path).unwrap().contains("earlier") && warns(server));
}

#[test]
fn a_large_file_of_format_1_is_sent_whole_and_never_grows_again() {
    let pair = Pair::new();
    let (laptop, device) = (&pair.laptop, id(&pair.laptop));
    let path = format!("ledger/{device}.log");
    for size in [17, 18] {
        laptop.write(&path, lines(size));
        record(laptop, "new");
        sync(laptop).succeeds();
        sync(&pair.server).succeeds();
        assert!(pair.server.read(&path) == lines(size));
    }
    assert_eq!([status(laptop), status(&pair.server)], ["", ""]);
    assert_eq!(pair.server.read(&format!("ledger/{device}.part-0002.log")).lines().count(), 2);
    let filter = ["log", "--device", &device, "--who", "kordi:mei"];
    pair.server.doss(&filter).says(&format!("2 disclosure(s) · across 1 device(s): {device}\n"));
}

#[test]
fn a_file_that_the_remote_refuses_holds_up_no_revocation_and_no_new_line() {
    for is_committed in [false, true] {
        let pair = Pair::new();
        let (laptop, device) = (&pair.laptop, id(&pair.laptop));
        let (path, hook) = (format!("ledger/{device}.log"), pair.remote.join("hooks/pre-receive"));
        let refuse = format!("read old new ref; ! git rev-list --objects $old..$new | grep {path}");
        script(hook.clone(), &refuse);
        laptop.write(&path, lines(17));
        if is_committed {
            laptop.commit("by format 1");
        }
        for rules in [&REVOKED[..], &["work: no"]] {
            laptop.write("policy.yaml", policy(rules));
            record(laptop, rules[0]);
            sync(laptop).succeeds().says(&format!("not synced: {path}"));
            assert_eq!(pair.pushed("policy.yaml"), Some(policy(rules)));
            let new = pair.pushed(&format!("ledger/{device}.part-0002.log")).unwrap();
            assert!(new.contains(rules[0]) && pair.pushed(&path).is_none());
        }
        fs::remove_file(hook).unwrap();
        fs::remove_file(laptop.vault.join("local/large-ledger-refused")).unwrap();
        sync(laptop).succeeds();
        assert!(pair.pushed(&path) == Some(lines(17)) && status(laptop).is_empty());
    }
}

#[test]
fn a_revocation_is_pushed_whatever_state_the_ledger_is_in() {
    let pair = Pair::new();
    let laptop = &pair.laptop;
    let faults = [
        ("ledger/other.log", "not JSON\n", "[E_LEDGER]"),
        ("local/journal/moving.log/in-the-way", "", "cannot move the journal"),
    ];
    record(laptop, "one");
    for (index, (path, text, said)) in faults.into_iter().enumerate() {
        let narrower = policy(&[&format!("work/{index}: full")]);
        laptop.write(path, text);
        laptop.write("policy.yaml", &narrower);
        sync(laptop).says(said);
        assert_eq!(pair.pushed("policy.yaml"), Some(narrower));
    }
}

#[test]
fn no_ignore_rule_keeps_the_ledger_or_a_device_record_from_the_remote() {
    let (pair, phone) = (Pair::new(), Scratch::new());
    fs::create_dir_all(phone.home.join(".config/git")).unwrap();
    fs::write(phone.home.join(".config/git/ignore"), "*.log\n*.yaml\nledger/\n").unwrap();
    super::init(&phone, &["--from", pair.remote.to_str().unwrap()]).succeeds();
    record(&phone, "one");
    phone.write("notes/build.log", "ignored\n");
    sync(&phone);
    assert!(pair.pushed(&format!("ledger/{}.log", id(&phone))).unwrap().contains("one"));
    assert!(pair.pushed(&format!("devices/{}.yaml", id(&phone))).is_some());
    assert_eq!(pair.pushed("notes/build.log"), None);
}
