//! Facts that are moved away from a rule that narrowed them.

use std::fs;

use super::served;
use super::slips::found;
use crate::support::{Scratch, policy};

const RULES: [&str; 3] = ["work: full", "work/pay: no", "work/hr: no"];
const PAY: &str = "SECRET: I earn 182,000 a year at Example Ltd, before tax.\n";

fn vault() -> Scratch {
    let scratch = Scratch::with_rules(&RULES);
    scratch.write("self/work/role.md", "Engineer\n");
    scratch.write("self/work/pay.md", PAY);
    scratch.write("self/work/hr/leave.md", "SECRET: on leave in May\n");
    scratch.write("self/inbox/tea.md", "Green tea\n");
    scratch.commit("first");
    scratch
}

fn rename(scratch: &Scratch, old: &str, new: &str) {
    fs::rename(scratch.vault.join("self").join(old), scratch.vault.join("self").join(new)).unwrap();
}

type MakeMove = fn(&Scratch);

/// Each way to move a fact, and where it then is.
const MOVES: [(MakeMove, &str); 5] = [
    (|scratch| rename(scratch, "work/pay.md", "work/salary.md"), "work/salary.md"),
    (
        |scratch| _ = scratch.git(&["mv", "self/work/pay.md", "self/work/x.md"]).succeeds(),
        "work/x.md",
    ),
    (|scratch| rename(scratch, "work/hr", "work/people"), "work/people/leave.md"),
    (|scratch| rename(scratch, "work/hr/leave.md", "work/leave.md"), "work/leave.md"),
    (
        |scratch| {
            rename(scratch, "work/pay.md", "work/wage.md");
            scratch.write("self/work/wage.md", PAY.replace("182", "190"));
        },
        "work/wage.md",
    ),
];

/// The facts that `check` finds to be moved, with and without `--changed`.
#[track_caller]
fn moved(scratch: &Scratch) -> Vec<String> {
    let [all, changed] = [&[][..], &["--changed"]].map(|flags| {
        let problems = found(scratch, flags).into_iter();
        Vec::from_iter(
            problems.filter_map(|it| Some(it.strip_suffix(" [E_MOVED]")?[5..].to_owned())),
        )
    });
    assert_eq!(all, changed);
    all
}

#[test]
fn a_moved_fact_is_withheld_until_git_commits_it() {
    for (make_move, path) in MOVES {
        let scratch = vault();
        make_move(&scratch);
        assert_eq!(moved(&scratch), [path]);
        assert_eq!(Vec::from_iter(served(&scratch).keys()), ["work/role.md"]);
        scratch.commit("moved");
        assert!(moved(&scratch).is_empty() && served(&scratch).contains_key(path));
    }
}

#[test]
fn only_a_rule_of_its_own_releases_a_moved_fact() {
    let scratch = vault();
    rename(&scratch, "work/pay.md", "work/salary.md");
    rename(&scratch, "work/hr", "work/people");
    scratch.write("policy.yaml", policy(&["work: full"]));
    assert_eq!(moved(&scratch), ["work/people/leave.md", "work/salary.md"]);
    assert_eq!(served(&scratch).len(), 1);
    scratch.write("policy.yaml", policy(&["work: full", "work/people: full", "work/salary: no"]));
    assert!(moved(&scratch).is_empty());
    assert_eq!(Vec::from_iter(served(&scratch).keys()), ["work/people/leave.md", "work/role.md"]);
}

#[test]
fn a_moved_fact_is_withheld_only_from_those_who_would_gain() {
    let scratch = vault();
    let groups = "groups: {partner: [kordi:pedro], bob: [k:bob], work: [k:bob]}\n";
    let rules = "can-see: {partner: {work: full}, work: {work: full}, bob: {work/pay: never}}\n";
    scratch.write("policy.yaml", [groups, rules].concat());
    scratch.commit("groups");
    rename(&scratch, "work/pay.md", "work/salary.md");
    scratch.doss(&["check"]).exits(1).says("so `k:bob` would get more");
    assert_eq!(served(&scratch)["work/salary.md"], PAY);
    scratch.doss(&["view", "--for", "k:bob", "--out", "bob"]).succeeds();
    let bob_gets = |name: &str| scratch.path("bob/self/work").join(name).exists();
    assert!(bob_gets("role.md") && !bob_gets("salary.md"));
}

#[test]
fn a_move_onto_another_fact_is_found() {
    let scratch = vault();
    rename(&scratch, "work/pay.md", "work/role.md");
    assert_eq!(moved(&scratch), ["work/role.md"]);
}

#[test]
fn a_fact_that_was_joined_with_a_longer_one_is_found() {
    let scratch = vault();
    let desk = "I sit on the third floor, by the window.\nThe lift is slow.\n".repeat(3);
    scratch.write("self/work/desk.md", &desk);
    scratch.commit("desk");
    rename(&scratch, "work/desk.md", "work/job.md");
    scratch.write("self/work/job.md", desk + PAY);
    fs::remove_file(scratch.vault.join("self/work/pay.md")).unwrap();
    assert_eq!(moved(&scratch), ["work/job.md"]);
}

#[test]
fn other_moves_and_new_facts_are_served_beside_a_deletion() {
    let scratch = vault();
    fs::remove_file(scratch.vault.join("self/work/pay.md")).unwrap();
    rename(&scratch, "inbox/tea.md", "work/tea.md");
    rename(&scratch, "work/role.md", "work/title.md");
    rename(&scratch, "work/hr/leave.md", "work/hr/away.md");
    scratch.write("self/work/desk.md", "I sit by the window at Example Ltd.\n");
    assert!(moved(&scratch).is_empty());
    assert_eq!(
        Vec::from_iter(served(&scratch).keys()),
        ["work/desk.md", "work/tea.md", "work/title.md"]
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_polling_reader_gets_nothing_at_any_moment_of_a_move() {
    use std::sync::atomic::Ordering::SeqCst;
    use std::sync::atomic::{AtomicBool, AtomicUsize};

    use crate::support::eventually;

    require!(crate::support::mount::has_fuse(), "FUSE");
    for (make_move, path) in MOVES {
        let scratch = vault();
        let mount = scratch.mount(&[]);
        let (file, polls, stop) =
            (mount.path.join("self").join(path), AtomicUsize::new(0), AtomicBool::new(false));
        let leaked = std::thread::scope(|scope| {
            let reader = scope.spawn(|| {
                let polling =
                    std::iter::repeat_with(|| (polls.fetch_add(1, SeqCst), fs::read(&file)));
                let mut leaked = false;
                for (_, read) in polling.take_while(|_| !stop.load(SeqCst)).take(10_000_000) {
                    leaked |= read.is_ok();
                }
                leaked
            });
            let await_polls = || {
                let seen = polls.load(SeqCst);
                eventually("the reader polls", || polls.load(SeqCst) > seen + 20);
            };
            await_polls();
            make_move(&scratch);
            await_polls();
            stop.store(true, SeqCst);
            reader.join().unwrap()
        });
        assert!(!leaked && mount.read(&format!("self/{path}")).is_none(), "{path}");
        assert_eq!(mount.list("self/work"), ["role.md"]);
        eventually("the owner is told", || mount.log().contains("[E_MOVED]"));
        scratch.commit("moved");
        eventually("the commit confirms the move", || file.exists());
    }
}

#[test]
fn a_grant_that_releases_a_moved_fact_reports_the_gain() {
    let scratch = vault();
    rename(&scratch, "work/pay.md", "work/s.md");
    for flags in [&["--dry-run"][..], &[]] {
        let grant = [&["grant", "friends", "work/s", "full"], flags].concat();
        scratch.doss(&grant).succeeds().says("+  kordi:pedro").says("work/s");
    }
    assert_eq!(served(&scratch)["work/s.md"], PAY);
}
