//! The public API, as a host program uses it.

use std::time::Duration;

use doss::{Engine, Level};

use crate::support::{DEADLINE, PEDRO, Scratch, fact, policy};

fn vault() -> Scratch {
    let scratch = Scratch::with_rules(&["profile: rough", "work: full", "work/salary: no"]);
    scratch.write("self/profile/address.md", fact("Toronto", "SECRET street"));
    scratch.write("self/work/Role.md", "Staff engineer\n");
    scratch.write("self/work/salary.md", "SECRET engineer pay\n");
    scratch
}

#[test]
fn a_session_lists_reads_searches_and_follows_one_view() {
    let scratch = vault();
    let engine = Engine::open(&scratch.vault).unwrap();
    let session = engine.session(PEDRO).unwrap();
    let listed = Vec::from_iter(session.list().into_iter().map(|it| (it.topic, it.level, it.size)));
    assert_eq!(
        listed,
        [("profile/address".into(), Level::Rough, 8), ("work/role".into(), Level::Full, 15)]
    );
    assert_eq!(session.read("profile/address").unwrap().unwrap().text, "Toronto\n");
    assert_eq!(session.read("work/salary").unwrap(), None);
    assert_eq!(session.search("engineer", 1).unwrap()[0].text, "Staff engineer\n");
    assert!(
        engine.session("slack:stranger").unwrap().list().is_empty()
            && engine.session("pedro").is_err()
    );

    let mut changes = session.subscribe();
    scratch.write("self/work/salary.md", "SECRET raise\n");
    assert_eq!(changes.wait(Duration::from_millis(50)), Some(Vec::new()));
    scratch.write("policy.yaml", policy(&["profile: rough"]));
    assert_eq!(session.read("work/role").unwrap(), None);
    assert_eq!(changes.wait(DEADLINE).unwrap(), ["work/role"]);

    drop(engine);
    assert_eq!(session.read("profile/address").unwrap(), None);
    assert_eq!(changes.wait(DEADLINE).unwrap(), ["profile/address"]);
    assert_eq!(changes.wait(DEADLINE), None);
    let ledger = scratch.ledger();
    assert_eq!(
        Vec::from_iter(ledger.iter().map(|it| &it["shared"])),
        ["profile/address", "work/role"]
    );
    assert_eq!(ledger[0]["via"], "library");
}

#[test]
fn a_sealed_vault_does_not_open_and_the_error_says_why() {
    let scratch = vault();
    scratch.write("policy.yaml", "groups: [");
    assert!(Engine::open(&scratch.vault).err().unwrap().to_string().contains("[E_YAML]"));
}

#[test]
#[cfg(target_os = "linux")]
fn dropping_the_engine_joins_its_threads() {
    let threads = || {
        let tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten();
        let names = tasks.filter_map(|task| std::fs::read_to_string(task.path().join("comm")).ok());
        names.filter(|name| name.starts_with("doss-")).count()
    };
    let scratch = vault();
    (0..300).for_each(|index| scratch.write(&format!("self/work/{index}.md"), "text\n"));
    let engine = Engine::open(&scratch.vault).unwrap();
    let session = engine.session(PEDRO).unwrap();
    assert_eq!(session.list().len(), 302);
    assert!(threads() >= 2);
    drop(engine);
    // The kernel lists a thread for a moment after it can be joined.
    crate::support::eventually("no thread is left", || threads() == 0);
}
