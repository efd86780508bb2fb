//! On random vaults, `explain`, `diff`, `view`, the mount and MCP on both transports tell one story.

use std::collections::BTreeMap;
use std::fs;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::mcp::column;
use crate::mcp_client::{Client, Link};
use crate::support::mount::has_fuse;
use crate::support::{Scratch, files_in, random, rounds};

const REQUESTERS: [&str; 2] = ["k:p", "k:q"];
/// `ids` is a group that lists both requesters, so that `diff` names them.
const MEMBERS: [&str; 7] = ["k:p", "k:q", "ids", "anyone", "any k:*", "any k:*q", "any s:*"];
const TERMS: [&str; 9] = [
    "no",
    "rough",
    "full",
    "full",
    "never",
    "full until 2001-01-08",
    "full until 2999-01-08",
    "rough until 2999-06-08",
    "full until 2998-01-08T18:00:00+01:00",
];
const RULED: [&str; 7] = ["*", "a", "a/b", "a/b/c", "a/d", "b", "é"];
/// With a clash of case, a copy, an ignored file and one that is not Markdown.
const PATHS: [&str; 11] = [
    "a.md", "a/b.md", "a/B.md", "a/b/c.md", "a/d.md", "a/d 2.md", "a/.e.md", "a/f.txt", "b/a.md",
    "bb.md", "É.md",
];
/// The text that is served says which level it is.
const TEXTS: [&str; 6] = [
    "---\nrough: rough PATH\n---\nfull PATH\n",
    "\u{feff}---\r\nRough: rough PATH\r\n---\r\nfull PATH\r\n",
    "---\nrough: rough PATH\ntags: home\n---\nfull PATH",
    "full PATH\n",
    "---\nstatus: suggested\nrough: hidden\n---\nhidden\n",
    "---\nprivate: true\nrough: hidden\n---\nhidden\n",
];

#[derive(Clone, Debug)]
struct Layout {
    groups: Vec<(Vec<&'static str>, BTreeMap<&'static str, &'static str>)>,
    facts: BTreeMap<&'static str, &'static str>,
    sealed: bool,
}

/// The level served, by topic.
type Levels = BTreeMap<String, String>;

/// Fewer than `limit` of the `keys`, each with one of the `values`.
fn some_of<T: Copy + Ord>(rng: &mut Rng, keys: &[T], values: &[T], limit: usize) -> BTreeMap<T, T> {
    let count = rng.usize(..limit);
    let keys = rng.choose_multiple(keys, count);
    keys.into_iter().map(|key| (*key, values[rng.usize(..values.len())])).collect()
}

impl Layout {
    fn random(rng: &mut Rng) -> Self {
        let groups = (0..rng.usize(1..4)).map(|_| {
            let count = rng.usize(..=2);
            (rng.choose_multiple(MEMBERS, count), some_of(rng, &RULED, &TERMS, 6))
        });
        let groups = groups.collect();
        Self { groups, facts: some_of(rng, &PATHS, &TEXTS, 10), sealed: rng.usize(..10) == 0 }
    }

    fn policy(&self) -> String {
        let mut policy = json!({"groups": {"ids": REQUESTERS}});
        for (number, (members, rules)) in self.groups.iter().enumerate() {
            policy["groups"][format!("g{number}")] = json!(members);
            policy["can-see"][format!("g{number}")] = json!(rules);
        }
        policy.to_string()
    }

    fn save(&self, scratch: &Scratch) {
        scratch.write("policy.yaml", self.policy());
        for (number, path) in PATHS.into_iter().enumerate() {
            // No text is to pass for a copy of another.
            let word = format!("text{number}");
            match self.facts.get(path) {
                Some(text) => scratch.write(&format!("self/{path}"), text.replace("PATH", &word)),
                None => drop(fs::remove_file(scratch.vault.join("self").join(path))),
            }
        }
        scratch.write("ledger/other.log", if self.sealed { "not JSON\n" } else { "" });
    }
}

fn explained(scratch: &Scratch, requester: &str) -> Levels {
    let report = scratch.doss(&["explain", "--for", requester, "--json"]).json();
    let served = report["facts"].as_array().unwrap().iter().filter(|fact| fact["served"] == true);
    levels(&served.cloned().collect())
}

fn levels(facts: &Value) -> Levels {
    let pairs = column(facts, "topic").into_iter().zip(column(facts, "level"));
    pairs.map(|(topic, level)| (topic.into(), level.into())).collect()
}

fn topic_of(path: &str) -> String {
    path.strip_suffix(".md").unwrap().to_lowercase()
}

fn exported(scratch: &Scratch, requester: &str) -> Option<BTreeMap<String, String>> {
    let ran = scratch.doss(&["view", "--for", requester, "--out", "view"]);
    (ran.code == Some(0)).then(|| files_in(&scratch.path("view/self")))
}

fn assert_serves(
    client: &mut Client<impl Link>,
    expected: &Levels,
    files: &BTreeMap<String, String>,
) {
    assert_eq!(levels(&client.data("list_facts", json!({}))["facts"]), *expected);
    let found = client.data("search_facts", json!({"query": "full rough hidden", "limit": 50}));
    assert_eq!(levels(&found["results"]), *expected);
    for path in PATHS.into_iter().filter(|path| path.ends_with(".md")) {
        let resource = client.resource(&format!("self/{path}"));
        assert_eq!(resource["result"]["contents"][0]["text"], json!(files.get(path)), "{path}");
        let file = files.iter().find(|(other, _)| topic_of(other) == topic_of(path));
        assert_eq!(client.read(&topic_of(path)).as_ref(), file.map(|(_, text)| text), "{path}");
    }
}

/// What `levels` become now by the changes that `doss diff` reported for `requester`.
fn changed(mut levels: Levels, requester: &str, diff: &Value) -> Levels {
    for change in diff["changes"].as_array().unwrap() {
        let [who, topic, from, to] =
            ["requester", "topic", "from", "to"].map(|key| change[key].as_str().unwrap());
        if who == requester && change["starts"].is_null() {
            assert_ne!(from, to);
            assert_eq!(levels.insert(topic.into(), to.into()).as_deref().unwrap_or("no"), from);
        }
    }
    levels.retain(|_, level| level != "no");
    levels
}

/// Takes a vault that is being served through both layouts. Says how many facts were served.
fn check(layouts: [Layout; 2]) -> usize {
    let scratch = Scratch::with_rules(&[]);
    let mounts = REQUESTERS.map(|id| scratch.mount_at(&id[2..], &["--for", id]));
    let mut clients = REQUESTERS.map(|id| scratch.mcp(&["--for", id]));
    let (server, token) = (scratch.serve(&[]), scratch.token(&["--platform", "k"]));
    let mut over_http = REQUESTERS.map(|id| server.caller(&token).speaking_for(id).client());
    let mut known = [Levels::new(), Levels::new()];
    let mut served = 0;
    scratch.commit("start");
    for layout in layouts {
        fs::write(scratch.path("draft.yaml"), layout.policy()).unwrap();
        let drafted = scratch.doss(&["diff", "--policy", "draft.yaml", "--json"]).json();
        scratch.write("policy.yaml", layout.policy());
        for (id, known) in REQUESTERS.iter().zip(&known) {
            assert_eq!(changed(known.clone(), id, &drafted), explained(&scratch, id));
        }

        layout.save(&scratch);
        let diff = scratch.doss(&["diff", "--json"]).json();
        // A new fact may pass for a moved one, which `diff` counts as a commit would.
        scratch.commit("after");
        for (index, id) in REQUESTERS.into_iter().enumerate() {
            let expected = explained(&scratch, id);
            assert_eq!(changed(known[index].clone(), id, &diff), expected);
            let files = exported(&scratch, id);
            assert_eq!(files.is_none(), layout.sealed);
            let files = files.unwrap_or_default();
            let level_of = |text: &str| text.split(' ').next().unwrap().to_owned();
            let in_view = files.iter().map(|(path, text)| (topic_of(path), level_of(text)));
            assert_eq!(Levels::from_iter(in_view), expected);
            assert_eq!(files_in(&mounts[index].path.join("self")), files);
            assert_serves(&mut clients[index], &expected, &files);
            assert_serves(&mut over_http[index], &expected, &files);
            served += expected.len();
            known[index] = expected;
        }
    }
    served
}

#[test]
fn explain_diff_view_the_mount_and_mcp_agree_on_random_vaults() {
    require!(has_fuse(), "FUSE");
    let (mut rng, mut served) = (random(), 0);
    for _ in 0..rounds(16) {
        let layouts = [(); 2].map(|()| Layout::random(&mut rng));
        println!("{layouts:?}");
        served += check(layouts);
    }
    assert!(served > 0, "no vault served anything, so nothing was compared");
}
