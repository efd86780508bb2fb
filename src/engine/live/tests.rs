//! The engine on a real folder, with the watcher that other systems use.

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, Instant, SystemTime};

use super::{Engine, Session};
use crate::vault::Vault;
use crate::vault::watch::portable::Portable;

fn policy(rules: &str) -> String {
    format!("groups: {{friends: [kordi:pedro]}}\ncan-see:\n  friends:\n{rules}")
}

#[track_caller]
fn eventually(session: &Session, path: &str, expected: Option<&str>) {
    let deadline = Instant::now() + Duration::from_secs(30);
    let holds = || {
        let read = session.read(path, 0).unwrap();
        (read.as_ref().map(|it| &**it.text()) == expected).then_some(())
    };
    assert!(session.watch_until(Some(deadline), holds).is_some(), "{path} is not {expected:?}");
}

#[test]
fn with_the_portable_watcher_a_view_follows_saves_seals_and_revocations() {
    let folder = tempfile::tempdir().unwrap();
    let write = |path: &str, text: &str| {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = File::create(path).unwrap();
        file.write_all(text.as_bytes()).unwrap();
        // Where no lease can be had, this spares the wait for a quiet file.
        file.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    };
    write("policy.yaml", &policy("    work: full\n"));
    write("self/work/role.md", "Engineer\n");
    let vault = Vault::open(folder.path()).unwrap();
    let watcher = Box::new(Portable::new(vault.path()).unwrap());
    let engine = Engine::preview_with(&vault, watcher).unwrap().record("mcp").unwrap();
    let session = engine.session(&"kordi:pedro".parse().unwrap(), None);
    eventually(&session, "work/role.md", Some("Engineer\n"));

    // Only an event can reveal these two: no file that was read has changed.
    // The folder comes whole, since on Linux `notify` reports a folder before it watches it.
    write("self/work/.new/team.md", "Storage\n");
    fs::rename(folder.path().join("self/work/.new"), folder.path().join("self/work/new")).unwrap();
    eventually(&session, "work/new/team.md", Some("Storage\n"));
    write("policy (conflicted copy).yaml", "");
    eventually(&session, "work/role.md", None);
    fs::remove_file(folder.path().join("policy (conflicted copy).yaml")).unwrap();
    eventually(&session, "work/role.md", Some("Engineer\n"));

    write("policy.yaml", &policy("    work: full\n    work/role: no\n"));
    eventually(&session, "work/role.md", None);
    eventually(&session, "work/new/team.md", Some("Storage\n"));
}
