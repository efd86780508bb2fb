//! G4: what a requester may not see changes nothing that they can observe.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde_json::{Value, json};

use super::{ADDRESS, ROLE, RULES, SALARY, Save, vault};
use crate::mcp_client::{Client, Link};
use crate::support::mount::{Mount, has_fuse};
use crate::support::{PEDRO, Scratch, fact, policy, random, rounds};

const HIDDEN: [&str; 9] = [
    SALARY,
    "self/work/salary/2026.md",
    "self/work/draft.md",
    "self/work/broken.md",
    "self/work/.hidden.md",
    "self/work/ideas/draft.md",
    "self/profile/norough.md",
    "self/health/sleep.md",
    "notes/inbox.md",
];

fn observe_folder(folder: &Path, with_times: bool, seen: &mut Vec<String>) {
    let describe = |path: &Path| {
        let it = fs::metadata(path).unwrap();
        let times = with_times
            .then(|| (it.accessed().ok(), it.modified().ok(), it.ctime(), it.ctime_nsec()));
        format!("{:?}", (it.ino(), it.len(), it.blocks(), it.nlink(), it.mode(), times))
    };
    seen.push(describe(folder));
    for entry in rustix::fs::Dir::new(fs::File::open(folder).unwrap()).unwrap().map(Result::unwrap)
    {
        let name = entry.file_name().to_str().unwrap();
        seen.push(format!("{name} {} {}", entry.ino(), entry.offset()));
        match folder.join(name) {
            _ if matches!(name, "." | ".." | "manifest.json") => {}
            path if path.is_dir() => observe_folder(&path, with_times, seen),
            path => {
                seen.push(format!("{} {}", describe(&path), fs::read_to_string(&path).unwrap()))
            }
        }
    }
}

/// Times and the token differ from mount to mount, so they count only within one.
fn observe(mount: &Mount, same_mount: bool) -> Vec<String> {
    let mut seen = Vec::new();
    observe_folder(&mount.path, same_mount, &mut seen);
    for path in HIDDEN.iter().chain(&["self/health", "self/work/ideas", "self/never.md"]) {
        let path = mount.path.join(path);
        assert_eq!(fs::File::open(&path).unwrap_err().raw_os_error(), Some(libc::ENOENT));
        assert_eq!(fs::metadata(&path).unwrap_err().raw_os_error(), Some(libc::ENOENT));
    }
    let room = rustix::fs::statfs(&mount.path).unwrap();
    seen.push(format!("{:?}", (room.f_blocks, room.f_bfree, room.f_files, room.f_ffree)));
    seen.extend(same_mount.then(|| mount.manifest()["self_tree_hash"].to_string()));
    seen
}

/// Gives Pedro what he had at the start, in other forms, and others something else each time.
fn equivalent_policy(random: &mut fastrand::Rng) -> String {
    let mut pick = |choices: &[&'static str]| *random.choice(choices).unwrap();
    let friends = pick(&[PEDRO, "pedro", "anyone", "any kordi:p*"]);
    let others = pick(&["k:x", "any k:*", "any kordi:m*", "kordi:*"]);
    let theirs = pick(&["full", "no", "never", "full until 2999-01-08"]);
    let denied = ["no", "never", "full until 2001-01-08"];
    let (salary, health, end) = (pick(&denied), pick(&denied), pick(&["", " until 2999-01-08"]));
    format!(
        "groups: {{pedro: [{PEDRO}], friends: [{friends}], others: [{others}]}}
can-see:
  friends: {{profile: rough{end}, work: full{end}, work/salary: {salary}}}
  pedro: {{health: {health}, '*': no}}
  others: {{'*': {theirs}}}
"
    )
}

fn change_something_hidden(scratch: &Scratch, random: &mut fastrand::Rng) {
    let secret = "SECRET".repeat(random.usize(1..900));
    let save = [Save::InPlace, Save::RenameOver][random.usize(..2)];
    let hidden = HIDDEN[random.usize(..HIDDEN.len())];
    match random.usize(..8) {
        0 => save.write(scratch, ADDRESS, &fact("Toronto", &secret)),
        1 => save.write(scratch, ROLE, &fact(&secret, "Staff engineer")),
        2 => save.write(scratch, "policy.yaml", &equivalent_policy(random)),
        3 => drop(fs::remove_file(scratch.vault.join(hidden))),
        _ if hidden.ends_with("draft.md") && random.bool() => {
            scratch.write(hidden, format!("# Draft #private\n{secret}"))
        }
        _ if hidden.ends_with("norough.md") && random.bool() => {
            scratch.write(hidden, format!("---\nrough: SECRET\ntags: [secret]\n---\n{secret}"))
        }
        _ if hidden.ends_with("draft.md") => {
            scratch.write(hidden, format!("---\nstatus: suggested\n---\n{secret}"))
        }
        _ if hidden.ends_with("broken.md") => {
            scratch.write(hidden, format!("---\nprivate: true\n---\n{secret}"))
        }
        _ => scratch.write(hidden, secret),
    }
}

#[test]
fn changing_what_is_hidden_changes_nothing_observable() {
    require!(has_fuse(), "FUSE");
    let (scratch, mut random) = (vault(), random());
    let mount = scratch.mount(&[]);
    let (before, portable) = (observe(&mount, true), observe(&mount, false));
    for round in 0..rounds(120) {
        change_something_hidden(&scratch, &mut random);
        assert_eq!(observe(&mount, true), before, "round {round}");
    }
    let fresh = scratch.mount_at("fresh", &["--for", PEDRO]);
    assert_eq!(observe(&fresh, false), portable);
    scratch.write(ADDRESS, fact("Ottawa!", "SECRET"));
    assert_ne!(observe(&mount, false), portable);
}

#[test]
fn changing_a_comment_or_a_cut_part_changes_nothing_observable() {
    require!(has_fuse(), "FUSE");
    let (scratch, mut random) = (vault(), random());
    let mut with_comments = |scratch: &Scratch| {
        let pieces = [
            "SECRET ",
            "\n",
            " `a` ",
            "\n```\n# a\n```\n",
            "\n---\n",
            "status: suggested",
            "[[a]]",
        ];
        let [a, b] = [(); 2].map(|()| {
            String::from_iter((0..random.usize(..9)).map(|_| pieces[random.usize(..pieces.len())]))
        });
        let save = [Save::InPlace, Save::RenameOver][random.usize(..2)];
        let parts =
            ["\n> [!secret]\n> SECRET", "\n## Pay #private\nSECRET", "\n# Pay #PAY\n### SECRET"];
        let cut = String::from_iter(parts.into_iter().filter(|_| random.bool()));
        let text = format!("%%{a}%%Staff <!--{b}-->engineer{cut}");
        save.write(scratch, ROLE, &fact("engineer", &text));
    };
    with_comments(&scratch);
    scratch.write("policy.yaml", policy(&RULES) + "reading: {comments: show}\n");
    let mount = scratch.mount(&[]);
    assert!(mount.read(ROLE).unwrap().contains("%%"));
    scratch.write("policy.yaml", policy(&RULES) + "only-for: {pay: []}\n");
    assert_eq!(mount.read(ROLE).as_deref(), Some("Staff engineer\n"));
    // The kernel may keep the attributes of the version with comments for a moment.
    crate::support::eventually("the size follows", || {
        fs::metadata(mount.path.join(ROLE)).is_ok_and(|it| it.len() == 15)
    });
    let before = observe(&mount, true);
    for round in 0..rounds(60) {
        with_comments(&scratch);
        assert_eq!(observe(&mount, true), before, "round {round}");
    }
}

fn observe_calls(client: &mut Client<impl Link>) -> Vec<Value> {
    let mut seen = vec![
        client.ask("resources/list", json!({})),
        client.call("list_facts", json!({})),
        client.call("search_facts", json!({"query": "SECRET Toronto engineer salary sleep"})),
    ];
    for path in HIDDEN.into_iter().chain([ADDRESS, ROLE]) {
        seen.extend([client.resource(path), client.call("read_fact", json!({"topic": path}))]);
    }
    seen
}

#[test]
fn changing_what_is_hidden_changes_no_answer_or_notification_over_http() {
    let (scratch, mut random) = (vault(), random());
    let server = scratch.serve(&["--rate", "100000"]);
    let mut client = server.caller(&scratch.token(&["--for", crate::support::PEDRO])).client();
    client.server.open_stream();
    for path in HIDDEN.into_iter().chain([ADDRESS, "manifest.json"]) {
        client.ask("resources/subscribe", json!({"uri": format!("doss://view/{path}")}));
    }
    let before = observe_calls(&mut client);
    assert!(Value::from(before.clone()).to_string().contains("Toronto"));
    for round in 0..rounds(25) {
        change_something_hidden(&scratch, &mut random);
        assert_eq!(observe_calls(&mut client), before, "round {round}");
    }
    assert_eq!(client.heard, [Value::Null; 0]);
    scratch.write(ADDRESS, fact("Ottawa!", "SECRET"));
    assert_eq!(client.next()["method"], "notifications/resources/updated");
    assert_ne!(observe_calls(&mut client), before);
}
